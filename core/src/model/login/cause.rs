//! Why a login fails, in the words that every command uses.

use crate::model::cluster::Store;
use crate::model::join;
use crate::model::keys::KEY_LIMIT;
use crate::model::manifests::{SKIP_CONTAINERS, SKIP_LABEL};
use crate::model::names::Issuer;

/// The variants' names are a public format.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    #[error("{0}")]
    NoRoleNamed(String),
    #[error("the service account is annotated, but the pod has no AWS_ROLE_ARN: {0}")]
    NotInjected(Webhook),
    /// With the role that the annotation names now.
    #[error("the pod has another role than its service account now names, {0}")]
    StalePod(String),
    /// With the file at which the token is looked for.
    #[error("{}", .0.as_ref().map_or("nothing names the file that holds the token".into(),
        |file| format!("no projected token is mounted at {file}")))]
    NoToken(Option<String>),
    #[error("static keys in {0} win over the role")]
    StaticKeys(KeySource),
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
    #[error("the login works, but IAM's simulation denies {}", join(.0))]
    ActionDenied(Vec<String>),
    /// With STS's own words.
    #[error("STS refuses the token ({0})")]
    Rejected(String),
}

/// Whether the cluster has the pod identity webhook, which acts only as a pod is made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Webhook {
    #[error(
        "the webhook exists, so the pod is older than the \
         annotation, or was made while the webhook was down"
    )]
    Exists,
    #[error("the cluster has no pod identity webhook")]
    Missing,
    #[error("its label {SKIP_LABEL} keeps the webhook out")]
    SkipsThePod,
    #[error("its annotation {SKIP_CONTAINERS} keeps the webhook out")]
    SkipsTheContainers,
    #[error("it sets AWS_WEB_IDENTITY_TOKEN_FILE itself, and the webhook then adds no variable")]
    FindsAVariable,
    #[error("it is older than the annotation, or the cluster has no pod identity webhook ({0})")]
    Unseen(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeySource {
    #[error("the pod's variable AWS_ACCESS_KEY_ID")]
    Variable,
    #[error("the {0}")]
    Store(Store),
}

/// Why STS gets no keys from an issuer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Outage {
    #[error("the cluster's issuer, {0}, is no https URL on the internet")]
    NotPublic(String),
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
