//! What the documents of a stack's hosts say.

use super::{Host, Located};
use crate::model::Fact;
use crate::model::documents::{self, DISCOVERY, KEYS, RETIRED_KEYS};
use crate::model::error::Result;
use crate::model::inventory::Object;
use crate::model::keys::Jwks;
use crate::model::names::{Folder, Issuer};

impl<'a> Located<'a> {
    pub fn document(&self, folder: &Folder, name: &str) -> &'a Fact<Object> {
        self.inventory.document(folder, name)
    }

    /// The issuer that a folder's discovery document names.
    pub fn named_in(&self, folder: &Folder) -> Option<Issuer> {
        documents::issuer_named_by(self.document(folder, DISCOVERY))
    }

    pub fn document_at(&self, host: &Host, name: &'static str) -> &Fact<Object> {
        match host {
            Host::Elsewhere(issuer) => self
                .elsewhere
                .get(&(issuer.clone(), name))
                .unwrap_or(&Fact::Absent),
            Host::S3(folder) | Host::CloudFront { folder, .. } | Host::Cdn(folder) => {
                self.document(folder, name)
            }
        }
    }

    pub fn named_at(&self, host: &Host) -> Option<Issuer> {
        documents::issuer_named_by(self.document_at(host, DISCOVERY))
    }

    pub fn published(&self, host: &Host) -> Jwks {
        documents::keys_in(self.document_at(host, KEYS))
    }

    pub fn retired(&self, host: &Host) -> Result<Jwks> {
        documents::retired_in(self.document_at(host, RETIRED_KEYS))
    }

    /// The content of a keys.json that is no key set.
    pub fn damaged_keys(&self, host: &Host) -> Option<&[u8]> {
        match self.document_at(host, KEYS) {
            Fact::Present(object) if Jwks::parse(&object.body).is_none() => Some(&object.body),
            _ => None,
        }
    }
}
