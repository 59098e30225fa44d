//! The lifecycle rules that expire the documents' old versions, among any number of other people's rules.

use aws_sdk_s3::types::{
    BucketLifecycleConfiguration, ExpirationStatus, LifecycleRule, LifecycleRuleFilter, NoncurrentVersionExpiration,
};
use serde_json::{Value, json};

use super::s3::{self, on_bucket};
use super::{Aspect, Attempt, Diff, Permission, Phase, Resource, Scope, Write, allow};
use crate::aws::Aws;
use crate::model::Fact;
use crate::model::documents::DOCUMENTS;
use crate::model::error::Result;
use crate::model::names::BucketRef;

const DAYS: i32 = 90;

pub struct Lifecycle(pub BucketRef);

/// One rule for each document, so that no one else's object loses its versions.
fn id(document: &str) -> String {
    format!("credstrap old versions of {document}")
}

fn rule(document: &str) -> Option<LifecycleRule> {
    let rule = LifecycleRule::builder().id(id(document)).status(ExpirationStatus::Enabled);
    let rule = rule.filter(LifecycleRuleFilter::builder().prefix(document).build());
    rule.noncurrent_version_expiration(NoncurrentVersionExpiration::builder().noncurrent_days(DAYS).build())
        .build()
        .ok()
}

/// A rule of ours whose days someone has changed is in order.
fn lacking(rules: &[LifecycleRule]) -> impl Iterator<Item = &'static str> {
    let is_there =
        |document: &str| rules.iter().any(|it| it.id == Some(id(document)) && it.status == ExpirationStatus::Enabled);
    DOCUMENTS.into_iter().filter(move |document| !is_there(document))
}

impl Resource for Lifecycle {
    type Live = Fact<Vec<LifecycleRule>>;
    type Edit = ();
    const PHASE: Phase = Phase::Hardening;

    fn label(&self) -> String {
        "bucket lifecycle".into()
    }

    async fn observe(&self, aws: &Aws) -> Result<Self::Live> {
        let request = || on_bucket!(aws, self.0, get_bucket_lifecycle_configuration).send();
        s3::setting(aws, "s3:GetLifecycleConfiguration", &self.0, async |call| Ok(call.send(request).await?.rules))
            .await
    }

    fn diff(&self, live: &Self::Live) -> Diff<()> {
        let put = Write::new("s3:PutLifecycleConfiguration", ()).about(Aspect::Settings).rereading();
        let gained = |document| format!("+ old versions of {document} expire after {DAYS} days");
        match live {
            Fact::Absent => Diff::create(put),
            Fact::Present(rules) => Diff::default().updating(put.details(lacking(rules).map(gained))),
            // It may hold other people's rules.
            Fact::Unknown(denial) => {
                Diff { faults: vec![(Aspect::Settings, denial.clone().into())], ..Diff::default() }
            }
        }
    }

    async fn write(&self, Attempt { aws, action, live, .. }: Attempt<'_, Self>) -> Result<()> {
        let mut rules = live.present().cloned().unwrap_or_default();
        let added: Vec<_> = lacking(&rules).filter_map(rule).collect();
        rules.retain(|old| !added.iter().any(|new| new.id == old.id));
        let configuration =
            BucketLifecycleConfiguration::builder().set_rules(Some([rules, added].concat())).build().ok();
        let request = || {
            on_bucket!(aws, self.0, put_bucket_lifecycle_configuration)
                .set_lifecycle_configuration(configuration.clone())
                .send()
        };
        Ok(s3::call(aws, action, &self.0).send(request).await.map(drop)?)
    }

    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        vec![allow("Hardening", "s3", "GetLifecycleConfiguration PutLifecycleConfiguration", [self.0.arn()])]
    }

    fn render(&self) -> Vec<(String, Value)> {
        let rules = DOCUMENTS.map(|it| json!({"ID": id(it), "Status": "Enabled", "Filter": {"Prefix": it}, "NoncurrentVersionExpiration": {"NoncurrentDays": DAYS}}));
        vec![(
            "09-bucket-lifecycle.json".into(),
            json!({"Bucket": self.0.name, "LifecycleConfiguration": {"Rules": rules}}),
        )]
    }

    fn check(&self) -> Option<(&'static str, String)> {
        Some(("bucket lifecycle", "expires the documents' old versions".into()))
    }
}
