//! `plan`, `create-all` and its parts.

use super::hand_over;
use crate::driver::converge::{self, Prepared};
use crate::driver::{Job, observe};
use crate::inventory;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::planner::{Step, preflight};
use credstrap_core::report::outcome::StackSummary;

pub async fn run(mut job: Job) -> Result<()> {
    if job.wanted.given_provider().is_some() {
        job = job.with_local_key();
    }
    let store = job.lock_state()?;
    let had_state = store.recorded().is_some();
    let prepared = converge::until_done(&mut job, &store).await?;
    hand_over::tell(&job, &prepared, had_state);
    Ok(())
}

/// With `checks`, any drift is a finding.
pub async fn plan(job: &Job, checks: bool) -> Result<()> {
    job.journal.expect_changes();
    let prepared = job
        .journal
        .stage("Reading AWS", converge::prepare(job, &job.read_state()?))
        .await?;
    show(job, &prepared, checks).await
}

/// A stack file with the wrong region is refused, as it would be by the job that applies it.
pub async fn plan_in_any_region(mut job: Job, checks: bool) -> Result<()> {
    if job.wanted.spec.file.is_some() {
        return plan(&job, checks).await;
    }
    let journal = job.journal.clone();
    let store = job.read_state()?;
    let given_region = job.wanted.stack.region.clone();
    journal.expect_changes();
    let look = async {
        let opened = observe::in_any_region(&mut job).await;
        converge::decide(&job, &store, opened).await
    };
    let prepared = journal.stage("Reading AWS", look).await?;
    if job.wanted.stack.region != given_region {
        journal.warn(format!(
            "to make these changes, create-all needs --region {}",
            job.wanted.stack.region
        ));
    }
    show(&job, &prepared, checks).await
}

async fn show(job: &Job, prepared: &Prepared, checks: bool) -> Result<()> {
    let Prepared {
        desired,
        plan,
        view,
    } = prepared;
    job.journal
        .would(plan.shown().map(|step| step.change.clone()));
    job.journal.outcome().stack = StackSummary::planned(&job.wanted, desired, &view.inventory);
    job.journal.outcome().has_findings = checks && plan.shown().any(Step::is_drift);
    if job.wanted.switches.preflight {
        job.journal
            .stage("Preflight", simulate(job, prepared))
            .await?;
    }
    Ok(())
}

/// Fails with every call that IAM's simulation denies.
async fn simulate(job: &Job, Prepared { plan, view, .. }: &Prepared) -> Result<()> {
    let needs = preflight::needs(plan, &view.inventory);
    let denials = inventory::preflight::denials(&view.memory, &needs).await?;
    job.journal.advise(match (needs.len(), denials.len()) {
        (0, _) => "Preflight: the plan makes no call to simulate.".into(),
        (count, 0) => format!(
            "Preflight: IAM's simulation allows all {count} \
             permissions that the plan needs."
        ),
        _ => "Preflight: a condition or an SCP can mislead the \
             simulation, and create-all does not depend on it."
            .into(),
    });
    Error::all(denials.iter().map(|(need, denial)| need.denied(*denial)))
}
