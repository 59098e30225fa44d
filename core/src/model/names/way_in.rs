//! How a run gets into another account that has roles of the stack.

use super::{ExternalId, RoleArn, is_account};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WayIn {
    /// It is assumed with the run's credentials.
    Role(RoleArn),
    Profile(String),
}

serde_as_text!(WayIn);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AccountAccess {
    pub way: WayIn,
    pub external_id: Option<ExternalId>,
}

impl WayIn {
    /// A profile's takes a call to tell, unless its name is an account's ID.
    pub fn account(&self) -> Option<&str> {
        match self {
            Self::Role(arn) => Some(arn.account()),
            Self::Profile(name) => Some(name.as_str()).filter(|name| is_account(name)),
        }
    }

    /// An account's ID, which stands for whatever way into it is known.
    pub fn is_bare_account(&self) -> bool {
        matches!(self, Self::Profile(name) if is_account(name))
    }

    /// As the stack's mark has it. A profile's name means nothing on another machine.
    pub fn as_mark(&self) -> &str {
        match self {
            Self::Role(arn) => arn,
            Self::Profile(_) => "profile",
        }
    }
}

impl fmt::Display for WayIn {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Role(arn) => arn,
            Self::Profile(name) => name,
        })
    }
}

impl FromStr for WayIn {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "" => Err("expected a role's ARN, or a profile's name".into()),
            _ if text.starts_with("arn:") => text.parse().map(Self::Role),
            _ => Ok(Self::Profile(text.into())),
        }
    }
}
