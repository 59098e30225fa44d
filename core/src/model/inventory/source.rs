//! The bucket behind an issuer's URL, which need not be a stack's.

use super::LiveProvider;
use crate::model::Fact;
use crate::model::names::Folder;

#[derive(Clone, Debug)]
pub struct IssuerBucket {
    pub folder: Folder,
    /// Whether anyone has a bucket of that name.
    pub bucket: Fact<()>,
}

/// A provider that is no stack's.
#[derive(Clone, Debug)]
pub struct Stray {
    pub provider: Fact<LiveProvider>,
    pub source: Option<IssuerBucket>,
}
