//! From published documents to a registered provider: the waits, and the proof that the issuer
//! serves.

use std::time::Duration;

use super::{Progress, Run, Timing};
use crate::aws::Backoff;
use crate::resource::distribution;
use credstrap_core::model::Message;
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::inventory::{Inventory, LiveDistribution};
use credstrap_core::model::keys::KeyChange;
use credstrap_core::model::names::{Folder, Issuer};
use credstrap_core::model::serving::{Fault, Serving};
use credstrap_core::planner::{DEPLOYMENT, Phase, Registration};

/// How long S3 and CloudFront may go on serving what was there before a write.
const SERVING_PATIENCE: Duration = Duration::from_secs(30);

/// What others publish is seldom only a moment late.
const OTHERS_PATIENCE: Duration = Duration::from_secs(4);

const REGISTRATION: &str = "Identity provider";

impl Run<'_> {
    /// Saves the issuer check its round trip, unless a write or a deployment may change the answer.
    pub fn offer_as_issuer_check(&mut self, served: Option<Inventory>) {
        if self.deploying.borrow().is_empty() && self.progress.iter().all(Progress::is_done) {
            self.served_before = served;
        }
    }

    pub(super) async fn register(&self, registration: &Registration) -> Result<()> {
        let journal = &self.aws.journal;
        let location = &registration.location;
        let new = self.generated().distribution;
        let issuer = location
            .issuer
            .clone()
            .or(new.as_ref().map(|new| new.provider.issuer.clone()));
        let issuer = issuer.ok_or_else(Error::undescribed)?;
        let id = registration
            .distribution
            .clone()
            .or(new.as_ref().map(|new| new.id.clone()));
        if let Some(alias) = location.alias().filter(|_| registration.needs_proof) {
            let live = id
                .as_ref()
                .and_then(|id| self.inventory.cloudfront.distribution(id));
            let target = live
                .map(LiveDistribution::issuer)
                .or(new.map(|new| new.provider.issuer));
            let target = target.ok_or_else(Error::undescribed)?;
            let wait = format!(
                "this run waits until {alias} leads to the distribution. The DNS record for that is"
            );
            journal.warn(
                Message::new(wait).item(format!("{alias}. CNAME {}.", target.without_scheme())),
            );
        }
        if let Some(id) = id.filter(|id| self.deploying.borrow().contains(id)) {
            if self.register_early(registration, &issuer).await? {
                return Ok(());
            }
            self.await_deployment(&id).await?;
        }
        journal
            .stage("Issuer check", self.confirm_serving(registration, &issuer))
            .await?;
        self.writes("Old origin access", &Registration::AFTER_DEPLOYMENT)
            .await?;
        self.writes(REGISTRATION, &[Phase::Provider]).await
    }

    /// For `--no-wait`. Returns whether nothing is left to wait for.
    async fn register_early(&self, registration: &Registration, issuer: &Issuer) -> Result<bool> {
        if !registration.may_skip_the_wait || self.has_writes(&Registration::AFTER_DEPLOYMENT) {
            return Ok(false);
        }
        self.early_writes(REGISTRATION, Phase::Provider).await?;
        if self.has_writes(&[Phase::Provider]) {
            self.aws.journal.warn(
                "IAM insists on reading the issuer, so this run waits for CloudFront after all",
            );
            return Ok(false);
        }
        self.aws.journal.note(format!(
            "CloudFront is still deploying: {issuer} will serve in a few \
             minutes, and `credstrap verify` will show it"
        ));
        Ok(true)
    }

    pub(super) async fn await_deployment(&self, id: &str) -> Result<()> {
        self.aws
            .journal
            .stage(DEPLOYMENT, distribution::await_deployed(self.aws, id))
            .await?;
        self.deploying.borrow_mut().remove(id);
        Ok(())
    }

    async fn confirm_serving(&self, registration: &Registration, issuer: &Issuer) -> Result<()> {
        let Registration {
            location,
            needs_proof,
            is_internal,
            ..
        } = registration;
        let through = location.host.folder().filter(|_| *is_internal);
        if *is_internal && through.is_none() {
            return Ok(());
        }
        let mut keys = registration.keys.clone();
        keys.fill(self.generated.borrow().key.as_ref());
        if self.was_seen_serving(issuer, &keys) {
            return Ok(());
        }
        let patience = if location.host.is_own() {
            SERVING_PATIENCE
        } else {
            OTHERS_PATIENCE
        };
        let mut backoff = Backoff::start();
        loop {
            let served = self.serving(issuer, through).await?;
            let fault = match served.both().map(|served| keys.unmet_by(&served)) {
                Ok(None) => return Ok(()),
                Ok(Some(difference)) => Fault::Wrong(format!("{issuer}/keys.json {difference}")),
                Err(Fault::NoRoute(reason)) if !needs_proof => {
                    self.aws.journal.warn(format!(
                        "{reason}; the documents are not checked as STS will see them"
                    ));
                    return Ok(());
                }
                Err(fault) => fault,
            };
            if matches!(fault, Fault::Forbidden(_)) {
                self.put_unreadable_settings().await?;
            }
            if *needs_proof && location.alias().is_some() {
                backoff.pause().await;
            } else if !backoff.again_within(patience).await {
                self.look_again(&registration.watch).await?;
                return Err(registration.not_serving(fault));
            }
        }
    }

    /// An early answer counts only if it was right. Any other is asked for again.
    fn was_seen_serving(&self, issuer: &Issuer, keys: &KeyChange) -> bool {
        self.served_before
            .as_ref()
            .and_then(|served| Serving::of(served, issuer, None).ok()?.both().ok())
            .is_some_and(|served| keys.unmet_by(&served).is_none())
    }

    async fn serving(&self, issuer: &Issuer, through: Option<&Folder>) -> Result<Serving> {
        let reader = self.fresh_reader(self.aws);
        reader.documents_as_served(issuer, through).await?;
        Serving::of(&reader.finish(), issuer, through)
    }

    /// One by one, since the block has to allow the policy.
    async fn put_unreadable_settings(&self) -> Result<()> {
        for step in self
            .progress
            .iter()
            .filter(|step| step.is_due(Phase::IfForbidden))
        {
            Box::pin(self.run_step(step, Phase::IfForbidden, Timing::Due)).await?;
        }
        Ok(())
    }

    pub(super) async fn probe_folder(&self, issuer: &Issuer, folder: &Folder) -> Result<()> {
        let below = Issuer::at(format!("{}/{}", issuer.without_scheme(), folder.path));
        let Err(Fault::Forbidden(why) | Fault::Wrong(why)) = self.serving(&below, None).await?.keys
        else {
            return Ok(());
        };
        Err(Error::new(
            Kind::Check,
            format!("the distribution cannot serve {folder}: {why}"),
        )
        .hint(
            "look for a Deny in the bucket policy, or SSE-KMS on the \
             bucket; then run the same command again",
        ))
    }
}
