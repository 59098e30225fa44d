//! What a read found. Denied is not absent.

use super::error::{Error, Kind, Result};

#[derive(Clone, Debug, Default)]
pub enum Fact<T> {
    #[default]
    Absent,
    Present(T),
    Unknown(FailedRead),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct FailedRead {
    pub permission: String,
    pub message: String,
}

impl From<FailedRead> for Error {
    fn from(FailedRead { permission, message }: FailedRead) -> Self {
        Self::new(Kind::Denied, message).hint(format!("allow `{permission}`, then run the same command again"))
    }
}

impl<T> From<Option<T>> for Fact<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Self::Present)
    }
}

impl<T> Fact<T> {
    pub fn present(&self) -> Option<&T> {
        if let Self::Present(value) = self { Some(value) } else { None }
    }

    pub fn denial(&self) -> Option<&FailedRead> {
        if let Self::Unknown(denial) = self { Some(denial) } else { None }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Fact<U> {
        self.and_then(|value| Some(convert(value)))
    }

    pub fn and_then<U>(self, convert: impl FnOnce(T) -> Option<U>) -> Fact<U> {
        match self {
            Self::Absent => Fact::Absent,
            Self::Present(value) => convert(value).into(),
            Self::Unknown(denial) => Fact::Unknown(denial),
        }
    }

    /// For callers that cannot go on without knowing.
    pub fn known(self) -> Result<Option<T>> {
        match self {
            Self::Absent => Ok(None),
            Self::Present(value) => Ok(Some(value)),
            Self::Unknown(denial) => Err(denial.into()),
        }
    }
}
