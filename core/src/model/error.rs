//! The one error type that reaches users: what failed, why, and what to do next.

use std::panic::Location;
use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::refusal::Refusal;
use super::{Message, without_passwords};

pub type Result<T, E = Error> = std::result::Result<T, E>;

const PROBLEMS_TO_SHOW: usize = 1000;
const LONGEST_FILE_NAME: usize = 255;

/// `error.kind` in `--json` output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Usage,
    Input,
    Refused,
    Credentials,
    Denied,
    Aws,
    Cluster,
    Io,
    Check,
    Timeout,
    Interrupted,
}

/// What may still bring the work to an end within this run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    Never,
    /// The resource is not as it was read: read it again, and write what differs then.
    Reread,
    /// AWS wants something else to be ready first.
    Later,
    /// The stack is not as it was read: begin again.
    Restart,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: Message,
    pub hint: Option<Message>,
    pub retry: Retry,
    pub reason: Option<Refusal>,
    /// The errors that this one lists, if it lists any.
    parts: Vec<Error>,
    made_at: &'static Location<'static>,
}

impl Serialize for Error {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = |error: &Self| {
            let mut fields =
                json!({"kind": error.kind, "message": error.message, "hint": error.hint});
            if let Some(reason) = error.reason {
                fields["reason"] = json!(reason);
            }
            fields
        };
        let mut object = fields(self);
        object["problems"] = self.problems().iter().map(fields).collect();
        object.serialize(serializer)
    }
}

impl Error {
    #[track_caller]
    pub fn new(kind: Kind, message: impl Into<Message>) -> Self {
        Self {
            kind,
            message: message.into(),
            hint: None,
            retry: Retry::Never,
            reason: None,
            parts: Vec::new(),
            made_at: Location::caller(),
        }
    }

    /// Another run, or a person, got in between this run's reads and its writes.
    #[track_caller]
    pub fn overtaken(what: impl std::fmt::Display) -> Self {
        let error = Self::refused(format!("{what} changed during this run"));
        error
            .hint("let any other run end, then run the same command again")
            .retry(Retry::Restart)
    }

    /// A reply lacks what AWS always sends, such as the ID of what it has made.
    #[track_caller]
    pub fn undescribed() -> Self {
        Self::new(Kind::Aws, "AWS did not describe what an earlier step made")
    }

    #[track_caller]
    pub fn usage(message: impl Into<Message>) -> Self {
        Self::new(Kind::Usage, message)
    }

    #[track_caller]
    pub fn input(message: impl Into<Message>) -> Self {
        Self::new(Kind::Input, message)
    }

    #[track_caller]
    pub fn refused(message: impl Into<Message>) -> Self {
        Self::new(Kind::Refused, message)
    }

    #[track_caller]
    pub fn io(verb: &str, path: &Path, cause: std::io::Error) -> Self {
        Self::new(
            Kind::Io,
            format!("cannot {verb} {}: {cause}", shown_path(path)),
        )
    }

    pub fn hint(self, hint: impl Into<Message>) -> Self {
        Self {
            hint: Some(hint.into()),
            ..self
        }
    }

    pub fn retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    pub fn for_reason(self, reason: Refusal) -> Self {
        Self {
            reason: Some(reason),
            ..self
        }
    }

    pub fn reworded(self, message: impl FnOnce(&str) -> String) -> Self {
        Self {
            message: self.message.reworded(message),
            ..self
        }
    }

    pub fn problems(&self) -> &[Self] {
        if self.parts.is_empty() {
            std::slice::from_ref(self)
        } else {
            &self.parts
        }
    }

    /// The file and line of the source that made it, without the folders of the machine that built it.
    pub fn origin(&self) -> String {
        let file = self.made_at.file();
        let in_crate = file.rsplit_once("src/").map_or(file, |(_, rest)| rest);
        format!("{in_crate}:{}", self.made_at.line())
    }

    /// Message and hint together, for lists and checks.
    pub fn with_remedy(&self) -> Message {
        match &self.hint {
            Some(hint) => self.message.clone().followed_by("; ").followed_by(hint),
            None => self.message.clone(),
        }
    }

    /// Fails with every problem at once, so that one fix-and-rerun is enough.
    pub fn all(errors: impl IntoIterator<Item = Self>) -> Result<()> {
        let mut problems: Vec<_> = errors
            .into_iter()
            .flat_map(|error| error.problems().to_vec())
            .collect();
        let mut seen = std::collections::HashSet::new();
        problems.retain(|problem| seen.insert(problem.message.clone()));
        let Some(first) = problems.first() else {
            return Ok(());
        };
        if problems.len() == 1 {
            return Err(first.clone());
        }
        let shared_hint = first
            .hint
            .clone()
            .filter(|_| problems.iter().all(|other| other.hint == first.hint));
        let mut message = Message::new(format!("{} problems:", problems.len()));
        for problem in problems.iter().take(PROBLEMS_TO_SHOW) {
            let own_hint = problem.hint.as_ref().filter(|_| shared_hint.is_none());
            let hint = own_hint.map(|hint| Message::new("hint: ").followed_by(hint));
            message = message.item(Message::new("- ").followed_by(&problem.message).items(hint));
        }
        if problems.len() > PROBLEMS_TO_SHOW {
            message = message.item(format!("and {} more", problems.len() - PROBLEMS_TO_SHOW));
        }
        let error = Self::new(first.kind, message).retry(first.retry);
        let reason = first.reason;
        problems.truncate(PROBLEMS_TO_SHOW);
        Err(Self {
            hint: shared_hint,
            reason,
            parts: problems,
            ..error
        })
    }
}

/// A path for a message. People pass tokens, keys and kubeconfigs in place of their files, and
/// those are not shown.
pub fn shown_path(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_token = text.contains(".eyJ") || text.starts_with("sha256~");
    let is_document = text.contains('\n') || text.starts_with('{') || text.contains("-----BEGIN");
    if is_token || is_document || text.split('/').any(|name| name.len() > LONGEST_FILE_NAME) {
        return "(a file's content, in place of its path)".into();
    }
    text.into()
}

/// Notes a failure and goes on with an empty value, so that [`Error::all`] can list every problem.
pub fn keep<T: Default>(problems: &mut Vec<Error>, result: Result<T, impl Into<Error>>) -> T {
    result
        .map_err(|problem| problems.push(problem.into()))
        .unwrap_or_default()
}

/// An error and its causes, outermost first.
pub fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

/// The innermost cause: libraries wrap the useful part in layers of "dispatch failure".
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let text = causes(error)
        .last()
        .map(ToString::to_string)
        .unwrap_or_default();
    without_passwords(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}
