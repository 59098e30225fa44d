//! The commands, and the flags that are no options of a stack.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, Args, Parser, Subcommand, ValueEnum};

use super::flags::{FILE, Options, Switch};
use crate::base::clock::DAY;
use crate::base::finding::Severity;
use crate::base::names::{AccountId, PolicyArn, Region, RoleName, ServiceAccount, StackName};
use crate::platform::cluster::upgrade::Version;
use crate::spec::Key;
use crate::spec::group::{DELETE, HOST, ISSUER, PROVIDER, ROLES, STACK, VERIFY};
use crate::ui::Verbosity;

/// Scripts pass these with an empty value to mean "not given", which ccoctl accepts.
const OPTIONAL_IF_EMPTY: [&str; 4] = ["--output-dir", "--public-key-file", "--permissions-boundary-arn", "--region"];

/// Prepare AWS for an OpenShift cluster with short-lived credentials. Safe to run again, from any point.
#[derive(Parser)]
#[command(name = "credstrap", version, args_override_self = true, max_term_width = 110)]
#[command(after_help = "Every command also works after a leading `aws`, as in ccoctl.\n\nExample:\n  \
    credstrap create-all --name prod --region eu-central-1 --credentials-requests-dir requests")]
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
}

#[derive(Subcommand)]
pub enum Command {
    /// Make the signing key, the issuer, the identity provider, the roles and the manifests
    #[command(after_help = "Example:\n  credstrap create-all --name prod --region eu-central-1 \\\n    \
        --credentials-requests-dir requests --output-dir out --create-private-s3-bucket")]
    CreateAll(CreateAll),
    /// Make the signing key, unless it exists
    #[command(after_help = "Example:\n  credstrap create-key-pair --output-dir out")]
    CreateKeyPair {
        /// Where keys, manifests and state are kept
        #[arg(long, value_name = "DIR", default_value = ".")]
        output_dir: PathBuf,
    },
    /// Make the issuer and its IAM identity provider
    #[command(
        after_help = "Example:\n  credstrap create-identity-provider --name prod --region eu-central-1 --output-dir out"
    )]
    CreateIdentityProvider(CreateIdentityProvider),
    /// Make or update a role and a Secret manifest for each request
    #[command(
        after_help = "Example:\n  credstrap create-iam-roles --name prod --credentials-requests-dir requests \\\n    \
        --identity-provider-arn arn:aws:iam::123456789012:oidc-provider/d111111abcdef8.cloudfront.net"
    )]
    CreateIamRoles(CreateIamRoles),
    /// Delete everything that was made under a name
    #[command(after_help = "Example:\n  credstrap delete --name prod --region eu-central-1 --dry-run")]
    Delete(Delete),
    /// Show what create-all would change, and write nothing
    #[command(after_help = "Example:\n  credstrap plan --output-dir out --credentials-requests-dir requests --check")]
    Plan(Plan),
    /// Check each link from the manifests to a login
    #[command(after_help = "Example:\n  credstrap verify --output-dir out --credentials-requests-dir requests")]
    Verify(Verify),
    /// Show every stack in the account, ccoctl's too
    #[command(after_help = "Example:\n  credstrap list --region eu-central-1")]
    #[command(mut_arg(Key::Name.flag(), |name| name.help("Show only this stack")))]
    List(Options<STACK>),
    /// Report what is exposed, adrift or neglected in whole accounts
    #[command(after_help = "Example:\n  credstrap audit --region eu-central-1 --profile prod --profile test -f stacks")]
    Audit(Audit),
    /// Delete the stacks that nothing has used for a long time
    #[command(after_help = "Example:\n  credstrap cleanup --region eu-central-1 --name-prefix ci- --unused-for 7d")]
    Cleanup(Cleanup),
    /// Print the stack file of a live stack, ccoctl's too
    #[command(after_help = "Example:\n  credstrap describe --name prod --region eu-central-1 > prod.yaml")]
    Describe(Options<STACK>),
    /// Print the roles as CloudFormation or Terraform
    #[command(
        after_help = "Example:\n  credstrap export --format terraform --name prod --credentials-requests-dir requests \\\n    \
        --identity-provider-arn arn:aws:iam::123456789012:oidc-provider/d111111abcdef8.cloudfront.net"
    )]
    Export(Export),
    /// Print the least IAM policy that credstrap needs with these options
    #[command(
        after_help = "Example:\n  credstrap permissions --name prod --region eu-central-1 --create-private-s3-bucket"
    )]
    Permissions(Permissions),
    /// Give an application a role, from its vendor's IAM policy
    #[command(subcommand, after_help = "Example:\n  credstrap workloads list --name prod --region eu-central-1")]
    Workloads(Workloads),
    /// List, add or remove published signing keys
    #[command(subcommand, after_help = "Example:\n  credstrap keys list --output-dir out")]
    Keys(Keys),
    /// Replace a running cluster's signing key
    #[command(after_help = "Example:\n  credstrap rotate-signing-key --output-dir out\n  \
        credstrap rotate-signing-key --output-dir out --finish")]
    RotateSigningKey(Rotate),
    /// Move a running cluster to another issuer, with no failed login
    #[command(
        after_help = "Example:\n  credstrap migrate-issuer --name prod --region eu-central-1 --create-private-s3-bucket --kubeconfig\n  \
        credstrap migrate-issuer --name prod --region eu-central-1 --finish --kubeconfig"
    )]
    MigrateIssuer(MigrateIssuer),
    /// Take a running cluster from long-lived credentials to short-lived ones
    #[command(
        after_help = "Example:\n  credstrap convert --name prod --region eu-central-1 --credentials-requests-dir requests \\\n    \
        --create-private-s3-bucket --kubeconfig auth/kubeconfig"
    )]
    Convert(Convert),
    /// Apply manifests to a running cluster
    #[command(subcommand, after_help = "Example:\n  credstrap apply secrets --output-dir out")]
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
    /// Delete our roles, and their manifests, that no request uses or that have left the stack file
    #[arg(long, switch = (), hide = GROUPS & ROLES == 0)]
    pub prune: bool,
    /// The cluster for --keys-from-cluster, and whose workloads to annotate [without FILE: as kubectl]
    #[arg(long, value_name = "FILE", num_args = 0..=1)]
    pub kubeconfig: Option<Option<PathBuf>>,
}

#[derive(Args)]
#[command(mut_args(required(&[Key::Name])), mut_arg(FILE, many_stacks))]
pub struct CreateAll {
    #[command(flatten)]
    pub run: RunFlags<{ ISSUER | ROLES }>,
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
}

#[derive(Args)]
#[command(mut_args(required(&[Key::Name])))]
#[command(mut_arg(Key::OutputDir.flag(), |flag| flag.help("Use the state file here, and remove it at the end")))]
#[command(mut_arg(Key::ExistingBucket.flag(), |flag| flag.help("Also look here for documents that a cut-off run left").help_heading(None)))]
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
#[command(mut_args(required(&[Key::Requests, Key::Provider])), mut_args(hide(&["dry_run", "kubeconfig"])))]
pub struct Export {
    #[command(flatten)]
    pub run: RunFlags<{ ROLES | PROVIDER }>,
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
#[command(mut_args(hide(&["dry_run", "kubeconfig"])))]
#[command(mut_arg(Key::Provider.flag(), |flag| flag.help("Print the policy for create-iam-roles with this provider instead")))]
pub struct Permissions {
    #[command(flatten)]
    pub run: RunFlags<{ ISSUER | ROLES | PROVIDER }>,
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
    #[command(after_help = "Example:\n  credstrap keys add --output-dir out --public-key-file next.pub")]
    Add {
        #[command(flatten)]
        options: Options<STACK>,
        /// One or more keys, as PEM or a JWKS
        #[arg(long, value_name = "FILE", required_unless_present = "keys_from_cluster")]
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
    #[command(after_help = "Example:\n  credstrap apply secrets --output-dir out --kubeconfig auth/kubeconfig")]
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

#[derive(Args)]
#[command(mut_arg(Key::Name.flag(), |name| name.help("Audit only this stack")), mut_arg(Key::OutputDir.flag(), hidden))]
#[command(mut_arg(Key::Profile.flag(), |flag| flag.action(ArgAction::Append).help("Audit this profile's account; repeatable")))]
#[command(mut_arg(FILE, |flag| flag.help("Audit this stack file's account, and its drift; or a directory of them; repeatable")))]
pub struct Audit {
    #[command(flatten)]
    pub options: Options<STACK>,
    /// Exit 3 for a finding of this severity or worse: low, medium, high or critical
    #[arg(long, value_name = "SEVERITY", default_value = "high")]
    pub fail_on: Severity,
    /// Report a key that has been published for longer
    #[arg(long, value_name = "DURATION", default_value = "365d", value_parser = duration)]
    pub max_key_age: Duration,
    /// Report a stack that has not been used for longer
    #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = duration)]
    pub unused_for: Duration,
}

#[derive(Args)]
pub struct Cleanup {
    /// Consider only the stacks whose names start with this
    #[arg(long, value_name = "PREFIX", value_parser = name_prefix)]
    pub name_prefix: String,
    /// Take those that are older, and whose roles have not been used for so long; from 1d to 400d
    #[arg(long, value_name = "DURATION", value_parser = span_of_disuse)]
    pub unused_for: Duration,
    /// Delete them, instead of only printing them
    #[arg(long, switch = ())]
    pub yes: bool,
    /// Any region of the account's partition [default: AWS_REGION, then the profile's]
    #[arg(long)]
    pub region: Option<Region>,
    /// Refuse to work in any other AWS account
    #[arg(long, value_name = "ID")]
    pub account: Option<AccountId>,
    /// The AWS profile whose credentials to use
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
}

#[derive(Subcommand)]
pub enum Workloads {
    /// Make or update the role of a service account
    #[command(
        after_help = "Example:\n  credstrap workloads add dns/external-dns --name prod --region eu-central-1 --policy-file policy.json"
    )]
    Add(AddWorkload),
    /// Show each workload and its role
    #[command(after_help = "Example:\n  credstrap workloads list --name prod --region eu-central-1")]
    List(Options<STACK>),
    /// Delete the role of a service account
    #[command(after_help = "Example:\n  credstrap workloads remove dns/external-dns --name prod --region eu-central-1")]
    Remove(OneWorkload),
}

#[derive(Args)]
pub struct OneWorkload {
    /// The service account that the application's pods run as
    #[arg(value_name = "NAMESPACE/SERVICE_ACCOUNT")]
    pub service_account: ServiceAccount,
    #[command(flatten)]
    pub options: Options<STACK>,
    /// Also change the annotation of the live service account [without FILE: as kubectl]
    #[arg(long, value_name = "FILE", num_args = 0..=1)]
    pub kubeconfig: Option<Option<PathBuf>>,
}

#[derive(Args)]
pub struct AddWorkload {
    #[command(flatten)]
    pub target: OneWorkload,
    /// An IAM policy, as JSON; repeatable. The role gets exactly what this command names
    #[arg(long, value_name = "FILE", required_unless_present = "policy_arn")]
    pub policy_file: Vec<PathBuf>,
    /// A managed policy to attach; repeatable
    #[arg(long, value_name = "ARN")]
    pub policy_arn: Vec<PolicyArn>,
    /// The name of a new role [default: NAME-NAMESPACE-SERVICE_ACCOUNT]
    #[arg(long, value_name = "NAME")]
    pub role_name: Option<RoleName>,
}

impl Cli {
    pub fn verbosity(&self) -> Verbosity {
        match (self.verbose, self.quiet) {
            (true, _) => Verbosity::Verbose,
            (false, true) => Verbosity::Quiet,
            (false, false) => Verbosity::Normal,
        }
    }
}

pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Cli, clap::Error> {
    Cli::try_parse_from(without_ccoctl_forms(arguments.into_iter().collect()))
}

/// Drops the leading `aws`, and optional flags whose value is empty.
fn without_ccoctl_forms(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let is_flag_or_value =
        |index: usize| arguments[index].as_encoded_bytes().starts_with(b"-") || arguments[index - 1] == "--timeout";
    if let Some(index) =
        (1..arguments.len()).find(|index| !is_flag_or_value(*index)).filter(|index| arguments[*index] == "aws")
    {
        arguments.remove(index);
    }
    for flag in OPTIONAL_IF_EMPTY {
        arguments.retain(|argument| *argument != *format!("{flag}="));
        while let Some(index) = arguments.windows(2).position(|pair| pair[0] == flag && pair[1].is_empty()) {
            arguments.drain(index..index + 2);
        }
    }
    arguments
}

fn required(keys: &'static [Key]) -> impl Fn(Arg) -> Arg {
    |flag| if keys.iter().any(|key| flag.get_id() == key.flag()) { flag.required_unless_present(FILE) } else { flag }
}

fn many_stacks(flag: Arg) -> Arg {
    flag.help(
        "A stack file, whose keys are these flags' names, or a directory of them; repeatable. A flag beats the file",
    )
}

/// For a flag that is accepted only so that one set of flags serves several commands.
fn hidden(flag: Arg) -> Arg {
    flag.hide(true)
}

fn hide(ids: &'static [&str]) -> impl Fn(Arg) -> Arg {
    |flag| if ids.contains(&flag.get_id().as_str()) { hidden(flag) } else { flag }
}

fn duration(text: &str) -> Result<Duration, String> {
    let parsed = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    parsed.ok().filter(|duration| !duration.is_zero()).ok_or_else(|| "expected a time such as 90s, 40m or 1h".into())
}

fn span_of_disuse(text: &str) -> Result<Duration, String> {
    let span = duration(text).ok().filter(|span| (DAY..=400 * DAY).contains(span));
    span.ok_or_else(|| {
        "expected 1d to 400d: IAM's record of a role's last use lags by hours, and goes back 400 days".into()
    })
}

fn name_prefix(text: &str) -> Result<String, String> {
    text.parse::<StackName>().map(|prefix| prefix.to_string())
}

fn role_name(text: &str) -> Result<String, String> {
    text.parse::<RoleName>().map(|name| name.to_string())
}
