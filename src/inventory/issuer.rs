//! The one search for a stack's issuer, which every command uses.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use futures::try_join;

use super::{Reader, each};
use crate::aws::{Backoff, Reply};
use crate::resource::provider;
use credstrap_core::model::documents::{DISCOVERY, RETIRED_KEYS};
use credstrap_core::model::error::Result;
use credstrap_core::model::host::{DocumentsPlace, Located};
use credstrap_core::model::names::{AccessKind, Issuer, S3Url, StackName};
use credstrap_core::model::{Fact, FailedRead};

/// How long to wait for a listing to show a distribution that a new discovery document names.
const LISTING_PATIENCE: Duration = Duration::from_secs(15);

const NEW: Duration = Duration::from_secs(120);

/// How long a private stack waits for CloudFront's API to answer.
const ROUTE_PATIENCE: Duration = Duration::from_secs(60);

/// When to read the tags of the account's providers, if nothing else leads to the stack's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Search {
    /// A stack that has not begun passes over those of CloudFront's domains.
    IfBegun,
    Always,
}

/// Not one of the issuers that nearly every account has.
pub fn may_be_a_stacks(issuer: &Issuer) -> bool {
    let host = issuer.host_and_path().0;
    !host.starts_with("oidc.eks.")
        && ![
            "token.actions.githubusercontent.com",
            "gitlab.com",
            "accounts.google.com",
        ]
        .contains(&host)
}

impl Reader<'_> {
    /// What the stack's name and its state lead to.
    pub(super) async fn parts_of_its_name(&self) -> Result<()> {
        let recorded = self
            .so_far()
            .state
            .resources
            .provider
            .clone()
            .map(|provider| provider.issuer);
        let public = self.so_far().stack.bucket().folder("").s3_issuer();
        let mut backoff = Backoff::start();
        loop {
            // A run that has state seldom has to search.
            let listing = async {
                if recorded.is_none() {
                    self.provider_listing().await
                } else {
                    Ok(())
                }
            };
            let lost = self.so_far().lost_issuer().cloned();
            let likely = [public.clone()]
                .into_iter()
                .chain(recorded.clone())
                .chain(lost)
                .collect();
            try_join!(
                listing,
                self.own_buckets(),
                self.cloudfront(),
                self.providers(likely)
            )?;
            match self.ask(patience_for_cloudfront) {
                Some(patience) if backoff.again_within(patience).await => self.aws.forget(),
                _ => return Ok(()),
            }
            self.record().providers.clear();
        }
    }

    /// Follows documents to providers, and providers' marks to other hosts.
    pub(super) async fn follow_hints(&self, search: Search) -> Result<()> {
        self.providers(self.ask(issuers_named)).await?;
        self.unlisted_accesses().await?;
        self.hosts_outside().await?;
        // Documents with no provider may be a migration's, and then only the old provider says so.
        if self.ask(|it| !it.has_lead() || it.in_service().is_none() && it.trusted.is_empty()) {
            self.provider_listing().await?;
            self.providers(self.ask(|located| issuers_to_search(located, search)))
                .await?;
            self.hosts_outside().await?;
        }
        // A migration's marks may have made a second bucket count, and its provider may have marks
        // of its own.
        if self.ask(|located| located.second.is_some()) {
            self.providers(self.ask(issuers_named)).await?;
            self.hosts_outside().await?;
        }
        Ok(())
    }

    /// Those that the options, and the marks of the stack's providers, name.
    async fn hosts_outside(&self) -> Result<()> {
        let hosts = self.ask(|located| located.named_hosts())?;
        for host in &hosts {
            let mut issuer = host.url.clone();
            if let Some(path) = &host.existing {
                issuer = issuer.or(Some(self.shared_folder(path).await?.s3_issuer()));
            }
            self.providers(Vec::from_iter(issuer)).await?;
        }
        if hosts
            .iter()
            .skip(1)
            .any(|other_side| other_side.access == Some(AccessKind::Control))
        {
            self.controls().await?;
        }
        for (_, place) in self.ask(|located| located.marked_places())? {
            if let DocumentsPlace::Bucket(path) = place {
                self.shared_folder(&path).await?;
            }
        }
        for issuer in self.ask(|located| located.issuers_elsewhere())? {
            self.issuer_files();
            if !self.so_far().hints.is_internal {
                futures::join!(
                    self.issuer_as_sts_reads_it(&issuer),
                    self.url(format!("{issuer}/{RETIRED_KEYS}"))
                );
            }
        }
        Ok(())
    }

    pub(super) async fn provider_listing(&self) -> Result<()> {
        let listing = provider::list(self.aws).await.fact()?;
        self.record().provider_listing = listing;
        Ok(())
    }

    pub async fn providers(&self, issuers: Vec<Issuer>) -> Result<()> {
        let unread: BTreeSet<_> = issuers
            .into_iter()
            .filter(|it| !self.so_far().providers.contains_key(it))
            .collect();
        let read = async |issuer: Issuer| {
            let live = provider::read(self.aws, &issuer).await?;
            self.record().put_provider(issuer, live);
            Ok(())
        };
        each(unread, read).await
    }

    pub(super) async fn trusted_providers(&self) -> Result<()> {
        let issuers = self.ask(|located| {
            let inventory = located.inventory;
            let roles = inventory
                .our_roles()
                .map(|role| &role.summary)
                .chain(inventory.joined().into_values());
            let of_this_account = roles
                .flat_map(|role| &role.providers)
                .filter(|it| it.account == inventory.account);
            of_this_account
                .map(|provider| provider.issuer.clone())
                .collect()
        });
        self.providers(issuers).await
    }

    /// No listing shows another account's distribution, so only a request tells that from one that
    /// is gone.
    pub(super) async fn issuers_without_a_distribution(&self) {
        if !self.so_far().hints.is_internal {
            let lost = self.ask(|located| {
                Vec::from_iter(
                    located
                        .issuers()
                        .into_iter()
                        .filter(|it| located.is_lost(it)),
                )
            });
            join_all(
                lost.iter()
                    .map(|issuer| self.url(format!("{issuer}/{DISCOVERY}"))),
            )
            .await;
        }
    }
}

/// By the stack's roles, its buckets' names, and the discovery documents in them.
fn issuers_named(located: &Located<'_>) -> Vec<Issuer> {
    let of_buckets = located
        .own_buckets()
        .map(|own| own.bucket.folder("").s3_issuer());
    let in_documents = located
        .folders()
        .filter_map(|folder| located.named_in(&folder));
    of_buckets
        .chain(in_documents)
        .chain(located.trusted.iter().cloned())
        .collect()
}

/// The account's providers that may have the stack's owner tag.
fn issuers_to_search(located: &Located<'_>, search: Search) -> Vec<Issuer> {
    let stack = located.stack;
    // `check_issuers_are_seen` refuses if it matters that there is no listing.
    let Fact::Present(listed) = &located.inventory.provider_listing else {
        return Vec::new();
    };
    let is_anothers = |issuer: &Issuer| {
        let at_root = S3Url::parse(issuer.without_scheme()).filter(|url| url.path.is_empty());
        at_root
            .and_then(|url| StackName::of_bucket(url.bucket))
            .is_some_and(|(name, _)| name != stack.name)
    };
    let mut issuers: Vec<_> = listed
        .iter()
        .filter(|it| may_be_a_stacks(it) && !is_anothers(it))
        .cloned()
        .collect();
    let has_begun = located.own.ownership.is_ours() || located.has_private_parts();
    if located.has_lead() || search == Search::IfBegun && !has_begun {
        // A distribution of ours would have been found.
        issuers.retain(|issuer| {
            !(issuer.is_cloudfront() && stack.region.partition().has_cloudfront())
        });
    }
    issuers
}

/// How long it is worth asking CloudFront again for a distribution that it has not shown.
fn patience_for_cloudfront(located: &Located<'_>) -> Option<Duration> {
    let inventory = located.inventory;
    if !located.distributions.is_empty() {
        return None;
    }
    if let Some(read) = &located.cloudfront_unknown {
        let is_private = located.has_private_parts() || inventory.hints.host.is_private;
        return (is_private && matches!(read, FailedRead::Failed(_))).then_some(ROUTE_PATIENCE);
    }
    let root = located.own.bucket.folder("");
    let is_recent = |time: i64| !inventory.is_older(time, NEW);
    let is_new = located
        .document(&root, DISCOVERY)
        .shows(|object| object.modified.is_some_and(is_recent));
    let is_expected =
        located.named_in(&root)?.is_cloudfront() && located.other_distributions.is_empty();
    let is_settled =
        inventory.hints.believes_listings || inventory.state.resources.distribution.is_some();
    (is_new && is_expected && !is_settled).then_some(LISTING_PATIENCE)
}
