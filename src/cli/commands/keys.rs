//! The flags of `keys`.

use crate::cli::flags::KubeconfigFlag;
use crate::platform::cluster::Kubeconfig;
use clap::Args;
use std::path::PathBuf;
use std::time::Duration;

use clap::Subcommand;

use super::DryRun;
use crate::cli::flags::{Options, Switch};
use crate::cli::task::Task;
use crate::cli::values::{duration, role_name};
use crate::commands::keys;
use crate::system::{Journal, key_files};
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::keys::local::SigningKey;
use credstrap_core::model::spec::group::STACK;
use credstrap_core::planner::Goal;
use credstrap_core::procedure::keys::KeyEdit;
use credstrap_core::procedure::revocation::RevocationArgs;

#[derive(Subcommand)]
pub enum Keys {
    /// Show the published keys
    #[command(after_help = "Example:\n  credstrap keys list --name prod --region eu-central-1")]
    List(Options<STACK>),
    /// Publish a key beside the others
    #[command(after_help = "Example:\n  credstrap keys add --name prod --public-key-file next.pub")]
    Add {
        #[command(flatten)]
        options: Options<STACK>,
        /// One or more keys, as PEM or a JWKS
        #[arg(
            long,
            value_name = "FILE",
            required_unless_present = "keys_from_cluster"
        )]
        public_key_file: Option<PathBuf>,
        /// Publish the public keys of the cluster that --kubeconfig names
        #[arg(long, switch = ())]
        keys_from_cluster: bool,
        /// Publish the key although it serves another stack of the output directory
        #[arg(long, switch = ())]
        share_key: bool,
        /// The cluster for --keys-from-cluster [without FILE: as kubectl]
        #[arg(long, kubeconfig = ())]
        kubeconfig: Option<Kubeconfig>,
        #[command(flatten)]
        preview: DryRun,
    },
    /// Retire a key for good
    #[command(after_help = "Example:\n  credstrap keys remove --name prod --kid KID")]
    Remove {
        #[command(flatten)]
        options: Options<STACK>,
        /// The key's ID, as `keys list` shows it; repeatable
        #[arg(long, required = true, allow_hyphen_values = true)]
        kid: Vec<String>,
        #[command(flatten)]
        preview: DryRun,
    },
    /// Make a leaked key useless, and cut off the sessions that it may have begun
    #[command(after_help = "Example:\n  credstrap keys revoke --name prod --region \
        eu-central-1 --kid KID --kubeconfig")]
    Revoke(Revoke),
}

#[derive(Args)]
pub struct Revoke {
    #[command(flatten)]
    pub options: Options<STACK>,
    /// The key's ID, as `keys list` shows it
    #[arg(long, allow_hyphen_values = true)]
    pub kid: String,
    /// Give this cluster a new key, and have it refuse the old one [without FILE: as kubectl]
    #[arg(long, kubeconfig = ())]
    pub kubeconfig: Option<Kubeconfig>,
    /// Cut off the sessions of someone else's role too; repeatable
    #[arg(long, value_name = "NAME", value_parser = role_name)]
    pub include_role: Vec<String>,
    /// How long to wait at most for STS to forget the key
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration)]
    pub wait: Duration,
    /// On a terminal, do not ask first
    #[arg(long, switch = ())]
    pub yes: bool,
    /// Vouch for a kid that someone has taken down by hand, and that nothing at hand knows
    #[arg(long, switch = ())]
    pub unpublished: bool,
    /// Have the cluster drop the key although some pods may still hold API tokens that it signed
    #[arg(long, switch = ())]
    pub old_tokens_expired: bool,
    #[command(flatten)]
    pub preview: DryRun,
}

impl Keys {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let task = Task::new(Goal::Other, journal);
        match self {
            Self::List(options) => keys::list(task.in_any_region().job(&options).await?).await,
            Self::Remove {
                options,
                kid,
                preview,
            } => {
                keys::edit(
                    task.dry_run(preview).job(&options).await?,
                    KeyEdit::Remove { kids: kid },
                )
                .await
            }
            Self::Revoke(flags) => {
                let job = task
                    .dry_run(flags.preview)
                    .in_cluster(flags.kubeconfig.as_ref())
                    .job(&flags.options)
                    .await?;
                let args = RevocationArgs {
                    kid: flags.kid,
                    included_roles: flags.include_role,
                    wait: flags.wait,
                    is_confirmed: flags.yes,
                    is_unpublished: flags.unpublished,
                    old_tokens_expired: flags.old_tokens_expired,
                };
                keys::revoke(job, args).await
            }
            Self::Add {
                options,
                public_key_file,
                keys_from_cluster,
                share_key,
                kubeconfig,
                preview,
            } => {
                if keys_from_cluster == public_key_file.is_some() {
                    return Err(Error::usage(
                        "pass either --public-key-file or --keys-from-cluster",
                    ));
                }
                let given = public_key_file
                    .as_deref()
                    .map(key_files::read_public)
                    .transpose()?;
                let mut job = task
                    .dry_run(preview)
                    .in_cluster(kubeconfig.as_ref())
                    .job(&options)
                    .await?;
                job.wanted.key = given.map(SigningKey::PublicOnly).unwrap_or_default();
                let inputs = &mut job.wanted.spec.inputs;
                inputs.public_key_file = public_key_file;
                inputs.keys_from_cluster = keys_from_cluster;
                inputs.share_key |= share_key;
                keys::edit(job.joining().await?, KeyEdit::Add).await
            }
        }
    }
}
