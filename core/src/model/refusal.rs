//! The kinds of reason for which the planner will not go on.

use serde::Serialize;

use super::error::Error;
use super::{FailedRead, Message};

/// `error.reason` in `--json` output. The names are a public format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Refusal {
    /// Something that could change what is safe could not be read.
    Unknown,
    /// A write would end a login that works, or may.
    EndsLogin,
    /// The issuer cannot be brought back under its name.
    IssuerLost,
    IssuerWouldChange,
    /// Something in the way is someone else's, or serves another purpose.
    NotOurs,
    /// Something that the command builds on does not exist.
    Missing,
    Protected,
    /// Terraform manages it.
    Exported,
    /// A migration is not at the point that the command needs.
    OutOfOrder,
    /// The keys at hand do not fit those that are published, retired or escrowed.
    KeyConflict,
    /// A document or a mark cannot be understood.
    Damaged,
    /// The stack is in another region or account than the run.
    WrongPlace,
    /// AWS has a limit, or lacks a feature, that rules it out.
    Impossible,
    /// A role that others manage does not do what its request needs.
    UnfitRole,
    /// The bucket refuses the distribution's origin access identity, although its policy allows it.
    IdentityShutOut,
}

impl Refusal {
    #[track_caller]
    pub fn because(self, message: impl Into<Message>) -> Error {
        Error::refused(message).for_reason(self)
    }

    /// `question` follows "cannot tell".
    pub fn cannot_tell(question: &str, read: &FailedRead) -> Error {
        Error::from(read).reworded(|why| format!("cannot tell {question}: {why}"))
    }
}
