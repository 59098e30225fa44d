//! The wall clock, in Unix seconds.

use std::time::UNIX_EPOCH;

pub fn now() -> i64 {
    UNIX_EPOCH
        .elapsed()
        .map_or(0, |elapsed| elapsed.as_secs().cast_signed())
}
