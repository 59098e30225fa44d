//! `workloads add`, `list` and `remove`: roles for applications, on a stack that exists. AWS holds
//! all that there is to know of a workload, but for a profile or an external ID that leads to it.

use crate::driver::{Job, converge, observe};
use credstrap_core::model::advice;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::names::{Platform, ServiceAccount};
use credstrap_core::model::spec::{Workload, Workloads};
use credstrap_core::model::{join, manifests, shell_word};
use credstrap_core::planner::{Assigned, Desired, resolve};
use credstrap_core::report::outcome::{Report, StackSummary};

pub async fn add(mut job: Job, account: ServiceAccount, workload: Workload) -> Result<()> {
    job.wanted.spec.workloads = [(account, workload)].into();
    if job.wanted.switches.is_dry_run {
        return super::converge::plan(&job, false).await;
    }
    let store = job.read_state()?;
    let desired = converge::until_done(&mut job, &store).await?.desired;
    converge::remember_account_accesses(&job, &desired)?;
    for role in desired.all_roles() {
        let is_openshift = desired.settings.platform() == Platform::OpenShift;
        let for_olm = is_openshift.then(|| advice::subscription_line(role.arn()));
        job.journal.outcome().text =
            Some(format!("{}\n{}", role.arn(), for_olm.unwrap_or_default()));
        job.journal.report(Report::NewWorkload {
            role_arn: role.arn().to_string(),
        });
    }
    say_what_follows(&job, &desired);
    Ok(())
}

fn say_what_follows(job: &Job, desired: &Desired) {
    let mut accounts = job
        .wanted
        .spec
        .workloads
        .iter()
        .flat_map(|(account, it)| it.service_accounts(account));
    if accounts.any(|it| it.is_pattern()) {
        job.journal.advise(format!(
            "Annotate each service account that a pattern stands for with {}.",
            manifests::ROLE_ANNOTATION
        ));
    }
    let unannotated = desired
        .all_roles()
        .flat_map(Assigned::service_accounts)
        .filter(|_| job.cluster.is_none());
    let files = join(unannotated.map(|account| {
        shell_word(
            job.wanted
                .output
                .join(manifests::service_account_file(&account)),
        )
    }));
    let apply = if files.is_empty() {
        files
    } else {
        format!("apply {files}, and then ")
    };
    job.journal.advise(format!(
        "Next, {apply}restart the pods that do not have the role yet."
    ));
}

pub async fn list(mut job: Job) -> Result<()> {
    job.wanted.spec.workloads = Workloads::new();
    let journal = job.journal.clone();
    let view = journal
        .stage("Reading AWS", observe::in_any_region(&mut job))
        .await?;
    view.inventory.check_roles_are_readable()?;
    let desired = resolve(&job.wanted, &view.inventory);
    Error::all(desired.problems.clone())?;
    journal.outcome().stack = StackSummary {
        migration: None,
        ..StackSummary::of(&job.wanted, &desired, &view.inventory)
    };
    journal.report(Report::Workloads {});
    Ok(())
}

pub async fn remove(mut job: Job, account: ServiceAccount) -> Result<()> {
    job.wanted.spec.workloads = Workloads::new();
    job.wanted.leaving = vec![account.clone()];
    job.wanted.switches.prune = true;
    if job.wanted.switches.is_dry_run {
        return super::converge::plan(&job, false).await;
    }
    let store = job.read_state()?;
    let converge::Prepared { desired, view, .. } = converge::until_done(&mut job, &store).await?;
    if desired
        .in_each_account()
        .flat_map(Desired::departing)
        .next()
        .is_none()
    {
        let others = Some(join(
            desired
                .workload_entries(&view.inventory)
                .into_iter()
                .map(|it| it.service_account),
        ))
        .filter(|all| !all.is_empty());
        job.journal.warn(format!(
            "{} has no workload {account}; it has {}",
            job.wanted.stack.name,
            others.unwrap_or("none".into())
        ));
    }
    Ok(())
}
