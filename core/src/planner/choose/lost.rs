//! An issuer whose distribution is gone, and the way on from there.

use crate::model::error::Result;
use crate::model::host::{Located, Side};
use crate::model::names::Issuer;
use crate::model::refusal::Refusal;

/// What to do about a lost issuer.
pub enum WayOut {
    /// `migrate-issuer`, with these flags.
    Migrate(&'static str),
    /// `recover`. Without the cluster, a migration can still move the documents, if they are left.
    Recover { has_documents: bool },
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
            None => WayOut::Recover {
                has_documents: self.host_of(lost).is_some()
                    || self.doubts().unread_documents().is_some(),
            },
        }
    }

    pub fn check_is_not_lost(&self, issuer: &Issuer) -> Result<()> {
        if !self.is_lost(issuer) {
            return Ok(());
        }
        let problem = format!(
            "the distribution that served {issuer} is gone, \
             and a new CloudFront domain would be another issuer"
        );
        Err(Refusal::IssuerLost
            .because(problem)
            .hint(match self.way_out(issuer) {
                WayOut::Migrate(flags) => {
                    format!("move to another issuer, with `credstrap migrate-issuer{flags}`")
                }
                WayOut::Recover {
                    has_documents: true,
                } => "run `credstrap recover --kubeconfig`. Without the cluster, \
                    `credstrap migrate-issuer --create-private-s3-bucket` makes a successor \
                    too"
                .into(),
                WayOut::Recover {
                    has_documents: false,
                } => {
                    "run `credstrap recover --kubeconfig`, which takes the keys from the cluster. \
                     If there is no cluster any more, `credstrap delete` the stack"
                        .into()
                }
            }))
    }
}
