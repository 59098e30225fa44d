//! The distribution's configuration, as ccoctl makes it.

use aws_sdk_cloudfront::error::BuildError;
use aws_sdk_cloudfront::types::{
    AllowedMethods, CachedMethods, DefaultCacheBehavior, DistributionConfig, Method, Origin, Origins, S3OriginConfig,
    Tag, Tags as TagList, ViewerProtocolPolicy,
};
use serde_json::{Value, json};

use super::Distribution;
use crate::base::names::{AccessKind, AccessRef};
use crate::base::tags::{self, Tags};

/// AWS's managed policy, so that a new key is served at once.
const CACHING_DISABLED: &str = "4135ea2d-6df8-44a3-9df3-4b5a84be39ad";
const IDENTITY_PATH: &str = "origin-access-identity/cloudfront/";

pub fn new(wanted: &Distribution, access: &AccessRef) -> Result<DistributionConfig, BuildError> {
    let host = wanted.folder.bucket.host();
    let mut origin = Origin::builder().id(&host).domain_name(&host).build()?;
    set_access(&mut origin, access);
    let cached = CachedMethods::builder().quantity(2).items(Method::Get).items(Method::Head).build()?;
    let methods =
        AllowedMethods::builder().quantity(2).items(Method::Get).items(Method::Head).cached_methods(cached).build()?;
    let behavior = DefaultCacheBehavior::builder()
        .target_origin_id(host)
        .viewer_protocol_policy(ViewerProtocolPolicy::HttpsOnly)
        .cache_policy_id(CACHING_DISABLED)
        .allowed_methods(methods)
        .build()?;
    DistributionConfig::builder()
        .caller_reference(&*wanted.stack)
        .comment(wanted.stack.owner_key())
        .enabled(true)
        .origins(Origins::builder().quantity(1).items(origin).build()?)
        .default_cache_behavior(behavior)
        .build()
}

/// [`new`] as input for `create-distribution-with-tags`.
pub fn cli_input(wanted: &Distribution, access: &AccessRef) -> Value {
    let host = wanted.folder.bucket.host();
    let mut origin =
        json!({"Id": host, "DomainName": host, "S3OriginConfig": {"OriginAccessIdentity": identity_path(access)}});
    if access.kind == AccessKind::Control {
        origin["OriginAccessControlId"] = json!(access.id);
    }
    let methods = ["GET", "HEAD"];
    json!({"DistributionConfigWithTags": {
        "DistributionConfig": {
            "CallerReference": wanted.stack,
            "Comment": wanted.stack.owner_key(),
            "Enabled": true,
            "Origins": {"Quantity": 1, "Items": [origin]},
            "DefaultCacheBehavior": {
                "TargetOriginId": host,
                "ViewerProtocolPolicy": "https-only",
                "CachePolicyId": CACHING_DISABLED,
                "AllowedMethods": {"Quantity": 2, "Items": methods, "CachedMethods": {"Quantity": 2, "Items": methods}},
            },
        },
        "Tags": {"Items": tags::as_list(&wanted.tagging.for_new())},
    }})
}

/// Enables the distribution and points its default origin at the bucket; the rest stays as people set it.
pub fn repair(config: &mut DistributionConfig, wanted: &Distribution, access: &AccessRef) {
    config.enabled = true;
    let target = config.default_cache_behavior.as_ref().map(|behavior| &behavior.target_origin_id);
    for origin in
        config.origins.iter_mut().flat_map(|origins| &mut origins.items).filter(|origin| Some(&origin.id) == target)
    {
        origin.domain_name = wanted.folder.bucket.host();
        origin.custom_origin_config = None;
        set_access(origin, access);
    }
}

pub fn access_of(origin: &Origin) -> Option<AccessRef> {
    let control = origin.origin_access_control_id().filter(|id| !id.is_empty()).map(|id| (AccessKind::Control, id));
    let identity =
        origin.s3_origin_config().and_then(|config| config.origin_access_identity().strip_prefix(IDENTITY_PATH));
    control.or(identity.map(|id| (AccessKind::Identity, id))).map(|(kind, id)| AccessRef { kind, id: id.into() })
}

pub fn tag_list(tags: &Tags) -> TagList {
    let tags = tags.iter().filter_map(|(key, value)| Tag::builder().key(key).value(value).build().ok());
    TagList::builder().set_items(Some(tags.collect())).build()
}

fn set_access(origin: &mut Origin, access: &AccessRef) {
    origin.s3_origin_config = Some(S3OriginConfig::builder().origin_access_identity(identity_path(access)).build());
    origin.origin_access_control_id = (access.kind == AccessKind::Control).then(|| access.id.clone());
}

/// With a control, CloudFront wants this present and empty.
fn identity_path(access: &AccessRef) -> String {
    if access.kind == AccessKind::Identity { format!("{IDENTITY_PATH}{}", access.id) } else { String::new() }
}
