//! The commands that change a running cluster: `migrate-issuer`, `convert`, `rotate-signing-key`,
//! `apply secrets` and `set-upgradeable-to`. Each is a procedure of the core.

use crate::config::Store;
use crate::driver::{self, Job};
use crate::platform::cluster::Kubeconfig;
use crate::platform::{manifest_files, secret_files};
use crate::system::Journal;
use credstrap_core::model::cluster::Version;
use credstrap_core::model::error::Result;
use credstrap_core::model::manifests;
use credstrap_core::model::spec::{Key, Spec, group};
use credstrap_core::planner::{Goal, Switches};
use credstrap_core::procedure::cluster_target::ClusterTarget;
use credstrap_core::procedure::conversion::{ConversionArgs, Convert};
use credstrap_core::procedure::migration::{Migrate, MigrationArgs};
use credstrap_core::procedure::rotation::Rotate;
use credstrap_core::procedure::secrets::ApplySecrets;
use credstrap_core::procedure::upgrade::SetUpgradeableTo;

pub async fn migrate(mut job: Job, args: MigrationArgs) -> Result<()> {
    job.wanted.spec = job.wanted.spec.only(group::HOST);
    let store = job.lock_state()?;
    driver::run(job.with_local_key(), store, Migrate::new(args)).await
}

pub async fn convert(job: Job, args: ConversionArgs) -> Result<()> {
    let store = job.lock_state()?;
    driver::run(job.with_local_key(), store, Convert::new(args)).await
}

pub async fn rotate(job: Job, finishes: bool) -> Result<()> {
    let store = job.lock_state()?;

    driver::run(job.with_local_key(), store, Rotate { finishes }).await
}

/// For a command that needs a cluster, and AWS at most to name the issuer or to read a role.
pub async fn job(
    spec: Spec,
    kubeconfig: &Kubeconfig,
    switches: Switches,
    journal: &Journal,
) -> Result<Job> {
    let context = spec.inputs.kube_context.clone();
    let mut job = match target(&spec, journal)?.needs_the_stack()
        || spec.file.is_some() && spec.has(Key::Name) && spec.has(Key::Region)
    {
        true => Job::new(spec, Goal::Other, switches, journal).await?,
        false => Job::without_a_stack(spec, switches, journal),
    };
    job.cluster = Some(kubeconfig.connect(context.as_deref()).await?);
    Ok(job)
}

pub async fn apply_secrets(job: Job) -> Result<()> {
    let manifests = secret_files::read(&manifests::directory(&job.wanted.output))?;
    let target = target(&job.wanted.spec, &job.journal)?;
    let store = job.read_state()?;
    driver::run(job, store, ApplySecrets { target, manifests }).await
}

pub async fn set_upgradeable_to(job: Job, version: Version) -> Result<()> {
    let target = target(&job.wanted.spec, &job.journal)?;
    let store = job.read_state()?;
    driver::run(job, store, SetUpgradeableTo { target, version }).await
}

fn target(spec: &Spec, journal: &Journal) -> Result<ClusterTarget> {
    let output = spec.output();
    let name = &spec.inputs.name;
    let mut states = Vec::new();
    for name in name
        .clone()
        .map_or_else(|| Store::names_in(output), |name| vec![name])
    {
        states.extend(Store::read(output, &name, journal)?.recorded());
    }
    let manifests_issuer =
        manifest_files::issuer_in(output)?.and_then(|issuer| issuer.parse().ok());
    Ok(ClusterTarget {
        is_named: name.is_some(),
        states,
        manifests_issuer,
    })
}
