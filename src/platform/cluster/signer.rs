//! Reading which keys the API servers sign with and accept. Of the operator's Secrets, only the
//! public halves leave this file.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;

use super::{Cluster, OPERATOR, SAMPLES, SERVERS, text_in};
use credstrap_core::model::cluster::{ActiveKey, BoundKeys, NextKey};
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::json::many;
use credstrap_core::model::keys::PublicKey;
use credstrap_core::planner::resource::in_cluster::{BOUND_KEYS, NEXT_KEY};

const ACTIVE_KEY: &str = "bound-service-account-signing-key";
/// This namespace has a copy of the bound keys' ConfigMap.
const MANAGED: &str = "openshift-config-managed";

impl Cluster {
    pub async fn has_operator(&self) -> Result<bool> {
        self.has_namespace(OPERATOR).await
    }

    pub async fn next_key(&self) -> Result<Option<NextKey>> {
        Ok(self.secret(OPERATOR, NEXT_KEY).await?.and_then(|secret| {
            // The operator replaces a pair that is half empty.
            secret
                .data
                .as_ref()?
                .get("service-account.key")
                .filter(|key| !key.0.is_empty())?;
            Some(NextKey {
                public: public_key(&secret)?,
                uid: secret.uid(),
                resource_version: secret.resource_version(),
            })
        }))
    }

    pub async fn active_key(&self) -> Result<Option<ActiveKey>> {
        let secret = self.secret(SERVERS, ACTIVE_KEY).await?;
        Ok(secret.and_then(|secret| {
            Some(ActiveKey {
                public: public_key(&secret)?,
                since: last_write(&secret),
            })
        }))
    }

    /// Of every API server that answers one of several requests.
    pub async fn accepted_keys(&self) -> Result<Vec<PublicKey>> {
        let mut all = Vec::new();
        for _ in 0..SAMPLES {
            let keys = PublicKey::all_in(&self.get_json("/openid/v1/jwks").await?.to_string());
            let keys = keys.map_err(|why| {
                Error::new(
                    Kind::Cluster,
                    format!("cannot use the cluster's keys: {why}"),
                )
            })?;
            let new: Vec<_> = keys.into_iter().filter(|key| !all.contains(key)).collect();
            all.extend(new);
        }
        Ok(all)
    }

    /// The one that the operator made last. `None` once an entry has been removed, since the
    /// operator then fills the gap.
    pub async fn newest_key(&self) -> Result<Option<PublicKey>> {
        let entries = self
            .config_map(MANAGED, BOUND_KEYS)
            .await?
            .and_then(|map| map.data)
            .unwrap_or_default();
        let entry = |number| entries.get(&format!("service-account-{number:03}.pub"));
        let in_order: Option<Vec<_>> = (1..=entries.len()).map(entry).collect();
        Ok(in_order.and_then(|all| PublicKey::from_pem(all.last()?).ok()))
    }

    pub async fn bound_keys(&self) -> Result<Option<BoundKeys>> {
        let map = self.config_map(SERVERS, BOUND_KEYS).await?;
        Ok(map.map(|map| BoundKeys {
            kids: kids_in(&map),
            resource_version: map.resource_version(),
        }))
    }

    pub async fn keys_by_node(&self) -> Result<BTreeMap<String, Vec<String>>> {
        let mut by_node = BTreeMap::new();
        for node in many(&self.operator_status().await?["nodeStatuses"]) {
            let revision = self
                .config_map(
                    SERVERS,
                    &format!("{BOUND_KEYS}-{}", node["currentRevision"]),
                )
                .await?;
            let kids = revision
                .iter()
                .flat_map(|map| kids_in(map).into_values())
                .collect();
            by_node.insert(node["nodeName"].as_str().unwrap_or_default().into(), kids);
        }
        Ok(by_node)
    }
}

/// By the name of each entry.
fn kids_in(map: &ConfigMap) -> BTreeMap<String, String> {
    let entries = map.data.iter().flatten();
    entries
        .filter_map(|(name, pem)| Some((name.clone(), PublicKey::from_pem(pem).ok()?.kid())))
        .collect()
}

fn public_key(secret: &Secret) -> Option<PublicKey> {
    PublicKey::from_pem(&text_in(secret, "service-account.pub")?).ok()
}

/// Of its data, as a Unix time.
fn last_write(secret: &Secret) -> Option<i64> {
    let entries = secret.managed_fields().iter();
    let of_data = entries.filter(|entry| {
        entry
            .fields_v1
            .as_ref()
            .is_some_and(|fields| fields.0.get("f:data").is_some())
    });
    of_data
        .filter_map(|entry| entry.time.as_ref())
        .map(|time| time.0.as_second())
        .max()
}
