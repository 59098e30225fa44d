//! What a run does to one resource, as plans and results show it. The field names are a public
//! format.

use std::fmt;

use serde::Serialize;

/// Where a resource is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    Aws,
    File,
    Cluster,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Delete,
    Unchanged,
    Unreadable,
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub action: Action,
    /// The same in a plan and a run, so it holds no generated ID.
    pub resource: String,
    pub scope: Place,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<Detail>,
    /// In a preview: the wait that this change depends on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
    /// The line that ccoctl logs for it, which pipelines search for.
    #[serde(skip)]
    pub ccoctl_line: Option<String>,
}

impl Change {
    pub fn new(action: Action, resource: impl Into<String>) -> Self {
        Self {
            action,
            resource: resource.into(),
            scope: Place::Aws,
            id: None,
            details: Vec::new(),
            after: None,
            ccoctl_line: None,
        }
    }

    pub fn at(self, scope: Place) -> Self {
        Self { scope, ..self }
    }

    pub fn writes(&self) -> bool {
        matches!(
            self.action,
            Action::Create | Action::Update | Action::Delete
        )
    }

    pub fn title(&self) -> String {
        self.id.as_ref().map_or_else(
            || self.resource.clone(),
            |id| format!("{} ({id})", self.resource),
        )
    }
}

/// One line of a change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Detail {
    Gain(String),
    Loss(String),
    Note(String),
}

impl Detail {
    pub fn gain(what: impl ToString) -> Self {
        Self::Gain(what.to_string())
    }

    pub fn loss(what: impl ToString) -> Self {
        Self::Loss(what.to_string())
    }

    pub fn note(what: impl ToString) -> Self {
        Self::Note(what.to_string())
    }
}

impl fmt::Display for Detail {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gain(what) => write!(formatter, "+ {what}"),
            Self::Loss(what) => write!(formatter, "- {what}"),
            Self::Note(what) => formatter.write_str(what),
        }
    }
}

impl Serialize for Detail {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
