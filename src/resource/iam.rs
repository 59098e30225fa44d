//! What IAM's resources share.

use aws_sdk_iam::types::Tag;

use credstrap_core::model::names::PolicyArn;
use credstrap_core::model::tags::Tags;

pub fn from_tags(tags: Option<Vec<Tag>>) -> Tags {
    tags.into_iter()
        .flatten()
        .map(|tag| (tag.key, tag.value))
        .collect()
}

pub fn to_tags(tags: &Tags) -> Option<Vec<Tag>> {
    tags.iter()
        .map(|(key, value)| Tag::builder().key(key).value(value).build().ok())
        .collect()
}

pub(super) fn from_boundary(
    boundary: Option<aws_sdk_iam::types::AttachedPermissionsBoundary>,
) -> Option<PolicyArn> {
    boundary?.permissions_boundary_arn?.parse().ok()
}

/// Unix time.
pub(super) fn from_last_use(last_use: Option<aws_sdk_iam::types::RoleLastUsed>) -> Option<i64> {
    Some(last_use?.last_used_date?.secs())
}
