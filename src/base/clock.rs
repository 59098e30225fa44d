//! Wall-clock time, as the Unix seconds that AWS and Kubernetes report.

use std::time::{Duration, UNIX_EPOCH};

pub fn now() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs().cast_signed())
}

pub fn rfc3339(seconds: i64) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds.max(0).cast_unsigned())).to_string()
}

pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub fn is_older(time: i64, than: Duration) -> bool {
    u64::try_from(now() - time).is_ok_and(|age| age > than.as_secs())
}
