//! Whether enough of a stack could be read to tell which issuers it has. Where an unknown could
//! change that, no command writes; where it could not, they go on.

use crate::model::documents::{DISCOVERY, KEYS, RETIRED_KEYS};
use crate::model::error::{Error, Result};
use crate::model::host::{Located, Migration};
use crate::model::inventory::{LiveProvider, Ownership};
use crate::model::names::{Issuer, S3Url};
use crate::model::refusal::Refusal;
use crate::model::tags::{self, Owner};
use crate::model::{Fact, FailedRead};

/// What of a stack could not be read, and whether that matters.
#[derive(Clone, Copy)]
pub struct Doubts<'l, 'a> {
    located: &'l Located<'a>,
}

impl<'a> Located<'a> {
    pub fn doubts(&self) -> Doubts<'_, 'a> {
        Doubts { located: self }
    }
}

impl<'l, 'a> Doubts<'l, 'a> {
    /// Fails with each permission that is needed to be sure.
    pub fn check_issuers_are_seen(self) -> Result<()> {
        let question = format!("which issuers {} has", self.located.stack.name);
        let reads = [
            self.unread_provider(),
            self.unread_search(),
            self.unread_host(),
            self.unread_migration(),
            self.unread_trust(),
        ];
        Error::all(
            reads
                .into_iter()
                .flatten()
                .map(|read| Refusal::cannot_tell(&question, read)),
        )
    }

    /// A migration changes or ends the trust of every role, so it has to know them all, and whose
    /// they are.
    pub fn check_roles_are_seen(self) -> Result<()> {
        let question = format!("which roles {} has", self.located.stack.name);
        self.unread_roles()
            .map_or(Ok(()), |read| Err(Refusal::cannot_tell(&question, read)))
    }

    /// During a migration, what either issuer has published or retired counts for both.
    pub fn check_keys_are_seen(self) -> Result<()> {
        let sides = self
            .located
            .migration
            .iter()
            .flat_map(Migration::registered);
        for folder in sides.filter_map(|side| side.location.host.folder()) {
            let unread = [KEYS, RETIRED_KEYS]
                .into_iter()
                .find_map(|name| self.located.document(folder, name).failure());
            if let Some(read) = unread {
                return Err(Refusal::cannot_tell(
                    &format!("which keys {folder} has"),
                    read,
                ));
            }
        }
        Ok(())
    }

    /// For the unreadable providers that a run passes over.
    pub fn passed_over(self) -> Vec<String> {
        let others = self
            .unread_providers()
            .filter(|(issuer, _)| !self.may_be_ours(issuer));
        others
            .map(|(issuer, read)| {
                format!("cannot tell whose the identity provider for {issuer} is: {read}")
            })
            .collect()
    }

    /// Whether a provider whose tags cannot be read may be the stack's.
    pub fn may_be_ours(self, issuer: &Issuer) -> bool {
        let is_in_aws = issuer.is_cloudfront() || S3Url::parse(issuer.without_scheme()).is_some();
        is_in_aws || self.located.trusted.contains(issuer) || self.located.host_of(issuer).is_some()
    }

    /// Whether a mark says that one of a migration's issuers has a distribution.
    pub fn migrates_through_cloudfront(self) -> bool {
        let marks = self.located.migration_marks().unwrap_or_default();
        marks
            .iter()
            .any(|mark| mark.other.is_private || mark.issuer.is_cloudfront())
    }

    fn unread_providers(self) -> impl Iterator<Item = (&'l Issuer, &'l FailedRead)> {
        let issuers = self.located.inventory.providers.keys();
        issuers.filter_map(|issuer| Some((issuer, self.located.provider(issuer).failure()?)))
    }

    /// Its marks are all that shows a migration.
    pub(crate) fn unread_provider(self) -> Option<&'l FailedRead> {
        self.unread_providers()
            .find(|(issuer, _)| self.may_be_ours(issuer))
            .map(|(_, read)| read)
    }

    /// With nothing else to go by, only the listing leads to a provider whose documents are
    /// outside.
    pub(crate) fn unread_search(self) -> Option<&'l FailedRead> {
        self.located
            .inventory
            .provider_listing
            .failure()
            .filter(|_| !self.located.has_lead())
    }

    /// Only its distribution or its discovery document ties an issuer to a folder.
    fn unread_host(self) -> Option<&'l FailedRead> {
        let is_not_anothers = |live: &LiveProvider| {
            !matches!(
                tags::owner(&live.tags, &self.located.stack.name),
                Owner::Other(_)
            )
        };
        let is_unplaced = |issuer: &Issuer| {
            self.located.provider(issuer).shows(is_not_anothers)
                && self.located.host_of(issuer).is_none()
        };
        let issuers = self
            .located
            .trusted
            .iter()
            .chain(self.located.tagged_providers().map(|(issuer, _)| issuer));
        let unread_distributions = |issuer: &Issuer| {
            self.located
                .inventory
                .cloudfront
                .distributions_unseen
                .as_ref()
                .filter(|_| issuer.is_cloudfront())
        };
        issuers
            .filter(|issuer| is_unplaced(issuer))
            .find_map(|issuer| self.unread_documents().or(unread_distributions(issuer)))
    }

    /// Why the stack's own bucket may hold a discovery document that was not seen.
    pub(super) fn unread_documents(self) -> Option<&'l FailedRead> {
        match &self.located.own.ownership {
            Ownership::Unknown(read) => Some(read),
            _ => self
                .located
                .folders()
                .find_map(|folder| self.located.document(&folder, DISCOVERY).failure()),
        }
    }

    /// Only its distribution tells a private issuer's domain, and which folder it serves.
    fn unread_migration(self) -> Option<&'l FailedRead> {
        self.located
            .cloudfront_unknown
            .as_ref()
            .filter(|_| self.migrates_through_cloudfront())
    }

    /// Of two providers that lead to the stack, the roles decide which is in service.
    fn unread_trust(self) -> Option<&'l FailedRead> {
        let is_registered =
            |issuer: &&Issuer| matches!(self.located.provider(issuer), Fact::Present(_));
        let is_ambiguous = self.located.migration.is_none()
            && self
                .located
                .known_issuers()
                .own()
                .iter()
                .filter(is_registered)
                .count()
                > 1;
        self.unread_roles()
            .filter(|_| is_ambiguous && self.located.trusted.is_empty())
    }

    pub(crate) fn unread_roles(self) -> Option<&'l FailedRead> {
        self.located.inventory.role_listing.failure().or(self
            .located
            .inventory
            .unseen_roles()
            .first()
            .copied())
    }
}
