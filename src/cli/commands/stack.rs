//! The flags of the commands on a stack in AWS.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};

use crate::cli::flags::{FILE, Options, Switch, hidden, hide, many_stacks, required};
use crate::cli::values::{name_prefix, role_name};
use crate::model::names::{PolicyArn, RoleName};
use crate::model::spec::Key;
use crate::model::spec::group::{DELETE, ISSUER, PROVIDER, ROLES, STACK, VERIFY};

// The flags for one run of a creating command. The commands that describe such a run take them too.
#[derive(Args)]
pub struct RunFlags<const GROUPS: u8> {
    #[command(flatten)]
    pub options: Options<GROUPS>,
    /// Write input files for the AWS CLI instead; needs no credentials
    #[arg(long, switch = ())]
    pub dry_run: bool,
    /// End while CloudFront still deploys
    #[arg(long, switch = (), hide = GROUPS & ISSUER == 0)]
    pub no_wait: bool,

    /// The cluster for --keys-from-cluster, and whose workloads to annotate [without FILE: as kubectl]
    #[arg(long, value_name = "FILE", num_args = 0..=1)]
    pub kubeconfig: Option<Option<PathBuf>>,
}

#[derive(Args)]
pub struct Pruning {
    /// Delete our roles, and their manifests, that no request uses or that have left the stack file
    #[arg(long, switch = ())]
    pub prune: bool,
}

#[derive(Args)]
#[command(mut_args(required(&[Key::Name])), mut_arg(FILE, many_stacks))]
pub struct CreateAll {
    #[command(flatten)]
    pub run: RunFlags<{ ISSUER | ROLES }>,
    #[command(flatten)]
    pub pruning: Pruning,
}

#[derive(Args)]
#[command(mut_args(required(&[Key::Name])))]
pub struct CreateIdentityProvider {
    #[command(flatten)]
    pub run: RunFlags<ISSUER>,
}

#[derive(Args)]
#[command(mut_args(required(&[Key::Name, Key::Requests, Key::Provider])))]
pub struct CreateIamRoles {
    #[command(flatten)]
    pub run: RunFlags<{ ROLES | PROVIDER }>,
    #[command(flatten)]
    pub pruning: Pruning,
}

#[derive(Args)]
#[command(mut_args(required(&[Key::Name])))]
#[command(mut_arg(Key::OutputDir.flag(), |flag| flag.help("Use the state file here, and remove it at the end")))]
#[command(mut_arg(Key::ExistingBucket.flag(), |flag| flag.help("Also look here for documents that a cut-off run left")))]
pub struct Delete {
    #[command(flatten)]
    pub options: Options<DELETE>,
    /// Print what would be deleted
    #[arg(long, switch = ())]
    pub dry_run: bool,
    /// End once the distribution is disabled; a later delete finishes
    #[arg(long, switch = ())]
    pub no_wait: bool,
}

#[derive(Args)]
#[command(mut_arg("dry_run", hidden))]
#[command(mut_arg(Key::Provider.flag(), |flag| flag.help("Plan create-iam-roles for this provider instead")))]
#[command(mut_arg(FILE, many_stacks))]
pub struct Plan {
    #[command(flatten)]
    pub run: RunFlags<{ ISSUER | ROLES | PROVIDER }>,
    #[command(flatten)]
    pub pruning: Pruning,
    /// Exit 3 if anything would change
    #[arg(long, switch = ())]
    pub check: bool,
    /// Ignore the output directory's keys and manifests, and read no private key
    #[arg(long, switch = ())]
    pub aws_only: bool,
}

#[derive(Args)]
#[command(mut_arg(Key::PublicKeyFile.flag(), |flag| flag.help("Check that this key is published, instead of the output directory's")))]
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
    #[arg(long, value_name = "FILE", num_args = 0..=1)]
    pub kubeconfig: Option<Option<PathBuf>>,
}

#[derive(Args)]
#[command(mut_args(required(&[Key::Requests, Key::Provider])))]
pub struct Export {
    #[command(flatten)]
    pub options: Options<{ ROLES | PROVIDER }>,
    /// The language to print
    #[arg(long)]
    pub format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Cloudformation,
    Terraform,
}

#[derive(Args)]
// It takes the flags of the run that its policy is for, although these change nothing in it.
#[command(mut_args(hide(&["dry_run", "kubeconfig", "no_wait", "prune"])))]
#[command(mut_arg(Key::Provider.flag(), |flag| flag.help("Print the policy for create-iam-roles with this provider instead")))]
pub struct Permissions {
    #[command(flatten)]
    pub run: RunFlags<{ ISSUER | ROLES | PROVIDER }>,
    #[command(flatten)]
    pub pruning: Pruning,
    /// Print the policy for `plan --aws-only` instead
    #[arg(long, switch = ())]
    pub read_only: bool,
    /// Also allow migrate-issuer to the host that these flags name
    #[arg(long, switch = ())]
    pub migrate_issuer: bool,
    /// Print the read-only policy for list and audit instead; needs no --name
    #[arg(long, switch = ())]
    pub audit: bool,
    /// Print the policy for cleanup with this --name-prefix instead; needs no --name
    #[arg(long, value_name = "PREFIX", value_parser = name_prefix)]
    pub cleanup: Option<String>,
    /// Also allow changing this role's trust, as migrate-issuer's flag does; repeatable
    #[arg(long, value_name = "NAME", value_parser = role_name)]
    pub include_role: Vec<String>,
    /// Also allow `workloads add` with this managed policy; repeatable
    #[arg(long, value_name = "ARN")]
    pub policy_arn: Vec<PolicyArn>,
    /// Also allow `workloads add` with this name for its role
    #[arg(long, value_name = "NAME")]
    pub role_name: Option<RoleName>,
}

#[derive(Subcommand)]
pub enum Keys {
    /// Show the published keys
    #[command(after_help = "Example:\n  credstrap keys list --name prod --region eu-central-1")]
    List(Options<STACK>),
    /// Publish a key beside the others
    #[command(
        after_help = "Example:\n  credstrap keys add --output-dir out --public-key-file next.pub"
    )]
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
        /// The cluster for --keys-from-cluster [without FILE: as kubectl]
        #[arg(long, value_name = "FILE", num_args = 0..=1)]
        kubeconfig: Option<Option<PathBuf>>,
    },
    /// Retire a key for good
    #[command(after_help = "Example:\n  credstrap keys remove --output-dir out --kid KID")]
    Remove {
        #[command(flatten)]
        options: Options<STACK>,
        /// The key's ID, as `keys list` shows it; repeatable
        #[arg(long, required = true, allow_hyphen_values = true)]
        kid: Vec<String>,
    },
}
