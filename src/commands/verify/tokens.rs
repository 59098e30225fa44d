//! The link between the published keys and whatever signs the tokens: a local key, a token file or
//! a cluster.

use super::{Tokens, Verdict, Verifier, behind, failed, passed, skipped};
use crate::platform::cluster::Cluster;
use crate::platform::manifest_files;
use crate::system::key_files;
use crate::system::token::Token;
use credstrap_core::model::error::Result;
use credstrap_core::model::join;
use credstrap_core::model::keys::{Jwks, PrivateKey};

const SIGNING_KEY: &str = "signing key";
const CLUSTER_ISSUER: &str = "cluster issuer";

impl Verifier<'_> {
    /// `keys` are the published ones, if known. Returns the private key, if the logins are to use
    /// it.
    pub(super) async fn token_source(&self, keys: Option<&Jwks>) -> Option<PrivateKey> {
        match self.tokens {
            Tokens::File(token) => self.link("token", self.token(token, keys)),
            Tokens::Cluster(cluster) => {
                let issuers: Vec<_> = self
                    .desired
                    .providers()
                    .into_iter()
                    .map(|it| it.issuer)
                    .collect();
                if issuers.is_empty() {
                    self.check(CLUSTER_ISSUER, skipped("the issuer is unknown"));
                    return None;
                }
                let checked = cluster.check_issuer(&issuers).await;
                self.link(CLUSTER_ISSUER, checked.map_or_else(Verdict::from, passed));
                let cluster_keys = async {
                    self.cluster_keys(cluster, keys)
                        .await
                        .unwrap_or_else(Verdict::from)
                };
                self.check(
                    "cluster keys",
                    self.on_the_right_cluster(cluster_keys).await,
                );
            }
            Tokens::Signed if !self.desired.is_add_on => {
                self.link(SIGNING_KEY, self.local_key(keys));
                return self.desired.key.private().cloned();
            }
            // An add-on often shares its directory with the cluster's stack; any other key there
            // proves nothing.
            Tokens::Signed => {
                let named = manifest_files::issuer_in(&self.job.wanted.output)
                    .ok()
                    .flatten();
                let is_clusters_directory =
                    named.is_some() && named == self.desired.issuer().map(ToString::to_string);
                return key_files::load(&self.job.wanted.output, None)
                    .ok()?
                    .private()
                    .filter(|_| is_clusters_directory)
                    .cloned();
            }
        }
        None
    }

    /// Another cluster's keys and Secrets are bound to differ, and the remedies would do it harm.
    pub(super) async fn on_the_right_cluster(
        &self,
        check: impl Future<Output = Verdict>,
    ) -> Verdict {
        if self
            .broken_links
            .borrow()
            .iter()
            .any(|link| link == CLUSTER_ISSUER)
        {
            return behind(CLUSTER_ISSUER);
        }
        check.await
    }

    fn local_key(&self, keys: Option<&Jwks>) -> Verdict {
        let all = self.desired.key.all_public();
        let Some(key) = all
            .iter()
            .find(|key| keys.is_some_and(|keys| !keys.has(key)))
            .or(all.first())
        else {
            return skipped("the output directory has no key");
        };
        let kid = key.kid();
        match keys {
            _ if self.desired.key_is_retired => failed(
                format!("the local key {kid} is retired"),
                "after a rotation, verify with --kubeconfig",
            ),
            None => skipped("keys.json could not be read"),
            Some(keys) if keys.has(key) => passed(format!("{kid} is published")),
            Some(_) => failed(
                format!("the local key {kid} is not in keys.json"),
                "if it is the cluster's, run create-all --keep-keys to publish it",
            ),
        }
    }

    fn token(&self, token: &Token, keys: Option<&Jwks>) -> Verdict {
        let Some(issuer) = self.desired.issuer() else {
            return skipped("the issuer is unknown");
        };
        let other = self
            .desired
            .other_provider()
            .map(|it| it.issuer)
            .filter(|it| it.to_string() == token.issuer);
        let issuer = other.as_ref().unwrap_or(issuer);
        let provider = self.inventory.provider(issuer);
        if token.issuer != issuer.to_string() {
            failed(
                format!("the token's issuer is {}, not {issuer}", token.issuer),
                "check the cluster's serviceAccountIssuer",
            )
        } else if token.expired {
            failed("the token has expired", "copy a fresh one from the pod")
        } else if provider.shows(|live| {
            !token
                .audiences
                .iter()
                .any(|audience| live.audiences.contains(audience))
        }) {
            failed(
                format!(
                    "the identity provider does not accept the token's audience {}",
                    join(&token.audiences)
                ),
                &format!(
                    "use a token that is projected for `{}`",
                    self.desired.settings.platform().audience()
                ),
            )
        } else if keys.is_some_and(|keys| !keys.has_kid(&token.kid)) {
            failed(
                format!("the token's key {} is not in keys.json", token.kid),
                "restart the pod, or publish the cluster's key with `keys add`",
            )
        } else {
            passed(format!("for {}, signed by {}", token.subject, token.kid))
        }
    }

    /// The API server also accepts legacy and rotated-out keys, but those sign no token for AWS.
    async fn cluster_keys(&self, cluster: &Cluster, published: Option<&Jwks>) -> Result<Verdict> {
        let Some(published) = published else {
            return Ok(skipped("keys.json could not be read"));
        };
        let signing = cluster.signing_kid().await?;
        if !published.has_kid(&signing) {
            return Ok(failed(
                format!("the cluster signs with {signing}, which is not in keys.json"),
                "publish it with `keys add`",
            ));
        }
        Ok(
            match cluster
                .next_key()
                .await?
                .map(|next| next.public.kid())
                .filter(|next| *next != signing)
            {
                None => passed(format!(
                    "the cluster signs with {signing}, which is published"
                )),
                Some(next) if published.has_kid(&next) => passed(format!(
                    "the signing key {signing} and the next one, {next}, are published"
                )),
                Some(next) => failed(
                    format!(
                        "the cluster will sign with {next} from its API servers' next start, and keys.json lacks that key"
                    ),
                    "run rotate-signing-key at once, which publishes it",
                ),
            },
        )
    }
}
