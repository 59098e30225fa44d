//! `cleanup`: deleting the stacks that nothing has used for a long time.

use std::collections::BTreeSet;
use std::time::Duration;

use super::fleet;
use crate::aws::{Aws, Reach, SignIn};
use crate::driver::deletion;
use crate::driver::{Job, job};
use crate::inventory::{self, Depth, SurveyQuery};
use crate::system::Journal;
use credstrap_core::model::error::Result;
use credstrap_core::model::names::StackName;
use credstrap_core::model::spec::Spec;
use credstrap_core::planner::{self, Goal, Switches};
use credstrap_core::report::outcome::KeptEntry;

pub struct CleanupArgs {
    pub prefix: String,
    pub unused_for: Duration,
    pub is_confirmed: bool,
}

pub async fn run(spec: Spec, args: CleanupArgs, journal: &Journal) -> Result<()> {
    let region = job::named_region(&spec, None, journal)
        .await?
        .ok_or_else(job::no_region)?;
    let aws = Aws::connect(&SignIn::of(&spec, &region), journal)
        .await?
        .reaching(Reach::Overview);
    spec.check_account(&aws.account)?;
    let is_chosen = &|name: &StackName| name.starts_with(&args.prefix);
    let query = SurveyQuery {
        is_chosen,
        depth: Depth::Parts,
        is_internal: &|_| false,
        includes_strays: false,
        account_accesses: Some(spec.account_accesses()),
    };
    let survey = inventory::survey(&aws, &query).await?;
    survey
        .gaps
        .iter()
        .for_each(|gap| journal.warn(format!("some stacks may be unseen: {gap}")));
    let unread = |(name, error)| KeptEntry {
        name,
        reason: format!("it cannot be read: {error}"),
    };
    let mut kept = Vec::from_iter(survey.failures.into_iter().map(unread));
    let mut jobs = Vec::new();
    let mut sharing = BTreeSet::new();
    for stack in &survey.stacks {
        let stack = &stack.located();
        let name = stack.stack.name.clone();
        if let Err(reason) = planner::cleanup::check_is_abandoned(stack, args.unused_for) {
            kept.push(KeptEntry {
                name,
                reason: reason.to_string(),
            });
            continue;
        }
        let mut spec = spec.clone();
        spec.inputs.name = Some(name.clone());
        spec.inputs.region = Some(stack.stack.region.clone());
        let switches = Switches {
            roles_go_last: true,
            ..Switches::default()
        };
        let job = Job::new(
            spec,
            Goal::Other,
            switches,
            &journal.of_stack(name.to_string()),
        )
        .await?;
        // What becomes of a shared role depends on who is left, so such stacks go one at a time,
        // and each reads afresh.
        if planner::cleanup::shares_a_role(stack) {
            sharing.insert(name);
        } else {
            job.shared_reads.set(Some(aws.reaching(Reach::ManyStacks)));
        }
        jobs.push(job);
    }
    kept.iter()
        .for_each(|KeptEntry { name, reason }| journal.advise(format!("{name} stays: {reason}")));

    if !args.is_confirmed && !jobs.is_empty() {
        journal.advise("Nothing was deleted. To delete these stacks, add --yes.");
    }
    let mode = if args.is_confirmed {
        deletion::Mode::Confirmed
    } else {
        deletion::Mode::DryRun
    };
    let accounts = vec![Some(aws.account.clone()); jobs.len()];
    let turn = tokio::sync::Mutex::new(());
    fleet::side_by_side(jobs, accounts, Some(kept), journal, async |job| {
        let _turn = if sharing.contains(&job.wanted.stack.name) {
            Some(turn.lock().await)
        } else {
            None
        };
        Box::pin(deletion::run(&job, mode)).await
    })
    .await
}
