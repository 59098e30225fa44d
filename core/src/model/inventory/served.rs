//! What a URL gives a reader who has no credentials, as STS has none.

use std::fmt;

use crate::model::FailedRead;
use crate::model::error::{Error, Kind};

/// What an anonymous reader gets.
#[derive(Clone, Debug)]
pub enum Fetched {
    Body(Vec<u8>),
    Status(u16),
    /// This host cannot get there, which says nothing about STS.
    NoRoute(String),
}

impl fmt::Display for Fetched {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Body(_) => formatter.write_str("HTTP 200"),
            Self::Status(status) => write!(formatter, "HTTP {status}"),
            Self::NoRoute(reason) => formatter.write_str(reason),
        }
    }
}

impl Fetched {
    /// For an answer that does not say what is at the URL.
    pub fn failed_read(&self, url: &str) -> FailedRead {
        FailedRead::failed(Error::new(
            Kind::Check,
            format!("cannot reach {url} from this host ({self})"),
        ))
    }
}
