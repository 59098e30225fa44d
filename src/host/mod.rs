//! Where an issuer lives: how to find it with no state, which one a run ends with, and its resources.

mod choose;
mod locate;
mod located;
mod resources;
pub mod serving;
#[cfg(test)]
pub mod testing;

pub use choose::Wish;
pub use locate::{Hints, Search, locate};
pub use located::{Located, Trust};
pub use resources::{IssuerSpec, discovery_permissions};

use crate::base::names::{AccessKind, Folder, Issuer};

/// Where the documents are, and what serves them.
#[derive(Clone, Debug, PartialEq)]
pub enum Host {
    /// S3 itself, to anyone.
    S3(Folder),
    /// The stack's own distribution.
    CloudFront { folder: Folder, access: AccessKind },
    /// Someone else's distribution or domain, which credstrap leaves alone.
    Cdn(Folder),
}

impl Host {
    pub fn folder(&self) -> &Folder {
        let (Self::S3(folder) | Self::CloudFront { folder, .. } | Self::Cdn(folder)) = self;
        folder
    }

    pub fn is_public(&self) -> bool {
        matches!(self, Self::S3(_))
    }

    pub fn access(&self) -> Option<AccessKind> {
        if let Self::CloudFront { access, .. } = self { Some(*access) } else { None }
    }
}

/// An issuer with its host.
#[derive(Clone, Debug, PartialEq)]
pub struct Home {
    /// `None` while its distribution is yet to be made.
    pub issuer: Option<Issuer>,
    pub host: Host,
}
