//! All that users see. Progress and logs go to stderr; results go to stdout.

mod audit;

mod logins;
mod markdown;
mod pull_request;
mod render;
mod verbose;

use indicatif::ProgressDrawTarget;
use std::cell::OnceCell;
use std::io;
use std::io::{IsTerminal, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::system::{Event, Journal};
use credstrap_core::model::change::{Action, Change};
use credstrap_core::model::{Message, one_line};
use credstrap_core::report::outcome::{Outcome, Report};
use render::Brevity;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

#[derive(Clone)]
pub struct Ui {
    verbosity: Verbosity,
    json: bool,
    plans_in_markdown: bool,
    /// Only on a terminal.
    progress: Option<MultiProgress>,
    spinners: Arc<Mutex<Vec<ProgressBar>>>,
    /// Starts each line about one of many stacks.
    prefix: String,
}

impl Ui {
    pub fn new(verbosity: Verbosity, json: bool) -> Self {
        if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
            console::set_colors_enabled(false);
            console::set_colors_enabled_stderr(false);
        }
        let animates =
            io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|term| term != "dumb");
        let progress = (animates && verbosity > Verbosity::Quiet)
            .then(|| MultiProgress::with_draw_target(terminal()));
        Self {
            verbosity,
            json,
            plans_in_markdown: false,
            progress,
            spinners: Arc::default(),
            prefix: String::new(),
        }
    }

    pub fn with_plans_in_markdown(self, plans_in_markdown: bool) -> Self {
        Self {
            plans_in_markdown,
            ..self
        }
    }

    pub fn journal(&self) -> Journal {
        let ui = self.clone();
        Journal::new(move |event| ui.tell(event))
    }

    fn tell(&self, event: Event<'_>) {
        let is_one_of_many = !self.prefix.is_empty();
        match event {
            Event::Of(stack, event) => self.of_stack(stack).tell(*event),
            // One of many stacks has one line, which names its latest stage.
            Event::Began(title) if is_one_of_many => self.rename(title),
            Event::Ended { .. } | Event::Progress { .. } if is_one_of_many => {}
            Event::Done { worked } => self.end(
                |bar| bar.prefix() == self.prefix,
                if worked { "done" } else { "failed" },
                worked,
            ),
            Event::Note(_) | Event::Did(_) if is_one_of_many && !self.logs() => {}
            Event::Began(title) => self.begin(title),
            Event::Ended { title, worked } => self.end(|bar| bar.message() == title, title, worked),
            Event::Progress { title, done, total } => self.advance(title, done, total),
            Event::Question { text, answer } => self.ask(text, answer),
            Event::Terminal { is_lent } => self.lend_the_terminal(is_lent),
            Event::Did(change) => self.did(change),
            Event::Note(line) => self.say(line),
            Event::Log(line) if self.logs() => self.say(line),

            Event::Warning(line) => self.to_stderr(format!(
                "{} {}",
                style("warning:").yellow().bold().for_stderr(),
                line.as_str()
            )),
            Event::Log(_) => {}
        }
    }

    fn of_stack(&self, stack: &str) -> Self {
        Self {
            prefix: format!("{stack}: "),
            ..self.clone()
        }
    }

    fn rename(&self, title: &str) {
        let spinners = self
            .spinners
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        match spinners.iter().find(|bar| bar.prefix() == self.prefix) {
            Some(bar) => bar.set_message(title.to_string()),
            None => self.begin(title),
        }
    }

    /// A terminal has the stages instead of a log.
    fn logs(&self) -> bool {
        self.progress.is_none() || self.verbosity == Verbosity::Verbose
    }

    fn did(&self, change: &Change) {
        if let Some(line) = &change.ccoctl_line {
            self.tell(Event::Log(&line.into()));
        }
        match change.action {
            Action::Create if change.ccoctl_line.is_some() => {}
            // What an old resource gained or lost is news that no stage gives.
            Action::Update if !change.details.is_empty() => self.say(&render::past(change)),
            _ if change.writes() => self.tell(Event::Log(&render::past(change))),
            _ => tracing::debug!("{}", render::past(change)),
        }
    }

    fn ask(&self, text: &str, answer: &OnceCell<String>) {
        if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            return;
        }
        self.lend_the_terminal(true);
        let _ = write!(io::stderr(), "{}{} ", self.prefix, one_line(text));
        let typed = io::stdin().lines().next().and_then(Result::ok);
        answer.get_or_init(|| typed.unwrap_or_default().trim().into());
        self.lend_the_terminal(false);
    }

    /// Hides the spinners, or shows them again. indicatif's `suspend` would hold a lock while the
    /// person thinks, and so keep Ctrl-C from ending the run.
    fn lend_the_terminal(&self, is_lent: bool) {
        match &self.progress {
            Some(progress) if is_lent => {
                let _ = progress.clear();
                progress.set_draw_target(ProgressDrawTarget::hidden());
            }
            Some(progress) => progress.set_draw_target(terminal()),
            None => {}
        }
    }

    fn begin(&self, title: &str) {
        let Some(progress) = &self.progress else {
            return;
        };
        let template = ProgressStyle::with_template("{spinner:.cyan} {prefix}{msg} {elapsed:.dim}");
        let bar = progress.add(
            ProgressBar::new_spinner()
                .with_prefix(self.prefix.clone())
                .with_message(title.to_string()),
        );
        bar.set_style(template.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        bar.enable_steady_tick(Duration::from_millis(100));
        self.spinners
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(bar);
    }

    /// Turns the stage's spinner into a bar.
    fn advance(&self, title: &str, done: usize, total: usize) {
        let spinners = self.spinners.lock().unwrap_or_else(PoisonError::into_inner);
        for bar in spinners.iter().filter(|bar| bar.message() == title) {
            if let Ok(template) = ProgressStyle::with_template(
                "{spinner:.cyan} {msg} {bar:24.cyan/dim} {pos}/{len} {elapsed:.dim}",
            ) {
                bar.set_style(template);
            }
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        }
    }

    fn end(&self, has_ended: impl Fn(&ProgressBar) -> bool, title: &str, worked: bool) {
        for bar in self.stop_spinners(has_ended) {
            let mark = if worked {
                style("✓").green()
            } else {
                style("✗").red()
            };
            let elapsed = style(format!("{:.1}s", bar.elapsed().as_secs_f64())).dim();
            self.to_stderr(format!(
                "{} {title} {}",
                mark.for_stderr(),
                elapsed.for_stderr()
            ));
        }
    }

    fn stop_spinners(&self, has_ended: impl Fn(&ProgressBar) -> bool) -> Vec<ProgressBar> {
        let mut spinners = self.spinners.lock().unwrap_or_else(PoisonError::into_inner);
        spinners
            .extract_if(.., |bar| has_ended(bar))
            .inspect(ProgressBar::finish_and_clear)
            .collect()
    }

    /// Shows the outcome. False if its result could not be written.
    pub fn finish(&self, outcome: &Outcome) -> bool {
        self.stop_spinners(|_| true);
        let mut is_shown = true;
        for stack in outcome.report.results() {
            is_shown &= self.of_stack(&stack.name).show(&stack.outcome.lock());
        }
        is_shown &= self.show(outcome);
        is_shown && (!self.json || self.print_json(outcome))
    }

    fn show(&self, outcome: &Outcome) -> bool {
        let is_brief = io::stdout().is_terminal() && self.verbosity != Verbosity::Verbose;
        let is_one_of_many = !self.prefix.is_empty();
        let result = match self.plans_in_markdown {
            true if is_one_of_many => String::new(),
            true => pull_request::comment(outcome),
            false => render::result(
                outcome,
                Brevity {
                    of_roles: is_brief,
                    is_quiet: self.verbosity == Verbosity::Quiet,
                    only_changes: is_one_of_many,
                },
            ),
        };
        let heading = if self.prefix.is_empty() || result.is_empty() {
            String::new()
        } else {
            format!("{}\n", style(self.prefix.trim_end()).bold())
        };
        let is_shown = self.json || self.print(&(heading + &result));
        if let Report::Audit { evidence, .. } = &outcome.report {
            audit::coverage_beside(evidence)
                .iter()
                .for_each(|line| self.to_stderr(line));
        }
        if outcome.log.has_tally && self.prefix.is_empty() {
            self.say(&render::tally(&outcome.log).into());
        }
        outcome.advice.iter().for_each(|line| self.say(line));
        if let Some(error) = &outcome.error {
            self.to_stderr(format!(
                "{} {}",
                style("error:").red().bold().for_stderr(),
                error.message.as_str()
            ));
            error.hint.iter().for_each(|hint| {
                self.to_stderr(format!(
                    "{} {}",
                    style("hint:").cyan().bold().for_stderr(),
                    hint.as_str()
                ))
            });
        }
        if let Some(resume) = &outcome.resume {
            let lines = Message::new("This is not finished. To go on, run:").item(&resume.command);
            if outcome.error.is_some() {
                self.to_stderr(lines.as_str())
            } else {
                self.say(&lines)
            }
        }
        is_shown
    }

    pub fn print_json(&self, outcome: &Outcome) -> bool {
        self.print(&format!("{:#}", serde_json::json!(outcome)))
    }

    fn print(&self, text: &str) -> bool {
        text.is_empty() || is_written(writeln!(io::stdout(), "{}", text.trim_end()))
    }

    fn say(&self, line: &Message) {
        if self.verbosity > Verbosity::Quiet {
            self.to_stderr(line.as_str());
        }
    }

    fn to_stderr(&self, line: impl std::fmt::Display) {
        // One write, so that lines stay whole; a closed pipe must not stop a run half way.
        let write = || drop(io::stderr().write_all(format!("{}{line}\n", self.prefix).as_bytes()));
        match &self.progress {
            Some(progress) => progress.suspend(write),
            None => write(),
        }
    }
}

/// indicatif's own target draws nothing under NO_COLOR.
fn terminal() -> ProgressDrawTarget {
    ProgressDrawTarget::term_like_with_hz(Box::new(console::Term::buffered_stderr()), 20)
}

/// Says why a result was not written, unless its reader has only seen enough.
pub fn is_written(result: io::Result<()>) -> bool {
    let failure = result
        .and_then(|()| io::stdout().flush())
        .err()
        .filter(|cause| cause.kind() != io::ErrorKind::BrokenPipe);
    failure
        .map(|cause| writeln!(io::stderr(), "error: cannot write the result: {cause}"))
        .is_none()
}
