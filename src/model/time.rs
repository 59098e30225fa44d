//! Times, as the Unix seconds that AWS and Kubernetes report.

use std::time::{Duration, UNIX_EPOCH};

pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub fn rfc3339(seconds: i64) -> String {
    humantime::format_rfc3339_seconds(
        UNIX_EPOCH + Duration::from_secs(seconds.max(0).cast_unsigned()),
    )
    .to_string()
}
