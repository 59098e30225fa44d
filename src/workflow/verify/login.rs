//! The last link: a real AssumeRoleWithWebIdentity.

use std::time::Duration;

use super::{Tokens, Verdict, Verifier, failed, passed, skipped};
use crate::aws::{AwsResult, Backoff};
use crate::base::error::Result;
use crate::base::join;
use crate::base::keys::PrivateKey;
use crate::base::keys::token::Token;
use crate::base::names::{AUDIENCE, ProviderArn, RoleArn};
use crate::base::policy::trust;
use crate::resource::role::Found;

/// A new role, trust or key takes a moment to reach STS.
const PROPAGATION_PATIENCE: Duration = Duration::from_secs(30);

impl Verifier<'_> {
    pub(super) async fn login(
        &self,
        live: &Found,
        provider: &ProviderArn,
        subjects: &[String],
        signer: Option<&PrivateKey>,
    ) -> Result<Verdict> {
        let mut tokens = Vec::new();
        match (self.tokens, signer) {
            (Tokens::File(token), _) if trust::admits(&live.summary.trust, provider, &token.subject) => {
                tokens.push(token.clone())
            }
            (Tokens::File(_), _) => return Ok(skipped("the token is another service account's")),
            (Tokens::Cluster(cluster), _) => {
                for subject in subjects {
                    tokens.extend(cluster.token_for_subject(subject, AUDIENCE).await?);
                }
            }
            (Tokens::Signed, Some(key)) => {
                tokens =
                    subjects.iter().map(|subject| Token::sign(key, &provider.issuer, subject)).collect::<Result<_>>()?
            }
            (Tokens::Signed, None) => return Ok(skipped("needs the private key, --token-file or --kubeconfig")),
        }
        if tokens.is_empty() {
            return Ok(skipped("none of its service accounts exists"));
        }
        let may_shut_us_out = trust::has_other_conditions(&live.summary.trust, provider);
        for token in &tokens {
            if let Err(error) = self.assume(&live.summary.arn, token, may_shut_us_out).await {
                if may_shut_us_out && error.is("AccessDenied") {
                    return Ok(skipped(
                        "STS accepts the token, but a condition in the trust policy keeps this host out",
                    ));
                }
                return Ok(failed(
                    format!("STS refuses {}: {}", token.subject, error.reason()),
                    "check that the issuer is reachable from the internet, and for SCPs",
                ));
            }
        }
        Ok(passed(format!("STS accepts {}", join(tokens.iter().map(|token| &token.subject)))))
    }

    /// The credentials are dropped unread.
    async fn assume(&self, role: &RoleArn, token: &Token, may_be_denied: bool) -> AwsResult<()> {
        let request = || {
            let request =
                self.aws.sts().assume_role_with_web_identity().role_arn(&**role).role_session_name("credstrap-verify");
            request.web_identity_token(token.expose()).duration_seconds(900).send()
        };
        let mut backoff = Backoff::start();
        loop {
            match self.aws.call("sts:AssumeRoleWithWebIdentity", role).send(request).await {
                Err(error) if may_be_denied && error.is("AccessDenied") => return Err(error),
                Err(error)
                    if ["AccessDenied", "InvalidIdentityToken", "IDPCommunicationError"].contains(&&*error.code)
                        && backoff.again_within(PROPAGATION_PATIENCE).await => {}
                other => return other.map(drop),
            }
        }
    }
}
