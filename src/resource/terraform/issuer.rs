//! The bucket, what serves it, the documents and the identity provider.

use serde_json::{Value, json};

use super::hcl::{Block, quoted};
use super::references::References;
use crate::resource::distribution::CACHING_DISABLED;
use crate::resource::{access_log, provider};
use credstrap_core::model::documents::{self, DISCOVERY, DOCUMENTS, KEYS};
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::inventory::OLDEST_TLS;
use credstrap_core::model::keys::Jwks;
use credstrap_core::model::names::{AccessKind, IDENTITY_PREFIX};
use credstrap_core::model::policy::Policy;
use credstrap_core::planner::resource::{self as spec, Lifecycle, Resource};

pub const BUCKET: &str = "aws_s3_bucket.issuer";
pub const DISTRIBUTION: &str = "aws_cloudfront_distribution.issuer";
pub const PROVIDER: &str = "aws_iam_openid_connect_provider.issuer";
const BLOCK: &str = "aws_s3_bucket_public_access_block.issuer";
const POLICY: &str = "aws_s3_bucket_policy.issuer";
const VERSIONING: &str = "aws_s3_bucket_versioning.issuer";
const IDENTITY: &str = "aws_cloudfront_origin_access_identity.issuer";
const CONTROL: &str = "aws_cloudfront_origin_access_control.issuer";
const DISCOVERY_OBJECT: &str = "aws_s3_object.discovery";
const KEYS_OBJECT: &str = "aws_s3_object.keys";

pub struct Issuer<'a> {
    pub references: &'a References,
    pub is_protected: bool,
    /// It serves under the company's domain, which can lead to it only after the first apply.
    pub has_alias: bool,
}

impl Issuer<'_> {
    /// Every kind is named, so that a new one cannot be left out of an export unnoticed.
    pub fn blocks(&self, resource: &Resource) -> Result<Vec<Block>> {
        Ok(match resource {
            Resource::Bucket(it) => vec![self.bucket(it)],
            Resource::Block(it) => vec![public_access_block(it)],
            Resource::BucketPolicy(it) => vec![self.policy(it)],
            Resource::Versioning(_) => vec![
                on_bucket(VERSIONING)
                    .with(Block::new("versioning_configuration").text("status", "Enabled")),
            ],
            Resource::Lifecycle(_) => vec![lifecycle()],
            Resource::AccessLog(it) => Vec::from_iter(self.access_log(it)),
            Resource::OriginAccess(it) => vec![origin_access(it)],
            Resource::Distribution(it) => vec![self.distribution(it)],
            Resource::Discovery(it) => self.object(
                DISCOVERY_OBJECT,
                DISCOVERY,
                &it.documents,
                &documents::discovery(&it.issuer(), &it.algorithms),
            ),
            Resource::KeySet(it) => self.object(
                KEYS_OBJECT,
                KEYS,
                &it.documents,
                &json!(it.change.applied_to(&Jwks::default(), &Jwks::default())?),
            ),
            Resource::Provider(it) => vec![self.provider(it)],
            // Roles have a part of their own. The others are only checked, or exist only later in a
            // stack's life.
            Resource::Role(_)
            | Resource::SuppliedRole(_)
            | Resource::ManagedPolicy(_)
            | Resource::RetiredKeys(_)
            | Resource::RetiredRecord(_) => Vec::new(),
            Resource::Annotation(_)
            | Resource::InCluster(_)
            | Resource::Cutoff(_)
            | Resource::Escrow(_)
            | Resource::Join(_)
            | Resource::KeyFiles(_)
            | Resource::Marks(_)
            | Resource::Release(_)
            | Resource::ReleaseMark(_)
            | Resource::Removal(_)
            | Resource::TextFile(_)
            | Resource::TrustEdit(_) => {
                return Err(Error::input(format!(
                    "an export cannot hold the {}",
                    resource.label()
                )));
            }
        })
    }

    fn bucket(&self, wanted: &spec::Bucket) -> Block {
        Block::resource(BUCKET)
            .because(
                "force_destroy is for the list of retired keys that `credstrap keys revoke` adds.",
            )
            .set("region", "local.region")
            .set("bucket", self.references.quoted(&wanted.bucket.name))
            .set_some(
                "bucket_namespace",
                wanted
                    .bucket
                    .is_account_regional()
                    .then(|| quoted("account-regional")),
            )
            .set("force_destroy", true)
            .tags(&wanted.tagging.for_new())
            .with(super::protection(self.is_protected))
    }

    fn policy(&self, wanted: &spec::BucketPolicy) -> Block {
        let references = References::default()
            .with(wanted.bucket.arn(), format!("{BUCKET}.arn"))
            .with(
                format!("{IDENTITY_PREFIX}{}", super::ACCESS_STAND_IN),
                format!("{IDENTITY}.iam_arn"),
            )
            .with(super::DISTRIBUTION_STAND_IN, format!("{DISTRIBUTION}.arn"))
            .then(self.references);
        let document = references.document(&wanted.after(&Policy::default(), false).to_json());
        on_bucket(POLICY)
            .heredoc("policy", "POLICY", &document)
            .after(&[BLOCK])
    }

    fn access_log(&self, wanted: &spec::AccessLog) -> Option<Block> {
        let block = on_bucket("aws_s3_bucket_logging.issuer")
            .text("target_bucket", wanted.target.as_ref()?);
        Some(block.set(
            "target_prefix",
            self.references.quoted(&access_log::prefix(&wanted.bucket)),
        ))
    }

    fn distribution(&self, wanted: &spec::Distribution) -> Block {
        let viewer = &wanted.viewer;
        let methods = ["GET", "HEAD"];
        let origin = Block::new("origin").text("origin_id", "issuer").set(
            "domain_name",
            format!("{BUCKET}.bucket_regional_domain_name"),
        );
        let origin = match wanted.access_kind {
            AccessKind::Control => origin.set("origin_access_control_id", format!("{CONTROL}.id")),
            AccessKind::Identity => origin.with(Block::new("s3_origin_config").set(
                "origin_access_identity",
                format!("{IDENTITY}.cloudfront_access_identity_path"),
            )),
        };
        let behavior = Block::new("default_cache_behavior")
            .because("With AWS's policy CachingDisabled, a new key is served at once.")
            .text("target_origin_id", "issuer")
            .text("viewer_protocol_policy", "https-only")
            .text("cache_policy_id", CACHING_DISABLED)
            .texts("allowed_methods", methods)
            .texts("cached_methods", methods);
        let certificate = match &viewer.certificate {
            None => Block::new("viewer_certificate").set("cloudfront_default_certificate", true),
            Some(arn) => Block::new("viewer_certificate")
                .set("acm_certificate_arn", self.references.quoted(arn))
                .text("ssl_support_method", "sni-only")
                .text("minimum_protocol_version", OLDEST_TLS),
        };
        Block::resource(DISTRIBUTION)
            .set("enabled", true)
            .text("comment", &wanted.stack.exported_key())
            .set_some(
                "aliases",
                viewer.alias.as_ref().map(|_| "[local.issuer_host]"),
            )
            .set_some(
                "web_acl_id",
                viewer
                    .web_acl
                    .value()
                    .map(|arn| self.references.quoted(arn)),
            )
            .set_some(
                "default_root_object",
                viewer.has_root_object.then(|| quoted(DISCOVERY)),
            )
            .tags(&wanted.tagging.for_new())
            .with(origin)
            .with(behavior)
            .with(
                Block::new("restrictions")
                    .with(Block::new("geo_restriction").text("restriction_type", "none")),
            )
            .with(certificate)
            .with(super::protection(self.is_protected))
    }

    /// The ETag lets a plan see a change that was made to the object.
    fn object(
        &self,
        address: &str,
        name: &str,
        documents: &spec::Documents,
        content: &Value,
    ) -> Vec<Block> {
        let local = address.rsplit('.').next().unwrap_or_default();
        let object = on_bucket(address)
            .text("key", name)
            .text("content_type", "application/json")
            .text("cache_control", &documents::cache_control())
            .set("content", format!("local.{local}"))
            .set("etag", format!("md5(local.{local})"))
            .tags(&documents.tags_for(None))
            .with(without_default_tags());
        vec![
            Block::new("locals").heredoc(local, "JSON", &self.references.document(content)),
            object,
        ]
    }

    fn provider(&self, wanted: &spec::Provider) -> Block {
        // With a thumbprint IAM does not ask the issuer for one.
        let thumbprints = self
            .has_alias
            .then(|| format!("[{}]", quoted(provider::AMAZON_ROOT_THUMBPRINT)));
        Block::resource(PROVIDER)
            .because(
                "It is made once the issuer serves, and destroyed before \
                 anyone else could take the issuer's name.",
            )
            .set("url", super::ISSUER_URL)
            .texts("client_id_list", &wanted.audiences)
            .set_some("thumbprint_list", thumbprints)
            .tags(&wanted.tagging.for_new())
            .after(&[POLICY, DISCOVERY_OBJECT, KEYS_OBJECT])
            .with(super::protection(self.is_protected))
    }
}

fn without_default_tags() -> Block {
    Block::new("override_provider")
        .because("An object takes only ten tags, so the provider's default tags stay off it.")
        .with(Block::new("default_tags").set("tags", "{}"))
}

fn on_bucket(address: &str) -> Block {
    Block::resource(address)
        .set("region", "local.region")
        .set("bucket", format!("{BUCKET}.id"))
}

fn public_access_block(wanted: &spec::Block) -> Block {
    let flags = wanted.wanted();
    on_bucket(BLOCK)
        .set("block_public_acls", flags.block_public_acls)
        .set("ignore_public_acls", flags.ignore_public_acls)
        .set("block_public_policy", flags.block_public_policy)
        .set("restrict_public_buckets", flags.restrict_public_buckets)
}

fn lifecycle() -> Block {
    let rule = |document: &str| {
        Block::new("rule")
            .text("id", &Lifecycle::rule_id(document))
            .text("status", "Enabled")
            .with(Block::new("filter").text("prefix", document))
            .with(
                Block::new("noncurrent_version_expiration").set("noncurrent_days", Lifecycle::DAYS),
            )
    };
    let block = on_bucket("aws_s3_bucket_lifecycle_configuration.issuer");
    DOCUMENTS
        .map(rule)
        .into_iter()
        .fold(block, Block::with)
        .after(&[VERSIONING])
}

fn origin_access(wanted: &spec::OriginAccess) -> Block {
    let mark = wanted.stack.exported_key();
    let block = match wanted.kind {
        AccessKind::Identity => Block::resource(IDENTITY).text("comment", &mark),
        AccessKind::Control => Block::resource(CONTROL)
            .text("name", &wanted.stack.bucket())
            .text("description", &mark)
            .text("origin_access_control_origin_type", "s3")
            .text("signing_protocol", "sigv4")
            .text("signing_behavior", "always"),
    };
    block
        .because(
            "It takes no tags, so it does not outlive the bucket, \
             whose tags say that Terraform manages the stack.",
        )
        .after(&[BUCKET])
}
