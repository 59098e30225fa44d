//! An issuer that others publish. Its documents are files in the output directory, on top of what
//! its URL serves.

use std::collections::{BTreeMap, BTreeSet};

use super::{HostOptions, Located};
use crate::model::Fact;
use crate::model::documents::{self, DISCOVERY, KEYS, RETIRED_KEYS};
use crate::model::error::{Error, Result};
use crate::model::inventory::{Fetched, Object};
use crate::model::keys::{Jwks, Retired};
use crate::model::names::Issuer;
use crate::model::refusal::Refusal;

pub const DIRECTORY: &str = "issuer";
/// For the issuer that is to go, if others publish both of a migration's.
pub const SECOND_DIRECTORY: &str = "issuer-leaving";

impl Located<'_> {
    /// Those that the options or the marks say that others publish.
    pub fn issuers_elsewhere(&self) -> Result<BTreeSet<Issuer>> {
        let named = self
            .named_hosts()?
            .into_iter()
            .filter(HostOptions::is_elsewhere)
            .filter_map(|host| host.url);
        let marked = self
            .outside
            .iter()
            .filter(|(_, host)| host.folder().is_none());
        Ok(named
            .chain(marked.map(|(issuer, _)| issuer.clone()))
            .collect())
    }

    /// A key that either side has stays, so that a stale directory cannot drop one that was
    /// published since.
    pub(super) fn documents_elsewhere(
        &self,
    ) -> Result<BTreeMap<(Issuer, &'static str), Fact<Object>>> {
        let mut all = BTreeMap::new();
        for issuer in self.issuers_elsewhere()? {
            let mut keys = self.served_keys(&issuer, KEYS);
            let saved_keys = self.saved(&issuer, KEYS)?;
            let mut only_saved = documents::keys_in(&saved_keys);
            let recorded = self.inventory.retired_in_directory()?;
            recorded
                .among(&only_saved)
                .iter()
                .for_each(|name| only_saved.remove(name));
            keys.merge(only_saved);
            let mut retired = self.served_keys(&issuer, RETIRED_KEYS);
            retired.merge(documents::retired_in(&self.saved(&issuer, RETIRED_KEYS)?)?);
            let mut gone = Retired::marked(self.key_history().retired_mark());
            gone.extend(retired.kids());
            gone.among(&keys).iter().for_each(|name| keys.remove(name));

            all.insert((issuer.clone(), DISCOVERY), self.served(&issuer, DISCOVERY));
            // An issuer that IAM knows has had keys, so a set that was not read is not an empty
            // one.
            let is_unseen =
                self.served(&issuer, KEYS).unknown().is_some() && saved_keys.is_absent();
            let keys = if is_unseen && !self.provider(&issuer).is_absent() {
                Fact::failed(unseen_keys(&issuer))
            } else {
                object(keys.to_text().into())
            };
            all.insert((issuer.clone(), KEYS), keys);
            all.insert((issuer, RETIRED_KEYS), object(retired.to_text().into()));
        }
        Ok(all)
    }

    fn served(&self, issuer: &Issuer, name: &str) -> Fact<Object> {
        let url = format!("{issuer}/{name}");
        match self.inventory.served.get(&url) {
            Some(Fetched::Body(body)) => object(body.clone()),
            Some(Fetched::Status(404)) => Fact::Absent,
            Some(other) => Fact::Unknown(other.failed_read(&url)),
            None => Fact::NOT_ASKED,
        }
    }

    pub(super) fn served_keys(&self, issuer: &Issuer, name: &str) -> Jwks {
        documents::keys_in(&self.served(issuer, name))
    }

    /// The output directory's copy. Files for another URL, such as a mistyped one, have no say.
    fn saved(&self, issuer: &Issuer, name: &str) -> Result<Fact<Object>> {
        let Some(output) = &self.inventory.hints.output else {
            return Ok(Fact::Absent);
        };
        for directory in [DIRECTORY, SECOND_DIRECTORY] {
            let file = |name: &str| self.inventory.file(&output.join(directory).join(name));
            let is_for_it = match file(DISCOVERY) {
                Fact::Present(body) => documents::issuer_in(body).as_ref() == Some(issuer),
                Fact::Unknown(read) if read.was_tried() => return Err(read.into()),
                Fact::Absent | Fact::Unknown(_) => directory == DIRECTORY,
            };
            if is_for_it {
                return match file(name) {
                    Fact::Unknown(read) if read.was_tried() => Err(read.into()),
                    Fact::Present(body) => Ok(object(body.clone())),
                    Fact::Absent | Fact::Unknown(_) => Ok(Fact::Absent),
                };
            }
        }
        Ok(Fact::Absent)
    }
}

fn object(body: Vec<u8>) -> Fact<Object> {
    Fact::Present(Object {
        body,
        ..Object::default()
    })
}

pub fn unseen_keys(issuer: &Issuer) -> Error {
    let problem = format!("neither {issuer} nor the output directory shows the issuer's keys");
    let hint = format!("put its keys.json into {DIRECTORY}/, so that no key is dropped");
    Refusal::Unknown.because(problem).hint(hint)
}
