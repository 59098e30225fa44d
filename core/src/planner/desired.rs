//! How a stack should be, and the one list of its resources that every command works from.

use std::collections::{BTreeMap, BTreeSet};

use super::guest::Guest;
use super::issuer_resources::{Hardening, IssuerPart, IssuerSpec};
use super::resource::{
    Escrow, EscrowedKey, ManagedPolicy, Marked, Marks, Resources, Role, SuppliedRole,
};
use super::{Blueprint, Ending, Goal, OnExported, Phase, Removal, Wanted};
use crate::model::entries::{RoleEntry, WorkloadEntry};
use crate::model::error::Error;
use crate::model::host::{Direction, Located, Location, Migration, Side};
use crate::model::inventory::{Inventory, LiveRole};
use crate::model::keys::local::SigningKey;
use crate::model::keys::{KeyChange, Milestone, Timeline};
use crate::model::login::IssuerLinks;
use crate::model::names::{
    Issuer, Platform, ProviderArn, RoleArn, SecretRef, ServiceAccount, WEBHOOK_AUDIENCE,
};
use crate::model::spec::{Key, Settings, State};
use crate::model::tags::{self, Tagging, mark};
use crate::model::{Fact, Setting};
use crate::planner::resource::{Join, Resource};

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
    pub trust_edits: Vec<Resource>,
    pub hardening: Hardening,
    /// The stack is roles alone, for a provider that it leaves as it is.
    pub is_add_on: bool,
    /// Someone else has made the issuer and its provider, and the cluster is to use them.
    pub has_their_issuer: bool,
    /// `None` while its issuer's distribution is yet to be made.
    pub provider: Option<ProviderArn>,
    pub key: SigningKey,
    pub key_is_retired: bool,
    /// The retired keys that are published again, and that the run takes out.
    pub resurfaced_keys: Vec<String>,
    /// The one among them that was revoked.
    pub revoked_again: Option<String>,
    pub keeps_keys: bool,
    pub roles: Vec<Assigned>,
    /// Our roles that nothing asks for any more, and that this run is to delete.
    pub stale_roles: Vec<LiveRole>,
    /// The roles of others that it is to leave.
    pub left_roles: Vec<RoleArn>,
    /// For each of those, its removal; or its release, if another cluster uses it too.
    pub departures: Vec<Resource>,
    /// Our other roles, of which only the mark of protection is to change.
    pub marked_roles: Vec<Role>,
    /// What the stack has in other accounts.
    pub guests: Vec<Guest>,
    /// The accounts whose marks are to go, although nothing there was seen.
    pub forgotten: Vec<String>,
    /// By account, the marks of those that the run could not enter. A new provider gets them too.
    pub unentered: BTreeMap<String, String>,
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
    Joined(Box<Join>),
}

impl Assigned {
    pub fn arn(&self) -> &RoleArn {
        match &self.role {
            AnyRole::Own(role) => &role.arn,
            AnyRole::Supplied(role) => &role.arn,
            AnyRole::Joined(role) => &role.arn,
        }
    }

    pub fn subjects(&self) -> &[String] {
        match &self.role {
            AnyRole::Own(role) => &role.subjects,
            AnyRole::Supplied(role) => &role.subjects,
            AnyRole::Joined(role) => &role.subjects,
        }
    }

    /// Those of a workload that are no patterns, and so can be annotated.
    pub fn service_accounts(&self) -> impl Iterator<Item = ServiceAccount> {
        let subjects = self.subjects().iter().filter(|_| self.workload.is_some());
        subjects
            .filter_map(|subject| ServiceAccount::from_subject(subject))
            .filter(|it| !it.is_pattern())
    }

    /// Whether what it is to allow is known.
    pub fn has_policy(&self) -> bool {
        match &self.role {
            AnyRole::Own(role) => role.policy.is_some(),
            AnyRole::Supplied(role) => role.policy.is_some(),
            AnyRole::Joined(_) => false,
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

    fn issuer_spec(&self, wanted: &Wanted, located: &Located<'_>) -> Option<IssuerSpec> {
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
            marks: self.marks(located.inventory.time),
            first_release: self.first_release(wanted, located),
            account_marks: self.account_marks().collect(),
            has_escrow: self.settings.escrow_key,
            adopts_provider: !self.settings.existing_roles,
            keys: self.key_change(wanted),
            hardening: self.hardening.clone(),
        })
    }

    /// Whether the run says which issuer a cluster is to have, and not only which roles.
    pub fn is_for_a_cluster(&self) -> bool {
        self.location.is_some() || self.has_their_issuer
    }

    /// Whether the run has, or will make, a private key that is fit for use.
    pub fn has_key_pair(&self) -> bool {
        self.is_for_a_cluster()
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

    fn marks(&self, time: i64) -> Vec<(String, Option<String>)> {
        let value = |key| self.settings.texts(key).pop();
        let is_needed = |text: &String| {
            self.settings.platform() == Platform::Kubernetes && tags::fits_value(text)
        };
        let for_roles =
            Key::MARKED_FOR_ROLES.map(|(key, mark)| (mark, value(key).filter(is_needed)));
        let of_settings = Key::MARKED
            .map(|(key, mark)| (mark, value(key)))
            .into_iter()
            .chain(for_roles);
        // The revocation begins again, since all that it proved was from before the key came back.
        let of_revocation = self.revoked_again.as_ref().map(|kid| {
            let mut timeline = Timeline::new(kid);
            timeline.times.insert(Milestone::KeyRemoved, time);
            (mark::REVOKED.into(), Some(timeline.as_mark()))
        });
        let of_accounts = self.account_marks().map(|(key, value)| (key, Some(value)));
        of_settings
            .map(|(key, value)| (key.into(), value))
            .chain(of_accounts)
            .chain(of_revocation)
            .collect()
    }

    /// All that the stack has once the run has ended.
    pub fn workload_entries(&self, inventory: &Inventory) -> Vec<WorkloadEntry> {
        let stale: BTreeSet<_> = self.in_each_account().flat_map(Self::departing).collect();
        let live = inventory
            .in_each_account()
            .flat_map(Inventory::workload_roles)
            .map(|(account, role)| (account, &role.arn));
        let staying = live.filter(|(_, arn)| !stale.contains(arn));
        let all: BTreeMap<_, _> = staying
            .chain(
                self.all_roles()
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

    /// The stack's own account first.
    pub fn in_each_account(&self) -> impl Iterator<Item = &Self> {
        [self]
            .into_iter()
            .chain(self.guests.iter().map(|guest| &guest.desired))
    }

    /// In any account.
    pub fn all_roles(&self) -> impl Iterator<Item = &Assigned> {
        self.in_each_account().flat_map(|desired| &desired.roles)
    }

    /// The roles that the run deletes, gives up or leaves.
    pub fn departing(&self) -> impl Iterator<Item = &RoleArn> {
        self.stale_roles
            .iter()
            .map(|role| &role.summary.arn)
            .chain(&self.left_roles)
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

    /// What the run does to the published keys.
    pub fn key_change(&self, wanted: &Wanted) -> KeyChange {
        let removal = KeyChange {
            retire: self.resurfaced_keys.clone(),
            is_revocation: self.revoked_again.is_some(),
            ..KeyChange::default()
        };
        if wanted.goal == Goal::Verify || self.key_is_retired {
            return removal;
        }
        let awaits_key = matches!(self.key, SigningKey::NotMade);
        KeyChange {
            add: self.key.all_public().to_vec(),
            awaits_key,
            is_first: awaits_key && self.keeps_keys,
            ..removal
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
            endings: self.endings(wanted, &located),
            on_exported: if wanted.switches.is_plan {
                OnExported::Warn
            } else {
                OnExported::Refuse
            },
            ..Blueprint::default()
        }
    }

    /// Pruning ends a role's logins, and every run ends those of a retired key.
    fn endings(&self, wanted: &Wanted, located: &Located<'_>) -> BTreeSet<Ending> {
        let pruned = self
            .in_each_account()
            .flat_map(Self::departing)
            .map(|arn| Ending::Role(arn.name().into()));
        let left = self
            .guests
            .iter()
            .filter(|guest| !guest.removals.is_empty())
            .map(|guest| Ending::Account(guest.account().into()));
        let mut endings: BTreeSet<_> = pruned.chain(left).collect();

        let retired = [
            located.key_history().retired_kids(),
            self.resurfaced_keys.clone(),
        ]
        .concat();
        let change = self.key_change(wanted);
        for issuer in located
            .issuers()
            .into_iter()
            .filter(|_| !retired.is_empty())
        {
            let served = IssuerLinks::of(located.inventory, &issuer)
                .into_keys()
                .unwrap_or_default();
            endings.extend(served.kids_named(&retired).into_iter().map(Ending::Key));
            let rest = served.without(&retired);
            if change.is_revocation && rest.kids().is_empty() && !change.adds_to(&rest) {
                endings.insert(Ending::Issuer(issuer));
            }
        }
        endings.extend(retired.into_iter().map(Ending::Key));
        endings
    }

    /// All that the stack has in AWS.
    pub fn in_aws(&self, wanted: &Wanted, located: &Located<'_>) -> Resources {
        let mut list = Resources::default();
        if let Some(issuer) = self.issuer_spec(wanted, located) {
            issuer.add_resources(&mut list, located);
        }

        self.add_escrow(&mut list, wanted, located.inventory);
        if self.key_is_retired && self.settings.escrow_key {
            let on = Marked::Secret(wanted.stack.name.clone());
            list.add(Marks {
                on,
                tagging: located
                    .key_history()
                    .noting_retired(Tagging::default(), &[]),
            });
        }
        self.add_roles(&mut list);
        self.add_release_marks(&mut list, wanted, located);
        self.add_guests(&mut list, located);
        list
    }

    fn add_escrow(&self, list: &mut Resources, wanted: &Wanted, inventory: &Inventory) {
        let stack = wanted.stack.name.clone();
        let is_aws_only = wanted.switches.aws_only;
        // `Escrow` refuses a secret that cannot be read, and `with_escrow` does so for one that is to end.
        let secret = match &inventory.escrow {
            Fact::Present(secret) if secret.is_ours(&stack) => Some(secret),
            _ => None,
        };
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

    pub(super) fn add_roles(&self, list: &mut Resources) {
        self.trust_edits
            .iter()
            .for_each(|edit| list.add(edit.clone()));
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
                AnyRole::Joined(role) => list.add(Join::clone(role)),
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
