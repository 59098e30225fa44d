//! What OpenShift's kube-apiserver operator keeps of the signing key.
//! Of its Secrets, only the public halves leave this file.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{DeleteParams, Preconditions};

use super::{Cluster, has_status, text_in};
use crate::model::error::{Error, Kind, Result};
use crate::model::keys::PublicKey;

const NEXT: (&str, &str) = (
    "openshift-kube-apiserver-operator",
    "next-bound-service-account-signing-key",
);
const ACTIVE: (&str, &str) = (
    "openshift-kube-apiserver",
    "bound-service-account-signing-key",
);

/// The key that the operator has made for the API servers.
pub struct NextKey {
    pub public: PublicKey,
    version: Preconditions,
}

impl Cluster {
    pub async fn has_operator(&self) -> Result<bool> {
        self.has_namespace(NEXT.0).await
    }

    /// The keys whose tokens AWS has to accept. OpenShift's API servers know legacy and rotated-out
    /// keys too, which must never be published.
    pub async fn public_keys(&self) -> Result<Vec<PublicKey>> {
        let known = PublicKey::all_in(&self.get_json("/openid/v1/jwks").await?.to_string());
        let known = known.map_err(|why| {
            Error::new(
                Kind::Cluster,
                format!("cannot use the cluster's keys: {why}"),
            )
        })?;
        if !self.has_operator().await? {
            return Ok(known);
        }
        let signing = self.signing_kid().await?;
        let mut keys = Vec::from_iter(known.into_iter().find(|key| key.kid() == signing));
        if keys.is_empty() {
            let problem = format!("the cluster signs with {signing}, which its key set lacks");
            return Err(Error::new(Kind::Cluster, problem)
                .hint("let the API servers settle, then run the same command again"));
        }
        keys.extend(
            self.next_key()
                .await?
                .map(|next| next.public)
                .filter(|next| next.kid() != signing),
        );
        Ok(keys)
    }

    /// `None` while the operator has yet to make one.
    pub async fn next_key(&self) -> Result<Option<NextKey>> {
        Ok(self.secret(NEXT.0, NEXT.1).await?.and_then(|secret| {
            // The operator replaces a pair that is half empty.
            secret
                .data
                .as_ref()?
                .get("service-account.key")
                .filter(|key| !key.0.is_empty())?;
            Some(NextKey {
                public: public_key(&secret)?,
                version: Preconditions {
                    uid: secret.uid(),
                    resource_version: secret.resource_version(),
                },
            })
        }))
    }

    /// Deletes that very Secret and no successor of it, which makes the operator generate a key.
    pub async fn discard(&self, key: &NextKey) -> Result<()> {
        match self
            .secrets(NEXT.0)
            .delete(
                NEXT.1,
                &DeleteParams::default().preconditions(key.version.clone()),
            )
            .await
        {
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
            let data_writes = secret.managed_fields().iter().filter(|entry| {
                entry
                    .fields_v1
                    .as_ref()
                    .is_some_and(|fields| fields.0.get("f:data").is_some())
            });
            data_writes
                .filter_map(|entry| entry.time.as_ref())
                .map(|time| time.0.as_second())
                .max()
        }))
    }
}

fn public_key(secret: &Secret) -> Option<PublicKey> {
    PublicKey::from_pem(&text_in(secret, "service-account.pub")?).ok()
}
