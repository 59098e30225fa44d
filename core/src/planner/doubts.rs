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

impl Located<'_> {
    /// Fails with each permission that is needed to be sure.
    pub fn check_issuers_are_seen(&self) -> Result<()> {
        let question = format!("which issuers {} has", self.stack.name);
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
    pub fn check_roles_are_seen(&self) -> Result<()> {
        let question = format!("which roles {} has", self.stack.name);
        self.unread_roles()
            .map_or(Ok(()), |read| Err(Refusal::cannot_tell(&question, read)))
    }

    /// During a migration, what either issuer has published or retired counts for both.
    pub fn check_keys_are_seen(&self) -> Result<()> {
        let sides = self.migration.iter().flat_map(Migration::registered);
        for folder in sides.filter_map(|side| side.location.host.folder()) {
            let unread = [KEYS, RETIRED_KEYS]
                .into_iter()
                .find_map(|name| self.document(folder, name).failure());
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
    pub fn passed_over(&self) -> Vec<String> {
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
    pub fn may_be_ours(&self, issuer: &Issuer) -> bool {
        let is_in_aws = issuer.is_cloudfront() || S3Url::parse(issuer.without_scheme()).is_some();
        is_in_aws || self.trusted.contains(issuer) || self.host_of(issuer).is_some()
    }

    /// Whether a mark says that one of a migration's issuers has a distribution.
    pub fn migrates_through_cloudfront(&self) -> bool {
        let marks = self.migration_marks().unwrap_or_default();
        marks
            .iter()
            .any(|mark| mark.other.is_private || mark.issuer.is_cloudfront())
    }

    fn unread_providers(&self) -> impl Iterator<Item = (&Issuer, &FailedRead)> {
        let issuers = self.inventory.providers.keys();
        issuers.filter_map(|issuer| Some((issuer, self.provider(issuer).failure()?)))
    }

    /// Its marks are all that shows a migration.
    pub(crate) fn unread_provider(&self) -> Option<&FailedRead> {
        self.unread_providers()
            .find(|(issuer, _)| self.may_be_ours(issuer))
            .map(|(_, read)| read)
    }

    /// With nothing else to go by, only the listing leads to a provider whose documents are
    /// outside.
    pub(crate) fn unread_search(&self) -> Option<&FailedRead> {
        self.inventory
            .provider_listing
            .failure()
            .filter(|_| !self.has_lead())
    }

    /// Only its distribution or its discovery document ties an issuer to a folder.
    fn unread_host(&self) -> Option<&FailedRead> {
        let is_not_anothers = |live: &LiveProvider| {
            !matches!(tags::owner(&live.tags, &self.stack.name), Owner::Other(_))
        };
        let is_unplaced = |issuer: &Issuer| {
            self.provider(issuer).shows(is_not_anothers) && self.host_of(issuer).is_none()
        };
        let issuers = self
            .trusted
            .iter()
            .chain(self.tagged_providers().map(|(issuer, _)| issuer));
        let unread_distributions = |issuer: &Issuer| {
            self.inventory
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
    pub(super) fn unread_documents(&self) -> Option<&FailedRead> {
        match &self.own.ownership {
            Ownership::Unknown(read) => Some(read),
            _ => self
                .folders()
                .find_map(|folder| self.document(&folder, DISCOVERY).failure()),
        }
    }

    /// Only its distribution tells a private issuer's domain, and which folder it serves.
    fn unread_migration(&self) -> Option<&FailedRead> {
        self.cloudfront_unknown
            .as_ref()
            .filter(|_| self.migrates_through_cloudfront())
    }

    /// Of two providers that lead to the stack, the roles decide which is in service.
    fn unread_trust(&self) -> Option<&FailedRead> {
        let is_registered = |issuer: &&Issuer| matches!(self.provider(issuer), Fact::Present(_));
        let is_ambiguous =
            self.migration.is_none() && self.all_issuers().iter().filter(is_registered).count() > 1;
        self.unread_roles()
            .filter(|_| is_ambiguous && self.trusted.is_empty())
    }

    pub(crate) fn unread_roles(&self) -> Option<&FailedRead> {
        self.inventory
            .role_listing
            .failure()
            .or(self.inventory.unseen_roles().first().copied())
    }
}
