//! What the documents of a stack's hosts say.

use super::{Host, Located};
use crate::model::Fact;
use crate::model::documents::{self, DISCOVERY, KEYS, RETIRED_KEYS};
use crate::model::error::Result;
use crate::model::inventory::Object;
use crate::model::keys::{Jwks, RetiredMark};
use crate::model::names::{Folder, Issuer};
use crate::model::tags::{Tagging, mark};

impl<'a> Located<'a> {
    pub fn document(&self, folder: &Folder, name: &str) -> &'a Fact<Object> {
        self.inventory.document(folder, name)
    }

    /// The issuer that a folder's discovery document names.
    pub fn named_in(&self, folder: &Folder) -> Option<Issuer> {
        documents::issuer_in(&self.document(folder, DISCOVERY).present()?.body)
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
        documents::issuer_in(&self.document_at(host, DISCOVERY).present()?.body)
    }

    pub fn published(&self, host: &Host) -> Jwks {
        documents::keys_in(self.document_at(host, KEYS))
    }

    pub fn retired(&self, host: &Host) -> Result<Jwks> {
        documents::retired_in(self.document_at(host, RETIRED_KEYS))
    }

    /// Those that either issuer is known to have retired.
    pub fn retired_kids(&self) -> Vec<String> {
        let hosts = self
            .issuers()
            .into_iter()
            .filter_map(|issuer| self.host_of(&issuer));
        hosts
            .filter_map(|host| self.retired(&host).ok())
            .flat_map(|retired| retired.kids())
            .collect()
    }

    /// The retired keys that the providers and the escrow remember.
    pub fn retired_mark(&self) -> RetiredMark {
        let issuers = self.all_issuers();
        let providers = issuers
            .iter()
            .filter_map(|issuer| self.provider(issuer).present());
        let secret = self
            .inventory
            .escrow
            .present()
            .filter(|it| it.is_ours(&self.stack.name) && !it.is_released());
        let providers =
            providers.chain(self.inventory.leads.lost.iter().map(|lost| &lost.provider));
        RetiredMark::read(
            providers
                .map(|live| &live.tags)
                .chain(secret.map(|live| &live.tags)),
        )
    }

    /// The tagging that has them remember every retired key, and these too.
    pub fn noting_retired(&self, tagging: Tagging, kids: &[String]) -> Tagging {
        let all = self.retired_kids().into_iter().chain(kids.iter().cloned());
        tagging.noting(mark::RETIRED, self.retired_mark().with(all).value())
    }

    /// The content of a keys.json that is no key set.
    pub fn damaged_keys(&self, host: &Host) -> Option<&[u8]> {
        Some(&*self.document_at(host, KEYS).present()?.body)
            .filter(|body| Jwks::parse(body).is_none())
    }
}
