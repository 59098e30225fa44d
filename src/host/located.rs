//! What AWS holds of a stack's issuer, and what that means.

use std::collections::{BTreeMap, BTreeSet};

use super::{Host, Location, Migration};
use crate::aws::AwsError;
use crate::model::documents::{self, DISCOVERY, KEYS, RETIRED_KEYS};
use crate::model::error::{Error, Result};
use crate::model::inventory::{LiveDistribution, LiveProvider, Object};
use crate::model::keys::Jwks;
use crate::model::names::{AccessKind, AccessRef, BucketPath, BucketRef, Folder, Issuer, S3Url, Stack};
use crate::model::policy::Policy;
use crate::model::tags::{self, Tags, mark};
use crate::model::{Fact, FailedRead};
use crate::resource::bucket::Ownership;

pub struct Located {
    pub stack: Stack,
    /// The bucket of the stack's name, whether it exists or not.
    pub bucket: BucketRef,
    pub ownership: Ownership,
    pub policy: Fact<Policy>,
    pub documents: BTreeMap<(Folder, &'static str), Fact<Object>>,
    pub distributions: Vec<LiveDistribution>,
    /// Other people's that read the bucket.
    pub other_distributions: Vec<LiveDistribution>,
    pub accesses: Vec<AccessRef>,
    /// Why CloudFront may hold more than was found.
    pub cloudfront_unknown: Option<Box<AwsError>>,
    /// For every issuer that something pointed to.
    pub providers: BTreeMap<Issuer, Fact<LiveProvider>>,
    pub trust: Trust,
    /// The hosts that the stack's providers name outside its own bucket.
    pub outside: BTreeMap<Issuer, Host>,
    /// The folders in other people's buckets that were looked at, and why one could not be.
    pub shared: BTreeMap<BucketPath, (Folder, Option<Box<AwsError>>)>,
    /// The documents of [`Host::Elsewhere`].
    pub elsewhere: BTreeMap<(Issuer, &'static str), Fact<Object>>,
    /// What there is under the bucket's other possible name.
    pub(super) spare: Option<Box<Located>>,
    /// That bucket counts as the stack's too, as when the issuer moves from one to the other.
    pub(super) has_both: bool,
    pub migration: Option<Migration>,
}

#[derive(Clone, Copy)]
pub struct OwnBucket<'a> {
    pub bucket: &'a BucketRef,
    pub ownership: &'a Ownership,
    pub policy: &'a Fact<Policy>,
}

/// The issuers that roles of this account trust.
#[derive(Clone, Default)]
pub struct Trust {
    /// The stack's own roles.
    pub by_ours: BTreeSet<Issuer>,
    pub by_each_of_ours: Vec<BTreeSet<Issuer>>,
    pub by_anyone: BTreeSet<Issuer>,
}

impl Trust {
    /// Whether one of the stack's roles does not trust this issuer.
    pub(super) fn is_partly_lost(&self, issuer: &Issuer) -> bool {
        self.by_each_of_ours.iter().any(|own| !own.contains(issuer))
    }
}

impl Located {
    /// In an empty account.
    pub fn nothing(stack: &Stack) -> Self {
        Self {
            stack: stack.clone(),
            bucket: stack.bucket(),
            ownership: Ownership::Absent,
            policy: Fact::Absent,
            documents: BTreeMap::new(),
            distributions: Vec::new(),
            other_distributions: Vec::new(),
            accesses: Vec::new(),
            cloudfront_unknown: None,
            providers: BTreeMap::new(),
            trust: Trust::default(),
            outside: BTreeMap::new(),
            shared: BTreeMap::new(),
            elsewhere: BTreeMap::new(),
            spare: None,
            has_both: false,
            migration: None,
        }
    }

    pub fn own_buckets(&self) -> impl Iterator<Item = OwnBucket<'_>> {
        let all = [self].into_iter().chain(self.spare.as_deref().filter(|_| self.has_both));
        all.map(|it| OwnBucket { bucket: &it.bucket, ownership: &it.ownership, policy: &it.policy })
    }

    /// The one that `is_it` picks, or else the usual one.
    fn own_bucket_where(&self, is_it: impl Fn(&BucketRef) -> bool) -> OwnBucket<'_> {
        let usual = OwnBucket { bucket: &self.bucket, ownership: &self.ownership, policy: &self.policy };
        self.own_buckets().find(|own| is_it(own.bucket)).unwrap_or(usual)
    }

    pub fn own_bucket(&self, bucket: &BucketRef) -> OwnBucket<'_> {
        self.own_bucket_where(|it| it.name == bucket.name)
    }

    pub(super) fn own_bucket_in(&self, is_regional: bool) -> &BucketRef {
        self.own_bucket_where(|it| it.is_account_regional() == is_regional).bucket
    }

    fn folder_behind(&self, live: &LiveDistribution, issuer: &Issuer) -> Option<Folder> {
        live.folder_for(issuer, self.own_bucket_where(|it| live.reads(it)).bucket)
    }

    /// Whether anything shows the way to the stack's provider, short of reading them all.
    pub fn has_lead(&self) -> bool {
        self.in_service().is_some() || !self.distributions.is_empty() || self.folders().count() > 0
    }

    /// The issuer in service, and a migration's other one if that has its provider.
    pub fn issuers(&self) -> Vec<Issuer> {
        let other = self.migration.as_ref().map(|it| it.sides(false).1).filter(|it| it.is_registered);
        self.in_service().cloned().into_iter().chain(other.and_then(|it| it.location.issuer.clone())).collect()
    }

    /// Whether the issuer is the stack's own, and not one that its roles only use.
    pub fn owns(&self, issuer: &Issuer) -> bool {
        self.is_tagged(issuer) || self.host_of(issuer).is_some()
    }

    /// Those in service, and any other that is the stack's own.
    pub fn all_issuers(&self) -> Vec<Issuer> {
        let own = self.providers.keys().filter(|issuer| self.owns(issuer)).cloned();
        own.chain(self.issuers()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whatever of the issuer could not be read.
    pub fn denials(&self) -> Vec<FailedRead> {
        let ownerships = self
            .own_buckets()
            .filter_map(|own| if let Ownership::Unknown(it) = own.ownership { Some(it) } else { None });
        let is_concerned = |issuer: &Issuer| self.owns(issuer) || self.trust.by_ours.contains(issuer);
        let providers =
            self.providers.iter().filter(|(issuer, _)| is_concerned(issuer)).filter_map(|(_, it)| it.denial());
        let shared =
            self.shared.values().filter_map(|(_, error)| error.as_ref()).filter(|error| !error.is("NoSuchBucket"));
        let calls = shared.chain(self.cloudfront_unknown.as_ref().filter(|_| self.has_private_parts()));
        ownerships
            .chain(self.own_buckets().filter_map(|own| own.policy.denial()))
            .chain(self.documents.values().filter_map(Fact::denial))
            .chain(providers)
            .cloned()
            .chain(calls.map(|error| error.denial()))
            .collect()
    }

    /// The issuer that logins go through. The roles' trust decides, and no leftover outvotes it. With no
    /// role to go by, a provider that leads to the stack does.
    pub fn in_service(&self) -> Option<&Issuer> {
        if let Some(migration) = &self.migration {
            return migration.sides(false).0.location.issuer.as_ref();
        }
        let counts = |issuer: &&Issuer| match self.provider(issuer) {
            Fact::Absent => false,
            _ if self.trust.by_ours.contains(*issuer) => true,
            fact => fact.present().is_some() && (self.host_of(issuer).is_some() || self.is_tagged(issuer)),
        };
        let rank = |issuer: &&Issuer| {
            let (host, is_ours) = (self.host_of(issuer), self.trust.by_ours.contains(*issuer));
            let is_named = host.as_ref().is_some_and(|host| self.named_at(host).as_ref() == Some(*issuer));
            let has_distribution = self.distribution_of(issuer).is_some();
            (
                is_ours,
                is_ours && is_named,
                self.trust.by_anyone.contains(*issuer),
                has_distribution,
                is_named,
                host.is_some(),
            )
        };
        self.providers.keys().filter(counts).max_by_key(rank)
    }

    /// Where the stack's issuer lives, or has begun to. `None` if its roles trust one that is not its own.
    pub fn location(&self) -> Option<Location> {
        let at = |issuer: &Issuer| Some(Location { issuer: Some(issuer.clone()), host: self.host_of(issuer)? });
        if let Some(issuer) = self.in_service() {
            return at(issuer);
        }
        let root = self.bucket.folder("");
        let can_come_back = |issuer: &&Issuer| **issuer == root.s3_issuer() || self.distribution_of(issuer).is_some();
        let trusted = self.trust.by_ours.iter().find(can_come_back).cloned();
        if let Some(issuer) = trusted.or(self.distributions.first().map(|ours| self.issuer_of(ours))) {
            return at(&issuer);
        }
        if self.has_private_parts() {
            return Some(Location {
                issuer: None,
                host: Host::CloudFront { folder: root, access: self.access_kind(None) },
            });
        }
        at(&root.s3_issuer()).filter(|_| self.ownership.is_ours())
    }

    /// What a distribution is made for, if no provider says so.
    pub(super) fn issuer_of(&self, ours: &LiveDistribution) -> Issuer {
        let named = self.named_in(&self.bucket.folder("")).filter(|named| ours.answers_for(named));
        named.or(ours.aliases.first().map(Issuer::at)).unwrap_or_else(|| ours.issuer())
    }

    /// `None` for an issuer that nothing ties to this stack.
    pub fn host_of(&self, issuer: &Issuer) -> Option<Host> {
        if let Some(host) = self.outside.get(issuer) {
            return Some(host.clone());
        }
        if let Some(url) = S3Url::parse(issuer.without_scheme())
            && let Some(OwnBucket { bucket, .. }) = self.own_buckets().find(|own| own.bucket.name == url.bucket)
        {
            let region = url.region.unwrap_or(bucket.region.clone());
            return Some(Host::S3(BucketRef { region, ..bucket.clone() }.folder(url.path)));
        }
        if let Some(ours) = self.distribution_of(issuer) {
            return Some(Host::CloudFront {
                folder: self.folder_behind(ours, issuer)?,
                access: self.access_kind(Some(ours)),
            });
        }
        if let Some(folder) = self.other_distributions.iter().find_map(|other| self.folder_behind(other, issuer)) {
            return Some(Host::Cdn(folder));
        }
        let folder = self.folders().find(|folder| self.named_in(folder).as_ref() == Some(issuer))?.clone();
        Some(if issuer.is_cloudfront() && folder.path.is_empty() {
            Host::CloudFront { folder, access: self.access_kind(None) }
        } else {
            Host::Cdn(folder)
        })
    }

    pub fn distribution_of(&self, issuer: &Issuer) -> Option<&LiveDistribution> {
        self.distributions.iter().find(|ours| ours.answers_for(issuer))
    }

    /// The kind in use, else the kind that was begun, else the region's default.
    pub(super) fn access_kind(&self, ours: Option<&LiveDistribution>) -> AccessKind {
        let made = ours.and_then(|ours| ours.access.as_ref()).or(self.accesses.first()).map(|access| access.kind);
        let has_identities = self.bucket.region.has_origin_identities() && !self.has_mark(mark::CONTROL.0);
        made.unwrap_or(if has_identities { AccessKind::Identity } else { AccessKind::Control })
    }

    pub fn has_private_parts(&self) -> bool {
        !self.distributions.is_empty()
            || !self.accesses.is_empty()
            || self.named_in(&self.bucket.folder("")).is_some_and(|issuer| issuer.is_cloudfront())
            || self.has_mark(mark::CONTROL.0)
    }

    pub fn provider(&self, issuer: &Issuer) -> &Fact<LiveProvider> {
        self.providers.get(issuer).unwrap_or(&Fact::Absent)
    }

    /// Whether the issuer's provider has the stack's owner tag.
    pub fn is_tagged(&self, issuer: &Issuer) -> bool {
        self.provider(issuer).present().is_some_and(|live| tags::is_ours(&live.tags, &self.stack.name))
    }

    pub fn has_mark(&self, key: &str) -> bool {
        self.ownership.tags().into_iter().chain(self.provider_tags()).any(|tags| tags::value(tags, key).is_some())
    }

    /// Those of the providers with the stack's owner tag.
    pub fn provider_tags(&self) -> impl Iterator<Item = &Tags> {
        let ours = self.providers.iter().filter(|(issuer, _)| self.is_tagged(issuer));
        ours.filter_map(|(_, fact)| Some(&fact.present()?.tags))
    }

    /// Those of the stack's own bucket that hold a discovery document.
    pub fn folders(&self) -> impl Iterator<Item = &Folder> {
        let discoveries = self.documents.iter().filter(|((_, name), fact)| *name == DISCOVERY && !fact.is_absent());
        discoveries.map(|((folder, _), _)| folder).filter(|folder| folder.bucket.is_own)
    }

    pub fn document(&self, folder: &Folder, name: &'static str) -> &Fact<Object> {
        self.documents.get(&(folder.clone(), name)).unwrap_or(&Fact::Absent)
    }

    /// The issuer that a folder's discovery document names.
    pub fn named_in(&self, folder: &Folder) -> Option<Issuer> {
        documents::issuer_in(&self.document(folder, DISCOVERY).present()?.body)
    }

    pub fn document_at(&self, host: &Host, name: &'static str) -> &Fact<Object> {
        match host {
            Host::Elsewhere(issuer) => self.elsewhere.get(&(issuer.clone(), name)).unwrap_or(&Fact::Absent),
            Host::S3(folder) | Host::CloudFront { folder, .. } | Host::Cdn(folder) => self.document(folder, name),
        }
    }

    pub fn named_at(&self, host: &Host) -> Option<Issuer> {
        documents::issuer_in(&self.document_at(host, DISCOVERY).present()?.body)
    }

    /// Why a run cannot use this host's bucket.
    pub fn obstacle(&self, host: Option<&Host>) -> Option<Error> {
        match host.filter(|host| !host.is_own()) {
            Some(host) => self.shared_obstacle(host.folder()?),
            None => {
                let own = self.own_bucket(host.and_then(Host::own_bucket).unwrap_or(&self.bucket));
                let is_in_it =
                    |issuer: &&Issuer| self.host_of(issuer).is_some_and(|it| it.own_bucket() == Some(own.bucket));
                let trusted =
                    self.providers.keys().filter(is_in_it).find(|issuer| self.provider(issuer).present().is_some());
                match trusted.filter(|_| own.ownership.is_another_accounts()) {
    Some(issuer) => Some(Error::refused(format!(
        "the bucket {} belongs to another account, whose owner can assume every role that trusts {issuer}", own.bucket.name
    )).hint("unless a policy only denies you s3:ListBucket on it, cut that trust at once: `credstrap audit` prints the command")),
    None => own.ownership.obstacle(own.bucket),
}
            }
        }
    }

    pub fn published(&self, host: &Host) -> Jwks {
        documents::keys_in(self.document_at(host, KEYS))
    }

    pub fn retired(&self, host: &Host) -> Result<Jwks> {
        documents::retired_in(self.document_at(host, RETIRED_KEYS))
    }

    /// The content of a keys.json that is no key set.
    pub fn damaged_keys(&self, host: &Host) -> Option<&[u8]> {
        Some(&*self.document_at(host, KEYS).present()?.body).filter(|body| Jwks::parse(body).is_none())
    }
}
