//! The one pure decision: from options, state and what AWS holds to issuer, key and roles, or a
//! refusal.

mod guests;
mod index;
mod issuer;
mod joins;
mod key;
mod migration;
mod recovered;
mod roles;
mod settings;
mod stale;
#[cfg(test)]
mod tests;
mod their_issuer;
mod workloads;

use index::RoleIndex;
use std::collections::BTreeMap;

use super::desired::Desired;
use super::issuer_resources::Hardening;
use super::{Goal, Wanted};
use crate::model::added::Added;
use crate::model::error::{Error, Result};
use crate::model::host::Located;
use crate::model::inventory::Inventory;
use crate::model::keys::local::SigningKey;
use crate::model::names::ServiceAccount;
use crate::model::spec::Settings;
use crate::model::tags::Tagging;
use crate::planner::release_mark;

/// The decision in the making.
struct Resolver<'a> {
    wanted: &'a Wanted,
    inventory: &'a Inventory,
    located: &'a Located<'a>,
    desired: Desired,
    /// By the marks and by state.
    added: Added,
    index: RoleIndex<'a>,
    /// The asked workloads whose roles are not in this account, each with the account that has it.
    elsewhere: BTreeMap<ServiceAccount, String>,
}

pub fn resolve(wanted: &Wanted, inventory: &Inventory) -> Desired {
    let located = &inventory.located();
    let mut resolver = Resolver::new(wanted, located);
    resolver.settings();
    match wanted
        .given_provider()
        .cloned()
        .or_else(|| resolver.provider_of_add_on())
    {
        Some(provider) => resolver.given_issuer(provider),
        None if let Err(doubt) = resolver.check_sees_enough() => return resolver.refusing(doubt),
        None if let Some(issuer) = resolver.their_issuer() => resolver.use_their_issuer(issuer),
        None if wanted.goal == Goal::Workloads => resolver.issuer_in_service(),
        None => {
            resolver.own_issuer();
            resolver.check_keeps_the_clusters_issuer();
            resolver.key();
        }
    }
    resolver.place_workloads();
    resolver.roles_or_their_trust();
    resolver.guests();
    resolver.check_the_install();
    resolver.desired
}

impl<'a> Resolver<'a> {
    fn new(wanted: &'a Wanted, located: &'a Located<'a>) -> Self {
        let desired = Desired {
            state: located.inventory.state.clone(),
            settings: Settings::default(),
            tagging: Tagging::default(),
            location: None,
            migration: None,
            is_migrating: wanted.is_migrating(),
            trust_edits: Vec::new(),
            hardening: Hardening::default(),
            is_add_on: false,
            has_their_issuer: false,
            provider: None,
            key: SigningKey::NotMade,
            key_is_retired: false,
            resurfaced_keys: Vec::new(),
            revoked_again: None,
            keeps_keys: false,
            marked_roles: Vec::new(),
            roles: Vec::new(),
            stale_roles: Vec::new(),
            left_roles: Vec::new(),
            departures: Vec::new(),
            guests: Vec::new(),
            forgotten: Vec::new(),
            unentered: BTreeMap::new(),
            problems: Vec::new(),
            warnings: located.doubts().passed_over(),
        };
        Self {
            wanted,
            inventory: located.inventory,
            located,
            desired,
            added: located.added(),
            index: RoleIndex::default(),
            elsewhere: BTreeMap::new(),
        }
    }

    fn roles_or_their_trust(&mut self) {
        if self.wanted.is_migrating() {
            self.trust_edits()
        } else {
            self.roles()
        }
    }

    /// `verify` writes nothing, so it checks what it can.
    fn check_sees_enough(&self) -> Result<()> {
        if self.wanted.goal == Goal::Verify {
            return Ok(());
        }
        self.located.doubts().check_issuers_are_seen()?;
        if self.wanted.goal != Goal::Workloads {
            self.located.doubts().check_keys_are_seen()?;
        }
        if self.wanted.is_migrating() {
            self.located.doubts().check_roles_are_seen()?;
        }
        Ok(())
    }

    fn check_the_install(&mut self) {
        let wanted = self.wanted;
        self.desired
            .problems
            .extend(release_mark::check_is_not_older(wanted, self.located).err());
        // `verify` has checks of its own for the directory.
        let writes_there = wanted.goal != Goal::Verify
            && !self.inventory.is_offline
            && self.desired.problems.is_empty();
        if let Some(directory) = wanted.install_dir.as_ref().filter(|_| writes_there) {
            let checked = directory.check(&self.desired, self.inventory);
            self.desired.problems.extend(checked.err());
        }
    }

    fn refusing(mut self, refusal: Error) -> Desired {
        self.desired.problems.push(refusal);
        self.desired
    }
}
