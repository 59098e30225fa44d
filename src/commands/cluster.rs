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
use credstrap_core::model::spec::{Spec, group};
use credstrap_core::planner::{Goal, Switches};
use credstrap_core::procedure::Procedure;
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

/// A command that needs a cluster, and AWS at most to name the issuer or to read a role.
pub struct InCluster<'a> {
    pub spec: Spec,
    pub kubeconfig: Kubeconfig,
    pub switches: Switches,
    pub journal: &'a Journal,
}

impl InCluster<'_> {
    pub async fn apply_secrets(self) -> Result<()> {
        self.journal.expect_changes();
        let manifests = secret_files::read(&manifests::directory(self.spec.output()))?;
        self.run(|target| ApplySecrets { target, manifests }).await
    }

    pub async fn set_upgradeable_to(self, version: Version) -> Result<()> {
        self.journal.expect_changes();
        self.run(|target| SetUpgradeableTo { target, version })
            .await
    }

    async fn run<P: Procedure>(self, procedure: impl FnOnce(ClusterTarget) -> P) -> Result<()> {
        let target = self.target()?;
        let mut job = match target.needs_the_stack() {
            true => Job::new(self.spec, Goal::Other, self.switches, self.journal).await?,
            false => Job::without_a_stack(self.spec, self.switches, self.journal),
        };
        job.cluster = Some(self.kubeconfig.connect().await?);
        let store = job.read_state()?;
        driver::run(job, store, procedure(target)).await
    }

    fn target(&self) -> Result<ClusterTarget> {
        let output = self.spec.output();
        let name = &self.spec.inputs.name;
        let mut states = Vec::new();
        for name in name
            .clone()
            .map_or_else(|| Store::names_in(output), |name| vec![name])
        {
            states.extend(Store::read(output, &name, self.journal)?.recorded());
        }
        let manifests_issuer =
            manifest_files::issuer_in(output)?.and_then(|issuer| issuer.parse().ok());
        Ok(ClusterTarget {
            is_named: name.is_some(),
            states,
            manifests_issuer,
        })
    }
}
