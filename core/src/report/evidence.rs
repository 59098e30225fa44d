//! What an audit looked at, and when, so that "no findings" means something.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use crate::model::inventory::{Inventory, Survey};
use crate::model::{expected_one_of, time};

/// The field names are a public format.
#[derive(Debug, Serialize)]
pub struct Evidence {
    /// Unix time.
    #[serde(serialize_with = "as_rfc3339")]
    pub time: i64,
    pub version: &'static str,
    pub coverage: Vec<Coverage>,
    /// What was to be looked at, and was not.
    #[serde(skip)]
    pub unchecked: Vec<String>,
    #[serde(skip)]
    pub format: Format,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", parse_err_ty = String, parse_err_fn = expected_one_of::<Format>)]
pub enum Format {
    #[default]
    Text,
    Json,
    Markdown,
    Csv,
    Ocsf,
}

/// How much of one account was judged.
#[derive(Clone, Debug, Serialize)]
pub struct Coverage {
    pub account: String,
    pub stacks: usize,
    pub providers: usize,
    /// The stacks' own, and every other that trusts one of those providers.
    pub roles: usize,
}

impl Coverage {
    pub fn of(account: &str, survey: &Survey) -> Self {
        let mut issuers: BTreeSet<_> = survey.strays.keys().cloned().collect();
        for stack in survey.stacks.iter().map(Inventory::located) {
            issuers.extend(
                stack
                    .known_issuers()
                    .own()
                    .into_iter()
                    .filter(|issuer| stack.provider(issuer).is_present()),
            );
        }
        let own = survey
            .stacks
            .iter()
            .flat_map(Inventory::our_roles)
            .map(|role| &role.summary);
        let trusting = issuers
            .iter()
            .flat_map(|issuer| survey.roles.trusting(issuer));
        let roles: BTreeSet<_> = own.chain(trusting).map(|role| &role.arn).collect();
        Self {
            account: account.into(),
            stacks: survey.stacks.len(),
            providers: issuers.len(),
            roles: roles.len(),
        }
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counted = |count: usize, thing: &str| {
            format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
        };
        write!(
            formatter,
            "Covered {}, {} and {} in the account {}.",
            counted(self.stacks, "stack"),
            counted(self.providers, "identity provider"),
            counted(self.roles, "role"),
            self.account
        )
    }
}

fn as_rfc3339<S: serde::Serializer>(seconds: &i64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&time::rfc3339(*seconds))
}
