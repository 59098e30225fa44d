//! What work on one stack needs, from the resources that it would have in an empty account.

use crate::driver::Job;
use crate::driver::offline::describe;
use crate::resource::{
    self, Permission, Scope, allow, anything, discovery_permissions, kms, migration_permissions,
};
use credstrap_core::model::Setting;
use credstrap_core::model::error::Result;
use credstrap_core::model::inventory::Inventory;
use credstrap_core::model::keys::local::SigningKey;
use credstrap_core::model::names::{
    AccessKind, AccountId, Namespace, ProviderArn, RoleArn, ServiceAccount, WayIn, role,
};
use credstrap_core::model::spec::{Key, Settings, Workload};
use credstrap_core::planner::resource::role::{ExtraPolicies, TrustChange};
use credstrap_core::planner::resource::{
    Cutoff, Escrow, EscrowedKey, Join, Resources, Role, SuppliedRole, TrustEdit,
};
use credstrap_core::planner::{AnyRole, Assigned, Desired, Goal};

/// What the policy is for.
#[derive(Clone)]
pub enum Purpose {
    /// Create, rerun, repair, verify and delete.
    WholeLife,
    /// `plan --aws-only`.
    Planning,
    /// The same as the first, and moving the issuer to the host that the options name.
    Migration,
    /// What the way into this other account needs.
    Guest(AccountId),
    /// The same as the first, and a successor for a lost issuer.
    Recovery,
    /// The same as the first, and the sessions of the included roles.
    Revocation,
}

/// `workload` is one more that the policy is to serve.
pub(super) fn needed(
    mut job: Job,
    workload: Workload,
    purpose: Purpose,
) -> Result<Vec<Permission>> {
    job.wanted
        .spec
        .workloads
        .insert(any_service_account(), workload);
    Ok(match purpose {
        Purpose::WholeLife => whole_life(&mut job, |_| ())?,
        Purpose::Planning => whole_life(&mut job, |_| ())?
            .into_iter()
            .map(Permission::read_only)
            .collect(),
        Purpose::Migration => migration(&mut job)?,
        Purpose::Recovery => recovery(&mut job)?,
        Purpose::Revocation => revocation(&mut job)?,
        Purpose::Guest(account) => as_guest(&mut job, &account)?,
    })
}

pub(super) fn scope_of(job: &mut Job) -> Result<Scope> {
    let (.., account) = describe_without_workloads(job, |_| ())?;
    Ok(scope(job, account))
}

fn any_service_account() -> ServiceAccount {
    ServiceAccount {
        namespace: "*".into(),
        name: "*".into(),
    }
}

/// IAM's part of the stack's policy, in that account. A provider there may be for any of its
/// issuers.
fn as_guest(job: &mut Job, account: &AccountId) -> Result<Vec<Permission>> {
    let settings = &mut job.wanted.spec.settings;
    settings
        .permissions_boundary
        .take_if(|arn| !arn.contains(":aws:policy/"));
    settings.existing_roles = false;
    let needed = whole_life(job, |recorded| {
        recorded
            .permissions_boundary
            .take_if(|arn| !arn.contains(":aws:policy/"));
        recorded.existing_roles = false;
    })?;
    let there = |arn: &str| match arn.splitn(6, ':').collect::<Vec<_>>()[..] {
        [_, partition, _, _, _, resource] if !resource.starts_with("policy/") => {
            format!("arn:{partition}:iam::{account}:{resource}")
        }
        _ => arn.into(),
    };
    Ok(needed
        .into_iter()
        .filter(|it| it.is_of("iam"))
        .map(|it| it.on(there))
        .collect())
}

fn scope(job: &Job, account: Option<String>) -> Scope {
    Scope {
        region: job.wanted.stack.region.clone(),
        account: account.unwrap_or("*".into()),
        removes_tags: [Key::Tag, Key::Escrow, Key::Protect]
            .into_iter()
            .any(|key| job.wanted.spec.unsets(key)),
        removes_marks: Key::MARKED
            .iter()
            .any(|(key, _)| job.wanted.spec.unsets(*key)),
    }
}

/// One of the workloads stands for any, and so has no role's name.
fn describe_without_workloads(
    job: &mut Job,
    edit: impl FnOnce(&mut Settings),
) -> Result<(Desired, Inventory, Option<String>)> {
    let workloads = std::mem::take(&mut job.wanted.spec.workloads);
    let described = describe(job, |state| edit(&mut state.settings));
    job.wanted.spec.workloads = workloads;
    described
}

/// `edit` changes the recorded settings.
fn whole_life(job: &mut Job, edit: impl FnOnce(&mut Settings)) -> Result<Vec<Permission>> {
    // The policy is to serve any release's requests, and whatever key a run has.
    job.wanted.requests = None;
    job.wanted.key = SigningKey::NotMade;
    job.wanted.goal = Goal::Everything;
    let (mut desired, inventory, account) = describe_without_workloads(job, edit)?;
    let mut scope = scope(job, account);
    scope.removes_marks |= !inventory.state.accounts.is_empty()
        || job.wanted.spec.account_accesses().ways().next().is_some();
    desired.roles = any_roles(job, &desired, &scope)
        .map(|role| Assigned {
            secret: None,
            workload: None,
            role,
        })
        .collect();
    let mut resources = desired.in_aws(&job.wanted, &inventory.located());
    if job.wanted.spec.unsets(Key::Escrow) {
        let stack = job.wanted.stack.name.clone();
        let tagging = desired.tagging.clone();

        resources.add(Escrow {
            stack,
            key: EscrowedKey::Any,
            replaces: None,
            kms_key: Setting::Keep,
            tagging,
        });
    }
    for role in job.wanted.included_roles.clone() {
        resources.add(TrustEdit {
            role,
            from: ProviderArn::pending(),
            change: TrustChange::Distrust,
        });
    }
    for arn in job
        .wanted
        .spec
        .workloads
        .values()
        .filter_map(|workload| workload.join.clone())
    {
        let stack = job.wanted.stack.name.clone();
        let workload = any_service_account();
        resources.add(Join {
            stack,
            arn,
            workload,
            provider: None,
            second: None,
            subjects: Vec::new(),
        });
    }
    let mut needed = resource::permissions(&resources, &scope);
    let recorded = inventory
        .state
        .accounts
        .values()
        .map(|account_access| &account_access.way);
    let account_accesses = job.wanted.spec.account_accesses();
    let roles = account_accesses
        .ways()
        .chain(recorded)
        .filter(|way| matches!(way, WayIn::Role(_)));
    needed.push(allow(
        "EnterAccounts",
        "sts",
        "AssumeRole",
        roles.map(ToString::to_string),
    ));
    needed.push(allow("FindRoles", "iam", "ListRoles", anything()));
    let inputs = &job.wanted.spec.inputs;
    if let Some(provider) = job
        .wanted
        .given_provider()
        .filter(|_| inputs.release_image.is_some() || inputs.install_dir.is_some())
    {
        needed.push(allow(
            "MarkRelease",
            "iam",
            "TagOpenIDConnectProvider",
            [provider.to_string()],
        ));
    }
    needed.extend(match job.wanted.given_provider() {
        Some(provider) => vec![allow(
            "ReadProviders",
            "iam",
            "GetOpenIDConnectProvider",
            [provider.to_string()],
        )],
        None => discovery_permissions(&job.wanted.stack, &scope),
    });
    if job.wanted.spec.unsets(Key::Escrow) || job.wanted.spec.unsets(Key::KmsKeyId) {
        needed.push(kms::permission_to_read(&scope, &job.wanted.stack.name));
    }

    Ok(needed)
}

/// Offline, the old host is known only from state. So the stack's own bucket is covered in each of
/// its modes.
fn migration(job: &mut Job) -> Result<Vec<Permission>> {
    let place = [
        Key::OF_HOST.as_slice(),
        &[Key::OriginAccess, Key::Harden, Key::AccessLog, Key::WebAcl],
    ]
    .concat();
    let forget_place = |settings: &mut Settings| place.iter().for_each(|key| settings.clear(*key));

    let mut needed = whole_life(job, forget_place)?;
    forget_place(&mut job.wanted.spec.settings);
    job.wanted.spec.file = None;
    job.wanted.spec.unsets = Vec::new();
    needed.extend(whole_life(job, |_| ())?);
    needed.extend(in_each_mode(job, forget_place));
    let scope = scope_of(job)?;
    needed.extend(migration_permissions(&job.wanted.stack, &scope));
    Ok(needed)
}

/// A successor is private, and its bucket may need the other of the stack's two names.
fn recovery(job: &mut Job) -> Result<Vec<Permission>> {
    let mut needed = migration(job)?;
    needed.push(allow("FindBuckets", "s3", "ListAllMyBuckets", anything()));
    Ok(needed)
}

fn revocation(job: &mut Job) -> Result<Vec<Permission>> {
    let scope = scope_of(job)?;
    let mut cutoffs = Resources::default();
    for name in std::mem::take(&mut job.wanted.included_roles) {
        cutoffs.add(Cutoff {
            role: RoleArn::new(scope.region.partition(), &scope.account, "/", &name),
            until: 0,
        });
    }
    Ok([
        whole_life(job, |_| ())?,
        resource::permissions(&cutoffs, &scope),
    ]
    .concat())
}

pub(super) fn in_each_mode(job: &mut Job, edit: impl Fn(&mut Settings)) -> Vec<Permission> {
    let region = job.wanted.stack.region.clone();
    let mut needed = Vec::new();
    let kinds = [
        (AccessKind::Identity, region.has_origin_identities()),
        (AccessKind::Control, region.partition().has_cloudfront()),
    ];
    for access in [None].into_iter().chain(
        kinds
            .into_iter()
            .filter(|(_, works)| *works)
            .map(|(kind, _)| Some(kind)),
    ) {
        for namespace in [None, Some(Namespace::account_regional())] {
            let in_mode = whole_life(job, |settings| {
                edit(settings);
                settings.private = access.is_some();
                settings.origin_access = access;
                settings.namespace = namespace;
            });
            // The name or the region may rule a mode out.
            needed.extend(in_mode.unwrap_or_default());
        }
    }
    needed
}

/// Roles that stand for all that these settings may make or use.
fn any_roles(job: &Job, desired: &Desired, scope: &Scope) -> impl Iterator<Item = AnyRole> {
    let stack = &job.wanted.stack.name;
    let settings = &desired.settings;
    let any_at = |path: &str| {
        RoleArn::new(
            scope.region.partition(),
            &scope.account,
            path,
            &format!("{}*", role::prefix(stack)),
        )
    };
    let workloads = || job.wanted.spec.workloads.values();
    let managed = settings
        .extra_permissions
        .values()
        .flat_map(|extra| extra.managed_policy_arns.clone());
    let managed = managed
        .chain(workloads().flat_map(|it| it.managed.clone()))
        .collect();
    let own = Role {
        boundary: Setting::new(
            settings.permissions_boundary.clone(),
            job.wanted.spec.unsets(Key::Boundary),
        ),
        extra: Setting::Set(ExtraPolicies {
            managed,
            ..ExtraPolicies::default()
        }),
        ..Role::new(
            stack.clone(),
            any_at(&settings.iam_path.clone().unwrap_or_default()),
            desired.tagging.clone(),
        )
    };
    let names: Vec<_> = workloads()
        .filter_map(|it| it.role_name.as_deref())
        .collect();
    let named_at = |path: &str| {
        Vec::from_iter(
            names
                .iter()
                .map(|name| RoleArn::new(scope.region.partition(), &scope.account, path, name)),
        )
    };
    let mut own: Vec<_> = named_at(own.arn.path())
        .into_iter()
        .map(|arn| Role { arn, ..own.clone() })
        .chain([own.clone()])
        .collect();
    own.retain(|_| !settings.existing_roles);
    let supplied = |arn| SuppliedRole {
        arn,
        purpose: String::new(),
        trust: None,
        provider: ProviderArn::pending(),
        subjects: Vec::new(),
        audience: settings.platform().audience(),
        policy: None,
        skips_check: settings.skip_role_check,
    };
    let existing = ["/", "/*/"]
        .into_iter()
        .flat_map(|path| named_at(path).into_iter().chain([any_at(path)]))
        .filter(|_| settings.existing_roles);
    let supplied: Vec<_> = settings
        .role_arns
        .values()
        .cloned()
        .chain(existing)
        .map(|arn| AnyRole::Supplied(supplied(arn).into()))
        .collect();
    own.into_iter()
        .map(|role| AnyRole::Own(role.into()))
        .chain(supplied)
}
