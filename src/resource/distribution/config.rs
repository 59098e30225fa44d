//! The distribution's configuration, as ccoctl makes it.

use aws_sdk_cloudfront::error::BuildError;
use aws_sdk_cloudfront::types::{
    Aliases, AllowedMethods, CachedMethods, DefaultCacheBehavior, DistributionConfig, Method,
    Origin, Origins, S3OriginConfig, SslSupportMethod, Tag, Tags as TagList, ViewerCertificate,
    ViewerProtocolPolicy,
};
use serde_json::{Value, json};

use credstrap_core::model::documents::DISCOVERY;
use credstrap_core::model::inventory::{OLDEST_TLS, is_new_tls};
use credstrap_core::model::names::{AccessKind, AccessRef};
use credstrap_core::model::tags::{self, Tags};
use credstrap_core::planner::resource::{Distribution, ViewerSettings};

/// AWS's managed policy, so that a new key is served at once.
pub const CACHING_DISABLED: &str = "4135ea2d-6df8-44a3-9df3-4b5a84be39ad";
const IDENTITY_PATH: &str = "origin-access-identity/cloudfront/";

pub fn new(wanted: &Distribution, access: &AccessRef) -> Result<DistributionConfig, BuildError> {
    let host = wanted.folder.bucket.host();
    let mut origin = Origin::builder()
        .id(&host)
        .domain_name(&host)
        .origin_path(wanted.origin_path())
        .build()?;
    set_access(&mut origin, access);
    let cached = CachedMethods::builder()
        .quantity(2)
        .items(Method::Get)
        .items(Method::Head)
        .build()?;
    let methods = AllowedMethods::builder()
        .quantity(2)
        .items(Method::Get)
        .items(Method::Head)
        .cached_methods(cached)
        .build()?;
    let behavior = DefaultCacheBehavior::builder()
        .target_origin_id(host)
        .viewer_protocol_policy(ViewerProtocolPolicy::HttpsOnly)
        .cache_policy_id(CACHING_DISABLED)
        .allowed_methods(methods)
        .build()?;
    let mut config = DistributionConfig::builder()
        .caller_reference(&wanted.reference)
        .comment(wanted.stack.owner_key())
        .enabled(true)
        .origins(Origins::builder().quantity(1).items(origin).build()?)
        .default_cache_behavior(behavior)
        .build()?;
    set_viewer(&mut config, &wanted.viewer);
    Ok(config)
}

fn set_viewer(config: &mut DistributionConfig, wanted: &ViewerSettings) {
    let mut aliases = config
        .aliases()
        .map(|aliases| aliases.items().to_vec())
        .unwrap_or_default();
    if let Some(alias) = wanted
        .alias
        .clone()
        .filter(|alias| !aliases.contains(alias))
    {
        aliases.push(alias);
        config.aliases = Aliases::builder()
            .quantity(aliases.len() as i32)
            .set_items(Some(aliases))
            .build()
            .ok();
    }
    if let Some(arn) = &wanted.certificate {
        let present = config
            .viewer_certificate()
            .and_then(|it| it.minimum_protocol_version.clone());
        let certificate = ViewerCertificate::builder()
            .cloud_front_default_certificate(false)
            .acm_certificate_arn(&**arn)
            .ssl_support_method(SslSupportMethod::SniOnly)
            .minimum_protocol_version(
                present
                    .filter(|it| is_new_tls(it.as_str()))
                    .unwrap_or(OLDEST_TLS.into()),
            );
        config.viewer_certificate = Some(certificate.build());
    }
    if !wanted.web_acl.is_kept() {
        config.web_acl_id = Some(
            wanted
                .web_acl
                .value()
                .map(ToString::to_string)
                .unwrap_or_default(),
        );
    }
    if wanted.has_root_object && config.default_root_object().is_none_or(str::is_empty) {
        config.default_root_object = Some(DISCOVERY.into());
    }
}

/// [`new`] as input for `create-distribution-with-tags`.
pub fn cli_input(wanted: &Distribution, access: &AccessRef) -> Value {
    let host = wanted.folder.bucket.host();
    let mut origin = json!({"Id": host, "DomainName": host,
        "S3OriginConfig": {"OriginAccessIdentity": identity_path(access)}});
    if access.kind == AccessKind::Control {
        origin["OriginAccessControlId"] = json!(access.id);
    }
    let methods = ["GET", "HEAD"];
    let mut input = json!({"DistributionConfigWithTags": {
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
    }});
    let config = &mut input["DistributionConfigWithTags"]["DistributionConfig"];
    let viewer = &wanted.viewer;
    if let (Some(alias), Some(arn)) = (&viewer.alias, &viewer.certificate) {
        config["Aliases"] = json!({"Quantity": 1, "Items": [alias]});
        config["ViewerCertificate"] = json!({"ACMCertificateArn": arn,
            "SSLSupportMethod": "sni-only", "MinimumProtocolVersion": OLDEST_TLS});
    }
    if let Some(arn) = viewer.web_acl.value() {
        config["WebACLId"] = json!(arn);
    }
    if viewer.has_root_object {
        config["DefaultRootObject"] = json!(DISCOVERY);
    }
    input
}

/// Enables the distribution and points its default origin at the bucket; the rest stays as people
/// set it.
pub fn repair(config: &mut DistributionConfig, wanted: &Distribution, access: &AccessRef) {
    config.enabled = true;
    set_viewer(config, &wanted.viewer);
    let target = config
        .default_cache_behavior
        .as_ref()
        .map(|behavior| &behavior.target_origin_id);
    for origin in config
        .origins
        .iter_mut()
        .flat_map(|origins| &mut origins.items)
        .filter(|origin| Some(&origin.id) == target)
    {
        origin.domain_name = wanted.folder.bucket.host();
        origin.custom_origin_config = None;
        if wanted.sets_path {
            origin.origin_path = Some(wanted.origin_path());
        }
        set_access(origin, access);
    }
}

pub fn access_of(origin: &Origin) -> Option<AccessRef> {
    let control = origin
        .origin_access_control_id()
        .filter(|id| !id.is_empty())
        .map(|id| (AccessKind::Control, id));
    let identity = origin
        .s3_origin_config()
        .and_then(|config| config.origin_access_identity().strip_prefix(IDENTITY_PATH));
    control
        .or(identity.map(|id| (AccessKind::Identity, id)))
        .map(|(kind, id)| AccessRef {
            kind,
            id: id.into(),
        })
}

pub fn tag_list(tags: &Tags) -> TagList {
    let tags = tags
        .iter()
        .filter_map(|(key, value)| Tag::builder().key(key).value(value).build().ok());
    TagList::builder().set_items(Some(tags.collect())).build()
}

fn set_access(origin: &mut Origin, access: &AccessRef) {
    origin.s3_origin_config = Some(
        S3OriginConfig::builder()
            .origin_access_identity(identity_path(access))
            .build(),
    );
    origin.origin_access_control_id =
        (access.kind == AccessKind::Control).then(|| access.id.clone());
}

/// With a control, CloudFront wants this present and empty.
fn identity_path(access: &AccessRef) -> String {
    if access.kind == AccessKind::Identity {
        format!("{IDENTITY_PATH}{}", access.id)
    } else {
        String::new()
    }
}
