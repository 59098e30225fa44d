//! A ConfigMap that keeps a lost provider's marks until its successor is in service.
//! AWS may have no place for them meanwhile, and any rerun has the cluster at hand.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, Patch, PatchParams};
use serde_json::json;

use super::{Cluster, has_status};
use credstrap_core::model::error::Result;
use credstrap_core::model::inventory::LostIssuer;

const NAMESPACE: &str = "kube-system";
const NAME: &str = "credstrap-recovery";
const KEY: &str = "lost-issuer.json";

impl Cluster {
    pub async fn noted_loss(&self) -> Result<Option<LostIssuer>> {
        let map = self.config_map(NAMESPACE, NAME).await?;
        Ok(map.and_then(|map| serde_json::from_str(map.data?.get(KEY)?).ok()))
    }

    pub async fn note_loss(&self, lost: &LostIssuer) -> Result<()> {
        let data = json!({KEY: json!(lost).to_string()});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}, "data": data});
        let api = self.api::<ConfigMap>(Some(NAMESPACE));
        let applied = api
            .patch(
                NAME,
                &PatchParams::apply("credstrap").force(),
                &Patch::Apply(map),
            )
            .await;
        applied
            .map(drop)
            .map_err(self.failed(&format!("write the ConfigMap {NAMESPACE}/{NAME}")))
    }

    pub async fn forget_loss(&self) -> Result<()> {
        match self
            .api::<ConfigMap>(Some(NAMESPACE))
            .delete(NAME, &DeleteParams::default())
            .await
        {
            Err(error) if !has_status(&error, 404) => Err(self
                .failed(&format!("delete the ConfigMap {NAMESPACE}/{NAME}"))(
                error
            )),
            _ => Ok(()),
        }
    }
}
