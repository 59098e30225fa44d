//! Buckets and objects, as S3 has them.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::documents::DOCUMENTS;
use crate::model::error::Error;
use crate::model::names::{BucketRef, Region, Stack, StackName};
use crate::model::policy::Policy;
use crate::model::refusal::Refusal;
use crate::model::tags::{self, Owner, Tags};
use crate::model::{Fact, FailedRead};

#[derive(Clone, Debug)]
pub struct LiveBucket {
    /// Where S3 says that it is, if it has said so.
    pub region: Option<Region>,
    pub is_another_accounts: bool,
    /// Unix time.
    pub created: Option<i64>,
    /// By folder. Absent if there is no such bucket.
    pub listings: BTreeMap<String, Fact<Listing>>,
    /// The folders that were looked at as someone else's, for documents that the stack keeps there.
    pub shared_folders: BTreeSet<String>,
    /// Absent only if the bucket is.
    pub tags: Fact<Tags>,
    pub policy: Fact<Policy>,
    pub block: Fact<BlockFlags>,
    /// Present if it is on.
    pub versioning: Fact<()>,
    /// The IDs of the rules that are enabled.
    pub lifecycle: Fact<Vec<String>>,
    /// The bucket that takes its access log.
    pub log_target: Fact<String>,
    pub objects: BTreeMap<String, Fact<Object>>,
    /// Of the objects whose content is of no interest.
    pub object_tags: BTreeMap<String, Fact<Tags>>,
}

/// The first page of a folder's objects.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub keys: Vec<String>,
    pub is_cut: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Object {
    pub body: Vec<u8>,
    pub etag: Option<String>,
    /// Unix time.
    pub modified: Option<i64>,
    pub metadata: BTreeMap<String, String>,
    pub cache_control: Option<String>,
    pub tags: Fact<Tags>,
    /// Present if its ACL lets anyone read it.
    pub public_acl: Fact<()>,
}

impl Object {
    /// For how many seconds its header lets a reader keep it.
    pub fn max_age(&self) -> Option<i64> {
        let mut directives = self.cache_control.as_ref()?.split(',');
        directives.find_map(|directive| directive.trim().strip_prefix("max-age=")?.parse().ok())
    }
}

/// A public access block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BlockFlags {
    pub block_public_acls: bool,
    pub ignore_public_acls: bool,
    pub block_public_policy: bool,
    pub restrict_public_buckets: bool,
}

/// Whose the bucket of a stack's name is.
#[derive(Clone, Debug)]
pub enum Ownership {
    Absent,
    Ours,
    InOtherRegion(Region),
    AnotherAccounts,
    AnotherStacks(StackName),
    /// It has no owner tag, and holds this object.
    InOtherUse(String),
    Unknown(FailedRead),
}

impl BlockFlags {
    /// As S3 sets them on a new bucket.
    pub const ALL: Self = Self {
        block_public_acls: true,
        ignore_public_acls: true,
        block_public_policy: true,
        restrict_public_buckets: true,
    };
}

impl LiveBucket {
    pub const UNREAD: Self = Self {
        region: None,
        is_another_accounts: false,
        created: None,
        listings: BTreeMap::new(),
        shared_folders: BTreeSet::new(),
        tags: Fact::NOT_ASKED,
        policy: Fact::NOT_ASKED,
        block: Fact::NOT_ASKED,
        versioning: Fact::NOT_ASKED,
        lifecycle: Fact::NOT_ASKED,
        log_target: Fact::NOT_ASKED,
        objects: BTreeMap::new(),
        object_tags: BTreeMap::new(),
    };

    pub fn missing() -> Self {
        Self {
            listings: [(String::new(), Fact::Absent)].into(),
            tags: Fact::Absent,
            policy: Fact::Absent,
            block: Fact::Absent,
            versioning: Fact::Absent,
            lifecycle: Fact::Absent,
            log_target: Fact::Absent,
            ..Self::UNREAD
        }
    }

    pub fn is_missing(&self) -> bool {
        self.listings.values().any(Fact::is_absent)
    }

    pub fn listing(&self, folder: &str) -> &Fact<Listing> {
        self.listings
            .get(folder)
            .unwrap_or(const { &Fact::NOT_ASKED })
    }

    /// The keys that the first page of the whole bucket's listing showed. [`Self::ownership`] is
    /// unknown without that listing, so nothing is written on an empty answer.
    pub fn listed_keys(&self) -> &[String] {
        match self.listing("") {
            Fact::Present(listing) => &listing.keys,
            Fact::Absent | Fact::Unknown(_) => &[],
        }
    }

    pub fn object(&self, key: &str) -> &Fact<Object> {
        match self.objects.get(key) {
            Some(fact) => fact,
            None if self.is_missing() || self.is_listed_without(key) => &Fact::Absent,
            None => const { &Fact::NOT_ASKED },
        }
    }

    fn is_listed_without(&self, key: &str) -> bool {
        self.listings.iter().any(|(folder, listing)| {
            let is_inside = folder.is_empty() || key.starts_with(&format!("{folder}/"));
            let lacks_it = |listing: &Listing| {
                !listing.is_cut && !listing.keys.iter().any(|listed| listed == key)
            };
            is_inside && listing.shows(lacks_it)
        })
    }

    pub fn ownership(&self, stack: &Stack) -> Ownership {
        let ownership = self.ownership_in_any_region(&stack.name);
        match self
            .region
            .as_ref()
            .filter(|region| **region != stack.region)
        {
            Some(region) if matches!(ownership, Ownership::Ours | Ownership::Unknown(_)) => {
                Ownership::InOtherRegion(region.clone())
            }
            _ => ownership,
        }
    }

    fn ownership_in_any_region(&self, stack: &StackName) -> Ownership {
        let (listing, tags) = match (self.listing(""), &self.tags) {
            _ if self.is_another_accounts => return Ownership::AnotherAccounts,
            (Fact::Absent, _) | (_, Fact::Absent) => return Ownership::Absent,
            (Fact::Unknown(read), _) | (_, Fact::Unknown(read)) => {
                return Ownership::Unknown(read.clone());
            }
            (Fact::Present(listing), Fact::Present(tags)) => (listing, tags),
        };
        let other_object = listing
            .keys
            .iter()
            .find(|key| !DOCUMENTS.contains(&key.as_str()));
        match (tags::owner(tags, stack), other_object) {
            (Owner::Other(other), _) => Ownership::AnotherStacks(other),
            (Owner::Nobody, Some(key)) => Ownership::InOtherUse(key.clone()),
            _ => Ownership::Ours,
        }
    }
}

impl Ownership {
    pub fn is_ours(&self) -> bool {
        matches!(self, Self::Ours)
    }

    pub fn is_another_accounts(&self) -> bool {
        matches!(self, Self::AnotherAccounts)
    }

    /// What follows the bucket's name in a sentence, if it is someone else's.
    pub fn why_not_ours(&self) -> Option<String> {
        match self {
            Self::AnotherAccounts => {
                Some("belongs to another account (or a policy denies s3:ListBucket on it)".into())
            }
            Self::AnotherStacks(other) => Some(format!("is tagged for the stack {other}")),
            Self::InOtherUse(key) => Some(format!(
                "has no owner tag, and holds other objects such as {key}"
            )),
            Self::Absent | Self::Ours | Self::InOtherRegion(_) | Self::Unknown(_) => None,
        }
    }

    /// Why a run cannot use this bucket.
    pub fn obstacle(&self, bucket: &BucketRef) -> Option<Error> {
        let name = &bucket.name;
        match self {
            Self::Unknown(read) => Some(read.into()),
            Self::InOtherRegion(region) => Some(
                Refusal::WrongPlace
                    .because(format!("the bucket {name} is in {region}"))
                    .hint(format!("pass --region {region}")),
            ),
            _ => {
                let reason = self.why_not_ours()?;
                Some(
                    Refusal::NotOurs
                        .because(format!("the bucket {name} {reason}"))
                        .hint("choose another --name"),
                )
            }
        }
    }
}
