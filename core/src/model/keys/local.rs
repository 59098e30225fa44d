//! The signing key that a run has, and the names of its files.

use std::path::Path;

use super::{PrivateKey, PublicKey};
use crate::model::error::Error;
use crate::model::names::Platform;

pub const PRIVATE_FILE: &str = "serviceaccount-signer.private";
pub const PUBLIC_FILE: &str = "serviceaccount-signer.public";
pub const INSTALLER_FILE: &str = "tls/bound-service-account-signing-key.key";

/// Only OpenShift has an installer.
pub fn files_for(platform: Platform) -> &'static [&'static str] {
    if platform == Platform::OpenShift {
        &[PRIVATE_FILE, PUBLIC_FILE, INSTALLER_FILE]
    } else {
        &[PRIVATE_FILE, PUBLIC_FILE]
    }
}

#[derive(Clone, Debug, Default)]
pub enum SigningKey {
    Pair(PrivateKey),
    /// One or more.
    PublicOnly(Vec<PublicKey>),
    #[default]
    NotMade,
    /// The issuer has its key, and this run does not.
    Elsewhere,
}

impl SigningKey {
    pub fn public(&self) -> Option<&PublicKey> {
        self.all_public().first()
    }

    pub fn all_public(&self) -> &[PublicKey] {
        match self {
            Self::Pair(private) => std::slice::from_ref(&private.public),
            Self::PublicOnly(keys) => keys,
            Self::NotMade | Self::Elsewhere => &[],
        }
    }

    pub fn private(&self) -> Option<&PrivateKey> {
        if let Self::Pair(private) = self {
            Some(private)
        } else {
            None
        }
    }
}

pub fn no_public_key(output: &Path) -> Error {
    Error::input(format!(
        "there is no public key at {}",
        output.join(PUBLIC_FILE).display()
    ))
    .hint("run create-key-pair first, or pass --public-key-file")
}
