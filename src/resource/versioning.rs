//! The bucket keeps old versions, so that an overwritten key set can be put back.

use aws_sdk_s3::types::{BucketVersioningStatus, VersioningConfiguration};
use serde_json::{Value, json};

use super::s3::{self, on_bucket};
use super::{Describe, Permission, Scope, allow};
use crate::aws::{Aws, Call};
use credstrap_core::model::Fact;
use credstrap_core::model::error::Result;
use credstrap_core::model::names::BucketRef;
use credstrap_core::planner::resource::Versioning;

/// Present if it is on.
pub async fn read(aws: &Aws, bucket: &BucketRef) -> Result<Fact<()>> {
    let request = || on_bucket!(aws, bucket, get_bucket_versioning).send();
    let read = async |call: Call<'_>| {
        Ok(
            (call.send(request).await?.status == Some(BucketVersioningStatus::Enabled))
                .then_some(()),
        )
    };
    s3::setting(aws, "s3:GetBucketVersioning", bucket, read).await
}

pub async fn enable(call: Call<'_>, aws: &Aws, bucket: &BucketRef) -> Result<()> {
    let enabled = VersioningConfiguration::builder()
        .status(BucketVersioningStatus::Enabled)
        .build();
    let request = || {
        on_bucket!(aws, bucket, put_bucket_versioning)
            .versioning_configuration(enabled.clone())
            .send()
    };
    Ok(call.send(request).await.map(drop)?)
}

impl Describe for Versioning {
    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        vec![allow(
            "Hardening",
            "s3",
            "GetBucketVersioning PutBucketVersioning",
            [self.0.arn()],
        )]
    }

    fn render(&self) -> Vec<(String, Value)> {
        vec![(
            "09-bucket-versioning.json".into(),
            json!({"Bucket": self.0.name, "VersioningConfiguration": {"Status": "Enabled"}}),
        )]
    }
}
