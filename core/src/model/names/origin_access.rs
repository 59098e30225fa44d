use serde::{Deserialize, Serialize};

use crate::model::expected_one_of;

/// How CloudFront reads a private bucket: with an origin access identity, or an origin access
/// control.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "lowercase", parse_err_ty = String, parse_err_fn = expected_one_of::<AccessKind>)]
pub enum AccessKind {
    Identity,
    Control,
}

serde_as_text!(AccessKind);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccessRef {
    pub kind: AccessKind,
    pub id: String,
}

/// How a bucket policy names an identity, before its ID.
pub const IDENTITY_PREFIX: &str = "arn:aws:iam::cloudfront:user/CloudFront Origin Access Identity ";

/// How it names any distribution that has a control.
pub const CLOUDFRONT_SERVICE: &str = "cloudfront.amazonaws.com";
