//! `apply secrets` and `set-upgradeable-to`: the commands that need a cluster, and AWS at most to
//! name the issuer.

use std::path::Path;

use super::{Job, observe};
use crate::config::Store;
use crate::platform::cluster::upgrade::{self, Version};
use crate::platform::cluster::{Cluster, secrets};
use crate::platform::manifest_files;
use crate::system::Journal;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::manifests;
use credstrap_core::model::names::Issuer;
use credstrap_core::model::spec::Spec;
use credstrap_core::planner::Goal;

pub async fn apply_secrets(spec: Spec, kubeconfig: Option<&Path>, journal: &Journal) -> Result<()> {
    journal.expect_changes();
    let wanted = secrets::read(&manifests::directory(spec.output()))?;
    secrets::apply_all(
        &right_cluster(spec, kubeconfig, journal).await?,
        &wanted,
        secrets::OtherKeys::Stay,
        journal,
    )
    .await
}

pub async fn set_upgradeable_to(
    spec: Spec,
    kubeconfig: Option<&Path>,
    version: Version,
    journal: &Journal,
) -> Result<()> {
    journal.expect_changes();
    upgrade::set_upgradeable_to(
        &right_cluster(spec, kubeconfig, journal).await?,
        version,
        journal,
    )
    .await
}

async fn right_cluster(
    spec: Spec,
    kubeconfig: Option<&Path>,
    journal: &Journal,
) -> Result<Cluster> {
    let output = spec.output().display().to_string();
    let issuers = known_issuers(spec, journal).await?;
    let cluster = Cluster::connect(kubeconfig).await?;
    if issuers.is_empty() {
        journal.note(format!(
            "No stack is known in {output}, so the cluster's issuer is not checked"
        ));
    } else {
        cluster.check_issuer(&issuers).await?;
    }
    Ok(cluster)
}

/// Of the stack that the options name, or else of whatever was made in the output directory.
async fn known_issuers(spec: Spec, journal: &Journal) -> Result<Vec<Issuer>> {
    let (output, mut stacks) = (spec.output(), Vec::new());
    for name in spec
        .inputs
        .name
        .clone()
        .map_or_else(|| Store::names_in(output), |name| vec![name])
    {
        let resources = Store::read(output, &name, journal)?
            .recorded()
            .map(|state| state.resources)
            .unwrap_or_default();
        stacks.push(Vec::from_iter(
            resources
                .provider
                .map(|arn| arn.issuer)
                .into_iter()
                .chain(resources.other_issuer),
        ));
    }
    let mut issuers = stacks.concat();
    if spec.inputs.name.is_none() {
        // The manifests are what gets applied, so their issuer outranks any state. A migration has
        // a second one.
        let Some(named) = manifest_files::issuer_in(output)?.and_then(|issuer| issuer.parse().ok())
        else {
            return Ok(issuers);
        };
        return Ok(stacks
            .into_iter()
            .find(|its| its.contains(&named))
            .unwrap_or(vec![named]));
    }
    if issuers.is_empty() {
        let job = Job::new(spec, Goal::Other, Default::default(), journal).await?;
        let view = observe::open(&job, &job.read_state()?).await?;
        let located = view.inventory.located();
        let issuer = located
            .in_service()
            .cloned()
            .or(located.location().and_then(|location| location.issuer));
        let unknown = Error::refused(format!("no issuer of {} is found", job.wanted.stack.name));
        issuers
            .push(issuer.ok_or(unknown.hint("check --name; `credstrap list` shows the stacks"))?);
        issuers.extend(located.issuers().into_iter().skip(1));
    }
    Ok(issuers)
}
