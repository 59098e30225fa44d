//! The issuer of a cluster's tokens, and changing it.

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::{Cluster, TOKENS_TO_SAMPLE};
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::json::{many, texts};
use credstrap_core::model::names::Issuer;
use credstrap_core::model::{join, time};

const OPENSHIFTS_OWN: &str = "https://kubernetes.default.svc";
pub(super) const SERVERS: &str = "openshift-kube-apiserver";

impl Cluster {
    /// The one that the cluster is set to. `None` if OpenShift has no other than its own.
    pub async fn issuer(&self) -> Result<Option<String>> {
        let authentication = self
            .custom("config.openshift.io", "Authentication")
            .get_opt("cluster")
            .await;
        let Some(object) =
            authentication.map_err(self.failed("read the Authentication `cluster`"))?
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

    /// Refuses a cluster whose issuer is none of these, so that the wrong context does no harm.
    pub async fn check_issuer(&self, expected: &[Issuer]) -> Result<Issuer> {
        let live = self.issuer().await?.unwrap_or("not set".into());
        expected
            .iter()
            .find(|issuer| issuer.to_string() == live)
            .cloned()
            .ok_or_else(|| {
                Error::refused(format!(
                    "the serviceAccountIssuer of the cluster at {} is {live}, not this stack's {}",
                    self.url,
                    join(expected)
                ))
                .hint("check --kubeconfig and its current context. If that issuer was deleted, run `credstrap recover`")
            })
    }

    /// Returns whether that is a change.
    pub async fn set_issuer(&self, issuer: &Issuer) -> Result<bool> {
        if self.issuer().await? == Some(issuer.to_string()) {
            return Ok(false);
        }
        let patch = Patch::Merge(json!({"spec": {"serviceAccountIssuer": issuer}}));
        let patched = self
            .custom("config.openshift.io", "Authentication")
            .patch("cluster", &PatchParams::default(), &patch)
            .await;
        patched
            .map(|_| true)
            .map_err(self.failed("patch the Authentication `cluster`"))
    }

    /// What shows that some API server still signs as another issuer, if anything does.
    pub async fn lags_behind(&self, issuer: &Issuer) -> Result<Option<String>> {
        let wanted = issuer.to_string();
        let status = self.operator_status().await?;
        let signing = many(&status["serviceAccountIssuers"])
            .iter()
            .find(|it| it["expirationTime"].is_null());
        if signing.is_some_and(|it| it["name"] != wanted) {
            return Ok(Some(format!(
                "the kube-apiserver operator has yet to take up {issuer}"
            )));
        }
        let mut behind = Vec::new();
        for node in many(&status["nodeStatuses"]) {
            // The operator does not take back a revision that is on its way.
            let revisions = [&node["targetRevision"], &status["latestAvailableRevision"]];
            let coming = revisions
                .into_iter()
                .filter(|it| it.as_u64() > node["currentRevision"].as_u64());
            for revision in [&node["currentRevision"]].into_iter().chain(coming) {
                if self.issuer_of_revision(revision).await?.as_ref() != Some(&wanted) {
                    behind.push(node["nodeName"].as_str().unwrap_or_default());
                    break;
                }
            }
        }
        if !behind.is_empty() {
            return Ok(Some(format!(
                "the API servers on {} do not sign as {issuer} yet, or are about to stop",
                join(behind)
            )));
        }
        for _ in 0..TOKENS_TO_SAMPLE {
            let token = self.any_token(super::PROBE_AUDIENCE).await?;
            if token.issuer != wanted {
                return Ok(Some(format!(
                    "the cluster still signs tokens as {}, not as {issuer}",
                    token.issuer
                )));
            }
        }
        Ok(None)
    }

    /// The issuers that OpenShift's API servers still accept, each with the Unix time at which they
    /// stop.
    pub async fn expiring_issuers(&self) -> Result<Vec<(String, i64)>> {
        let entry = |it: &Value| {
            Some((
                it["name"].as_str()?.into(),
                time::parse(it["expirationTime"].as_str()?)?,
            ))
        };
        Ok(
            many(&self.operator_status().await?["serviceAccountIssuers"])
                .iter()
                .filter_map(entry)
                .collect(),
        )
    }

    /// Null on a cluster without OpenShift's operator.
    pub(super) async fn operator_status(&self) -> Result<Value> {
        let operator = self
            .custom("operator.openshift.io", "KubeAPIServer")
            .get_opt("cluster")
            .await;
        let operator = operator.map_err(self.failed("read the KubeAPIServer `cluster`"))?;
        Ok(operator
            .map(|it| it.data["status"].clone())
            .unwrap_or_default())
    }

    /// The operator's conditions would not do: they say "rolled out" just after a patch too.
    async fn issuer_of_revision(&self, revision: &Value) -> Result<Option<String>> {
        let map = self
            .config_map(SERVERS, &format!("config-{revision}"))
            .await?;
        let config: Option<Value> =
            map.and_then(|map| serde_json::from_str(map.data?.get("config.yaml")?).ok());
        Ok(config.and_then(|it| texts(&it["apiServerArguments"]["service-account-issuer"]).next()))
    }
}
