//! Distributions and origin accesses, as AWS has them.

use crate::model::names::{AccessKind, AccessRef, BucketRef, Folder, Issuer, StackName};
use crate::model::tags::{self, Owner, Tags};
use crate::model::{Fact, FailedRead};

#[derive(Clone, Debug, Default)]
pub struct LiveDistribution {
    pub id: String,
    pub arn: String,
    pub domain: String,
    pub aliases: Vec<String>,
    pub certificate: Option<String>,
    pub oldest_tls: String,
    pub web_acl: Option<String>,
    /// Only a lookup shows it.
    pub root_object: String,
    pub comment: String,
    pub enabled: bool,
    pub deployed: bool,
    /// Unix time of its last change.
    pub modified: i64,
    /// The host of each origin, the default one first.
    pub origins: Vec<String>,
    /// Of the default origin.
    pub origin_path: String,
    pub access: Option<AccessRef>,
    pub tags: Fact<Tags>,
}

impl LiveDistribution {
    pub fn issuer(&self) -> Issuer {
        Issuer::at(&self.domain)
    }

    /// The folder of `bucket` from which it would serve this issuer, if the issuer's host is one of
    /// its names.
    pub fn folder_for(&self, issuer: &Issuer, bucket: &BucketRef) -> Option<Folder> {
        self.answers_for(issuer).then(|| {
            bucket.folder(&format!(
                "{}/{}",
                self.origin_path,
                issuer.host_and_path().1
            ))
        })
    }

    pub fn answers_for(&self, issuer: &Issuer) -> bool {
        self.aliases
            .iter()
            .chain([&self.domain])
            .any(|name| name == issuer.host_and_path().0)
    }

    pub fn reads(&self, bucket: &BucketRef) -> bool {
        self.origins.iter().any(|host| bucket.has_host(host))
    }

    /// Whether its tags are worth a call.
    pub fn concerns(&self, name: &StackName, bucket: &BucketRef) -> bool {
        self.comment == name.owner_key() || self.reads(bucket)
    }

    pub fn is_ours(&self, name: &StackName, bucket: &BucketRef) -> Result<bool, FailedRead> {
        let owner = self
            .tags
            .known()?
            .map_or(Owner::Nobody, |tags| tags::owner(tags, name));
        Ok(match owner {
            Owner::Nobody => {
                self.comment == name.owner_key()
                    && self.reads(bucket)
                    && self.origin_path.is_empty()
            }
            owner => owner == Owner::Us,
        })
    }
}

pub const OLDEST_TLS: &str = "TLSv1.2_2025";

pub fn is_new_tls(policy: &str) -> bool {
    policy.rsplit('_').next() >= OLDEST_TLS.rsplit('_').next() && policy.contains('_')
}

/// The part of CloudFront that concerns one stack.
#[derive(Clone, Debug)]
pub struct CloudFront {
    /// Those that have its comment, read its bucket, or serve an issuer that it knows of.
    pub distributions: Vec<LiveDistribution>,
    /// Why there may be more of them.
    pub distributions_unseen: Option<FailedRead>,
    /// Its own origin access identities and controls.
    pub accesses: Vec<AccessRef>,
    pub accesses_unseen: Option<FailedRead>,
}

impl CloudFront {
    pub fn empty() -> Self {
        Self {
            distributions: Vec::new(),
            distributions_unseen: None,
            accesses: Vec::new(),
            accesses_unseen: None,
        }
    }

    pub fn unread() -> Self {
        let unseen = Some(FailedRead::NotAsked);
        Self {
            distributions_unseen: unseen.clone(),
            accesses_unseen: unseen,
            ..Self::empty()
        }
    }

    pub fn distribution(&self, id: &str) -> Option<&LiveDistribution> {
        self.distributions.iter().find(|live| live.id == id)
    }

    /// Adds it, or replaces an earlier view of it.
    pub fn put(&mut self, distribution: LiveDistribution) {
        match self
            .distributions
            .iter_mut()
            .find(|live| live.id == distribution.id)
        {
            Some(earlier) => *earlier = distribution,
            None => self.distributions.push(distribution),
        }
    }

    pub fn has_access(&self, kind: AccessKind) -> bool {
        self.accesses.iter().any(|access| access.kind == kind)
    }
}
