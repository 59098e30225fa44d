//! The flags of the commands on a running cluster.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use crate::cli::flags::{Options, Switch, hidden, required};
use crate::cli::values::role_name;
use crate::model::spec::Key;
use crate::model::spec::group::{HOST, ISSUER, ROLES, STACK};
use crate::platform::cluster::upgrade::Version;

#[derive(Args)]
pub struct ClusterFlags {
    #[command(flatten)]
    pub options: Options<STACK>,
    /// The cluster's kubeconfig [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
}

#[derive(Args)]
pub struct Rotate {
    #[command(flatten)]
    pub target: ClusterFlags,
    /// Remove the old keys, once nothing uses them
    #[arg(long, switch = ())]
    pub finish: bool,
}

#[derive(Args)]
pub struct MigrateIssuer {
    #[command(flatten)]
    pub options: Options<HOST>,
    /// Switch this cluster, and check its pods [without FILE: as kubectl]
    #[arg(long, value_name = "FILE", num_args = 0..=1)]
    pub kubeconfig: Option<Option<PathBuf>>,
    /// Give someone else's role the issuer too; repeatable
    #[arg(long, value_name = "NAME", value_parser = role_name)]
    pub include_role: Vec<String>,
    /// Remove the old issuer, once nothing uses it
    #[arg(long, switch = ())]
    pub finish: bool,
    /// Go back to the old issuer, and remove the new one
    #[arg(long, switch = ())]
    pub abort: bool,
    /// Vouch that no pod holds a token of the issuer that is to go
    #[arg(long, switch = ())]
    pub old_tokens_expired: bool,
    /// Print what beginning the migration would change
    #[arg(long, switch = ())]
    pub dry_run: bool,
}

#[derive(Args)]
#[command(mut_args(required(&[Key::Name, Key::Requests])))]
#[command(mut_arg(Key::PublicKeyFile.flag(), hidden), mut_arg(Key::KeepKeys.flag(), hidden), mut_arg(Key::KeysFromCluster.flag(), hidden))]
pub struct Convert {
    #[command(flatten)]
    pub options: Options<{ ISSUER | ROLES }>,
    /// The cluster's kubeconfig [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE", num_args = 0..=1)]
    pub kubeconfig: Option<Option<PathBuf>>,
    /// Replace the static keys, once every pod's token carries the issuer
    #[arg(long, switch = ())]
    pub finish: bool,
}

#[derive(Subcommand)]
pub enum Apply {
    /// Create or update each Secret in manifests/
    #[command(
        after_help = "Example:\n  credstrap apply secrets --output-dir out --kubeconfig auth/kubeconfig"
    )]
    Secrets(ClusterFlags),
}

#[derive(Args)]
pub struct SetUpgradeableTo {
    /// Such as 4.19, v4.19 or 4.19.3
    #[arg(id = "target_version", value_name = "VERSION")]
    pub version: Version,
    #[command(flatten)]
    pub target: ClusterFlags,
}
