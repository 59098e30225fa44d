//! What is said of a stack as a whole: its parts, its tags, its age and its use.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Host, Located, Location, OwnBucket};
use crate::model::added::Added;
use crate::model::documents::KEYS;
use crate::model::inventory::{Fetched, Ownership};
use crate::model::names::{BucketRef, Folder, Issuer, Region};
use crate::model::release::ReleaseVersion;
use crate::model::tags::{self, Tags, mark};
use crate::model::{Fact, FailedRead};

/// What a working stack has. The names are a public format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, Serialize)]
#[serde(into = "String")]
pub enum Part {
    #[strum(serialize = "bucket")]
    Bucket,
    #[strum(serialize = "bucket policy")]
    BucketPolicy,
    #[strum(serialize = "distribution")]
    Distribution,
    #[strum(serialize = "discovery document")]
    Discovery,
    #[strum(serialize = "key set")]
    KeySet,
    #[strum(serialize = "identity provider")]
    Provider,
    #[strum(serialize = "roles")]
    Roles,
}

impl From<Part> for String {
    fn from(part: Part) -> Self {
        part.to_string()
    }
}

impl<'a> Located<'a> {
    /// The one in service, or else the one that it had or was to have.
    pub fn issuer(&self) -> Option<Issuer> {
        let at_location = self
            .location()
            .and_then(|location| location.issuer.or(self.named_at(&location.host)));
        self.in_service()
            .cloned()
            .or(at_location)
            .or(self.trusted.first().cloned())
    }

    /// Whether it is more than roles for someone else's issuer.
    pub fn has_own_issuer(&self) -> bool {
        self.location().is_some() || self.issuer().is_some_and(|issuer| self.is_tagged(&issuer))
    }

    /// The region of its own bucket, if that is not the one in which it was looked for.
    pub fn other_region(&self) -> Option<Region> {
        let region = match &self.own.ownership {
            Ownership::InOtherRegion(region) => region.clone(),
            // The issuer's URL still names it when the bucket is gone.
            _ => self.location()?.host.own_bucket()?.region.clone(),
        };
        (region != self.stack.region).then_some(region)
    }

    pub fn has_any_part(&self) -> bool {
        self.has_own_issuer() || self.inventory.our_roles().next().is_some()
    }

    /// The parts that this stack is not seen to have.
    pub fn missing(&self) -> Vec<Part> {
        let issuer = self.issuer();
        let location = self.location();
        let host = location.as_ref().map(|location| &location.host);
        let is_enabled = issuer
            .as_ref()
            .and_then(|it| self.distribution_of(it))
            .is_some_and(|live| live.enabled);
        // Buckets from before April 2023 have no policy, and serve by their objects' ACLs.
        let keys = issuer
            .as_ref()
            .and_then(|issuer| self.inventory.served.get(&format!("{issuer}/{KEYS}")));
        let needs_no_policy =
            matches!(keys, Some(Fetched::Body(_))) || host.is_some_and(|host| !host.is_managed());
        let mut parts = Vec::new();
        if self.has_own_issuer() {
            parts.extend([
                (
                    Part::Bucket,
                    self.own.ownership.is_ours() || host.is_some_and(|host| !host.is_own()),
                ),
                (
                    Part::BucketPolicy,
                    self.own.ownership.is_ours() && !self.own.live.policy.is_absent()
                        || needs_no_policy,
                ),
                (
                    Part::Distribution,
                    is_enabled || host.is_some_and(|host| host.access().is_none()),
                ),
                (
                    Part::Discovery,
                    issuer.is_some() && host.and_then(|host| self.named_at(host)) == issuer,
                ),
                (
                    Part::KeySet,
                    host.is_some_and(|host| !self.published(host).kids().is_empty()),
                ),
            ]);
        }
        parts.push((
            Part::Provider,
            issuer
                .as_ref()
                .is_some_and(|issuer| !self.provider(issuer).is_absent()),
        ));
        parts.push((
            Part::Roles,
            issuer
                .as_ref()
                .is_some_and(|issuer| self.is_trusted_by_anyone(issuer))
                || !self.marked_accounts().is_empty(),
        ));
        parts
            .into_iter()
            .filter(|(_, is_there)| !is_there)
            .map(|(part, _)| part)
            .collect()
    }

    /// An issuer with no role here, whose documents are in place or out of sight.
    pub fn may_serve_another_account(&self) -> bool {
        let missing = self.missing();
        // This host may have no route to a bucket that serves by its ACLs.
        let works = missing
            .iter()
            .all(|part| [Part::Roles, Part::Provider, Part::BucketPolicy].contains(part));
        let is_elsewhere = |location: Location| matches!(location.host, Host::Elsewhere(_));
        missing.contains(&Part::Roles)
            && self
                .location()
                .is_some_and(|location| works || is_elsewhere(location))
    }

    /// All that hold the documents of any of its issuers.
    pub fn folders_in_use(&self) -> BTreeSet<Folder> {
        let of_issuers = self
            .known_issuers()
            .own()
            .into_iter()
            .filter_map(|issuer| self.host_of(&issuer));
        of_issuers
            .chain(self.location().map(|location| location.host))
            .filter_map(|host| host.folder().cloned())
            .collect()
    }

    /// The stack's own bucket, if that is the one of this name behind this issuer.
    pub fn own_bucket_behind(&self, issuer: &Issuer, bucket: &BucketRef) -> Option<&OwnBucket<'a>> {
        self.own_buckets()
            .find(|own| own.bucket.name == bucket.name && !self.outside.contains_key(issuer))
    }

    /// Whether finding the stack has shown that someone has that bucket. A run that is given its
    /// provider has not looked.
    pub fn has_seen_bucket_of(&self, issuer: &Issuer, bucket: &BucketRef) -> bool {
        let ownership = self
            .own_bucket_behind(issuer, bucket)
            .map(|own| &own.ownership);
        !matches!(
            ownership,
            None | Some(Ownership::Absent | Ownership::Unknown(FailedRead::NotAsked))
        )
    }

    /// Whatever of the stack could not be read.
    pub fn failed_reads(&self) -> Vec<FailedRead> {
        let mut reads: Vec<&FailedRead> = Vec::new();
        for own in self.own_buckets() {
            if let Ownership::Unknown(read) = &own.ownership {
                reads.push(read);
            }
            reads.extend(own.live.policy.unknown());
        }
        let buckets = self.inventory.buckets.values();
        reads.extend(
            buckets
                .flat_map(|bucket| bucket.objects.values())
                .filter_map(Fact::unknown),
        );
        let issuers = self
            .inventory
            .providers
            .keys()
            .filter(|it| self.owns(it) || self.trusted.contains(*it));
        reads.extend(issuers.filter_map(|issuer| self.provider(issuer).unknown()));
        reads.extend(
            self.shared_folders()
                .iter()
                .filter_map(|folder| self.listing_of(folder).unknown()),
        );
        reads.extend(
            self.cloudfront_unknown
                .as_ref()
                .filter(|_| self.has_private_parts()),
        );
        reads.extend(self.inventory.roles.values().filter_map(Fact::unknown));
        reads.extend(
            self.inventory
                .guest_accounts
                .values()
                .filter_map(|guest_account| guest_account.guest.unknown()),
        );
        let of_guests = self
            .inventory
            .guests()
            .flat_map(|guest| guest.located().failed_reads());
        reads
            .into_iter()
            .filter(|read| read.was_tried())
            .cloned()
            .chain(of_guests)
            .collect()
    }

    /// The tags of each resource that was seen to have the owner tag, but for the documents.
    pub fn tag_sets(&self) -> impl Iterator<Item = &'a Tags> {
        self.provider_tags()
            .chain(self.own.tags())
            .chain(
                self.distributions
                    .iter()
                    .filter_map(|distribution| match &distribution.tags {
                        Fact::Present(tags) => Some(tags),
                        Fact::Absent | Fact::Unknown(_) => None,
                    }),
            )
            .chain(self.inventory.our_roles().map(|role| &role.tags))
            .filter(|tags| tags::is_ours(tags, &self.stack.name))
    }

    /// The same without the roles that the stack has inherited, whose tags and marks were another
    /// stack's settings.
    fn native_tag_sets(&self) -> impl Iterator<Item = &'a Tags> {
        let inherited = self
            .inventory
            .our_roles()
            .filter(|role| role.inherited().is_some());
        let inherited: Vec<_> = inherited.map(|role| &role.tags).collect();
        self.tag_sets()
            .filter(move |tags| !inherited.iter().any(|other| std::ptr::eq(*other, *tags)))
    }

    /// What the marks say that credstrap added, anywhere in the stack.
    pub fn added(&self) -> Added {
        self.native_tag_sets()
            .map(Added::read)
            .fold(Added::default(), Added::and)
    }

    /// The release that its roles were last made for. During a migration either provider may say.
    pub fn release(&self) -> Option<ReleaseVersion> {
        self.provider_tags()
            .filter_map(|tags| tags::value(tags, mark::RELEASE)?.parse().ok())
            .max()
    }

    /// Whether Terraform manages it.
    pub fn is_exported(&self) -> bool {
        self.tag_sets().any(tags::is_exported)
    }

    /// The mark is on the provider and on the roles, and any one of them protects the stack. So
    /// the answer is no only if all of them were read.
    pub fn is_protected(&self) -> Result<bool, FailedRead> {
        if self
            .tag_sets()
            .any(|tags| tags::value(tags, mark::PROTECT).is_some())
        {
            return Ok(true);
        }
        let unread = self
            .doubts()
            .unread_provider()
            .or(self.doubts().unread_search())
            .or(self.doubts().unread_roles());
        unread.map_or(Ok(false), |read| Err(read.clone()))
    }

    /// A tag that is on everything came from `--tag`; one that is only here or there is someone
    /// else's.
    pub fn common_tags(&self) -> Tags {
        let is_common = |(key, value): &(String, String)| {
            !tags::is_reserved(key)
                && self
                    .native_tag_sets()
                    .all(|tags| tags.get(key) == Some(value))
        };
        self.native_tag_sets()
            .next()
            .cloned()
            .into_iter()
            .flatten()
            .filter(is_common)
            .collect()
    }
}
