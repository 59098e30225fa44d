//! The flags of the commands on whole accounts.

use crate::cli::flags::{KubeconfigFlag, hide, repeatable};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use crate::cli::flags::{FILE, Options, Switch, hidden};
use crate::cli::values::{duration, name_prefix, span_of_disuse};
use crate::commands::{audit, cleanup, describe, list};
use crate::config::{self, Arguments, accept_file};
use crate::platform::cluster::Kubeconfig;
use crate::system::Journal;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::names::{AccountId, ExternalId, Region, RoleArn, WayIn};
use credstrap_core::model::release::Image;
use credstrap_core::model::spec::group::{OVERVIEW, STACK};
use credstrap_core::model::spec::{Inputs, Key, Spec};
use credstrap_core::report::audit::Limits;
use credstrap_core::report::evidence::Format;
use credstrap_core::report::finding::Severity;

#[derive(Args)]
#[command(mut_arg(Key::Name.flag(), |name| name.help("Audit only this stack")), mut_arg(Key::OutputDir.flag(), hidden))]
#[command(mut_arg(Key::Profile.flag(), repeatable("Audit this profile's account; repeatable")))]
#[command(mut_arg(Key::AssumeRole.flag(), repeatable("Audit this role's account; repeatable")))]
#[command(mut_arg(FILE, |flag| flag.help("Audit this stack file's account, and its drift; \
    or a directory of them; repeatable")))]
#[command(mut_args(hide(&["in-account", "forget-account"])))]
pub struct Audit {
    #[command(flatten)]
    pub options: Options<OVERVIEW>,
    /// The form of the report: text, json, markdown, csv or ocsf [default: text]
    #[arg(long)]
    pub format: Option<Format>,
    /// A YAML list of accepted risks, which are reported and do not count for --fail-on
    #[arg(long, value_name = "FILE")]
    pub accept: Option<PathBuf>,
    /// Name this cluster's running pods that can escalate [without FILE: as kubectl]
    #[arg(long, kubeconfig = ())]
    pub kubeconfig: Option<Kubeconfig>,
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

impl Audit {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let Self {
            options,
            fail_on,
            max_key_age: key_age,
            unused_for,
            ..
        } = self;
        let accepted = self
            .accept
            .as_deref()
            .map(accept_file::read)
            .transpose()?
            .unwrap_or_default();
        let expects_files = options.0.name_many();
        let accesses = options.0.accesses()?;
        let mut values = options.0.values;
        values.retain(|(key, _)| ![Key::Profile, Key::AssumeRole].contains(key));
        let flags = config::read(&Arguments {
            files: Vec::new(),
            values: values.clone(),
            ..Arguments::default()
        })?;
        // These flags choose what to audit, and change no file's stack.
        let values = values
            .into_iter()
            .filter(|(key, _)| ![Key::Name, Key::Region].contains(key))
            .collect();
        let for_files = Arguments {
            values,
            reads_install: true,
            ..options.0
        };
        let mut files = config::read_all(&for_files)?;
        let unread_files = for_files.check_all_are_read(&files).err();
        files.retain(|spec| {
            spec.file.is_some()
                && (flags.inputs.name.is_none() || flags.inputs.name == spec.inputs.name)
        });
        files.iter_mut().for_each(|spec| {
            spec.inputs.region = spec.inputs.region.take().or(flags.inputs.region.clone())
        });
        let running = match &self.kubeconfig {
            Some(kubeconfig) => {
                Some(audit::running_pods(kubeconfig, flags.inputs.kube_context.as_deref()).await?)
            }
            None => None,
        };
        audit::run(
            flags,
            audit::AuditArgs {
                running,
                accesses,
                files,
                unread_files,
                fail_on,
                limits: Limits {
                    key_age,
                    unused_for,
                },
                expects_files,
                accepted,
                format: self.format.unwrap_or_default(),
            },
            journal,
        )
        .await
    }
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
    /// A role to assume with those credentials, and to work as
    #[arg(long, value_name = "ARN")]
    pub assume_role: Option<RoleArn>,
    /// The external ID for the roles that the run assumes
    #[arg(long, value_name = "ID")]
    pub external_id: Option<ExternalId>,
    /// A way into another account that has roles of a stack: a role to assume, or a profile;
    /// repeatable
    #[arg(long, value_name = "ROLE_ARN|PROFILE")]
    pub in_account: Vec<WayIn>,
}

impl Cleanup {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let inputs = Inputs {
            region: self.region,
            account: self.account,
            profile: self.profile,
            assume_role: self.assume_role,
            external_id: self.external_id,
            in_account: self.in_account,
            ..Inputs::default()
        };
        let args = cleanup::CleanupArgs {
            prefix: self.name_prefix,
            unused_for: self.unused_for,
            is_confirmed: self.yes,
        };
        cleanup::run(
            Spec {
                inputs,
                ..Spec::default()
            },
            args,
            journal,
        )
        .await
    }
}

#[derive(Args)]
#[command(mut_args(hide(&["output-dir", "file", "in-account", "forget-account"])))]
#[command(mut_arg(Key::Name.flag(), |name| name.help("Show only this stack")))]
#[command(mut_arg(Key::Profile.flag(), repeatable("List this profile's account; repeatable")))]
#[command(mut_arg(Key::AssumeRole.flag(), repeatable("List this role's account; repeatable")))]
pub struct List {
    #[command(flatten)]
    pub options: Options<OVERVIEW>,
}

impl List {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        list::run(config::read_for_each_account(&self.options.0)?, journal).await
    }
}

#[derive(Args)]
#[command(mut_arg(Key::Profile.flag(), repeatable("The AWS profile whose credentials to use; repeatable with --all")))]
#[command(mut_arg(
    Key::AssumeRole.flag(),
    repeatable("A role to assume with those credentials; repeatable with --all")
))]
#[command(mut_args(hide(&["file", "forget-account"])))]
pub struct Describe {
    #[command(flatten)]
    pub options: Options<STACK>,
    /// Describe every stack of the accounts, each into a file of its own
    #[arg(long, switch = ())]
    pub all: bool,
    /// With --all, the directory for those files; none in it is overwritten
    #[arg(long, value_name = "DIR", conflicts_with_all = [Key::Name.flag(), Key::OutputDir.flag(), FILE])]
    pub to: Option<PathBuf>,
    /// Name this directory of CredentialsRequests in the file; repeatable
    #[arg(long, value_name = "DIR")]
    pub credentials_requests_dir: Vec<PathBuf>,
    /// Name this release in the file
    #[arg(long, value_name = "IMAGE")]
    pub release_image: Option<Image>,
}

impl Describe {
    pub async fn run(self, journal: &Journal) -> Result<()> {
        let arguments = &self.options.0;
        let requests = describe::RequestSources {
            directories: self.credentials_requests_dir,
            image: self.release_image,
        };
        match (self.all, &self.to) {
            (true, Some(directory)) => {
                describe::run_on_all(
                    config::read_for_each_account(arguments)?,
                    directory,
                    &requests,
                    journal,
                )
                .await
            }
            (false, None) => describe::run(config::read(arguments)?, requests, journal).await,
            _ => Err(Error::usage("--all and --to DIR go together")),
        }
    }
}
