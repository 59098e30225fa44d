//! The bucket keeps old versions, so that an overwritten key set can be put back.

use aws_sdk_s3::types::{BucketVersioningStatus, VersioningConfiguration};
use serde_json::{Value, json};

use super::s3::{self, on_bucket};
use super::{Aspect, Attempt, Diff, Permission, Phase, Resource, Scope, Write, allow};
use crate::aws::Aws;
use crate::model::Fact;
use crate::model::error::Result;
use crate::model::names::BucketRef;

pub struct Versioning(pub BucketRef);

impl Resource for Versioning {
    /// Present if it is on.
    type Live = Fact<()>;
    type Edit = ();
    const PHASE: Phase = Phase::Hardening;

    fn label(&self) -> String {
        "bucket versioning".into()
    }

    async fn observe(&self, aws: &Aws) -> Result<Fact<()>> {
        let request = || on_bucket!(aws, self.0, get_bucket_versioning).send();
        s3::setting(aws, "s3:GetBucketVersioning", &self.0, async |call| {
            Ok((call.send(request).await?.status == Some(BucketVersioningStatus::Enabled)).then_some(()))
        })
        .await
    }

    fn diff(&self, live: &Fact<()>) -> Diff<()> {
        let put = Write::new("s3:PutBucketVersioning", ()).about(Aspect::Settings);
        match live {
            Fact::Absent => Diff::create(put),
            Fact::Present(()) => Diff::default(),
            Fact::Unknown(denial) => Diff::default().blindly(put, "it", denial),
        }
    }

    async fn write(&self, Attempt { aws, action, .. }: Attempt<'_, Self>) -> Result<()> {
        let enabled = VersioningConfiguration::builder().status(BucketVersioningStatus::Enabled).build();
        let request =
            || on_bucket!(aws, self.0, put_bucket_versioning).versioning_configuration(enabled.clone()).send();
        Ok(s3::call(aws, action, &self.0).send(request).await.map(drop)?)
    }

    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        vec![allow("Hardening", "s3", "GetBucketVersioning PutBucketVersioning", [self.0.arn()])]
    }

    fn render(&self) -> Vec<(String, Value)> {
        vec![(
            "09-bucket-versioning.json".into(),
            json!({"Bucket": self.0.name, "VersioningConfiguration": {"Status": "Enabled"}}),
        )]
    }

    fn check(&self) -> Option<(&'static str, String)> {
        Some(("bucket versioning", "is on".into()))
    }
}
