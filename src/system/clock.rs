//! The wall clock, in Unix seconds.

use std::time::{Duration, UNIX_EPOCH};

pub fn now() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs().cast_signed())
}

pub fn is_older(time: i64, than: Duration) -> bool {
    u64::try_from(now() - time).is_ok_and(|age| age > than.as_secs())
}
