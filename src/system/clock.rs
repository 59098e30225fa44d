//! The time, by AWS's clock once AWS has answered. This machine's may be wrong, and AWS judges
//! signatures, tokens and the age of sessions by its own.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A reply's time has whole seconds, and takes a moment to arrive.
const TOLERANCE_SECONDS: i64 = 2;

static SECONDS_BEHIND: AtomicI64 = AtomicI64::new(0);

/// In Unix seconds.
pub fn now() -> i64 {
    let local = UNIX_EPOCH
        .elapsed()
        .map_or(0, |elapsed| elapsed.as_secs().cast_signed());
    local + seconds_behind()
}

pub fn system_time() -> SystemTime {
    let behind = seconds_behind();
    let correction = Duration::from_secs(behind.unsigned_abs());
    if behind < 0 {
        SystemTime::now() - correction
    } else {
        SystemTime::now() + correction
    }
}

/// By how much this machine's clock is known to be behind AWS's. It is negative if it is ahead.
pub fn seconds_behind() -> i64 {
    SECONDS_BEHIND.load(Ordering::Relaxed)
}

/// Takes the Unix time of a reply that has just come from AWS.
pub fn learn(aws_time: i64) {
    let error = aws_time - now();
    if error.abs() > TOLERANCE_SECONDS {
        SECONDS_BEHIND.fetch_add(error, Ordering::Relaxed);
    }
}
