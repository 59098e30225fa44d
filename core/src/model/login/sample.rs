//! One real login that stands for all of an issuer's. Only a login shows what an organisation's
//! policies allow.

use serde::{Deserialize, Serialize};

use super::{Claims, Expectation, LoginTry, TokenSource};
use crate::model::keys::PrivateKey;
use crate::model::names::{Issuer, ProviderArn, RoleArn};
use crate::model::policy::{Policy, trust};

/// A service account, and a role that admits it from any host.
#[derive(Clone)]
pub struct SampleLogin {
    pub role: RoleArn,
    pub subject: String,
    pub audience: String,
}

/// A login that has worked. It is stored in state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProvedLogin {
    pub issuer: Issuer,
    pub kid: String,
    pub role: RoleArn,
    /// Unix time.
    pub time: i64,
}

impl SampleLogin {
    /// `None` if the trust admits no one by name, or has a condition that may keep this host out.
    pub fn to(
        role: &RoleArn,
        trust: &Policy,
        provider: &ProviderArn,
        audiences: &[impl AsRef<str>],
    ) -> Option<Self> {
        if trust::has_other_conditions(trust, provider) {
            return None;
        }
        trust::subjects(trust, provider)
            .into_iter()
            .find_map(|subject| {
                let mut audiences = audiences.iter().map(AsRef::as_ref);
                let audience = audiences.find(|it| trust::admits(trust, provider, &subject, it))?;
                Some(Self {
                    role: role.clone(),
                    subject,
                    audience: audience.into(),
                })
            })
    }

    pub fn signed(&self, key: &PrivateKey, issuer: &Issuer, expects: Expectation) -> LoginTry {
        let claims = Claims {
            issuer: issuer.clone(),
            subject: self.subject.clone(),
            audience: self.audience.clone(),
            kid: None,
        };
        LoginTry {
            role: self.role.clone(),
            token: TokenSource::Signed(key.clone(), claims),
            expects,
        }
    }
}
