//! The commands, and the flags that all of them take.

mod account;
mod cluster;
mod keys;
mod printing;
mod stack;
mod workloads;

use clap::error::ErrorKind;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use super::help;
use crate::cli::flags::Switch;
use crate::cli::values::duration;
use crate::ui::Verbosity;
use clap::parser::ValueSource;
use credstrap_core::planner::Switches;
use credstrap_core::report::evidence::Format as ReportFormat;

pub use account::*;
pub use cluster::*;
pub use keys::*;
pub use printing::*;
pub use stack::*;
pub use workloads::*;

/// A thorough self-test waits for CloudFront four times, and for STS's cache.
const THOROUGH_TIMEOUT: Duration = Duration::from_secs(2 * 60 * 60);

/// Scripts pass these with an empty value to mean "not given", which ccoctl accepts.
const OPTIONAL_IF_EMPTY: [&str; 4] = [
    "--output-dir",
    "--public-key-file",
    "--permissions-boundary-arn",
    "--region",
];

/// Prepare AWS for an OpenShift cluster with short-lived credentials. Safe to run again, from any
/// point.
#[derive(Parser)]
#[command(
    name = "credstrap",
    version,
    args_override_self = true,
    max_term_width = 110
)]
#[command(
    after_help = "Every command also works after a leading `aws`, as in ccoctl.\n\nExample:\n  \
        credstrap create-all --install-dir install --create-private-s3-bucket"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Log every call
    #[arg(short, long, global = true, switch = (), help_heading = "Output and time")]
    verbose: bool,
    /// Print only results, warnings and errors
    #[arg(short, long, global = true, switch = (), help_heading = "Output and time")]
    quiet: bool,
    /// Print one JSON object on stdout, on failure too
    #[arg(long, global = true, switch = (), help_heading = "Output and time")]
    pub json: bool,
    /// Give up after this long, such as 90s or 1h
    #[arg(long, global = true, default_value = "40m", value_parser = duration, help_heading = "Output and time")]
    pub timeout: Duration,
    /// Write a report of the run for credstrap's maintainers, in which nothing is named
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        help_heading = "Output and time"
    )]
    pub report: Option<PathBuf>,
    #[arg(skip)]
    pub spelling: Spelling,
}

/// A command line without its values.
#[derive(Default)]
pub struct Spelling {
    pub command: Vec<String>,
    pub flags: Vec<String>,
}

impl Spelling {
    fn of(mut command: &clap::Command, mut matches: &ArgMatches) -> Self {
        let mut spelling = Self::default();
        while let Some((name, inner)) = matches.subcommand()
            && let Some(subcommand) = command.find_subcommand(name)
        {
            spelling.command.push(name.into());
            (command, matches) = (subcommand, inner);
        }
        let is_given = |flag: &&Arg| {
            matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
        };
        let given = command
            .get_arguments()
            .filter(is_given)
            .filter_map(Arg::get_long);
        spelling.flags = given.map(|name| format!("--{name}")).collect();
        spelling
    }
}

/// The flag of every command that changes a live stack or a cluster.
#[derive(Args, Clone, Copy)]
pub struct DryRun {
    /// Show what would change, and change nothing
    #[arg(long, switch = ())]
    pub dry_run: bool,
}

impl DryRun {
    fn switches(self) -> Switches {
        Switches {
            is_dry_run: self.dry_run,
            ..Switches::default()
        }
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Make the signing key, the issuer, the identity provider, the roles and the manifests
    #[command(
        after_help = "Example:\n  credstrap create-all --install-dir install --create-private-s3-bucket\n  \
                  credstrap create-all --name prod --region eu-central-1 \\\n    \
            --credentials-requests-dir requests --output-dir out --create-private-s3-bucket"
    )]
    CreateAll(CreateAll),
    /// Make the signing key, unless it exists
    #[command(after_help = "Example:\n  credstrap create-key-pair --output-dir out")]
    CreateKeyPair {
        /// Where keys, manifests and state are kept
        #[arg(long, value_name = "DIR", default_value = ".")]
        output_dir: PathBuf,
    },
    /// Make the issuer and its IAM identity provider
    #[command(after_help = "Example:\n  credstrap create-identity-provider --name \
        prod --region eu-central-1 --output-dir out")]
    CreateIdentityProvider(CreateIdentityProvider),
    /// Make or update a role and a Secret manifest for each request
    #[command(
        after_help = "Example:\n  credstrap create-iam-roles --name prod --credentials-requests-dir requests \\\n    \
            --identity-provider-arn arn:aws:iam::123456789012:oidc-provider/d111111abcdef8.cloudfront.net"
    )]
    CreateIamRoles(CreateIamRoles),
    /// Delete everything that was made under a name
    #[command(
        after_help = "Example:\n  credstrap delete --name prod --region eu-central-1 --dry-run"
    )]
    Delete(Delete),
    /// Show what create-all would change, and write nothing
    #[command(after_help = "Example:\n  credstrap plan --output-dir out \
        --credentials-requests-dir requests --check")]
    Plan(Plan),
    /// Prove that credstrap works in this account, with a throwaway stack
    #[command(
        after_help = "Example:\n  credstrap self-test --region eu-central-1 --create-private-s3-bucket"
    )]
    SelfTest(SelfTest),
    /// Check each link from the manifests to a login
    #[command(
        after_help = "Example:\n  credstrap verify --output-dir out --credentials-requests-dir requests"
    )]
    Verify(Verify),
    /// Say why a pod cannot log in to AWS, on any cluster
    #[command(
        after_help = "Example:\n  credstrap diagnose shop/cart-7d4b9c-x2x9z\n  \
            credstrap diagnose shop/cart --action s3:GetObject"
    )]
    Diagnose(Diagnose),
    /// Show every stack in the account, ccoctl's too
    #[command(after_help = "Example:\n  credstrap list --region eu-central-1")]
    List(List),
    /// Report what is exposed, adrift or neglected in whole accounts
    #[command(after_help = "Example:\n  credstrap audit --region eu-central-1 \
        --profile prod --profile test -f stacks")]
    Audit(Audit),
    /// Delete the stacks that nothing has used for a long time
    #[command(after_help = "Example:\n  credstrap cleanup --region eu-central-1 \
        --name-prefix ci- --unused-for 7d")]
    Cleanup(Cleanup),
    /// Print the stack file of a live stack, ccoctl's too
    #[command(
        after_help = "Example:\n  credstrap describe --name prod --region eu-central-1 > \
            prod.yaml\n  credstrap describe --all --to stacks \
            --credentials-requests-dir requests"
    )]
    Describe(Describe),
    /// Print the JSON Schema of stack files, for editors
    #[command(after_help = "Example:\n  credstrap schema > stack.schema.json")]
    Schema,
    /// Print a stack as Terraform, its roles as CloudFormation, or its manifests
    #[command(
        after_help = "Example:\n  credstrap export --format terraform -f prod.yaml > main.tf\n  \
            credstrap export --format cloudformation --name prod --credentials-requests-dir requests \\\n    \
            --identity-provider-arn arn:aws:iam::123456789012:oidc-provider/d111111abcdef8.cloudfront.net"
    )]
    Export(Export),
    /// Print the least IAM policy that credstrap needs with these options
    #[command(after_help = "Example:\n  credstrap permissions --name prod --region \
        eu-central-1 --create-private-s3-bucket")]
    Permissions(Permissions),
    /// Give an application a role, from its vendor's IAM policy
    #[command(
        subcommand,
        after_help = "Example:\n  credstrap workloads list --name prod --region eu-central-1"
    )]
    Workloads(Workloads),
    /// List, add, remove or revoke published signing keys
    #[command(subcommand, after_help = "Example:\n  credstrap keys list --name prod")]
    Keys(Keys),
    /// Replace a running cluster's signing key
    #[command(
        after_help = "Example:\n  credstrap rotate-signing-key --name prod\n  \
            credstrap rotate-signing-key --name prod --finish"
    )]
    RotateSigningKey(Rotate),
    /// Move a running cluster to another issuer, with no failed login
    #[command(
        after_help = "Example:\n  credstrap migrate-issuer --name prod --region eu-central-1 \
            --create-private-s3-bucket --kubeconfig\n  \
            credstrap migrate-issuer --name prod --region eu-central-1 --finish --kubeconfig"
    )]
    MigrateIssuer(MigrateIssuer),
    /// Take a running cluster from long-lived credentials to short-lived ones
    #[command(
        after_help = "Example:\n  credstrap convert --name prod --region eu-central-1 \
            --credentials-requests-dir requests \\\n    \
            --create-private-s3-bucket --kubeconfig auth/kubeconfig"
    )]
    Convert(Convert),
    /// Get a running cluster's logins back, whatever was deleted in AWS
    #[command(
        after_help = "What the cluster cannot tell comes from -f, or from any flag of create-all.\n\n\
                  Example:\n  credstrap recover --kubeconfig auth/kubeconfig --dry-run"
    )]
    Recover(Recover),
    /// Apply manifests to a running cluster
    #[command(
        subcommand,
        after_help = "Example:\n  credstrap apply secrets --output-dir out"
    )]
    Apply(Apply),
    /// Tell the cluster that its roles are ready for a version
    #[command(after_help = "Example:\n  credstrap set-upgradeable-to 4.20 --output-dir out")]
    SetUpgradeableTo(SetUpgradeableTo),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(credstrap completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a directory
    #[command(hide = true)]
    ManPages { directory: PathBuf },
}

impl Cli {
    pub fn plans_in_markdown(&self) -> bool {
        matches!(
            self.command,
            Command::Plan(Plan {
                format: Some(PlanFormat::Markdown),
                ..
            })
        )
    }

    pub fn verbosity(&self) -> Verbosity {
        match (self.verbose, self.quiet) {
            (true, _) => Verbosity::Verbose,
            (false, true) => Verbosity::Quiet,
            (false, false) => Verbosity::Normal,
        }
    }
}

pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Cli, clap::Error> {
    let mut parser = command();
    let mut arguments = without_ccoctl_forms(arguments.into_iter().collect());
    let mut matches = parser.try_get_matches_from_mut(arguments.clone())?;
    // A context that is typed asks for the cluster, as `--kubeconfig` alone does.
    let flags = Spelling::of(&parser, &matches).flags;
    if flags.contains(&"--kube-context".into()) && !flags.contains(&"--kubeconfig".into()) {
        arguments.push("--kubeconfig".into());
        // Some commands have no such flag, and take the context only as a stack file may have it.
        matches = parser
            .try_get_matches_from_mut(arguments)
            .unwrap_or(matches);
    }
    let mut cli = Cli::from_arg_matches(&matches)?;
    cli.spelling = Spelling::of(&parser, &matches);
    let has_timeout = matches.value_source("timeout") == Some(ValueSource::CommandLine);
    if matches!(
        cli.command,
        Command::SelfTest(SelfTest { thorough: true, .. })
    ) && !has_timeout
    {
        cli.timeout = THOROUGH_TIMEOUT;
    }
    let is_json = match &cli.command {
        Command::Audit(Audit { format, .. }) => format.map(|it| it == ReportFormat::Json),
        Command::Plan(Plan { format, .. }) => format.map(|it| it == PlanFormat::Json),
        _ => None,
    };
    if cli.json && is_json == Some(false) {
        return Err(command().error(
            ErrorKind::ArgumentConflict,
            "--json cannot be used with another --format",
        ));
    }
    cli.json |= is_json == Some(true);
    Ok(cli)
}

pub fn command() -> clap::Command {
    help::arranged(Cli::command())
}

/// Drops the leading `aws`, and optional flags whose value is empty.
fn without_ccoctl_forms(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let is_flag_or_value = |index: usize| {
        arguments[index].as_encoded_bytes().starts_with(b"-")
            || ["--timeout", "--report"]
                .iter()
                .any(|flag| arguments[index - 1] == *flag)
    };
    if let Some(index) = (1..arguments.len())
        .find(|index| !is_flag_or_value(*index))
        .filter(|index| arguments[*index] == "aws")
    {
        arguments.remove(index);
    }
    for flag in OPTIONAL_IF_EMPTY {
        arguments.retain(|argument| *argument != *format!("{flag}="));
        while let Some(index) = arguments
            .windows(2)
            .position(|pair| pair[0] == flag && pair[1].is_empty())
        {
            arguments.drain(index..index + 2);
        }
    }
    arguments
}
