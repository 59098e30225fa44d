//! `convert`: from long-lived credentials to short-lived ones. The static keys go on working until
//! `--finish`.

mod checks;
mod finish;

use std::path::PathBuf;

use super::converge::{self, Prepared};
use super::observe::View;
use super::{Job, observe, switch};
use crate::platform::cluster::Cluster;
use credstrap_core::model::cluster::LiveRequest;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::names::{AccountId, Issuer, Platform, SecretRef};

/// The flags for one run.
pub struct Order {
    pub kubeconfig: Option<PathBuf>,
    pub finishes: bool,
    pub is_dry_run: bool,
    /// The other accounts whose owners have done their part.
    pub ready_accounts: Vec<AccountId>,
    /// The Secrets that keep their static keys.
    pub keep_static: Vec<SecretRef>,
}

struct Converter {
    job: Job,
    cluster: Cluster,
    order: Order,
    /// The cluster's, for AWS.
    requests: Vec<LiveRequest>,
}

pub async fn run(job: Job, order: Order) -> Result<()> {
    let cluster = Cluster::connect(order.kubeconfig.as_deref()).await?;
    if !cluster.has_operator().await? || job.wanted.spec.settings.platform() != Platform::OpenShift
    {
        return Err(Error::refused(
            "convert is for OpenShift, whose kube-apiserver operator changes the issuer",
        )
        .hint("for another cluster, run create-all --platform kubernetes --keys-from-cluster"));
    }
    let requests = cluster.requests().await?;
    Box::pin(
        Converter {
            job,
            cluster,
            order,
            requests,
        }
        .convert(),
    )
    .await
}

impl Converter {
    async fn convert(mut self) -> Result<()> {
        let journal = self.job.journal.clone();
        let store = if self.order.is_dry_run {
            self.job.read_state()?
        } else {
            self.job.lock_state()?
        };
        let view = observe::open(&self.job, &store).await?;
        self.check(&view).await?;

        let inputs = &mut self.job.wanted.spec.inputs;
        (inputs.keys_from_cluster, inputs.public_key_file) = (true, None);
        self.job.join(self.cluster.clone()).await?;
        if self.order.is_dry_run {
            Box::pin(converge::plan(&self.job, false)).await?;
            let issuer = journal.outcome().issuer.clone();
            return self.check_other_accounts(&view, issuer.as_ref()).await;
        }
        let Prepared { desired, .. } =
            Box::pin(converge::until_done(&mut self.job, &store)).await?;
        let view = observe::open(&self.job, &store).await?;
        let provider = desired.provider.as_ref().ok_or_else(Error::undescribed)?;
        journal.advise(format!(
            "Issuer URL (serviceAccountIssuer) is {}",
            provider.issuer
        ));

        if !self.order.finishes {
            self.check_other_accounts(&view, Some(&provider.issuer))
                .await?;
            switch::point_at(&view, &self.cluster, &provider.issuer).await?;
        }
        let roles: Vec<_> = desired.all_roles().map(|it| it.arn()).collect();
        let remedy =
            "the static keys still work; `credstrap verify --kubeconfig` names the broken link";
        switch::prove_logins(&view, &self.cluster, &provider.issuer, &roles, remedy).await?;
        if self.order.finishes {
            let others = switch::other_accounts(&self.cluster, &view).await?;
            switch::prove_other_accounts(&self.cluster, &view, &others).await?;
            return self.finish(&view.inventory, &desired).await;
        }
        journal.advise("The static keys are still in use. Once pods have renewed their tokens, which takes up to a day, run this command with --finish.");
        Ok(())
    }

    async fn check_other_accounts(&self, view: &View, issuer: Option<&Issuer>) -> Result<()> {
        switch::check_other_accounts(&self.cluster, view, issuer, &self.order.ready_accounts).await
    }

    /// Whether the finish makes this Secret name a role.
    fn converts(&self, secret: &SecretRef) -> bool {
        let has_role = self
            .job
            .wanted
            .active_requests()
            .iter()
            .any(|it| it.secret == *secret);
        has_role && !self.order.keep_static.contains(secret)
    }
}
