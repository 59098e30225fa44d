//! The stack's own bucket: who may read it, and how it is hardened.

use super::issuer_resources::{Hardening, IssuerSpec, Served};
use super::resource::{
    AccessLog, Block, Bucket, BucketPolicy, Distribution, Lifecycle, Principal, Resources,
    Versioning,
};
use super::{Phase, Removal};
use crate::model::documents::{ASIDE, DOCUMENTS};
use crate::model::error::Error;
use crate::model::host::{Located, Migration};
use crate::model::names::{AccessKind, AccessRef, BucketRef, Folder};
use crate::model::refusal::Refusal;
use crate::model::tags::{Tagging, mark};

impl IssuerSpec {
    /// The bucket of `first`, if it is the stack's own, and what reads it. `second` is another
    /// issuer in that bucket.
    pub(super) fn add_bucket(
        &self,
        list: &mut Resources,
        located: &Located<'_>,
        first: Served<'_>,
        second: Option<Served<'_>>,
    ) {
        let (host, distribution) = first;
        let Some(bucket) = host.own_bucket() else {
            return;
        };
        let managed: Vec<_> = [first]
            .into_iter()
            .chain(second)
            .filter(|(host, _)| host.is_managed())
            .collect();
        let has_control = managed
            .iter()
            .any(|(host, _)| host.access() == Some(AccessKind::Control));
        list.add(Bucket {
            bucket: bucket.clone(),
            stack: located.stack.name.clone(),
            tagging: self.bucket_tagging(has_control),
        });

        let mut readers = managed
            .iter()
            .map(|(_, distribution)| reader(located, *distribution));
        let Some(principal) = readers.next() else {
            return;
        };
        list.add(block(located, bucket, &managed));
        if let Some(distribution) = distribution {
            self.add_distribution(list, located, distribution);
        }

        // During a migration an identity is the other issuer's, or goes at the end.
        let old = if has_control && self.migration.is_none() {
            OldIdentity::of(located)
        } else {
            OldIdentity::default()
        };
        list.add(BucketPolicy {
            bucket: bucket.clone(),
            principal,
            second: readers.next(),
            leaving: old.id,
            folders: self.folders(bucket, &managed),
            may_hold_private_objects: may_hold_private_objects(located, bucket),
            demands_tls: self.hardening.is_on,
            is_in_service: located.in_service().is_some(),
            must_change: self.moves_within_the_bucket(),
            veto: policy_veto(located, bucket).or(old.doubt),
        });
        self.add_hardening(list, bucket, old.removal);
    }

    /// The run that ends a migration takes away the mark of a control that has gone.
    fn bucket_tagging(&self, has_control: bool) -> Tagging {
        let (key, value) = mark::CONTROL;
        let tagging = Tagging {
            notes: self.account_marks.clone(),
            ..self.marked()
        };
        if has_control || self.is_migrating && self.migration.is_none() {
            tagging.marked(key, has_control.then_some(value))
        } else {
            tagging
        }
    }

    fn moves_within_the_bucket(&self) -> bool {
        let shares_it =
            |it: &Migration| it.old.location.host.own_bucket() == it.new.location.host.own_bucket();
        self.is_migrating && self.migration.as_ref().is_some_and(shares_it)
    }

    /// During a migration, a distribution's documents move between the root and the folder aside.
    fn folders(&self, bucket: &BucketRef, managed: &[Served<'_>]) -> Vec<Folder> {
        let mut folders: Vec<_> = managed
            .iter()
            .filter_map(|(host, _)| host.folder().cloned())
            .collect();
        if self.migration.is_some() {
            folders.extend(["", ASIDE].map(|path| bucket.folder(path)));
        }
        folders
    }

    fn add_hardening(
        &self,
        list: &mut Resources,
        bucket: &BucketRef,
        old_identity: Option<Removal>,
    ) {
        let Hardening {
            is_on,
            access_log,
            replaces_identity,
            ..
        } = &self.hardening;
        if *is_on {
            list.add(Versioning(bucket.clone()));
            list.add(Lifecycle(bucket.clone()));
        }
        if let Some(removal) = old_identity.filter(|_| *replaces_identity) {
            list.add_during(Phase::OldAccess, removal);
        }
        if !access_log.is_kept() {
            list.add(AccessLog {
                bucket: bucket.clone(),
                target: access_log.value().cloned(),
            });
        }
    }
}

/// An identity that a control replaces.
#[derive(Default)]
struct OldIdentity {
    id: Option<String>,
    /// Only if it is the stack's own.
    removal: Option<Removal>,
    doubt: Option<Error>,
}

impl OldIdentity {
    fn of(located: &Located<'_>) -> Self {
        let is_identity = |access: &&AccessRef| access.kind == AccessKind::Identity;
        if let Some(ours) = located.accesses.iter().find(is_identity) {
            let removal = Removal::Access {
                access: ours.clone(),
                stack: located.stack.name.clone(),
                bucket: None,
            };
            return Self {
                id: Some(ours.id.clone()),
                removal: Some(removal),
                doubt: None,
            };
        }
        let in_use = located
            .distributions
            .iter()
            .filter_map(|ours| ours.access.as_ref())
            .find(is_identity);
        let unseen = in_use.and(located.inventory.cloudfront.accesses_unseen.as_ref());
        Self {
            id: in_use.map(|access| access.id.clone()),
            removal: None,
            doubt: unseen.map(|read| Refusal::cannot_tell("whose the old identity is", read)),
        }
    }
}

fn reader(located: &Located<'_>, distribution: Option<&Distribution>) -> Principal {
    match distribution {
        None => Principal::Anyone,
        Some(wanted) if wanted.access_kind == AccessKind::Identity => {
            Principal::Identity(wanted.access_id.clone())
        }
        Some(wanted) => {
            let live = wanted
                .id
                .as_ref()
                .and_then(|id| located.inventory.cloudfront.distribution(id));
            Principal::Distribution(live.map(|live| live.arn.clone()))
        }
    }
}

fn block(located: &Located<'_>, bucket: &BucketRef, managed: &[Served<'_>]) -> Block {
    let is_in_service = located.in_service().is_some();
    let acl_doubt = managed.iter().find_map(|(host, _)| located.acl_doubt(host));
    Block {
        bucket: bucket.clone(),
        is_public: managed.iter().any(|(host, _)| host.is_public()),
        is_in_service,
        acl_doubt: acl_doubt.filter(|_| is_in_service),
    }
}

fn policy_veto(located: &Located<'_>, bucket: &BucketRef) -> Option<Error> {
    let other = located
        .other_distributions
        .iter()
        .find(|other| other.reads(bucket))?;
    let message = format!(
        "the bucket policy of {} would have to change, \
         but the distribution {} ({}) reads the bucket and is not ours",
        bucket.name, other.id, other.domain
    );
    Some(
        Refusal::NotOurs
            .because(message)
            .hint("have its owners point it elsewhere, or choose another --name"),
    )
}

fn may_hold_private_objects(located: &Located<'_>, bucket: &BucketRef) -> bool {
    let live = located.inventory.bucket(&bucket.name);
    let is_a_document = |key: &String| {
        DOCUMENTS
            .iter()
            .any(|name| key == name || *key == bucket.folder(ASIDE).key(name))
    };
    let heeds_acls = live
        .block
        .known()
        .is_ok_and(|flags| flags.is_none_or(|it| !it.ignore_public_acls));
    !live.is_missing() && (heeds_acls || !live.listed_keys().iter().all(is_a_document))
}
