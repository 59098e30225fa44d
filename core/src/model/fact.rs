//! What is known of one thing. Nothing here turns unknown into absent.

use std::fmt;

use super::error::{Error, Kind};
use super::refusal::Refusal;
use crate::model::denial::Denial;

#[derive(Clone, Debug)]
pub enum Fact<T> {
    Present(T),
    Absent,
    Unknown(FailedRead),
}

/// Why a fact is unknown.
#[derive(Clone, Debug)]
pub enum FailedRead {
    Denied {
        permission: String,
        message: String,
    },
    /// For any other reason, such as a host that does not answer.
    Failed(Box<Error>),
    /// The command had no reason to look.
    NotAsked,
}

impl FailedRead {
    pub fn failed(error: Error) -> Self {
        Self::Failed(Box::new(error))
    }

    pub fn permission(&self) -> Option<&str> {
        match self {
            Self::Denied { permission, .. } => Some(permission),
            Self::Failed(_) | Self::NotAsked => None,
        }
    }

    pub fn was_tried(&self) -> bool {
        !matches!(self, Self::NotAsked)
    }

    /// Without AWS's own words, for a line that goes on to say what follows.
    pub fn in_short(&self) -> String {
        self.permission().map_or_else(
            || self.to_string(),
            |permission| format!("{permission} is denied"),
        )
    }
}

impl fmt::Display for FailedRead {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Denied { message, .. } => formatter.write_str(message),
            Self::Failed(error) => error.fmt(formatter),
            Self::NotAsked => {
                formatter.write_str("this depends on something that credstrap has not read")
            }
        }
    }
}

impl From<FailedRead> for Error {
    fn from(read: FailedRead) -> Self {
        let error = match read {
            FailedRead::Denied {
                permission,
                message,
            } => {
                let remedy = Denial::in_message(&message).remedy(&permission);
                Self::new(Kind::Denied, message)
                    .hint(format!("{remedy}, then run the same command again"))
            }
            FailedRead::Failed(error) => *error,
            FailedRead::NotAsked => {
                Self::refused(read.to_string()).hint("run the same command again")
            }
        };
        error.for_reason(Refusal::Unknown)
    }
}

impl From<&FailedRead> for Error {
    fn from(read: &FailedRead) -> Self {
        read.clone().into()
    }
}

impl<T> Default for Fact<T> {
    fn default() -> Self {
        Self::NOT_ASKED
    }
}

/// For the answer of a read that worked.
impl<T> From<Option<T>> for Fact<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Self::Present)
    }
}

impl<T> Fact<T> {
    pub const NOT_ASKED: Self = Self::Unknown(FailedRead::NotAsked);

    /// For a read that ended in this error.
    pub fn failed(error: Error) -> Self {
        Self::Unknown(FailedRead::failed(error))
    }

    /// Whether it was seen, and passes the test. A `false` proves nothing, so whatever permits a
    /// write asks [`Self::known`] instead.
    pub fn shows(&self, test: impl FnOnce(&T) -> bool) -> bool {
        matches!(self, Self::Present(value) if test(value))
    }

    pub fn is_present(&self) -> bool {
        matches!(self, Self::Present(_))
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn is_unasked(&self) -> bool {
        matches!(self, Self::Unknown(FailedRead::NotAsked))
    }

    pub fn unknown(&self) -> Option<&FailedRead> {
        if let Self::Unknown(read) = self {
            Some(read)
        } else {
            None
        }
    }

    /// The read, if one was tried and did not work.
    pub fn failure(&self) -> Option<&FailedRead> {
        self.unknown().filter(|read| read.was_tried())
    }

    /// For callers that cannot go on without knowing.
    pub fn known(&self) -> Result<Option<&T>, FailedRead> {
        self.as_ref().into_known()
    }

    pub fn into_known(self) -> Result<Option<T>, FailedRead> {
        match self {
            Self::Present(value) => Ok(Some(value)),
            Self::Absent => Ok(None),
            Self::Unknown(read) => Err(read),
        }
    }

    pub fn as_ref(&self) -> Fact<&T> {
        match self {
            Self::Present(value) => Fact::Present(value),
            Self::Absent => Fact::Absent,
            Self::Unknown(read) => Fact::Unknown(read.clone()),
        }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Fact<U> {
        self.and_then(|value| Some(convert(value)))
    }

    pub fn and_then<U>(self, convert: impl FnOnce(T) -> Option<U>) -> Fact<U> {
        match self {
            Self::Present(value) => convert(value).into(),
            Self::Absent => Fact::Absent,
            Self::Unknown(read) => Fact::Unknown(read),
        }
    }
}
