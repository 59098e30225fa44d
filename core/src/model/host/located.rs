//! What an inventory says of the stack's issuer. It is worked out from the facts, and holds none of
//! its own.

use std::collections::{BTreeMap, BTreeSet};

use super::{Host, Migration};
use crate::model::documents::{self, ASIDE, DISCOVERY};
use crate::model::error::{Error, Result};
use crate::model::inventory::{
    Fetched, Inventory, LiveBucket, LiveDistribution, LiveProvider, Object, Ownership,
};
use crate::model::names::{
    AccessKind, AccessRef, BucketRef, Folder, Issuer, S3Url, Stack, StackName,
};
use crate::model::refusal::Refusal;
use crate::model::tags::{self, Tags, mark};
use crate::model::{Fact, FailedRead};

pub struct Located<'a> {
    pub inventory: &'a Inventory,
    pub stack: &'a Stack,
    /// The bucket of the stack's name, whether it exists or not.
    pub own: OwnBucket<'a>,
    /// The one under its other possible name, if that counts too, as when the issuer moves between
    /// the two.
    pub second: Option<OwnBucket<'a>>,
    pub distributions: Vec<&'a LiveDistribution>,
    /// Other people's that read the bucket.
    pub other_distributions: Vec<&'a LiveDistribution>,
    pub accesses: &'a [AccessRef],
    /// Why CloudFront may hold more of the stack than these.
    pub cloudfront_unknown: Option<FailedRead>,
    /// The issuers that the stack's own roles trust.
    pub trusted: BTreeSet<Issuer>,
    /// The hosts that the stack's providers name outside its own bucket.
    pub outside: BTreeMap<Issuer, Host>,
    /// The documents of [`Host::Elsewhere`].
    pub elsewhere: BTreeMap<(Issuer, &'static str), Fact<Object>>,
    pub migration: Option<Migration>,
    /// A mark or a file that cannot be understood, so that none of this is to be relied on.
    pub problem: Option<Error>,
}

#[derive(Clone)]
pub struct OwnBucket<'a> {
    pub bucket: BucketRef,
    pub ownership: Ownership,
    pub live: &'a LiveBucket,
}

impl<'a> OwnBucket<'a> {
    fn of(inventory: &'a Inventory, bucket: BucketRef) -> Self {
        let live = inventory.bucket(&bucket.name);
        Self {
            ownership: live.ownership(&inventory.stack),
            bucket,
            live,
        }
    }

    /// `None` unless it is ours.
    pub fn tags(&self) -> Option<&'a Tags> {
        match &self.live.tags {
            Fact::Present(tags) if self.ownership.is_ours() => Some(tags),
            _ => None,
        }
    }

    /// Those that hold a discovery document, or may; the root first.
    pub fn folders(&self) -> Vec<Folder> {
        let held = self
            .live
            .objects
            .iter()
            .filter(|(_, object)| self.ownership.is_ours() && !object.is_absent());
        let mut folders: Vec<_> = held
            .filter_map(|(key, _)| documents::folder_of(&self.bucket, key))
            .collect();
        folders.sort();
        folders
    }
}

impl Inventory {
    pub fn located(&self) -> Located<'_> {
        let (own, spare) = self.own_buckets();
        let trusted = self
            .our_roles()
            .flat_map(|role| role.summary.providers_for(&self.stack.name));
        let trusted = trusted.filter(|provider| {
            provider.account == self.account && Some(&provider.issuer) != self.lost_issuer()
        });
        let mut located = Located {
            inventory: self,
            stack: &self.stack,
            own,
            second: None,
            distributions: Vec::new(),
            other_distributions: Vec::new(),
            accesses: &self.cloudfront.accesses,
            cloudfront_unknown: None,
            trusted: trusted.map(|provider| provider.issuer.clone()).collect(),
            outside: BTreeMap::new(),
            elsewhere: BTreeMap::new(),
            migration: None,
            problem: None,
        };
        if !self.hints.is_roles_only {
            located.problem = located.follow_marks(spare).err();
        }
        located
    }

    /// Under both possible names, the one that the stack goes by first. One in use beats the one
    /// that is asked for.
    fn own_buckets(&self) -> (OwnBucket<'_>, OwnBucket<'_>) {
        let global = OwnBucket::of(self, self.stack.bucket());
        let regional = OwnBucket::of(self, self.stack.regional_bucket(&self.account));
        let recorded = self
            .state
            .resources
            .provider
            .as_ref()
            .map(|provider| &provider.issuer);
        let is_asked_for = self.hints.host.is_regional
            || recorded == Some(&regional.bucket.folder("").s3_issuer());
        let use_of = |own: &OwnBucket<'_>| (!own.folders().is_empty(), own.ownership.is_ours());
        if (use_of(&regional), is_asked_for) > (use_of(&global), false) {
            (regional, global)
        } else {
            (global, regional)
        }
    }
}

impl<'a> Located<'a> {
    fn follow_marks(&mut self, spare: OwnBucket<'a>) -> Result<()> {
        let is_moving =
            self.inventory.hints.target.is_some() || !self.migration_marks()?.is_empty();
        let is_tagged = spare
            .tags()
            .is_some_and(|tags| tags::is_ours(tags, &self.stack.name));
        self.second = (is_moving || is_tagged).then_some(spare);
        self.sort_distributions();
        self.outside = self.outside_hosts()?;
        self.elsewhere = self.documents_elsewhere()?;
        self.migration = self.marked_migration()?;
        self.notice_other_region();
        Ok(())
    }

    fn sort_distributions(&mut self) {
        let cloudfront = &self.inventory.cloudfront;
        let name = &self.stack.name;
        let buckets: Vec<_> = self.own_buckets().map(|own| own.bucket.clone()).collect();
        let mut unknown = cloudfront.distributions_unseen.clone();
        for live in &cloudfront.distributions {
            let verdicts: Result<Vec<_>, _> = buckets
                .iter()
                .map(|bucket| live.is_ours(name, bucket))
                .collect();
            match verdicts {
                Ok(verdicts) if verdicts.contains(&true) => self.distributions.push(live),
                Ok(_) if buckets.iter().any(|bucket| live.reads(bucket)) => {
                    self.other_distributions.push(live)
                }
                Err(read) if buckets.iter().any(|bucket| live.concerns(name, bucket)) => {
                    unknown = unknown.or(Some(read))
                }
                _ => {}
            }
        }
        self.cloudfront_unknown = unknown.or(cloudfront.accesses_unseen.clone());
    }

    /// An account-regional name has the region in it, so S3 cannot say that the bucket is in
    /// another one.
    fn notice_other_region(&mut self) {
        let issuers = self
            .tagged_providers()
            .map(|(issuer, _)| issuer.without_scheme());
        let origins = self
            .distributions
            .iter()
            .flat_map(|ours| &ours.origins)
            .map(String::as_str);
        let mut buckets = issuers
            .chain(origins)
            .filter_map(S3Url::parse)
            .map(|url| url.bucket);
        let Some((bucket, (name, Some(region)))) =
            buckets.find_map(|it| Some((it, StackName::of_bucket(it)?)))
        else {
            return;
        };
        if !self.own.ownership.is_ours()
            && name == self.stack.name
            && bucket != self.own.bucket.name
        {
            let ownership = if region == self.stack.region {
                Ownership::Absent
            } else {
                Ownership::InOtherRegion(region)
            };
            let bucket = BucketRef {
                name: bucket.into(),
                ..self.own.bucket.clone()
            };
            self.own = OwnBucket {
                ownership,
                ..OwnBucket::of(self.inventory, bucket)
            };
        }
    }

    pub fn own_buckets(&self) -> impl Iterator<Item = &OwnBucket<'a>> {
        [&self.own].into_iter().chain(&self.second)
    }

    /// The one that `is_it` picks, or else the usual one.
    fn own_bucket_where(&self, is_it: impl Fn(&BucketRef) -> bool) -> &OwnBucket<'a> {
        self.own_buckets()
            .find(|own| is_it(&own.bucket))
            .unwrap_or(&self.own)
    }

    pub fn provider(&self, issuer: &Issuer) -> &'a Fact<LiveProvider> {
        self.inventory.provider(issuer)
    }

    /// Those with the stack's owner tag.
    pub fn tagged_providers(
        &self,
    ) -> impl Iterator<Item = (&'a Issuer, &'a LiveProvider)> + use<'a> {
        let name = &self.stack.name;
        self.inventory
            .seen_providers()
            .filter(move |(_, live)| tags::is_ours(&live.tags, name))
    }

    /// Those that were seen for these issuers, and a lost issuer's as it was.
    pub fn providers_for(
        &self,
        issuers: Vec<Issuer>,
    ) -> impl Iterator<Item = &'a LiveProvider> + use<'a> {
        let seen = self
            .inventory
            .seen_providers()
            .filter(move |(issuer, _)| issuers.contains(issuer));
        let lost = self.inventory.hints.lost.iter().map(|lost| &lost.provider);
        seen.map(|(_, live)| live).chain(lost)
    }

    /// Those of its providers, with a lost issuer's first.
    pub fn provider_tags(&self) -> impl Iterator<Item = &'a Tags> + use<'a> {
        let of_lost = self
            .inventory
            .hints
            .lost
            .iter()
            .map(|lost| &lost.provider.tags);
        of_lost.chain(self.tagged_providers().map(|(_, live)| &live.tags))
    }

    pub fn has_mark(&self, key: &str) -> bool {
        self.own
            .tags()
            .into_iter()
            .chain(self.provider_tags())
            .any(|tags| tags::value(tags, key).is_some())
    }

    /// Those of the stack's own buckets that hold a discovery document.
    pub fn folders(&self) -> impl Iterator<Item = Folder> {
        self.own_buckets().flat_map(OwnBucket::folders)
    }

    pub fn own_bucket(&self, bucket: &BucketRef) -> &OwnBucket<'a> {
        self.own_bucket_where(|it| it.name == bucket.name)
    }

    pub fn own_bucket_in(&self, is_regional: bool) -> &BucketRef {
        &self
            .own_bucket_where(|it| it.is_account_regional() == is_regional)
            .bucket
    }

    fn folder_behind(&self, live: &LiveDistribution, issuer: &Issuer) -> Option<Folder> {
        live.folder_for(issuer, &self.own_bucket_where(|it| live.reads(it)).bucket)
    }

    /// What a distribution is made for, if no provider says so.
    pub fn issuer_of(&self, ours: &LiveDistribution) -> Issuer {
        let named = self
            .named_in(&self.own.bucket.folder(""))
            .filter(|named| ours.answers_for(named));
        named
            .or(ours.aliases.first().map(Issuer::at))
            .unwrap_or_else(|| ours.issuer())
    }

    /// `None` for an issuer that nothing ties to this stack.
    pub fn host_of(&self, issuer: &Issuer) -> Option<Host> {
        if let Some(host) = self.outside.get(issuer) {
            return Some(host.clone());
        }
        if let Some(url) = S3Url::parse(issuer.without_scheme())
            && let Some(OwnBucket { bucket, .. }) =
                self.own_buckets().find(|own| own.bucket.name == url.bucket)
        {
            let region = url.region.unwrap_or(bucket.region.clone());
            return Some(Host::S3(
                BucketRef {
                    region,
                    ..bucket.clone()
                }
                .folder(url.path),
            ));
        }
        if let Some(ours) = self.distribution_of(issuer) {
            return Some(Host::CloudFront {
                folder: self.folder_behind(ours, issuer)?,
                access: self.access_kind(Some(ours)),
            });
        }
        if let Some(folder) = self
            .other_distributions
            .iter()
            .find_map(|other| self.folder_behind(other, issuer))
        {
            return Some(Host::Cdn(folder));
        }
        let folder = self
            .folders()
            .find(|folder| self.named_in(folder).as_ref() == Some(issuer))?;
        // A domain that serves although the account has no such distribution is another account's.
        let is_anothers = self.cloudfront_unknown.is_none() && self.is_seen_serving(issuer);
        Some(
            if issuer.is_cloudfront() && ["", ASIDE].contains(&&*folder.path) && !is_anothers {
                Host::CloudFront {
                    folder,
                    access: self.access_kind(None),
                }
            } else {
                Host::Cdn(folder)
            },
        )
    }

    pub fn distribution_of(&self, issuer: &Issuer) -> Option<&'a LiveDistribution> {
        self.distributions
            .iter()
            .copied()
            .find(|ours| ours.answers_for(issuer))
    }

    /// Whether the issuer was served by the stack's own distribution, and that is known to be gone.
    pub fn has_lost_distribution(&self, issuer: &Issuer) -> bool {
        let was_ours = match self.host_of(issuer) {
            Some(host) => host.access().is_some(),
            None => issuer.is_cloudfront() && self.is_tagged(issuer),
        };

        let is_listed = self
            .inventory
            .cloudfront
            .distributions
            .iter()
            .any(|live| live.answers_for(issuer));
        was_ours
            && !is_listed
            && !self.is_seen_serving(issuer)
            && self.inventory.cloudfront.distributions_unseen.is_none()
    }

    /// Whether nothing can bring the issuer back: no call chooses a distribution's domain.
    pub fn is_lost(&self, issuer: &Issuer) -> bool {
        issuer.is_cloudfront() && self.has_lost_distribution(issuer)
    }

    pub fn is_seen_serving(&self, issuer: &Issuer) -> bool {
        matches!(
            self.inventory.served.get(&format!("{issuer}/{DISCOVERY}")),
            Some(Fetched::Body(_))
        )
    }

    /// The kind in use, else the kind that was begun, else the region's default.
    pub fn access_kind(&self, ours: Option<&LiveDistribution>) -> AccessKind {
        let made = ours
            .and_then(|ours| ours.access.as_ref())
            .or(self.accesses.first())
            .map(|access| access.kind);
        let has_identities =
            self.own.bucket.region.has_origin_identities() && !self.has_mark(mark::CONTROL.0);
        made.unwrap_or(if has_identities {
            AccessKind::Identity
        } else {
            AccessKind::Control
        })
    }

    pub fn has_private_parts(&self) -> bool {
        !self.distributions.is_empty()
            || !self.accesses.is_empty()
            || self
                .named_in(&self.own.bucket.folder(""))
                .is_some_and(|issuer| issuer.is_cloudfront())
            || self.has_mark(mark::CONTROL.0)
    }

    /// Whether the issuer's provider has the stack's owner tag.
    pub fn is_tagged(&self, issuer: &Issuer) -> bool {
        self.provider(issuer)
            .shows(|live| tags::is_ours(&live.tags, &self.stack.name))
    }

    /// Why a run cannot use this host's bucket.
    pub fn obstacle(&self, host: Option<&Host>) -> Option<Error> {
        match host.filter(|host| !host.is_own()) {
            Some(host) => self.shared_obstacle(host.folder()?),
            None => {
                let own =
                    self.own_bucket(host.and_then(Host::own_bucket).unwrap_or(&self.own.bucket));
                let is_in_it = |issuer: &&Issuer| {
                    self.host_of(issuer)
                        .is_some_and(|it| it.own_bucket() == Some(&own.bucket))
                };
                let trusted = self
                    .inventory
                    .providers
                    .keys()
                    .filter(is_in_it)
                    .find(|issuer| self.provider(issuer).is_present());
                match trusted.filter(|_| own.ownership.is_another_accounts()) {
                    Some(issuer) => Some(
                        Refusal::NotOurs
                            .because(format!(
                                "the bucket {} belongs to another account, \
                                 whose owner can assume every role that trusts {issuer}",
                                own.bucket.name
                            ))
                            .hint(
                                "unless a policy only denies you s3:ListBucket on it, \
                                 cut that trust at once. `credstrap recover --kubeconfig` does, \
                                 and makes another issuer; without the cluster, `credstrap audit` prints the \
                                 command",
                            ),
                    ),
                    None => own.ownership.obstacle(&own.bucket),
                }
            }
        }
    }
}
