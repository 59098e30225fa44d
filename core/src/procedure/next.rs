//! What a task decides.

use super::{Asked, Assumption};
use crate::model::change::Change;
use crate::model::error::Error;
use crate::model::host::MigrationEntry;
use crate::model::names::{Issuer, ProviderArn};
use crate::model::spec::State;
use crate::model::{Message, ShellLine};
use crate::planner::resource::InCluster;
use crate::planner::{Blueprint, Goal, Phase, Wanted};
use crate::report::outcome::{Report, StackSummary};

/// A task's answer. An error is a refusal, or a fact that has to be read first.
pub(super) type Decision = Asked<Next>;

/// An action, and what to say before it.
pub(super) struct Next {
    pub action: Action,
    pub notices: Vec<Notice>,
    /// Problems that stop nothing, and are listed at the end.
    pub left: Vec<Error>,
}

pub(super) enum Action {
    /// The task has nothing to do.
    Pass,
    /// From now on, the run wants this.
    Want(Box<Wanted>),
    Write(Box<Blueprint>),
    /// The same, and then the task is asked again.
    WriteAndAskAgain(Box<Blueprint>),
    /// Makes the whole stack as it is wanted, as `create-all` does.
    Converge(Goal),
    Record(Box<State>),
    /// Asks a person at a terminal.
    Confirm(String),
    /// The task is asked again after a pause.
    Wait(Wait),
    /// The run ends unfinished, because people or pods have to do something first.
    YourTurn(Error),
    /// The run ends, and the remaining tasks are not needed.
    Done,
}

pub(super) struct Wait {
    pub title: &'static str,
    /// What is still to come. It is told whenever it changes.
    pub status: Option<String>,
    /// What a preview takes for the outcome.
    pub outcome: Option<Assumption>,
}

/// Something for users to see.
pub enum Notice {
    Step {
        number: usize,
        count: usize,
        title: &'static str,
    },
    Note(Message),
    Warning(Message),
    /// What to do next. It is shown after the result.
    Advice(Message),
    /// For stdout, such as commands to paste.
    Text(String),
    Issuer(Option<Issuer>),
    Provider(Option<ProviderArn>),
    Migration(Option<MigrationEntry>),
    Report(Box<Report>),
    /// The flags to add to this command to go on with the procedure. `None` once that is over.
    Resume(Option<ShellLine>),
    /// A preview's: the stack as the run would leave it.
    WouldMake(Box<StackSummary>),
    WouldChange(Vec<Change>),
    WouldWait(String),
}

impl Next {
    fn new(action: Action) -> Self {
        Self {
            action,
            notices: Vec::new(),
            left: Vec::new(),
        }
    }

    pub fn pass() -> Self {
        Self::new(Action::Pass)
    }

    pub fn want(wanted: Wanted) -> Self {
        Self::new(Action::Want(Box::new(wanted)))
    }

    pub fn write(blueprint: Blueprint) -> Self {
        Self::new(Action::Write(Box::new(blueprint)))
    }

    pub fn write_and_ask_again(blueprint: Blueprint) -> Self {
        Self::new(Action::WriteAndAskAgain(Box::new(blueprint)))
    }

    pub fn converge(goal: Goal) -> Self {
        Self::new(Action::Converge(goal))
    }

    pub fn record(state: State) -> Self {
        Self::new(Action::Record(Box::new(state)))
    }

    pub fn confirm(question: String) -> Self {
        Self::new(Action::Confirm(question))
    }

    pub fn wait(wait: Wait) -> Self {
        Self::new(Action::Wait(wait))
    }

    pub fn your_turn(instruction: Error) -> Self {
        Self::new(Action::YourTurn(instruction))
    }

    pub fn done() -> Self {
        Self::new(Action::Done)
    }

    pub fn with(mut self, notice: Notice) -> Self {
        self.notices.push(notice);
        self
    }

    pub fn note(self, line: impl Into<Message>) -> Self {
        self.with(Notice::Note(line.into()))
    }

    pub fn warn(self, line: impl Into<Message>) -> Self {
        self.with(Notice::Warning(line.into()))
    }

    pub fn warn_of_each(self, lines: impl IntoIterator<Item = impl Into<Message>>) -> Self {
        lines.into_iter().fold(self, Self::warn)
    }

    pub fn advise(self, line: impl Into<Message>) -> Self {
        self.with(Notice::Advice(line.into()))
    }

    pub fn print(self, text: impl Into<String>) -> Self {
        self.with(Notice::Text(text.into()))
    }

    pub fn report(self, report: Report) -> Self {
        self.with(Notice::Report(Box::new(report)))
    }

    /// A distribution that a preview has only played has no name yet.
    pub fn report_provider(self, provider: Option<ProviderArn>) -> Self {
        self.with(Notice::Provider(
            provider.filter(|it| !it.issuer.is_placeholder()),
        ))
    }

    /// This run ends well, and a later one with `--finish` has to follow.
    pub fn finish_later(self) -> Self {
        self.with(Notice::Resume(Some(crate::shell!("--finish"))))
    }

    pub fn leaving(mut self, problems: impl IntoIterator<Item = Error>) -> Self {
        self.left.extend(problems);
        self
    }
}

impl Wait {
    pub fn titled(title: &'static str) -> Self {
        Self {
            title,
            status: None,
            outcome: None,
        }
    }

    pub fn saying(self, status: String) -> Self {
        Self {
            status: Some(status),
            ..self
        }
    }

    pub fn until(self, outcome: Assumption) -> Self {
        Self {
            outcome: Some(outcome),
            ..self
        }
    }
}

impl Blueprint {
    /// For a plan that writes to the cluster alone.
    pub(super) fn in_cluster(objects: impl IntoIterator<Item = InCluster>) -> Self {
        let mut blueprint = Self::default();
        objects
            .into_iter()
            .for_each(|object| blueprint.resources.add(object));
        blueprint.stages.then_writes("", &[Phase::Manifests]);
        blueprint
    }
}
