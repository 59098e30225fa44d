//! Goes through a procedure's tasks. It decides everything, and leaves the I/O to its caller.

use super::next::{Action, Next};
use super::tasks::{OnFailure, Task};
use super::{Asked, Facts, Halt, Notice, Procedure, Topic, Wait};
use crate::model::ShellLine;
use crate::model::error::{Error, Kind, Result};
use crate::model::spec::State;
use crate::planner::{self, Blueprint, Plan, Step, resolve};
use crate::report::outcome::StackSummary;

/// An API server that has just started may deny a read for a moment.
const DENIAL_PATIENCE_SECONDS: i64 = 60;

/// What the caller has to do, before it asks again.
pub enum Effect {
    /// The result goes to the [`Facts`]. Only a failure goes to [`Cursor::performed`].
    Read(Topic),
    /// A short pause, as part of the wait of this title.
    Pause(&'static str),
    /// The result of this one and of the next three goes to [`Cursor::performed`].
    Execute(Box<Plan>),
    /// Makes the stack as the facts now want it, with a fresh look of its own.
    Converge,
    Record(Box<State>),
    Confirm(String),
    End(Result<()>),
}

/// A write that has been decided, and waits for the reads that its plan needs.
enum Pending {
    Blueprint {
        blueprint: Box<Blueprint>,
        is_whole_stack: bool,
    },
    /// In a preview, the cursor plans the whole stack itself.
    WholeStack,
}

impl Pending {
    /// For a blueprint that covers a part of the stack, or of the cluster.
    fn part(blueprint: Box<Blueprint>) -> Self {
        Self::Blueprint {
            blueprint,
            is_whole_stack: false,
        }
    }
}

pub struct Cursor<P> {
    procedure: P,
    tasks: Vec<Task<P>>,
    index: usize,
    pending: Option<Pending>,
    asks_again: bool,
    /// Unix times at which the current task first waited, and last got an answer.
    wait: Option<(i64, i64)>,
    status: Option<String>,
    announced_step: &'static str,
    /// A preview has assumed the outcome of a wait.
    has_assumed: bool,
    /// A task has said how a later run goes on.
    is_continued_later: bool,
    /// The latest effect may have changed what the facts say.
    is_stale: bool,
    left: Vec<Error>,
    notices: Vec<Notice>,
}

impl<P: Procedure> Cursor<P> {
    pub fn new(procedure: P) -> Self {
        Self {
            tasks: procedure.tasks().all,
            procedure,
            index: 0,
            pending: None,
            asks_again: false,
            wait: None,
            status: None,
            announced_step: "",
            has_assumed: false,
            is_continued_later: false,
            is_stale: false,
            left: Vec::new(),
            notices: Vec::new(),
        }
    }

    /// What to tell users, before the effect.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    pub fn next(&mut self, facts: &mut Facts) -> Effect {
        while self.index < self.tasks.len() {
            facts.waited = self.wait.map_or(0, |(began, _)| facts.now - began);
            let decided = match self.pending.take() {
                Some(pending) => self.plan(pending, facts),
                None => self.decide(facts),
            };
            match decided {
                Ok(None) => {}
                Ok(Some(effect)) => return effect,
                Err(Halt::Unread(logins @ (Topic::Trials(..) | Topic::Logins(_))))
                    if !facts.is_preview =>
                {
                    return self.begin(Effect::Read(logins));
                }
                Err(Halt::Unread(topic)) => return Effect::Read(topic),
                Err(Halt::Failed(error)) => match self.wait_to_ask_again(&error, facts) {
                    Some(title) => return self.pause(title, facts),
                    None => self.performed(Err(error), facts),
                },
            }
        }
        if self.left.is_empty() && !self.is_continued_later {
            self.notices.push(Notice::Resume(None));
        }
        Effect::End(Error::all(std::mem::take(&mut self.left)))
    }

    /// Takes the result of an effect, and moves on.
    pub fn performed(&mut self, result: Result<()>, facts: &mut Facts) {
        if std::mem::take(&mut self.is_stale) {
            facts.forget();
        }
        facts.last_write_failed = result.is_err();
        let asks_again = std::mem::take(&mut self.asks_again);
        match (result, self.tasks[self.index].on_failure) {
            (Ok(()), _) if asks_again => return facts.forget_what_one_task_asked(),
            (Ok(()), _) => {}
            (Err(error), OnFailure::GoOn) => self.left.push(error),
            (Err(error), OnFailure::Warn(lead)) => self
                .notices
                .push(Notice::Warning(format!("{lead}: {error}").into())),
            (Err(error), OnFailure::Stop | OnFailure::KeepWaiting(_)) => {
                self.left.push(error);
                return self.stop();
            }
        }
        self.advance(facts);
    }

    fn advance(&mut self, facts: &mut Facts) {
        self.index += 1;
        self.pending = None;
        self.wait = None;
        self.status = None;
        facts.forget_what_one_task_asked();
    }

    fn stop(&mut self) {
        self.index = self.tasks.len();
    }

    /// Asks the current task. `None` if that has led to no effect yet.
    fn decide(&mut self, facts: &mut Facts) -> Asked<Option<Effect>> {
        let Next {
            action,
            notices,
            left,
        } = (self.tasks[self.index].decide)(&mut self.procedure, facts)?;
        self.left.extend(left);
        notices
            .into_iter()
            .for_each(|notice| self.tell(notice, facts));
        match action {
            Action::Pass => self.advance(facts),
            Action::Done => self.stop(),
            Action::Want(wanted) => {
                facts.wanted = *wanted;
                facts.forget_the_stack();
                self.advance(facts);
            }
            Action::Write(blueprint) => self.pending = Some(Pending::part(blueprint)),
            Action::WriteAndAskAgain(blueprint) => {
                self.asks_again = true;
                self.pending = Some(Pending::part(blueprint));
            }
            Action::Converge(goal) => {
                facts.wanted.goal = goal;
                if !facts.is_preview {
                    self.is_stale = true;
                    return Ok(Some(self.begin(Effect::Converge)));
                }
                facts.forget_the_stack();
                self.pending = Some(Pending::WholeStack);
            }
            Action::Record(state) => {
                facts.record(State::clone(&state));
                return Ok(Some(Effect::Record(state)));
            }
            Action::Confirm(_) if facts.is_preview => self.advance(facts),
            Action::Confirm(question) => return Ok(Some(Effect::Confirm(question))),
            Action::Wait(wait) if facts.is_preview => self.skip(wait, facts),
            Action::Wait(wait) => return Ok(Some(self.wait(wait, facts))),
            Action::YourTurn(instruction) => self.hand_over(instruction, facts),
        }
        Ok(None)
    }

    /// A preview has done nothing, so it passes on only what holds without the writes.
    fn tell(&mut self, notice: Notice, facts: &Facts) {
        let is_about_deeds = matches!(
            notice,
            Notice::Advice(_) | Notice::Text(_) | Notice::Resume(_)
        );
        let needs_real_facts = matches!(notice, Notice::Note(_) | Notice::Report(_));
        if facts.is_preview && (is_about_deeds || needs_real_facts && facts.has_pretended()) {
            return;
        }
        self.is_continued_later |= matches!(notice, Notice::Resume(_));
        self.notices.push(notice);
    }

    fn plan(&mut self, pending: Pending, facts: &mut Facts) -> Asked<Option<Effect>> {
        let Pending::Blueprint {
            blueprint,
            is_whole_stack,
        } = pending
        else {
            self.pending = Some(Pending::WholeStack);
            let inventory = facts.stack()?;
            let desired = resolve(&facts.wanted, inventory);
            self.notices
                .push(Notice::WouldMake(Box::new(StackSummary::planned(
                    &facts.wanted,
                    &desired,
                    inventory,
                ))));
            let blueprint = Box::new(desired.blueprint(&facts.wanted, inventory));
            self.pending = Some(Pending::Blueprint {
                blueprint,
                is_whole_stack: true,
            });
            return Ok(None);
        };
        if let Err(unread) = facts.with(Topic::Resources(blueprint.resources.clone())) {
            self.pending = Some(Pending::Blueprint {
                blueprint,
                is_whole_stack,
            });
            return Err(unread);
        }
        let plan = planner::plan(*blueprint, facts.inventory())?;
        self.notices.extend(
            plan.warnings
                .iter()
                .map(|warning| Notice::Warning(warning.into())),
        );
        let is_written = |step: &&Step| !step.diff.writes.is_empty() && !step.listed.is_held;
        let has_writes = plan.steps.iter().any(|step| is_written(&step));
        if has_writes && !facts.is_preview {
            self.is_stale = true;
            return Ok(Some(self.begin(Effect::Execute(Box::new(plan)))));
        }
        if facts.is_preview {
            let told = plan
                .steps
                .iter()
                .filter(|step| is_written(step) || is_whole_stack && step.is_shown());
            self.notices.push(Notice::WouldChange(
                told.map(|step| step.change.clone()).collect(),
            ));
            facts.pretend_to_execute(&plan);
        }
        // Asking again without a write would go round in a circle.
        self.asks_again &= has_writes;
        self.performed(Error::all(plan.leftovers.unwrap_or_default()), facts);
        Ok(None)
    }

    /// Says where the procedure stands, before the first write, wait or login of each step.
    fn begin(&mut self, effect: Effect) -> Effect {
        let title = self.tasks[self.index].step;
        if let Some(index) = P::STEPS.iter().position(|step| *step == title)
            && title != self.announced_step
        {
            self.announced_step = title;
            self.notices.push(Notice::Step {
                number: index + 1,
                count: P::STEPS.len(),
                title,
            });
            self.notices
                .push(Notice::Resume(Some(ShellLine::default())));
        }
        effect
    }

    fn wait(&mut self, wait: Wait, facts: &mut Facts) -> Effect {
        let began = self.wait.map_or(facts.now, |(began, _)| began);
        self.wait = Some((began, facts.now));
        let effect = self.pause(wait.title, facts);
        if let Some(status) = wait
            .status
            .filter(|status| self.status.as_ref() != Some(status))
        {
            self.notices.push(Notice::Note((&status).into()));
            self.status = Some(status);
        }
        effect
    }

    fn pause(&mut self, title: &'static str, facts: &mut Facts) -> Effect {
        facts.forget();
        self.begin(Effect::Pause(title))
    }

    /// The title of the wait, if this failure may be an API server's restart.
    fn wait_to_ask_again(&mut self, error: &Error, facts: &Facts) -> Option<&'static str> {
        let OnFailure::KeepWaiting(title) = self.tasks[self.index].on_failure else {
            return None;
        };
        let (_, last_answer) = *self.wait.get_or_insert((facts.now, facts.now));
        let may_pass =
            error.kind != Kind::Denied || facts.now - last_answer < DENIAL_PATIENCE_SECONDS;
        (may_pass && !facts.is_preview).then_some(title)
    }

    /// A preview shows the wait, and goes on as if it had ended well.
    fn skip(&mut self, wait: Wait, facts: &mut Facts) {
        self.notices.push(Notice::WouldWait(wait.title.into()));
        self.has_assumed = true;
        wait.outcome
            .into_iter()
            .for_each(|outcome| facts.assume(outcome));
        self.advance(facts);
    }

    /// After an assumed wait, a preview cannot know that the run would stop here, and only shows it.
    fn hand_over(&mut self, instruction: Error, facts: &Facts) {
        if self.has_assumed {
            let first_line = instruction.message.lines().next().unwrap_or_default();
            self.notices.push(Notice::WouldWait(format!(
                "Your turn: {}",
                first_line.trim_end_matches(':')
            )));
        } else {
            self.tell(Notice::Resume(Some(ShellLine::default())), facts);
            self.left.push(instruction);
        }
        self.stop();
    }
}
