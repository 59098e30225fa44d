//! What a read found. Denied is not absent.

use super::error::{Error, Kind, Result};

#[derive(Clone, Debug, Default)]
pub enum Seen<T> {
    #[default]
    Absent,
    Present(T),
    Unreadable(Denial),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Denial {
    pub permission: String,
    pub message: String,
}

impl From<Denial> for Error {
    fn from(Denial { permission, message }: Denial) -> Self {
        Self::new(Kind::Denied, message).hint(format!("allow `{permission}`, then run the same command again"))
    }
}

impl<T> From<Option<T>> for Seen<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Self::Present)
    }
}

impl<T> Seen<T> {
    pub fn present(&self) -> Option<&T> {
        if let Self::Present(value) = self { Some(value) } else { None }
    }

    pub fn denial(&self) -> Option<&Denial> {
        if let Self::Unreadable(denial) = self { Some(denial) } else { None }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Seen<U> {
        self.and_then(|value| Some(convert(value)))
    }

    pub fn and_then<U>(self, convert: impl FnOnce(T) -> Option<U>) -> Seen<U> {
        match self {
            Self::Absent => Seen::Absent,
            Self::Present(value) => convert(value).into(),
            Self::Unreadable(denial) => Seen::Unreadable(denial),
        }
    }

    /// For callers that cannot go on without knowing.
    pub fn known(self) -> Result<Option<T>> {
        match self {
            Self::Absent => Ok(None),
            Self::Present(value) => Ok(Some(value)),
            Self::Unreadable(denial) => Err(denial.into()),
        }
    }
}
