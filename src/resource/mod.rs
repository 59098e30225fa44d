//! One file for each AWS resource: how to read it, write it and export it, and the permissions for
//! that.

pub mod access_log;
pub mod block;
pub mod bucket;
pub mod bucket_policy;
mod bucket_tags;
pub mod distribution;
pub mod escrow;
mod iam;
pub mod kms;
pub mod lifecycle;
pub mod managed_policy;
pub mod object;
pub mod origin_access;
mod permission;
pub mod provider;
pub mod role;
pub mod s3;
pub mod simulation;
pub mod sts;
pub mod supplied_role;
pub mod terraform;
pub mod versioning;

use serde_json::Value;

use credstrap_core::planner::resource::{Resource, Resources};

pub use permission::{
    MANAGED_LIMIT, Permission, Scope, allow, anything, discovery_permissions, migration_permissions,
};

/// What can be said of a resource without a call.
trait Describe {
    /// For reading, writing and deleting it.
    fn permissions(&self, scope: &Scope) -> Vec<Permission>;

    /// Name and content of its files in a dry run.
    fn render(&self) -> Vec<(String, Value)> {
        Vec::new()
    }
}

/// `None` for what is not in AWS, only goes, or is a part of another resource.
fn described(resource: &Resource) -> Option<&dyn Describe> {
    Some(match resource {
        Resource::AccessLog(spec) => &**spec,
        Resource::Block(spec) => &**spec,
        Resource::Bucket(spec) => &**spec,
        Resource::BucketPolicy(spec) => &**spec,
        Resource::Cutoff(spec) => &**spec,
        Resource::Discovery(spec) => &**spec,
        Resource::Distribution(spec) => &**spec,
        Resource::Escrow(spec) => &**spec,
        Resource::Join(spec) => &**spec,
        Resource::KeySet(spec) => &**spec,
        Resource::Lifecycle(spec) => &**spec,
        Resource::ManagedPolicy(spec) => &**spec,
        Resource::OriginAccess(spec) => &**spec,
        Resource::Provider(spec) => &**spec,
        Resource::RetiredKeys(spec) => &**spec,
        Resource::Role(spec) => &**spec,
        Resource::SuppliedRole(spec) => &**spec,
        Resource::TrustEdit(spec) => &**spec,
        Resource::Versioning(spec) => &**spec,
        Resource::Annotation(_)
        | Resource::InCluster(_)
        | Resource::KeyFiles(_)
        | Resource::Marks(_)
        | Resource::Release(_)
        | Resource::ReleaseMark(_)
        | Resource::Removal(_)
        | Resource::RetiredRecord(_)
        | Resource::TextFile(_) => return None,
    })
}

pub fn permissions(resources: &Resources, scope: &Scope) -> Vec<Permission> {
    let all = resources
        .0
        .iter()
        .filter_map(|listed| described(&listed.resource));
    all.flat_map(|resource| resource.permissions(scope))
        .collect()
}

/// The input files for `aws … --cli-input-json`.
pub fn render(resources: &Resources) -> Vec<(String, Value)> {
    let main = resources
        .0
        .iter()
        .filter_map(|listed| described(listed.main()?));
    main.flat_map(|resource| resource.render()).collect()
}
