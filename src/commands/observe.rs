//! What a job has to know about AWS before it can decide anything.

use futures::{FutureExt, try_join};

use super::{Goal, Job};
use crate::aws::Aws;
use crate::config::Store;
use crate::inventory::{Reader, RoleQuery, Search};
use crate::model::error::Result;
use crate::model::host::HostOptions;
use crate::model::inventory::{Inventory, Leads};
use crate::model::names::{ServiceAccount, StackName, role};
use crate::model::spec::{Key, Settings, State};
use crate::model::tags::mark;
use crate::system::clock;

/// A job's connection, and all that it has read through it.
pub struct View {
    /// For writing, and for reading afresh.
    pub aws: Aws,
    /// Answers from what has been read.
    pub memory: Aws,
    pub inventory: Inventory,
}

/// State names the account, so a rerun reads while STS confirms it, and saves a round trip.
pub async fn open(job: &Job, store: &Store) -> Result<View> {
    let (login, journal) = (&job.login(), &job.journal);
    let (aws, recorded) = match store.recorded() {
        Some(recorded) => (Aws::assuming_account(recorded.account.clone(), login, journal).await?, Some(recorded)),
        None => (Aws::connect(login, journal).await?, None),
    };
    let confirmed = async {
        let account = if recorded.is_some() { aws.caller_account().await? } else { aws.account.clone() };
        job.spec.check_account(&account)?;
        store.for_account(&job.stack, &account)
    };
    let (memory, state) =
        (job.first_look(&aws), recorded.clone().unwrap_or_else(|| State::new(&job.stack, &aws.account)));
    // A wrong account makes reads fail too, and is the better explanation.
    let (_, inventory) = try_join!(confirmed, Box::pin(observe(&memory, job, state)).map(Ok))?;
    Ok(View { aws, memory, inventory: inventory? })
}

/// Before any read, with what the job's options say about where to look.
pub fn unread(job: &Job, recorded: State) -> Inventory {
    let settings = job.spec.applied_to(&recorded.settings);
    let leads = Leads {
        host: HostOptions::from_settings(&settings),
        target: job.is_migrating().then(|| HostOptions::from_settings(&job.spec.settings)),
        output: (!job.switches.aws_only).then(|| job.output.clone()),
        is_internal: settings.internal,
        is_roles_only: job.given_provider().is_some(),
    };
    Inventory { leads, ..Inventory::unread(&job.stack, recorded, clock::now()) }
}

async fn observe(aws: &Aws, job: &Job, recorded: State) -> Result<Inventory> {
    let settings = job.spec.applied_to(&recorded.settings);
    let (reader, roles) = (Reader::new(aws, unread(job, recorded)), role_query(job, &settings));
    if let Some(provider) = job.given_provider() {
        reader.roles_of(provider, &roles).await?;
    } else {
        let is_creating = matches!(job.goal, Goal::Everything | Goal::Issuer);
        reader.stack(&roles, if is_creating { Search::IfBegun } else { Search::Always }).await?;
        let is_marked = reader.ask(|located| located.has_mark(mark::ESCROW.0));
        let may_have_escrow = settings.escrow_key || is_marked || job.spec.unsets(Key::Escrow);
        if may_have_escrow && (is_creating || job.goal == Goal::Verify) {
            reader.escrow(!job.switches.aws_only).await?;
        }
    }
    let inventory = reader.finish();
    check_roles_are_seen(job, &inventory).map(|()| inventory)
}

/// A run must not take a role for missing because it cannot read it.
fn check_roles_are_seen(job: &Job, inventory: &Inventory) -> Result<()> {
    let has_workloads = job.goal == Goal::Everything && !job.spec.workloads.is_empty();
    if !(job.switches.prune || job.goal == Goal::Workloads || job.is_migrating() || has_workloads) {
        return Ok(());
    }
    let is_asked = |(stack, account): &(StackName, ServiceAccount)| {
        *stack == job.stack.name && (job.spec.workloads.contains_key(account) || job.leaving.contains(account))
    };
    let listed = inventory.role_listing.known()?.into_iter().flat_map(|it| it.likely_of(&job.stack.name));
    for role in listed.filter(|role| !job.is_migrating() && role.workload.as_ref().is_some_and(is_asked)) {
        inventory.role(role.name()).known()?;
    }
    Ok(())
}

fn role_query(job: &Job, settings: &Settings) -> RoleQuery {
    let (name, workloads) = (&job.stack.name, &job.spec.workloads);
    let of_requests = job.active_requests().iter().flat_map(|request| role::spellings(name, &request.secret));
    let of_workloads = workloads.keys().flat_map(|account| role::workload_spellings(name, account));
    let supplied = settings.role_arns.values().map(|arn| arn.name().into());
    let named = workloads.values().filter_map(|workload| Some(workload.role_name.as_ref()?.to_string()));
    RoleQuery {
        usual: of_requests.chain(of_workloads).collect(),
        exact: supplied.chain(job.included_roles.clone()).chain(named).collect(),
        reads_policies: !settings.existing_roles,
        includes_others: job.is_migrating(),
    }
}
