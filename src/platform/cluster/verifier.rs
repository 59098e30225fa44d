//! The keys whose tokens the API servers accept. OpenShift's operator only ever adds to them.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde_json::{Map, Value, json};

use super::issuer::SERVERS;
use super::{Cluster, TOKENS_TO_SAMPLE};
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::json::many;
use credstrap_core::model::keys::PublicKey;

pub const BOUND_KEYS: &str = "bound-sa-token-signing-certs";
/// It has a copy of that ConfigMap.
const MANAGED: &str = "openshift-config-managed";

impl Cluster {
    /// Of the API server that answers.
    pub(super) async fn verifying_keys(&self) -> Result<Vec<PublicKey>> {
        let known = PublicKey::all_in(&self.get_json("/openid/v1/jwks").await?.to_string());
        known.map_err(|why| {
            Error::new(
                Kind::Cluster,
                format!("cannot use the cluster's keys: {why}"),
            )
        })
    }

    /// The one that the operator made last. `None` once an entry has been removed, since it then
    /// fills gaps.
    pub(super) async fn newest_bound_key(&self) -> Result<Option<PublicKey>> {
        let entries = self
            .config_map(MANAGED, BOUND_KEYS)
            .await?
            .and_then(|map| map.data)
            .unwrap_or_default();
        let entry = |number| entries.get(&format!("service-account-{number:03}.pub"));
        let in_order: Option<Vec<_>> = (1..=entries.len()).map(entry).collect();
        Ok(in_order.and_then(|all| PublicKey::from_pem(all.last()?).ok()))
    }

    /// What shows that some API server still accepts this key's tokens, if anything does.
    pub async fn accepts(&self, kid: &str) -> Result<Option<String>> {
        for node in many(&self.operator_status().await?["nodeStatuses"]) {
            let revision = self
                .config_map(
                    SERVERS,
                    &format!("{BOUND_KEYS}-{}", node["currentRevision"]),
                )
                .await?;
            if revision.is_some_and(|map| !entries_of(&map, kid).is_empty()) {
                let name = node["nodeName"].as_str().unwrap_or_default();
                return Ok(Some(format!(
                    "the API server on {name} still accepts the key"
                )));
            }
        }
        for _ in 0..TOKENS_TO_SAMPLE {
            if self
                .verifying_keys()
                .await?
                .iter()
                .any(|key| key.kid() == kid)
            {
                return Ok(Some("the API servers still accept the key".into()));
            }
        }
        Ok(None)
    }

    /// Starts a rollout without this key. Returns whether that is a change.
    pub async fn remove_bound_key(&self, kid: &str) -> Result<bool> {
        let map = self
            .config_map(SERVERS, BOUND_KEYS)
            .await?
            .unwrap_or_default();
        let removed: Map<_, _> = entries_of(&map, kid)
            .into_iter()
            .map(|name| (name, Value::Null))
            .collect();
        if removed.is_empty() {
            return Ok(false);
        }
        let patch = Patch::Merge(
            json!({"metadata": {"resourceVersion": map.resource_version()}, "data": removed}),
        );
        let patched = self
            .api::<ConfigMap>(Some(SERVERS))
            .patch(BOUND_KEYS, &PatchParams::default(), &patch)
            .await;
        patched
            .map(|_| true)
            .map_err(self.failed(&format!("patch the ConfigMap {SERVERS}/{BOUND_KEYS}")))
    }
}

/// The names of those that hold this key.
fn entries_of(map: &ConfigMap, kid: &str) -> Vec<String> {
    let holds_it = |pem: &str| PublicKey::from_pem(pem).is_ok_and(|key| key.kid() == kid);
    map.data
        .iter()
        .flatten()
        .filter(|(_, pem)| holds_it(pem))
        .map(|(name, _)| name.clone())
        .collect()
}
