//! The flags of the commands on a running cluster.

use crate::cli::flags::{FILE, KubeconfigFlag, many_stacks};
use crate::cli::flags::{NAMING, described, show_only};
use crate::platform::cluster::Kubeconfig;

use clap::{Args, Subcommand};

use super::DryRun;
use crate::cli::flags::{Options, Switch, hide, required};
use crate::cli::task::{Task, at_most_one};
use crate::cli::values::{action, role_name};
use crate::commands::{cluster, diagnose, recover};
use crate::config;
use crate::driver::Job;
use crate::inventory::logins::Actions;
use crate::system::Journal;
use credstrap_core::model::cluster::Scope;
use credstrap_core::model::cluster::Version;
use credstrap_core::model::error::Result;
use credstrap_core::model::host::Direction;
use credstrap_core::model::names::{AccountId, ExternalId, Region, RoleArn, SecretRef};
use credstrap_core::model::spec::group::{HOST, ISSUER, ROLES, STACK};
use credstrap_core::model::spec::{Access, Key};
use credstrap_core::planner::{Goal, Move};
use credstrap_core::procedure::conversion::ConversionArgs;
use credstrap_core::procedure::migration::MigrationArgs;

#[derive(Args)]
#[command(mut_args(show_only(NAMING)))]
pub struct ClusterFlags {
    #[command(flatten)]
    pub options: Options<STACK>,
    /// The cluster's kubeconfig [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, kubeconfig = ())]
    pub kubeconfig: Option<Kubeconfig>,
    #[command(flatten)]
    pub preview: DryRun,
}

impl ClusterFlags {
    /// For a command that needs a cluster, and takes many stacks.
    async fn on_each(self, journal: &Journal, work: impl AsyncFn(Job) -> Result<()>) -> Result<()> {
        let kubeconfig = self.kubeconfig.unwrap_or_default();
        let job_for = async |spec, journal: &Journal| {
            cluster::job(spec, &kubeconfig, self.preview.switches(), journal).await
        };
        if !self.options.0.name_many() {
            journal.expect_changes();
            return work(job_for(config::read(&self.options.0)?, journal).await?).await;
        }
        let task = Task::new(Goal::Other, journal)
            .needing(&[Key::Name])
            .in_cluster(Some(&kubeconfig));
        task.on_many(&self.options, job_for, work).await
    }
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
        let task = Task::new(Goal::Other, journal).dry_run(self.target.preview);
        let kubeconfig = self.target.kubeconfig.unwrap_or_default();
        cluster::rotate(
            task.in_cluster(Some(&kubeconfig))
                .job(&self.target.options)
                .await?,
            self.finish,
        )
        .await
    }
}

#[derive(Args)]
pub struct MigrateIssuer {
    #[command(flatten)]
    pub options: Options<HOST>,
    /// Switch this cluster, and check its pods [without FILE: as kubectl]
    #[arg(long, kubeconfig = ())]
    pub kubeconfig: Option<Kubeconfig>,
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
    #[command(flatten)]
    pub preview: DryRun,
}

impl MigrateIssuer {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        at_most_one(&[("finish", self.finish), ("abort", self.abort)])?;
        let direction = match (self.finish, self.abort) {
            (true, _) => Direction::Finishing,
            (_, true) => Direction::Aborting,
            _ => Direction::Forward,
        };
        let task = Task::new(Goal::Migrate(Move::Steer(direction)), journal).dry_run(self.preview);
        let mut job = task
            .in_cluster(self.kubeconfig.as_ref())
            .job(&self.options)
            .await?;
        job.wanted.included_roles = self.include_role;
        let args = MigrationArgs {
            direction,
            old_tokens_expired: self.old_tokens_expired,
            ready_accounts: self.ready_account,
        };
        cluster::migrate(job, args).await
    }
}

#[derive(Args)]
#[command(mut_args(required(&[Key::Name, Key::Requests])))]
#[command(mut_args(hide(&[
    "public-key-file", "keep-keys", "keys-from-cluster", "share-key", "install-dir",
    "install-config", "allow-older-release", "platform", "forget-account", "unset",
])))]
pub struct Convert {
    #[command(flatten)]
    pub options: Options<{ ISSUER | ROLES }>,
    /// The cluster's kubeconfig [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, kubeconfig = ())]
    pub kubeconfig: Option<Kubeconfig>,
    /// Replace the static keys, once every pod's token carries the issuer
    #[arg(long, switch = ())]
    pub finish: bool,
    /// Leave this Secret its static keys; repeatable
    #[arg(long, value_name = "NAMESPACE/SECRET")]
    pub keep_static: Vec<SecretRef>,
    /// Vouch that this other account, in which pods have roles, trusts the issuer; repeatable
    #[arg(long, value_name = "ID")]
    pub ready_account: Vec<AccountId>,
    #[command(flatten)]
    pub preview: DryRun,
}

impl Convert {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let task = Task::new(Goal::Everything, journal)
            .needing(&[Key::Name, Key::Requests])
            .dry_run(self.preview);
        let kubeconfig = self.kubeconfig.unwrap_or_default();
        let job = task
            .in_cluster(Some(&kubeconfig))
            .job(&self.options)
            .await?;
        let args = ConversionArgs {
            finishes: self.finish,
            ready_accounts: self.ready_account,
            keep_static: self.keep_static,
        };
        cluster::convert(job, args).await
    }
}

#[derive(Subcommand)]
pub enum Apply {
    /// Create or update each Secret in manifests/
    #[command(
        after_help = "Example:\n  credstrap apply secrets --output-dir out --kubeconfig auth/kubeconfig"
    )]
    #[command(mut_arg(FILE, many_stacks))]
    Secrets(ClusterFlags),
}

impl Apply {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let Self::Secrets(target) = self;
        target.on_each(journal, cluster::apply_secrets).await
    }
}

#[derive(Args)]
#[command(mut_arg(FILE, many_stacks))]
pub struct SetUpgradeableTo {
    /// Such as 4.19, v4.19 or 4.19.3
    #[arg(id = "target_version", value_name = "VERSION")]
    pub version: Version,
    #[command(flatten)]
    pub target: ClusterFlags,
}

impl SetUpgradeableTo {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        self.target
            .on_each(journal, async |job| {
                cluster::set_upgradeable_to(job, self.version).await
            })
            .await
    }
}

#[derive(Args)]
pub struct Diagnose {
    /// A namespace, or one pod or service account in it [default: the whole cluster]
    #[arg(value_name = "NAMESPACE[/NAME]")]
    pub scope: Option<Scope>,
    /// The cluster's kubeconfig [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, kubeconfig = ())]
    pub kubeconfig: Option<Kubeconfig>,
    /// The cluster's context in the kubeconfig [default: its current one]
    #[arg(long, value_name = "NAME")]
    pub kube_context: Option<String>,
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
        let args = diagnose::DiagnoseArgs {
            scope: self.scope.unwrap_or_default(),
            context: self.kube_context,
            kubeconfig: self.kubeconfig.unwrap_or_default(),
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
        diagnose::run(args, journal).await
    }
}

#[derive(Args)]
#[command(mut_args(show_only(NAMING)))]
#[command(mut_arg(
    Key::Name.flag(),
    described("The stack's name [default: as the cluster's issuer and roles show it]")
))]
pub struct Recover {
    #[command(flatten)]
    pub options: Options<{ ISSUER | ROLES }>,
    /// The cluster's kubeconfig [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, kubeconfig = ())]
    pub kubeconfig: Option<Kubeconfig>,
    /// If the issuer needs a successor, give someone else's role that too; repeatable
    #[arg(long, value_name = "NAME", value_parser = role_name)]
    pub include_role: Vec<String>,
    #[command(flatten)]
    pub preview: DryRun,
}

impl Recover {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let args = recover::RecoverArgs {
            kubeconfig: self.kubeconfig.unwrap_or_default(),
            included_roles: self.include_role,
            switches: self.preview.switches(),
        };
        recover::run(config::read(&self.options.0)?, args, journal).await
    }
}
