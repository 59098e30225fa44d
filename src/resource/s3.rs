//! What the resources in and around a bucket share.

use std::collections::BTreeMap;
use std::rc::Rc;

use aws_sdk_s3::types::{Tag, Tagging};

use crate::aws::{Aws, AwsResult, Call, Reach, Reply};
use credstrap_core::model::Fact;
use credstrap_core::model::error::Result;
use credstrap_core::model::inventory::Listing;
use credstrap_core::model::names::{BucketRef, Folder};
use credstrap_core::model::tags::Tags;

/// A request on a bucket. On the stack's own, it fails if the name has passed to another account.
macro_rules! on_bucket {
    ($aws:expr, $bucket:expr, $operation:ident) => {
        $aws.s3(&$bucket.region)
            .$operation()
            .bucket(&$bucket.name)
            .set_expected_bucket_owner($bucket.is_own.then(|| $aws.account.clone()))
    };
}
pub(super) use on_bucket;

/// For a bucket known to exist: a new one may still answer that it does not.
pub(super) fn call<'a>(aws: &'a Aws, action: &'static str, bucket: &BucketRef) -> Call<'a> {
    aws.call(action, &bucket.name).waiting_out("NoSuchBucket")
}

/// Reads one of a bucket's settings.
pub(super) async fn setting<T: Clone + 'static>(
    aws: &Aws,
    action: &'static str,
    bucket: &BucketRef,
    read: impl AsyncFnOnce(Call<'_>) -> AwsResult<Option<T>>,
) -> Result<Fact<T>> {
    Ok(call(aws, action, bucket)
        .once(read)
        .await
        .fact()?
        .and_then(|setting| setting))
}

pub async fn list(aws: &Aws, folder: &Folder) -> AwsResult<Listing> {
    let prefix = Some(folder.key("")).filter(|prefix| !prefix.is_empty());
    let request = || {
        on_bucket!(aws, folder.bucket, list_objects_v2)
            .set_prefix(prefix.clone())
            .send()
    };
    let page = aws
        .call("s3:ListBucket", folder)
        .variant(&folder.bucket.region)
        .once(async |call| {
            let page = call.send(request).await?;
            if page.contents().is_empty() && folder.bucket.is_own {
                check_is_not_deleted(aws, &folder.bucket).await?;
            }
            let keys = page
                .contents()
                .iter()
                .filter_map(|object| object.key.clone())
                .collect();
            Ok(Listing {
                keys,
                is_cut: page.is_truncated == Some(true),
            })
        });
    page.await
}

/// S3 goes on listing a deleted bucket for a while, as an empty one.
async fn check_is_not_deleted(aws: &Aws, bucket: &BucketRef) -> AwsResult<()> {
    let request = || on_bucket!(aws, bucket, get_bucket_tagging).send();
    match aws
        .call("s3:GetBucketTagging", &bucket.name)
        .send(request)
        .await
    {
        Err(error) if error.is("NoSuchBucket") => Err(error),
        _ => Ok(()),
    }
}

/// Every bucket of the account, with its time of creation.
pub async fn buckets(aws: &Aws) -> AwsResult<Rc<BTreeMap<String, Option<i64>>>> {
    let request = |token| {
        aws.s3(&aws.region)
            .list_buckets()
            .max_buckets(1000)
            .set_continuation_token(token)
            .send()
    };
    let entry = |bucket: aws_sdk_s3::types::Bucket| {
        Some((bucket.name?, bucket.creation_date.map(|time| time.secs())))
    };
    let listing = aws.call("s3:ListAllMyBuckets", "").once(async |call| {
        let pages = call.pages(request, |page| {
            (
                page.buckets
                    .into_iter()
                    .flatten()
                    .filter_map(entry)
                    .collect(),
                page.continuation_token,
            )
        });
        Ok(Rc::new(pages.await?.into_iter().collect()))
    });
    listing.await
}

/// Whether the account has this bucket, if an overview's listing tells.
pub async fn is_listed(aws: &Aws, name: &str) -> Option<bool> {
    if aws.reach != Reach::Overview {
        return None;
    }
    buckets(aws).await.ok().map(|all| all.contains_key(name))
}

pub(super) fn from_tag_set(tags: Vec<Tag>) -> Tags {
    tags.into_iter().map(|tag| (tag.key, tag.value)).collect()
}

pub(super) fn to_tag_set(tags: &Tags) -> Option<Tagging> {
    let tags = tags
        .iter()
        .filter_map(|(key, value)| Tag::builder().key(key).value(value).build().ok());
    Tagging::builder()
        .set_tag_set(Some(tags.collect()))
        .build()
        .ok()
}

/// The folder, in whatever region its bucket lies.
pub async fn placed(aws: &Aws, folder: Folder) -> (Folder, AwsResult<Listing>) {
    let listing = list(aws, &folder).await;
    let named = listing
        .as_ref()
        .err()
        .and_then(|error| error.bucket_region.as_ref()?.parse().ok());
    let Some(region) = named.filter(|region| *region != folder.bucket.region) else {
        return (folder, listing);
    };
    let moved = BucketRef {
        region,
        ..folder.bucket
    }
    .folder(&folder.path);
    let listing = list(aws, &moved).await;
    (moved, listing)
}
