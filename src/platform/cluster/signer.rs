//! What OpenShift's kube-apiserver operator keeps of the signing key.
//! Of its Secrets, only the public halves leave this file.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{DeleteParams, Preconditions};

use super::{Cluster, TOKENS_TO_SAMPLE, has_status, text_in};
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::join;
use credstrap_core::model::keys::PublicKey;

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
        self.public_keys_with(async { Ok(self.next_key().await?.map(|next| next.public)) })
            .await
    }

    /// The same, without fetching the Secret that holds the next key wherever a ConfigMap can tell.
    pub async fn public_keys_from_config(&self) -> Result<Vec<PublicKey>> {
        match self.newest_bound_key().await? {
            Some(newest) => self.public_keys_with(async { Ok(Some(newest)) }).await,
            None => self.public_keys().await,
        }
    }

    async fn public_keys_with(
        &self,
        next: impl Future<Output = Result<Option<PublicKey>>>,
    ) -> Result<Vec<PublicKey>> {
        let known = self.verifying_keys().await?;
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
        keys.extend(next.await?.filter(|next| next.kid() != signing));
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

    /// What shows that some API server may still sign with this key, if anything does.
    pub async fn may_sign_with(&self, kid: &str) -> Result<Option<String>> {
        for _ in 0..TOKENS_TO_SAMPLE {
            if self.signing_kid().await? == kid {
                return Ok(Some(format!("the cluster still signs tokens with {kid}")));
            }
        }
        let active = self.secret(ACTIVE.0, ACTIVE.1).await?;
        if active
            .as_ref()
            .and_then(public_key)
            .is_some_and(|key| key.kid() == kid)
        {
            return Ok(Some("the API servers have yet to get the new key".into()));
        }
        self.servers_older_than(active.as_ref().and_then(last_write))
            .await
    }

    /// Names the API servers that have not started since they got their key, which they read only
    /// then.
    pub async fn servers_older_than(&self, promotion: Option<i64>) -> Result<Option<String>> {
        let servers = self.api_server_starts().await?;
        let behind = join(
            servers
                .iter()
                .filter(|(_, start)| start.is_none() || *start < promotion)
                .map(|(name, _)| name),
        );
        Ok((!behind.is_empty()).then(|| {
            format!("these API servers have not started since they got the new key: {behind}")
        }))
    }

    /// When the operator handed this key to the API servers, if it has.
    pub async fn promoted_at(&self, kid: &str) -> Result<Option<i64>> {
        let active = self.secret(ACTIVE.0, ACTIVE.1).await?;
        Ok(active
            .filter(|secret| public_key(secret).is_some_and(|key| key.kid() == kid))
            .as_ref()
            .and_then(last_write))
    }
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
