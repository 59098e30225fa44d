//! Runs a command until it ends, its time is up or a signal comes. Any write can be the last, so
//! the command is simply left where it is. Only a self-test gets time to remove what it has made.

use std::sync::Arc;
use std::time::Duration;

use futures::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{Notify, oneshot};

use super::commands::Command;
use super::dispatch;
use crate::system::Journal;
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::join;

const SIGNALS: [SignalKind; 3] = [
    SignalKind::interrupt(),
    SignalKind::terminate(),
    SignalKind::hangup(),
];
/// Futures that nest deeply are large when they are not optimised.
const STACK_SIZE: usize = 32 << 20;
/// A self-test's removal waits for CloudFront, however short the time for its checks was.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(40 * 60);

pub struct End {
    pub result: Result<()>,
    pub signal: Option<SignalKind>,
}

/// A command on a thread of its own, so that it can be stopped while it blocks on a file too.
struct Running<'a> {
    ended: oneshot::Receiver<Result<Result<()>>>,
    signals: Vec<Signal>,
    journal: &'a Journal,
}

enum Outcome {
    Ended(Result<()>),
    Stopped(Error, Option<SignalKind>),
}

pub fn run(command: Command, timeout: Duration, journal: &Journal) -> Result<End> {
    let cleans_up = matches!(command, Command::SelfTest(_));
    block_on(async {
        let stop = Arc::new(Notify::new());
        let mut running = Running::start(command, stop.clone(), journal)?;
        let (error, signal) = match running.wait(timeout).await {
            Outcome::Ended(result) => {
                return Ok(End {
                    result,
                    signal: None,
                });
            }
            Outcome::Stopped(error, signal) => (error, signal),
        };
        let mut errors = vec![error];
        if cleans_up {
            journal
                .warn("removing the self-test's stack; Ctrl-C leaves that to the next self-test");
            stop.notify_one();
            if let Outcome::Ended(result) = running.wait(CLEAN_UP_TIMEOUT).await {
                errors.extend(result.err());
            }
        }
        Ok(End {
            result: Error::all(errors),
            signal,
        })
    })?
}

impl<'a> Running<'a> {
    fn start(command: Command, stop: Arc<Notify>, journal: &'a Journal) -> Result<Self> {
        let signals = SIGNALS
            .into_iter()
            .map(signal)
            .collect::<Result<_, _>>()
            .map_err(cannot_start)?;
        let (sender, ended) = oneshot::channel();
        let for_command = journal.clone();
        let work = move || sender.send(block_on(dispatch::run(command, &stop, &for_command)));
        std::thread::Builder::new()
            .stack_size(STACK_SIZE)
            .spawn(work)
            .map_err(cannot_start)?;
        Ok(Self {
            ended,
            signals,
            journal,
        })
    }

    async fn wait(&mut self, timeout: Duration) -> Outcome {
        let any_signal = select_all(
            self.signals
                .iter_mut()
                .map(|signal| Box::pin(signal.recv())),
        );
        let (kind, what, signal) = tokio::select! {
            result = &mut self.ended => {
                let bug = |_| Err(Error::new(Kind::Io, "credstrap has a bug, and stopped"));
                return Outcome::Ended(result.unwrap_or_else(bug).flatten());
            }
            (_, index, _) = any_signal => (Kind::Interrupted, "interrupted".into(), Some(SIGNALS[index])),
            () = tokio::time::sleep(timeout) => {
                let after = humantime::format_duration(timeout);
                (Kind::Timeout, format!("timed out after {after} (--timeout)"), None)
            }
        };
        let message = match join(&self.journal.outcome().running) {
            nothing if nothing.is_empty() => what,
            stages => format!("{what} during: {stages}"),
        };
        Outcome::Stopped(
            Error::new(kind, message).hint("run the same command again to go on from here"),
            signal,
        )
    }
}

fn block_on<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(cannot_start)?;
    let result = runtime.block_on(work);
    // A name lookup in flight must not hold up the exit.
    runtime.shutdown_background();
    Ok(result)
}

fn cannot_start(cause: std::io::Error) -> Error {
    Error::new(Kind::Io, format!("cannot start: {cause}"))
}
