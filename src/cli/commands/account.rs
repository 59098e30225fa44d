//! The flags of the commands on whole accounts.

use std::time::Duration;

use clap::{ArgAction, Args};

use crate::cli::flags::{FILE, Options, Switch, hidden};
use crate::cli::values::{duration, name_prefix, span_of_disuse};
use crate::model::names::{AccountId, Region};
use crate::model::spec::Key;
use crate::model::spec::group::OVERVIEW;
use crate::report::finding::Severity;

#[derive(Args)]
#[command(mut_arg(Key::Name.flag(), |name| name.help("Audit only this stack")), mut_arg(Key::OutputDir.flag(), hidden))]
#[command(mut_arg(Key::Profile.flag(), |flag| flag.action(ArgAction::Append).help("Audit this profile's account; repeatable")))]
#[command(mut_arg(FILE, |flag| flag.help("Audit this stack file's account, and its drift; or a directory of them; repeatable")))]
pub struct Audit {
    #[command(flatten)]
    pub options: Options<OVERVIEW>,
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
