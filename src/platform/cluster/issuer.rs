//! Reading the issuer of a cluster's tokens, and how far a change of it has come.

use serde_json::Value;

use super::{Cluster, NOTE_KEY, NOTE_NAMESPACE, SERVERS};
use credstrap_core::model::cluster::Rollout;
use credstrap_core::model::error::Result;
use credstrap_core::model::inventory::LostIssuer;
use credstrap_core::model::json::{many, texts};
use credstrap_core::model::time;
use credstrap_core::planner::resource::in_cluster::RECOVERY_NOTE;

const OPENSHIFTS_OWN: &str = "https://kubernetes.default.svc";

impl Cluster {
    /// The one that the cluster is set to. `None` if OpenShift has no other than its own.
    pub async fn issuer(&self) -> Result<Option<String>> {
        let Some(object) = self
            .singleton("config.openshift.io", "Authentication", "cluster")
            .await?
        else {
            return self.announced_issuer().await;
        };
        let live = object.data["spec"]["serviceAccountIssuer"].as_str();
        Ok(live
            .filter(|issuer| !["", OPENSHIFTS_OWN].contains(issuer))
            .map(String::from))
    }

    /// The one in the API server's own discovery document.
    pub async fn announced_issuer(&self) -> Result<Option<String>> {
        let document = self.get_json("/.well-known/openid-configuration").await?;
        Ok(document["issuer"].as_str().map(String::from))
    }

    /// The operator's conditions would not do: they say "rolled out" just after a patch too.
    pub async fn rollout(&self) -> Result<Rollout> {
        let status = self.operator_status().await?;
        let mut rollout = Rollout::default();
        for entry in many(&status["serviceAccountIssuers"]) {
            let name = entry["name"].as_str().unwrap_or_default().to_string();
            match entry["expirationTime"].as_str() {
                Some(expiry) => rollout
                    .expiring
                    .extend(time::parse(expiry).map(|expiry| (name, expiry))),
                None => rollout.issuer = rollout.issuer.or(Some(name)),
            }
        }
        for node in many(&status["nodeStatuses"]) {
            // The operator does not take back a revision that is on its way.
            let current = &node["currentRevision"];
            let later = [&node["targetRevision"], &status["latestAvailableRevision"]];
            let mut issuers = vec![self.issuer_of_revision(current).await?];
            for revision in later
                .into_iter()
                .filter(|it| it.as_u64() > current.as_u64())
            {
                issuers.push(self.issuer_of_revision(revision).await?);
            }
            rollout.issuers_by_node.insert(
                node["nodeName"].as_str().unwrap_or_default().into(),
                issuers,
            );
        }
        Ok(rollout)
    }

    /// Null on a cluster without OpenShift's operator.
    pub(super) async fn operator_status(&self) -> Result<Value> {
        let operator = self
            .singleton("operator.openshift.io", "KubeAPIServer", "cluster")
            .await?;
        Ok(operator
            .map(|it| it.data["status"].clone())
            .unwrap_or_default())
    }

    async fn issuer_of_revision(&self, revision: &Value) -> Result<Option<String>> {
        let map = self
            .config_map(SERVERS, &format!("config-{revision}"))
            .await?;
        let config: Option<Value> =
            map.and_then(|map| serde_json::from_str(map.data?.get("config.yaml")?).ok());
        Ok(config.and_then(|it| texts(&it["apiServerArguments"]["service-account-issuer"]).next()))
    }

    pub async fn noted_loss(&self) -> Result<Option<LostIssuer>> {
        let map = self.config_map(NOTE_NAMESPACE, RECOVERY_NOTE).await?;
        Ok(map.and_then(|map| serde_json::from_str(map.data?.get(NOTE_KEY)?).ok()))
    }
}
