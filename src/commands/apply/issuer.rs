//! From published documents to a registered provider: the waits, and the proof that the issuer serves.

use std::time::Duration;

use super::{Job, Run, overlap};
use crate::aws::Backoff;
use crate::commands::converge::Prepared;
use crate::host::serving::{self, Fault};
use crate::model::change::Action;
use crate::model::error::{Error, Kind, Result};
use crate::model::host::{DIRECTORY, Host, Location};
use crate::model::names::Issuer;
use crate::resource::{Phase, distribution, provider, s3};

/// How long S3 and CloudFront may go on serving what was there before a write.
const SERVING_PATIENCE: Duration = Duration::from_secs(30);

/// What others publish is seldom only a moment late.
const OTHERS_PATIENCE: Duration = Duration::from_secs(4);

impl Run<'_> {
    /// Waits until the issuer serves, proves that it does, and only then registers it with IAM.
    pub(super) async fn provider(&self) -> Result<()> {
        let (journal, desired, title) = (&self.job.journal, &self.prepared.desired, "Identity provider");
        let Some(location) = &desired.location else { return Ok(()) };
        let issuer = &desired.provider.need()?.issuer;
        let (distribution, after) =
            (self.prepared.parts.distribution.as_ref(), [Phase::AfterDeployment, Phase::OldAccess]);
        if let (Some(alias), Some(domain)) = (location.alias(), distribution.and_then(|it| it.domain.get()))
            && self.needs_proof(location)
        {
            journal.warn(format!("this run waits until {alias} leads to the distribution. The DNS record for that is\n  {alias}. CNAME {domain}."));
        }
        if let Some(distribution) = distribution.filter(|it| it.is_deploying.get()) {
            if self.job.switches.no_wait && location.alias().is_none() && !self.plan.has_writes(&after) {
                self.titled(title, &[Phase::Provider], self.plan.run_early(self.aws, Phase::Provider)).await?;
                if !self.plan.has_writes(&[Phase::Provider]) {
                    journal.note(format!(
                        "CloudFront is still deploying: {issuer} will serve in a few minutes, and `credstrap verify` will show it"
                    ));
                    return Ok(());
                }
                journal.warn("IAM insists on reading the issuer, so this run waits for CloudFront after all");
            }
            journal.stage("CloudFront deployment", distribution.await_deployed(self.aws)).await?;
        }
        journal.stage("Issuer check", self.confirm_serving(location, issuer)).await?;
        self.stage("Old origin access", &after).await?;
        self.stage(title, &[Phase::Provider]).await
    }

    /// Nothing but a fetch shows that a name which the user gave leads to our documents.
    fn needs_proof(&self, location: &Location) -> bool {
        let is_new = |label| self.plan.step(label).is_some_and(|step| step.change.action == Action::Create);
        match location.alias() {
            Some(_) => is_new(provider::LABEL) || is_new(distribution::LABEL),
            None => is_new(provider::LABEL) && !location.host.is_managed(),
        }
    }

    async fn confirm_serving(&self, location: &Location, issuer: &Issuer) -> Result<()> {
        let is_internal = self.prepared.desired.settings.internal;
        let through = location.host.folder().filter(|_| is_internal);
        if is_internal && through.is_none() {
            return Ok(());
        }
        let (needs_proof, Prepared { view, desired, parts, .. }) = (self.needs_proof(location), self.prepared);
        let change = view.inventory.located().key_change_for(desired.migration.as_ref(), &location.host, &parts.keys);
        let patience = if location.host.is_own() { SERVING_PATIENCE } else { OTHERS_PATIENCE };
        let mut backoff = Backoff::start();
        loop {
            let served = serving::read(self.aws, issuer, through).await?;
            let fault = match served.discovery.and(served.keys.map(|keys| change.lacking_in(&keys).pop_first())) {
                Ok(None) => return Ok(()),
                Ok(Some(kid)) => Fault::Wrong(format!("{issuer}/keys.json lacks the key {kid}")),
                Err(Fault::NoRoute(reason)) if !needs_proof => {
                    self.job.journal.warn(format!("{reason}; the documents are not checked as STS will see them"));
                    return Ok(());
                }
                Err(fault) => fault,
            };
            if matches!(fault, Fault::Forbidden(_)) {
                self.plan.run_one_by_one(self.aws, Phase::IfForbidden).await?;
            }
            if needs_proof && location.alias().is_some() {
                backoff.pause().await;
            } else if !backoff.again_within(patience).await {
                return overlap::look_again(self.prepared).await.and(Err(not_serving(self.job, location, fault)));
            }
        }
    }
}

fn not_serving(job: &Job, location: &Location, fault: Fault) -> Error {
    let (Fault::Forbidden(reason) | Fault::Wrong(reason) | Fault::NoRoute(reason)) = &fault;
    let remedy = match location.host.folder() {
        None => format!(
            "publish the files in {}/ under {}",
            job.output.join(DIRECTORY).display(),
            Issuer::describe(location.issuer.as_ref())
        ),
        Some(folder) if !folder.bucket.is_own => {
            format!(
                "have the documents in {folder} served to anyone under {}",
                Issuer::describe(location.issuer.as_ref())
            )
        }
        Some(_) => {
            "look for a Deny in the bucket policy, SSE-KMS on the bucket, a changed distribution or a filtering proxy"
                .into()
        }
    };
    let error = Error::new(Kind::Check, format!("the issuer does not work: {reason}"))
        .hint(format!("{remedy}, then run the same command again (--internal skips this check)"));
    match (&location.host, fault) {
        (Host::S3(folder), Fault::Forbidden(_)) if folder.bucket.is_own => s3::suggest_private(error, &folder.bucket),
        _ => error,
    }
}
