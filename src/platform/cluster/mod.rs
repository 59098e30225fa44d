//! The connection to a running cluster.

mod issuer;
mod kubeconfig;
mod log;
mod lookups;
mod minted;
mod pod_spec;
mod pods;
pub mod proxy;
mod release;
mod requesters;
mod signer;
mod write;

use k8s_openapi::api::core::v1::ConfigMap;
use std::path::PathBuf;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, Secret, ServiceAccount};
use kube::Client;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, ListParams, PostParams};
use serde_json::{Value, json};

use crate::system::token::Token;
use credstrap_core::model::cluster::{LiveCluster, SecretSummary, TokenSample};
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::names::SecretRef;

/// The namespace of OpenShift's API servers.
const SERVERS: &str = "openshift-kube-apiserver";
const OPERATOR: &str = "openshift-kube-apiserver-operator";
/// The namespace of `recover`'s note, and its key in that ConfigMap.
const NOTE_NAMESPACE: &str = "kube-system";
const NOTE_KEY: &str = "lost-issuer.json";
const UPGRADEABLE_TO: &str = "cloudcredential.openshift.io/upgradeable-to";
const PAGE: u32 = 250;
const TIMEOUT: Duration = Duration::from_secs(30);
/// The shortest life that Kubernetes gives a token.
const TOKEN_SECONDS: u32 = 600;
/// No provider accepts this audience, so a token that is only looked at is good for nothing else.
const PROBE_AUDIENCE: &str = "credstrap";

/// Several API servers share an address, and they switch one after another.
const SAMPLES: usize = 5;

/// What `--kubeconfig` names.
#[derive(Clone, Default)]
pub enum Kubeconfig {
    /// The one that kubectl would take.
    #[default]
    Usual,
    File(PathBuf),
}

impl Kubeconfig {
    /// Without a `context`, the current one counts.
    pub async fn connect(&self, context: Option<&str>) -> Result<Cluster> {
        let path = match self {
            Self::Usual => None,
            Self::File(path) => Some(path.as_path()),
        };
        let (client, url) = kubeconfig::connect(path, context).await?;
        Ok(Cluster { client, url })
    }
}

#[derive(Clone)]
pub struct Cluster {
    client: Client,
    url: String,
}

impl Cluster {
    /// Before any read.
    pub fn unread(&self) -> LiveCluster {
        LiveCluster {
            url: self.url.clone(),
            ..LiveCluster::default()
        }
    }

    pub async fn token_samples(&self) -> Result<Vec<TokenSample>> {
        let mut samples = Vec::new();
        for _ in 0..SAMPLES {
            let Token { issuer, kid, .. } = self.any_token(PROBE_AUDIENCE).await?;
            samples.push(TokenSample { issuer, kid });
        }
        Ok(samples)
    }

    /// Of whichever service account comes first.
    pub async fn any_token(&self, audience: &str) -> Result<Token> {
        let accounts = Api::<ServiceAccount>::all(self.client.clone())
            .list_metadata(&ListParams::default().limit(1))
            .await;
        for account in accounts.map_err(self.failed("list service accounts"))? {
            let namespace = account.metadata.namespace.unwrap_or_default();
            let name = account.metadata.name.unwrap_or_default();
            if let Some(token) = self.token(&namespace, &name, Some(audience)).await? {
                return Ok(token);
            }
        }
        Err(Error::new(
            Kind::Cluster,
            "the cluster has no service account to request a token for",
        ))
    }

    /// `None` if the service account does not exist.
    pub async fn token_for_subject(&self, subject: &str, audience: &str) -> Result<Option<Token>> {
        match subject
            .strip_prefix("system:serviceaccount:")
            .and_then(|rest| rest.split_once(':'))
        {
            Some((namespace, name)) => self.token(namespace, name, Some(audience)).await,
            None => Ok(None),
        }
    }

    /// Without an audience, it is for the API server's own.
    pub async fn token(
        &self,
        namespace: &str,
        name: &str,
        audience: Option<&str>,
    ) -> Result<Option<Token>> {
        let request = json!({
            "apiVersion": "authentication.k8s.io/v1",
            "kind": "TokenRequest",
            "spec": {"audiences": Vec::from_iter(audience), "expirationSeconds": TOKEN_SECONDS},
        });
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), namespace);
        match accounts
            .create_subresource::<_, Value>("token", name, &PostParams::default(), &request)
            .await
        {
            Ok(reply) => Ok(reply["status"]["token"].as_str().and_then(Token::parse)),
            Err(error) if has_status(&error, 404) => Ok(None),
            Err(error) => Err(self
                .failed(&format!("request a token for {namespace}/{name}"))(
                error
            )),
        }
    }

    pub async fn secret_summary(&self, name: &SecretRef) -> Result<Option<SecretSummary>> {
        let Some(live) = self.secret(&name.namespace, &name.name).await? else {
            return Ok(None);
        };
        let unusable = || {
            Error::new(
                Kind::Cluster,
                format!("cannot understand the Secret {name}"),
            )
        };
        SecretSummary::of(&json!(live))
            .map(Some)
            .ok_or_else(unusable)
    }

    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<Secret>> {
        self.secrets(namespace)
            .get_opt(name)
            .await
            .map_err(self.failed(&format!("read the Secret {namespace}/{name}")))
    }

    async fn config_map(&self, namespace: &str, name: &str) -> Result<Option<ConfigMap>> {
        let map = self.api::<ConfigMap>(Some(namespace)).get_opt(name).await;
        map.map_err(self.failed(&format!("read the ConfigMap {namespace}/{name}")))
    }

    pub async fn has_namespace(&self, name: &str) -> Result<bool> {
        let namespace = Api::<Namespace>::all(self.client.clone())
            .get_opt(name)
            .await;
        Ok(namespace
            .map_err(self.failed(&format!("read the namespace {name}")))?
            .is_some())
    }

    fn secrets(&self, namespace: &str) -> Api<Secret> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// Of one namespace, or of all.
    fn api<K>(&self, namespace: Option<&str>) -> Api<K>
    where
        K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    {
        namespace.map_or_else(
            || Api::all(self.client.clone()),
            |namespace| Api::namespaced(self.client.clone(), namespace),
        )
    }

    /// Only one page is held at a time, and of the rest what `keep` takes.
    async fn list<K, T>(
        &self,
        api: Api<K>,
        fields: &str,
        keep: impl Fn(K) -> Option<T>,
    ) -> kube::Result<Vec<T>>
    where
        K: Clone + serde::de::DeserializeOwned + std::fmt::Debug,
    {
        let mut page = ListParams::default().limit(PAGE);
        let mut kept = Vec::new();
        page.field_selector = (!fields.is_empty()).then(|| fields.into());
        loop {
            let listed = api.list(&page).await?;
            kept.extend(listed.items.into_iter().filter_map(&keep));
            page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return Ok(kept);
            }
        }
    }

    /// The object of one of OpenShift's cluster-wide kinds.
    async fn singleton(
        &self,
        group: &str,
        kind: &str,
        name: &str,
    ) -> Result<Option<DynamicObject>> {
        let live = self.custom(group, kind).get_opt(name).await;
        live.map_err(self.failed(&format!("read the {kind} `{name}`")))
    }

    /// One of OpenShift's cluster-wide `v1` kinds.
    fn custom(&self, group: &str, kind: &str) -> Api<DynamicObject> {
        Api::all_with(
            self.client.clone(),
            &ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind)),
        )
    }

    async fn get_json(&self, path: &'static str) -> Result<Value> {
        let mut request = http::Request::new(Vec::new());
        *request.uri_mut() = http::Uri::from_static(path);
        self.client.request(request).await.map_err(|error| {
            if !has_status(&error, 404) {
                return self.failed(&format!("read {path}"))(error);
            }
            let problem = format!(
                "the cluster serves no {path}. An API server does that only if \
                 its first --service-account-issuer is an https URL, \
                 and a proxy in front of it may not pass the path on"
            );
            Error::new(Kind::Cluster, problem)
                .hint("correct that flag, or pass the keys with --public-key-file")
        })
    }

    fn failed(&self, attempt: &str) -> impl Fn(kube::Error) -> Error {
        move |error| match &error {
            kube::Error::Api(status) => {
                let kind = if status.code == 403 {
                    Kind::Denied
                } else {
                    Kind::Cluster
                };
                let error = Error::new(
                    kind,
                    format!(
                        "cannot {attempt}: {} ({})",
                        status.message.trim(),
                        status.code
                    ),
                );
                error.hint(if [401, 403].contains(&status.code) {
                    "log in as a cluster administrator"
                } else {
                    "fix the cause, then run the same command again"
                })
            }
            _ => Error::new(
                Kind::Cluster,
                format!(
                    "cannot {attempt} at {}: {}",
                    self.url,
                    kubeconfig::explained(&error)
                ),
            )
            .hint("check --kubeconfig and the network, then run the same command again"),
        }
    }
}

fn has_status(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

fn text_in(secret: &Secret, key: &str) -> Option<String> {
    String::from_utf8(secret.data.as_ref()?.get(key)?.0.clone()).ok()
}
