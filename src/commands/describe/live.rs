//! The options that would make a live stack as it is.

use std::collections::BTreeSet;

use crate::aws::Aws;
use crate::driver::{Job, observe};
use crate::system::Journal;
use credstrap_core::model::documents::DOCUMENTS;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::inventory::{Inventory, LiveRole, Object};
use credstrap_core::model::names::role::workload_spellings;
use credstrap_core::model::names::{
    AccessKind, AccountAccess, IamPath, PolicyArn, RoleArn, SecretRef, ServiceAccount, WayIn,
};
use credstrap_core::model::policy::Policy;
use credstrap_core::model::policy::entry::Statement;
use credstrap_core::model::refusal::Refusal;
use credstrap_core::model::spec::extra::Extra;
use credstrap_core::model::spec::{Inputs, Settings, Spec, Workload, Workloads};
use credstrap_core::model::tags::{self, Owner, Tags};
use credstrap_core::model::{Fact, Setting, join};
use credstrap_core::planner::resource::role::{EXTRA_POLICY, RoleFacts};
use credstrap_core::planner::resource::{OBJECT_TAG_LIMIT, Resources, Role};
use credstrap_core::planner::{AnyRole, Desired, Goal, Switches, resolve};

pub struct Description {
    pub spec: Spec,
    pub desired: Desired,
}

/// `given` only names the stack. `shared_reads` is what a run on many stacks has read of its
/// account.
pub async fn describe(
    given: Inputs,
    shared_reads: Option<Aws>,
    journal: &Journal,
) -> Result<Description> {
    let inputs = Inputs {
        requests: Vec::new(),
        release_image: None,
        install_dir: None,
        public_key_file: None,
        ..given
    };
    let switches = Switches {
        aws_only: true,
        needs_no_region: true,
        ..Switches::default()
    };
    let mut job = Job::new(
        Spec {
            inputs,
            ..Spec::default()
        },
        Goal::Verify,
        switches,
        journal,
    )
    .await?;
    job.shared_reads.set(shared_reads);
    let view = observe::in_any_region(&mut job).await?;
    let desired = resolve(&job.wanted, &view.inventory);
    check_is_seen_whole(&view.inventory, &desired)?;
    let inventory = view.completed(&without_policies(&desired), None).await?;

    let inputs = Inputs {
        name: Some(inventory.stack.name.clone()),
        region: Some(inventory.stack.region.clone()),
        account: inventory.account.parse().ok(),
        provider: desired.provider.clone().filter(|_| desired.is_add_on),
        ..Inputs::default()
    };
    let spec = Spec {
        inputs,
        settings: live_settings(&inventory, &desired)?,
        workloads: live_workloads(&inventory, &desired, journal)?,
        ..Spec::default()
    };
    Ok(Description { spec, desired })
}

/// A file that lacks what could not be read would take it away.
fn check_is_seen_whole(inventory: &Inventory, desired: &Desired) -> Result<()> {
    let located = inventory.located();
    let host = located.location().map(|location| location.host);
    if !desired.is_add_on {
        located.obstacle(host.as_ref()).map_or(Ok(()), Err)?;
        if host.is_none() && inventory.our_roles().next().is_none() {
            let problem = format!("there is no stack {}", inventory.stack.name);
            return Err(Refusal::Missing
                .because(problem)
                .hint("`credstrap list` shows the stacks"));
        }
    }
    inventory.check_roles_are_readable()?;
    Error::all(desired.problems.clone())
}

/// Wanting none of the roles' policies makes a run read them all.
fn without_policies(desired: &Desired) -> Resources {
    let of_one_account = |desired: &Desired| {
        let mut stripped = Resources::default();
        for role in desired.own_roles() {
            let policy = role.workload.as_ref().map(|_| Policy::default());
            stripped.add(Role {
                policy,
                extra: Setting::Clear,
                ..role.clone()
            });
        }
        stripped
    };
    let mut all = of_one_account(desired);
    desired
        .guests
        .iter()
        .for_each(|guest| all.add_all_in(guest.account(), of_one_account(&guest.desired)));
    all
}

/// Defaults are left out.
fn live_settings(inventory: &Inventory, desired: &Desired) -> Result<Settings> {
    let mut settings = desired.settings.clone();
    settings
        .origin_access
        .take_if(|kind| *kind == AccessKind::Identity);
    settings.tags = tags_on_everything(inventory, desired);

    settings.escrow_key &= !inventory.escrow.is_absent();
    let secret = if settings.escrow_key {
        inventory.escrow.known()?
    } else {
        None
    };
    let kms_key = secret.and_then(|secret| secret.kms_key.clone());
    settings.kms_key_id = kms_key.filter(|key| !key.ends_with("alias/aws/secretsmanager"));

    if inventory.native_roles().next().is_some() {
        settings.iam_path = settings
            .iam_path
            .or(inventory.usual_path().and_then(|path| path.parse().ok()));
        settings.permissions_boundary = boundary_for_a_file(inventory)?;
    }
    settings
        .iam_path
        .take_if(|path| *path == IamPath::default());
    if !settings.existing_roles {
        for (secret, arn) in supplied_roles(inventory, desired) {
            settings.role_arns.entry(secret).or_insert(arn);
        }
    }
    settings.extra_permissions.clear();
    for (secret, role) in desired
        .roles
        .iter()
        .filter_map(|it| Some((it.secret.as_ref()?, it.own()?)))
    {
        let extra = extra_of(inventory, role)?;
        if extra != Extra::default() {
            settings.extra_permissions.insert(secret.to_string(), extra);
        }
    }
    Ok(settings)
}

/// A stack file gives its boundary to every role, and without one it takes away the boundary that
/// credstrap set. So it has the boundary only where that leaves no role less limited.
fn boundary_for_a_file(inventory: &Inventory) -> Result<Option<PolicyArn>> {
    let Some(usual) = inventory.usual_boundary() else {
        return Ok(None);
    };
    let others = || {
        inventory
            .native_roles()
            .filter(|role| role.boundary.as_ref() != Some(usual))
    };
    if inventory
        .native_roles()
        .all(|role| role.marked_boundary().is_none())
    {
        return Ok(others().next().is_none().then(|| usual.clone()));
    }
    let exceptions = join(others().filter_map(|role| {
        Some(format!(
            "{} has {}",
            role.summary.name(),
            role.boundary.as_ref()?
        ))
    }));
    if exceptions.is_empty() {
        return Ok(Some(usual.clone()));
    }
    let problem = format!(
        "a stack file has one boundary for all roles, and the stack's is {usual}, but {exceptions}"
    );
    Err(Refusal::Impossible.because(problem).hint(
        "give those roles the stack's boundary, and put their further \
         limits into an inline policy that only denies",
    ))
}

/// The roles of no stack that trust this one's provider, and whose descriptions name a request.
fn supplied_roles(inventory: &Inventory, desired: &Desired) -> Vec<(SecretRef, RoleArn)> {
    let is_supplied = |role: &&LiveRole| {
        let is_nobodys = tags::owner(&role.tags, &inventory.stack.name) == Owner::Nobody;
        is_nobodys
            && desired
                .provider
                .as_ref()
                .is_some_and(|provider| role.summary.trusts(provider))
    };
    let roles = inventory.seen_roles().filter(is_supplied);
    roles
        .filter_map(|role| Some((role.summary.secret.clone()?, role.summary.arn.clone())))
        .collect()
}

fn live_workloads(
    inventory: &Inventory,
    desired: &Desired,
    journal: &Journal,
) -> Result<Workloads> {
    let mut workloads = Workloads::new();
    let marks = inventory.located().marked_accounts();
    for (desired, inventory) in desired.in_each_account().zip(inventory.in_each_account()) {
        // For a profile, whose name would break the file on other machines, the account's ID stands
        // in.
        let way = marks.get(&inventory.account).map(|mark| {
            mark.parse()
                .map_or(WayIn::Profile(inventory.account.clone()), WayIn::Role)
        });
        for assigned in &desired.roles {
            let (account, mut workload) = match (&assigned.workload, &assigned.role) {
                (Some(account), AnyRole::Own(role)) => {
                    (account, workload_of(inventory, role, account)?)
                }
                (Some(account), AnyRole::Joined(role)) => (
                    account,
                    Workload {
                        join: Some(role.arn.clone()),
                        ..Workload::default()
                    },
                ),
                _ => continue,
            };
            let accounts = assigned
                .subjects()
                .iter()
                .filter_map(|subject| ServiceAccount::from_subject(subject));
            workload.also = accounts.filter(|other| other != account).collect();
            workload.account_access = way.clone().map(|way| AccountAccess {
                way,
                external_id: None,
            });
            if workload.policy.statements().is_empty()
                && workload.managed.is_empty()
                && workload.join.is_none()
            {
                journal.warn(format!(
                    "the role of {account} has no policy of \
                     credstrap's, so that workload is left out"
                ));
            } else {
                workloads.insert(account.clone(), workload);
            }
        }
    }
    Ok(workloads)
}

/// A tag that a scanner put on every resource but the documents is not the stack's.
fn tags_on_everything(inventory: &Inventory, desired: &Desired) -> Tags {
    let located = inventory.located();
    let documents = desired
        .location
        .iter()
        .flat_map(|location| DOCUMENTS.map(|name| located.document_at(&location.host, name)));
    let with_room: Vec<_> = documents
        .filter_map(|fact| match fact {
            Fact::Present(Object {
                tags: Fact::Present(tags),
                ..
            }) => Some(tags),
            _ => None,
        })
        .filter(|tags| tags.len() < OBJECT_TAG_LIMIT)
        .collect();
    let common = desired
        .tagging
        .inherited
        .iter()
        .filter(|(key, value)| with_room.iter().all(|tags| tags.get(*key) == Some(*value)));
    let known = located
        .tag_sets()
        .flatten()
        .filter(|(key, _)| desired.settings.tags.contains_key(*key));
    let mut tags = Tags::new();
    for (key, value) in common.chain(known) {
        tags.entry(key.clone()).or_insert_with(|| value.clone());
    }
    tags
}

fn extra_of(inventory: &Inventory, role: &Role) -> Result<Extra> {
    let live = RoleFacts::of(inventory, role.name())?;
    live.other_policies.known()?;

    let statements = live
        .extra_policy()
        .map(|policy| policy.statements())
        .unwrap_or_default()
        .iter()
        .map(Statement::from_iam);
    let statement_entries = statements.collect::<Option<_>>().ok_or_else(|| {
        Error::refused(format!(
            "the policy {} of {} has NotAction or NotResource, which a stack file cannot hold",
            EXTRA_POLICY,
            role.name()
        ))
        .hint("move those statements into a policy of another name")
    })?;
    Ok(Extra {
        statement_entries,
        managed_policy_arns: attached_by_us(role, &live)?,
    })
}

fn workload_of(inventory: &Inventory, role: &Role, account: &ServiceAccount) -> Result<Workload> {
    let (live, [usual, _]) = (
        RoleFacts::of(inventory, role.name())?,
        workload_spellings(&role.stack, account),
    );
    Ok(Workload {
        policy: live.policy.known()?.cloned().unwrap_or_default(),
        managed: attached_by_us(role, &live)?,
        role_name: role.name().parse().ok().filter(|_| role.name() != usual),
        ..Workload::default()
    })
}

/// The attachments are listed only if state or the mark says that credstrap made some.
fn attached_by_us(role: &Role, live: &RoleFacts<'_>) -> Result<BTreeSet<PolicyArn>> {
    if live.attached.is_unasked() {
        return Ok(BTreeSet::new());
    }
    Ok(live
        .attached
        .known()?
        .map(|attached| &role.attached_by_us(live) & attached)
        .unwrap_or_default())
}
