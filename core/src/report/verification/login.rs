//! The last link: a login with each token at hand.

use std::collections::BTreeSet;

use super::{GivenToken, Tokens, Verdict, Verification, Verifier, failed, passed, skipped};
use crate::model::error::Error;
use crate::model::inventory::RoleSummary;
use crate::model::keys::PrivateKey;
use crate::model::login::{Claims, Expectation, LoginTry, Proof, TokenSource, Trial};
use crate::model::names::{AUDIENCES, Issuer};
use crate::model::policy::trust;
use crate::model::{Fact, join};
use crate::planner::{Assigned, Desired};

impl Verifier<'_> {
    /// The logins that would prove a role, or why there is none.
    pub(super) fn logins_to(
        &self,
        role: &RoleSummary,
        assigned: &Assigned,
        signer: Option<&PrivateKey>,
    ) -> Result<Vec<LoginTry>, Verdict> {
        let providers = self.desired.providers();
        let audience = self.desired.audience_of(assigned);
        let mut tokens = Vec::new();
        match (self.tokens, signer) {
            (Tokens::File(token), _) if self.admits(role, token) => {
                tokens.push(TokenSource::Given(token.subject.clone()))
            }
            (Tokens::File(_), _) => return Err(skipped("the token is another service account's")),
            (Tokens::Cluster, _) => {
                let of = |subject: &String| TokenSource::Cluster {
                    subject: subject.clone(),
                    audience: audience.into(),
                    issuer: None,
                };
                tokens.extend(assigned.subjects().iter().map(of));
            }
            (Tokens::Signed(_), Some(key)) => {
                for provider in providers.iter().filter(|it| role.trusts(it)) {
                    for subject in assigned.subjects() {
                        let claims = Claims {
                            issuer: provider.issuer.clone(),
                            subject: subject.clone(),
                            audience: audience.into(),
                            kid: None,
                        };
                        tokens.push(TokenSource::Signed(key.clone(), claims));
                    }
                }
            }
            (Tokens::Signed(_), None) => {
                return Err(skipped(
                    "needs the private key, --token-file or --kubeconfig",
                ));
            }
        }
        let expects = Expectation::of(role, &providers);
        Ok(tokens
            .into_iter()
            .map(|token| LoginTry {
                role: role.arn.clone(),
                token,
                expects,
            })
            .collect())
    }

    /// By its subject and audiences. Its issuer has a check of its own.
    pub(super) fn admits(&self, role: &RoleSummary, token: &GivenToken) -> bool {
        let audiences = || token.audiences.iter().map(String::as_str).chain(AUDIENCES);
        let providers = self.desired.providers();
        providers.iter().any(|it| {
            audiences().any(|audience| trust::admits(&role.trust, it, &token.subject, audience))
        })
    }
}

impl Verification {
    pub fn logins_to_try(&self) -> Vec<LoginTry> {
        self.untried.values().flatten().cloned().collect()
    }

    /// The second round: the result of each of [`Self::logins_to_try`].
    pub fn add_trials(&mut self, desired: &Desired, trials: &[Fact<Trial>]) {
        let mut trials = trials.iter();
        for (index, tries) in std::mem::take(&mut self.untried) {
            let results: Vec<_> = tries.iter().zip(trials.by_ref()).collect();
            let Verdict(status, detail) = verdict_of(&results, desired.issuer());
            self.checks[index].status = status;
            self.checks[index].detail = detail;
        }
    }
}

fn verdict_of(results: &[(&LoginTry, &Fact<Trial>)], issuer: Option<&Issuer>) -> Verdict {
    let tried = results.iter().filter(|(_, trial)| trial.is_present());
    let subjects: BTreeSet<_> = tried.map(|(tried, _)| tried.token.subject()).collect();
    match Proof::of(results.iter().copied()) {
        Proof::Accepted => passed(format!("STS accepts {}", join(subjects))),
        Proof::NoToken => skipped("none of its service accounts exists"),
        Proof::ShutOut => skipped(
            "STS accepts the token, but a condition in the trust policy keeps this host out",
        ),
        Proof::Refused(rejection) => failed(
            &rejection.words,
            &issuer.map(|it| rejection.remedy(it)).unwrap_or_default(),
        ),
        Proof::NotMade(read) => Error::from(read).into(),
    }
}
