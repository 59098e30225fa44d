//! The bucket's public access block.

use aws_sdk_s3::types::PublicAccessBlockConfiguration;
use serde_json::{Value, json};

use super::s3::{self, on_bucket};
use super::{Describe, Permission, Scope, allow};
use crate::aws::{Aws, Call};
use credstrap_core::model::Fact;
use credstrap_core::model::error::Result;
use credstrap_core::model::hints::suggest_private;
use credstrap_core::model::inventory::BlockFlags;
use credstrap_core::model::names::BucketRef;
use credstrap_core::planner::resource::Block;

impl Describe for Block {
    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        let actions = "GetBucketPublicAccessBlock PutBucketPublicAccessBlock";
        vec![allow(
            "PublicAccessBlock",
            "s3",
            actions,
            [self.bucket.arn()],
        )]
    }

    fn render(&self) -> Vec<(String, Value)> {
        let flags = json!({"BlockPublicAcls": true, "IgnorePublicAcls": true,
            "BlockPublicPolicy": true, "RestrictPublicBuckets": true});
        let input = json!({"Bucket": self.bucket.name, "PublicAccessBlockConfiguration": flags});
        Vec::from_iter(
            (!self.is_public).then(|| ("07-block-public-access-to-oidc-bucket.json".into(), input)),
        )
    }
}

pub async fn read(aws: &Aws, bucket: &BucketRef) -> Result<Fact<BlockFlags>> {
    let request = || on_bucket!(aws, bucket, get_public_access_block).send();
    let read = async |call: Call<'_>| {
        Ok(call
            .send(request)
            .await?
            .public_access_block_configuration
            .map(flags_of))
    };
    s3::setting(aws, "s3:GetBucketPublicAccessBlock", bucket, read).await
}

fn flags_of(live: PublicAccessBlockConfiguration) -> BlockFlags {
    BlockFlags {
        block_public_acls: live.block_public_acls == Some(true),
        ignore_public_acls: live.ignore_public_acls == Some(true),
        block_public_policy: live.block_public_policy == Some(true),
        restrict_public_buckets: live.restrict_public_buckets == Some(true),
    }
}

pub async fn put(
    call: Call<'_>,
    aws: &Aws,
    bucket: &BucketRef,
    flags: BlockFlags,
    is_optional: bool,
) -> Result<()> {
    let configuration = PublicAccessBlockConfiguration::builder()
        .block_public_acls(flags.block_public_acls)
        .ignore_public_acls(flags.ignore_public_acls)
        .block_public_policy(flags.block_public_policy)
        .restrict_public_buckets(flags.restrict_public_buckets)
        .build();
    let request = on_bucket!(aws, bucket, put_public_access_block)
        .public_access_block_configuration(configuration);
    match call.send(|| request.clone().send()).await {
        Err(error) if error.is_denied() && !flags.block_public_policy => {
            Err(suggest_private(error.into(), bucket))
        }
        Err(error) if error.is_denied() && is_optional => {
            aws.journal.warn(format!(
                "the public access block of {} can be neither read nor put (s3:GetBucketPublicAccessBlock and \
                 {} are denied); S3 turns it on for every new bucket",
                bucket.name, error.action
            ));
            Ok(())
        }
        reply => Ok(reply.map(drop)?),
    }
}
