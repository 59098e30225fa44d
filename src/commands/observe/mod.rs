//! What a job has to know about AWS before it can decide anything.

mod roles;

use std::collections::BTreeMap;

use futures::{FutureExt, try_join};
use roles::{check_workloads_are_readable, may_be_a_workloads, readable, roles};

use super::{Goal, Job};
use crate::aws::{Aws, Reach};
use crate::config::Store;
use crate::host::{self, Hints, HostOptions, Located, Search};
use crate::model::Fact;
use crate::model::added::Added;
use crate::model::error::Result;
use crate::model::inventory::{LiveRole, Secret};
use crate::model::names::role::{spellings, workload_spellings};
use crate::model::names::{IssuerUrl, Namespace, ServiceAccount, Stack, StackName};
use crate::model::spec::{Key, Settings, State};
use crate::model::tags::{self, Tags, mark};
use crate::resource::escrow;
use crate::resource::role::read;

pub use roles::{Names, trusting};

/// By name in lower case: IAM's names are unique whatever their case.
pub type Roles = BTreeMap<String, Fact<LiveRole>>;

pub struct Observed {
    pub located: Located,
    pub roles: Roles,
    pub escrow: Fact<Secret>,
    /// Nothing was read, so nothing is known to be absent.
    pub is_offline: bool,
}

impl Observed {
    pub fn offline(stack: &Stack) -> Self {
        Self { located: Located::nothing(stack), roles: Roles::new(), escrow: Fact::Absent, is_offline: true }
    }

    pub fn role(&self, name: &str) -> &Fact<LiveRole> {
        self.roles.get(&name.to_lowercase()).unwrap_or(&Fact::Absent)
    }

    /// The tags of each of the stack's resources that has the owner tag, but for the documents.
    pub fn tag_sets(&self) -> impl Iterator<Item = &Tags> {
        let located = &self.located;
        let providers = located.providers.values().filter_map(Fact::present).map(|provider| &provider.tags);
        providers
            .chain(located.ownership.tags())
            .chain(located.distributions.iter().map(|distribution| &distribution.tags))
            .chain(self.our_roles().map(|role| &role.tags))
            .filter(|tags| tags::is_ours(tags, &located.stack.name))
    }

    /// What the marks say that credstrap added, anywhere in the stack.
    pub fn added(&self) -> Added {
        self.tag_sets().map(Added::read).fold(Added::default(), Added::and)
    }

    /// What all of the stack's roles have in common.
    pub fn shared<'a, T: PartialEq>(&'a self, of: impl Fn(&'a LiveRole) -> T) -> Option<T> {
        let mut values = self.our_roles().map(of);
        values.next().filter(|first| values.all(|other| other == *first))
    }

    pub fn is_protected(&self) -> bool {
        self.tag_sets().any(|tags| tags::value(tags, mark::PROTECT).is_some())
    }

    /// A tag that is on everything came from `--tag`; one that is only here or there is someone else's.
    pub fn common_tags(&self) -> Tags {
        let is_common = |(key, value): &(String, String)| {
            !tags::is_reserved(key) && self.tag_sets().all(|tags| tags.get(key) == Some(value))
        };
        self.tag_sets().next().cloned().into_iter().flatten().filter(is_common).collect()
    }

    pub fn check_roles_are_readable(&self) -> Result<()> {
        self.roles.values().filter_map(Fact::denial).try_for_each(|denial| Err(denial.clone().into()))
    }

    pub fn workloads(&self) -> impl Iterator<Item = (ServiceAccount, &LiveRole)> {
        self.our_roles().filter_map(|role| Some((role.workload()?, role)))
    }

    /// The stack's roles but for the workloads'.
    pub fn request_roles(&self) -> impl Iterator<Item = &LiveRole> {
        self.our_roles().filter(|role| !role.is_a_workloads())
    }

    pub fn our_roles(&self) -> impl Iterator<Item = &LiveRole> {
        ours(&self.roles, &self.located.stack.name)
    }
}

fn ours<'a>(roles: &'a Roles, name: &'a StackName) -> impl Iterator<Item = &'a LiveRole> {
    roles.values().filter_map(Fact::present).filter(|role| role.is_ours(name))
}

/// A job's connection, and all that it has read through it.
pub struct View {
    /// For writing, and for reading afresh.
    pub aws: Aws,
    /// Answers from what has been read.
    pub memory: Aws,
    pub recorded: State,
    pub observed: Observed,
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
    let (memory, hints) =
        (job.first_look(&aws), recorded.clone().unwrap_or_else(|| State::new(&job.stack, &aws.account)));
    // A wrong account makes reads fail too, and is the better explanation.
    let (recorded, observed) = try_join!(confirmed, observe(&memory, job, &hints).map(Ok))?;
    Ok(View { aws, memory, recorded, observed: observed? })
}

async fn observe(aws: &Aws, job: &Job, recorded: &State) -> Result<Observed> {
    let (stack, settings) = (&job.stack, job.spec.applied_to(&recorded.settings));
    let secrets = job.active_requests().iter().map(|request| &request.secret);
    let (workloads, name) = (&job.spec.workloads, &stack.name);
    let wanted = Names {
        usual: secrets
            .map(|it| spellings(name, it))
            .chain(workloads.keys().map(|it| workload_spellings(name, it)))
            .flatten()
            .collect(),
        exact: settings
            .role_arns
            .values()
            .map(|arn| arn.name().into())
            .chain(job.included_roles.clone())
            .chain(workloads.values().filter_map(|it| Some(it.role_name.as_ref()?.to_string())))
            .collect(),
        reads_policies: !settings.existing_roles,
    };
    if job.switches.prune || job.goal == Goal::Workloads {
        read::list(aws).await?;
    }
    if matches!(job.goal, Goal::Everything | Goal::Workloads) {
        check_workloads_are_readable(aws, job).await?;
    }
    if let Some(provider) = job.given_provider() {
        let (mut roles, trust) = roles(aws, recorded, &wanted).await?;
        roles.extend(readable(trusting(aws, std::slice::from_ref(&provider.issuer), may_be_a_workloads).await?));
        let mut located = Located::nothing(stack);
        located.trust = trust.clone();
        located.read_providers(aws, trust.by_ours.into_iter().chain([provider.issuer.clone()])).await?;
        return Ok(Observed { located, roles, escrow: Fact::Absent, is_offline: false });
    }
    let search = if matches!(job.goal, Goal::Everything | Goal::Issuer) { Search::IfBegun } else { Search::Always };
    let mut observed = stack_of(aws, stack, recorded, &wanted, search, Some(job)).await?;
    let may_have_escrow =
        settings.escrow_key || observed.located.has_mark(mark::ESCROW.0) || job.spec.unsets(Key::Escrow);
    if may_have_escrow && ![Goal::Other, Goal::Workloads].contains(&job.goal) && !job.is_migrating() {
        observed.escrow = if job.switches.aws_only {
            escrow::describe(aws, &stack.name).await?
        } else {
            escrow::read(aws, &stack.name).await?
        };
    }
    Ok(observed)
}

pub fn host_options(settings: &Settings) -> HostOptions {
    HostOptions {
        is_private: settings.private,
        access: settings.origin_access,
        existing: settings.existing_bucket.clone(),
        url: settings.issuer_url.as_ref().map(IssuerUrl::issuer),
        certificate: settings.certificate.clone(),
        is_regional: settings.namespace == Some(Namespace::account_regional()),
        is_hardened: settings.harden,
    }
}

/// A stack's issuer and roles.
pub async fn stack_of(
    aws: &Aws,
    stack: &Stack,
    recorded: &State,
    names: &Names,
    search: Search,
    job: Option<&Job>,
) -> Result<Observed> {
    let resources = &recorded.resources;
    let settings = job.map_or_else(|| recorded.settings.clone(), |job| job.spec.applied_to(&recorded.settings));
    let hints = Hints {
        distribution: resources.distribution.clone(),
        access: resources.origin_access.clone(),
        issuer: resources.provider.as_ref().map(|arn| arn.issuer.clone()),
        options: host_options(&settings),
        target: job.filter(|job| job.is_migrating()).map(|job| host_options(&job.spec.settings)),
        output: job.filter(|job| !job.switches.aws_only).map(|job| job.output.clone()),
        is_internal: settings.internal,
    };
    let roles = roles(aws, recorded, names).boxed_local().shared();
    let located = host::locate(aws, stack, &hints, search, async { Ok(roles.clone().await?.1) }).await?;
    let mut roles = roles.await?.0;
    let is_migrating = job.is_some_and(Job::is_migrating);
    if is_migrating {
        read::list(aws).await?;
    }
    roles.extend(
        trusting(aws, &located.issuers(), |role| {
            is_migrating || aws.reach == Reach::Overview || may_be_a_workloads(role)
        })
        .await?,
    );
    Ok(Observed { located, roles, escrow: Fact::Absent, is_offline: false })
}
