//! The lifecycle rules that expire the documents' old versions, among any number of other people's
//! rules.

use aws_sdk_s3::types::{
    BucketLifecycleConfiguration, ExpirationStatus, LifecycleRule, LifecycleRuleFilter,
    NoncurrentVersionExpiration, TransitionDefaultMinimumObjectSize,
};
use serde_json::{Value, json};

use super::s3::{self, on_bucket};
use super::{Describe, Permission, Scope, allow};
use crate::aws::{Aws, Call};
use credstrap_core::model::Fact;
use credstrap_core::model::documents::DOCUMENTS;
use credstrap_core::model::error::Result;
use credstrap_core::model::names::BucketRef;
use credstrap_core::planner::resource::Lifecycle;

fn rule(document: &str) -> Option<LifecycleRule> {
    let rule = LifecycleRule::builder()
        .id(Lifecycle::rule_id(document))
        .status(ExpirationStatus::Enabled);
    let rule = rule.filter(LifecycleRuleFilter::builder().prefix(document).build());
    rule.noncurrent_version_expiration(
        NoncurrentVersionExpiration::builder()
            .noncurrent_days(Lifecycle::DAYS)
            .build(),
    )
    .build()
    .ok()
}

/// The rules, and the bucket's setting for small objects, which a put drops unless it is sent
/// again.
type Configuration = (
    Vec<LifecycleRule>,
    Option<TransitionDefaultMinimumObjectSize>,
);

async fn configuration(aws: &Aws, bucket: &BucketRef) -> Result<Fact<Configuration>> {
    let request = || on_bucket!(aws, bucket, get_bucket_lifecycle_configuration).send();
    s3::setting(aws, "s3:GetLifecycleConfiguration", bucket, async |call| {
        let reply = call.send(request).await?;
        Ok(reply
            .rules
            .map(|rules| (rules, reply.transition_default_minimum_object_size)))
    })
    .await
}

/// S3 takes no rule of the old form, with a bare prefix, beside one with a filter.
#[expect(deprecated)]
fn with_filter(mut rule: LifecycleRule) -> LifecycleRule {
    if rule.filter.is_none() {
        let prefix = rule.prefix.take().unwrap_or_default();
        rule.filter = Some(LifecycleRuleFilter::builder().prefix(prefix).build());
    }
    rule
}

fn enabled(rules: &[LifecycleRule]) -> Vec<String> {
    rules
        .iter()
        .filter(|rule| rule.status == ExpirationStatus::Enabled)
        .filter_map(|rule| rule.id.clone())
        .collect()
}

/// The IDs of the rules that are enabled.
pub async fn read(aws: &Aws, bucket: &BucketRef) -> Result<Fact<Vec<String>>> {
    Ok(configuration(aws, bucket)
        .await?
        .map(|(rules, _)| enabled(&rules)))
}

/// S3 replaces all rules at once, so other people's are read just before.
pub async fn add_ours(call: Call<'_>, aws: &Aws, bucket: &BucketRef) -> Result<()> {
    let (mut rules, smallest) = configuration(aws, bucket)
        .await?
        .into_known()?
        .unwrap_or_default();
    let added: Vec<_> = Lifecycle::lacking(&enabled(&rules))
        .filter_map(rule)
        .collect();
    rules.retain(|old| !added.iter().any(|new| new.id == old.id));
    let configuration = BucketLifecycleConfiguration::builder()
        .set_rules(Some(
            rules.into_iter().map(with_filter).chain(added).collect(),
        ))
        .build()
        .ok();
    let request = on_bucket!(aws, bucket, put_bucket_lifecycle_configuration)
        .set_lifecycle_configuration(configuration)
        .set_transition_default_minimum_object_size(smallest);
    Ok(call.send(|| request.clone().send()).await.map(drop)?)
}

impl Describe for Lifecycle {
    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        vec![allow(
            "Hardening",
            "s3",
            "GetLifecycleConfiguration PutLifecycleConfiguration",
            [self.0.arn()],
        )]
    }

    fn render(&self) -> Vec<(String, Value)> {
        let rules = DOCUMENTS.map(|it| json!({"ID": Lifecycle::rule_id(it), "Status": "Enabled",
            "Filter": {"Prefix": it}, "NoncurrentVersionExpiration": {"NoncurrentDays": Lifecycle::DAYS}}));
        vec![(
            "09-bucket-lifecycle.json".into(),
            json!({"Bucket": self.0.name, "LifecycleConfiguration": {"Rules": rules}}),
        )]
    }
}
