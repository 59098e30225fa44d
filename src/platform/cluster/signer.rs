//! What OpenShift's kube-apiserver operator keeps of the signing key, and who still holds older tokens.
//! Of its Secrets, only the public halves leave this file.

use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, ListParams, Preconditions};

use super::{Cluster, has_status, text_in};
use crate::base::error::Result;
use crate::base::keys::PublicKey;
use crate::base::names::AUDIENCES;

const NEXT: (&str, &str) = ("openshift-kube-apiserver-operator", "next-bound-service-account-signing-key");
const ACTIVE: (&str, &str) = ("openshift-kube-apiserver", "bound-service-account-signing-key");
const POD_PAGE: u32 = 250;

/// The key that the operator has made for the API servers.
pub struct NextKey {
    pub public: PublicKey,
    version: Preconditions,
}

impl Cluster {
    /// `None` while the operator has yet to make one.
    pub async fn next_key(&self) -> Result<Option<NextKey>> {
        Ok(self.secret(NEXT.0, NEXT.1).await?.and_then(|secret| {
            // The operator replaces a pair that is half empty.
            secret.data.as_ref()?.get("service-account.key").filter(|key| !key.0.is_empty())?;
            Some(NextKey {
                public: public_key(&secret)?,
                version: Preconditions { uid: secret.uid(), resource_version: secret.resource_version() },
            })
        }))
    }

    /// Deletes that very Secret and no successor of it, which makes the operator generate a key.
    pub async fn discard(&self, key: &NextKey) -> Result<()> {
        match self.secrets(NEXT.0).delete(NEXT.1, &DeleteParams::default().preconditions(key.version.clone())).await {
            Err(error) if !has_status(&error, 404) && !has_status(&error, 409) => {
                Err(self.failed(&format!("delete the Secret {}", NEXT.1))(error))
            }
            _ => Ok(()),
        }
    }

    /// When the operator handed this key to the API servers, if it has.
    pub async fn promoted_at(&self, kid: &str) -> Result<Option<i64>> {
        let active = self
            .secret(ACTIVE.0, ACTIVE.1)
            .await?
            .filter(|secret| public_key(secret).is_some_and(|key| key.kid() == kid));
        Ok(active.and_then(|secret| {
            let data_writes = secret
                .managed_fields()
                .iter()
                .filter(|entry| entry.fields_v1.as_ref().is_some_and(|fields| fields.0.get("f:data").is_some()));
            data_writes.filter_map(|entry| entry.time.as_ref()).map(|time| time.0.as_second()).max()
        }))
    }

    /// The live pods, as `namespace/name`, that got a token for AWS no later than `moment`.
    pub async fn pods_with_tokens_from(&self, moment: i64) -> Result<Vec<String>> {
        let (api, mut page, mut old) =
            (Api::<Pod>::all(self.client.clone()), ListParams::default().limit(POD_PAGE), Vec::new());
        loop {
            let pods = api.list(&page).await.map_err(self.failed("list pods"))?;
            let is_old =
                |pod: &&Pod| projects_token_for_aws(pod) && live_since(pod).is_some_and(|start| start <= moment);
            old.extend(
                pods.iter()
                    .filter(is_old)
                    .map(|pod| format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any())),
            );
            page.continue_token = pods.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return Ok(old);
            }
        }
    }
}

fn public_key(secret: &Secret) -> Option<PublicKey> {
    PublicKey::from_pem(&text_in(secret, "service-account.pub")?).ok()
}

fn projects_token_for_aws(pod: &Pod) -> bool {
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let sources = volumes.filter_map(|volume| volume.projected.as_ref()?.sources.as_ref()).flatten();
    sources
        .filter_map(|source| source.service_account_token.as_ref()?.audience.as_deref())
        .any(|audience| AUDIENCES.contains(&audience))
}

/// A restarted container keeps its pod's token, so the pod's start counts. A pending pod may have its token already.
fn live_since(pod: &Pod) -> Option<i64> {
    let status = pod.status.as_ref();
    if matches!(status.and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed")) {
        return None;
    }
    status
        .and_then(|status| status.start_time.as_ref())
        .or(pod.metadata.creation_timestamp.as_ref())
        .map(|time| time.0.as_second())
}
