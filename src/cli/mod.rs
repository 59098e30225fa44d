//! The command line: parsing it, running its command under a deadline, and the exit code.

mod commands;
mod dispatch;
mod flags;
mod help;
mod report;
mod resume;
mod task;
mod values;

use std::process::ExitCode;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::system::Journal;
use crate::ui::{Ui, Verbosity};
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::{Message, join};
use credstrap_core::report::outcome::Outcome;
use report::ReportFile;

const RERUN: &str = "run the same command again to go on from here";
/// Futures that nest deeply are large when they are not optimised.
const STACK_SIZE: usize = 32 << 20;

pub fn main() -> ExitCode {
    // SAFETY: no thread has been started yet.
    unsafe { crate::platform::cluster::proxy::respell_no_proxy() };
    let cli = match commands::parse(std::env::args_os()) {
        Ok(cli) => cli,
        Err(error) => return wrong_usage(&error),
    };
    let ui = Ui::new(cli.verbosity(), cli.json);
    ui.start_tracing();
    let journal = ui.journal();
    let mut report = None;
    let run = || {
        report = cli.report.as_deref().map(ReportFile::open).transpose()?;
        block_on(supervise(cli.command, cli.timeout, &journal))
    };
    let (result, stopped_by) = run().unwrap_or_else(|error| (Err(error), None));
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

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(cannot_start)?;
    let result = runtime.block_on(work);
    // A name lookup in flight must not hold up the exit.
    runtime.shutdown_background();
    result
}

/// Any write can be the last, so a deadline or a signal simply leaves the command where it is. It
/// has a thread of its own, so that this works while it blocks on a file too.
async fn supervise(
    command: commands::Command,
    timeout: Duration,
    journal: &Journal,
) -> Result<(Result<()>, Option<SignalKind>)> {
    let kinds = [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
    ];
    let mut signals = kinds
        .into_iter()
        .map(signal)
        .collect::<Result<Vec<_>, _>>()
        .map_err(cannot_start)?;
    let (sender, ended) = oneshot::channel();
    let for_command = journal.clone();
    let work = move || sender.send(block_on(dispatch::run(command, &for_command)));
    std::thread::Builder::new()
        .stack_size(STACK_SIZE)
        .spawn(work)
        .map_err(cannot_start)?;
    let stopped = |kind, message: String| match join(&journal.outcome().running) {
        nothing if nothing.is_empty() => Err(Error::new(kind, message).hint(RERUN)),
        stages => Err(Error::new(kind, format!("{message} during: {stages}")).hint(RERUN)),
    };
    Ok(tokio::select! {
        result = ended => (result.unwrap_or_else(|_| Err(Error::new(Kind::Io,
            "credstrap has a bug, and stopped"))), None),
        (_, index, _) = futures::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))) => {
            (stopped(Kind::Interrupted, "interrupted".into()), Some(kinds[index]))
        }
        () = tokio::time::sleep(timeout) => {
            (stopped(Kind::Timeout, format!("timed out after {} (--timeout)",
                humantime::format_duration(timeout))), None)
        }
    })
}

fn cannot_start(cause: std::io::Error) -> Error {
    Error::new(Kind::Io, format!("cannot start: {cause}"))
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
