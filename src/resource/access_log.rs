//! Where the bucket's server access log goes.

use aws_sdk_s3::types::{BucketLoggingStatus, LoggingEnabled};
use serde_json::{Value, json};

use super::s3::{self, on_bucket};
use super::{Aspect, Attempt, Diff, Permission, Phase, Resource, Scope, Write, allow};
use crate::aws::Aws;
use crate::model::Fact;
use crate::model::error::{Error, Result};
use crate::model::names::{BucketName, BucketRef};

pub struct AccessLog {
    pub bucket: BucketRef,
    /// `None` turns the log off.
    pub target: Option<BucketName>,
}

impl AccessLog {
    fn prefix(&self) -> String {
        format!("{}/", self.bucket.name)
    }
}

impl Resource for AccessLog {
    /// The target.
    type Live = Fact<String>;
    type Edit = ();
    const PHASE: Phase = Phase::Hardening;

    fn label(&self) -> String {
        "access log".into()
    }

    async fn observe(&self, aws: &Aws) -> Result<Fact<String>> {
        let request = || on_bucket!(aws, self.bucket, get_bucket_logging).send();
        s3::setting(aws, "s3:GetBucketLogging", &self.bucket, async |call| {
            Ok(call.send(request).await?.logging_enabled.map(|log| log.target_bucket))
        })
        .await
    }

    fn diff(&self, live: &Fact<String>) -> Diff<()> {
        let put = Write::new("s3:PutBucketLogging", ()).about(Aspect::Settings);
        let (before, after) = (live.present().map(String::as_str), self.target.as_deref());
        match live.unknown() {
            Some(denial) => Diff::default().blindly(put, "it", denial),
            None if before == after => Diff::default(),
            None => Diff::default().with(put.details(
                after.map(|it| format!("+ to {it}")).into_iter().chain(before.map(|it| format!("- to {it}"))),
            )),
        }
    }

    async fn write(&self, Attempt { aws, action, .. }: Attempt<'_, Self>) -> Result<()> {
        let log = self
            .target
            .as_deref()
            .and_then(|it| LoggingEnabled::builder().target_bucket(it).target_prefix(self.prefix()).build().ok());
        let status = BucketLoggingStatus::builder().set_logging_enabled(log).build();
        let request = || on_bucket!(aws, self.bucket, put_bucket_logging).bucket_logging_status(status.clone()).send();
        s3::call(aws, action, &self.bucket).send(request).await.map(drop).map_err(|error| match &*error.code {
            "InvalidTargetBucketForLogging" | "CrossLocationLoggingProhibitted" => Error::from(error).hint(
                "the log's bucket must be in the same account and region, and let logging.s3.amazonaws.com write",
            ),
            _ => error.into(),
        })
    }

    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        vec![allow("Hardening", "s3", "GetBucketLogging PutBucketLogging", [self.bucket.arn()])]
    }

    fn render(&self) -> Vec<(String, Value)> {
        let status = json!({"LoggingEnabled": {"TargetBucket": self.target, "TargetPrefix": self.prefix()}});
        let input = json!({"Bucket": self.bucket.name, "BucketLoggingStatus": status});
        Vec::from_iter(self.target.is_some().then(|| ("09-bucket-logging.json".into(), input)))
    }

    fn check(&self) -> Option<(&'static str, String)> {
        Some(("access log", format!("goes to {}", self.target.as_ref()?)))
    }
}
