//! What a module needs to take over resources that exist: their import IDs, and the settings that it leaves alone.

use super::hcl::Block;
use super::issuer::{self, Issuer};
use credstrap_core::model::documents::{DISCOVERY, KEYS, RETIRED_KEYS};
use credstrap_core::model::names::{BucketRef, role};
use credstrap_core::model::tags::Tagging;
use credstrap_core::planner::adoption::Adoption;
use credstrap_core::planner::resource::{self as spec, Resource, Role};

/// People tune these by hand, and no option of a stack decides them.
const LEFT_ON_A_DISTRIBUTION: [&str; 14] = [
    "aliases",
    "comment",
    "default_root_object",
    "restrictions",
    "continuous_deployment_policy_id",
    "custom_error_response",
    "default_cache_behavior",
    "http_version",
    "is_ipv6_enabled",
    "logging_config",
    "ordered_cache_behavior",
    "origin",
    "origin_group",
    "price_class",
];

/// Adds the stack's roles that nothing asks for, and gives each role a purpose to be named by.
pub fn complete_roles(roles: &mut Vec<Role>, adoption: &Adoption<'_>) {
    let stack = &adoption.before.stack.name;
    for live in adoption.after.our_roles() {
        if roles.iter().all(|role| role.arn != live.summary.arn) {
            let description = live
                .summary
                .secret
                .as_ref()
                .map(role::description)
                .unwrap_or_default();
            roles.push(Role {
                description,
                ..Role::new(stack.clone(), live.summary.arn.clone(), Tagging::default())
            });
        }
    }
    for role in roles.iter_mut().filter(|role| role.description.is_empty()) {
        role.description = role
            .name()
            .replace(|it: char| !it.is_ascii_alphanumeric(), "-");
    }
}

pub fn left_on(distribution: &spec::Distribution) -> Vec<&'static str> {
    let viewer = &distribution.viewer;
    let mut left = Vec::from(LEFT_ON_A_DISTRIBUTION);

    left.extend(viewer.certificate.is_none().then_some("viewer_certificate"));
    left.extend(viewer.web_acl.is_kept().then_some("web_acl_id"));

    left
}

impl Issuer<'_> {
    /// `None` for a resource that the first apply makes.
    pub fn import(&self, resource: &Resource) -> Option<Block> {
        let before = self.adoption?.before;
        let in_region = |id: &str| format!("{id}@{}", before.stack.region);
        let of_bucket = |address, bucket: &BucketRef, exists: bool| {
            exists.then(|| Block::import(address, &in_region(&bucket.name)))
        };
        let live = |bucket: &BucketRef| before.bucket(&bucket.name);
        let document = |address, place: &spec::Documents, name| {
            let id = format!("{}/{}", place.folder.bucket.name, place.folder.key(name));
            before
                .document(&place.folder, name)
                .is_present()
                .then(|| Block::import(address, &in_region(&id)))
        };
        match resource {
            Resource::Bucket(it) => of_bucket(issuer::BUCKET, &it.bucket, true),
            Resource::Block(it) => of_bucket(
                issuer::BLOCK,
                &it.bucket,
                live(&it.bucket).block.is_present(),
            ),
            Resource::BucketPolicy(it) => of_bucket(
                issuer::POLICY,
                &it.bucket,
                live(&it.bucket).policy.is_present(),
            ),
            Resource::Versioning(it) => of_bucket(
                issuer::VERSIONING,
                &it.0,
                live(&it.0).versioning.is_present(),
            ),
            Resource::Lifecycle(it) => {
                of_bucket(issuer::LIFECYCLE, &it.0, live(&it.0).lifecycle.is_present())
            }
            Resource::AccessLog(it) => of_bucket(
                issuer::ACCESS_LOG,
                &it.bucket,
                it.target.is_some() && live(&it.bucket).log_target.is_present(),
            ),
            Resource::OriginAccess(it) => {
                Some(Block::import(issuer::address_of(it.kind), it.id.as_ref()?))
            }
            Resource::Distribution(it) => {
                Some(Block::import(issuer::DISTRIBUTION, it.id.as_ref()?))
            }
            Resource::Discovery(it) => document(issuer::DISCOVERY_OBJECT, &it.documents, DISCOVERY),
            Resource::KeySet(it) => document(issuer::KEYS_OBJECT, &it.documents, KEYS),
            Resource::RetiredKeys(it) => {
                document(issuer::RETIRED_OBJECT, &it.documents, RETIRED_KEYS)
            }
            Resource::Provider(it) => Some(Block::import(
                issuer::PROVIDER,
                &it.arn.as_ref()?.to_string(),
            )),
            _ => None,
        }
    }
}
