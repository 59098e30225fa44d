//! Reading distributions.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use aws_sdk_cloudfront::types as sdk;
use aws_sdk_cloudfront::types::DistributionConfig;

use super::config;
use crate::aws::{Aws, AwsResult, Reply};
use credstrap_core::model::Fact;
use credstrap_core::model::inventory::LiveDistribution;
use credstrap_core::model::names::{BucketRef, Issuer, S3Url, StackName};

/// A listing's summary and a lookup's answer have the same fields in different types.
macro_rules! live_from {
    ($head:expr, $config:expr) => {{
        let target = $config
            .default_cache_behavior()
            .map(|behavior| behavior.target_origin_id());
        let mut origins: Vec<_> = $config
            .origins()
            .iter()
            .flat_map(|origins| origins.items())
            .collect();
        origins.sort_by_key(|origin| Some(origin.id()) != target);
        LiveDistribution {
            id: $head.id.clone(),
            arn: $head.arn.clone(),
            domain: $head.domain_name.clone(),
            aliases: $config
                .aliases()
                .map(|aliases| aliases.items().to_vec())
                .unwrap_or_default(),
            certificate: $config
                .viewer_certificate()
                .and_then(|it| it.acm_certificate_arn.clone()),
            oldest_tls: $config
                .viewer_certificate()
                .and_then(|it| it.minimum_protocol_version())
                .map_or("", |it| it.as_str())
                .into(),
            web_acl: Option::<String>::from($config.web_acl_id.clone())
                .filter(|arn| !arn.is_empty()),
            root_object: String::new(),
            deployed: $head.status == "Deployed",
            modified: $head.last_modified_time.secs(),
            comment: $config.comment.clone(),
            enabled: $config.enabled,
            access: origins.first().and_then(|origin| config::access_of(origin)),
            origin_path: origins
                .first()
                .and_then(|origin| origin.origin_path.clone())
                .unwrap_or_default(),
            origins: origins
                .iter()
                .map(|origin| origin.domain_name.clone())
                .collect(),
            tags: Fact::NOT_ASKED,
        }
    }};
}

/// An account's distributions, indexed once so that each stack finds its own without a pass over
/// all.
#[derive(Default)]
pub struct Distributions {
    pub all: Vec<LiveDistribution>,
    /// By comment, by the bucket of each origin, and by each host name that it serves.
    index: BTreeMap<String, BTreeSet<usize>>,
}

impl Distributions {
    fn new(all: Vec<LiveDistribution>) -> Self {
        let mut index = BTreeMap::<String, BTreeSet<usize>>::new();
        for (position, live) in all.iter().enumerate() {
            let buckets = live
                .origins
                .iter()
                .filter_map(|origin| Some(S3Url::parse(origin)?.bucket));
            let texts = live
                .aliases
                .iter()
                .chain([&live.domain, &live.comment])
                .map(String::as_str);
            for key in texts.chain(buckets) {
                index.entry(key.into()).or_default().insert(position);
            }
        }
        Self { all, index }
    }

    fn under<'a>(&self, keys: impl IntoIterator<Item = &'a str>) -> Vec<&LiveDistribution> {
        let positions: BTreeSet<_> = keys
            .into_iter()
            .filter_map(|key| self.index.get(key))
            .flatten()
            .collect();
        positions
            .into_iter()
            .map(|position| &self.all[*position])
            .collect()
    }

    /// Those that have the stack's comment, or read one of these buckets.
    pub fn concerning(&self, name: &StackName, buckets: &[BucketRef]) -> Vec<&LiveDistribution> {
        let comment = name.owner_key();
        let mut found = self.under(
            buckets
                .iter()
                .map(|bucket| &*bucket.name)
                .chain([&*comment]),
        );
        found.retain(|live| buckets.iter().any(|bucket| live.concerns(name, bucket)));
        found
    }

    pub fn serving(&self, issuer: &Issuer) -> Option<&LiveDistribution> {
        self.under([issuer.host_and_path().0])
            .into_iter()
            .find(|live| live.answers_for(issuer))
    }
}

pub async fn list(aws: &Aws) -> AwsResult<Rc<Distributions>> {
    let request = |marker| {
        aws.cloudfront()
            .list_distributions()
            .set_marker(marker)
            .send()
    };
    let listing = aws
        .call("cloudfront:ListDistributions", "")
        .impatient()
        .once(async |call| {
            let pages = call.pages(request, |page| {
                let Some(page) = page.distribution_list else {
                    return (Vec::new(), None);
                };
                let items = page
                    .items()
                    .iter()
                    .map(|summary| live_from!(summary, summary))
                    .collect();
                (items, page.next_marker.filter(|_| page.is_truncated))
            });
            Ok(Rc::new(Distributions::new(pages.await?)))
        });
    listing.await
}

/// Looks one up by ID, which works before listings show it.
pub async fn get(aws: &Aws, id: &str) -> AwsResult<Option<LiveDistribution>> {
    let listed = aws
        .call("cloudfront:ListDistributions", "")
        .recall::<AwsResult<Rc<Distributions>>>();
    match listed.and_then(|listed| listed.ok()?.all.iter().find(|live| live.id == id).cloned()) {
        Some(live) => Ok(Some(live)),
        None => get_in_full(aws, id).await,
    }
}

/// With what a listing does not show.
pub async fn get_in_full(aws: &Aws, id: &str) -> AwsResult<Option<LiveDistribution>> {
    Ok(get_with_config(aws, id).await?.map(|(live, ..)| live))
}

/// With the ETag.
pub(super) async fn get_with_config(
    aws: &Aws,
    id: &str,
) -> AwsResult<Option<(LiveDistribution, DistributionConfig, Option<String>)>> {
    let request = || aws.cloudfront().get_distribution().id(id).send();
    let reply = aws
        .call("cloudfront:GetDistribution", id)
        .once(async |call| call.send(request).await)
        .await;
    Ok(reply.or_absent()?.and_then(|reply| {
        Some((
            from_reply(reply.distribution())?,
            reply.distribution?.distribution_config?,
            reply.e_tag,
        ))
    }))
}

/// `None` if a lagging listing showed a distribution that is gone.
pub async fn with_tags(aws: &Aws, live: LiveDistribution) -> AwsResult<Option<LiveDistribution>> {
    let request = || {
        aws.cloudfront()
            .list_tags_for_resource()
            .resource(&live.arn)
            .send()
    };
    let reply = aws
        .call("cloudfront:ListTagsForResource", &live.id)
        .once(async |call| call.send(request).await)
        .await;
    let tags = reply.fact()?.map(|reply| {
        let items = reply.tags.and_then(|tags| tags.items).into_iter().flatten();
        items
            .map(|tag| (tag.key, tag.value.unwrap_or_default()))
            .collect()
    });
    Ok((!tags.is_absent()).then_some(LiveDistribution { tags, ..live }))
}

pub(super) fn from_reply(reply: Option<&sdk::Distribution>) -> Option<LiveDistribution> {
    let head = reply?;
    let config = reply?.distribution_config()?;
    Some(LiveDistribution {
        root_object: config.default_root_object.clone().unwrap_or_default(),
        ..live_from!(head, config)
    })
}
