//! The bucket's public access block.

use aws_sdk_s3::types::PublicAccessBlockConfiguration;
use serde_json::{Value, json};

use super::s3::{self, on_bucket};
use super::{Aspect, Attempt, Diff, Permission, Phase, Resource, Scope, Write, allow};
use crate::aws::Aws;
use crate::model::Fact;
use crate::model::error::{Error, Result};
use crate::model::inventory::BlockFlags;
use crate::model::names::BucketRef;

const PUT: &str = "s3:PutBucketPublicAccessBlock";

pub struct Block {
    pub bucket: BucketRef,
    /// A policy may open the bucket to anyone. An ACL never may.
    pub is_public: bool,
    /// The issuer has its provider, so it most likely works.
    pub is_in_service: bool,
}

/// BlockPublicAcls, IgnorePublicAcls, BlockPublicPolicy and RestrictPublicBuckets.
type Flags = [bool; 4];

pub enum Live {
    /// S3 turns everything on for a new bucket.
    NoBucket,
    Set(Fact<Flags>),
}

pub async fn read_flags(aws: &Aws, bucket: &BucketRef) -> Result<Fact<Flags>> {
    let request = || on_bucket!(aws, bucket, get_public_access_block).send();
    let flags = s3::setting(aws, "s3:GetBucketPublicAccessBlock", bucket, async |call| {
        Ok(call.send(request).await?.public_access_block_configuration.map(|it| {
            [it.block_public_acls, it.ignore_public_acls, it.block_public_policy, it.restrict_public_buckets]
                .map(|flag| flag == Some(true))
        }))
    });
    flags.await
}

impl Resource for Block {
    type Live = Live;
    type Edit = Flags;
    const PHASE: Phase = Phase::BucketSettings;

    fn label(&self) -> String {
        "public access block".into()
    }

    async fn observe(&self, aws: &Aws) -> Result<Live> {
        Ok(if s3::is_missing(aws, &self.bucket) {
            Live::NoBucket
        } else {
            Live::Set(read_flags(aws, &self.bucket).await?)
        })
    }

    fn diff(&self, live: &Live) -> Diff<Flags> {
        let put = Write::new(PUT, [true, true, !self.is_public, !self.is_public]);
        let flags = match live {
            Live::NoBucket if self.is_public => return Diff::create(put),
            Live::NoBucket => return Diff::hidden(),
            Live::Set(Fact::Unknown(denial)) => {
                let put = match (self.is_public, self.is_in_service) {
                    (true, true) => put.during(Phase::IfForbidden),
                    (true, false) => put,
                    (false, _) => put.during(Phase::AfterPolicy),
                };
                return Diff::default().blindly(put, "it", denial);
            }
            Live::Set(fact) => fact.present().copied().unwrap_or_default(),
        };
        // What serves the documents now, an ACL or a public policy, must go on doing so until our policy does.
        let opened = std::array::from_fn(|index| flags[index] && put.edit[index]);
        let open = Write::new(PUT, opened).details((opened != flags).then(|| "+ public policies are allowed".into()));
        let shut = if self.is_public { "+ public ACLs are blocked" } else { "+ all public access is blocked" };
        let shut = (opened != put.edit).then(|| shut.into());
        Diff::default().updating(open).updating(put.details(shut).about(Aspect::Settings).during(Phase::AfterPolicy))
    }

    async fn write(&self, Attempt { aws, action, edit, live, .. }: Attempt<'_, Self>) -> Result<()> {
        let configuration = PublicAccessBlockConfiguration::builder()
            .block_public_acls(edit[0])
            .ignore_public_acls(edit[1])
            .block_public_policy(edit[2])
            .restrict_public_buckets(edit[3])
            .build();
        let request = || {
            let request = on_bucket!(aws, self.bucket, put_public_access_block);
            request.public_access_block_configuration(configuration.clone()).send()
        };
        match s3::call(aws, action, &self.bucket).send(request).await {
            Err(error) if error.is_denied() && self.is_public => Err(s3::suggest_private(error.into(), &self.bucket)),
            Err(error) if error.is_denied() && matches!(live, Live::Set(Fact::Unknown(_))) => {
                aws.journal.warn(format!(
                    "the public access block of {} can be neither read nor put (s3:GetBucketPublicAccessBlock and \
                     {PUT} are denied); S3 turns it on for every new bucket",
                    self.bucket.name
                ));
                Ok(())
            }
            other => other.map(drop).map_err(Error::from),
        }
    }

    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        let actions = "GetBucketPublicAccessBlock PutBucketPublicAccessBlock";
        vec![allow("PublicAccessBlock", "s3", actions, [self.bucket.arn()])]
    }

    fn render(&self) -> Vec<(String, Value)> {
        let flags = json!({"BlockPublicAcls": true, "IgnorePublicAcls": true, "BlockPublicPolicy": true, "RestrictPublicBuckets": true});
        let input = json!({"Bucket": self.bucket.name, "PublicAccessBlockConfiguration": flags});
        Vec::from_iter((!self.is_public).then(|| ("07-block-public-access-to-oidc-bucket.json".into(), input)))
    }

    fn check(&self) -> Option<(&'static str, String)> {
        let sound =
            if self.is_public { "the bucket is public, as its mode needs" } else { "all public access is blocked" };
        Some(("bucket privacy", sound.into()))
    }
}

pub async fn read(aws: &Aws, bucket: &BucketRef) -> Result<Fact<BlockFlags>> {
    Ok(read_flags(aws, bucket).await?.map(|it| BlockFlags {
        block_public_acls: it[0],
        ignore_public_acls: it[1],
        block_public_policy: it[2],
        restrict_public_buckets: it[3],
    }))
}
