//! What a job has to know about AWS before it can decide anything.

use futures::{FutureExt, try_join};

use super::Job;
use crate::aws::Aws;
use crate::config::Store;
use crate::inventory::{Reader, RoleQuery, Search, neighbours, output};
use crate::platform::cluster::Cluster;
use crate::system::clock;
use credstrap_core::model::error::Result;
use credstrap_core::model::host::HostOptions;
use credstrap_core::model::inventory::{Inventory, SearchHints};
use credstrap_core::model::join;
use credstrap_core::model::names::{ServiceAccount, StackName, role};
use credstrap_core::model::spec::{Key, Settings, State};
use credstrap_core::model::tags::mark;
use credstrap_core::planner::resource::Resources;
use credstrap_core::planner::{self, Blueprint, Desired, Goal, Phase, Plan, Step, Wanted};

/// A job's connection, and all that it has read through it.
pub struct View {
    /// For writing, and for reading afresh.
    pub aws: Aws,
    /// Answers from what has been read.
    pub memory: Aws,
    pub inventory: Inventory,
}

impl View {
    /// The inventory, with what these resources' diffs need.
    pub async fn completed(
        &self,
        resources: &Resources,
        cluster: Option<&Cluster>,
    ) -> Result<Inventory> {
        let reader = Reader::new(&self.memory, self.inventory.clone());
        reader.resources(resources, cluster).await?;
        Ok(reader.finish())
    }

    /// Reads the rest, and refuses with every problem at once. It writes nothing.
    pub async fn plan(
        &self,
        blueprint: Blueprint,
        cluster: Option<&Cluster>,
    ) -> Result<(Plan, Inventory)> {
        let inventory = self.completed(&blueprint.resources, cluster).await?;
        let plan = planner::plan(blueprint, &inventory)?;
        let documents = plan.documents_to_judge(&inventory);
        let reader = Reader::new(&self.memory, inventory);
        reader.managed_documents(documents).await;
        let inventory = reader.finish();
        for warning in plan.warnings.iter().chain(&plan.new_powers(&inventory)) {
            self.aws.journal.warn(warning);
        }
        for step in &plan.steps {
            let planned = step
                .diff
                .writes
                .iter()
                .filter(|write| write.phase != Some(Phase::IfForbidden));
            let actions = join(
                planned
                    .map(|write| write.edit.action())
                    .filter(|action| !action.is_empty()),
            );
            if !actions.is_empty() {
                tracing::debug!("planned for {}: {actions}", step.change.resource);
            }
        }
        Ok((plan, inventory))
    }

    /// How each of the stack's resources in AWS differs from what is desired. The inventory gains
    /// what that took.
    pub async fn compare(&mut self, wanted: &Wanted, desired: &Desired) -> Result<Vec<Step>> {
        let resources = desired.in_aws(wanted, &self.inventory.located());
        self.inventory = self.completed(&resources, None).await?;
        Ok(planner::compare(resources, &self.inventory))
    }
}

/// State names the account, so a rerun reads while STS confirms it, and saves a round trip.
pub async fn open(job: &Job, store: &Store) -> Result<View> {
    let login = &job.login();
    let journal = &job.journal;
    let (aws, recorded) = match store.recorded() {
        Some(recorded) => (
            Aws::assuming_account(recorded.account.clone(), login, journal).await?,
            Some(recorded),
        ),
        None => (Aws::connect(login, journal).await?, None),
    };
    let confirmed = async {
        let account = if recorded.is_some() {
            aws.caller_account().await?
        } else {
            aws.account.clone()
        };
        job.wanted.spec.check_account(&account)?;
        store.for_account(&job.wanted.stack, &account)
    };
    let memory = job.first_look(&aws);
    let state = recorded
        .clone()
        .unwrap_or_else(|| State::new(&job.wanted.stack, &aws.account));
    // A wrong account makes reads fail too, and is the better explanation.
    let (_, inventory) = try_join!(
        confirmed,
        Box::pin(observe(&memory, &job.wanted, state)).map(Ok)
    )?;
    Ok(View {
        aws,
        memory,
        inventory: inventory?,
    })
}

/// What the issuer of the last real login serves now. `None` if there was no such login, or if this
/// run does not check its issuer by the URL.
pub async fn proved_issuer_as_served(job: &Job, store: &Store) -> Option<Inventory> {
    let wanted = &job.wanted;
    let recorded = store.recorded()?;
    let issuer = recorded.login.as_ref()?.issuer.clone();
    let makes_issuer =
        matches!(wanted.goal, Goal::Everything | Goal::Issuer) && wanted.given_provider().is_none();
    if !makes_issuer || wanted.spec.applied_to(&recorded.settings).internal {
        return None;
    }
    let aws = Aws::assuming_account(recorded.account.clone(), &job.login(), &job.journal)
        .await
        .ok()?;
    let reader = Reader::new(
        &aws,
        Inventory::unread(&wanted.stack, recorded, clock::now()),
    );
    reader.documents_as_served(&issuer, None).await.ok()?;
    Some(reader.finish())
}

/// For a command that only reads. The job follows the stack to the region that it turns out to be
/// in.
pub async fn in_any_region(job: &mut Job) -> Result<View> {
    let store = job.read_state()?;
    let view = open(job, &store).await?;
    let Some(region) = view.inventory.located().other_region() else {
        return Ok(view);
    };
    job.journal
        .note(format!("{} is in {region}", job.wanted.stack.name));
    job.wanted.stack.region = region;
    open(job, &store).await
}

/// Before any read, with what the options say about where to look.
pub fn unread(wanted: &Wanted, recorded: State) -> Inventory {
    let settings = wanted.spec.applied_to(&recorded.settings);
    let hints = SearchHints {
        host: HostOptions::from_settings(&settings),
        target: wanted
            .is_migrating()
            .then(|| HostOptions::from_settings(&wanted.spec.settings)),
        output: (!wanted.switches.aws_only).then(|| wanted.output.clone()),
        is_internal: settings.internal,
        is_roles_only: wanted.given_provider().is_some(),
        believes_listings: wanted.switches.believes_listings,
        account_accesses: wanted.spec.account_accesses(),
        issuers_at_home: Vec::new(),
        lost: wanted
            .recovery
            .as_ref()
            .and_then(|recovery| recovery.lost.clone()),
    };
    let mut inventory = Inventory {
        hints,
        ..Inventory::unread(&wanted.stack, recorded, clock::now())
    };
    output::read_retired_keys(&mut inventory);
    inventory
}

async fn observe(aws: &Aws, wanted: &Wanted, recorded: State) -> Result<Inventory> {
    let settings = wanted.spec.applied_to(&recorded.settings);
    let has_key_to_prove = wanted
        .local_key
        .private()
        .zip(wanted.given_provider())
        .is_some_and(|(key, provider)| !recorded.has_proved(&provider.issuer, key));
    let reader = Reader::new(aws, unread(wanted, recorded));
    let roles = role_query(wanted, &settings);
    if let Some(provider) = wanted.given_provider() {
        // The key set shows whether the output directory's key can make the run's real login.
        let key_set = async {
            if has_key_to_prove && !settings.internal {
                reader.documents_as_served(&provider.issuer, None).await?;
            }
            Ok(())
        };
        try_join!(reader.roles_of(provider, &roles), key_set)?;
    } else {
        let is_creating = matches!(wanted.goal, Goal::Everything | Goal::Issuer);
        reader
            .stack(
                &roles,
                if is_creating {
                    Search::IfBegun
                } else {
                    Search::Always
                },
            )
            .await?;
        if let Some(issuer) = wanted
            .issuer_for_new_workloads()
            .filter(|_| !reader.ask(|it| it.has_any_part()))
        {
            reader.providers(vec![issuer]).await?;
        }
        if !matches!(wanted.goal, Goal::Issuer | Goal::Other) {
            reader.guests(&workload_query(wanted)).await?;
        }
        let is_marked = reader.ask(|located| located.has_mark(mark::ESCROW.0));
        let may_have_escrow = settings.escrow_key || is_marked || wanted.spec.unsets(Key::Escrow);
        if may_have_escrow && (is_creating || wanted.goal == Goal::Verify) {
            reader.escrow(!wanted.switches.aws_only).await?;
        }
    }
    let mut inventory = reader.finish();
    if !wanted.switches.aws_only {
        output::read_manifests(&mut inventory, wanted);
        inventory.neighbours = neighbours::read(aws, wanted, &inventory).await;
    }
    check_roles_are_seen(wanted, &inventory).map(|()| inventory)
}

/// A run must not take a role for missing because it cannot read it.
fn check_roles_are_seen(wanted: &Wanted, inventory: &Inventory) -> Result<()> {
    let has_workloads = wanted.goal == Goal::Everything && !wanted.spec.workloads.is_empty();
    if !(wanted.switches.prune
        || wanted.goal == Goal::Workloads
        || wanted.is_migrating()
        || has_workloads)
    {
        return Ok(());
    }
    let is_asked = |(stack, account): &(StackName, ServiceAccount)| {
        *stack == wanted.stack.name
            && (wanted.spec.workloads.contains_key(account) || wanted.leaving.contains(account))
    };
    let listed = inventory
        .role_listing
        .known()?
        .into_iter()
        .flat_map(|it| it.likely_of(&wanted.stack.name));
    for role in
        listed.filter(|role| !wanted.is_migrating() && role.workload.as_ref().is_some_and(is_asked))
    {
        inventory.role(role.name()).known()?;
    }
    Ok(())
}

fn role_query(wanted: &Wanted, settings: &Settings) -> RoleQuery {
    let mut query = workload_query(wanted);
    query.usual.extend(
        wanted
            .active_requests()
            .iter()
            .flat_map(|request| role::spellings(&wanted.stack.name, &request.secret)),
    );
    query.exact.extend(
        settings
            .role_arns
            .values()
            .map(|arn| arn.name().into())
            .chain(wanted.included_roles.clone()),
    );
    let named = wanted
        .recovery
        .iter()
        .flat_map(|recovery| &recovery.requests);
    query
        .usual
        .extend(named.map(|request| request.role.name().into()));
    RoleQuery {
        reads_policies: !settings.existing_roles,
        includes_others: wanted.is_migrating(),
        ..query
    }
}

/// For any account.
fn workload_query(wanted: &Wanted) -> RoleQuery {
    let workloads = &wanted.spec.workloads;
    RoleQuery {
        usual: workloads
            .keys()
            .flat_map(|account| role::workload_spellings(&wanted.stack.name, account))
            .collect(),
        exact: workloads
            .values()
            .filter_map(|workload| Some(workload.role_name.as_ref()?.to_string()))
            .collect(),
        ..RoleQuery::default()
    }
}
