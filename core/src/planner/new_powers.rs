//! Warns when a plan gives a role a way to take over the account, which it did not have before.

use super::resource::role::{EXTRA_POLICY, SECOND_POLICY};
use super::resource::{Resource, Role};
use super::{Aspect, Plan};
use crate::model::Fact;
use crate::model::Setting;
use crate::model::host::prizes::{self, IssuerParts};
use crate::model::inventory::Inventory;
use crate::model::join;
use crate::model::names::PolicyArn;
use crate::model::policy::Policy;
use crate::model::policy::effective::Effective;
use crate::model::policy::powers::{self, Power, Prizes};
use std::collections::BTreeSet;

/// A role whose permissions change, with the inventory of its account.
struct Changing<'a> {
    role: &'a Role,
    account: Option<&'a str>,
    inventory: &'a Inventory,
    /// The stack's own, which has the managed policies.
    home: &'a Inventory,
}

impl Plan {
    /// The managed policies that [`Self::new_powers`] needs. Another account's own cannot be read from here.
    pub fn documents_to_judge(&self, inventory: &Inventory) -> BTreeSet<PolicyArn> {
        let parts = self.issuer_parts(inventory);
        let mut all = BTreeSet::new();
        for changing in self.changing(inventory) {
            let mut needed = changing.role.managed_policies();
            // A boundary only takes away, so it is of interest only where there may be a power.
            if !needed.is_empty() || !changing.powers_after(&parts).is_empty() {
                needed.extend(
                    changing
                        .boundary_before()
                        .into_iter()
                        .chain(changing.boundary_after())
                        .cloned(),
                );
            }
            all.extend(
                needed
                    .into_iter()
                    .filter(|arn| changing.account.is_none() || arn.contains(":aws:policy/")),
            );
        }
        all
    }

    pub fn new_powers(&self, inventory: &Inventory) -> Vec<String> {
        let parts = self.issuer_parts(inventory);
        let mut warnings = Vec::new();
        let mut of_openshift = Vec::new();
        for changing in self.changing(inventory) {
            let role = changing.role;
            let name = role.name();
            for arn in role
                .managed_policies()
                .into_iter()
                .filter(|arn| !changing.has(arn))
            {
                let unread = inventory
                    .managed_document(&arn)
                    .err()
                    .filter(|read| read.was_tried());
                warnings.extend(unread.map(|read| {
                    format!("what {arn} lets the role {name} do is not checked: {read}")
                }));
            }
            let before = changing.powers_before(&parts);
            let mut gained = changing.powers_after(&parts);
            gained.retain(|power| {
                !before
                    .iter()
                    .any(|old| old.is_like(power) || old.is_an_administrators())
            });
            let is_an_operators = role.workload.is_none()
                && role.extra.value().is_none()
                && role
                    .subjects
                    .iter()
                    .all(|it| it.starts_with("system:serviceaccount:openshift-"));
            match gained
                .iter()
                .find(|power| !(is_an_operators && power.is_usual_for_openshift()))
            {
                Some(power) => warnings.push(format!(
                    "with this change the role {name} can {power}. \
                     Hold that to named resources, or set a boundary"
                )),
                None => of_openshift.extend(gained.first().map(|_| name)),
            }
        }
        if !of_openshift.is_empty() {
            warnings.push(format!(
                "OpenShift's own requests let these roles reach further roles: \
                 {}. `credstrap audit` says how to fence them in",
                join(of_openshift)
            ));
        }
        warnings
    }

    fn changing<'a>(&'a self, inventory: &'a Inventory) -> impl Iterator<Item = Changing<'a>> {
        self.steps.iter().filter_map(|step| {
            let changes = step
                .diff
                .needed()
                .any(|write| [Aspect::Permissions, Aspect::Settings].contains(&write.aspect));
            let account = step.listed.account.as_deref();
            match step.resource() {
                Resource::Role(role) if changes || step.creates() => Some(Changing {
                    role,
                    account,
                    inventory: inventory.at(account)?,
                    home: inventory,
                }),
                _ => None,
            }
        })
    }

    /// Those that exist, and those that the plan makes.
    fn issuer_parts(&self, inventory: &Inventory) -> IssuerParts {
        let mut parts = inventory.located().issuer_parts();
        let Inventory { stack, account, .. } = inventory;
        for step in self.steps.iter().filter(|step| step.creates()) {
            match step.resource() {
                Resource::KeySet(it) => {
                    parts.extend(prizes::of_folder(&it.documents.folder, inventory))
                }
                Resource::Distribution(it) => parts.push(prizes::of_any_distribution(
                    stack,
                    account,
                    it.tagging.for_new(),
                )),
                Resource::Escrow(it) => {
                    parts.push(prizes::of_escrow(stack, account, it.tagging.for_new()))
                }
                _ => {}
            }
        }
        parts
    }
}

impl Changing<'_> {
    fn has(&self, arn: &PolicyArn) -> bool {
        self.inventory
            .policies_of(self.role.name())
            .attached
            .shows(|attached| attached.contains(arn))
    }

    fn boundary_before(&self) -> Option<&PolicyArn> {
        self.inventory
            .role(self.role.name())
            .known()
            .ok()??
            .boundary
            .as_ref()
    }

    fn boundary_after(&self) -> Option<&PolicyArn> {
        match &self.role.boundary {
            Setting::Keep => self.boundary_before(),
            other => other.value(),
        }
    }

    /// The policies that it was seen to have, by name or ARN.
    fn seen(&self) -> Vec<(String, Policy)> {
        match self.inventory.role(self.role.name()) {
            Fact::Present(live) => self.inventory.holdings(live).policies,
            Fact::Absent | Fact::Unknown(_) => Vec::new(),
        }
    }

    fn powers_before(&self, parts: &IssuerParts) -> Vec<Power> {
        self.powers(
            self.seen().into_iter().map(|(_, policy)| policy).collect(),
            self.boundary_before(),
            parts,
        )
    }

    fn powers_after(&self, parts: &IssuerParts) -> Vec<Power> {
        let role = self.role;
        let is_replaced = |name: &str| {
            role.policy.is_some() && [role.name(), SECOND_POLICY].contains(&name)
                || !role.extra.is_kept() && name == EXTRA_POLICY
        };
        let staying = self
            .seen()
            .into_iter()
            .filter(|(name, _)| !is_replaced(name))
            .map(|(_, policy)| policy);
        let managed = role
            .managed_policies()
            .into_iter()
            .filter_map(|arn| self.home.managed_document(&arn).ok());
        let policies = role
            .inline_policies()
            .map(|(_, policy)| policy.clone())
            .chain(staying)
            .chain(managed);
        self.powers(policies.collect(), self.boundary_after(), parts)
    }

    /// A boundary that cannot be read counts as none.
    fn powers(
        &self,
        policies: Vec<Policy>,
        boundary: Option<&PolicyArn>,
        parts: &IssuerParts,
    ) -> Vec<Power> {
        let boundary = boundary.and_then(|arn| self.home.managed_document(arn).ok());
        let of_issuers = if self.account.is_none() {
            &parts[..]
        } else {
            &[]
        };
        let own_policies = &Vec::from_iter(self.role.managed_policies());
        let role = Effective::of(&self.role.arn, &policies, boundary.as_ref());
        powers::of(
            &role,
            Prizes {
                of_issuers,
                own_policies,
                ..Prizes::default()
            },
        )
    }
}
