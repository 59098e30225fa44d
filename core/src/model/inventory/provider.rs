//! An IAM OIDC provider, as AWS has it.

use crate::model::names::{AUDIENCES, Issuer};
use crate::model::release::ReleaseVersion;
use crate::model::tags;
use crate::model::tags::{Tags, mark};

#[derive(Clone, Debug, PartialEq, Default, serde::Serialize, serde::Deserialize)]
pub struct LiveProvider {
    pub audiences: Vec<String>,
    pub tags: Tags,
    /// Unix time.
    pub created: Option<i64>,
}

impl LiveProvider {
    pub fn missing_audiences(&self) -> impl Iterator<Item = &'static str> {
        AUDIENCES
            .into_iter()
            .filter(|wanted| !self.audiences.iter().any(|live| live == wanted))
    }
}

/// An issuer that cannot be had again. A run that makes its successor takes its provider for gone.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct LostIssuer {
    pub issuer: Issuer,
    /// As it was. Its marks and audiences pass to the successor.
    pub provider: LiveProvider,
}

impl LiveProvider {
    /// The release that its stack's roles were last made for. A spoilt mark says nothing.
    pub fn release(&self) -> Option<ReleaseVersion> {
        tags::value(&self.tags, mark::RELEASE)?.parse().ok()
    }
}
