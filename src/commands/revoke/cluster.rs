//! The cluster's part of a revocation: a new key, and API servers that no longer accept the old
//! one.

use super::Revoker;
use crate::aws::{Backoff, PROPAGATION_PATIENCE};
use crate::commands::rotation::RESTART_NODES;
use crate::commands::switch;
use crate::platform::cluster::Cluster;
use crate::platform::cluster::verifier::BOUND_KEYS;
use credstrap_core::model::change::{Action, Change, Detail, Place};
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::keys::{KeyChange, Milestone};
use credstrap_core::model::refusal::Refusal;

const BY_HAND: &str = "give each API server a new --service-account-signing-key-file, and take the leaked key out of every \
    --service-account-key-file. Then run the same command again, which publishes the new key";

impl Revoker<'_> {
    pub(super) async fn publish_new_key(&mut self, cluster: &Cluster) -> Result<()> {
        if cluster.has_operator().await? {
            self.job
                .journal
                .stage("The operator's next key", self.replace_next_key(cluster))
                .await?;
        }
        let mut new = Vec::new();
        for key in cluster.public_keys().await? {
            let published = self.editor.published();
            if key.kid() != self.order.kid
                && !published.retired()?.has(&key)
                && !published.keys().has(&key)
            {
                new.push(key);
            }
        }
        if let Some(change) = self.editor.published().adding(&new)? {
            self.editor
                .change(KeyChange {
                    is_revocation: true,
                    ..change
                })
                .await?;
            self.reach(Milestone::NewKeyPublished).await;
        }
        Ok(())
    }

    /// The wait is bounded, since the sessions are yet to be cut off.
    async fn replace_next_key(&self, cluster: &Cluster) -> Result<()> {
        let mut backoff = Backoff::start();
        loop {
            match cluster.next_key().await? {
                Some(next) if next.public.kid() != self.order.kid => return Ok(()),
                Some(leaked) => cluster.discard(&leaked).await?,
                None => {}
            }
            if !backoff.again_within(PROPAGATION_PATIENCE).await {
                let problem = Error::new(
                    Kind::Cluster,
                    "the kube-apiserver operator has made no new key",
                );
                return Err(problem.hint("check `oc get clusteroperator kube-apiserver`, then run the same command again"));
            }
        }
    }

    /// While the API servers accept the key, a thief can ask them for tokens that the new key
    /// signs.
    pub(super) async fn shut_the_cluster(&mut self, cluster: &Cluster) -> Result<()> {
        if cluster.accepts(&self.order.kid).await?.is_some() {
            self.timeline.times.remove(&Milestone::ClusterRefusesKey);
            self.remove_from_api_servers(cluster).await?;
        }
        let refused = self.reach_once(Milestone::ClusterRefusesKey).await;
        self.cut_off(refused, Milestone::SessionsCutOffAgain)
            .await?;
        self.job.journal.advise("The cluster no longer accepts the key. Its new key was within the thief's reach, so replace that once more, with `credstrap rotate-signing-key`.");
        Ok(())
    }

    async fn remove_from_api_servers(&self, cluster: &Cluster) -> Result<()> {
        let (journal, kid) = (&self.job.journal, &self.order.kid);
        if !cluster.has_operator().await? {
            return Err(Refusal::OutOfOrder
                .because("the API servers still accept the key")
                .hint(BY_HAND));
        }
        // Any earlier, the operator would put it back, or the API servers would refuse their own
        // tokens.
        if let Some(reason) = cluster.may_sign_with(kid).await? {
            journal.outcome().text = Some(format!("{RESTART_NODES}\n"));
            let problem = format!(
                "the API servers still accept the key, and have to restart first: {reason}"
            );
            return Err(Refusal::OutOfOrder
                .because(problem)
                .hint("run the `oc adm` commands above, then the same command again"));
        }
        if cluster.remove_bound_key(kid).await? {
            let change =
                Change::new(Action::Update, format!("ConfigMap {BOUND_KEYS}")).at(Place::Cluster);
            journal.did(Change {
                details: vec![Detail::loss(format!("key {kid}"))],
                ..change
            });
        }
        switch::await_rollout(journal, async || cluster.accepts(kid).await).await
    }
}
