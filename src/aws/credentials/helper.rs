//! A profile's `credential_process`. The SDK would swallow what it asks the person at the terminal.

use std::process::Stdio;
use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_smithy_types::DateTime;
use aws_smithy_types::date_time::Format;
use serde::Deserialize;
use tokio::process::Command;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<String>,
}

/// An error says what became of the helper. It never quotes the command or its output, which may
/// hold secrets.
pub async fn run(command: &str) -> Result<Credentials, String> {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", command])
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    let ended = async { shell.spawn()?.wait_with_output().await };
    let output = ended
        .await
        .map_err(|cause| format!("cannot be started: {cause}"))?;
    if !output.status.success() {
        return Err(format!("has failed, with {}", output.status));
    }
    credentials_in(&output.stdout)
        .ok_or_else(|| "has printed no credentials in AWS's JSON format".into())
}

fn credentials_in(output: &[u8]) -> Option<Credentials> {
    let answer: Answer = serde_json::from_slice(output).ok()?;
    let expiry = match answer.expiration {
        Some(text) => Some(
            SystemTime::try_from(DateTime::from_str(&text, Format::DateTimeWithOffset).ok()?)
                .ok()?,
        ),
        None => None,
    };
    let session_token = answer.session_token.filter(|token| !token.is_empty());
    Some(Credentials::new(
        answer.access_key_id,
        answer.secret_access_key,
        session_token,
        expiry,
        "credential_process",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiry_may_have_an_offset() {
        let expiry = |time: &str| {
            let answer = serde_json::json!({"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b", "Expiration": time});
            credentials_in(answer.to_string().as_bytes())
                .unwrap()
                .expiry()
                .unwrap()
        };
        assert_eq!(
            expiry("2030-01-01T02:00:00+02:00"),
            expiry("2030-01-01T00:00:00.000Z")
        );
    }
}
