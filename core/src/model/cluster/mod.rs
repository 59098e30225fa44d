//! What a running cluster holds that decides how its pods reach AWS. No secret value is kept.

mod content;
mod live;
mod pod;
mod profiles;
mod request;
mod role_use;
mod secret;
mod signing;
mod sources;
mod version;

use std::collections::BTreeMap;

pub use content::Content;
pub use live::{
    ActiveKey, Answer, ApiServer, BoundKeys, CloudCredential, Infrastructure, LiveCluster, NextKey,
    Reading, Rollout, TokenSample, Unanswered,
};
pub use pod::{
    Container, MisplacedRole, Mount, Pod, ProjectedToken, STATIC_KEYS, Store, Variable, Volume,
    WebhookSettings,
};
pub use request::{LiveRequest, TokenRequester};
pub use role_use::{RoleUse, Slip, Via};
pub use secret::{KEEP_STATIC, SecretManifest, SecretSummary};
pub use signing::SwitchBounds;
pub use version::Version;

use super::Fact;
use super::names::ServiceAccount;
use crate::model::FailedRead;

/// All that was read of a cluster, or of one namespace, pod or service account in it.
#[derive(Debug, Default)]
pub struct ClusterFacts {
    pub pods: Fact<Vec<Pod>>,
    pub accounts: Fact<BTreeMap<ServiceAccount, Annotations>>,
    pub requests: Fact<Vec<LiveRequest>>,
    /// The objects for which a controller requests tokens, such as cert-manager's Issuers.
    pub requesters: Fact<Vec<TokenRequester>>,
    /// For a pod that runs as `default`: the accounts of its namespace that name a role.
    pub annotated_neighbours: Vec<ServiceAccount>,
    /// By namespace.
    pub stores: BTreeMap<(String, Store), Fact<Content>>,
    pub webhook: Fact<()>,
    /// The user named one pod or service account, and so expects it to have a role.
    pub is_asked_by_name: bool,
}

impl ClusterFacts {
    /// Fails unless every pod's role, or that it has none, could be seen.
    pub fn check_all_are_seen(&self) -> Result<(), &FailedRead> {
        let lists = [
            self.pods.unknown(),
            self.accounts.unknown(),
            self.requests.unknown(),
            self.requesters.unknown(),
        ];
        let stores = self.stores.values().map(Fact::unknown);
        lists
            .into_iter()
            .chain(stores)
            .flatten()
            .next()
            .map_or(Ok(()), Err)
    }
    /// The pods that were seen. Each [`RoleUse`] says if a list that matters to it could not be read.
    fn seen_pods(&self) -> &[Pod] {
        let Fact::Present(pods) = &self.pods else {
            return &[];
        };
        pods
    }

    fn seen_accounts(&self) -> &BTreeMap<ServiceAccount, Annotations> {
        let Fact::Present(accounts) = &self.accounts else {
            return const { &BTreeMap::new() };
        };
        accounts
    }

    fn seen_requests(&self) -> &[LiveRequest] {
        let Fact::Present(requests) = &self.requests else {
            return &[];
        };
        requests
    }

    fn seen_requesters(&self) -> &[TokenRequester] {
        let Fact::Present(requesters) = &self.requesters else {
            return &[];
        };
        requesters
    }
}

/// The webhook's, on a service account.
#[derive(Clone, Debug, Default)]
pub struct Annotations {
    pub role: Option<String>,
    pub audience: Option<String>,
    /// A role under another key than the webhook's.
    pub misplaced_role: Option<MisplacedRole>,
}

/// How much of a cluster to look at.
#[derive(Clone, Debug, Default)]
pub enum Scope {
    #[default]
    Cluster,
    Namespace(String),
    /// A pod or a service account.
    One(ServiceAccount),
}

impl Scope {
    /// `None` for the whole cluster.
    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Cluster => None,
            Self::Namespace(namespace) | Self::One(ServiceAccount { namespace, .. }) => {
                Some(namespace)
            }
        }
    }
}

impl std::str::FromStr for Scope {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim_end_matches('/') {
            namespace if super::names::is_dns_label(namespace) => {
                Ok(Self::Namespace(namespace.into()))
            }
            _ => text.parse().map(Self::One).map_err(|_| {
                "expected NAMESPACE, or NAMESPACE/NAME of a pod or a service account".into()
            }),
        }
    }
}
