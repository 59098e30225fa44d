//! The wider sets of issuers that a stack has to do with, such as leftovers and those of a
//! migration that has only begun.

use std::collections::BTreeSet;

use super::Located;
use crate::model::names::Issuer;

/// Each method is for one purpose. For the issuers that logins go through, see [`Located::issuers`].
#[derive(Clone, Copy)]
pub struct KnownIssuers<'l, 'a> {
    located: &'l Located<'a>,
}

impl<'a> Located<'a> {
    pub fn known_issuers(&self) -> KnownIssuers<'_, 'a> {
        KnownIssuers { located: self }
    }
}

impl<'l, 'a> KnownIssuers<'l, 'a> {
    /// Those in service, and any other that is the stack's own.
    pub fn own(self) -> Vec<Issuer> {
        let own = self
            .located
            .inventory
            .providers
            .keys()
            .filter(|issuer| self.located.owns(issuer))
            .cloned();
        own.chain(self.located.issuers())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    /// Those that lead to the stack, with a provider or without.
    pub fn with_a_host(self) -> Vec<Issuer> {
        self.located
            .inventory
            .providers
            .keys()
            .filter(|issuer| self.located.host_of(issuer).is_some())
            .cloned()
            .collect()
    }

    /// The issuers whose every role counts as a user of this stack.
    pub fn in_use(self) -> Vec<Issuer> {
        let mut issuers = self.own();
        issuers.extend(self.located.inventory.hints.issuers_at_home.iter().cloned());
        if self.located.in_service().is_none() {
            issuers.extend(self.located.trusted.iter().cloned());
        }
        issuers
    }

    /// Every issuer that another account may have a provider for.
    pub fn for_guests(self) -> Vec<Issuer> {
        let sides = self
            .located
            .migration
            .iter()
            .flat_map(|it| [&it.old, &it.new])
            .filter_map(|side| side.location.issuer.clone());
        let options = &self.located.inventory.hints;
        let named = [&options.host]
            .into_iter()
            .chain(&options.target)
            .filter_map(|host| host.url.clone());
        let all = self
            .own()
            .into_iter()
            .chain(self.with_a_host())
            .chain(sides)
            .chain(named)
            .chain(self.located.inventory.lost_issuer().cloned());
        Vec::from_iter(all.collect::<BTreeSet<_>>())
    }

    /// The issuers that the cluster's tokens may carry. One that has lost its provider is among
    /// them.
    pub fn for_logins(self) -> Vec<Issuer> {
        match self.located.issuers() {
            none if none.is_empty() => Vec::from_iter(
                self.located
                    .issuer()
                    .filter(|it| self.located.is_trusted_by_anyone(it)),
            ),
            in_service => in_service,
        }
    }
}
