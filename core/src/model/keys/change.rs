//! What a run does to the published keys.

use std::collections::{BTreeMap, BTreeSet};

use super::{Jwks, PrivateKey, PublicKey};
use crate::model::change::Detail;
use crate::model::error::{Error, Result};
use crate::model::join;
use crate::model::refusal::Refusal;

#[derive(Clone, Default)]
pub struct KeyChange {
    pub add: Vec<PublicKey>,
    /// There is one more to add, which the run has yet to make.
    pub awaits_key: bool,
    /// The new key is made only because the issuer has none.
    pub is_first: bool,
    /// By kid or by fingerprint.
    pub retire: Vec<String>,
    /// It answers a leak: those keys go even if none is left, and whoever manages the stack.
    pub is_revocation: bool,
    /// Write the set even if it stays the same, which is the only sure test of being allowed to.
    pub rewrites: bool,
    pub copied: Copied,
}

/// Keys that are published in another place, and are to be here too.
#[derive(Clone, Default)]
pub struct Copied {
    pub keys: Jwks,
    /// By kid, the Unix time from which each has been published.
    pub since: BTreeMap<String, i64>,
    /// No login depends on what is here, which may be stale, so every other key goes.
    pub are_all: bool,
}

impl KeyChange {
    /// Takes the key that the run has made.
    pub fn fill(&mut self, key: Option<&PrivateKey>) {
        if let Some(key) = key.filter(|_| self.awaits_key) {
            self.add.push(key.public.clone());
            self.awaits_key = false;
        }
    }

    pub fn adds_to(&self, before: &Jwks) -> bool {
        self.awaits_key || !self.lacking_in(before).is_empty()
    }

    /// The kids that are to be published, and that `keys` lacks.
    pub fn lacking_in(&self, keys: &Jwks) -> BTreeSet<String> {
        let copied = self
            .copied
            .keys
            .kids()
            .into_iter()
            .filter(|kid| !keys.has_kid(kid) && !self.retire.contains(kid));
        self.add
            .iter()
            .filter(|key| !keys.has(key))
            .map(PublicKey::kid)
            .chain(copied)
            .collect()
    }

    /// How a served key set falls short of this change, if it does.
    pub fn unmet_by(&self, served: &Jwks) -> Option<String> {
        let lacking = self
            .lacking_in(served)
            .pop_first()
            .map(|kid| format!("lacks the key {kid}"));
        let retired = served.kids_named(&self.retire).pop();
        lacking.or(retired.map(|kid| format!("still has the retired key {kid}")))
    }

    fn leaving(&self, before: &Jwks) -> Vec<String> {
        let is_added = |kid: &String| {
            self.copied.keys.has_kid(kid) || self.add.iter().any(|key| key.kid() == *kid)
        };
        let mut kids = before.kids_named(&self.retire);
        let others = before
            .kids()
            .into_iter()
            .filter(|kid| self.copied.are_all && !is_added(kid));
        kids.extend(others.filter(|kid| !kids.contains(kid)).collect::<Vec<_>>());
        kids
    }

    /// Those of the keys afterwards.
    pub fn algorithms(&self, before: &Jwks) -> BTreeSet<&'static str> {
        let mut algorithms = self
            .applied_to(before, &Jwks::default())
            .as_ref()
            .unwrap_or(before)
            .algorithms();
        algorithms.extend(self.awaits_key.then_some("RS256"));
        algorithms
    }

    pub fn details(&self, before: &Jwks) -> Vec<Detail> {
        let gained = self
            .lacking_in(before)
            .into_iter()
            .map(|kid| Detail::gain(format!("key {kid}")));
        let lost = self
            .leaving(before)
            .into_iter()
            .map(|kid| Detail::loss(format!("key {kid}")));
        gained
            .chain(self.awaits_key.then(|| Detail::gain("the new key")))
            .chain(lost)
            .collect()
    }

    pub fn applied_to(&self, before: &Jwks, retired: &Jwks) -> Result<Jwks> {
        if self.is_first && !before.kids().is_empty() && self.adds_to(before) {
            return Err(Refusal::KeyConflict
                .because(
                    "another run has published the issuer's first key, so this run's key is not",
                )
                .hint("move this run's key files away, since they must not go to an installer"));
        }
        let mut keys = before.clone();
        let mut copied = self.copied.keys.clone();
        retired.kids().iter().for_each(|kid| copied.remove(kid));
        if self.copied.are_all {
            self.leaving(before).iter().for_each(|kid| keys.remove(kid));
        }
        keys = keys.without(&self.retire);
        keys.merge(copied);
        for key in self.add.iter().filter(|key| !before.has(key)) {
            if retired.has_kid(&key.kid()) || retired.has_kid(&key.fingerprint()) {
                return Err(is_retired(&key.kid()));
            }
            keys.add(key)?;
        }
        if self.awaits_key {
            keys.check_room()?;
        }
        self.retire.iter().for_each(|kid| keys.remove(kid));
        if keys.kids().is_empty() && !self.retire.is_empty() && !self.is_revocation {
            return Err(no_key_left(&self.retire));
        }
        Ok(keys)
    }
}

pub fn is_retired(kid: &str) -> Error {
    Refusal::KeyConflict
        .because(format!(
            "the key {kid} is retired, and is never published again"
        ))
        .hint(
            "use the cluster's current key; for a new one, \
             move the key files away, or choose another --output-dir",
        )
}

pub fn no_key_left(kids: &[String]) -> Error {
    Refusal::EndsLogin
        .because(format!(
            "removing {} would leave no published key",
            join(kids)
        ))
        .hint(
            "add the cluster's key first, with `credstrap keys add`. \
             If the key has leaked, use `credstrap keys revoke`",
        )
}
