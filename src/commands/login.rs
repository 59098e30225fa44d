//! A real AssumeRoleWithWebIdentity.

use std::time::Duration;

use crate::aws::{Aws, Backoff};
use crate::resource::sts;
use crate::system::token::Token;
use credstrap_core::model::inventory::RoleSummary;
use credstrap_core::model::names::ProviderArn;
use credstrap_core::model::policy::trust;

/// A new role, trust or key takes a moment to reach STS.
const PROPAGATION_PATIENCE: Duration = Duration::from_secs(30);

pub enum Login {
    Accepted,
    /// STS took the token, and a condition in the trust policy may be what keeps this host out.
    ShutOut,
    Refused(String),
}

/// Stops at the first token that is not accepted. The credentials are dropped unread.
pub async fn with_each(aws: &Aws, role: &RoleSummary, tokens: &[Token]) -> Login {
    for token in tokens {
        let is_its = |provider: &&ProviderArn| provider.issuer.to_string() == token.issuer;
        let may_shut_us_out = role
            .providers
            .iter()
            .filter(is_its)
            .any(|it| trust::has_other_conditions(&role.trust, it));

        let mut backoff = Backoff::start();
        while let Err(error) = sts::log_in(aws, &role.arn, token).await {
            if may_shut_us_out && error.is("AccessDenied") {
                return Login::ShutOut;
            }
            let may_pass = [
                "AccessDenied",
                "InvalidIdentityToken",
                "IDPCommunicationError",
            ]
            .contains(&&*error.code);
            if !may_pass || !backoff.again_within(PROPAGATION_PATIENCE).await {
                return Login::Refused(format!(
                    "STS refuses {} from {}: {}",
                    token.subject,
                    token.issuer,
                    error.reason()
                ));
            }
        }
    }
    Login::Accepted
}
