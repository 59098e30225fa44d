//! The bucket policy.

use std::time::Duration;

use serde_json::{Value, json};

use super::s3::{self, on_bucket};
use super::{Describe, Permission, Scope, allow};
use crate::aws::{Aws, Backoff, Call};
use credstrap_core::model::Fact;
use credstrap_core::model::error::Result;
use credstrap_core::model::hints::suggest_private;
use credstrap_core::model::names::BucketRef;
use credstrap_core::model::policy::Policy;
use credstrap_core::planner::resource::bucket_policy::identities_in;
use credstrap_core::planner::resource::{BucketPolicy, Principal};

/// How long a block that was just lifted may still refuse a public policy.
const UNBLOCK_PATIENCE: Duration = Duration::from_secs(30);

pub async fn read(aws: &Aws, bucket: &BucketRef) -> Result<Fact<Policy>> {
    let request = || on_bucket!(aws, bucket, get_bucket_policy).send();
    s3::setting(aws, "s3:GetBucketPolicy", bucket, async |call| {
        Ok(call.send(request).await?.policy().map(Policy::parse))
    })
    .await
}

pub async fn put(
    call: Call<'_>,
    aws: &Aws,
    bucket: &BucketRef,
    policy: &Policy,
    is_public: bool,
) -> Result<()> {
    // S3 calls an identity an invalid principal until it has heard of it.
    let call = if identities_in(policy).is_empty() {
        call
    } else {
        call.waiting_out("MalformedPolicy")
    };
    let request = on_bucket!(aws, bucket, put_bucket_policy).policy(policy.to_string());
    let mut backoff = Backoff::start();
    let mut has_waited = false;
    loop {
        let denial = match call.clone().send(|| request.clone().send()).await {
            Err(error) if error.is_denied() && is_public => error,
            reply => return Ok(reply.map(drop)?),
        };
        if !denial.message.contains("BlockPublicPolicy")
            || !backoff.again_within(UNBLOCK_PATIENCE).await
        {
            return Err(suggest_private(denial.into(), bucket));
        }
        if !has_waited {
            aws.journal.log(
                "S3 still blocks public policies; a block that was \
                 just lifted may take 30 s to count",
            );
            has_waited = true;
        }
    }
}

impl Describe for BucketPolicy {
    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        vec![allow(
            "BucketPolicy",
            "s3",
            "GetBucketPolicy PutBucketPolicy",
            [self.bucket.arn()],
        )]
    }

    fn render(&self) -> Vec<(String, Value)> {
        let placeholder = |what: &str| Some(format!("<enter_cloudfront_{what}_here>"));
        let (kind, principal) = match self.principal {
            Principal::Anyone if self.demands_tls => ("anyone", Principal::Anyone),
            Principal::Anyone => return Vec::new(),
            Principal::Identity(_) => (
                "origin-access-identity",
                Principal::Identity(placeholder("origin_access_identity")),
            ),
            Principal::Distribution(_) => (
                "origin-access-control",
                Principal::Distribution(placeholder("distribution_arn")),
            ),
        };
        let policy = Self {
            principal,
            ..self.clone()
        }
        .after(&Policy::default(), false);
        let input = json!({"Bucket": self.bucket.name, "Policy": policy.to_string()});
        vec![(format!("06-put-bucket-policy-to-allow-{kind}.json"), input)]
    }
}
