//! Failed calls, sorted into the classes that decide what happens next.

use std::fmt;

use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;

use super::credentials::ASSUME_ROLE;
use credstrap_core::model::error::{Error, Kind, Result, Retry, causes, root_cause};
use credstrap_core::model::{Fact, FailedRead};

pub type AwsResult<T> = Result<T, Box<AwsError>>;

const BAD_CREDENTIALS: &str = "ExpiredToken ExpiredTokenException InvalidClientTokenId InvalidAccessKeyId InvalidToken \
    SignatureDoesNotMatch InvalidSignatureException UnrecognizedClientException TokenRefreshRequired";
const THROTTLED: &str =
    "Throttling ThrottlingException SlowDown RequestLimitExceeded TooManyRequestsException";
const PASSING: &str =
    "OperationAborted ConcurrentModification RequestTimeout EntityTemporarilyUnmodifiable";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Credentials,
    /// The request was signed with a time that is too far from AWS's.
    Clock,
    Denied,
    Throttled,
    /// 5xx, and conflicts that end by themselves.
    Passing,
    /// No reply: the call may or may not have taken effect.
    Unanswered,
    Final,
}

#[derive(Clone, Debug)]
pub struct AwsError {
    /// The IAM action, which is not always the operation's name.
    pub action: &'static str,
    pub subject: String,
    pub code: String,
    pub message: String,
    pub bucket_region: Option<String>,
    pub(super) class: Class,
    pub(super) retry: Retry,
}

impl AwsError {
    pub(super) fn new<E>(
        action: &'static str,
        subject: &str,
        error: &SdkError<E, HttpResponse>,
    ) -> Self
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let response = error.raw_response();
        let status = response.map_or(0, |response| response.status().as_u16());
        let mut code = error.code().unwrap_or_default().to_string();
        let mut message = error
            .message()
            .map_or_else(|| root_cause(error), String::from);
        let is_in = |codes: &str| codes.split(' ').any(|known| known == code);
        let class = if is_about_the_clock(&code, &message) {
            Class::Clock
        } else if is_in(BAD_CREDENTIALS) && action != "sts:AssumeRoleWithWebIdentity" {
            Class::Credentials
        } else if is_in(THROTTLED) || status == 429 {
            Class::Throttled
        } else if status == 403 || code.starts_with("AccessDenied") {
            Class::Denied
        } else if is_in(PASSING) || status >= 500 && status != 501 {
            Class::Passing
        } else if is_unanswered(error, status) {
            Class::Unanswered
        } else {
            Class::Final
        };
        if code.is_empty() && status >= 300 {
            code = format!("HTTP {status}");
            message = String::new();
        }
        let bucket_region = response
            .and_then(|response| response.headers().get("x-amz-bucket-region"))
            .map(String::from);
        Self {
            action,
            subject: subject.into(),
            code,
            message,
            bucket_region,
            class,
            retry: Retry::Never,
        }
    }

    /// For a source of credentials that gave none.
    pub(super) fn no_credentials(message: String) -> Box<Self> {
        let class = if is_about_the_clock("", &message) {
            Class::Clock
        } else {
            Class::Credentials
        };
        Box::new(Self {
            action: "",
            subject: String::new(),
            code: String::new(),
            message,
            bucket_region: None,
            class,
            retry: Retry::Never,
        })
    }

    pub(super) fn of_loading(error: &CredentialsError) -> Box<Self> {
        Self::no_credentials(match (error, std::env::var("AWS_PROFILE")) {
            (CredentialsError::CredentialsNotLoaded(_), Ok(name)) => {
                format!("none found for the profile {name}")
            }
            (CredentialsError::CredentialsNotLoaded(_), Err(_)) => "none found".into(),
            _ => root_cause(error),
        })
    }

    /// A role that cannot be assumed leaves the run without credentials, and denies no single read.
    pub(super) fn of_a_session(mut self: Box<Self>) -> Box<Self> {
        if matches!(self.class, Class::Denied | Class::Final) {
            self.class = Class::Credentials;
        }
        self
    }

    pub(super) fn is_about_the_clock(&self) -> bool {
        self.class == Class::Clock
    }

    pub fn denial(&self) -> FailedRead {
        FailedRead::Denied {
            permission: self.permission().into(),
            message: self.to_string(),
        }
    }

    pub fn failed_read(self: Box<Self>) -> FailedRead {
        if self.is_denied() {
            self.denial()
        } else {
            FailedRead::failed(self.into())
        }
    }

    pub fn is(&self, code: &str) -> bool {
        self.code == code
    }

    pub fn is_denied(&self) -> bool {
        self.class == Class::Denied
    }

    pub fn is_unanswered(&self) -> bool {
        self.class == Class::Unanswered
    }

    /// Whether AWS has judged the request, and would say the same again.
    pub fn is_final(&self) -> bool {
        matches!(self.class, Class::Denied | Class::Final)
            && !self.code.is_empty()
            && !self.code.starts_with("HTTP ")
    }

    /// The thing asked for does not exist. A missing bucket says nothing about its tags or policy.
    pub fn is_absent(&self) -> bool {
        self.code.starts_with("NoSuch") && !self.is("NoSuchBucket")
            || self.code.ends_with("NotFoundException")
    }

    /// The permission that AWS says is missing: one call can need several.
    pub fn permission(&self) -> &str {
        let named = self
            .message
            .split_once("to perform: ")
            .and_then(|(_, rest)| rest.split_whitespace().next());
        named.map_or(self.action, |permission| {
            permission.trim_end_matches([':', '.', ','])
        })
    }

    /// Code and message.
    pub fn reason(&self) -> String {
        let message = if self.message == self.code {
            ""
        } else {
            &self.message
        };
        [self.code.as_str(), message]
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(": ")
    }
}

/// Only S3 has a code of its own for that. The others call it a wrong signature.
fn is_about_the_clock(code: &str, message: &str) -> bool {
    code == "RequestTimeTooSkewed"
        || message.contains("Signature expired")
        || message.contains("not yet current")
}

/// A failure to build the request, such as an endpoint that cannot be resolved, would only recur.
fn is_unanswered<E>(error: &SdkError<E, HttpResponse>, status: u16) -> bool {
    match error {
        SdkError::DispatchFailure(failure) => failure
            .as_connector_error()
            .is_some_and(|cause| cause.is_io() || cause.is_timeout() || !is_setup_fault(cause)),
        SdkError::TimeoutError(_) | SdkError::ResponseError(_) => true,
        _ => (200..300).contains(&status),
    }
}

fn is_setup_fault(error: &(dyn std::error::Error + 'static)) -> bool {
    causes(error).any(|cause| cause.to_string().to_lowercase().contains("endpoint"))
}

impl std::error::Error for AwsError {}

impl fmt::Display for AwsError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let on = if self.subject.is_empty() { "" } else { " on " };
        let verb = if self.is_denied() {
            "is denied"
        } else {
            "failed"
        };
        write!(
            formatter,
            "{}{on}{} {verb}: {}",
            self.action,
            self.subject,
            self.reason()
        )
    }
}

impl From<Box<AwsError>> for Error {
    fn from(error: Box<AwsError>) -> Self {
        match error.class {
            Class::Credentials if error.action == ASSUME_ROLE && error.is("AccessDenied") => {
                Self::new(
                    Kind::Credentials,
                    format!(
                        "cannot assume the role {}: {}",
                        error.subject,
                        error.reason()
                    ),
                )
                .hint(
                    "check the role's trust policy, and that these credentials may call \
                     sts:AssumeRole; if the role demands an external ID, pass --external-id",
                )
            }
            Class::Credentials if error.action == ASSUME_ROLE => Self::new(
                Kind::Credentials,
                format!(
                    "cannot assume the role {}: {}",
                    error.subject,
                    error.reason()
                ),
            )
            .hint("check the credentials that are to assume it"),
            Class::Credentials => Self::new(
                Kind::Credentials,
                format!(
                    "no usable AWS credentials ({}): set AWS_PROFILE or \
                     AWS_ACCESS_KEY_ID, or renew them (`aws sso login` or `aws login`)",
                    error.reason()
                ),
            ),
            Class::Clock => Self::new(
                Kind::Aws,
                format!(
                    "this machine's clock is too far from AWS's: {}",
                    error.reason()
                ),
            )
            .hint("set the clock, then run the same command again"),
            Class::Denied => error.denial().into(),
            Class::Unanswered => Self::new(Kind::Aws, error.to_string())
                .retry(error.retry)
                .hint(
                    "check the network, HTTPS_PROXY, AWS_CA_BUNDLE and \
                     AWS_ENDPOINT_URL, then run the same command again",
                ),
            Class::Throttled | Class::Passing => Self::new(Kind::Aws, error.to_string())
                .hint("run the same command again")
                .retry(error.retry),
            Class::Final => Self::new(Kind::Aws, error.to_string())
                .hint("fix the cause, then run the same command again")
                .retry(error.retry),
        }
    }
}

/// The ways to read a call's result.
pub trait Reply<T> {
    /// Absent is an answer; a denial stays an error.
    fn or_absent(self) -> AwsResult<Option<T>>;
    /// Absent and denied are both answers, and never the same one.
    fn fact(self) -> AwsResult<Fact<T>>;
    /// For a write: these codes mean that the resource is not as it was read.
    fn conflicts_on(self, codes: &[&str]) -> Result<T>;
}

impl<T> Reply<T> for AwsResult<T> {
    fn or_absent(self) -> AwsResult<Option<T>> {
        match self {
            Err(error) if error.is_absent() => Ok(None),
            other => other.map(Some),
        }
    }

    fn conflicts_on(self, codes: &[&str]) -> Result<T> {
        self.map_err(|error| {
            let retry = if codes.contains(&&*error.code) {
                Retry::Reread
            } else {
                error.retry
            };
            Error::from(error).retry(retry)
        })
    }

    fn fact(self) -> AwsResult<Fact<T>> {
        match self.or_absent() {
            Err(error) if error.is_denied() => Ok(Fact::Unknown(error.denial())),
            other => Ok(other?.into()),
        }
    }
}
