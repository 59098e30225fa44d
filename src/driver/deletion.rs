//! Deletes a whole stack, and looks again for what another run may have made meanwhile.

use futures::future::join_all;

use super::similar;
use crate::aws::{Aws, Backoff, PROPAGATION_PATIENCE};
use crate::config::Store;
use crate::driver::{Job, observe};
use crate::executor::Run;
use crate::inventory::Reader;
use crate::resource::role::read;
use crate::resource::{provider, s3};
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::inventory::{Inventory, RoleSummary};
use credstrap_core::model::spec::State;
use credstrap_core::model::{Fact, join};
use credstrap_core::planner::deletion::Deletion;
use credstrap_core::planner::{self, Plan};
use credstrap_core::report::outcome::Preview;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    DryRun,
    /// On a terminal, it asks before it takes a stack that is in use.
    Asking,
    Confirmed,
}

pub async fn run(job: &Job, mode: Mode) -> Result<()> {
    let journal = &job.journal;
    let wanted = &job.wanted;
    let is_dry_run = mode == Mode::DryRun;
    journal.expect_changes();
    let has_directory = wanted
        .spec
        .inputs
        .output_dir
        .as_ref()
        .is_some_and(|output| output.exists());
    let store = has_directory
        .then(|| {
            if is_dry_run {
                job.read_state()
            } else {
                job.lock_state()
            }
        })
        .transpose()?;
    let aws = Aws::connect(&job.login(), journal).await?;
    wanted.spec.check_account(&aws.account)?;
    let state = match &store {
        Some(store) => store.for_account(&wanted.stack, &aws.account)?,
        None => State::new(&wanted.stack, &aws.account),
    };

    let memory = job.first_look(&aws);
    let mut planned = journal
        .stage("Reading AWS", plan(job, &memory, &state))
        .await?;
    let leftovers = planned.plan.leftovers.clone().unwrap_or_default();
    if planned.plan.steps.is_empty() && leftovers.is_empty() && planned.postponed.is_empty() {
        similar::suggest(&memory, &wanted.stack.name).await;
    }
    if is_dry_run {
        journal.outcome().log.preview = Some(Preview {
            is_a_deletion: true,
            lines: Vec::new(),
        });
        journal.would(planned.plan.shown().map(|step| step.change.clone()));
        return Error::all(leftovers);
    }

    if mode == Mode::Asking
        && !planned.plan.steps.is_empty()
        && let Some(sign) = planned.inventory.located().usage().sign_of_recent_use()
    {
        journal.confirm(&format!(
            "{} may be in use: {sign}. Its logins would end. Delete it?",
            wanted.stack.name
        ))?;
    }
    let mut backoff = Backoff::start();
    loop {
        Run::new(&aws, &planned.plan, &planned.inventory)
            .execute()
            .await?;
        if planned.plan.steps.is_empty() || !may_be_back(&aws, &planned).await {
            break;
        }
        if !backoff.again_within(PROPAGATION_PATIENCE).await {
            return Err(Error::overtaken(format!("the stack {}", wanted.stack.name)));
        }
        planned = plan(job, &aws.remembering(), &state).await?;
    }

    if planned.postponed.is_empty() {
        store.map_or(Ok(()), Store::remove)?;
    } else {
        let left = join(&planned.postponed);
        journal.warn(format!(
            "CloudFront needs some minutes, so these are left for \
             a later `credstrap delete`: {left}"
        ));
        journal.outcome().left = planned.postponed;
    }
    journal.outcome().log.has_tally = true;
    Ok(())
}

struct Planned {
    inventory: Inventory,
    plan: Plan,
    postponed: Vec<String>,
}

async fn plan(job: &Job, aws: &Aws, state: &State) -> Result<Planned> {
    let mut unread = observe::unread(&job.wanted, state.clone());
    // An add-on's stack file names its provider, and all that was made under its name is to go.
    unread.hints.is_roles_only = false;
    let reader = Reader::new(aws, unread);
    reader.for_deletion().await?;
    let inventory = reader.finish();
    let Deletion {
        blueprint,
        postponed,
    } = planner::deletion(&job.wanted, &inventory)?;
    let plan = planner::plan(blueprint, &inventory)?;
    plan.warnings
        .iter()
        .for_each(|warning| job.journal.warn(warning));
    Ok(Planned {
        inventory,
        plan,
        postponed,
    })
}

/// A quick look for what another run may have made meanwhile.
async fn may_be_back(
    aws: &Aws,
    Planned {
        inventory,
        postponed,
        ..
    }: &Planned,
) -> bool {
    let located = inventory.located();
    let root = located.own.bucket.folder("");
    let issuers = located.known_issuers().with_a_host();
    let providers = join_all(issuers.iter().map(|issuer| provider::read(aws, issuer)));
    let (bucket, providers, roles) =
        futures::join!(s3::list(aws, &root), providers, read::list(aws));
    // A role that only looks like the stack's was there before too.
    let is_new = |role: &&RoleSummary| {
        !inventory.role(role.name()).is_present() || inventory.is_our_role(role.name())
    };
    bucket.is_ok() && postponed.is_empty()
        || providers.iter().flatten().any(Fact::is_present)
        || roles.is_ok_and(|all| all.likely_of(&inventory.stack.name).iter().any(is_new))
}
