//! The list of tasks that makes a procedure.

use super::{Decision, Facts};

/// Its value holds the command's arguments, and what one task leaves for a later one.
pub trait Procedure: Sized {
    /// The titles of its steps, as people see them. One run may cover only some of them.
    const STEPS: &'static [&'static str] = &[];

    fn tasks(&self) -> Tasks<Self>;
}

type Decide<P> = fn(&mut P, &Facts) -> Decision;

pub(super) struct Task<P> {
    /// The title of the step that it is part of.
    pub step: &'static str,
    pub decide: Decide<P>,
    pub on_failure: OnFailure,
}

#[derive(Clone, Copy)]
pub(super) enum OnFailure {
    Stop,
    /// The run goes on, and lists the problem at its end.
    GoOn,
    /// The run goes on, and this introduces a warning.
    Warn(&'static str),
    /// The API servers restart during the wait of this title, so a read is simply made again.
    KeepWaiting(&'static str),
}

/// In their order.
pub struct Tasks<P> {
    pub(super) all: Vec<Task<P>>,
    step: &'static str,
}

impl<P> Tasks<P> {
    pub(super) fn new() -> Self {
        Self {
            all: Vec::new(),
            step: "",
        }
    }

    /// The following tasks belong to this step.
    pub(super) fn step(self, step: &'static str) -> Self {
        Self { step, ..self }
    }

    /// A task whose failure ends the run.
    pub(super) fn then(self, decide: Decide<P>) -> Self {
        self.with(OnFailure::Stop, decide)
    }

    /// A task whose failure stops no later one.
    pub(super) fn attempt(self, decide: Decide<P>) -> Self {
        self.with(OnFailure::GoOn, decide)
    }

    pub(super) fn with(mut self, on_failure: OnFailure, decide: Decide<P>) -> Self {
        self.all.push(Task {
            step: self.step,
            decide,
            on_failure,
        });
        self
    }
}
