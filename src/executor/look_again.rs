//! Another run may be under way, on another machine. A second look keeps the end one that the runs
//! which succeeded would leave, had they run one after the other.

use std::time::Duration;

use futures::try_join;

use super::write::remove_latecomer;
use super::{Progress, Run};
use crate::aws::{Aws, Backoff};
use crate::resource::s3;
use credstrap_core::model::change::{Action, Place};
use credstrap_core::model::documents::{self, DISCOVERY};
use credstrap_core::model::error::{Error, Result, Retry};
use credstrap_core::model::inventory::Inventory;
use credstrap_core::model::join;
use credstrap_core::model::names::ProviderArn;
use credstrap_core::planner::resource::{Resource, Resources};
use credstrap_core::planner::{self, Phase, Removal, Step, Watch};

/// How long a read may take to show this run's own write.
const OWN_WRITE_PATIENCE: Duration = Duration::from_secs(6);

/// How the stack differs from what the run has written or relied on.
struct Drift {
    error: Error,
    /// The issuer is gone, or has become another.
    ends_issuer: bool,
    /// It may be this run's own write, which reads do not show yet.
    may_pass: bool,
}

impl Run<'_> {
    /// Fails with `Retry::Restart` if anything is no longer as it should be.
    pub(super) async fn look_again(&self, watch: &Watch) -> Result<()> {
        let wrote_to_aws = |it: &Progress<'_>| {
            it.is_done() && it.step.change.writes() && it.step.change.scope == Place::Aws
        };
        if !self.progress.iter().any(wrote_to_aws) {
            return Ok(());
        }
        let mut backoff = Backoff::start();
        while let Some(drift) = self.drift(watch).await? {
            if drift.may_pass && backoff.again_within(OWN_WRITE_PATIENCE).await {
                continue;
            }
            // Whoever took the bucket's name next could log in through it.
            if let Some(arn) = self.new_provider().filter(|_| drift.ends_issuer) {
                remove_latecomer(self.aws, Removal::Provider(arn)).await?;
            }
            return Err(drift.error);
        }
        Ok(())
    }

    async fn drift(&self, watch: &Watch) -> Result<Option<Drift>> {
        let memory = self.aws.remembering();
        let watched = self
            .progress
            .iter()
            .filter(|progress| is_watched(progress, watch));
        let watched = Resources(
            watched
                .map(|it| it.step.listed.filled(&self.generated.borrow()))
                .collect(),
        );
        let reader = self.fresh_reader(&memory);
        match try_join!(
            reader.resources(&watched, self.cluster),
            check_bucket_is_there(&memory, watch)
        ) {
            Ok(_) => {}
            Err(error) if error.retry == Retry::Restart => {
                let ends_issuer = check_bucket_is_there(self.aws, watch).await.is_err();
                return Ok(Some(Drift {
                    error,
                    ends_issuer,
                    may_pass: false,
                }));
            }
            Err(error) => return Err(error),
        }
        let inventory = reader.finish();
        let mut steps = planner::compare(watched, &inventory);
        steps.retain(|Step { diff, .. }| {
            !diff.faults.is_empty() || diff.unreadable.is_empty() && !diff.writes.is_empty()
        });
        Ok((!steps.is_empty()).then(|| Drift {
            error: Error::overtaken(format!(
                "the {}",
                join(steps.iter().map(|step| &step.change.resource))
            )),
            ends_issuer: steps.iter().any(|step| ends_issuer(step, &inventory)),
            may_pass: true,
        }))
    }

    /// The one that this run has made.
    fn new_provider(&self) -> Option<ProviderArn> {
        let mut made = self
            .progress
            .iter()
            .filter(|it| it.step.creates() && it.is_done());
        made.find_map(|it| match it.step.listed.main()? {
            Resource::Provider(provider) => {
                provider.arn.clone().or(self.generated.borrow().provider())
            }
            _ => None,
        })
    }
}

fn is_watched(progress: &Progress<'_>, watch: &Watch) -> bool {
    let step = progress.step;
    let action = progress.step.change.action;
    match step.resource().phase() {
        _ if !progress.is_done() || !step.is_shown() || action == Action::Delete => false,
        // S3 can take minutes to show a new lifecycle, and no login depends on one.
        _ if matches!(step.resource(), Resource::Lifecycle(_)) => false,
        Phase::Roles => action == Action::Update || watch.new_roles && step.change.writes(),
        _ => step.change.scope == Place::Aws,
    }
}

/// Reads of a missing bucket's settings would only wait for it to appear.
async fn check_bucket_is_there(aws: &Aws, watch: &Watch) -> Result<()> {
    let Some(folder) = &watch.folder else {
        return Ok(());
    };
    match s3::list(aws, folder).await {
        Err(error) if error.is("NoSuchBucket") => Err(Error::overtaken("the bucket")),
        _ => Ok(()),
    }
}

fn ends_issuer(step: &Step, inventory: &Inventory) -> bool {
    match step.listed.main() {
        Some(Resource::Distribution(_)) => step.creates(),
        Some(Resource::Discovery(discovery)) => {
            let named = documents::issuer_named_by(
                inventory.document(&discovery.documents.folder, DISCOVERY),
            );
            step.creates() || named.is_some_and(|named| named.to_string() != discovery.issuer())
        }
        _ => false,
    }
}
