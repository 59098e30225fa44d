//! Writing a bucket's tags. Once attribute-based access control is on, only S3 Control takes them.

use aws_sdk_s3::types::BucketAbacStatus;
use aws_sdk_s3control::types::Tag;

use super::s3::{self, on_bucket};
use crate::aws::{Aws, Call};
use credstrap_core::model::error::Result;
use credstrap_core::model::names::BucketRef;
use credstrap_core::model::tags::Tags;

pub async fn put(
    call: Call<'_>,
    aws: &Aws,
    bucket: &BucketRef,
    all: &Tags,
    removed: &[String],
) -> Result<()> {
    let request = || {
        on_bucket!(aws, bucket, put_bucket_tagging)
            .set_tagging(s3::to_tag_set(all))
            .send()
    };
    match call.send(request).await {
        // The refusal's code is not documented, so the bucket is asked.
        Err(error) if error.message.contains("ABAC") || has_abac(aws, bucket).await => {
            put_by_s3_control(aws, bucket, all, removed).await
        }
        reply => Ok(reply.map(drop)?),
    }
}

async fn has_abac(aws: &Aws, bucket: &BucketRef) -> bool {
    let request = || on_bucket!(aws, bucket, get_bucket_abac).send();
    let reply = aws
        .call("s3:GetBucketAbac", &bucket.name)
        .impatient()
        .send(request)
        .await;
    reply.ok().and_then(|reply| reply.abac_status?.status) == Some(BucketAbacStatus::Enabled)
}

async fn put_by_s3_control(
    aws: &Aws,
    bucket: &BucketRef,
    all: &Tags,
    removed: &[String],
) -> Result<()> {
    let client = aws.s3_control(&bucket.region);
    if !removed.is_empty() {
        let request = client
            .untag_resource()
            .account_id(&aws.account)
            .resource_arn(bucket.arn())
            .set_tag_keys(Some(removed.into()));
        aws.call("s3:UntagResource", &bucket.name)
            .send(|| request.clone().send())
            .await?;
    }
    // AWS's own tags cannot be sent, and this call keeps them.
    let settable = all.iter().filter(|(key, _)| !key.starts_with("aws:"));
    let tags =
        settable.filter_map(|(key, value)| Tag::builder().key(key).value(value).build().ok());
    let request = client
        .tag_resource()
        .account_id(&aws.account)
        .resource_arn(bucket.arn())
        .set_tags(Some(tags.collect()));
    aws.call("s3:TagResource", &bucket.name)
        .send(|| request.clone().send())
        .await?;
    Ok(())
}
