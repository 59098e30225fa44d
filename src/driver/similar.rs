//! A `delete` that finds nothing may have been given a mistyped name.

use std::collections::BTreeSet;

use crate::aws::Aws;
use crate::resource::role::read;
use crate::resource::{distribution, provider};
use credstrap_core::model::names::{S3Url, StackName};
use credstrap_core::model::{join, similar};

/// Goes by the listings that `delete` has read already.
pub async fn suggest(aws: &Aws, name: &StackName) {
    let mut names = BTreeSet::new();
    for role in read::list(aws).await.unwrap_or_default().all() {
        let suffix = role
            .secret
            .as_ref()
            .map(|secret| format!("-{}-", secret.namespace));
        names.extend(
            suffix.and_then(|suffix| Some(role.name().rsplit_once(&suffix)?.0.to_string())),
        );
    }
    for issuer in provider::list(aws).await.unwrap_or_default().iter() {
        names.extend(
            S3Url::parse(issuer.without_scheme())
                .and_then(|url| StackName::of_bucket(url.bucket))
                .map(|(name, _)| name.to_string()),
        );
    }
    if aws.partition().has_cloudfront() {
        let listed = distribution::list(aws).await.unwrap_or_default();
        names.extend(
            listed
                .all
                .iter()
                .filter_map(|any| StackName::from_owner_key(&any.comment))
                .map(|name| name.to_string()),
        );
    }
    let likely = similar(name, names);
    if !likely.is_empty() {
        aws.journal.warn(format!(
            "nothing is named {name}; stacks with similar names: {}",
            join(likely)
        ));
    }
}
