//! Which issuer a stack has, by evidence in a stated order.

use std::collections::BTreeSet;

use super::{Host, Located, Location};
use crate::model::Fact;
use crate::model::names::{AUDIENCES, Issuer};

/// What speaks for an issuer being the one in service. An earlier field outweighs all later ones.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Evidence {
    our_roles_trust_it: bool,
    they_do_and_its_document_names_it: bool,
    any_role_trusts_it: bool,
    our_distribution_serves_it: bool,
    its_document_names_it: bool,
    it_leads_to_the_stack: bool,
}

impl<'a> Located<'a> {
    /// The issuer that logins go through. The roles' trust decides, and no leftover outvotes it.
    /// With no role to go by, a provider that leads to the stack does.
    pub fn in_service(&self) -> Option<&Issuer> {
        match &self.migration {
            Some(migration) => migration.sides(false).0.location.issuer.as_ref(),
            None => self
                .candidates()
                .max_by_key(|issuer| self.evidence_for(issuer)),
        }
    }

    /// The issuers that could be in service.
    fn candidates(&self) -> impl Iterator<Item = &'a Issuer> {
        self.inventory
            .providers
            .keys()
            .filter(|issuer| match self.provider(issuer) {
                Fact::Absent => false,
                Fact::Unknown(_) => self.trusted.contains(*issuer),
                Fact::Present(_) => self.trusted.contains(*issuer) || self.owns(issuer),
            })
    }

    fn evidence_for(&self, issuer: &Issuer) -> Evidence {
        let host = self.host_of(issuer);
        let is_named = host
            .as_ref()
            .is_some_and(|host| self.named_at(host).as_ref() == Some(issuer));
        Evidence {
            our_roles_trust_it: self.trusted.contains(issuer),
            they_do_and_its_document_names_it: self.trusted.contains(issuer) && is_named,
            any_role_trusts_it: self.is_trusted_by_anyone(issuer),
            our_distribution_serves_it: self.distribution_of(issuer).is_some(),
            its_document_names_it: is_named,
            it_leads_to_the_stack: host.is_some(),
        }
    }

    pub fn is_trusted_by_anyone(&self, issuer: &Issuer) -> bool {
        self.trusted.contains(issuer) || !self.inventory.roles_trusting(issuer).is_empty()
    }

    /// Whether one of the stack's roles trusts some issuer, and not this one.
    pub fn has_lost_trust(&self, issuer: &Issuer) -> bool {
        let provider = self.inventory.provider_arn(issuer);
        let mut roles = self.inventory.our_roles().map(|role| &role.summary);
        roles.any(|role| {
            role.providers
                .iter()
                .any(|it| it.account == provider.account)
                && !role.trusts(&provider)
        })
    }

    /// Whether anything shows the way to the stack's provider, short of reading them all.
    pub fn has_lead(&self) -> bool {
        self.in_service().is_some()
            || !self.distributions.is_empty()
            || self.folders().next().is_some()
    }

    /// The issuer in service, and a migration's other one if that has its provider.
    pub fn issuers(&self) -> Vec<Issuer> {
        let other = self
            .migration
            .as_ref()
            .map(|it| it.sides(false).1)
            .filter(|it| it.is_registered);
        self.in_service()
            .cloned()
            .into_iter()
            .chain(other.and_then(|it| it.location.issuer.clone()))
            .collect()
    }

    /// The usual two, and any other that one of its providers accepts.
    pub fn audiences(&self) -> Vec<String> {
        let accepted = self
            .providers_for(self.issuers())
            .flat_map(|live| &live.audiences);
        let others: BTreeSet<_> = accepted
            .filter(|audience| !AUDIENCES.contains(&audience.as_str()))
            .cloned()
            .collect();
        AUDIENCES
            .map(String::from)
            .into_iter()
            .chain(others)
            .collect()
    }

    /// Whether the issuer is the stack's own, and not one that its roles only use.
    pub fn owns(&self, issuer: &Issuer) -> bool {
        self.is_tagged(issuer) || self.host_of(issuer).is_some()
    }

    /// Where the stack's issuer lives, or has begun to. `None` if its roles trust one that is not
    /// its own.
    pub fn location(&self) -> Option<Location> {
        let at = |issuer: &Issuer| {
            Some(Location {
                issuer: Some(issuer.clone()),
                host: self.host_of(issuer)?,
            })
        };
        if let Some(issuer) = self.in_service() {
            return at(issuer);
        }
        let root = self.own.bucket.folder("");
        let can_come_back = |issuer: &&Issuer| {
            **issuer == root.s3_issuer() || self.distribution_of(issuer).is_some()
        };
        let trusted = self.trusted.iter().find(can_come_back).cloned();
        if let Some(issuer) =
            trusted.or(self.distributions.first().map(|ours| self.issuer_of(ours)))
        {
            return at(&issuer);
        }
        if self.has_private_parts() {
            return Some(Location {
                issuer: None,
                host: Host::CloudFront {
                    folder: root,
                    access: self.access_kind(None),
                },
            });
        }
        at(&root.s3_issuer()).filter(|_| self.own.ownership.is_ours())
    }
}
