//! `recover`. The cluster says which stack it is for, and a procedure of the core does the rest.

use crate::driver::{self, Job, job};
use crate::inventory::live_cluster;
use crate::platform::cluster::Kubeconfig;
use crate::system::Journal;
use credstrap_core::model::error::Result;
use credstrap_core::model::spec::Spec;
use credstrap_core::planner::recovery::Recovery;
use credstrap_core::planner::{Goal, Switches};
use credstrap_core::procedure::recovery::Recover;
use credstrap_core::report::outcome::Report;

pub struct RecoverArgs {
    pub kubeconfig: Kubeconfig,
    /// Other people's roles, by name, that are to trust a successor too.
    pub included_roles: Vec<String>,
    pub switches: Switches,
}

pub async fn run(mut spec: Spec, args: RecoverArgs, journal: &Journal) -> Result<()> {
    journal.expect_changes();
    let cluster = args
        .kubeconfig
        .connect(spec.inputs.kube_context.as_deref())
        .await?;
    let mut live = cluster.unread();
    let recovery = journal
        .stage(
            "Reading the cluster",
            live_cluster::ask(&cluster, &mut live, Recovery::of),
        )
        .await?;
    if job::name(&spec).is_err() {
        spec.inputs.name = recovery.likely_stack();
    }
    live_cluster::ask(&cluster, &mut live, |live| {
        recovery.complete(&mut spec, live)
    })
    .await?;
    // Here a stack file only adds, and removes nothing that it lacks.
    spec.file = None;

    let mut job =
        Job::in_cluster(Some(cluster), spec, Goal::Recover, args.switches, journal).await?;
    job.wanted.included_roles = args.included_roles;

    job.known_of_cluster.set(Some(live));
    // State is only read. The next create-all brings it and the manifests up to date.
    let store = job.read_state()?;
    let result = driver::run(job.with_local_key(), store, Recover::new(recovery)).await;
    let mut outcome = journal.outcome();
    outcome.log.has_tally |=
        !args.switches.is_dry_run && matches!(outcome.report, Report::Recovery { .. });
    result
}
