//! `plan`, `create-all` and its three parts.

use std::path::Path;

use futures::future::try_join_all;

use super::desired::{Desired, Parts};
use super::observe::{self, View};
use super::resolve::resolve;
use super::{Goal, Job, apply, hand_over, overlap};
use crate::config::Store;
use crate::model::change::{Change, Place};
use crate::model::error::{Error, Result, Retry};
use crate::model::host::Migration;
use crate::model::keys::PublicKey;
use crate::model::keys::local::{self, SigningKey};
use crate::model::names::Platform;
use crate::resource::{Phase, Plan, Resource, Step, file, role};
use crate::system::Journal;
use crate::system::key_files::{self, Generator};

/// How often a run begins again because the stack changed under it.
const RESTARTS: u32 = 5;

/// Everything that is known before the first write.
pub struct Prepared {
    pub view: View,
    pub desired: Desired,
    pub parts: Parts,
    pub plan: Plan,
    /// In the order of `Desired::own_roles`.
    pub live_roles: Vec<role::Live>,
}

/// Observes, decides, and refuses with every problem at once. It writes nothing.
pub(super) async fn prepare(job: &Job, store: &Store, generator: Option<Generator>) -> Result<Prepared> {
    let view = observe::open(job, store).await.or_else(|error| {
        let recorded = store.recorded().map(|state| state.settings).unwrap_or_default();
        job.check_has_requests(job.spec.applied_to(&recorded).platform()).and(Err(error))
    })?;
    let mut desired = resolve(job, &view.inventory);
    job.check_has_requests(desired.settings.platform())?;
    let mut parts = desired.in_aws(job, &view.inventory);
    if !job.switches.aws_only {
        desired.add_files(job, &view.inventory, &mut parts, generator);
    }
    let plan = Plan::new(&view.memory, &parts.resources).await?;
    plan.approve(std::mem::take(&mut desired.problems), &job.journal)?;
    desired.warnings.iter().for_each(|warning| job.journal.warn(warning));
    let live_roles = try_join_all(desired.own_roles().map(|role| role.observe(&view.memory))).await?;
    Ok(Prepared { view, desired, parts, plan, live_roles })
}

pub async fn plan(job: &Job, checks: bool) -> Result<()> {
    job.journal.expect_changes();
    let Prepared { desired, plan, view, .. } =
        job.journal.stage("Reading AWS", prepare(job, &job.read_state()?, None)).await?;
    job.journal.would(plan.steps().map(|step| step.change.clone()));
    desired.report_roles(job, &view.inventory);
    let mut outcome = job.journal.outcome();
    outcome.set_provider(desired.provider.get());
    outcome.migration = desired.migration.as_ref().map(Migration::entry);

    outcome.settings = Some(desired.settings.as_flags());
    outcome.has_findings = checks && plan.steps().any(Step::is_drift);
    Ok(())
}

pub async fn run(mut job: Job) -> Result<()> {
    let store = job.lock_state()?;
    let had_state = store.recorded().is_some();
    let prepared = until_done(&mut job, &store).await?;
    hand_over::tell(&job, &prepared, had_state);
    Ok(())
}

/// Plans and writes, and begins again if the stack changes meanwhile.
pub(super) async fn until_done(job: &mut Job, store: &Store) -> Result<Prepared> {
    job.journal.expect_changes();
    let owns_issuer = job.given_provider().is_none();
    let needs_key = owns_issuer && job.goal == Goal::Everything && matches!(job.key, SigningKey::NotMade);
    let (mut generator, mut restarts) = ((needs_key && !job.keeps_keys()).then(Generator::start), 0);
    let mut first_issuer = None;
    loop {
        let prepared = job.journal.stage("Reading AWS", prepare(job, store, generator.take())).await?;
        match &first_issuer {
            Some(issuer) if prepared.desired.issuer().is_some() => {
                overlap::yield_to_other_issuer(&prepared, issuer).await?
            }
            _ => first_issuer = prepared.desired.issuer().cloned(),
        }
        match Box::pin(apply::run(job, store, &prepared)).await {
            Err(error) if error.retry == Retry::Restart && restarts < RESTARTS => {
                job.journal.log(format!("Beginning again: {error}"));
                // The key that the first pass made is this run's.
                if let (SigningKey::NotMade, Some(key)) = (&job.key, prepared.parts.private_key.get()) {
                    job.key = SigningKey::Pair(key.clone());
                }
                restarts += 1;
            }
            Err(error) => return Err(error),
            Ok(()) => {
                let mut outcome = job.journal.outcome();
                (outcome.has_tally, outcome.migration) =
                    (true, prepared.desired.migration.as_ref().map(Migration::entry));
                return Ok(prepared);
            }
        }
    }
}

pub async fn key_pair(output: &Path, journal: &Journal) -> Result<()> {
    journal.expect_changes();
    let key = key_files::load(output, None)?;
    if let SigningKey::PublicOnly(_) = key {
        return Err(Error::refused(format!(
            "{} has no private key beside it",
            output.join(local::PUBLIC_FILE).display()
        ))
        .hint("put the private key back; or, for a new pair, move the public key away"));
    }
    let public = complete_key_files(output, &key, Platform::OpenShift, journal).await?;
    journal.note(format!("The signing key {} is in {}", public[0].kid(), output.join(local::PRIVATE_FILE).display()));
    Ok(())
}

/// For the commands that do not talk to AWS.
pub(super) async fn complete_key_files(
    output: &Path,
    key: &SigningKey,
    platform: Platform,
    journal: &Journal,
) -> Result<Vec<PublicKey>> {
    let key = match key {
        SigningKey::PublicOnly(public) => return Ok(public.clone()),
        SigningKey::Pair(private) => private.clone(),
        SigningKey::NotMade | SigningKey::Elsewhere => {
            journal.stage("Signing key", Generator::start().finish()).await?
        }
    };
    let diff = file::key_files_diff(&key_files::missing_files(output, platform), platform, Phase::Key);
    key_files::save(output, &key, platform)?;
    journal.did(Change {
        details: diff.details().cloned().collect(),
        ..Change::new(diff.action(), file::KEY_LABEL).at(Place::File)
    });
    Ok(vec![key.public])
}
