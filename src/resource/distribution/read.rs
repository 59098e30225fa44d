//! Reading distributions.

use std::rc::Rc;

use aws_sdk_cloudfront::types as sdk;
use aws_sdk_cloudfront::types::DistributionConfig;

use super::config;
use crate::aws::{Aws, AwsResult, Reply};
use crate::model::names::{AccessRef, BucketRef, Folder, Issuer, StackName};
use crate::model::tags::{self, Owner, Tags};

#[derive(Clone, Debug, Default)]
pub struct Live {
    pub id: String,
    pub arn: String,
    pub domain: String,
    pub aliases: Vec<String>,
    pub certificate: Option<String>,
    pub oldest_tls: String,
    pub web_acl: Option<String>,
    /// Only a lookup shows it.
    pub root_object: String,
    pub comment: String,
    pub enabled: bool,
    pub deployed: bool,
    /// Unix time of its last change.
    pub modified: i64,
    /// The host of each origin, the default one first.
    pub origins: Vec<String>,
    /// Of the default origin.
    pub origin_path: String,
    pub access: Option<AccessRef>,
    /// Empty until [`with_tags`].
    pub tags: Tags,
}

/// A listing's summary and a lookup's answer have the same fields in different types.
macro_rules! live_from {
    ($head:expr, $config:expr) => {{
        let target = $config.default_cache_behavior().map(|behavior| behavior.target_origin_id());
        let mut origins: Vec<_> = $config.origins().iter().flat_map(|origins| origins.items()).collect();
        origins.sort_by_key(|origin| Some(origin.id()) != target);
        Live {
            id: $head.id.clone(),
            arn: $head.arn.clone(),
            domain: $head.domain_name.clone(),
            aliases: $config.aliases().map(|aliases| aliases.items().to_vec()).unwrap_or_default(),
            certificate: $config.viewer_certificate().and_then(|it| it.acm_certificate_arn.clone()),
            oldest_tls: $config
                .viewer_certificate()
                .and_then(|it| it.minimum_protocol_version())
                .map_or("", |it| it.as_str())
                .into(),
            web_acl: Option::<String>::from($config.web_acl_id.clone()).filter(|arn| !arn.is_empty()),
            root_object: String::new(),
            deployed: $head.status == "Deployed",
            modified: $head.last_modified_time.secs(),
            comment: $config.comment.clone(),
            enabled: $config.enabled,
            access: origins.first().and_then(|origin| config::access_of(origin)),
            origin_path: origins.first().and_then(|origin| origin.origin_path.clone()).unwrap_or_default(),
            origins: origins.iter().map(|origin| origin.domain_name.clone()).collect(),
            tags: Tags::new(),
        }
    }};
}

impl Live {
    pub(super) fn from_reply(reply: Option<&sdk::Distribution>) -> Option<Self> {
        let (head, config) = (reply?, reply?.distribution_config()?);
        Some(Self { root_object: config.default_root_object.clone().unwrap_or_default(), ..live_from!(head, config) })
    }

    pub fn issuer(&self) -> Issuer {
        Issuer::at(&self.domain)
    }

    /// The folder of `bucket` from which it would serve this issuer, if the issuer's host is one of its names.
    pub fn folder_for(&self, issuer: &Issuer, bucket: &BucketRef) -> Option<Folder> {
        self.answers_for(issuer).then(|| bucket.folder(&format!("{}/{}", self.origin_path, issuer.host_and_path().1)))
    }

    pub fn answers_for(&self, issuer: &Issuer) -> bool {
        self.aliases.iter().chain([&self.domain]).any(|name| name == issuer.host_and_path().0)
    }

    pub fn reads(&self, bucket: &BucketRef) -> bool {
        self.origins.iter().any(|host| bucket.has_host(host))
    }

    /// Whether its tags are worth a call.
    pub fn concerns(&self, name: &StackName, bucket: &BucketRef) -> bool {
        self.comment == name.owner_key() || self.reads(bucket)
    }

    pub fn is_ours(&self, name: &StackName, bucket: &BucketRef) -> bool {
        match tags::owner(&self.tags, name) {
            Owner::Nobody => self.comment == name.owner_key() && self.reads(bucket) && self.origin_path.is_empty(),
            owner => owner == Owner::Us,
        }
    }
}

pub async fn list(aws: &Aws) -> AwsResult<Rc<Vec<Live>>> {
    let request = |marker| aws.cloudfront().list_distributions().set_marker(marker).send();
    let listing = aws.call("cloudfront:ListDistributions", "").impatient().once(async |call| {
        let pages = call.pages(request, |page| {
            let Some(page) = page.distribution_list else { return (Vec::new(), None) };
            let items = page.items().iter().map(|summary| live_from!(summary, summary)).collect();
            (items, page.next_marker.filter(|_| page.is_truncated))
        });
        pages.await.map(Rc::new)
    });
    listing.await
}

/// Looks one up by ID, which works before listings show it.
pub async fn get(aws: &Aws, id: &str) -> AwsResult<Option<Live>> {
    let listed = aws.call("cloudfront:ListDistributions", "").recall::<AwsResult<Rc<Vec<Live>>>>();
    match listed.and_then(|listed| listed.ok()?.iter().find(|live| live.id == id).cloned()) {
        Some(live) => Ok(Some(live)),
        None => Ok(get_with_config(aws, id).await?.map(|(live, ..)| live)),
    }
}

/// With the ETag.
pub(super) async fn get_with_config(
    aws: &Aws,
    id: &str,
) -> AwsResult<Option<(Live, DistributionConfig, Option<String>)>> {
    let request = || aws.cloudfront().get_distribution().id(id).send();
    let reply = aws.call("cloudfront:GetDistribution", id).once(async |call| call.send(request).await).await;
    Ok(reply.or_absent()?.and_then(|reply| {
        Some((Live::from_reply(reply.distribution())?, reply.distribution?.distribution_config?, reply.e_tag))
    }))
}

/// `None` if a lagging listing showed a distribution that is gone.
pub async fn with_tags(aws: &Aws, live: Live) -> AwsResult<Option<Live>> {
    let request = || aws.cloudfront().list_tags_for_resource().resource(&live.arn).send();
    let reply = aws.call("cloudfront:ListTagsForResource", &live.id).once(async |call| call.send(request).await).await;
    Ok(reply.or_absent()?.map(|reply| {
        let items = reply.tags.and_then(|tags| tags.items).into_iter().flatten();
        Live { tags: items.map(|tag| (tag.key, tag.value.unwrap_or_default())).collect(), ..live }
    }))
}
