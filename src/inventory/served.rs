//! What an issuer's URL gives a reader who has no credentials, as STS has none.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::{Reader, each};
use crate::resource::distribution;
use credstrap_core::model::documents::{DISCOVERY, KEYS};
use credstrap_core::model::error::Result;
use credstrap_core::model::inventory::Fetched;
use credstrap_core::model::login;
use credstrap_core::model::names::{Folder, Issuer};

impl Reader<'_> {
    /// Gets a URL without credentials, as STS does.
    pub async fn url(&self, url: String) {
        if !self.so_far().served.contains_key(&url) {
            let fetched = self.aws.fetch(&url).await;
            self.record().served.insert(url, fetched);
        }
    }

    /// With `through`, it reads that folder by the S3 API, and does not contact the issuer.
    pub async fn documents_as_served(
        &self,
        issuer: &Issuer,
        through: Option<&Folder>,
    ) -> Result<()> {
        match through {
            Some(folder) => {
                each([DISCOVERY, KEYS], async |name| {
                    self.document(folder, name).await
                })
                .await?
            }
            None => self.issuer_as_sts_reads_it(issuer).await,
        }
        Ok(())
    }

    /// Those that the stack's logins go through, unless their URLs are not to be contacted.
    pub async fn issuers_as_served(&self) {
        if !self.so_far().hints.is_internal {
            let issuers: BTreeSet<_> = self.ask(|it| {
                it.known_issuers()
                    .for_logins()
                    .into_iter()
                    .chain(it.issuer())
                    .collect()
            });
            join_all(
                issuers
                    .iter()
                    .map(|issuer| self.issuer_as_sts_reads_it(issuer)),
            )
            .await;
        }
    }

    /// Fetches the issuer that the stack most likely has, without waiting for IAM to confirm that.
    pub(super) async fn likely_issuer_as_served(&self) {
        // A reader of its own, so that this does not disturb the search. Their calls to AWS are
        // shared.
        let scout = Reader::new(self.aws, self.so_far().clone());
        let Some(issuer) = scout.likely_issuer().await else {
            return;
        };
        // There is time to ask for one document after the other, which needs only one connection.
        let discovery = format!("{issuer}/{DISCOVERY}");
        scout.url(discovery.clone()).await;
        let first = scout.so_far().served[&discovery].clone();
        if matches!(first, Fetched::NoRoute(_)) {
            scout
                .record()
                .served
                .insert(format!("{issuer}/{KEYS}"), first);
        }
        scout.issuer_as_sts_reads_it(&issuer).await;
        self.record().served.extend(scout.finish().served);
    }

    /// By its distribution, which the first listing shows, or else by its bucket's discovery
    /// document.
    async fn likely_issuer(&self) -> Option<Issuer> {
        let stack = self.so_far().stack.clone();
        if self.aws.partition().has_cloudfront()
            && let Ok(listed) = distribution::list(self.aws).await
            && let Some(live) = listed.concerning(&stack.name, &[stack.bucket()]).first()
        {
            return Some(
                live.aliases
                    .first()
                    .map_or_else(|| live.issuer(), Issuer::at),
            );
        }
        self.own_buckets().await.ok()?;
        self.ask(|located| located.named_in(&located.folders().last()?))
    }

    pub(super) async fn issuer_as_sts_reads_it(&self, issuer: &Issuer) {
        let discovery = format!("{issuer}/{DISCOVERY}");
        futures::join!(
            self.url(discovery.clone()),
            self.url(format!("{issuer}/{KEYS}"))
        );
        let elsewhere = match self.so_far().served.get(&discovery) {
            Some(Fetched::Body(body)) => login::keys_url(body, issuer).ok(),
            _ => None,
        };
        if let Some(url) = elsewhere.filter(|url| url.starts_with("https://")) {
            self.url(url).await;
        }
    }
}
