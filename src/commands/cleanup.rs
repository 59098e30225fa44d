//! `cleanup`: deleting the stacks that nothing has used for a long time.

use std::time::Duration;

use super::{Goal, Job, Switches, fleet, job, teardown};
use crate::aws::{Aws, Reach};
use crate::inventory;
use crate::model::error::Result;
use crate::model::host::Located;
use crate::model::spec::Spec;
use crate::model::tags::{self, mark};
use crate::model::time;
use crate::report::outcome::KeptEntry;
use crate::system::{Journal, clock};

pub struct Order {
    pub prefix: String,
    pub unused_for: Duration,
    pub is_confirmed: bool,
}

pub async fn run(spec: Spec, order: Order, journal: &Journal) -> Result<()> {
    let region = job::region(&spec, None, journal).await?;
    let aws = Aws::connect(&spec.login(&region), journal).await?.reaching(Reach::Overview);
    spec.check_account(&aws.account)?;
    let survey = inventory::survey(&aws, |name| name.starts_with(&order.prefix)).await?;
    survey.gaps.iter().for_each(|gap| journal.warn(format!("some stacks may be unseen: {gap}")));
    let unread = |(name, error)| KeptEntry { name, reason: format!("it cannot be read: {error}") };
    let (mut kept, mut jobs) = (Vec::from_iter(survey.failures.into_iter().map(unread)), Vec::new());
    for stack in &survey.stacks {
        let stack = &stack.located();
        let name = stack.stack.name.clone();
        if let Some(reason) = reason_to_keep(stack, order.unused_for) {
            kept.push(KeptEntry { name, reason });
            continue;
        }
        let mut spec = spec.clone();
        (spec.inputs.name, spec.inputs.region) = (Some(name.clone()), Some(stack.stack.region.clone()));
        let switches = Switches { roles_go_last: true, ..Switches::default() };
        let job = Job::new(spec, Goal::Other, switches, &journal.of_stack(name.to_string())).await?;
        job.shared_reads.set(Some(aws.reaching(Reach::ManyStacks)));
        jobs.push(job);
    }
    kept.iter().for_each(|KeptEntry { name, reason }| journal.advise(format!("{name} stays: {reason}")));
    journal.outcome().kept = Some(kept);
    if !order.is_confirmed && !jobs.is_empty() {
        journal.advise("Nothing was deleted. To delete these stacks, add --yes.");
    }
    let accounts = vec![Some(aws.account.clone()); jobs.len()];
    fleet::side_by_side(jobs, accounts, journal, async |job| Box::pin(teardown::run(&job, !order.is_confirmed)).await)
        .await
}

fn reason_to_keep(stack: &Located<'_>, unused_for: Duration) -> Option<String> {
    let is_recent = |time: &i64| !clock::is_older(*time, unused_for);
    let guarded = stack
        .users()
        .into_iter()
        .find(|role| stack.has_own_issuer() && tags::value(&role.tags, mark::PROTECT).is_some());
    Some(if stack.is_protected() {
        "it is protected, until a run with --unset protect".into()
    } else if let Some(role) = guarded {
        format!("the protected role {} trusts its issuer", role.summary.name())
    } else if stack.migration.is_some() {
        "it is migrating to another issuer".into()
    } else if let Some(denial) = stack.failed_reads().first() {
        format!("some of it is unreadable: {denial}")
    } else if stack.may_serve_another_account() {
        "no role here trusts its issuer, which may serve another account".into()
    } else if let Some(time) = stack.last_used().filter(is_recent) {
        format!("a role on its provider was used at {}", time::rfc3339(time))
    } else {
        match stack.last_built() {
            Some(time) if is_recent(&time) => format!("some of it is as new as {}", time::rfc3339(time)),
            Some(_) => return None,
            None => "nothing of it shows its age".into(),
        }
    })
}
