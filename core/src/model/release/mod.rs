//! An OpenShift release: where its image is, and which of its requests a cluster applies.

mod capabilities;
mod gates;
mod image;
mod install_config;
mod pull_secret;
mod selection;
#[cfg(test)]
mod tests;

pub use capabilities::Capabilities;
pub use gates::{GateManifest, GateSetting};
pub use image::{Image, Mirror, RegistryAccess};
pub use install_config::InstallConfig;
pub use pull_secret::{PullSecret, RegistryLogin};
pub use selection::{ClusterShape, Origin, Selection, Verdict};

/// Such as 4.20.2, or 4.21.0-rc.1.
pub type ReleaseVersion = semver::Version;
