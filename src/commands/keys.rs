//! `keys list`, `add`, `remove` and `revoke`.

use crate::driver::{self, Job, observe};
use credstrap_core::model::error::Result;
use credstrap_core::planner::keys::Published;
use credstrap_core::procedure::keys::KeyEdit;
use credstrap_core::procedure::revocation::{RevocationArgs, Revoke};
use credstrap_core::report::keys::{KeyEntry, RevocationEntry};
use credstrap_core::report::outcome::{KeysView, Report};

pub async fn list(job: Job) -> Result<()> {
    let mut job = job.with_local_key();
    let inventory = observe::in_any_region(&mut job).await?.inventory;
    let published = Published::of(&job.wanted, &inventory)?;
    job.journal.outcome().stack.issuer = published.issuer().ok();
    job.journal.report(Report::Keys {
        keys: KeyEntry::all(&published, &job.wanted.local_key),
        revocation: RevocationEntry::of(&inventory.located(), &job.wanted.spec.access()),
        view: KeysView::Described,
    });
    Ok(())
}

pub async fn edit(job: Job, edit: KeyEdit) -> Result<()> {
    let store = job.read_state()?;
    driver::run(job.with_local_key(), store, edit).await
}

pub async fn revoke(job: Job, args: RevocationArgs) -> Result<()> {
    let journal = job.journal.clone();
    let store = job.read_state()?;
    let result = driver::run(job.with_local_key(), store, Revoke::new(args)).await;
    let mut outcome = journal.outcome();
    if let (Err(error), Report::Revocation { .. }) = (&result, &outcome.report) {
        outcome.left = error.problems().iter().map(ToString::to_string).collect();
    }
    result
}
