//! The flags of the commands that print for a security team.

use crate::cli::flags::described;
use clap::{Args, ValueEnum};

use super::{Pruning, RunFlags};
use crate::cli::flags::{FILE, Options, Switch, hide, many_stacks};
use crate::cli::task::{Task, at_most_one};
use crate::cli::values::{name_prefix, role_name};
use crate::commands::export::{self, Language};
use crate::commands::permissions::{self, Purpose};
use crate::config::{self, Arguments, workload};
use crate::system::Journal;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::names::{AccountId, PolicyArn, RoleArn, RoleName};
use credstrap_core::model::spec::group::{ISSUER, PROVIDER, ROLES};
use credstrap_core::model::spec::{Key, Spec, Workload};
use credstrap_core::planner::{Goal, Switches};

#[derive(Args)]
#[command(mut_args(hide(&[
    "keys-from-cluster", "keep-keys", "escrow-key", "kms-key-id", "existing-bucket", "share-key",
    "allow-older-release", "existing-roles", "skip-role-check", "internal", "in-account",
    "forget-account",
])))]
#[command(mut_arg(Key::Provider.flag(), described("Print only the roles, for this IAM OIDC provider")))]
pub struct Export {
    #[command(flatten)]
    pub options: Options<{ ISSUER | ROLES | PROVIDER }>,
    /// What to print; manifests are the live stack's Secrets and ServiceAccounts
    #[arg(long)]
    pub format: Format,
    /// With terraform: read the stack from AWS, and print blocks that import it
    #[arg(long, switch = ())]
    pub import: bool,
}

impl Export {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let live = |goal| {
            Task::new(goal, journal)
                .with(Switches {
                    aws_only: true,
                    ..Switches::default()
                })
                .in_any_region()
        };
        let language = match (self.format, self.import) {
            (Format::Terraform, true) => {
                return export::live::module(live(Goal::Everything).job(&self.options).await?)
                    .await;
            }
            (_, true) => return Err(Error::usage("--import needs --format terraform")),
            (Format::Manifests, _) => {
                return export::live::manifests(live(Goal::Verify).job(&self.options).await?).await;
            }
            (Format::Terraform, _) => Language::Terraform,
            (Format::Cloudformation, _) => Language::CloudFormation,
        };
        let task = Task::new(Goal::Everything, journal).needing(&[Key::Requests]);
        export::run(task.job(&self.options).await?, language)
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Cloudformation,
    Manifests,
    Terraform,
}

#[derive(Args)]
// It takes the flags of the run that its policy is for, although these change nothing in it.
#[command(mut_args(hide(&[
    "dry_run", "kubeconfig", "no_wait", "prune", "yes", "kube-context", "external-id",
    "forget-account", "credentials-requests-dir", "enable-tech-preview", "feature-gate",
    "allow-older-release", "public-key-file", "keys-from-cluster", "keep-keys", "share-key",
])))]
#[command(mut_arg(Key::Provider.flag(), described("Print the policy for create-iam-roles with this provider instead")))]
#[command(mut_arg(FILE, many_stacks))]
pub struct Permissions {
    #[command(flatten)]
    pub run: RunFlags<{ ISSUER | ROLES | PROVIDER }>,
    #[command(flatten)]
    pub pruning: Pruning,
    /// Print the policy for `plan --aws-only` instead
    #[arg(long, switch = ())]
    pub read_only: bool,
    /// Also allow `plan --preflight`
    #[arg(long, switch = ())]
    pub preflight: bool,
    /// Also allow migrate-issuer to the host that these flags name
    #[arg(long, switch = ())]
    pub migrate_issuer: bool,
    /// Also allow recover to make a successor for a lost issuer
    #[arg(long, switch = ())]
    pub recover: bool,
    /// Print the read-only policy for list and audit instead; needs no --name
    #[arg(long, switch = ())]
    pub audit: bool,
    /// Print the read-only policy for diagnose instead, or with --audit one for both; needs no --name
    #[arg(long, switch = ())]
    pub diagnose: bool,
    /// Print the policy for self-test with these settings instead; needs no --name
    #[arg(long, switch = ())]
    pub self_test: bool,
    /// Print the policy for cleanup with this --name-prefix instead; needs no --name
    #[arg(long, value_name = "PREFIX", value_parser = name_prefix)]
    pub cleanup: Option<String>,
    /// Also allow what this flag does to someone else's role on migrate-issuer and recover;
    /// repeatable
    #[arg(long, value_name = "NAME", value_parser = role_name)]
    pub include_role: Vec<String>,
    /// Also allow `keys revoke` to cut off the sessions of the --include-role roles
    #[arg(long, switch = ())]
    pub revoke: bool,
    /// Also allow `workloads add` with this managed policy; repeatable
    #[arg(long, value_name = "ARN")]
    pub policy_arn: Vec<PolicyArn>,
    /// Also allow `workloads add` with this name for its role
    #[arg(long, value_name = "NAME")]
    pub role_name: Option<RoleName>,
    /// Also allow `workloads add` to join this role
    #[arg(long, value_name = "ARN")]
    pub join_role: Option<RoleArn>,
    /// Print the policy that the way into this other account needs instead
    #[arg(long, value_name = "ID")]
    pub for_account: Option<AccountId>,
}

impl Permissions {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let Self {
            read_only,
            migrate_issuer,
            audit,
            diagnose,
            cleanup,
            ..
        } = self;
        at_most_one(&[
            ("read-only", read_only),
            ("migrate-issuer", migrate_issuer),
            ("recover", self.recover),
            ("revoke", self.revoke),
            (if audit { "audit" } else { "diagnose" }, audit || diagnose),
            ("for-account", self.for_account.is_some()),
            ("cleanup", cleanup.is_some()),
            ("self-test", self.self_test),
        ])?;
        let arguments = &self.run.options.0;
        if audit || diagnose || cleanup.is_some() {
            let jobs = permissions::AccountJobs {
                audit,
                diagnose,
                cleanup,
            };
            return permissions::print_for_account(&config::read(arguments)?, jobs, journal).await;
        }
        if self.self_test {
            return permissions::print_for_self_test(&config::read(arguments)?, journal).await;
        }
        let purpose = match (read_only, migrate_issuer) {
            (true, _) => Purpose::Planning,
            (_, true) => Purpose::Migration,
            _ if self.recover => Purpose::Recovery,
            _ if self.revoke => Purpose::Revocation,
            _ => self.for_account.map_or(Purpose::WholeLife, Purpose::Guest),
        };
        let own = workload::from_flags(&[], self.policy_arn, self.role_name)?;
        let args = permissions::PermissionsArgs {
            purpose,
            workload: Workload {
                join: self.join_role,
                ..own
            },
            included_roles: self.include_role,
            preflight: self.preflight,
        };
        permissions::print(stacks_of(arguments, journal)?, args, journal).await
    }
}

/// Among many stack files, `--account` chooses some, and changes none.
fn stacks_of(arguments: &Arguments, journal: &Journal) -> Result<Vec<Spec>> {
    if !arguments.name_many() {
        return config::read_all(arguments);
    }
    let chosen = arguments
        .all_of(Key::Account)
        .last()
        .and_then(|text| text.parse().ok());
    let mut others = arguments.clone();
    others.values.retain(|(key, _)| *key != Key::Account);
    let specs = config::read_all(&others)?;
    if let Err(unread) = arguments.check_all_are_read(&specs) {
        journal.warn(unread.with_remedy());
    }
    permissions::of_one_account(specs, chosen.as_ref())
}
