//! The cluster's part of an inventory. Each fact is read when a question first needs it.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Annotations, ClusterFacts, LiveRequest, Pod, SecretSummary, Version};
use crate::model::error::Error;
use crate::model::inventory::LostIssuer;
use crate::model::keys::PublicKey;
use crate::model::names::{Issuer, Region, SecretRef, ServiceAccount};
use crate::model::refusal::Refusal;
use crate::model::{Fact, FailedRead, join};

/// The answer to a question about the cluster.
pub type Answer<T> = Result<T, Unanswered>;

#[derive(Debug)]
pub enum Unanswered {
    /// The question can be answered once this has been read.
    Unread(Reading),
    Failed(Error),
}

/// One read of the cluster. Each fills the fact of the same name in [`LiveCluster`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reading {
    Issuer,
    AnnouncedIssuer,
    Operator,
    Infrastructure,
    Rollout,
    Servers,
    Tokens,
    AcceptedKeys,
    KeysByNode,
    NextKey,
    ActiveKey,
    BoundKeys,
    NewestKey,
    CloudCredential,
    Version,
    NotedLoss,
    PrivateZoneRole,
    Requests,
    Workloads,
    /// Of one namespace, or of all.
    Pods(Option<String>),
    Secrets(Vec<SecretRef>),
    Namespace(String),
    Subscriptions(String),
    Annotations(ServiceAccount),
}

#[derive(Clone, Debug, Default)]
pub struct LiveCluster {
    /// Of its API, for messages.
    pub url: String,
    /// The one that it is set to. Absent if OpenShift has no other than its own.
    pub issuer: Fact<String>,
    /// The one in the API server's discovery document.
    pub announced_issuer: Fact<String>,
    /// OpenShift's kube-apiserver operator.
    pub operator: Fact<()>,
    pub infrastructure: Fact<Infrastructure>,
    pub rollout: Fact<Rollout>,
    pub servers: Fact<Vec<ApiServer>>,
    /// Several fresh tokens, because the API servers share an address and switch one by one.
    pub tokens: Fact<Vec<TokenSample>>,
    /// The keys whose tokens any API server that answered accepts.
    pub accepted_keys: Fact<Vec<PublicKey>>,
    /// By node, the kids that its API server's current revision accepts.
    pub keys_by_node: Fact<BTreeMap<String, Vec<String>>>,
    /// Absent while the operator has yet to make one.
    pub next_key: Fact<NextKey>,
    pub active_key: Fact<ActiveKey>,
    pub bound_keys: Fact<BoundKeys>,
    /// The key that the operator made last, if a ConfigMap can tell.
    pub newest_key: Fact<PublicKey>,
    pub cloud_credential: Fact<CloudCredential>,
    /// The latest one whose installation is complete.
    pub version: Fact<Version>,
    /// What `recover` has noted of a lost issuer.
    pub noted_loss: Fact<LostIssuer>,
    /// The role in a shared VPC's account, through which the cluster writes its private zone.
    pub private_zone_role: Fact<String>,
    pub requests: Fact<Vec<LiveRequest>>,
    /// How all its pods reach AWS.
    pub workloads: Fact<Rc<ClusterFacts>>,
    pub pods: BTreeMap<Option<String>, Fact<Vec<Pod>>>,
    pub secrets: BTreeMap<SecretRef, Fact<SecretSummary>>,
    pub namespaces: BTreeMap<String, Fact<()>>,
    /// By namespace, the names of OLM's Subscriptions.
    pub subscriptions: BTreeMap<String, Fact<Vec<String>>>,
    /// Absent if the service account does not exist.
    pub annotations: BTreeMap<ServiceAccount, Fact<Annotations>>,
    /// The run is a preview, which must work without the right to request a token.
    pub may_do_without_tokens: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Infrastructure {
    /// Such as `AWS` or `GCP`.
    pub cloud: Option<String>,
    pub region: Option<Region>,
    /// Its control plane runs in another cluster, as with HyperShift or ROSA.
    pub is_hosted: bool,
}

/// What the kube-apiserver operator says of the issuer.
#[derive(Clone, Debug, Default)]
pub struct Rollout {
    /// The issuer that it has taken up.
    pub issuer: Option<String>,
    /// Earlier issuers, each with the Unix time until which the API servers accept it.
    pub expiring: Vec<(String, i64)>,
    /// By node, the issuer of its current revision and of each that is on its way.
    pub issuers_by_node: BTreeMap<String, Vec<Option<String>>>,
}

/// An API server that is a pod, as OpenShift's and kubeadm's are.
#[derive(Clone, Debug)]
pub struct ApiServer {
    pub name: String,
    /// Unix time. `None` if it does not run.
    pub started: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct TokenSample {
    pub issuer: String,
    pub kid: String,
}

/// The key that the operator has made for the API servers.
#[derive(Clone, Debug)]
pub struct NextKey {
    pub public: PublicKey,
    /// Of its Secret, so that no successor is deleted in its place.
    pub uid: Option<String>,
    pub resource_version: Option<String>,
}

/// The key that the operator has handed to the API servers, which read it as they start.
#[derive(Clone, Debug)]
pub struct ActiveKey {
    pub public: PublicKey,
    /// Unix time.
    pub since: Option<i64>,
}

/// The keys that the API servers' next revision accepts. The operator only ever adds to them.
#[derive(Clone, Debug, Default)]
pub struct BoundKeys {
    /// By the name of the entry in their ConfigMap.
    pub kids: BTreeMap<String, String>,
    pub resource_version: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct CloudCredential {
    pub is_manual: bool,
    pub upgradeable_to: Option<String>,
}

impl From<Error> for Unanswered {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// For a caller that has made all its reads. One that it forgot is an error, and never a pass.
impl From<Unanswered> for Error {
    fn from(unanswered: Unanswered) -> Self {
        match unanswered {
            Unanswered::Unread(_) => FailedRead::NotAsked.into(),
            Unanswered::Failed(error) => error,
        }
    }
}

/// The value of a fact, or `None` if it is absent.
pub(super) fn answer<'a, T>(
    fact: impl Into<Option<&'a Fact<T>>>,
    reading: Reading,
) -> Answer<Option<&'a T>> {
    match fact.into().filter(|fact| !fact.is_unasked()) {
        Some(fact) => Ok(fact.known().map_err(Error::from)?),
        None => Err(Unanswered::Unread(reading)),
    }
}

/// The same for a list, which is empty if it is absent.
pub(super) fn list<'a, T>(
    fact: impl Into<Option<&'a Fact<Vec<T>>>>,
    reading: Reading,
) -> Answer<&'a [T]> {
    Ok(answer(fact, reading)?.map_or(&[], Vec::as_slice))
}

impl LiveCluster {
    /// The same cluster, before any read.
    pub fn unread(&self) -> Self {
        Self {
            url: self.url.clone(),
            may_do_without_tokens: self.may_do_without_tokens,
            ..Self::default()
        }
    }

    pub fn issuer(&self) -> Answer<Option<&String>> {
        answer(&self.issuer, Reading::Issuer)
    }

    pub fn has_issuer(&self, issuer: &Issuer) -> Answer<bool> {
        Ok(self.issuer()? == Some(&issuer.to_string()))
    }

    /// Refuses a cluster whose issuer is none of these, so that the wrong context does no harm.
    pub fn check_issuer(&self, expected: &[Issuer]) -> Answer<Issuer> {
        let live = self.issuer()?.map_or("not set", String::as_str);
        if let Some(issuer) = expected.iter().find(|issuer| issuer.to_string() == live) {
            return Ok(issuer.clone());
        }
        let problem = format!(
            "the serviceAccountIssuer of the cluster at {} is {live}, not this stack's {}",
            self.url,
            join(expected)
        );
        let hint = "check --kubeconfig and its current context. \
            If that issuer was deleted, run `credstrap recover`";
        Err(Refusal::WrongPlace.because(problem).hint(hint).into())
    }

    pub fn has_operator(&self) -> Answer<bool> {
        Ok(answer(&self.operator, Reading::Operator)?.is_some())
    }

    /// Empty for a cluster that is not OpenShift.
    pub fn infrastructure(&self) -> Answer<Infrastructure> {
        Ok(answer(&self.infrastructure, Reading::Infrastructure)?
            .cloned()
            .unwrap_or_default())
    }

    /// Refuses a cluster whose API servers belong to someone else. `change` is what they have to do.
    pub fn check_is_not_hosted(&self, change: &str) -> Answer<()> {
        if !self.infrastructure()?.is_hosted {
            return Ok(());
        }
        let problem = "the cluster has a hosted control plane, whose issuer and \
            signing key cannot be changed from inside it";
        let hint =
            format!("whoever runs its HostedCluster, in the management cluster, has to {change}");
        Err(Refusal::Impossible.because(problem).hint(hint).into())
    }

    pub fn version(&self) -> Answer<Option<Version>> {
        Ok(answer(&self.version, Reading::Version)?.copied())
    }

    pub fn noted_loss(&self) -> Answer<Option<&LostIssuer>> {
        answer(&self.noted_loss, Reading::NotedLoss)
    }

    pub fn private_zone_role(&self) -> Answer<Option<&String>> {
        answer(&self.private_zone_role, Reading::PrivateZoneRole)
    }

    pub fn cloud_credential(&self) -> Answer<&CloudCredential> {
        let missing = || {
            Refusal::Missing
                .because("the cluster has no CloudCredential `cluster`")
                .hint("this is for OpenShift")
        };
        Ok(answer(&self.cloud_credential, Reading::CloudCredential)?.ok_or_else(missing)?)
    }

    pub fn requests(&self) -> Answer<&[LiveRequest]> {
        list(&self.requests, Reading::Requests)
    }

    pub fn workloads(&self) -> Answer<&ClusterFacts> {
        let facts = answer(&self.workloads, Reading::Workloads)?;
        facts
            .map(Rc::as_ref)
            .ok_or(Unanswered::Unread(Reading::Workloads))
    }

    /// Of one namespace, or of all.
    pub fn pods(&self, namespace: Option<&str>) -> Answer<&[Pod]> {
        let namespace = namespace.map(String::from);
        list(self.pods.get(&namespace), Reading::Pods(namespace))
    }

    pub fn secret(&self, name: &SecretRef) -> Answer<Option<&SecretSummary>> {
        answer(self.secrets.get(name), Reading::Secrets(vec![name.clone()]))
    }

    /// Asks for these Secrets all at once, which is quicker than asking for each in its turn.
    pub fn prefetch_secrets<'a>(
        &self,
        names: impl IntoIterator<Item = &'a SecretRef>,
    ) -> Answer<()> {
        let unread: Vec<_> = names
            .into_iter()
            .filter(|name| !self.secrets.contains_key(*name))
            .cloned()
            .collect();
        if unread.is_empty() {
            Ok(())
        } else {
            Err(Unanswered::Unread(Reading::Secrets(unread)))
        }
    }

    pub fn has_namespace(&self, name: &str) -> Answer<bool> {
        Ok(answer(self.namespaces.get(name), Reading::Namespace(name.into()))?.is_some())
    }

    pub fn subscriptions(&self, namespace: &str) -> Answer<&[String]> {
        list(
            self.subscriptions.get(namespace),
            Reading::Subscriptions(namespace.into()),
        )
    }
}
