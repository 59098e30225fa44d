//! An issuer that does not serve what the run has published: what to say, and what else to try.

use super::{Desired, Registration, Wanted};
use crate::model::error::{Error, Kind};
use crate::model::hints::suggest_private;
use crate::model::host::{DIRECTORY, Host};
use crate::model::inventory::Inventory;
use crate::model::names::{AccessKind, Issuer};
use crate::model::refusal::Refusal;
use crate::model::serving::Fault;

const OTHER_CAUSES: &str = "a Deny in the bucket policy, SSE-KMS on the bucket, \
     a changed distribution or a filtering proxy";

impl Registration {
    /// For a fault that has outlasted the wait.
    pub fn not_serving(&self, fault: Fault) -> Error {
        let (Fault::Forbidden(reason) | Fault::Wrong(reason) | Fault::NoRoute(reason)) = &fault;
        let issuer = Issuer::describe(self.location.issuer.as_ref());
        let remedy = match self.location.host.folder() {
            None => format!(
                "publish the files in {}/ under {issuer}",
                self.output.join(DIRECTORY).display()
            ),
            Some(folder) if !folder.bucket.is_own => {
                format!("have the documents in {folder} served to anyone under {issuer}")
            }
            Some(_) => format!("look for {OTHER_CAUSES}"),
        };
        let error = Error::new(Kind::Check, format!("the issuer does not work: {reason}")).hint(
            format!("{remedy}, then run the same command again (--internal skips this check)"),
        );
        match (&self.location.host, fault) {
            (Host::S3(folder), Fault::Forbidden(_)) if folder.bucket.is_own => {
                suggest_private(error, &folder.bucket)
            }
            (
                Host::CloudFront {
                    access: AccessKind::Identity,
                    ..
                },
                Fault::Forbidden(_),
            ) => error
                .for_reason(Refusal::IdentityShutOut)
                .hint(self.way_to_a_control()),
            _ => error,
        }
    }

    fn way_to_a_control(&self) -> String {
        let command = if self.is_migrating {
            "use --abort, and begin again"
        } else {
            "run the command again"
        };
        format!(
            "a resource control policy (RCP) of your organisation may shut out origin access identities: \
             {command} with --origin-access control, whose policy `credstrap permissions` prints with \
             that flag. Otherwise look for {OTHER_CAUSES}"
        )
    }
}

impl Desired {
    /// Whether a run that has failed so is to go on with an origin access control. No login depends
    /// on an issuer that has no provider yet.
    pub fn falls_back_to_a_control(
        &self,
        failure: &Error,
        wanted: &Wanted,
        inventory: &Inventory,
    ) -> bool {
        let is_new = self
            .issuer()
            .is_none_or(|issuer| inventory.provider(issuer).is_absent());
        failure.reason == Some(Refusal::IdentityShutOut)
            && is_new
            && self.migration.is_none()
            && wanted.spec.settings.origin_access.is_none()
    }
}
