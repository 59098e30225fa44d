//! Checks the values of the flags that are no options of a stack.

use std::time::Duration;

use credstrap_core::model::names::{RoleName, StackName};
use credstrap_core::model::time::DAY;

pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = text
        .parse()
        .map(Duration::from_secs)
        .or_else(|_| humantime::parse_duration(text));
    parsed
        .ok()
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "expected a time such as 90s, 40m or 1h".into())
}

pub fn span_of_disuse(text: &str) -> Result<Duration, String> {
    let span = duration(text)
        .ok()
        .filter(|span| (DAY..=400 * DAY).contains(span));
    span.ok_or_else(|| {
        "expected 1d to 400d: IAM's record of a role's last use \
         lags by hours, and goes back 400 days"
            .into()
    })
}

pub fn name_prefix(text: &str) -> Result<String, String> {
    text.parse::<StackName>().map(|prefix| prefix.to_string())
}

pub fn role_name(text: &str) -> Result<String, String> {
    text.parse::<RoleName>().map(|name| name.to_string())
}

pub fn action(text: &str) -> Result<String, String> {
    if credstrap_core::model::policy::entry::is_action(text) {
        Ok(text.into())
    } else {
        Err("expected an action such as s3:GetObject".into())
    }
}
