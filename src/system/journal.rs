//! How the work on one stack is told: events as they happen, and an outcome that grows with them.

use std::cell::OnceCell;
use std::sync::{Arc, MutexGuard};

use futures::{StreamExt, stream};

use credstrap_core::model::Message;
use credstrap_core::model::change::Change;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::report::outcome::{Outcome, Report, SharedOutcome};

/// Each holds a lock file and some memory while it is in progress.
const STACKS_AT_ONCE: usize = 64;

#[derive(Clone, Copy)]
pub enum Event<'a> {
    Began(&'a str),
    Ended {
        title: &'a str,
        worked: bool,
    },
    /// How far the stage of this title has come.
    Progress {
        title: &'a str,
        done: usize,
        total: usize,
    },
    Did(&'a Change),
    /// For everyone.
    Note(&'a Message),
    /// For logs; a terminal has the stages instead.
    Log(&'a Message),
    Warning(&'a Message),
    /// It stays unanswered unless a person is at a terminal.
    Question {
        text: &'a str,
        answer: &'a OnceCell<String>,
    },
    /// Another program may ask the person something, or has ended.
    Terminal {
        is_lent: bool,
    },
    /// The end of the work on one of many stacks.
    Done {
        worked: bool,
    },
    /// An event of one of many stacks.
    Of(&'a str, &'a Event<'a>),
}

#[derive(Clone)]
pub struct Journal {
    pub shared: SharedOutcome,
    listener: Arc<dyn Fn(Event<'_>) + Send + Sync>,
}

impl Journal {
    pub fn new(listener: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        Self {
            shared: SharedOutcome::default(),
            listener: Arc::new(listener),
        }
    }

    /// For one of many stacks. It has an outcome of its own.
    pub fn of_stack(&self, name: String) -> Self {
        let listener = self.listener.clone();
        Self::new(move |event| listener(Event::Of(&name, &event)))
    }

    /// For a command that runs as one step of another. It has an outcome of its own, and of its events
    /// only those pass on that need a person's eye.
    pub fn apart(&self) -> Self {
        let outer = self.clone();
        Self::new(move |event| match event {
            Event::Warning(line) => outer.warn(line),
            Event::Question { .. } | Event::Terminal { .. } | Event::Log(_) => {
                (outer.listener)(event)
            }
            _ => {}
        })
    }

    /// Ends the work on one of many stacks.
    pub fn end(&self, result: Result<()>) {
        (self.listener)(Event::Done {
            worked: result.is_ok(),
        });
        let mut outcome = self.outcome();
        outcome.error = result.err();
        outcome.has_ended = true;
    }

    pub fn outcome(&self) -> MutexGuard<'_, Outcome> {
        self.shared.lock()
    }

    pub fn note(&self, line: impl Into<Message>) {
        (self.listener)(Event::Note(&line.into()));
    }

    pub fn log(&self, line: impl Into<Message>) {
        (self.listener)(Event::Log(&line.into()));
    }

    /// Says each thing once, however often a run looks at it.
    pub fn warn(&self, line: impl Into<Message>) {
        let line = line.into();
        if !self.outcome().warnings.contains(&line) {
            (self.listener)(Event::Warning(&line));
            self.outcome().warnings.push(line);
        }
    }

    /// The line that a person types, or `None` without a terminal.
    pub fn ask(&self, text: &str) -> Option<String> {
        let answer = OnceCell::new();
        (self.listener)(Event::Question {
            text,
            answer: &answer,
        });
        answer.into_inner()
    }

    /// Fails if a person at a terminal says anything but yes. A pipeline is not asked.
    pub fn confirm(&self, question: &str) -> Result<()> {
        match self
            .ask(&format!("{question} [y/N]"))
            .map(|answer| answer.to_lowercase())
        {
            Some(answer) if answer != "y" && answer != "yes" => Err(Error::refused(
                "nothing was changed, since the answer was not yes",
            )
            .hint("--yes skips the question")),
            _ => Ok(()),
        }
    }

    /// What to do next. It is shown after the result.
    pub fn advise(&self, line: impl Into<Message>) {
        self.outcome().advice.push(line.into());
    }

    pub async fn stage<T>(&self, title: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        (self.listener)(Event::Began(title));
        self.outcome().running.push(title.into());
        let result = Box::pin(work).await;
        self.outcome().running.retain(|other| other != title);
        (self.listener)(Event::Ended {
            title,
            worked: result.is_ok(),
        });
        result
    }

    /// For another program, which may prompt. No spinner draws over that.
    pub async fn lending_the_terminal<T>(&self, title: &str, work: impl Future<Output = T>) -> T {
        self.note(title);
        self.outcome().running.push(title.into());
        (self.listener)(Event::Terminal { is_lent: true });
        let result = work.await;
        (self.listener)(Event::Terminal { is_lent: false });
        self.outcome().running.retain(|other| other != title);
        result
    }

    /// Says how far the stage of this title has come.
    pub fn progress(&self, title: &str, done: usize, total: usize) {
        (self.listener)(Event::Progress { title, done, total });
    }

    /// Works on some of the stacks at a time, as the progress of the stage that has this title. The
    /// results come in any order.
    pub async fn counting<T, R>(
        &self,
        title: &str,
        stacks: Vec<T>,
        work: impl AsyncFn(T) -> R,
    ) -> Vec<R> {
        let total = stacks.len();
        let mut results = Vec::new();
        let mut running = stream::iter(stacks)
            .map(|stack| Box::pin(work(stack)))
            .buffer_unordered(STACKS_AT_ONCE);
        while results.len() < total {
            self.progress(title, results.len(), total);
            results.extend(running.next().await);
        }
        results
    }

    /// Makes `--json` list `changes`, even if there are none.
    pub fn expect_changes(&self) {
        self.outcome().log.changes.get_or_insert_default();
    }

    /// Records what a run did to a resource, or that it left it alone. The first thing done to it
    /// counts.
    pub fn did(&self, change: Change) {
        let is_news = self.outcome().log.is_news(&change);
        if is_news {
            (self.listener)(Event::Did(&change));
            self.outcome().log.add(change);
        }
    }

    /// Records what a run would do.
    pub fn would(&self, changes: impl IntoIterator<Item = Change>) {
        self.outcome().log.would_change(changes);
    }

    /// Sets the command's own result.
    pub fn report(&self, report: Report) {
        self.outcome().report = report;
    }
}
