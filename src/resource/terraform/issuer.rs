//! The bucket, what serves it, the documents and the identity provider.

use serde_json::{Value, json};

use super::adopted;
use super::hcl::{Block, quoted};
use super::references::References;
use crate::resource::distribution::CACHING_DISABLED;
use crate::resource::{access_log, provider};
use credstrap_core::model::Fact;
use credstrap_core::model::documents::{self, DISCOVERY, DOCUMENTS, KEYS, RETIRED_KEYS};
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::inventory::{Inventory, OLDEST_TLS};
use credstrap_core::model::keys::Jwks;
use credstrap_core::model::names::{AccessKind, IDENTITY_PREFIX};
use credstrap_core::model::policy::Policy;
use credstrap_core::model::tags::{Tagging, Tags};
use credstrap_core::planner::adoption::Adoption;
use credstrap_core::planner::resource::{self as spec, Lifecycle, Principal, Resource};

pub const BUCKET: &str = "aws_s3_bucket.issuer";
pub const DISTRIBUTION: &str = "aws_cloudfront_distribution.issuer";
pub const PROVIDER: &str = "aws_iam_openid_connect_provider.issuer";
pub const BLOCK: &str = "aws_s3_bucket_public_access_block.issuer";
pub const POLICY: &str = "aws_s3_bucket_policy.issuer";
pub const VERSIONING: &str = "aws_s3_bucket_versioning.issuer";
pub const LIFECYCLE: &str = "aws_s3_bucket_lifecycle_configuration.issuer";
pub const ACCESS_LOG: &str = "aws_s3_bucket_logging.issuer";
const IDENTITY: &str = "aws_cloudfront_origin_access_identity.issuer";
const CONTROL: &str = "aws_cloudfront_origin_access_control.issuer";
pub const DISCOVERY_OBJECT: &str = "aws_s3_object.discovery";
pub const KEYS_OBJECT: &str = "aws_s3_object.keys";
pub const RETIRED_OBJECT: &str = "aws_s3_object.retired_keys";

pub struct Issuer<'a> {
    pub references: &'a References,
    pub is_protected: bool,
    /// It serves under the company's domain, which can lead to it only after the first apply.
    pub has_alias: bool,
    /// With this, each block says what the live resource is to be, and not what a new one would.
    pub adoption: Option<&'a Adoption<'a>>,
}

impl Issuer<'_> {
    /// Every kind is named, so that a new one cannot be left out of an export unnoticed.
    pub fn blocks(&self, resource: &Resource) -> Result<Vec<Block>> {
        let mut blocks = match resource {
            Resource::Bucket(it) => vec![self.bucket(it)?],
            Resource::Block(it) => vec![public_access_block(it)],
            Resource::BucketPolicy(it) => vec![self.policy(it)?],
            Resource::Versioning(_) => vec![
                on_bucket(VERSIONING)
                    .with(Block::new("versioning_configuration").text("status", "Enabled")),
            ],
            Resource::Lifecycle(_) => vec![lifecycle().ignoring(self.if_adopted(["rule"]))],
            Resource::AccessLog(it) => Vec::from_iter(self.access_log(it)),
            Resource::OriginAccess(it) => vec![self.origin_access(it)],
            Resource::Distribution(it) => vec![self.distribution(it)?],
            Resource::Discovery(it) => self.object(
                DISCOVERY_OBJECT,
                DISCOVERY,
                &it.documents,
                &documents::discovery(&it.issuer(), &it.algorithms),
            )?,
            Resource::KeySet(it) if self.adoption.is_some() => {
                self.object(KEYS_OBJECT, KEYS, &it.documents, &Value::Null)?
            }
            Resource::KeySet(it) => self.object(
                KEYS_OBJECT,
                KEYS,
                &it.documents,
                &json!(it.change.applied_to(&Jwks::default(), &Jwks::default())?),
            )?,
            Resource::RetiredKeys(it) if self.import(resource).is_some() => {
                self.object(RETIRED_OBJECT, RETIRED_KEYS, &it.documents, &Value::Null)?
            }
            Resource::Provider(it) => vec![self.provider(it)?],
            // Roles have a part of their own. The others are only checked, or exist only later in a
            // stack's life.
            Resource::Role(_)
            | Resource::SuppliedRole(_)
            | Resource::ManagedPolicy(_)
            | Resource::RetiredKeys(_)
            | Resource::ReleaseMark(_)
            | Resource::RetiredRecord(_) => Vec::new(),
            Resource::Annotation(_)
            | Resource::InCluster(_)
            | Resource::Cutoff(_)
            | Resource::Escrow(_)
            | Resource::Join(_)
            | Resource::KeyFiles(_)
            | Resource::Marks(_)
            | Resource::Release(_)
            | Resource::Removal(_)
            | Resource::TextFile(_)
            | Resource::TrustEdit(_) => {
                return Err(Error::input(format!(
                    "an export cannot hold the {}",
                    resource.label()
                )));
            }
        };
        blocks.extend(self.import(resource));
        Ok(blocks)
    }

    fn if_adopted<const COUNT: usize>(
        &self,
        arguments: [&'static str; COUNT],
    ) -> impl Iterator<Item = &'static str> {
        arguments.into_iter().filter(|_| self.adoption.is_some())
    }

    /// `live` finds the resource's tags in an inventory.
    fn tags(&self, wanted: &Tagging, live: impl Fn(&Inventory) -> Fact<&Tags>) -> Result<Tags> {
        Ok(match self.adoption {
            Some(adoption) => adoption.tags(
                live(&adoption.after)
                    .into_known()?
                    .ok_or_else(Error::undescribed)?,
            ),
            None => wanted.for_new(),
        })
    }

    fn bucket(&self, wanted: &spec::Bucket) -> Result<Block> {
        let tags = self.tags(&wanted.tagging, |it| {
            it.bucket(&wanted.bucket.name).tags.as_ref()
        })?;
        Ok(Block::resource(BUCKET)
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
            .tags(&tags)
            .protected(self.is_protected))
    }

    fn policy(&self, wanted: &spec::BucketPolicy) -> Result<Block> {
        let references = References::default().with(wanted.bucket.arn(), format!("{BUCKET}.arn"));
        let references = match &wanted.principal {
            Principal::Identity(Some(id)) => references.with(
                format!("{IDENTITY_PREFIX}{id}"),
                format!("{IDENTITY}.iam_arn"),
            ),
            Principal::Distribution(Some(arn)) => {
                references.with(arn, format!("{DISTRIBUTION}.arn"))
            }
            _ => references,
        };
        let policy = match self.adoption {
            Some(adoption) => adoption
                .after
                .bucket(&wanted.bucket.name)
                .policy
                .known()?
                .cloned()
                .unwrap_or_default(),
            None => wanted.after(&Policy::default(), false),
        };
        let document = references.then(self.references).document(&policy.to_json());
        Ok(on_bucket(POLICY)
            .heredoc("policy", "POLICY", &document)
            .after(&[BLOCK]))
    }

    fn access_log(&self, wanted: &spec::AccessLog) -> Option<Block> {
        let block = on_bucket(ACCESS_LOG)
            .ignoring(self.if_adopted(["target_prefix", "target_object_key_format"]))
            .text("target_bucket", wanted.target.as_ref()?);
        Some(block.set(
            "target_prefix",
            self.references.quoted(&access_log::prefix(&wanted.bucket)),
        ))
    }

    fn distribution(&self, wanted: &spec::Distribution) -> Result<Block> {
        let tags = self.tags(&wanted.tagging, |it| {
            let live = wanted
                .id
                .as_ref()
                .and_then(|id| it.cloudfront.distribution(id));
            live.map_or(Fact::Absent, |live| live.tags.as_ref())
        })?;
        let path = Some(wanted.origin_path()).filter(|path| !path.is_empty());
        let viewer = &wanted.viewer;
        let methods = ["GET", "HEAD"];
        let origin = Block::new("origin")
            .text("origin_id", "issuer")
            .set(
                "domain_name",
                format!("{BUCKET}.bucket_regional_domain_name"),
            )
            .set_some("origin_path", path.as_deref().map(quoted));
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
        Ok(Block::resource(DISTRIBUTION)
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
            .tags(&tags)
            .with(origin)
            .with(behavior)
            .with(
                Block::new("restrictions")
                    .with(Block::new("geo_restriction").text("restriction_type", "none")),
            )
            .with(certificate)
            .protected(self.is_protected)
            .ignoring(self.adoption.iter().flat_map(|_| adopted::left_on(wanted))))
    }

    /// The ETag lets a plan see a change that was made to the object. `new` is its content unless it is adopted.
    fn object(
        &self,
        address: &str,
        name: &str,
        documents: &spec::Documents,
        new: &Value,
    ) -> Result<Vec<Block>> {
        let (mut content, mut tags, mut metadata) =
            (new.clone(), documents.tags_for(None), Tags::new());
        if let Some(adoption) = self.adoption {
            let live = adoption
                .after
                .document(&documents.folder, name)
                .known()?
                .ok_or_else(Error::undescribed)?;
            content = serde_json::from_slice(&live.body)
                .map_err(|_| Error::input(format!("{name} in the bucket is not JSON")))?;
            // An object that has ten tags of other people's has no room for the mark.
            let live_tags = live.tags.known()?.cloned().unwrap_or_default();
            tags = Some(adoption.tags(&live_tags))
                .filter(|it| it.len() <= spec::OBJECT_TAG_LIMIT)
                .unwrap_or(live_tags);
            metadata.clone_from(&live.metadata);
        }
        let local = address.rsplit('.').next().unwrap_or_default();
        let mut object = on_bucket(address)
            .text("key", &documents.folder.key(name))
            .text("content_type", "application/json")
            .text("cache_control", &documents::cache_control())
            .set("content", format!("local.{local}"))
            .set("etag", format!("md5(local.{local})"))
            .tags(&tags);
        if !metadata.is_empty() {
            object = object.map(
                "metadata",
                metadata
                    .iter()
                    .map(|(key, value)| (quoted(key), quoted(value))),
            );
        }
        // `keys revoke` adds to that list, and no apply may take a key off it again.
        let left = (name == RETIRED_KEYS).then_some(["cache_control", "content", "etag"]);
        let object = object
            .with(without_default_tags())
            .ignoring(left.into_iter().flatten());
        Ok(vec![
            Block::new("locals").heredoc(local, "JSON", &self.references.document(&content)),
            object,
        ])
    }

    fn provider(&self, wanted: &spec::Provider) -> Result<Block> {
        let issuer = &wanted.arn.as_ref().ok_or_else(Error::undescribed)?.issuer;
        let tags = self.tags(&wanted.tagging, |it| {
            it.provider(issuer).as_ref().map(|live| &live.tags)
        })?;
        let live = self
            .adoption
            .map(|it| it.after.provider(issuer).known())
            .transpose()?
            .flatten();
        // With a thumbprint IAM does not ask the issuer for one.
        let thumbprints = (self.has_alias && live.is_none())
            .then(|| format!("[{}]", quoted(provider::AMAZON_ROOT_THUMBPRINT)));
        Ok(Block::resource(PROVIDER)
            .because(
                "It is made once the issuer serves, and destroyed before \
             anyone else could take the issuer's name.",
            )
            .set("url", super::ISSUER_URL)
            .texts(
                "client_id_list",
                live.map_or(&wanted.audiences, |live| &live.audiences),
            )
            .set_some("thumbprint_list", thumbprints)
            .tags(&tags)
            .after(&[POLICY, DISCOVERY_OBJECT, KEYS_OBJECT])
            .protected(self.is_protected))
    }

    fn origin_access(&self, wanted: &spec::OriginAccess) -> Block {
        match wanted.kind {
            AccessKind::Identity => {
                new_origin_access(wanted).ignoring(self.if_adopted(["comment"]))
            }
            AccessKind::Control => {
                new_origin_access(wanted).ignoring(self.if_adopted(["description", "name"]))
            }
        }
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
    let block = on_bucket(LIFECYCLE);
    DOCUMENTS
        .map(rule)
        .into_iter()
        .fold(block, Block::with)
        .after(&[VERSIONING])
}

pub fn address_of(kind: AccessKind) -> &'static str {
    match kind {
        AccessKind::Identity => IDENTITY,
        AccessKind::Control => CONTROL,
    }
}

fn new_origin_access(wanted: &spec::OriginAccess) -> Block {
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
