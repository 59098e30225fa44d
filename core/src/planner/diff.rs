//! What differs between a resource and how it should be, as the writes that would end the
//! difference.

use super::{Edit, Phase};
use crate::model::FailedRead;
use crate::model::change::{Action, Detail};
use crate::model::error::Error;
use crate::model::tags::{self, MARK_PREFIX, TagChange};

/// The part of a resource that a write or a fault is about. `verify` sorts its checks by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aspect {
    /// What a login depends on.
    Login,
    Permissions,
    /// What the user asked for, and no login depends on.
    Settings,
    Tags,
    OwnerTag,
    Marks,
}

#[derive(Clone)]
pub struct Write {
    pub edit: Edit,
    pub aspect: Aspect,
    pub phase: Option<Phase>,

    pub details: Vec<Detail>,
    /// It replaces a whole document that others write too, so that is read again just before.
    pub rereads: bool,
    /// For the moment at which it is made.
    pub warning: Option<String>,
}

impl Write {
    pub fn new(edit: Edit) -> Self {
        Self {
            warning: None,
            edit,
            aspect: Aspect::Login,
            phase: None,
            details: Vec::new(),
            rereads: false,
        }
    }

    pub fn tags(edit: Edit, change: &TagChange) -> Self {
        let aspect = if change.keys().all(|key| key.starts_with(MARK_PREFIX)) {
            Aspect::Marks
        } else if change.keys().all(|key| tags::is_reserved(key)) {
            Aspect::OwnerTag
        } else {
            Aspect::Tags
        };
        Self::new(edit).about(aspect).details(change.details())
    }

    pub fn details(self, details: impl IntoIterator<Item = Detail>) -> Self {
        Self {
            details: details.into_iter().collect(),
            ..self
        }
    }

    pub fn about(self, aspect: Aspect) -> Self {
        Self { aspect, ..self }
    }

    pub fn during(self, phase: Phase) -> Self {
        Self {
            phase: Some(phase),
            ..self
        }
    }

    pub fn rereading(self) -> Self {
        Self {
            rereads: true,
            ..self
        }
    }
}

#[derive(Clone, Default)]
pub struct Diff {
    /// In order.
    pub writes: Vec<Write>,
    /// What is wrong and cannot be written: a run refuses, and `verify` fails.
    pub faults: Vec<(Aspect, Error)>,
    pub unreadable: Vec<(Aspect, Detail)>,
    pub warnings: Vec<String>,
    /// `Create` or `Delete`, if it is the resource as a whole that comes or goes.
    pub whole: Option<Action>,
    /// There is nothing to show: the resource comes with another, or is not needed yet.
    pub is_hidden: bool,
}

impl Diff {
    pub fn create(write: Write) -> Self {
        Self {
            whole: Some(Action::Create),
            ..Self::default()
        }
        .with(write)
    }

    pub fn hidden() -> Self {
        Self {
            is_hidden: true,
            ..Self::default()
        }
    }

    pub fn fault(error: impl Into<Error>) -> Self {
        Self::default().refusing(Aspect::Login, error)
    }

    pub fn refusing(mut self, aspect: Aspect, error: impl Into<Error>) -> Self {
        self.faults.push((aspect, error.into()));
        self
    }

    pub fn with(mut self, write: Write) -> Self {
        self.writes.push(write);
        self
    }

    /// Adds the write if it has details: without any, nothing differs.
    pub fn updating(self, write: Write) -> Self {
        if write.details.is_empty() {
            self
        } else {
            self.with(write)
        }
    }

    /// Adds a write to a part that the account does not let the run read.
    pub fn blindly(self, write: Write, part: &str, read: &FailedRead) -> Self {
        if !read.was_tried() {
            return self.refusing(write.aspect, read);
        }
        let then = if write.phase == Some(Phase::IfForbidden) {
            "left as it is"
        } else {
            "put again"
        };
        self.unseen(write.aspect, read, &format!("{part} is {then}"))
            .with(write)
    }

    /// Notes what follows from a part that cannot be read.
    pub fn unseen(mut self, aspect: Aspect, read: &FailedRead, consequence: &str) -> Self {
        self.unreadable.push((
            aspect,
            Detail::note(format!("{}, so {consequence}", read.in_short())),
        ));
        self
    }

    /// Adds the two writes with which most services change tags. Untagging comes first, to make
    /// room.
    pub fn retagging(self, change: TagChange, edit: impl Fn(TagChange) -> Edit) -> Self {
        let removed = TagChange {
            remove: change.remove,
            ..TagChange::default()
        };
        let set = TagChange {
            set: change.set,
            ..TagChange::default()
        };
        let untag = Write::tags(edit(removed.clone()), &removed);
        let tag = Write::tags(edit(set.clone()), &set);
        self.updating(untag).updating(tag)
    }

    /// The writes for which something is known to differ.
    pub fn needed(&self) -> impl Iterator<Item = &Write> {
        let is_blind = |write: &Write| {
            self.unreadable
                .iter()
                .any(|(aspect, _)| *aspect == write.aspect)
        };
        self.writes
            .iter()
            .filter(move |write| !write.details.is_empty() || !is_blind(write))
    }

    pub fn action(&self) -> Action {
        match self.whole {
            Some(action) => action,
            None if self.needed().next().is_some() => Action::Update,
            None if self.unreadable.is_empty() => Action::Unchanged,
            None => Action::Unreadable,
        }
    }

    pub fn details(&self) -> impl Iterator<Item = &Detail> {
        self.writes
            .iter()
            .flat_map(|write| &write.details)
            .chain(self.unreadable.iter().map(|(_, reason)| reason))
    }
}

#[cfg(test)]
impl Diff {
    /// For table tests: the action, then each write with its phase if it names one, then each
    /// fault.
    pub fn spelt(&self) -> String {
        let phase = |write: &Write| {
            write
                .phase
                .map(|phase| format!("@{phase:?}"))
                .unwrap_or_default()
        };
        let writes = self
            .writes
            .iter()
            .map(|write| format!(" {}{}", write.edit.action(), phase(write)));
        let faults = self.faults.iter().map(|(_, fault)| format!(" !{fault}"));
        format!(
            "{:?}{}",
            self.action(),
            writes.chain(faults).collect::<String>()
        )
    }
}
