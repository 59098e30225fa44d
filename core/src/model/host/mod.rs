//! Which issuer a stack has, and where its documents are.

mod elsewhere;
mod in_service;
mod key_history;
mod known_issuers;
mod located;
mod migration;
mod options;
mod overview;
pub mod prizes;
mod published;
mod shared;
#[cfg(test)]
pub mod testing;
mod usage;

use super::names::{AccessKind, BucketRef, Folder, Issuer};

pub use elsewhere::{DIRECTORY, SECOND_DIRECTORY, unseen_keys};
pub use located::{Located, OwnBucket};
pub use migration::{Direction, Migration, MigrationEntry, Side};
pub use options::HostOptions;
pub use overview::Part;
pub use shared::DocumentsPlace;

/// Where the documents are, and what serves them.
#[derive(Clone, Debug, PartialEq)]
pub enum Host {
    /// S3 itself, to anyone.
    S3(Folder),
    /// The stack's own distribution.
    CloudFront { folder: Folder, access: AccessKind },
    /// Someone else's distribution or domain, which credstrap leaves alone.
    Cdn(Folder),
    /// Others publish the documents, from files in the output directory.
    Elsewhere(Issuer),
}

impl Host {
    pub fn folder(&self) -> Option<&Folder> {
        match self {
            Self::S3(folder) | Self::CloudFront { folder, .. } | Self::Cdn(folder) => Some(folder),
            Self::Elsewhere(_) => None,
        }
    }

    /// Whether the documents are in the stack's own bucket.
    pub fn is_own(&self) -> bool {
        self.folder().is_some_and(|folder| folder.bucket.is_own)
    }

    /// Whether credstrap decides who may read them.
    pub fn is_managed(&self) -> bool {
        self.is_own() && !matches!(self, Self::Cdn(_))
    }

    /// The stack's own bucket, if the documents are in it.
    pub fn own_bucket(&self) -> Option<&BucketRef> {
        self.folder()
            .map(|folder| &folder.bucket)
            .filter(|bucket| bucket.is_own)
    }

    pub fn is_public(&self) -> bool {
        matches!(self, Self::S3(_))
    }

    pub fn access(&self) -> Option<AccessKind> {
        if let Self::CloudFront { access, .. } = self {
            Some(*access)
        } else {
            None
        }
    }
}

/// An issuer with its host.
#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    /// `None` while its distribution is yet to be made.
    pub issuer: Option<Issuer>,
    pub host: Host,
}

impl Location {
    /// The company's name under which the stack's own distribution serves.
    pub fn alias(&self) -> Option<&str> {
        let issuer = self
            .issuer
            .as_ref()
            .filter(|_| self.host.access().is_some())?;
        Some(issuer.host_and_path().0).filter(|host| !host.ends_with(".cloudfront.net"))
    }
}
