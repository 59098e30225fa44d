//! How a stack should be, and the one list of its resources that every command works from.

use std::collections::{BTreeMap, BTreeSet};

use super::issuer_resources::{Hardening, IssuerPart, IssuerSpec};
use super::resource::{
    Escrow, EscrowedKey, ManagedPolicy, Marked, Marks, Resources, Role, SuppliedRole, TrustEdit,
};
use super::{Blueprint, Ending, Goal, Phase, Removal, Wanted};
use crate::model::Setting;
use crate::model::entries::{RoleEntry, WorkloadEntry};
use crate::model::error::Error;
use crate::model::host::{Direction, Located, Location, Migration, Side};
use crate::model::inventory::{Inventory, LiveRole};
use crate::model::keys::KeyChange;
use crate::model::keys::local::SigningKey;
use crate::model::names::{
    Issuer, Platform, ProviderArn, RoleArn, SecretRef, ServiceAccount, WEBHOOK_AUDIENCE,
};
use crate::model::spec::{Key, Settings, State};
use crate::model::tags::{self, Tagging};
use crate::planner::resource::Resource;

/// It is only fit to act on if it has no problems.
pub struct Desired {
    /// Saved before the first write. It still has what `--unset` removes, so that a rerun knows
    /// what that was.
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
    /// `None` while its issuer's distribution is yet to be made.
    pub provider: Option<ProviderArn>,
    pub key: SigningKey,
    pub key_is_retired: bool,
    pub keeps_keys: bool,
    pub roles: Vec<Assigned>,
    /// Our roles that nothing asks for any more, and that this run is to delete.
    pub stale_roles: Vec<LiveRole>,
    /// For each of those, its removal; or its release, if another cluster uses it too.
    pub departures: Vec<Resource>,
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
        if let AnyRole::Own(role) = &self.role {
            Some(role)
        } else {
            None
        }
    }
}

impl Desired {
    pub fn issuer(&self) -> Option<&Issuer> {
        self.provider.as_ref().map(|provider| &provider.issuer)
    }

    /// A migration's other issuer, if logins may depend on it.
    pub fn other_side(&self) -> Option<&Side> {
        Some(self.migration.as_ref()?.sides(self.is_migrating).1).filter(|side| side.is_registered)
    }

    pub fn other_provider(&self) -> Option<ProviderArn> {
        Some(
            self.other_side()?
                .location
                .issuer
                .as_ref()?
                .provider(&self.state.region, &self.state.account),
        )
    }

    pub fn providers(&self) -> Vec<ProviderArn> {
        self.provider
            .clone()
            .into_iter()
            .chain(self.other_provider())
            .collect()
    }

    /// The old issuer's location once a migration has begun. `None` for any other run.
    pub fn old_aside(&self) -> Option<Location> {
        self.migration
            .as_ref()
            .filter(|it| self.is_migrating && it.direction == Direction::Forward)
            .map(Migration::old_aside)
    }

    fn issuer_spec(&self, wanted: &Wanted) -> Option<IssuerSpec> {
        let location = self.location.clone()?;
        let only = Side {
            location,
            is_registered: true,
            certificate: None,
        };
        let side = self
            .migration
            .as_ref()
            .map_or(only, |it| it.sides(self.is_migrating).0.clone());
        let other = self.other_side().map(|other| IssuerPart {
            side: Side {
                location: self.old_aside().unwrap_or(other.location.clone()),
                ..other.clone()
            },
            provider: self.other_provider(),
        });
        Some(IssuerSpec {
            main: IssuerPart {
                side,
                provider: self.provider.clone(),
            },
            other,
            migration: self.migration.clone(),
            is_migrating: self.is_migrating,
            tagging: self.tagging.clone(),
            marks: self.marks(),
            has_escrow: self.settings.escrow_key,
            keys: self.key_change(wanted),
            hardening: self.hardening.clone(),
        })
    }

    /// Whether the run has, or will make, a private key that is fit for use.
    pub fn has_key_pair(&self) -> bool {
        self.location.is_some()
            && matches!(self.key, SigningKey::Pair(_) | SigningKey::NotMade)
            && !self.key_is_retired
    }

    pub fn audience_of(&self, role: &Assigned) -> &'static str {
        if role.workload.is_some() {
            WEBHOOK_AUDIENCE
        } else {
            self.settings.platform().audience()
        }
    }

    fn marks(&self) -> Vec<(&'static str, Option<String>)> {
        let value = |key| self.settings.texts(key).pop();
        let is_needed = |text: &String| {
            self.settings.platform() == Platform::Kubernetes && tags::fits_value(text)
        };
        let for_roles =
            Key::MARKED_FOR_ROLES.map(|(key, mark)| (mark, value(key).filter(is_needed)));
        Key::MARKED
            .map(|(key, mark)| (mark, value(key)))
            .into_iter()
            .chain(for_roles)
            .collect()
    }

    /// All that the stack has once the run has ended.
    pub fn workload_entries(&self, inventory: &Inventory) -> Vec<WorkloadEntry> {
        let stale: BTreeSet<_> = self
            .stale_roles
            .iter()
            .map(|role| &role.summary.arn)
            .collect();
        let stays = |arn: &RoleArn| !stale.contains(arn);
        let live = inventory
            .workloads()
            .map(|(account, role)| (account, &role.summary.arn))
            .filter(|(_, arn)| stays(arn));
        let all: BTreeMap<_, _> = live
            .chain(
                self.roles
                    .iter()
                    .filter_map(|it| Some((it.workload.clone()?, it.arn()))),
            )
            .collect();
        all.into_iter()
            .map(|(service_account, arn)| WorkloadEntry {
                service_account,
                arn: arn.clone(),
            })
            .collect()
    }

    pub fn own_roles(&self) -> impl Iterator<Item = &Role> {
        self.roles.iter().filter_map(Assigned::own)
    }

    pub fn role_entries(&self) -> Vec<RoleEntry> {
        self.roles
            .iter()
            .filter_map(|it| {
                Some(RoleEntry {
                    secret: it.secret.clone()?,
                    arn: it.arn().clone(),
                })
            })
            .collect()
    }

    /// Whether the tokens of the cluster that `--kubeconfig` names are this stack's.
    pub fn is_its_cluster(&self, wanted: &Wanted) -> bool {
        let issuer = wanted
            .cluster
            .as_ref()
            .and_then(|cluster| cluster.issuer.as_ref());
        self.providers()
            .iter()
            .any(|provider| Some(&provider.issuer.to_string()) == issuer)
    }

    /// What the run adds to the published keys.
    pub fn key_change(&self, wanted: &Wanted) -> KeyChange {
        if wanted.goal == Goal::Verify || self.key_is_retired {
            return KeyChange::default();
        }
        let awaits_key = matches!(self.key, SigningKey::NotMade);
        let add = self.key.all_public().to_vec();
        KeyChange {
            add,
            awaits_key,
            is_first: awaits_key && self.keeps_keys,
            ..KeyChange::default()
        }
    }

    /// All that a creating command does.
    pub fn blueprint(&self, wanted: &Wanted, inventory: &Inventory) -> Blueprint {
        let located = inventory.located();
        let mut resources = self.in_aws(wanted, &located);
        if !wanted.switches.aws_only {
            self.add_files(&mut resources, wanted, &located);
        }
        Blueprint {
            stages: self.stages(wanted, &located, &resources),
            resources,
            refusals: self.problems.clone(),
            warnings: self.warnings.clone(),
            endings: self.endings(&located),
            ..Blueprint::default()
        }
    }

    /// Pruning ends a role's logins, and any run finishes the removal of a key that only one issuer
    /// has seen.
    fn endings(&self, located: &Located<'_>) -> BTreeSet<Ending> {
        let pruned = self
            .stale_roles
            .iter()
            .map(|stale| Ending::Role(stale.summary.name().into()));
        pruned
            .chain(located.retired_kids().into_iter().map(Ending::Key))
            .collect()
    }

    /// All that the stack has in AWS.
    pub fn in_aws(&self, wanted: &Wanted, located: &Located<'_>) -> Resources {
        let mut list = Resources::default();
        if let Some(issuer) = self.issuer_spec(wanted) {
            issuer.add_resources(&mut list, located);
        }
        self.trust_edits
            .iter()
            .for_each(|edit| list.add(edit.clone()));
        self.add_escrow(&mut list, wanted, located.inventory);
        if self.key_is_retired && self.settings.escrow_key {
            let on = Marked::Secret(wanted.stack.name.clone());
            list.add(Marks {
                on,
                tagging: located.noting_retired(Tagging::default(), &[]),
            });
        }
        self.add_roles(&mut list);
        list
    }

    fn add_escrow(&self, list: &mut Resources, wanted: &Wanted, inventory: &Inventory) {
        let (stack, is_aws_only) = (wanted.stack.name.clone(), wanted.switches.aws_only);
        let secret = inventory
            .escrow
            .present()
            .filter(|secret| secret.is_ours(&stack));
        if self.settings.escrow_key
            && (self.has_key_pair() || self.location.is_some() && is_aws_only)
        {
            let key = self
                .key
                .private()
                .cloned()
                .map_or(EscrowedKey::New, EscrowedKey::Known);
            list.add(Escrow {
                stack,
                key: if is_aws_only { EscrowedKey::Any } else { key },
                replaces: secret.and_then(|secret| Some(secret.key.as_ref()?.public.kid())),
                kms_key: Setting::new(
                    self.settings.kms_key_id.clone(),
                    wanted.spec.unsets(Key::KmsKeyId),
                ),
                tagging: self.tagging.clone(),
            });
        } else if wanted.spec.unsets(Key::Escrow)
            && secret.is_some_and(|secret| !secret.scheduled_for_deletion)
        {
            list.add_during(Phase::EscrowEnd, Removal::Secret { stack, arn: None });
        }
    }

    fn add_roles(&self, list: &mut Resources) {
        let mut managed = BTreeSet::new();
        for role in self.own_roles() {
            managed.extend(role.managed_policies());
            managed.extend(role.boundary.value().cloned());
        }
        managed
            .into_iter()
            .for_each(|arn| list.add(ManagedPolicy(arn)));
        for assigned in &self.roles {
            match &assigned.role {
                AnyRole::Own(role) => list.add(Role::clone(role)),
                AnyRole::Supplied(role) => list.add(SuppliedRole::clone(role)),
            }
        }
        self.marked_roles
            .iter()
            .for_each(|role| list.add(role.clone()));
        self.departures
            .iter()
            .for_each(|departure| list.add(departure.clone()));
    }
}
