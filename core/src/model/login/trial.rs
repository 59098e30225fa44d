//! A real login, and what it showed.

use super::Claims;
use crate::model::error::{Error, Kind};
use crate::model::inventory::RoleSummary;
use crate::model::keys::PrivateKey;
use crate::model::names::{Issuer, ProviderArn, RoleArn, ServiceAccount};
use crate::model::policy::trust;
use crate::model::{Fact, FailedRead};

/// Pods that agree in these log in alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AttemptKey {
    pub account: ServiceAccount,
    pub role: RoleArn,
    /// `None` for the API server's own.
    pub audience: Option<String>,
}

pub struct Attempt {
    /// Those of a fresh token, or as far as they are known without one.
    pub claims: Fact<Claims>,
    pub trial: Trial,
    /// Of the actions that were asked about.
    pub denied_actions: Fact<Vec<String>>,
}

impl Attempt {
    /// The claims, if they are known. Without them, the trial alone decides.
    pub fn seen_claims(&self) -> Option<&Claims> {
        let Fact::Present(claims) = &self.claims else {
            return None;
        };
        Some(claims)
    }
}

pub enum Trial {
    Accepted,
    Refused {
        /// STS took the token as genuine, and only the role kept it out.
        by_the_role: bool,
        /// STS's own.
        code: String,
        text: String,
    },
    NotMade(FailedRead),
}

impl Trial {
    /// With any other answer, STS may have taken the signature for genuine.
    pub fn refuses_the_token(&self) -> bool {
        matches!(self, Self::Refused { code, .. } if code == "InvalidIdentityToken")
    }

    /// Whether STS has found the token's key. It has the same words for a kid that it does not know
    /// and for a key set that it cannot fetch.
    pub fn has_found_the_key(&self) -> bool {
        match self {
            Self::Accepted
            | Self::Refused {
                by_the_role: true, ..
            } => true,
            Self::Refused { text, .. } => {
                self.refuses_the_token() && !text.contains("retrieve verification key")
            }
            Self::NotMade(_) => false,
        }
    }

    /// Whether a change that has yet to reach STS could explain this answer.
    pub fn may_yet_be_accepted(&self, expects: Expectation) -> bool {
        match self {
            Self::Refused {
                by_the_role: true, ..
            } => expects != Expectation::AcceptanceOfTheToken,
            Self::Refused { code, .. } => {
                self.refuses_the_token() || code == "IDPCommunicationError"
            }
            Self::Accepted | Self::NotMade(_) => false,
        }
    }
}

/// A real login that a command wants made. Its result is a [`Trial`], which is absent if there is
/// no such token.
#[derive(Clone)]
pub struct LoginTry {
    pub role: RoleArn,
    pub token: TokenSource,
    pub expects: Expectation,
}

#[derive(Clone)]
pub enum TokenSource {
    /// A fresh one from the cluster. With an issuer, only one that carries that issuer counts.
    Cluster {
        subject: String,
        audience: String,
        issuer: Option<Issuer>,
    },
    /// Any service account's, if the cluster still signs with the issuer and the key of these
    /// claims.
    ClusterIfItSigns(Claims),
    Signed(PrivateKey, Claims),
    /// One with a signature that no key has made. STS's refusal shows whether it has found the kid.
    Unsigned(Claims),
    /// The one in `--token-file`, which is for this subject.
    Given(String),
}

impl TokenSource {
    pub fn subject(&self) -> &str {
        match self {
            Self::Cluster { subject, .. } | Self::Given(subject) => subject,
            Self::ClusterIfItSigns(claims) | Self::Signed(_, claims) | Self::Unsigned(claims) => {
                &claims.subject
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expectation {
    /// A refusal is tried again for a while, since a new role or key takes a moment to reach STS.
    Acceptance,
    /// The same, for as long as STS may keep a key set from before the key.
    AcceptanceOfANewKey,
    /// The same as the first, but the trust policy has a condition that may keep this host out.
    AcceptanceOfTheToken,
    /// Nothing but STS's first answer.
    AnyAnswer,
    /// That STS no longer knows the key. It is asked several times, since each of its hosts may
    /// have a cache of its own.
    Refusal,
}

/// What the logins to one role have shown.
pub enum Proof {
    Accepted,
    /// STS took the token, and a condition in the trust policy may be what keeps this host out.
    ShutOut,
    NoToken,
    Refused(Rejection),
    NotMade(FailedRead),
}

/// STS's refusal of a login that the role's trust admits.
pub struct Rejection {
    pub words: String,
    by_the_role: bool,
}

impl Rejection {
    /// Where to look for the cause. STS itself names none.
    pub fn remedy(&self, issuer: &Issuer) -> String {
        if self.by_the_role {
            return format!(
                "the role's trust admits this login, so look for a resource control policy (RCP) of \
                 your organisation that lists the trusted issuers, and have {} added to it",
                issuer.without_scheme()
            );
        }
        format!(
            "check that {issuer} can be read from the internet, and allow STS some minutes to forget \
             an older key set"
        )
    }

    /// `then` follows the remedy.
    pub fn error(&self, role: &RoleArn, issuer: &Issuer, then: &str) -> Error {
        let problem = format!(
            "a login to the role {} through {issuer} fails: {}",
            role.name(),
            self.words
        );
        Error::new(Kind::Check, problem).hint(format!("{}. {then}", self.remedy(issuer)))
    }
}

impl Expectation {
    /// For a login to this role through any of these providers.
    pub fn of(role: &RoleSummary, providers: &[ProviderArn]) -> Self {
        match providers
            .iter()
            .any(|provider| trust::has_other_conditions(&role.trust, provider))
        {
            true => Self::AcceptanceOfTheToken,
            false => Self::Acceptance,
        }
    }
}

impl Proof {
    /// The first trial that was not accepted decides.
    pub fn of<'a>(trials: impl IntoIterator<Item = (&'a LoginTry, &'a Fact<Trial>)>) -> Self {
        let mut proof = Self::NoToken;
        for (tried, trial) in trials {
            match trial {
                Fact::Absent => {}
                Fact::Present(Trial::Accepted) => proof = Self::Accepted,
                Fact::Present(Trial::Refused {
                    by_the_role: true, ..
                }) if tried.expects == Expectation::AcceptanceOfTheToken => {
                    return Self::ShutOut;
                }
                Fact::Present(Trial::Refused {
                    text, by_the_role, ..
                }) => {
                    let words = format!("STS refuses {}: {text}", tried.token.subject());
                    return Self::Refused(Rejection {
                        words,
                        by_the_role: *by_the_role,
                    });
                }
                Fact::Present(Trial::NotMade(read)) | Fact::Unknown(read) => {
                    return Self::NotMade(read.clone());
                }
            }
        }
        proof
    }
}
