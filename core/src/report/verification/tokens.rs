//! The link between the published keys and whatever signs the tokens: a local key, a token file or
//! a cluster.

use super::{GivenToken, Tokens, Verdict, Verifier, behind, failed, passed, skipped};
use crate::model::cluster::Answer;
use crate::model::join;
use crate::model::keys::{Jwks, PrivateKey};

const SIGNING_KEY: &str = "signing key";
const CLUSTER_ISSUER: &str = "cluster issuer";
const CLUSTER_KEYS: &str = "cluster keys";

impl Verifier<'_> {
    /// `keys` are the published ones, if known. Returns the private key, if the logins are to use it.
    pub(super) fn token_source(&self, keys: Option<&Jwks>) -> Option<&PrivateKey> {
        match self.tokens {
            Tokens::File(token) => self.link("token", self.token(token, keys)),
            Tokens::Cluster => self.cluster(keys),
            Tokens::Signed(_) if !self.desired.is_add_on => {
                self.link(SIGNING_KEY, self.local_key(keys));
                return self.desired.key.private();
            }
            // An add-on often shares its directory with the cluster's stack. Any other key there proves
            // nothing.
            Tokens::Signed(local) => {
                let named = self.manifests_issuer().ok().flatten();
                let is_clusters_directory =
                    named.is_some() && named == self.desired.issuer().map(ToString::to_string);
                return local.private().filter(|_| is_clusters_directory);
            }
        }
        None
    }

    fn cluster(&self, keys: Option<&Jwks>) {
        let issuers: Vec<_> = self
            .desired
            .providers()
            .into_iter()
            .map(|it| it.issuer)
            .collect();
        if issuers.is_empty() {
            return self.check(CLUSTER_ISSUER, skipped("the issuer is unknown"));
        }
        self.link(
            CLUSTER_ISSUER,
            self.home
                .cluster
                .check_issuer(&issuers)
                .map_or_else(Verdict::from, passed),
        );
        let verdict = self.on_the_right_cluster(|| self.cluster_keys(keys));
        // An unpublished next key breaks no login yet.
        let signs_unpublished = self
            .home
            .cluster
            .signing_kid()
            .is_ok_and(|kid| keys.is_some_and(|keys| !keys.has_kid(&kid)));
        if signs_unpublished {
            self.link(CLUSTER_KEYS, verdict)
        } else {
            self.check(CLUSTER_KEYS, verdict)
        }
    }

    /// Another cluster's keys and Secrets are bound to differ, and the remedies would do it harm.
    pub(super) fn on_the_right_cluster(&self, check: impl FnOnce() -> Answer<Verdict>) -> Verdict {
        if self
            .found
            .borrow()
            .broken_links
            .iter()
            .any(|link| link == CLUSTER_ISSUER)
        {
            return behind(CLUSTER_ISSUER);
        }
        check().unwrap_or_else(Verdict::from)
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

    fn token(&self, token: &GivenToken, keys: Option<&Jwks>) -> Verdict {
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
                &format!(
                    "restart the pod; if the cluster still signs with that key, {}",
                    self.home.located().key_history().way_to_publish(&token.kid)
                ),
            )
        } else {
            passed(format!("for {}, signed by {}", token.subject, token.kid))
        }
    }

    /// The API server also accepts legacy and rotated-out keys, but those sign no token for AWS.
    fn cluster_keys(&self, published: Option<&Jwks>) -> Answer<Verdict> {
        let cluster = &self.home.cluster;
        let located = self.home.located();
        let Some(published) = published else {
            return Ok(skipped("keys.json could not be read"));
        };
        let signing = cluster.signing_kid()?;
        if !published.has_kid(&signing) {
            return Ok(failed(
                format!("the cluster signs with {signing}, which is not in keys.json"),
                &located.key_history().way_to_publish(&signing),
            ));
        }
        Ok(match cluster.next_kid()?.filter(|next| *next != signing) {
            None => passed(format!(
                "the cluster signs with {signing}, which is published"
            )),
            Some(next) if published.has_kid(&next) => passed(format!(
                "the signing key {signing} and the next one, {next}, are published"
            )),
            Some(next) => failed(
                format!(
                    "the cluster will sign with {next} from its API servers' \
                     next start, and keys.json lacks that key"
                ),
                &match located.key_history().open_revocation() {
                    Some(_) => located.key_history().way_to_publish(&next),
                    None => "run rotate-signing-key at once, which publishes it".into(),
                },
            ),
        })
    }
}
