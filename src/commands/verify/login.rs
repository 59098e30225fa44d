//! The last link: a login with each token at hand.

use std::collections::BTreeSet;

use super::{Tokens, Verdict, Verifier, failed, passed, skipped};
use crate::commands::login::{self, Login};
use crate::system::token::Token;
use credstrap_core::model::error::Result;
use credstrap_core::model::inventory::{LiveRole, RoleSummary};
use credstrap_core::model::join;
use credstrap_core::model::keys::PrivateKey;
use credstrap_core::model::names::AUDIENCES;
use credstrap_core::model::policy::trust;
use credstrap_core::planner::Assigned;

impl Verifier<'_> {
    pub(super) async fn login(
        &self,
        live: &LiveRole,
        assigned: &Assigned,
        signer: Option<&PrivateKey>,
    ) -> Result<Verdict> {
        let (role, audience, mut tokens) = (
            &live.summary,
            self.desired.audience_of(assigned),
            Vec::new(),
        );
        match (self.tokens, signer) {
            (Tokens::File(token), _) if self.admits(role, token) => tokens.push(token.clone()),
            (Tokens::File(_), _) => return Ok(skipped("the token is another service account's")),
            (Tokens::Cluster(cluster), _) => {
                for subject in assigned.subjects() {
                    tokens.extend(cluster.token_for_subject(subject, audience).await?);
                }
            }
            (Tokens::Signed, Some(key)) => {
                for provider in self.desired.providers().iter().filter(|it| role.trusts(it)) {
                    for subject in assigned.subjects() {
                        tokens.push(Token::sign(key, &provider.issuer, subject, audience)?);
                    }
                }
            }
            (Tokens::Signed, None) => {
                return Ok(skipped(
                    "needs the private key, --token-file or --kubeconfig",
                ));
            }
        }
        if tokens.is_empty() {
            return Ok(skipped("none of its service accounts exists"));
        }
        Ok(match login::with_each(self.aws, role, &tokens).await {
            Login::Accepted => passed(format!(
                "STS accepts {}",
                join(tokens.iter().map(|it| &it.subject).collect::<BTreeSet<_>>())
            )),
            Login::ShutOut => skipped(
                "STS accepts the token, but a condition in the trust policy keeps this host out",
            ),
            Login::Refused(why) => failed(
                why,
                "check that the issuer is reachable from the internet, and for SCPs",
            ),
        })
    }

    /// By its subject and audiences. Its issuer has a check of its own.
    pub(super) fn admits(&self, role: &RoleSummary, token: &Token) -> bool {
        let audiences = || token.audiences.iter().map(String::as_str).chain(AUDIENCES);
        self.desired.providers().iter().any(|it| {
            audiences().any(|audience| trust::admits(&role.trust, it, &token.subject, audience))
        })
    }
}
