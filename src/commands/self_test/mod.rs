//! `self-test`: takes a throwaway stack through its whole life, with the ordinary commands' code.

mod checks;
mod leftovers;
mod measurements;
mod subject;

use std::time::Instant;

use futures::FutureExt;

use crate::aws::{Aws, SignIn};
use crate::driver::job;
use crate::driver::throwaway::Workspace;
use crate::system::Journal;
use crate::system::key_files::Generator;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::names::Stack;
use credstrap_core::model::spec::Spec;
use credstrap_core::model::{Message, join};
use credstrap_core::planner::throwaway;
use credstrap_core::report::outcome::Report;
use credstrap_core::report::self_test::{Exercise, TimedCheck};
use credstrap_core::report::verification::Status;
use subject::Subject;

/// What a check has found, if it has not failed.
enum Finding {
    Passed(String),
    Skipped(&'static str),
}

/// The table of checks. It is in the outcome from the start, so that a run that is cut off shows it.
struct Table<'a> {
    journal: &'a Journal,
    failures: Vec<Error>,
}

/// Once `stop` is ready, the checks end where they are, and only the stack's removal follows.
pub async fn run(
    given: Spec,
    is_thorough: bool,
    stop: impl Future<Output = ()>,
    journal: &Journal,
) -> Result<()> {
    let stop = stop.shared();
    let (mut subject, workspace) = tokio::select! {
        prepared = prepare(&given, journal) => prepared?,
        () = stop.clone() => return Ok(()),
    };
    let exercises = Exercise::before_the_end(is_thorough);
    let mut table = Table::new(&workspace.stack, &exercises, journal);
    let aws = subject.aws.clone();
    let work = async {
        futures::join!(
            table.check_in_turn(&exercises, &mut subject),
            leftovers::clear(&given, &aws, &workspace.stack)
        )
    };
    tokio::select! {
        _ = work => {}
        () = stop => {}
    }
    let is_gone = table.check(Exercise::Delete, &mut subject).await;
    if is_gone {
        workspace.remove()?;
    } else {
        journal
            .outcome()
            .left
            .push(format!("the stack {}", workspace.stack.name));
        journal.warn(leftovers::way_to_delete(&workspace.stack, &given));
    }
    Error::all(table.failures)
}

async fn prepare(given: &Spec, journal: &Journal) -> Result<(Subject, Workspace)> {
    let region = job::named_region(given, job::name(given).ok().as_ref(), journal)
        .await?
        .ok_or_else(job::no_region)?;
    let aws = Aws::connect(&SignIn::of(given, &region), journal).await?;
    given.check_account(&aws.account)?;
    let left_out = join(throwaway::left_out(given).into_iter().map(|key| key.flag()));
    if !left_out.is_empty() {
        journal.note(format!(
            "These settings belong to the real stack, and are left out: {left_out}"
        ));
    }
    let stack = Stack {
        name: throwaway::name(fastrand::u32(..)),
        region,
    };
    journal.note(format!(
        "Testing with the stack {} in {}, in the account {}",
        stack.name, stack.region, aws.account
    ));
    let key = journal
        .stage("Signing key", Generator::start().finish())
        .await?;
    let workspace = Workspace::create(stack, &aws.account)?;
    Ok((Subject::new(given, &workspace, key, aws), workspace))
}

impl<'a> Table<'a> {
    fn new(stack: &Stack, exercises: &[Exercise], journal: &'a Journal) -> Self {
        let not_reached = |name: &Exercise| TimedCheck {
            name: *name,
            status: Status::Skipped,
            seconds: 0.0,
            detail: "not reached".into(),
        };
        let checks = exercises
            .iter()
            .chain([&Exercise::Delete])
            .map(not_reached)
            .collect();
        journal.report(Report::SelfTest {
            name: stack.name.clone(),
            checks,
        });
        Self {
            journal,
            failures: Vec::new(),
        }
    }

    /// Each check builds on the ones before it, but none on a measurement.
    async fn check_in_turn(&mut self, exercises: &[Exercise], subject: &mut Subject) {
        for exercise in exercises {
            if !self.check(*exercise, subject).await && !exercise.is_a_measurement() {
                return;
            }
        }
    }

    /// Returns false if it failed.
    async fn check(&mut self, name: Exercise, subject: &mut Subject) -> bool {
        let began = Instant::now();
        let result = self
            .journal
            .stage(
                &format!("Check: {name}"),
                Box::pin(checks::make(name, subject)),
            )
            .await;
        let (status, detail) = match result {
            Ok(Finding::Passed(detail)) => (Status::Passed, Message::new(detail)),
            Ok(Finding::Skipped(reason)) => (Status::Skipped, reason.into()),
            Err(failure) => {
                let detail = failure.message.clone();
                self.failures
                    .push(failure.reworded(|why| format!("the check {name} failed: {why}")));
                (Status::Failed, detail)
            }
        };
        self.journal.log(format!("Check {name}: {detail}"));
        let seconds = (began.elapsed().as_secs_f64() * 10.0).round() / 10.0;
        if let Report::SelfTest { checks, .. } = &mut self.journal.outcome().report
            && let Some(check) = checks.iter_mut().find(|check| check.name == name)
        {
            *check = TimedCheck {
                name,
                status,
                seconds,
                detail,
            };
        }
        status != Status::Failed
    }
}
