//! What the cloud credential operator has provisioned with long-lived credentials, and making it
//! stop.

use kube::api::{DynamicObject, ListParams, Patch, PatchParams};
use serde_json::{Value, json};

use super::Cluster;
use crate::model::error::Result;
use crate::model::names::SecretRef;

/// An AWS CredentialsRequest that the operator has served.
pub struct Provisioned {
    pub secret: SecretRef,
    /// The IAM user that it minted, if it did, and that user's inline policy.
    pub user: Option<(String, String)>,
}

impl Cluster {
    pub async fn provisioned(&self) -> Result<Vec<Provisioned>> {
        let listed = self
            .custom("cloudcredential.openshift.io", "CredentialsRequest")
            .list(&ListParams::default())
            .await;
        let read = |request: &DynamicObject| {
            let (spec, status) = (&request.data["spec"], &request.data["status"]);
            let text = |value: &Value| value.as_str().filter(|it| !it.is_empty()).map(String::from);
            let secret = SecretRef {
                namespace: text(&spec["secretRef"]["namespace"])?,
                name: text(&spec["secretRef"]["name"])?,
            };
            let user = text(&status["providerStatus"]["user"]).map(|user| {
                let policy =
                    text(&status["providerStatus"]["policy"]).unwrap_or(format!("{user}-policy"));
                (user, policy)
            });
            (spec["providerSpec"]["kind"] == "AWSProviderSpec" && status["provisioned"] == true)
                .then_some(Provisioned { secret, user })
        };
        Ok(listed
            .map_err(self.failed("list the CredentialsRequests"))?
            .iter()
            .filter_map(read)
            .collect())
    }

    /// Returns whether that is a change.
    pub async fn set_manual_mode(&self) -> Result<bool> {
        let api = self.custom("operator.openshift.io", "CloudCredential");
        let live = api
            .get("cluster")
            .await
            .map_err(self.failed("read the CloudCredential `cluster`"))?;
        if live.data["spec"]["credentialsMode"] == "Manual" {
            return Ok(false);
        }
        let patch = Patch::Merge(json!({"spec": {"credentialsMode": "Manual"}}));
        api.patch("cluster", &PatchParams::default(), &patch)
            .await
            .map(|_| true)
            .map_err(self.failed("patch the CloudCredential `cluster`"))
    }
}
