use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// How CloudFront reads a private bucket: with an origin access identity, or an origin access control.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Identity,
    Control,
}

serde_as_text!(AccessKind);

impl fmt::Display for AccessKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if *self == Self::Identity { "identity" } else { "control" })
    }
}

impl FromStr for AccessKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = [Self::Identity, Self::Control].into_iter().find(|kind| kind.to_string() == text);
        found.ok_or_else(|| "expected identity or control".into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccessRef {
    pub kind: AccessKind,
    pub id: String,
}

/// How a bucket policy names an identity, before its ID.
pub const IDENTITY_PREFIX: &str = "arn:aws:iam::cloudfront:user/CloudFront Origin Access Identity ";

/// How it names any distribution that has a control.
pub const CLOUDFRONT_SERVICE: &str = "cloudfront.amazonaws.com";
