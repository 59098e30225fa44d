//! Where the bucket's server access log goes.

use aws_sdk_s3::types::{BucketLoggingStatus, LoggingEnabled};
use serde_json::{Value, json};

use super::s3::{self, on_bucket};
use super::{Describe, Permission, Scope, allow};
use crate::aws::{Aws, Call};
use credstrap_core::model::Fact;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::names::BucketRef;
use credstrap_core::planner::resource::AccessLog;

pub(super) fn prefix(bucket: &BucketRef) -> String {
    format!("{}/", bucket.name)
}

/// The target.
pub async fn read(aws: &Aws, bucket: &BucketRef) -> Result<Fact<String>> {
    let request = || on_bucket!(aws, bucket, get_bucket_logging).send();
    let read = async |call: Call<'_>| {
        Ok(call
            .send(request)
            .await?
            .logging_enabled
            .map(|log| log.target_bucket))
    };
    s3::setting(aws, "s3:GetBucketLogging", bucket, read).await
}

pub async fn put(
    call: Call<'_>,
    aws: &Aws,
    bucket: &BucketRef,
    target: Option<&str>,
) -> Result<()> {
    let log = target.and_then(|it| {
        LoggingEnabled::builder()
            .target_bucket(it)
            .target_prefix(prefix(bucket))
            .build()
            .ok()
    });
    let status = BucketLoggingStatus::builder()
        .set_logging_enabled(log)
        .build();
    let request = || {
        on_bucket!(aws, bucket, put_bucket_logging)
            .bucket_logging_status(status.clone())
            .send()
    };
    match call.send(request).await {
        Err(error)
            if error.is("InvalidTargetBucketForLogging")
                || error.is("CrossLocationLoggingProhibitted") =>
        {
            let hint = "the log's bucket must be in the same account and region, \
                and let logging.s3.amazonaws.com write";
            Err(Error::from(error).hint(hint))
        }
        reply => Ok(reply.map(drop)?),
    }
}

impl Describe for AccessLog {
    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        vec![allow(
            "Hardening",
            "s3",
            "GetBucketLogging PutBucketLogging",
            [self.bucket.arn()],
        )]
    }

    fn render(&self) -> Vec<(String, Value)> {
        let status = json!({"LoggingEnabled": {"TargetBucket": self.target, "TargetPrefix": prefix(&self.bucket)}});
        let input = json!({"Bucket": self.bucket.name, "BucketLoggingStatus": status});
        Vec::from_iter(
            self.target
                .is_some()
                .then(|| ("09-bucket-logging.json".into(), input)),
        )
    }
}
