//! The cluster's part of a revocation: a new key, and API servers that no longer accept the old
//! one. While they do, a thief can ask them for tokens that the new key signs.

use super::Revoke;
use crate::model::cluster::SwitchBounds;
use crate::model::error::{Error, Kind};
use crate::model::keys::{KeyChange, Milestone};
use crate::model::refusal::Refusal;
use crate::model::{Message, advice, short_digest, time};
use crate::planner::Blueprint;
use crate::planner::resource::InCluster;
use crate::procedure::{Decision, Facts, Next, Notice, rotation, switch};
use crate::report::keys::KeyEntry;
use crate::shell;

/// The wait is bounded, since the sessions are yet to be cut off.
const OPERATOR_PATIENCE_SECONDS: i64 = 120;

const BY_HAND: &str = "give each API server a new --service-account-signing-key-file, and take the leaked \
    key out of every --service-account-key-file. Then run the same command again, which publishes the new key";

impl Revoke {
    /// The kid that Kubernetes gives the key, which is its fingerprint.
    fn clusters_kid(&self) -> &str {
        let other_name = self.names.iter().find(|name| **name != self.args.kid);
        other_name.unwrap_or(&self.args.kid)
    }

    pub(super) fn replace_the_next_key(&mut self, facts: &Facts) -> Decision {
        if !self.has_cluster
            || !facts.cluster().has_operator()?
            || facts.cluster().infrastructure()?.is_hosted
        {
            return Ok(Next::pass());
        }
        if facts.waited > OPERATOR_PATIENCE_SECONDS {
            let problem = Error::new(
                Kind::Cluster,
                "the kube-apiserver operator has made no new key",
            );
            return Err(problem
                .hint(
                    "check `oc get clusteroperator kube-apiserver`, \
                     then run the same command again",
                )
                .into());
        }
        rotation::replace_the_next_key(facts, self.clusters_kid())
    }

    pub(super) fn publish_the_new_key(&mut self, facts: &Facts) -> Decision {
        if !self.has_cluster {
            return Ok(Next::pass());
        }
        let published = facts.published()?;
        let retired = published.retired()?;
        let mut keys = facts.cluster().keys_for_aws()?;
        keys.retain(|key| {
            !self.is_the_leaked(key) && !retired.has(key) && !published.keys().has(key)
        });
        let Some(change) = published.adding(&keys)? else {
            return Ok(Next::pass());
        };
        let blueprint = published.blueprint(
            &KeyChange {
                is_revocation: true,
                ..change
            },
            &facts.wanted,
        )?;
        self.publishes_a_key = true;
        Ok(Next::write(blueprint))
    }

    pub(super) fn note_the_new_key(&mut self, facts: &Facts) -> Decision {
        if self.publishes_a_key && !facts.last_write_failed {
            self.published = Some(KeyEntry::all(&facts.published()?, &facts.wanted.local_key));
            self.timeline
                .times
                .insert(Milestone::NewKeyPublished, facts.now);
        }
        Ok(Next::pass())
    }

    pub(super) fn check_the_cluster_can_let_go(&mut self, facts: &Facts) -> Decision {
        self.cutoff = None;
        if !self.has_cluster {
            return Ok(self.end_without_a_cluster(facts));
        }
        let cluster = facts.cluster();
        if cluster.accepts(self.clusters_kid())?.is_none() {
            return Ok(Next::pass());
        }
        self.timeline.times.remove(&Milestone::ClusterRefusesKey);
        cluster.check_is_not_hosted(
            "replace the key. Then run the same command again, which publishes the new one",
        )?;
        if !cluster.has_operator()? {
            let problem = Refusal::OutOfOrder.because("the API servers still accept the key");
            return Ok(Next::your_turn(problem.hint(BY_HAND)));
        }
        // Any earlier, the operator would put the key back, or the servers would refuse their own
        // tokens.
        let Some(reason) = cluster.may_sign_with(self.clusters_kid())? else {
            return Ok(Next::pass());
        };
        let problem =
            format!("the API servers still accept the key, and have to restart first: {reason}");
        let hint = "run the commands above. Once every API server has \
            restarted, run the same command again";
        let commands =
            advice::restart_api_servers(&format!("revoked-{}", short_digest(&self.args.kid)));
        Ok(Next::your_turn(Refusal::OutOfOrder.because(problem).hint(hint)).print(commands))
    }

    /// Once the key is dropped, such a pod gets 401 from the API. That can be the network's, or the
    /// operator's that drives the rollout.
    pub(super) fn check_no_pod_needs_the_key(&mut self, facts: &Facts) -> Decision {
        let cluster = facts.cluster();
        let is_bound = cluster
            .bound_keys()?
            .kids
            .values()
            .any(|kid| kid == self.clusters_kid());
        if !is_bound || self.args.old_tokens_expired {
            return Ok(Next::pass());
        }
        let switched_at = cluster
            .switched_at(SwitchBounds::default())?
            .unwrap_or(facts.now);
        let servers = cluster.servers()?;
        let mut holders = Vec::new();
        for pod in cluster
            .pods(None)?
            .iter()
            .filter(|pod| servers.iter().all(|server| server.name != pod.name))
        {
            holders.extend(
                pod.old_api_token_until(switched_at)
                    .filter(|until| *until >= facts.now)
                    .map(|until| (until + 1, pod.full_name())),
            );
        }
        let Some((last, _)) = holders.iter().max() else {
            return Ok(Next::pass());
        };
        let problem = Message::new(
            "these pods may hold API tokens that the key has signed, and would lose the API:",
        )
        .items(holders.iter().map(|(_, pod)| pod));
        let hint = format!(
            "restart them, or wait until {}, and then run the same command again. \
             To drop the key now at their cost, pass --old-tokens-expired",
            time::rfc3339(*last)
        );
        Ok(Next::your_turn(
            Refusal::EndsLogin.because(problem).hint(hint),
        ))
    }

    fn end_without_a_cluster(&self, facts: &Facts) -> Next {
        let is_left = matches!(
            self.timeline.next_milestone(),
            Some(Milestone::ClusterRefusesKey | Milestone::SessionsCutOffAgain)
        );
        if facts.has_cluster {
            // It does not answer, which is listed already.
            Next::done()
        } else if is_left {
            let problem = Refusal::OutOfOrder
                .because("an earlier run began with a cluster, which may still accept the key");
            let resume = Notice::Resume(Some(shell!("--kubeconfig")));
            Next::done()
                .leaving([problem.hint("run the same command with --kubeconfig")])
                .with(resume)
        } else {
            Next::done().advise(
                "If a cluster signs with this key, it still accepts it, and its pods cannot log in to AWS. \
                 Run this command again with --kubeconfig.",
            )
        }
    }

    pub(super) fn remove_from_the_api_servers(&mut self, facts: &Facts) -> Decision {
        if facts.cluster().accepts(self.clusters_kid())?.is_none() {
            return Ok(Next::pass());
        }
        // The plan's check looks at which key signs.
        facts.cluster().tokens()?;
        Ok(Next::write(Blueprint::in_cluster([
            InCluster::WithoutBoundKey(self.clusters_kid().into()),
        ])))
    }

    pub(super) fn await_the_rollout(&mut self, facts: &Facts) -> Decision {
        Ok(match facts.cluster().accepts(self.clusters_kid())? {
            Some(lag) => Next::wait(switch::rollout(&lag)),
            None => Next::pass(),
        })
    }

    pub(super) fn note_the_clusters_refusal(&mut self, facts: &Facts) -> Decision {
        self.cutoff = Some(self.reach_once(Milestone::ClusterRefusesKey, facts));
        Ok(Next::pass())
    }

    pub(super) fn say_what_follows(&mut self, _: &Facts) -> Decision {
        Ok(Next::pass().advise(
            "The cluster no longer accepts the key. Its new key was within the thief's reach, \
             so replace that once more, with `credstrap rotate-signing-key`.",
        ))
    }
}
