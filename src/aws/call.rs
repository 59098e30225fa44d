//! One AWS call, retried for as long as its failure is of a kind that passes.

use std::time::{Duration, Instant};

use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;

use super::error::{AwsError, AwsResult, Class};
use super::{Aws, replies};
use crate::system::calls::InFlight;
use credstrap_core::model::denial::Denial;
use credstrap_core::model::error::Retry;

const THROTTLE_PATIENCE: Duration = Duration::from_secs(300);
/// How long a write may take to be visible everywhere.
pub const PROPAGATION_PATIENCE: Duration = Duration::from_secs(120);
/// How long to wait for something that an earlier step made. It may as well have been deleted
/// since, so after that the run begins again.
pub const LAG_PATIENCE: Duration = Duration::from_secs(20);
const FAULT_PATIENCE: Duration = Duration::from_secs(60);
const SHORT_PATIENCE: Duration = Duration::from_secs(4);

/// Jittered, growing pauses.
pub struct Backoff {
    first_failure: Option<Instant>,
    next: Duration,
}

impl Backoff {
    const LONGEST: Duration = Duration::from_secs(2);

    pub fn start() -> Self {
        Self {
            first_failure: None,
            next: Duration::from_millis(100),
        }
    }

    /// Pauses before another try, or returns false once `patience` has passed since the first
    /// failure.
    pub async fn again_within(&mut self, patience: Duration) -> bool {
        if self
            .first_failure
            .get_or_insert_with(Instant::now)
            .elapsed()
            >= patience
        {
            return false;
        }
        self.pause().await;
        true
    }

    /// For waits that only `--timeout` ends.
    pub async fn pause(&mut self) {
        tokio::time::sleep(self.next.mul_f64(0.7 + 0.3 * fastrand::f64())).await;
        self.next = self.next.mul_f64(1.25).min(Self::LONGEST);
    }
}

#[derive(Clone)]
pub struct Call<'a> {
    aws: &'a Aws,
    action: &'static str,
    subject: String,
    /// Tells apart two reads of one subject.
    variant: String,
    lag_codes: Vec<&'static str>,
    unanswered_patience: Duration,
    /// It passes the rate gate without queueing.
    goes_first: bool,
}

impl Aws {
    /// `action` is the IAM permission that the call needs.
    pub fn call(&self, action: &'static str, subject: impl ToString) -> Call<'_> {
        Call {
            aws: self,
            action,
            subject: subject.to_string(),
            variant: String::new(),
            lag_codes: Vec::new(),
            unanswered_patience: FAULT_PATIENCE,
            goes_first: false,
        }
    }
}

impl Call<'_> {
    /// Also retries this code, which here means that an earlier write is not visible yet.
    pub fn waiting_out(mut self, code: &'static str) -> Self {
        self.lag_codes.push(code);
        self
    }

    pub fn variant(self, variant: &str) -> Self {
        Self {
            variant: variant.into(),
            ..self
        }
    }

    /// Gives up soon on an endpoint that does not answer: it may well be out of reach.
    pub fn impatient(self) -> Self {
        Self {
            unanswered_patience: SHORT_PATIENCE,
            ..self
        }
    }

    /// Makes a read once for all who ask through an [`Aws::remembering`], and anew for anyone else.
    pub async fn once<T: Clone + 'static>(self, read: impl AsyncFnOnce(Self) -> T) -> T {
        match self.aws.memory.as_ref().map(|memory| {
            memory.slot::<T>(&self.aws.account, self.action, &self.subject, &self.variant)
        }) {
            Some(slot) => slot.get_or_init(|| Box::pin(read(self))).await.clone(),
            None => Box::pin(read(self)).await,
        }
    }

    /// What [`Self::once`] has read already.
    pub fn recall<T: Clone + 'static>(&self) -> Option<T> {
        self.aws
            .memory
            .as_ref()?
            .slot::<T>(&self.aws.account, self.action, &self.subject, &self.variant)
            .get()
            .cloned()
    }

    pub async fn send<T, E, F>(self, request: impl Fn() -> F) -> AwsResult<T>
    where
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let gate = super::pool::gate(&self.aws.account, self.action);
        let mut backoff = None;
        loop {
            if let Some(keyring) = &self.aws.clients.keyring {
                keyring.renew(&self.aws.journal).await?;
            }
            let pass = if self.goes_first {
                gate.jump_queue()
            } else {
                gate.enter().await
            };
            let result = Box::pin(self.attempt(request())).await;
            drop(pass);
            let error = match result {
                Ok(output) => {
                    gate.widen();
                    return Ok(output);
                }
                Err(error) => Box::new(error),
            };
            if error.class == Class::Throttled {
                gate.narrow();
            }
            if self.action == self.aws.sent_once && !self.patience_for(&error).is_zero() {
                return Err(Box::new(AwsError {
                    retry: Retry::Reread,
                    ..*error
                }));
            }
            if !backoff
                .get_or_insert_with(Backoff::start)
                .again_within(self.patience_for(&error))
                .await
            {
                let retry = if self.lag_codes.contains(&error.code.as_str()) {
                    Retry::Restart
                } else {
                    Retry::Never
                };
                return Err(Box::new(AwsError { retry, ..*error }));
            }
        }
    }

    /// Sends the request once, and logs that.
    async fn attempt<T, E>(
        &self,
        request: impl Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    ) -> Result<T, AwsError>
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let in_flight = InFlight::begin(self.action, &self.subject, Some(&self.aws.region));
        let (result, mut reply) = replies::observed(request).await;
        let result = result.map_err(|error| AwsError::new(self.action, &self.subject, &error));
        match &result {
            Ok(_) => in_flight.end(reply, "ok"),
            Err(error) => {
                reply.code = Some(error.code.clone());
                reply.denial = error.is_denied().then(|| {
                    (
                        Denial::in_message(&error.message),
                        error.permission().into(),
                    )
                });
                in_flight.end(reply, &error.reason());
            }
        }
        result
    }

    /// Every page of a listing. `unpack` gives a page's items, and the marker of the next page if
    /// there is one.
    pub async fn pages<Page, Item, Marker: Clone, E, F>(
        self,
        request: impl Fn(Option<Marker>) -> F,
        unpack: impl Fn(Page) -> (Vec<Item>, Option<Marker>),
    ) -> AwsResult<Vec<Item>>
    where
        F: Future<Output = Result<Page, SdkError<E, HttpResponse>>>,
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let mut all = Vec::new();
        let mut marker = None;
        loop {
            // Each page waits for the one before it, so queueing anew for each would add up.
            let call = Self {
                goes_first: marker.is_some(),
                ..self.clone()
            };
            let (items, next) = unpack(call.send(|| request(marker.clone())).await?);
            all.extend(items);
            marker = next;
            if marker.is_none() {
                return Ok(all);
            }
        }
    }

    fn patience_for(&self, error: &AwsError) -> Duration {
        match error.class {
            Class::Throttled => THROTTLE_PATIENCE,
            _ if self.lag_codes.contains(&error.code.as_str()) => LAG_PATIENCE,
            Class::Passing => FAULT_PATIENCE,
            Class::Unanswered => self.unanswered_patience,
            // The refusal has told the time, so the next signature is right.
            Class::Clock => SHORT_PATIENCE,
            Class::Credentials | Class::Denied | Class::Final => Duration::ZERO,
        }
    }
}
