//! `workloads add`, `list` and `remove`: roles for applications, on a stack that exists. AWS holds
//! all that there is to know of a workload, but for a profile or an external ID that leads to it.

use crate::commands::converge::report_roles;
use crate::commands::{Job, converge, observe};
use crate::platform::advice;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::names::{Platform, ServiceAccount, WayIn};
use credstrap_core::model::spec::{State, Workload, Workloads};
use credstrap_core::model::{join, manifests, shell_word};
use credstrap_core::planner::{Assigned, Desired, resolve};

pub async fn add(mut job: Job, account: ServiceAccount, workload: Workload) -> Result<()> {
    job.wanted.spec.workloads = [(account, workload)].into();
    let store = job.read_state()?;
    let desired = converge::until_done(&mut job, &store).await?.desired;
    remember_entrances(&job, &desired)?;
    for role in desired.all_roles() {
        let for_olm = (desired.settings.platform() == Platform::OpenShift)
            .then(|| advice::subscription_line(role.arn()));
        let mut outcome = job.journal.outcome();
        outcome.text = Some(format!("{}\n{}", role.arn(), for_olm.unwrap_or_default()));
        outcome.quiet_text = Some(role.arn().to_string());
    }
    let files = desired
        .all_roles()
        .flat_map(Assigned::service_accounts)
        .filter(|_| job.cluster.is_none());
    let apply = match join(files.map(|account| {
        shell_word(
            job.wanted
                .output
                .join(manifests::service_account_file(&account)),
        )
    })) {
        none if none.is_empty() => none,
        files => format!("apply {files}, and then "),
    };
    if job
        .wanted
        .spec
        .workloads
        .iter()
        .flat_map(|(account, it)| it.service_accounts(account))
        .any(|it| it.is_pattern())
    {
        job.journal.advise(format!(
            "Annotate each service account that a pattern stands for with {}.",
            manifests::ROLE_ANNOTATION
        ));
    }
    job.journal.advise(format!(
        "Next, {apply}restart the pods that do not have the role yet."
    ));
    Ok(())
}

/// Saves the ways into other accounts, if AWS cannot hold one of them, and nothing else.
fn remember_entrances(job: &Job, desired: &Desired) -> Result<()> {
    let accounts = &desired.state.accounts;
    if accounts
        .values()
        .all(|it| matches!(it.way, WayIn::Role(_)) && it.external_id.is_none())
    {
        return Ok(());
    }
    let store = job.lock_state()?;
    store.save(State {
        accounts: accounts.clone(),
        ..store.for_account(&job.wanted.stack, &desired.state.account)?
    })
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
    report_roles(&job, &desired, &view.inventory);
    let mut outcome = job.journal.outcome();
    outcome.set_provider(desired.provider.as_ref());
    outcome.shows_workloads = true;
    Ok(())
}

pub async fn remove(mut job: Job, account: ServiceAccount) -> Result<()> {
    (
        job.wanted.spec.workloads,
        job.wanted.leaving,
        job.wanted.switches.prune,
    ) = (Workloads::new(), vec![account.clone()], true);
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
