//! Times, as the Unix seconds that AWS and Kubernetes report.

use std::time::{Duration, UNIX_EPOCH};

pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub fn rfc3339(seconds: i64) -> String {
    humantime::format_rfc3339_seconds(
        UNIX_EPOCH + Duration::from_secs(seconds.max(0).cast_unsigned()),
    )
    .to_string()
}

/// The reverse of [`rfc3339`].
pub fn parse(text: &str) -> Option<i64> {
    let elapsed = humantime::parse_rfc3339(text)
        .ok()?
        .duration_since(UNIX_EPOCH)
        .ok()?;
    Some(elapsed.as_secs().cast_signed())
}
