//! The command line: parsing it, running its command under a deadline, and the exit code.

mod commands;
mod dispatch;
#[cfg(test)]
mod docs;
mod flags;
mod help;
mod report;
mod resume;
mod supervise;
mod task;
mod values;

use std::process::ExitCode;

use tokio::signal::unix::SignalKind;

use crate::ui::{Ui, Verbosity};
use credstrap_core::model::Message;
use credstrap_core::model::error::{Error, Kind};
use credstrap_core::report::outcome::Outcome;
use report::ReportFile;

pub fn main() -> ExitCode {
    // SAFETY: no thread has been started yet.
    unsafe { crate::platform::cluster::proxy::respell_no_proxy() };
    let cli = match commands::parse(std::env::args_os()) {
        Ok(cli) => cli,
        Err(error) => return wrong_usage(&error),
    };
    let ui = Ui::new(cli.verbosity(), cli.json).with_plans_in_markdown(cli.plans_in_markdown());
    ui.start_tracing();
    let journal = ui.journal();
    let mut report = None;
    let run = || {
        report = cli.report.as_deref().map(ReportFile::open).transpose()?;
        supervise::run(cli.command, cli.timeout, &journal)
    };
    let (result, stopped_by) =
        run().map_or_else(|error| (Err(error), None), |end| (end.result, end.signal));
    let mut outcome = journal.outcome();
    outcome.error = result.err();
    outcome.resume.iter_mut().for_each(resume::complete);
    for mut cut_off in outcome
        .report
        .results()
        .iter()
        .map(|it| it.outcome.lock())
        .filter(|it| !it.has_ended)
    {
        cut_off.error.clone_from(&outcome.error);
    }
    let code = exit_code(&outcome, stopped_by);
    if let Some(Err(unwritten)) = report.map(|report| report.write(&cli.spelling, &outcome, code)) {
        outcome.error = Error::all(outcome.error.take().into_iter().chain([unwritten])).err();
    }
    let code = exit_code(&outcome, stopped_by);
    let is_shown = ui.finish(&outcome);
    // At once and with the outcome held, so that a command that was cut off gets no further.
    std::process::exit(if is_shown || stopped_by.is_some() {
        code.into()
    } else {
        1
    })
}

fn exit_code(outcome: &Outcome, stopped_by: Option<SignalKind>) -> u8 {
    match (&outcome.error, stopped_by) {
        (_, Some(signal)) => 128 + signal.as_raw_value() as u8,
        (Some(error), _) if error.kind == Kind::Usage => 2,
        (Some(_), _) => 1,
        (None, _) if outcome.has_findings => 3,
        (None, _) => 0,
    }
}

/// Also `--help` and `--version`, which clap reports as errors.
fn wrong_usage(error: &clap::Error) -> ExitCode {
    let printed = error.print();
    if !error.use_stderr() {
        return if crate::ui::is_written(printed) {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        };
    }
    if std::env::args_os().any(|argument| argument == "--json" || argument == "--json=true") {
        let text = error.render().to_string();
        let message = text
            .trim_start_matches("error: ")
            .split("\n\n")
            .next()
            .unwrap_or_default();
        let mut lines = message.lines();
        let first = Message::new(lines.next().unwrap_or_default());
        let error = Some(Error::usage(lines.fold(first, Message::line)).hint("see --help"));
        Ui::new(Verbosity::Quiet, true).print_json(&Outcome {
            error,
            ..Default::default()
        });
    }
    ExitCode::from(2)
}
