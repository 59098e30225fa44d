//! What differs between a resource and how it should be, as the writes that would end the difference.

use super::Phase;
use crate::model::FailedRead;
use crate::model::change::Action;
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
pub struct Write<Edit> {
    /// The IAM action.
    pub action: &'static str,
    pub edit: Edit,
    pub aspect: Aspect,
    pub phase: Option<Phase>,
    /// `+ …` for what it adds, and `- …` for what it takes away.
    pub details: Vec<String>,
    /// It replaces a whole document that others write too, so that is read again just before.
    pub rereads: bool,
}

impl<Edit> Write<Edit> {
    pub fn new(action: &'static str, edit: Edit) -> Self {
        Self { action, edit, aspect: Aspect::Login, phase: None, details: Vec::new(), rereads: false }
    }

    pub fn tags(action: &'static str, edit: Edit, change: &TagChange) -> Self {
        let aspect = if change.keys().all(|key| key.starts_with(MARK_PREFIX)) {
            Aspect::Marks
        } else if change.keys().all(|key| tags::is_reserved(key)) {
            Aspect::OwnerTag
        } else {
            Aspect::Tags
        };
        Self::new(action, edit).about(aspect).details(change.details())
    }

    pub fn details(self, details: impl IntoIterator<Item = String>) -> Self {
        Self { details: details.into_iter().collect(), ..self }
    }

    pub fn about(self, aspect: Aspect) -> Self {
        Self { aspect, ..self }
    }

    pub fn during(self, phase: Phase) -> Self {
        Self { phase: Some(phase), ..self }
    }

    pub fn rereading(self) -> Self {
        Self { rereads: true, ..self }
    }
}

#[derive(Clone)]
pub struct Diff<Edit> {
    /// In order.
    pub writes: Vec<Write<Edit>>,
    /// What is wrong and cannot be written: a run refuses, and `verify` fails.
    pub faults: Vec<(Aspect, Error)>,
    pub unreadable: Vec<(Aspect, String)>,
    pub warnings: Vec<String>,
    /// `Create` or `Delete`, if it is the resource as a whole that comes or goes.
    pub whole: Option<Action>,
    /// There is nothing to show: the resource comes with another, or is not needed yet.
    pub is_hidden: bool,
}

impl<Edit> Default for Diff<Edit> {
    fn default() -> Self {
        let (writes, faults, unreadable, warnings) = Default::default();
        Self { writes, faults, unreadable, warnings, whole: None, is_hidden: false }
    }
}

impl<Edit> Diff<Edit> {
    pub fn create(write: Write<Edit>) -> Self {
        Self { whole: Some(Action::Create), ..Self::default() }.with(write)
    }

    pub fn hidden() -> Self {
        Self { is_hidden: true, ..Self::default() }
    }

    pub fn fault(error: impl Into<Error>) -> Self {
        Self { faults: vec![(Aspect::Login, error.into())], ..Self::default() }
    }

    pub fn with(mut self, write: Write<Edit>) -> Self {
        self.writes.push(write);
        self
    }

    /// Adds the write if it has details: without any, nothing differs.
    pub fn updating(self, write: Write<Edit>) -> Self {
        if write.details.is_empty() { self } else { self.with(write) }
    }

    /// Adds a write to a part that cannot be read.
    pub fn blindly(mut self, write: Write<Edit>, part: &str, denial: &FailedRead) -> Self {
        let then = if write.phase == Some(Phase::IfForbidden) { "left as it is" } else { "put again" };
        self.unreadable.push((write.aspect, format!("{}, so {part} is {then}", denial.in_short())));
        self.with(write)
    }

    /// Adds the two writes with which most services change tags. Untagging comes first, to make room.
    pub fn retagging(self, [untag, tag]: [&'static str; 2], edit: fn(TagChange) -> Edit, change: TagChange) -> Self {
        let removed = TagChange { remove: change.remove, ..TagChange::default() };
        let set = TagChange { set: change.set, ..TagChange::default() };
        self.updating(Write::tags(untag, edit(removed.clone()), &removed)).updating(Write::tags(
            tag,
            edit(set.clone()),
            &set,
        ))
    }

    /// The writes for which something is known to differ.
    pub fn needed(&self) -> impl Iterator<Item = &Write<Edit>> {
        let is_blind = |write: &Write<Edit>| self.unreadable.iter().any(|(aspect, _)| *aspect == write.aspect);
        self.writes.iter().filter(move |write| !write.details.is_empty() || !is_blind(write))
    }

    pub fn action(&self) -> Action {
        match self.whole {
            Some(action) => action,
            None if self.needed().next().is_some() => Action::Update,
            None if self.unreadable.is_empty() => Action::Unchanged,
            None => Action::Unreadable,
        }
    }

    pub fn details(&self) -> impl Iterator<Item = &String> {
        self.writes.iter().flat_map(|write| &write.details).chain(self.unreadable.iter().map(|(_, reason)| reason))
    }

    pub(super) fn map<Other>(self, usual: Phase, convert: impl Fn(&'static str, Edit) -> Other) -> Diff<Other> {
        let Self { writes, faults, unreadable, warnings, whole, is_hidden } = self;
        let writes = writes.into_iter().map(|Write { action, edit, aspect, phase, details, rereads }| Write {
            action,
            edit: convert(action, edit),
            aspect,
            phase: phase.or(Some(usual)),
            details,
            rereads,
        });
        Diff { writes: writes.collect(), faults, unreadable, warnings, whole, is_hidden }
    }
}

#[cfg(test)]
impl<Edit> Diff<Edit> {
    /// For table tests: the action, then each write with its phase if it names one, then each fault.
    pub fn spelt(&self) -> String {
        let phase = |write: &Write<Edit>| write.phase.map(|phase| format!("@{phase:?}")).unwrap_or_default();
        let writes = self.writes.iter().map(|write| format!(" {}{}", write.action, phase(write)));
        let faults = self.faults.iter().map(|(_, fault)| format!(" !{fault}"));
        format!("{:?}{}", self.action(), writes.chain(faults).collect::<String>())
    }
}
