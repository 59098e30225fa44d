//! Why a login fails, in the words that every command uses.

use crate::model::keys::KEY_LIMIT;
use crate::model::names::Issuer;

/// The variants' names are a public format.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    #[error("IAM has no identity provider for {0}")]
    NoProvider(Issuer),
    #[error("the identity provider does not accept the audience {0}")]
    WrongAudience(String),
    #[error("{0}")]
    IssuerUnreachable(Outage),
    /// By its kid. `None` if there is no key at all.
    #[error("the key set {}", .0.as_ref().map_or("has no key".into(), |kid| format!("lacks the key {kid}")))]
    KeyNotPublished(Option<String>),
    #[error("the role {0} does not exist")]
    NoSuchRole(String),
    #[error("the trust policy of {role} does not admit {subject}")]
    TrustMismatch { role: String, subject: String },
}

/// Why STS gets no keys from an issuer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Outage {
    #[error("{url} answers {status}")]
    Answers { url: String, status: u16 },
    #[error("the distribution that served {0} is gone")]
    DistributionGone(String),
    #[error("the distribution {0} is disabled")]
    DistributionDisabled(String),
    #[error("the bucket {0} is gone")]
    BucketGone(String),
    #[error("the bucket {bucket} has no {key}")]
    DocumentMissing { bucket: String, key: String },
    #[error(
        "the policy and the public access block of the bucket {bucket} do not let {reader} read {key}"
    )]
    Forbidden {
        bucket: String,
        key: String,
        reader: &'static str,
    },
    #[error("the discovery document has no {0}")]
    FieldMissing(&'static str),
    #[error("the discovery document names another issuer, {0}")]
    NamesOtherIssuer(String),
    #[error("{0} is no key set")]
    NoKeySet(String),
    #[error("the key set has {0} keys of one type, and STS reads at most {KEY_LIMIT}")]
    TooManyKeys(usize),
}

impl Cause {
    pub fn name(&self) -> &'static str {
        self.into()
    }
}
