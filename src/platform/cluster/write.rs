//! Makes one write to the cluster.

use k8s_openapi::api::core::v1::{self as core, ConfigMap, Secret};
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use serde_json::{Map, Value, json};

use super::{Cluster, NOTE_KEY, NOTE_NAMESPACE, OPERATOR, SERVERS, UPGRADEABLE_TO, has_status};
use credstrap_core::model::cluster::{KEEP_STATIC, NextKey, SecretManifest};
use credstrap_core::model::error::{Error, Result, Retry};
use credstrap_core::model::inventory::LostIssuer;
use credstrap_core::model::manifests::{REGIONAL_ANNOTATION, ROLE_ANNOTATION};
use credstrap_core::model::names::{RoleArn, SecretRef, ServiceAccount};
use credstrap_core::planner::ClusterEdit;
use credstrap_core::planner::resource::in_cluster::{BOUND_KEYS, NEXT_KEY, RECOVERY_NOTE};

/// kubectl keeps a copy of a Secret's data in it.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

impl Cluster {
    pub async fn write(&self, edit: &ClusterEdit) -> Result<()> {
        match edit {
            ClusterEdit::SetIssuer(issuer) => {
                let patch = json!({"spec": {"serviceAccountIssuer": issuer}});
                self.patch_singleton("config.openshift.io", "Authentication", patch)
                    .await
            }
            ClusterEdit::SetManualMode => {
                let patch = json!({"spec": {"credentialsMode": "Manual"}});
                self.patch_singleton("operator.openshift.io", "CloudCredential", patch)
                    .await
            }
            ClusterEdit::SetUpgradeableTo(version) => {
                let patch =
                    json!({"metadata": {"annotations": {UPGRADEABLE_TO: version.to_string()}}});
                self.patch_singleton("operator.openshift.io", "CloudCredential", patch)
                    .await
            }
            ClusterEdit::CreateSecret(manifest) => self.create_secret(manifest).await,
            ClusterEdit::PatchSecret { manifest, dropped } => {
                // In a merge patch, null removes a key.
                let mut patch = manifest.object.clone();
                for key in dropped {
                    patch["data"][key] = Value::Null;
                    patch["metadata"]["annotations"][LAST_APPLIED] = Value::Null;
                }
                self.patch_secret(&manifest.name, patch).await
            }
            ClusterEdit::MarkAsKeepingStaticKeys(name) => {
                self.patch_secret(
                    name,
                    json!({"metadata": {"annotations": {KEEP_STATIC: "true"}}}),
                )
                .await
            }
            ClusterEdit::DiscardNextKey(key) => self.discard(key).await,
            ClusterEdit::RemoveBoundKey {
                entries,
                resource_version,
                ..
            } => {
                let removed: Map<_, _> = entries
                    .iter()
                    .map(|name| (name.clone(), Value::Null))
                    .collect();
                let patch = Patch::Merge(
                    json!({"metadata": {"resourceVersion": resource_version}, "data": removed}),
                );
                let patched = self
                    .api::<ConfigMap>(Some(SERVERS))
                    .patch(BOUND_KEYS, &PatchParams::default(), &patch)
                    .await;
                self.written(
                    patched,
                    &format!("patch the ConfigMap {SERVERS}/{BOUND_KEYS}"),
                )
            }
            ClusterEdit::NoteLoss(lost) => self.note_loss(lost).await,
            ClusterEdit::ForgetLoss => {
                match self
                    .api::<ConfigMap>(Some(NOTE_NAMESPACE))
                    .delete(RECOVERY_NOTE, &DeleteParams::default())
                    .await
                {
                    Err(error) if has_status(&error, 404) => Ok(()),
                    deleted => self.written(
                        deleted,
                        &format!("delete the ConfigMap {NOTE_NAMESPACE}/{RECOVERY_NOTE}"),
                    ),
                }
            }
            ClusterEdit::Annotate(account, role) => self.annotate(account, role.as_ref()).await,
        }
    }

    /// After a conflict, the executor reads the object again.
    fn written<T>(&self, result: kube::Result<T>, attempt: &str) -> Result<()> {
        result.map(drop).map_err(|error| {
            let retry = if has_status(&error, 409) {
                Retry::Reread
            } else {
                Retry::Never
            };
            self.failed(attempt)(error).retry(retry)
        })
    }

    async fn patch_singleton(&self, group: &str, kind: &str, patch: Value) -> Result<()> {
        let patched = self
            .custom(group, kind)
            .patch("cluster", &PatchParams::default(), &Patch::Merge(patch))
            .await;
        self.written(patched, &format!("patch the {kind} `cluster`"))
    }

    async fn create_secret(&self, manifest: &SecretManifest) -> Result<()> {
        let name = &manifest.name;
        // serde's own message would quote the value, which may be secret.
        let secret: Secret = serde_json::from_value(manifest.object.clone()).map_err(|_| {
            Error::input(format!("the manifest of {name} is not a valid v1 Secret"))
        })?;
        let created = self
            .secrets(&name.namespace)
            .create(&PostParams::default(), &secret)
            .await;
        self.written(created, &format!("apply the Secret {name}"))
    }

    async fn patch_secret(&self, name: &SecretRef, patch: Value) -> Result<()> {
        let patched = self
            .secrets(&name.namespace)
            .patch(&name.name, &PatchParams::default(), &Patch::Merge(patch))
            .await;
        self.written(patched, &format!("apply the Secret {name}"))
    }

    /// Deletes that very Secret, and no successor of it.
    async fn discard(&self, key: &NextKey) -> Result<()> {
        let unchanged = Preconditions {
            uid: key.uid.clone(),
            resource_version: key.resource_version.clone(),
        };
        match self
            .secrets(OPERATOR)
            .delete(NEXT_KEY, &DeleteParams::default().preconditions(unchanged))
            .await
        {
            Err(error) if has_status(&error, 404) || has_status(&error, 409) => Ok(()),
            deleted => self.written(deleted, &format!("delete the Secret {NEXT_KEY}")),
        }
    }

    async fn note_loss(&self, lost: &LostIssuer) -> Result<()> {
        let map = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": RECOVERY_NOTE},
            "data": {NOTE_KEY: json!(lost).to_string()},
        });
        let maps = self.api::<ConfigMap>(Some(NOTE_NAMESPACE));
        let applied = maps
            .patch(
                RECOVERY_NOTE,
                &PatchParams::apply("credstrap").force(),
                &Patch::Apply(map),
            )
            .await;
        self.written(
            applied,
            &format!("write the ConfigMap {NOTE_NAMESPACE}/{RECOVERY_NOTE}"),
        )
    }

    async fn annotate(&self, account: &ServiceAccount, role: Option<&RoleArn>) -> Result<()> {
        let mut annotations = json!({ROLE_ANNOTATION: role});
        let live = self.service_account(account).await?;
        if role.is_some()
            && live.is_some_and(|live| !live.annotations().contains_key(REGIONAL_ANNOTATION))
        {
            annotations[REGIONAL_ANNOTATION] = json!("true");
        }
        let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
        let accounts = self.api::<core::ServiceAccount>(Some(&account.namespace));
        let patched = accounts
            .patch(&account.name, &PatchParams::default(), &patch)
            .await;
        self.written(patched, &format!("annotate the ServiceAccount {account}"))
    }
}
