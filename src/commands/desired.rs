//! How a stack should be, and the one list of its resources that every command works from.

use std::collections::{BTreeMap, BTreeSet};

use super::{Goal, Job};
use crate::host::{Hardening, IssuerPart, IssuerSpec};
use crate::model::error::Error;
use crate::model::host::{Direction, Location, Migration, Side};
use crate::model::inventory::{Inventory, LiveRole};
use crate::model::keys::local::SigningKey;
use crate::model::keys::{KeyChange, PrivateKey};
use crate::model::names::{Issuer, Platform, ProviderArn, RoleArn, SecretRef, ServiceAccount, WEBHOOK_AUDIENCE};
use crate::model::spec::{Key, Settings, State};
use crate::model::tags::{self, Tagging};
use crate::model::{Late, Setting};
use crate::platform::cluster::Cluster;
use crate::report::outcome::{RoleEntry, WorkloadEntry};
use crate::resource::distribution::Distribution;
use crate::resource::escrow::{self, Escrow};
use crate::resource::managed_policy::ManagedPolicy;
use crate::resource::role::{self, Role, TrustEdit};
use crate::resource::supplied_role::SuppliedRole;
use crate::resource::{Phase, Resources};

/// It is only fit to act on if it has no problems.
pub struct Desired {
    /// Saved before the first write. It still has what `--unset` removes, so that a rerun knows what that was.
    pub state: State,
    /// Saved after the last write.
    pub settings: Settings,
    pub tagging: Tagging,
    /// `None` if the issuer is not this run's to make.
    pub location: Option<Location>,
    pub migration: Option<Migration>,
    /// This run is a step of that migration, or ends it.
    pub is_migrating: bool,
    /// What such a run does instead of converging the roles.
    pub trust_edits: Vec<TrustEdit>,
    pub hardening: Hardening,
    /// The stack is roles alone, for a provider that it leaves as it is.
    pub is_add_on: bool,
    pub provider: Late<ProviderArn>,
    pub key: SigningKey,
    pub key_is_retired: bool,
    pub keeps_keys: bool,
    pub roles: Vec<Assigned>,
    /// Our roles that nothing asks for any more, and that this run is to delete.
    pub stale_roles: Vec<LiveRole>,
    /// Our other roles, of which only the mark of protection is to change.
    pub marked_roles: Vec<Role>,
    pub problems: Vec<Error>,
    pub warnings: Vec<String>,
}

/// A role, and the Secret or the workload that it is for.
pub struct Assigned {
    /// `None` if neither its description nor state says.
    pub secret: Option<SecretRef>,
    pub workload: Option<ServiceAccount>,
    pub role: AnyRole,
}

pub enum AnyRole {
    Own(Box<Role>),
    Supplied(Box<SuppliedRole>),
}

impl Assigned {
    pub fn arn(&self) -> &RoleArn {
        match &self.role {
            AnyRole::Own(role) => &role.arn,
            AnyRole::Supplied(role) => &role.arn,
        }
    }

    pub fn subjects(&self) -> &[String] {
        match &self.role {
            AnyRole::Own(role) => &role.subjects,
            AnyRole::Supplied(role) => &role.subjects,
        }
    }

    /// Whether what it is to allow is known.
    pub fn has_policy(&self) -> bool {
        match &self.role {
            AnyRole::Own(role) => role.policy.is_some(),
            AnyRole::Supplied(role) => role.policy.is_some(),
        }
    }

    pub fn own(&self) -> Option<&Role> {
        if let AnyRole::Own(role) = &self.role { Some(role) } else { None }
    }
}

/// The list, and what a run learns through it.
#[derive(Default)]
pub struct Parts {
    pub resources: Resources,
    pub distribution: Option<Distribution>,
    pub private_key: Late<PrivateKey>,
    pub keys: KeyChange,
    pub escrow_arn: Late<String>,
}

impl Desired {
    pub fn issuer(&self) -> Option<&Issuer> {
        self.provider.get().map(|provider| &provider.issuer)
    }

    /// A migration's other issuer, if logins may depend on it.
    pub fn other_side(&self) -> Option<&Side> {
        Some(self.migration.as_ref()?.sides(self.is_migrating).1).filter(|side| side.is_registered)
    }

    pub fn other_provider(&self) -> Option<ProviderArn> {
        Some(self.other_side()?.location.issuer.as_ref()?.provider(&self.state.region, &self.state.account))
    }

    pub fn providers(&self) -> Vec<ProviderArn> {
        self.provider.get().cloned().into_iter().chain(self.other_provider()).collect()
    }

    /// The old issuer's location once a migration has begun. `None` for any other run.
    pub fn old_aside(&self) -> Option<Location> {
        self.migration
            .as_ref()
            .filter(|it| self.is_migrating && it.direction == Direction::Forward)
            .map(Migration::old_aside)
    }

    fn issuer_spec(&self, keys: &KeyChange) -> Option<IssuerSpec> {
        let location = self.location.clone()?;
        let only = Side { location, is_registered: true, certificate: None };
        let side = self.migration.as_ref().map_or(only, |it| it.sides(self.is_migrating).0.clone());
        let other = self.other_side().map(|other| IssuerPart {
            side: Side { location: self.old_aside().unwrap_or(other.location.clone()), ..other.clone() },
            provider: Late::new(self.other_provider()),
        });
        Some(IssuerSpec {
            main: IssuerPart { side, provider: self.provider.clone() },
            other,
            migration: self.migration.clone(),
            is_migrating: self.is_migrating,
            tagging: self.tagging.clone(),
            marks: self.marks(),
            has_escrow: self.settings.escrow_key,
            keys: keys.clone(),
            hardening: self.hardening.clone(),
        })
    }

    /// Whether the run has, or will make, a private key that is fit for use.
    pub fn has_key_pair(&self) -> bool {
        self.location.is_some() && matches!(self.key, SigningKey::Pair(_) | SigningKey::NotMade) && !self.key_is_retired
    }

    pub fn audience_of(&self, role: &Assigned) -> &'static str {
        if role.workload.is_some() { WEBHOOK_AUDIENCE } else { self.settings.platform().audience() }
    }

    /// The job's cluster, if its tokens are this stack's.
    pub fn its_cluster<'a>(&self, job: &'a Job) -> Option<&'a Cluster> {
        let live = job.cluster.as_ref()?;
        self.providers().iter().any(|it| Some(it.issuer.to_string()) == live.issuer).then_some(&live.connection)
    }

    fn marks(&self) -> Vec<(&'static str, Option<String>)> {
        let value = |key| self.settings.texts(key).pop();
        let is_needed = |text: &String| self.settings.platform() == Platform::Kubernetes && tags::fits_value(text);
        let for_roles = Key::MARKED_FOR_ROLES.map(|(key, mark)| (mark, value(key).filter(is_needed)));
        Key::MARKED.map(|(key, mark)| (mark, value(key))).into_iter().chain(for_roles).collect()
    }

    /// All that the stack has once the run has ended.
    pub fn workload_entries(&self, inventory: &Inventory) -> Vec<WorkloadEntry> {
        let stays = |arn: &RoleArn| self.stale_roles.iter().all(|it| it.summary.arn != *arn);
        let live =
            inventory.workloads().map(|(account, role)| (account, &role.summary.arn)).filter(|(_, arn)| stays(arn));
        let all: BTreeMap<_, _> =
            live.chain(self.roles.iter().filter_map(|it| Some((it.workload.clone()?, it.arn())))).collect();
        all.into_iter().map(|(service_account, arn)| WorkloadEntry { service_account, arn: arn.clone() }).collect()
    }

    /// Puts the roles and the workloads into the outcome.
    pub fn report_roles(&self, job: &Job, inventory: &Inventory) {
        let mut outcome = job.journal.outcome();
        outcome.roles = (job.requests.is_some() || job.goal == Goal::Verify).then(|| self.role_entries());
        outcome.workloads =
            Some(self.workload_entries(inventory)).filter(|all| !all.is_empty() || job.goal == Goal::Workloads);
    }

    pub fn own_roles(&self) -> impl Iterator<Item = &Role> {
        self.roles.iter().filter_map(Assigned::own)
    }

    fn role_entries(&self) -> Vec<RoleEntry> {
        self.roles
            .iter()
            .filter_map(|it| Some(RoleEntry { secret: it.secret.clone()?, arn: it.arn().clone() }))
            .collect()
    }

    /// All that the stack has in AWS.
    pub fn in_aws(&self, job: &Job, inventory: &Inventory) -> Parts {
        let mut parts = Parts { private_key: Late::new(self.key.private().cloned()), ..Parts::default() };
        let (list, stack, settings) = (&mut parts.resources, &job.stack.name, &self.settings);
        if job.goal != Goal::Verify && !self.key_is_retired {
            parts.keys.add.extend(self.key.all_public().iter().cloned());
            parts.keys.new_key = matches!(self.key, SigningKey::NotMade).then(|| parts.private_key.clone());
            parts.keys.is_first = parts.keys.new_key.is_some() && self.keeps_keys;
        }
        parts.distribution = self.issuer_spec(&parts.keys).and_then(|it| it.add_resources(list, &inventory.located()));
        self.trust_edits.iter().for_each(|edit| list.add(edit.clone()));
        let secret = inventory.escrow.present().filter(|secret| secret.is_ours(stack));
        if settings.escrow_key && (self.has_key_pair() || self.location.is_some() && job.switches.aws_only) {
            list.add(Escrow {
                stack: stack.clone(),
                key: (!job.switches.aws_only).then(|| parts.private_key.clone()),
                replaces: secret.and_then(|secret| Some(secret.key.as_ref()?.public.kid())),
                kms_key: Setting::new(settings.kms_key_id.clone(), job.spec.unsets(Key::KmsKeyId)),
                tagging: self.tagging.clone(),
                arn: parts.escrow_arn.clone(),
            });
        } else if job.spec.unsets(Key::Escrow) && secret.is_some_and(|secret| !secret.scheduled_for_deletion) {
            list.remove(Phase::EscrowEnd, escrow::removal(stack));
        }
        let managed =
            self.own_roles().flat_map(|role| role.managed_policies().into_iter().chain(role.boundary.value().cloned()));
        managed.collect::<BTreeSet<_>>().into_iter().for_each(|arn| list.add(ManagedPolicy(arn)));
        for assigned in &self.roles {
            match &assigned.role {
                AnyRole::Own(role) => list.add(Role::clone(role)),
                AnyRole::Supplied(role) => list.add(SuppliedRole::clone(role)),
            }
        }
        self.marked_roles.iter().for_each(|role| list.add(role.clone()));
        for stale in &self.stale_roles {
            list.remove(Phase::StaleRoles, role::removal(stale.summary.name()));
        }
        parts
    }
}
