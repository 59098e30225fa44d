//! An issuer whose distribution is gone, and the way on from there.

use crate::model::error::Result;
use crate::model::host::{Located, Side};
use crate::model::names::Issuer;
use crate::model::refusal::Refusal;

/// What to do about a lost issuer.
pub enum WayOut {
    /// `migrate-issuer`, with these flags.
    Migrate(&'static str),
    /// Its keys are gone too, so there is nothing to move: its provider has to go, and then
    /// `create-all` runs.
    StartAfresh,
}

impl Located<'_> {
    pub fn is_lost_side(&self, side: &Side) -> bool {
        side.is_registered
            && side
                .location
                .issuer
                .as_ref()
                .is_some_and(|issuer| self.is_lost(issuer))
    }

    pub fn way_out(&self, lost: &Issuer) -> WayOut {
        match &self.migration {
            Some(migration) if migration.new.location.issuer.as_ref() == Some(lost) => {
                WayOut::Migrate(" --abort")
            }
            Some(migration) if migration.new.is_registered => WayOut::Migrate(" --finish"),
            Some(_) => WayOut::Migrate(""),
            None if self.host_of(lost).is_some() || self.unread_documents().is_some() => {
                WayOut::Migrate(" --create-private-s3-bucket")
            }
            None => WayOut::StartAfresh,
        }
    }

    pub fn check_is_not_lost(&self, issuer: &Issuer) -> Result<()> {
        if !self.is_lost(issuer) {
            return Ok(());
        }
        let problem = format!(
            "the distribution that served {issuer} is gone, and a new CloudFront domain would be another issuer"
        );
        Err(Refusal::IssuerLost.because(problem).hint(match self.way_out(issuer) {
            WayOut::Migrate(flags) => format!("move to another issuer, with `credstrap migrate-issuer{flags}`"),
            WayOut::StartAfresh => format!(
                "its documents are gone too, so there is nothing for migrate-issuer to move: have the identity \
                 provider {} removed, run create-all with the cluster's key, and point the cluster at the new issuer",
                self.inventory.provider_arn(issuer)
            ),
        }))
    }
}
