//! The flags of the commands on a running cluster.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use crate::cli::flags::{Options, Switch, hidden, hide, required};
use crate::cli::task::{Task, at_most_one};
use crate::cli::values::{action, role_name};
use crate::commands::{cluster, convert, diagnose, migration, recover, rotation};
use crate::config;
use crate::inventory::logins::Actions;
use crate::platform::cluster::upgrade::Version;
use crate::system::Journal;
use credstrap_core::model::cluster::Scope;
use credstrap_core::model::error::Result;
use credstrap_core::model::host::Direction;
use credstrap_core::model::names::{AccountId, ExternalId, Region, RoleArn, SecretRef};
use credstrap_core::model::spec::group::{HOST, ISSUER, ROLES, STACK};
use credstrap_core::model::spec::{Access, Key};
use credstrap_core::planner::{Goal, Move};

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

impl Rotate {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let job = Task::new(Goal::Other, journal)
            .job(&self.target.options)
            .await?;
        rotation::run(&job, self.target.kubeconfig.as_deref(), self.finish).await
    }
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
    /// Vouch that this other account, in which pods have roles, has done its part; repeatable
    #[arg(long, value_name = "ID")]
    pub ready_account: Vec<AccountId>,
    /// Print what beginning the migration would change
    #[arg(long, switch = ())]
    pub dry_run: bool,
}

impl MigrateIssuer {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        at_most_one(&[
            ("finish", self.finish),
            ("abort", self.abort),
            ("dry-run", self.dry_run),
        ])?;
        let direction = match (self.finish, self.abort) {
            (true, _) => Direction::Finishing,
            (_, true) => Direction::Aborting,
            _ => Direction::Forward,
        };
        let task = Task::new(Goal::Migrate(Move::Steer(direction)), journal);
        let mut job = task.job(&self.options).await?;
        job.wanted.included_roles = self.include_role;
        let order = migration::Order {
            direction,
            kubeconfig: self.kubeconfig,
            old_tokens_expired: self.old_tokens_expired,
            ready_accounts: self.ready_account,
            is_dry_run: self.dry_run,
        };
        migration::run(job, order).await
    }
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
    /// Leave this Secret its static keys; repeatable
    #[arg(long, value_name = "NAMESPACE/SECRET")]
    pub keep_static: Vec<SecretRef>,
    /// Vouch that this other account, in which pods have roles, trusts the issuer; repeatable
    #[arg(long, value_name = "ID")]
    pub ready_account: Vec<AccountId>,
    /// Make the checks, and print what would change in AWS
    #[arg(long, switch = ())]
    pub dry_run: bool,
}

impl Convert {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        at_most_one(&[("finish", self.finish), ("dry-run", self.dry_run)])?;
        let task = Task::new(Goal::Everything, journal).needing(&[Key::Name, Key::Requests]);
        let job = task.job(&self.options).await?;
        let order = convert::Order {
            kubeconfig: self.kubeconfig.flatten(),
            finishes: self.finish,
            is_dry_run: self.dry_run,
            ready_accounts: self.ready_account,
            keep_static: self.keep_static,
        };
        convert::run(job, order).await
    }
}

#[derive(Subcommand)]
pub enum Apply {
    /// Create or update each Secret in manifests/
    #[command(
        after_help = "Example:\n  credstrap apply secrets --output-dir out --kubeconfig auth/kubeconfig"
    )]
    Secrets(ClusterFlags),
}

impl Apply {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let Self::Secrets(target) = self;
        let spec = config::read(&target.options.0)?;
        cluster::apply_secrets(spec, target.kubeconfig.as_deref(), journal).await
    }
}

#[derive(Args)]
pub struct SetUpgradeableTo {
    /// Such as 4.19, v4.19 or 4.19.3
    #[arg(id = "target_version", value_name = "VERSION")]
    pub version: Version,
    #[command(flatten)]
    pub target: ClusterFlags,
}

impl SetUpgradeableTo {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let spec = config::read(&self.target.options.0)?;
        cluster::set_upgradeable_to(
            spec,
            self.target.kubeconfig.as_deref(),
            self.version,
            journal,
        )
        .await
    }
}

#[derive(Args)]
pub struct Diagnose {
    /// A namespace, or one pod or service account in it [default: the whole cluster]
    #[arg(value_name = "NAMESPACE[/NAME]")]
    pub scope: Option<Scope>,
    /// The cluster's kubeconfig [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE", num_args = 0..=1)]
    pub kubeconfig: Option<Option<PathBuf>>,
    /// Also ask IAM's simulation whether the role may do this, such as s3:GetObject; repeatable
    #[arg(long, value_parser = action)]
    pub action: Vec<String>,
    /// The resource to simulate the actions on [default: any]
    #[arg(long, value_name = "ARN", requires = "action")]
    pub resource: Option<String>,
    /// The region whose STS to ask [default: AWS_REGION, then the profile's]
    #[arg(long)]
    pub region: Option<Region>,
    /// Read IAM with this profile's credentials; repeatable, for roles in several accounts
    #[arg(long, value_name = "NAME")]
    pub profile: Vec<String>,
    /// Read IAM as this role; repeatable, for roles in several accounts
    #[arg(long, value_name = "ARN")]
    pub assume_role: Vec<RoleArn>,
    /// The external ID for those roles
    #[arg(long, value_name = "ID")]
    pub external_id: Option<ExternalId>,
}

impl Diagnose {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let order = diagnose::Order {
            scope: self.scope.unwrap_or_default(),
            kubeconfig: self.kubeconfig.flatten(),
            region: self.region,
            accesses: Access::for_each_account(
                &self.profile,
                &self.assume_role,
                self.external_id.as_ref(),
            )?,
            actions: Actions {
                names: self.action,
                resource: self.resource,
            },
        };
        diagnose::run(order, journal).await
    }
}

#[derive(Args)]
#[command(mut_args(hide(&["public-key-file", "keep-keys", "keys-from-cluster", "share-key"])))]
#[command(mut_arg(Key::Name.flag(), |flag| flag.help("The stack's name [default: as the cluster's issuer and roles show it]")))]
pub struct Recover {
    #[command(flatten)]
    pub options: Options<{ ISSUER | ROLES }>,
    /// The cluster's kubeconfig [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE", num_args = 0..=1)]
    pub kubeconfig: Option<Option<PathBuf>>,
    /// If the issuer needs a successor, give someone else's role that too; repeatable
    #[arg(long, value_name = "NAME", value_parser = role_name)]
    pub include_role: Vec<String>,
    /// Print what would change
    #[arg(long, switch = ())]
    pub dry_run: bool,
}

impl Recover {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let order = recover::Order {
            kubeconfig: self.kubeconfig.flatten(),
            included_roles: self.include_role,
            is_dry_run: self.dry_run,
        };
        recover::run(config::read(&self.options.0)?, order, journal).await
    }
}
