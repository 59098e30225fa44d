//! Another run may be under way, on another machine. These steps keep the end one that the runs which
//! succeeded would leave, had they run one after the other.

use std::time::Duration;

use futures::try_join;

use super::converge::Prepared;
use crate::aws::{Aws, Backoff};
use crate::model::change::{Action, Change, Place};
use crate::model::error::{Error, Result, Retry};
use crate::model::join;
use crate::model::names::Issuer;
use crate::resource::{Phase, Step, discovery, distribution, provider, s3};

/// How long a read may take to show this run's own write.
const OWN_WRITE_PATIENCE: Duration = Duration::from_secs(6);

/// Fails with `Retry::Restart` if what the run has written or relied on is no longer as it should be.
pub async fn look_again(prepared: &Prepared) -> Result<()> {
    let Prepared { plan, view, desired, .. } = prepared;
    let wrote_to_aws = |step: &Step| step.is_done() && step.change.writes() && step.change.scope == Place::Aws;
    if !plan.steps().any(wrote_to_aws) {
        return Ok(());
    }
    let mut backoff = Backoff::start();
    let (changed, is_issuer_lost) = loop {
        let memory = view.aws.remembering();
        match try_join!(plan.drifted(&memory, |step| is_watched(prepared, step)), bucket_is_there(prepared, &memory)) {
            Ok((drifted, ())) if drifted.is_empty() => return Ok(()),
            Ok(_) if backoff.again_within(OWN_WRITE_PATIENCE).await => {}
            Ok((drifted, ())) => {
                let changed = Error::overtaken(format!("the {}", join(drifted.iter().map(|change| &change.resource))));
                break (changed, drifted.iter().any(ends_issuer));
            }
            Err(error) if error.retry == Retry::Restart => {
                break (error, bucket_is_there(prepared, &view.aws).await.is_err());
            }
            Err(error) => return Err(error),
        }
    };
    let made_provider = plan.step(provider::LABEL).is_some_and(|it| it.change.action == Action::Create && it.is_done());
    if made_provider && is_issuer_lost {
        // Whoever took the bucket's name next could log in through it.
        provider::removal(desired.provider.need()?).run(&view.aws).await?;
    }
    Err(changed)
}

fn is_watched(Prepared { desired, .. }: &Prepared, step: &Step) -> bool {
    match step.phase() {
        _ if !step.is_done() || step.change.action == Action::Delete => false,
        // A new role meets any rival at its creation, and `delete` takes the issuer along with the roles.
        Phase::Roles => step.change.action == Action::Update || desired.location.is_none() && step.change.writes(),
        Phase::Key | Phase::Manifests => false,
        _ => true,
    }
}

/// Reads of a missing bucket's settings would only wait for it to appear.
async fn bucket_is_there(Prepared { desired, .. }: &Prepared, aws: &Aws) -> Result<()> {
    let Some(folder) = desired.location.as_ref().and_then(|location| location.host.folder()) else { return Ok(()) };
    match s3::list(aws, folder).await {
        Err(error) if error.is("NoSuchBucket") => Err(Error::overtaken("the bucket")),
        _ => Ok(()),
    }
}

fn ends_issuer(change: &Change) -> bool {
    let names_another = change.details.iter().any(|detail| detail.starts_with("- issuer"));
    [discovery::LABEL, distribution::LABEL].contains(&&*change.resource)
        && (change.action == Action::Create || names_another)
}

/// After a restart: the run set out to make `issuer`, and another run's has come into service meanwhile. That one
/// stands, with any access that this run had opened shut again.
pub async fn yield_to_other_issuer(Prepared { plan, view, desired, .. }: &Prepared, issuer: &Issuer) -> Result<()> {
    let Some(other) = desired.issuer().filter(|other| *other != issuer) else { return Ok(()) };
    for phase in [Phase::BucketSettings, Phase::BucketPolicy, Phase::AfterPolicy] {
        plan.run(&view.aws, phase).await?;
    }
    Err(Error::refused(format!("another run has made {other} the issuer, while this one was making {issuer}"))
        .hint("run the same command again to go on with that issuer"))
}
