//! Whether STS would let a token in, worked out from an inventory. Every verdict on a login comes
//! from here.
//!
//! The links are STS's, in its order: provider, audience, documents as they are served, key, trust.

mod cause;
mod sample;
mod served;
mod stack;
#[cfg(test)]
mod tests;
mod trial;

pub use cause::{Cause, KeySource, Outage, Webhook};
pub use sample::{ProvedLogin, SampleLogin};
pub use served::{Reader as BucketReader, is_hosted_in_aws, policy_allows};
pub use trial::{Attempt, AttemptKey, Expectation, LoginTry, Proof, Rejection, TokenSource, Trial};

use crate::model::documents::DISCOVERY;
use crate::model::inventory::Inventory;
use crate::model::keys::{Jwks, KEY_LIMIT};
use crate::model::names::Issuer;
use crate::model::policy::trust;
use crate::model::{Fact, FailedRead, documents};

/// What STS takes from a token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claims {
    pub issuer: Issuer,
    pub subject: String,
    pub audience: String,
    /// `None` for a token that is signed with any of the published keys.
    pub kid: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Login {
    Works,
    Fails(Cause),
    Unknown(FailedRead),
}

impl Login {
    /// The verdict on two links. One that is known to be broken settles it, whatever is unknown of
    /// the other.
    pub fn and(self, next: Self) -> Self {
        match (&self, &next) {
            (Self::Works, _) | (Self::Unknown(_), Self::Fails(_)) => next,
            _ => self,
        }
    }

    pub fn cause(&self) -> Option<&Cause> {
        if let Self::Fails(cause) = self {
            Some(cause)
        } else {
            None
        }
    }

    fn unreachable(outage: Outage) -> Self {
        Self::Fails(Cause::IssuerUnreachable(outage))
    }
}

/// The links that all tokens of one issuer share. Making it once spares each login the parsing of
/// the documents.
pub struct IssuerLinks {
    issuer: Issuer,
    audiences: Fact<Vec<String>>,
    documents: Login,
    /// `None` if what STS would get is not known.
    keys: Option<Jwks>,
}

impl IssuerLinks {
    pub fn of(inventory: &Inventory, issuer: &Issuer) -> Self {
        let (documents, keys) = served_keys(inventory, issuer);
        let audiences = inventory
            .provider(issuer)
            .as_ref()
            .map(|provider| provider.audiences.clone());
        Self {
            issuer: issuer.clone(),
            audiences,
            documents,
            keys,
        }
    }

    pub fn into_keys(self) -> Option<Jwks> {
        self.keys
    }

    pub fn kids(&self) -> Vec<String> {
        self.keys.as_ref().map(Jwks::kids).unwrap_or_default()
    }

    /// Whether STS would take the token as genuine.
    pub fn validate(&self, audience: &str, kid: Option<&str>) -> Login {
        self.each(audience, kid)
            .into_iter()
            .fold(Login::Works, Login::and)
    }

    /// The provider, its audiences, the documents and the key.
    pub fn each(&self, audience: &str, kid: Option<&str>) -> [Login; 4] {
        let (provider, accepted) = match &self.audiences {
            Fact::Present(accepted) if accepted.iter().any(|it| it == audience) => {
                (Login::Works, Login::Works)
            }
            Fact::Present(_) => (
                Login::Works,
                Login::Fails(Cause::WrongAudience(audience.into())),
            ),
            Fact::Absent => (
                Login::Fails(Cause::NoProvider(self.issuer.clone())),
                Login::Works,
            ),
            Fact::Unknown(read) => (Login::Unknown(read.clone()), Login::Unknown(read.clone())),
        };
        let key = match (&self.keys, kid) {
            (Some(keys), Some(kid)) if !keys.has_kid(kid) => {
                Login::Fails(Cause::KeyNotPublished(Some(kid.into())))
            }
            (Some(keys), None) if keys.kids().is_empty() => {
                Login::Fails(Cause::KeyNotPublished(None))
            }
            (Some(_), _) => Login::Works,
            (None, _) => self.documents.clone(),
        };
        [provider, accepted, self.documents.clone(), key]
    }

    /// Whether STS would let a token of this issuer assume the role of this name.
    pub fn login(&self, inventory: &Inventory, claims: &Claims, role: &str) -> Login {
        self.validate(&claims.audience, claims.kid.as_deref())
            .and(trust_link(inventory, claims, role))
    }
}

/// The last link alone.
pub fn trust_link(inventory: &Inventory, claims: &Claims, role: &str) -> Login {
    let provider = inventory.provider_arn(&claims.issuer);
    match inventory.role_summary(role) {
        Fact::Present(live)
            if trust::admits(&live.trust, &provider, &claims.subject, &claims.audience) =>
        {
            Login::Works
        }
        Fact::Present(_) => Login::Fails(Cause::TrustMismatch {
            role: role.into(),
            subject: claims.subject.clone(),
        }),
        Fact::Absent => Login::Fails(Cause::NoSuchRole(role.into())),
        Fact::Unknown(read) => Login::Unknown(read),
    }
}

/// Follows the discovery document to the key set. The keys may be known although it is not known
/// who may read them.
fn served_keys(inventory: &Inventory, issuer: &Issuer) -> (Login, Option<Jwks>) {
    let discovery = served::at(inventory, &format!("{issuer}/{DISCOVERY}"));
    let Some(body) = discovery.body else {
        return (discovery.access, None);
    };
    let url = match keys_url(body, issuer) {
        Ok(url) => url,
        Err(outage) => return (discovery.access.and(Login::unreachable(outage)), None),
    };
    let key_set = served::at(inventory, &url);
    let access = discovery.access.and(key_set.access);
    match key_set.body.map(Jwks::parse) {
        None => (access, None),
        Some(None) => (access.and(Login::unreachable(Outage::NoKeySet(url))), None),
        Some(Some(keys)) if keys.most_of_one_type() > KEY_LIMIT => (
            access.and(Login::unreachable(Outage::TooManyKeys(
                keys.most_of_one_type(),
            ))),
            None,
        ),
        Some(Some(keys)) => (access, Some(keys)),
    }
}

/// Where a discovery document sends STS for the keys of this issuer.
pub fn keys_url(discovery: &[u8], issuer: &Issuer) -> Result<String, Outage> {
    let fields = documents::parse_discovery(discovery);
    let field = |name| fields[name].as_str().ok_or(Outage::FieldMissing(name));
    match field("issuer")? {
        named if named == issuer.to_string() => field("jwks_uri").map(String::from),
        named => Err(Outage::NamesOtherIssuer(named.into())),
    }
}
