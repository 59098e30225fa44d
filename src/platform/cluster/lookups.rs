//! The reads behind a diagnosis. A namespace's admin may make only some of them.

use std::collections::BTreeMap;

use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1 as core;
use kube::{Api, ResourceExt};

use super::{Cluster, pod_spec};
use credstrap_core::model::cluster::{Annotations, Content, MisplacedRole, Pod, Store};
use credstrap_core::model::error::Result;
use credstrap_core::model::manifests::{AUDIENCE_ANNOTATION, ROLE_ANNOTATION};
use credstrap_core::model::names::ServiceAccount;

/// As OpenShift, EKS and the webhook's own manifests name it.
const WEBHOOK_NAMES: [&str; 2] = ["pod-identity-webhook", "iam-for-pods"];

impl Cluster {
    pub async fn pod(&self, namespace: &str, name: &str) -> Result<Option<Pod>> {
        let pod = self.api::<core::Pod>(Some(namespace)).get_opt(name).await;
        Ok(pod
            .map_err(self.failed(&format!("read the pod {namespace}/{name}")))?
            .as_ref()
            .map(pod_spec::read))
    }

    /// Of one namespace, or of all.
    pub async fn annotations(
        &self,
        namespace: Option<&str>,
    ) -> Result<BTreeMap<ServiceAccount, Annotations>> {
        let listed = self
            .list(self.api(namespace), "", |live| Some(entry(&live)))
            .await;
        Ok(listed
            .map_err(self.failed("list service accounts"))?
            .into_iter()
            .collect())
    }

    /// Empty if there is no such account.
    pub async fn annotations_of(
        &self,
        account: &ServiceAccount,
    ) -> Result<BTreeMap<ServiceAccount, Annotations>> {
        Ok(self
            .service_account(account)
            .await?
            .iter()
            .map(entry)
            .collect())
    }

    pub async fn content(&self, namespace: &str, store: &Store) -> Result<Option<Content>> {
        Ok(match store {
            Store::Secret(name) => self.secret(namespace, name).await?.map(|secret| {
                Content::of(
                    secret
                        .data
                        .iter()
                        .flatten()
                        .map(|(key, value)| (key, value.0.as_slice())),
                )
            }),
            Store::ConfigMap(name) => self.config_map(namespace, name).await?.map(|map| {
                Content::of(
                    map.data
                        .iter()
                        .flatten()
                        .map(|(key, value)| (key, value.as_bytes())),
                )
            }),
        })
    }

    /// `None` if the account does not exist.
    pub async fn annotations_on(&self, account: &ServiceAccount) -> Result<Option<Annotations>> {
        Ok(self
            .service_account(account)
            .await?
            .map(|live| entry(&live).1))
    }

    pub(super) async fn service_account(
        &self,
        account: &ServiceAccount,
    ) -> Result<Option<core::ServiceAccount>> {
        let live = self
            .api(Some(&account.namespace))
            .get_opt(&account.name)
            .await;
        live.map_err(self.failed(&format!("read the ServiceAccount {account}")))
    }

    pub async fn has_webhook(&self) -> Result<bool> {
        let is_it = |configuration: MutatingWebhookConfiguration| {
            let names = configuration
                .webhooks
                .iter()
                .flatten()
                .map(|hook| hook.name.clone());
            let mut names = names.chain([configuration.name_any()]);
            names
                .any(|name| WEBHOOK_NAMES.iter().any(|known| name.contains(known)))
                .then_some(())
        };
        let listed = self.list(Api::all(self.client.clone()), "", is_it).await;
        Ok(!listed
            .map_err(self.failed("list the mutating webhooks"))?
            .is_empty())
    }
}

fn entry(live: &core::ServiceAccount) -> (ServiceAccount, Annotations) {
    let annotation = |key| {
        live.annotations()
            .get(key)
            .filter(|value| !value.is_empty())
            .cloned()
    };
    let account = ServiceAccount {
        namespace: live.namespace().unwrap_or_default(),
        name: live.name_any(),
    };
    (
        account,
        Annotations {
            role: annotation(ROLE_ANNOTATION),
            audience: annotation(AUDIENCE_ANNOTATION),
            misplaced_role: MisplacedRole::among(live.annotations()),
        },
    )
}
