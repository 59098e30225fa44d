//! What `self-test --thorough` measures, because AWS does not document it.

use std::time::{Duration, Instant};

use super::Finding;
use super::checks::{self, surprise};
use super::subject::Subject;
use crate::aws::Backoff;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::login::{Expectation, Trial};
use credstrap_core::planner::throwaway::SERVICE_ACCOUNT;

const KEY_CACHE_PATIENCE: Duration = Duration::from_secs(30 * 60);
const IAM_PATIENCE: Duration = Duration::from_secs(5 * 60);

pub async fn key_cache(subject: &Subject) -> Result<String> {
    let (key, removed_at) = subject
        .second_key
        .as_ref()
        .zip(subject.second_key_removed_at)
        .ok_or_else(Error::undescribed)?;
    let removed = subject.usual_try(key, Expectation::Refusal)?;
    let kept = subject.usual_try(&subject.key, Expectation::AnyAnswer)?;
    let mut backoff = Backoff::start();
    loop {
        let age = removed_at.elapsed();
        // A refusal alone may only mean that STS cannot fetch the keys.
        if subject.trial(&removed).await?.refuses_the_token()
            && subject.trial(&kept).await?.has_found_the_key()
        {
            return Ok(format!(
                "STS refuses the removed key after {} s",
                age.as_secs()
            ));
        }
        if !backoff.again_within(KEY_CACHE_PATIENCE).await {
            return Err(surprise(format!(
                "STS still takes the removed key after {} s",
                age.as_secs()
            )));
        }
    }
}

/// From the run that makes one more role to that role's first login.
pub async fn iam_delay(subject: &mut Subject) -> Result<String> {
    let index = subject.request_count;
    subject.request_count += 1;
    subject.create().await?;
    let made_at = Instant::now();
    let tried = subject.login_of(SERVICE_ACCOUNT, index)?.signed(
        &subject.key,
        &subject.issuer()?,
        Expectation::AnyAnswer,
    );
    let mut backoff = Backoff::start();
    while !matches!(subject.trial(&tried).await?, Trial::Accepted) {
        if !backoff.again_within(IAM_PATIENCE).await {
            return Err(surprise(format!(
                "STS still refuses a new role after {} s",
                made_at.elapsed().as_secs()
            )));
        }
    }
    Ok(format!(
        "a new role reaches STS within {} s",
        made_at.elapsed().as_secs() + 1
    ))
}

/// CloudFront may keep a deleted distribution's caller reference, which is the stack's name.
pub async fn name_reuse(subject: &mut Subject) -> Result<Finding> {
    if !subject.spec.settings.private {
        return Ok(Finding::Skipped(
            "this is in doubt only with --create-private-s3-bucket",
        ));
    }
    checks::delete(subject).await?;
    let again = subject.create().await;
    again.map_err(|error| {
        surprise(format!(
            "a private stack's name cannot be used twice: {error}"
        ))
    })?;
    Ok(Finding::Passed(
        "a deleted private stack can be made again under its name".into(),
    ))
}
