//! What a stack remembers of the keys that it no longer publishes.

use std::collections::BTreeSet;

use super::Located;
use crate::model::Fact;
use crate::model::documents::KEYS;
use crate::model::error::Result;
use crate::model::host::Host;
use crate::model::keys::{OpenRevocation, Retired, RetiredMark, Timeline};
use crate::model::tags::{Tagging, Tags, mark};
use crate::shell;

/// The keys that a stack has retired or revoked.
#[derive(Clone, Copy)]
pub struct KeyHistory<'l, 'a> {
    located: &'l Located<'a>,
}

impl<'a> Located<'a> {
    pub fn key_history(&self) -> KeyHistory<'_, 'a> {
        KeyHistory { located: self }
    }
}

impl<'l, 'a> KeyHistory<'l, 'a> {
    /// Those that either issuer is known to have retired.
    pub fn retired_kids(self) -> Vec<String> {
        let hosts = self
            .located
            .issuers()
            .into_iter()
            .filter_map(|issuer| self.located.host_of(&issuer));
        hosts
            .filter_map(|host| self.located.retired(&host).ok())
            .flat_map(|retired| retired.kids())
            .collect()
    }

    /// The retired keys that the providers and the escrow were seen to remember.
    pub fn retired_mark(self) -> RetiredMark {
        let providers = self
            .located
            .providers_for(self.located.known_issuers().own());
        let secret = match &self.located.inventory.escrow {
            Fact::Present(live)
                if live.is_ours(&self.located.stack.name) && !live.is_released() =>
            {
                Some(&live.tags)
            }
            _ => None,
        };
        RetiredMark::read(providers.map(|live| &live.tags).chain(secret))
    }

    /// Every key that the stack has retired, by the lists of these hosts and by the marks.
    pub fn retired_keys(self, hosts: &[Host]) -> Result<Retired> {
        let mut retired = Retired::marked(self.retired_mark());
        retired.extend(self.retired_kids());
        for host in hosts {
            retired.extend(self.located.retired(host)?.kids());
        }
        Ok(retired)
    }

    /// The retired keys that are published nevertheless, as after a restored version of keys.json.
    /// Each is by the name under which it was retired.
    pub fn resurfaced_keys(self) -> Vec<String> {
        let of_issuers = self
            .located
            .issuers()
            .into_iter()
            .filter_map(|issuer| self.located.host_of(&issuer));
        let hosts: Vec<_> = of_issuers
            .chain(self.located.location().map(|location| location.host))
            .collect();
        // A list that cannot be read is reported where it is needed. The marks count without it.
        let retired = self
            .retired_keys(&hosts)
            .unwrap_or_else(|_| Retired::marked(self.retired_mark()));
        if retired.is_empty() {
            return Vec::new();
        }
        let stored = hosts.iter().map(|host| self.located.published(host));
        let served = self
            .located
            .issuers()
            .into_iter()
            .map(|issuer| self.located.served_keys(&issuer, KEYS));
        let names: BTreeSet<_> = stored
            .chain(served)
            .flat_map(|keys| retired.among(&keys))
            .collect();
        names.into_iter().collect()
    }

    /// Whether this is the key of the latest revocation.
    pub fn is_revoked(self, kid: &str) -> bool {
        self.revocation_of(kid).is_some()
    }

    pub fn revocation_of(self, kid: &str) -> Option<Timeline> {
        Timeline::read(kid, self.revocation_marks())
    }

    /// A provider that was made by hand has no owner tag, and gets the mark all the same.
    fn revocation_marks(self) -> Vec<&'a Tags> {
        self.located
            .providers_for(self.located.issuers())
            .map(|live| &live.tags)
            .chain(self.located.provider_tags())
            .collect()
    }

    /// The latest revocation, if the providers' marks show that it is not over.
    pub fn open_revocation(self) -> Option<OpenRevocation> {
        let known_kids = || {
            let published = self
                .located
                .location()
                .map(|location| self.located.published(&location.host).kids());
            self.retired_kids()
                .into_iter()
                .chain(published.unwrap_or_default())
        };
        Timeline::all_in(self.revocation_marks())
            .iter()
            .find_map(|timeline| OpenRevocation::of(timeline, known_kids()))
    }

    /// The hint for a key that a cluster signs with, and that is not published. It never works against
    /// a revocation.
    pub fn way_to_publish(self, kid: &str) -> String {
        let is_retired = self.retired_mark().has(kid)
            || self.retired_kids().iter().any(|retired| retired == kid);
        let command = match self.open_revocation() {
            Some(open) => open.command(),
            None if is_retired => shell!("keys revoke --kid {} --kubeconfig", kid),
            None => {
                return "publish it with `credstrap keys add --keys-from-cluster --kubeconfig`"
                    .into();
            }
        };
        let command = shell!(
            "credstrap {} --name {} --region {}",
            command,
            self.located.stack.name,
            self.located.stack.region
        );
        format!(
            "the cluster needs its new key: go on with `{}`",
            command.text()
        )
    }

    /// The tagging that has them remember every retired key, and these too.
    pub fn noting_retired(self, tagging: Tagging, kids: &[String]) -> Tagging {
        let all = self.retired_kids().into_iter().chain(kids.iter().cloned());
        tagging.noting(mark::RETIRED, self.retired_mark().with(all).value())
    }
}
