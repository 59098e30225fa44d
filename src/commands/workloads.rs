//! `workloads add`, `list` and `remove`: roles for applications, on a stack that exists.

use super::converge::{self, report_roles};
use super::{Job, observe};
use crate::model::error::{Error, Result};
use crate::model::names::{Platform, ServiceAccount};
use crate::model::spec::{Workload, Workloads};
use crate::model::{join, manifests, shell_word};
use crate::planner::resolve;
use crate::platform::advice;

/// AWS holds all that there is to know of a workload, so none of these saves state.
pub async fn add(mut job: Job, account: ServiceAccount, workload: Workload) -> Result<()> {
    job.wanted.spec.workloads = [(account, workload)].into();
    let store = job.read_state()?;
    let desired = converge::until_done(&mut job, &store).await?.desired;
    for role in &desired.roles {
        let for_olm = (desired.settings.platform() == Platform::OpenShift)
            .then(|| advice::subscription_line(role.arn()));
        job.journal.outcome().text =
            Some(format!("{}\n{}", role.arn(), for_olm.unwrap_or_default()));
    }
    let apply = match (&job.cluster, job.wanted.spec.workloads.keys().next()) {
        (None, Some(account)) => {
            format!(
                "apply {}, and then ",
                shell_word(
                    job.wanted
                        .output
                        .join(manifests::service_account_file(account))
                )
            )
        }
        _ => String::new(),
    };
    job.journal.advise(format!(
        "Next, {apply}restart the pods that do not have the role yet."
    ));
    Ok(())
}

pub async fn list(mut job: Job) -> Result<()> {
    job.wanted.spec.workloads = Workloads::new();
    let view = job
        .journal
        .stage("Reading AWS", observe::open(&job, &job.read_state()?))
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
    if desired.stale_roles.is_empty() {
        let others = Some(join(view.inventory.workloads().map(|(other, _)| other)))
            .filter(|all| !all.is_empty());
        job.journal.warn(format!(
            "{} has no workload {account}; it has {}",
            job.wanted.stack.name,
            others.unwrap_or("none".into())
        ));
    }
    Ok(())
}
