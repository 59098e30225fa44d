//! What a cluster's API servers sign and accept, and since when.

use super::live::{answer, list};
use super::{
    ActiveKey, Answer, ApiServer, BoundKeys, LiveCluster, NextKey, Pod, Reading, Rollout,
    TokenSample,
};
use crate::model::error::{Error, Kind};
use crate::model::join;
use crate::model::keys::PublicKey;
use crate::model::names::Issuer;
use crate::model::time::DAY;

/// What is known of when the API servers switched, apart from their own starts. Unix times.
#[derive(Clone, Copy, Default)]
pub struct SwitchBounds {
    /// They were seen not to have switched then.
    pub not_before: Option<i64>,
    /// They were seen to have switched by then. A later restart has changed nothing.
    pub not_after: Option<i64>,
}

impl LiveCluster {
    pub fn servers(&self) -> Answer<&[ApiServer]> {
        list(&self.servers, Reading::Servers)
    }

    pub fn next_key(&self) -> Answer<Option<&NextKey>> {
        answer(&self.next_key, Reading::NextKey)
    }

    pub fn next_kid(&self) -> Answer<Option<String>> {
        Ok(self.next_key()?.map(|next| next.public.kid()))
    }

    pub fn active_key(&self) -> Answer<Option<&ActiveKey>> {
        answer(&self.active_key, Reading::ActiveKey)
    }

    pub fn accepted_keys(&self) -> Answer<&[PublicKey]> {
        list(&self.accepted_keys, Reading::AcceptedKeys)
    }

    pub fn bound_keys(&self) -> Answer<BoundKeys> {
        Ok(answer(&self.bound_keys, Reading::BoundKeys)?
            .cloned()
            .unwrap_or_default())
    }

    /// Empty on a cluster without OpenShift's operator.
    pub fn rollout(&self) -> Answer<Rollout> {
        Ok(answer(&self.rollout, Reading::Rollout)?
            .cloned()
            .unwrap_or_default())
    }

    /// Fresh tokens. A preview that may request none goes by what the cluster says it signs with.
    pub fn tokens(&self) -> Answer<Vec<TokenSample>> {
        let is_denied = self
            .tokens
            .failure()
            .is_some_and(|read| Error::from(read).kind == Kind::Denied);
        if is_denied && self.may_do_without_tokens {
            let issuer = answer(&self.announced_issuer, Reading::AnnouncedIssuer)?;
            let key = match self.has_operator()? {
                true => self.active_key()?.map(|active| &active.public),
                false => self.accepted_keys()?.first(),
            };
            if let Some((issuer, key)) = issuer.zip(key) {
                return Ok(vec![TokenSample {
                    issuer: issuer.clone(),
                    kid: key.kid(),
                }]);
            }
        }
        Ok(list(&self.tokens, Reading::Tokens)?.to_vec())
    }

    pub fn signing_kid(&self) -> Answer<String> {
        let no_token = || {
            Error::new(
                Kind::Cluster,
                "the cluster has no service account to request a token for",
            )
        };
        Ok(self.tokens()?.into_iter().next().ok_or_else(no_token)?.kid)
    }

    /// The keys whose tokens AWS has to accept. OpenShift's API servers know legacy and rotated-out
    /// keys too, which must never be published.
    pub fn keys_for_aws(&self) -> Answer<Vec<PublicKey>> {
        self.signing_key_and(|| Ok(self.next_key()?.map(|next| next.public.clone())))
    }

    /// The same, without reading the Secret of the next key wherever a ConfigMap can tell.
    pub fn keys_for_aws_by_config(&self) -> Answer<Vec<PublicKey>> {
        match answer(&self.newest_key, Reading::NewestKey)? {
            Some(newest) => self.signing_key_and(|| Ok(Some(newest.clone()))),
            None => self.keys_for_aws(),
        }
    }

    fn signing_key_and(
        &self,
        next_key: impl Fn() -> Answer<Option<PublicKey>>,
    ) -> Answer<Vec<PublicKey>> {
        let accepted = self.accepted_keys()?;
        if !self.has_operator()? {
            return Ok(accepted.to_vec());
        }
        let kid = self.signing_kid()?;
        let Some(signing) = accepted.iter().find(|key| key.kid() == kid) else {
            let problem = format!("the cluster signs with {kid}, which its key set lacks");
            return Err(Error::new(Kind::Cluster, problem)
                .hint("let the API servers settle, then run the same command again")
                .into());
        };
        let next = next_key()?.filter(|next| next.kid() != kid);
        Ok([signing.clone()].into_iter().chain(next).collect())
    }

    /// What shows that some API server still signs as another issuer, if anything does.
    pub fn lags_behind(&self, issuer: &Issuer) -> Answer<Option<String>> {
        let wanted = issuer.to_string();
        let rollout = self.rollout()?;
        if rollout.issuer.is_some_and(|taken_up| taken_up != wanted) {
            return Ok(Some(format!(
                "the kube-apiserver operator has yet to take up {issuer}"
            )));
        }
        let is_behind =
            |issuers: &[Option<String>]| issuers.iter().any(|it| it.as_ref() != Some(&wanted));
        let nodes = rollout
            .issuers_by_node
            .iter()
            .filter(|(_, issuers)| is_behind(issuers));
        let behind = join(nodes.map(|(name, _)| name));
        if !behind.is_empty() {
            return Ok(Some(format!(
                "the API servers on {behind} do not sign as {issuer} yet, or are about to stop"
            )));
        }
        let other = self
            .tokens()?
            .into_iter()
            .find(|token| token.issuer != wanted);
        Ok(other.map(|token| {
            format!(
                "the cluster still signs tokens as {}, not as {issuer}",
                token.issuer
            )
        }))
    }

    /// When OpenShift's issuer was changed, if that was within the day for which it keeps the old
    /// one.
    pub fn issuer_changed_at(&self) -> Answer<Option<i64>> {
        let last_expiry = self
            .rollout()?
            .expiring
            .iter()
            .map(|(_, expiry)| *expiry)
            .max();
        Ok(last_expiry.map(|expiry| expiry - DAY.as_secs().cast_signed()))
    }

    /// What shows that some API server may still sign with this key, if anything does.
    pub fn may_sign_with(&self, kid: &str) -> Answer<Option<String>> {
        if self.tokens()?.iter().any(|token| token.kid == kid) {
            return Ok(Some(format!("the cluster still signs tokens with {kid}")));
        }
        let active = self.active_key()?;
        if active.is_some_and(|active| active.public.kid() == kid) {
            return Ok(Some("the API servers have yet to get the new key".into()));
        }
        self.servers_older_than(active.and_then(|active| active.since))
    }

    /// Names the API servers that have not started since they got their key, which they read only
    /// then.
    pub fn servers_older_than(&self, handed_over: Option<i64>) -> Answer<Option<String>> {
        let is_older =
            |server: &&ApiServer| server.started.is_none() || server.started < handed_over;
        let behind = join(
            self.servers()?
                .iter()
                .filter(is_older)
                .map(|server| &server.name),
        );
        Ok((!behind.is_empty()).then(|| {
            format!("these API servers have not started since they got the new key: {behind}")
        }))
    }

    /// What shows that some API server still accepts this key's tokens, if anything does.
    pub fn accepts(&self, kid: &str) -> Answer<Option<String>> {
        let mut nodes = answer(&self.keys_by_node, Reading::KeysByNode)?
            .into_iter()
            .flatten();
        if let Some((name, _)) = nodes.find(|(_, kids)| kids.iter().any(|its| its == kid)) {
            return Ok(Some(format!(
                "the API server on {name} still accepts the key"
            )));
        }
        let is_accepted = self.accepted_keys()?.iter().any(|key| key.kid() == kid);
        Ok(is_accepted.then(|| "the API servers still accept the key".into()))
    }

    /// When the last API server began to sign as it does now, with its issuer and its key. A server
    /// reads both only as it starts. `None` if nothing dates the switch.
    pub fn switched_at(&self, bounds: SwitchBounds) -> Answer<Option<i64>> {
        let last_start = self
            .servers()?
            .iter()
            .filter_map(|server| server.started)
            .max();
        let latest = last_start.into_iter().chain(bounds.not_after).min();
        Ok(latest.map(|time| {
            bounds
                .not_before
                .map_or(time, |earliest| time.max(earliest))
        }))
    }

    /// The pods that may hold a token from before the switch, each with the Unix time until which
    /// it may.
    pub fn pods_with_old_tokens(
        &self,
        switched_at: i64,
        audiences: &[String],
        now: i64,
    ) -> Answer<Vec<(&Pod, i64)>> {
        let pods = self.pods(None)?.iter();
        let holders =
            pods.filter_map(|pod| Some((pod, pod.old_token_until(switched_at, audiences)?)));
        Ok(holders.filter(|(_, until)| *until >= now).collect())
    }
}
