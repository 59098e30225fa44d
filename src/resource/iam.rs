//! What IAM's resources share.

use aws_sdk_iam::types::Tag;

use crate::model::tags::Tags;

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
