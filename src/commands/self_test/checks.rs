//! The checks of a self-test. Each fails with what was wrong.

use std::time::Instant;

use super::subject::{self, Subject};
use super::{Finding, measurements};
use crate::commands::{keys, verify};
use crate::driver::throwaway::damage;
use crate::system::key_files::Generator;
use credstrap_core::model::change::Change;
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::join;
use credstrap_core::model::keys::local::SigningKey;
use credstrap_core::model::login::{Expectation, Trial};
use credstrap_core::planner::Goal;
use credstrap_core::procedure::keys::KeyEdit;
use credstrap_core::report::outcome::Report;
use credstrap_core::report::self_test::Exercise;
use credstrap_core::report::verification::Status;

pub async fn make(exercise: Exercise, subject: &mut Subject) -> Result<Finding> {
    let detail = match exercise {
        Exercise::Create => create(subject).await,
        Exercise::Login => login(subject).await,
        Exercise::Stranger => stranger(subject).await,
        Exercise::Rerun => rerun(subject).await,
        Exercise::RerunWithoutState => rerun_without_state(subject).await,
        Exercise::Repair => repair(subject).await,
        Exercise::SecondKey => second_key(subject).await,
        Exercise::KeyRemoval => key_removal(subject).await,
        Exercise::KeyCache => measurements::key_cache(subject).await,
        Exercise::IamDelay => measurements::iam_delay(subject).await,
        Exercise::Verify => verification(subject).await,
        Exercise::NameReuse => return measurements::name_reuse(subject).await,
        Exercise::Delete => delete(subject).await,
    };
    detail.map(Finding::Passed)
}

/// For behaviour that credstrap's model of AWS does not foresee.
pub fn surprise(problem: String) -> Error {
    Error::new(Kind::Check, problem)
        .hint("run the self-test with --report FILE, and send that file to credstrap's maintainers")
}

fn titles(changes: &[Change]) -> String {
    join(changes.iter().map(|change| &change.resource))
}

async fn create(subject: &mut Subject) -> Result<String> {
    let made = subject.create().await?;
    Ok(format!(
        "made {} resources, and the issuer {}",
        made.len(),
        subject.issuer()?
    ))
}

async fn login(subject: &Subject) -> Result<String> {
    subject
        .log_in(&subject.key, Expectation::Acceptance)
        .await?;
    Ok("STS accepts the role's service account".into())
}

async fn stranger(subject: &Subject) -> Result<String> {
    let tried = subject.login_of("stranger", 0)?.signed(
        &subject.key,
        &subject.issuer()?,
        Expectation::AnyAnswer,
    );
    match subject.trial(&tried).await? {
        Trial::Refused {
            by_the_role: true, ..
        } => Ok("the role refuses another service account".into()),
        Trial::Refused { text, .. } => Err(surprise(format!(
            "STS refuses the token before it asks the role: {text}"
        ))),
        _ => Err(surprise(
            "the role admits a service account that it does not name".into(),
        )),
    }
}

async fn rerun(subject: &mut Subject) -> Result<String> {
    let issuer = subject.issuer()?;
    let written = subject.create().await?;
    if !written.is_empty() {
        return Err(surprise(format!(
            "the rerun wrote to: {}",
            titles(&written)
        )));
    }
    if subject.issuer()? != issuer {
        return Err(surprise(format!(
            "the rerun changed the issuer to {}",
            subject.issuer()?
        )));
    }
    Ok("no write, and the same issuer".into())
}

async fn rerun_without_state(subject: &mut Subject) -> Result<String> {
    subject.job(Goal::Other).await?.lock_state()?.remove()?;
    rerun(subject).await
}

async fn repair(subject: &mut Subject) -> Result<String> {
    damage(&subject.job(Goal::Other).await?).await?;
    let repaired = subject.create().await?;
    if repaired.len() != 2 {
        return Err(surprise(format!(
            "a role and a document were deleted, and the rerun wrote to: {}",
            titles(&repaired)
        )));
    }
    subject
        .log_in(&subject.key, Expectation::Acceptance)
        .await?;
    Ok("a deleted role and a deleted document are back, and the login works".into())
}

async fn second_key(subject: &mut Subject) -> Result<String> {
    let second = Generator::start().finish().await?;
    let mut job = subject.job(Goal::Other).await?;
    job.wanted.key = SigningKey::PublicOnly(vec![second.public.clone()]);
    keys::edit(job, KeyEdit::Add).await?;
    subject
        .log_in(&second, Expectation::AcceptanceOfANewKey)
        .await?;
    subject
        .log_in(&subject.key, Expectation::Acceptance)
        .await?;
    subject.second_key = Some(second);
    Ok("both keys log in".into())
}

async fn key_removal(subject: &mut Subject) -> Result<String> {
    let kid = subject
        .second_key
        .as_ref()
        .ok_or_else(Error::undescribed)?
        .public
        .kid();
    let job = subject.job(Goal::Other).await?;
    let journal = job.journal.clone();
    keys::edit(job, KeyEdit::Remove { kids: vec![kid] }).await?;
    subject.second_key_removed_at = Some(Instant::now());
    let published = match &journal.outcome().report {
        Report::Keys { keys, .. } => Vec::from_iter(keys.iter().map(|key| key.kid.clone())),
        _ => Vec::new(),
    };
    if published != [subject.key.public.kid()] {
        return Err(surprise(format!(
            "these keys are published afterwards: {}",
            join(published)
        )));
    }
    subject
        .log_in(&subject.key, Expectation::Acceptance)
        .await?;
    Ok("only the first key is published, and it logs in".into())
}

async fn verification(subject: &Subject) -> Result<String> {
    let job = subject.job(Goal::Verify).await?;
    let journal = job.journal.clone();
    let result = Box::pin(verify::run(job, None, false)).await;
    let Report::Verification { checks, .. } = std::mem::take(&mut journal.outcome().report) else {
        return Err(result.err().unwrap_or_else(Error::undescribed));
    };
    let with = |status| checks.iter().filter(move |check| check.status == status);
    Error::all(
        with(Status::Failed).map(|check| surprise(format!("{}: {}", check.name, check.detail))),
    )?;
    Ok(format!(
        "{} checks passed, and {} were skipped",
        with(Status::Passed).count(),
        with(Status::Skipped).count()
    ))
}

pub async fn delete(subject: &Subject) -> Result<String> {
    let count = subject::delete(subject.spec.clone(), &subject.aws.journal).await?;
    Ok(format!("deleted {count} resources, and nothing is left"))
}
