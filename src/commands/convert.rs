//! `convert`: from long-lived credentials to short-lived ones. The static keys go on working until
//! `--finish`.

use std::path::Path;

use super::converge::{self, Prepared};
use super::rotation::RESTART_NODES;
use super::{Job, observe, switch};
use crate::model::change::{Action, Change, Detail, Place};
use crate::model::error::{Error, Result};
use crate::model::names::Platform;
use crate::model::{join, manifests, shell_word};
use crate::platform::cluster::Cluster;
use crate::platform::cluster::minted::Provisioned;
use crate::platform::cluster::secrets::{self, OtherKeys};

pub async fn run(mut job: Job, kubeconfig: Option<&Path>, finishes: bool) -> Result<()> {
    let (journal, cluster) = (job.journal.clone(), Cluster::connect(kubeconfig).await?);
    if !cluster.has_operator().await? || job.wanted.spec.settings.platform() != Platform::OpenShift
    {
        return Err(Error::refused(
            "convert is for OpenShift, whose kube-apiserver operator changes the issuer",
        )
        .hint("for another cluster, run create-all --platform kubernetes --keys-from-cluster"));
    }
    let (store, provisioned) = (job.lock_state()?, cluster.provisioned().await?);
    let mut problems = Vec::from_iter(check_each_has_a_role(&job, &provisioned).err());
    let before = observe::open(&job, &store).await?.inventory;
    let issuers = before.located().issuers();
    match cluster.issuer().await? {
        Some(live) if !issuers.iter().any(|ours| ours.to_string() == live) => problems.push(
            Error::refused(format!("the cluster has the issuer {live} already, which logins may depend on"))
                .hint("check --kubeconfig and --name; `credstrap migrate-issuer` moves a cluster that has an issuer"),
        ),
        None if finishes => {
            problems.push(Error::refused("the cluster has no issuer yet").hint("run convert without --finish"))
        }
        _ if finishes => problems
            .extend(switch::check_tokens_carry(&cluster, &before.located(),  &cluster.check_issuer(&issuers).await?, false).await.err()),
        _ => {}
    }
    Error::all(problems)?;

    (
        job.wanted.spec.inputs.keys_from_cluster,
        job.wanted.spec.inputs.public_key_file,
    ) = (true, None);
    job.join(cluster.clone()).await?;
    let Prepared { desired, .. } = Box::pin(converge::until_done(&mut job, &store)).await?;
    let view = observe::open(&job, &store).await?;
    let (provider, roles) = (
        desired.provider.as_ref().ok_or_else(Error::undescribed)?,
        Vec::from_iter(desired.roles.iter().map(|it| it.arn().name())),
    );
    journal.advise(format!(
        "Issuer URL (serviceAccountIssuer) is {}",
        provider.issuer
    ));
    if !finishes {
        switch::point_at(&view, &cluster, &provider.issuer).await?;
    }
    let remedy =
        "the static keys still work; `credstrap verify --kubeconfig` names the broken link";
    switch::prove_logins(&view, &cluster, provider, &roles, remedy).await?;
    if finishes {
        return finish(&job, &cluster, &provisioned).await;
    }
    journal.advise("The static keys are still in use. Once pods have renewed their tokens, which takes up to a day, run this command with --finish.");
    Ok(())
}

/// In manual mode nothing would renew such a request's credentials.
fn check_each_has_a_role(job: &Job, provisioned: &[Provisioned]) -> Result<()> {
    let secrets = provisioned.iter().map(|it| &it.secret);
    match join(secrets.filter(|secret| !job.wanted.active_requests().iter().any(|it| it.secret == **secret))) {
        none if none.is_empty() => Ok(()),
        some => Err(Error::refused(format!("the cluster has AWS requests that would get no role: {some}")).hint(
            "add them with another --credentials-requests-dir; `oc get credentialsrequests -A -o yaml` prints the cluster's",
        )),
    }
}

async fn finish(job: &Job, cluster: &Cluster, provisioned: &[Provisioned]) -> Result<()> {
    let (journal, all) = (
        &job.journal,
        secrets::read(&manifests::directory(&job.wanted.output))?,
    );
    let mut wanted = secrets::Secrets::new();
    for (name, secret) in all.into_iter().filter(|(name, _)| {
        job.wanted
            .active_requests()
            .iter()
            .any(|it| it.secret == *name)
    }) {
        if cluster.has_namespace(&name.namespace).await? {
            wanted.insert(name, secret);
        } else {
            journal.warn(format!(
                "the cluster has no namespace {}, so the Secret {name} is not made",
                name.namespace
            ));
        }
    }
    // First, or the operator would put the static keys back.
    if cluster.set_manual_mode().await? {
        let details = vec![Detail::gain("credentialsMode Manual")];
        journal.did(Change {
            details,
            ..Change::new(Action::Update, "CloudCredential cluster").at(Place::Cluster)
        });
    }
    secrets::apply_all(cluster, &wanted, OtherKeys::Go, journal).await?;

    let mut text =
        format!("# Restart every pod, so that none goes on with a static key:\n{RESTART_NODES}\n");
    text += "# Only then, and once `credstrap verify --kubeconfig` passes, remove the long-lived credentials:\n";
    for (user, policy) in provisioned.iter().filter_map(|it| it.user.as_ref()) {
        let (user, policy) = (
            format!("--user-name {}", shell_word(user)),
            shell_word(policy),
        );
        text += &format!(
            "  for key in $(aws iam list-access-keys {user} --query 'AccessKeyMetadata[].AccessKeyId' --output text); do\n    \
             aws iam delete-access-key {user} --access-key-id \"$key\"\n  done\n  \
             aws iam delete-user-policy {user} --policy-name {policy}\n  aws iam delete-user {user}\n"
        );
    }
    journal.outcome().text = Some(text + "  oc delete secret -n kube-system aws-creds\n");
    journal.advise("The Secrets name the roles. credstrap deletes neither the minted IAM users nor the root Secret: run the commands above.");
    journal.advise(
        "From now on each upgrade needs its release's roles, and `credstrap set-upgradeable-to`.",
    );
    Ok(())
}
