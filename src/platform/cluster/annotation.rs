//! The annotation that gives a live service account its role.

use k8s_openapi::api::core::v1 as core;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::Cluster;
use credstrap_core::model::Fact;
use credstrap_core::model::error::Result;
use credstrap_core::model::manifests::{REGIONAL_ANNOTATION, ROLE_ANNOTATION};
use credstrap_core::model::names::{RoleArn, ServiceAccount};

impl Cluster {
    fn service_accounts(&self, account: &ServiceAccount) -> Api<core::ServiceAccount> {
        Api::namespaced(self.client.clone(), &account.namespace)
    }

    pub(super) async fn service_account(
        &self,
        account: &ServiceAccount,
    ) -> Result<Option<core::ServiceAccount>> {
        let live = self.service_accounts(account).get_opt(&account.name).await;
        live.map_err(self.failed(&format!("read the ServiceAccount {account}")))
    }

    /// Present if the account exists, with the role that it names, if any.
    pub async fn annotated_role(&self, account: &ServiceAccount) -> Result<Fact<Option<String>>> {
        let live = self.service_account(account).await?;
        Ok(live
            .map(|live| live.annotations().get(ROLE_ANNOTATION).cloned())
            .into())
    }

    /// Without a role, it removes the annotation.
    pub async fn annotate(&self, account: &ServiceAccount, role: Option<&RoleArn>) -> Result<()> {
        let mut annotations = json!({ROLE_ANNOTATION: role});
        let live = self.service_account(account).await?;
        if role.is_some()
            && live.is_some_and(|live| !live.annotations().contains_key(REGIONAL_ANNOTATION))
        {
            annotations[REGIONAL_ANNOTATION] = json!("true");
        }
        let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
        let patched = self
            .service_accounts(account)
            .patch(&account.name, &PatchParams::default(), &patch)
            .await;
        patched
            .map(drop)
            .map_err(self.failed(&format!("annotate the ServiceAccount {account}")))
    }
}
