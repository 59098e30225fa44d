//! When a stack was built, and when it was last used.

use super::Located;
use crate::model::documents::KEYS;
use crate::model::inventory::LiveRole;
use crate::model::names::Region;
use crate::model::time::DAY;
use crate::model::{Fact, time};

/// Between the time that state has for a login, and the one that IAM has.
const RECORD_TOLERANCE_SECONDS: u64 = 10;
/// How long after a role and its provider are made credstrap may still be trying its login.
const LOGIN_WINDOW_SECONDS: i64 = 120;

/// Who uses a stack, and how old it is.
#[derive(Clone, Copy)]
pub struct Usage<'l, 'a> {
    located: &'l Located<'a>,
}

impl<'a> Located<'a> {
    pub fn usage(&self) -> Usage<'_, 'a> {
        Usage { located: self }
    }
}

impl<'l, 'a> Usage<'l, 'a> {
    /// Its own roles, and every other that was found on its provider.
    pub fn users(self) -> Vec<&'a LiveRole> {
        let providers: Vec<_> = self
            .located
            .known_issuers()
            .in_use()
            .iter()
            .map(|it| self.located.inventory.provider_arn(it))
            .collect();
        let is_user = |role: &&LiveRole| {
            role.is_ours(&self.located.stack.name)
                || providers
                    .iter()
                    .any(|provider| role.summary.trusts(provider))
        };
        let of_guests = self
            .located
            .inventory
            .guests()
            .flat_map(|guest| guest.located().usage().users());
        self.located
            .inventory
            .seen_roles()
            .filter(is_user)
            .chain(of_guests)
            .collect()
    }

    /// Unix time.
    pub fn last_used(self) -> Option<i64> {
        self.users()
            .iter()
            .filter_map(|role| self.last_use_of(role))
            .max()
    }

    /// Unix time. The login with which credstrap ends a creating run is no use.
    pub fn last_use_of(self, role: &LiveRole) -> Option<i64> {
        role.last_used
            .filter(|used| !self.is_own_login(role, *used))
    }

    fn is_own_login(self, role: &LiveRole, used: i64) -> bool {
        let inventory = self.located.inventory;
        if let Some(login) = &inventory.state.login
            && login.role == role.summary.arn
        {
            return login.time.abs_diff(used) <= RECORD_TOLERANCE_SECONDS;
        }
        // Without that record: the login went to the last role by name, as soon as it could work.
        let then_existing = inventory
            .our_roles()
            .filter(|it| it.summary.created <= used);
        let is_last = then_existing.map(|it| it.summary.name()).max() == Some(role.summary.name());
        let providers = inventory
            .seen_providers()
            .filter(|(issuer, _)| role.summary.trusts(&inventory.provider_arn(issuer)));
        let ready = providers
            .filter_map(|(_, live)| live.created)
            .fold(role.summary.created, i64::max);
        is_last && (ready..=ready + LOGIN_WINDOW_SECONDS).contains(&used)
    }

    /// Why one of its roles may have been used in the last day.
    pub fn sign_of_recent_use(self) -> Option<String> {
        match self
            .last_used()
            .filter(|used| !self.located.inventory.is_older(*used, DAY))
        {
            Some(used) => Some(format!("a role was used at {}", time::rfc3339(used))),
            None if let Some(read) = self.located.doubts().unread_roles() => {
                Some(format!("its roles cannot be read ({})", read.in_short()))
            }
            None if self.users().is_empty() => None,
            None => Some(format!(
                "IAM records no use of roles in {}",
                self.region_without_records()?
            )),
        }
    }

    /// The stack's region or its documents', if IAM records no use of roles there. No record then
    /// proves nothing.
    pub fn region_without_records(self) -> Option<Region> {
        let of_documents = self
            .located
            .location()
            .and_then(|location| Some(location.host.folder()?.bucket.region.clone()));
        [self.located.stack.region.clone()]
            .into_iter()
            .chain(of_documents)
            .find(|region| !region.records_use_of_roles())
    }

    /// Of its bucket, providers and own roles.
    pub fn creation_times(self) -> impl Iterator<Item = i64> {
        let providers = self
            .located
            .inventory
            .seen_providers()
            .filter(|(issuer, _)| self.located.owns(issuer));
        let providers = providers.filter_map(|(_, live)| live.created);
        let bucket = self
            .located
            .own
            .live
            .created
            .filter(|_| self.located.own.ownership.is_ours());
        providers
            .chain(
                self.located
                    .inventory
                    .our_roles()
                    .map(|role| role.summary.created),
            )
            .chain(bucket)
    }

    /// When its newest part was made. A reinstall makes roles or publishes a key long before it
    /// uses them.
    pub fn last_built(self) -> Option<i64> {
        let keys = self.located.location().and_then(|location| {
            match self.located.document_at(&location.host, KEYS) {
                Fact::Present(object) => object.modified,
                Fact::Absent | Fact::Unknown(_) => None,
            }
        });
        let roles = self.users().into_iter().map(|role| role.summary.created);
        let newest = self.creation_times().chain(keys).chain(roles).max();
        newest.or(self
            .located
            .distributions
            .iter()
            .map(|ours| ours.modified)
            .max())
    }
}
