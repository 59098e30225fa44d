//! Every call that leaves this machine passes through here, for `-v` and for `--report`.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use credstrap_core::model::names::Region;
use credstrap_core::report::support::{CallRecord, CallResult};

/// `None` unless the run is to write a report.
static RECORDING: Mutex<Option<Recording>> = Mutex::new(None);

struct Recording {
    began: Instant,
    calls: Vec<CallRecord>,
}

fn recording() -> MutexGuard<'static, Option<Recording>> {
    RECORDING.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn start_recording() {
    *recording() = Some(Recording {
        began: Instant::now(),
        calls: Vec::new(),
    });
}

/// All so far, with those that are still under way.
pub fn recorded() -> Vec<CallRecord> {
    recording()
        .as_ref()
        .map(|it| it.calls.clone())
        .unwrap_or_default()
}

/// A call that has begun.
pub struct InFlight {
    action: &'static str,
    subject: String,
    began: Instant,
    /// Its place in the recording.
    index: Option<usize>,
}

impl InFlight {
    pub fn begin(action: &'static str, subject: &str, region: Option<&Region>) -> Self {
        let index = recording().as_mut().map(|recording| {
            recording.calls.push(CallRecord {
                began: recording.began.elapsed(),
                action,
                subject: subject.into(),
                region: region.cloned(),
                end: None,
            });
            recording.calls.len() - 1
        });
        Self {
            action,
            subject: subject.into(),
            began: Instant::now(),
            index,
        }
    }

    /// `in_words` is for the log alone.
    pub fn end(self, result: CallResult, in_words: &str) {
        let took = self.began.elapsed();
        let request = result
            .request_id
            .as_ref()
            .map(|id| format!(", request {id}"))
            .unwrap_or_default();
        tracing::debug!(
            "{} {}: {in_words} ({} ms{request})",
            self.action,
            self.subject,
            took.as_millis()
        );
        if let Some((recording, index)) = recording().as_mut().zip(self.index) {
            recording.calls[index].end = Some((took, result));
        }
    }
}
