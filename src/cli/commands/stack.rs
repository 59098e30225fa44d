//! The flags of the commands on a stack in AWS.

use crate::cli::flags::described;
use crate::cli::flags::{KubeconfigFlag, hide};
use crate::platform::cluster::Kubeconfig;
use std::path::PathBuf;

use clap::Args;

use crate::cli::flags::{FILE, Options, Switch, hidden, many_stacks, required};
use crate::cli::task::Task;
use crate::commands::{converge, self_test, verify};
use crate::config;
use crate::driver::Job;
use crate::driver::{deletion, offline};
use crate::system::Journal;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::spec::Key;
use credstrap_core::model::spec::group::{DELETE, ISSUER, PROVIDER, ROLES, VERIFY};
use credstrap_core::planner::{Goal, Switches};
use tokio::sync::Notify;

// The flags for one run of a creating command. The commands that describe such a run take them too.
#[derive(Args)]
pub struct RunFlags<const GROUPS: u8> {
    #[command(flatten)]
    pub options: Options<GROUPS>,
    /// As in ccoctl: write input files for the AWS CLI, without any call. To preview a run, use `plan`
    #[arg(long, switch = ())]
    pub dry_run: bool,
    /// End while CloudFront still deploys
    #[arg(long, switch = (), hide = GROUPS & ISSUER == 0)]
    pub no_wait: bool,

    /// The cluster for --release-image and --keys-from-cluster, and whose workloads to annotate [without
    /// FILE: as kubectl]
    #[arg(long, kubeconfig = ())]
    pub kubeconfig: Option<Kubeconfig>,
}

impl<const GROUPS: u8> RunFlags<GROUPS> {
    fn switches(&self) -> Switches {
        Switches {
            no_wait: self.no_wait,
            is_offline: self.dry_run,
            ..Switches::default()
        }
    }

    fn task<'a>(&'a self, goal: Goal, journal: &'a Journal) -> Task<'a> {
        Task::new(goal, journal).in_cluster(self.kubeconfig.as_ref())
    }

    async fn create(&self, job: Job) -> Result<()> {
        let job = job.joining().await?;
        if self.dry_run {
            offline::dry_run(&job).await
        } else {
            Box::pin(converge::run(job)).await
        }
    }
}

#[derive(Args)]
pub struct Pruning {
    /// Delete our roles, and their manifests, that no request uses or that have left the stack file
    #[arg(long, switch = ())]
    pub prune: bool,
    /// With --prune, vouch that those roles are unused, in a region where IAM records no use
    #[arg(long, switch = ())]
    pub yes: bool,
}

#[derive(Args)]
#[command(mut_args(required(&[Key::Name])), mut_arg(FILE, many_stacks))]
pub struct CreateAll {
    #[command(flatten)]
    pub run: RunFlags<{ ISSUER | ROLES }>,
    #[command(flatten)]
    pub pruning: Pruning,
}

impl CreateAll {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let switches = Switches {
            prune: self.pruning.prune,
            is_confirmed: self.pruning.yes,
            ..self.run.switches()
        };
        let task = self
            .run
            .task(Goal::Everything, journal)
            .needing(&[Key::Name, Key::Requests])
            .with(switches);
        task.on_each(&self.run.options, async |job| self.run.create(job).await)
            .await
    }
}

#[derive(Args)]
#[command(mut_args(required(&[Key::Name])))]
pub struct CreateIdentityProvider {
    #[command(flatten)]
    pub run: RunFlags<ISSUER>,
}

impl CreateIdentityProvider {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let task = self
            .run
            .task(Goal::Issuer, journal)
            .needing(&[Key::Name])
            .with(self.run.switches());
        let job = task.job(&self.run.options).await?;
        if job.wanted.given_provider().is_some() {
            let problem = "a stack with identity-provider-arn has no issuer of its own";
            return Err(Error::usage(problem).hint("use create-all"));
        }
        self.run.create(job).await
    }
}

#[derive(Args)]
#[command(mut_args(required(&[Key::Name, Key::Requests, Key::Provider])))]
pub struct CreateIamRoles {
    #[command(flatten)]
    pub run: RunFlags<{ ROLES | PROVIDER }>,
    #[command(flatten)]
    pub pruning: Pruning,
}

impl CreateIamRoles {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let switches = Switches {
            prune: self.pruning.prune,
            is_confirmed: self.pruning.yes,
            ..self.run.switches()
        };
        let task = self
            .run
            .task(Goal::Everything, journal)
            .needing(&[Key::Name, Key::Requests, Key::Provider])
            .with(switches);
        self.run.create(task.job(&self.run.options).await?).await
    }
}

#[derive(Args)]
#[command(mut_arg(Key::Name.flag(), |name| name.required_unless_present(FILE)))]
#[command(mut_arg(Key::OutputDir.flag(), described("Use the state file here, and remove it at the end")))]
#[command(mut_arg(Key::ExistingBucket.flag(), described("Also look here for documents that a cut-off run left")))]
pub struct Delete {
    #[command(flatten)]
    pub options: Options<DELETE>,
    /// Print what would be deleted
    #[arg(long, switch = ())]
    pub dry_run: bool,
    /// End once the distribution is disabled; a later delete finishes
    #[arg(long, switch = ())]
    pub no_wait: bool,
    /// On a terminal, do not ask before deleting a stack that was used in the last day
    #[arg(long, switch = ())]
    pub yes: bool,
}

impl Delete {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let switches = Switches {
            no_wait: self.no_wait,
            ..Switches::default()
        };
        let task = Task::new(Goal::Other, journal)
            .needing(&[Key::Name])
            .with(switches);
        let mode = match (self.dry_run, self.yes) {
            (true, _) => deletion::Mode::DryRun,
            (_, true) => deletion::Mode::Confirmed,
            _ => deletion::Mode::Asking,
        };
        deletion::run(&task.job(&self.options).await?, mode).await
    }
}

#[derive(Args)]
#[command(mut_arg("dry_run", hidden))]
#[command(mut_arg(Key::Provider.flag(), described("Plan create-iam-roles for this provider instead")))]
#[command(mut_arg(FILE, many_stacks))]
pub struct Plan {
    #[command(flatten)]
    pub run: RunFlags<{ ISSUER | ROLES | PROVIDER }>,
    #[command(flatten)]
    pub pruning: Pruning,
    /// The form of the plan; markdown is for a pull request [default: text]
    #[arg(long)]
    pub format: Option<PlanFormat>,
    /// Exit 3 if anything would change
    #[arg(long, switch = ())]
    pub check: bool,
    /// Ignore the output directory's keys and manifests, and read no private key
    #[arg(long, switch = ())]
    pub aws_only: bool,
    /// Ask IAM's simulation about each call of the plan, and exit 1 if any is denied
    #[arg(long, switch = ())]
    pub preflight: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum PlanFormat {
    Text,
    Markdown,
    Json,
}

impl Plan {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let switches = Switches {
            prune: self.pruning.prune,
            is_confirmed: self.pruning.yes,
            aws_only: self.aws_only,
            is_offline: false,
            is_plan: true,
            preflight: self.preflight,
            ..self.run.switches()
        };
        let plan = async |job: Job| {
            let job = job.joining().await?;
            Box::pin(converge::plan_in_any_region(job, self.check)).await
        };
        let task = self
            .run
            .task(Goal::Everything, journal)
            .needing(&[Key::Requests])
            .with(switches);
        task.checking(self.check)
            .on_each(&self.run.options, plan)
            .await
    }
}

#[derive(Args)]
#[command(mut_arg(
    Key::PublicKeyFile.flag(),
    described("Check that this key is published, instead of the output directory's")
))]
#[command(mut_arg(FILE, many_stacks))]
pub struct Verify {
    #[command(flatten)]
    pub options: Options<VERIFY>,
    /// Log in with this token from a pod, instead of signing one
    #[arg(long, value_name = "FILE", conflicts_with = "kubeconfig")]
    pub token_file: Option<PathBuf>,
    /// Fail on what audit would call critical or high, instead of warning
    #[arg(long, switch = ())]
    pub strict: bool,
    /// Check the cluster too, and log in with its tokens [without FILE: as kubectl]
    #[arg(long, kubeconfig = ())]
    pub kubeconfig: Option<Kubeconfig>,
}

impl Verify {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let Self {
            options,
            token_file,
            kubeconfig,
            strict,
        } = self;
        if options.0.name_many() && token_file.is_some() {
            return Err(Error::usage("--token-file is for one stack"));
        }
        let verify =
            async |job: Job| Box::pin(verify::run(job, token_file.as_deref(), strict)).await;
        Task::new(Goal::Verify, journal)
            .in_cluster(kubeconfig.as_ref())
            .in_any_region()
            .checking(true)
            .on_each(&options, verify)
            .await
    }
}

#[derive(Args)]
// It takes the flags of create-all, so that a command line needs only another verb.
#[command(mut_args(hide(&[
    "name", "output-dir", "install-dir", "release-image", "allow-older-release", "feature-gate",
    "credentials-requests-dir", "enable-tech-preview", "public-key-file", "keys-from-cluster",
    "keep-keys", "share-key", "existing-bucket", "issuer-url", "certificate-arn",
    "access-log-bucket", "protect", "existing-roles", "role-arn", "skip-role-check",
    "extra-permissions", "in-account", "forget-account",
])))]
#[command(mut_arg(
    FILE,
    described("Take the settings of this stack file; its stack is not touched")
))]
pub struct SelfTest {
    #[command(flatten)]
    pub options: Options<{ ISSUER | ROLES }>,
    /// Also measure IAM's delay and STS's cache, and use a private stack's name twice; this can take an hour
    #[arg(long, switch = ())]
    pub thorough: bool,
}

impl SelfTest {
    pub async fn run(self, stop: &Notify, journal: &Journal) -> Result<()> {
        self_test::run(
            config::read(&self.options.0)?,
            self.thorough,
            stop.notified(),
            journal,
        )
        .await
    }
}
