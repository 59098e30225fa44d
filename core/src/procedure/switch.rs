//! Giving a running cluster another issuer, and telling when its old tokens are gone. A migration,
//! a conversion and a recovery all do it this way.

use super::tasks::OnFailure;
use super::{Asked, Assumption, Decision, Facts, Next, Tasks, Wait, logins};
use crate::model::cluster::SwitchBounds;
use crate::model::error::Error;
use crate::model::login::Proof;
use crate::model::names::{AccountId, Issuer};
use crate::model::refusal::Refusal;
use crate::model::{Message, time};
use crate::planner::migration::{mark_switch, marked_switch};
use crate::planner::resource::InCluster;
use crate::planner::{Blueprint, resolve};

pub(super) const ROLLOUT: &str = "The API servers' rollout";

/// The part of a procedure's state that the switch needs.
#[derive(Default)]
pub struct Switch {
    /// An earlier task sets it once the switch is safe. Without it, the tasks here do nothing.
    pub(super) to: Option<Issuer>,
    /// What to say if logins through that issuer turn out to fail.
    pub(super) way_back: &'static str,
    is_new: bool,
    /// A real login through that issuer has worked in this run.
    is_proved: bool,
}

impl<P: AsMut<Switch>> Tasks<P> {
    /// Proves the issuer, patches the cluster, waits until every API server has followed, and marks
    /// when that was.
    pub(super) fn switch_the_cluster(self) -> Self {
        self.then(|procedure, facts| procedure.as_mut().prove(facts))
            .then(|procedure, facts| procedure.as_mut().patch(facts))
            .with(OnFailure::KeepWaiting(ROLLOUT), |procedure, facts| {
                procedure.as_mut().prove_the_first_token(facts)
            })
            .with(OnFailure::KeepWaiting(ROLLOUT), |procedure, facts| {
                procedure.as_mut().await_rollout(facts)
            })
            .then(|procedure, facts| procedure.as_mut().mark(facts))
    }
}

impl Switch {
    pub(super) fn new(way_back: &'static str) -> Self {
        Self {
            way_back,
            ..Self::default()
        }
    }

    fn prove(&mut self, facts: &Facts) -> Decision {
        let Some(issuer) = &self.to else {
            return Ok(Next::pass());
        };
        if facts.cluster().has_issuer(issuer)? {
            return Ok(Next::pass());
        }
        self.is_proved = logins::prove_with_the_private_key(facts, issuer)?;
        if self.is_proved {
            return Ok(Next::pass());
        }
        Ok(Next::pass().warn(format!(
        "nothing at hand can log in through {issuer} before the switch, so the cluster's first token \
         of that issuer is tried at once. {}",
        self.way_back
    )))
    }
    fn patch(&mut self, facts: &Facts) -> Decision {
        let Some(issuer) = &self.to else {
            return Ok(Next::pass());
        };
        // The plan's check looks at the logins through the new issuer.
        facts.stack()?;
        self.is_new = !facts.cluster().has_issuer(issuer)?;
        Ok(Next::write(Blueprint::in_cluster([InCluster::Issuer(
            issuer.clone(),
        )])))
    }

    /// The first API server that signs as the issuer shows a refusal long before most pods meet it.
    fn prove_the_first_token(&mut self, facts: &Facts) -> Decision {
        let Some(issuer) = self
            .to
            .as_ref()
            .filter(|_| !self.is_proved && !facts.is_preview)
        else {
            return Ok(Next::pass());
        };
        let Some(lag) = facts.cluster().lags_behind(issuer)? else {
            return Ok(Next::pass());
        };
        if facts
            .cluster()
            .tokens()?
            .iter()
            .all(|token| token.issuer != issuer.to_string())
        {
            return Ok(Next::wait(rollout(&lag)));
        }
        let inventory = facts.stack()?;
        let provider = inventory.provider_arn(issuer);
        let roles: Vec<_> = inventory
            .roles_in_use()
            .filter(|role| role.trusts(&provider))
            .map(|role| &role.arn)
            .collect();
        let proofs = logins::with_the_clusters_tokens(facts, issuer, &roles)?.unwrap_or_default();
        if proofs.iter().any(|proof| matches!(proof, Proof::Accepted)) {
            return Ok(Next::pass().note(format!("The cluster's first token of {issuer} logs in")));
        }
        for (role, proof) in roles.iter().zip(&proofs) {
            if let Proof::Refused(rejection) = proof {
                return Ok(Next::done().leaving([rejection.error(role, issuer, self.way_back)]));
            }
        }
        Ok(Next::wait(rollout(&lag)))
    }

    /// Only `--timeout` ends this wait.
    fn await_rollout(&mut self, facts: &Facts) -> Decision {
        let Some(issuer) = &self.to else {
            return Ok(Next::pass());
        };
        Ok(match facts.cluster().lags_behind(issuer)? {
            Some(lag) => Next::wait(rollout(&lag).until(Assumption::ServersSignAs(issuer.clone()))),
            None => Next::pass(),
        })
    }

    /// Any later restart would hide when the API servers switched, so a mark keeps that time.
    fn mark(&mut self, facts: &Facts) -> Decision {
        let Some(issuer) = &self.to else {
            return Ok(Next::pass());
        };
        let inventory = facts.stack()?;
        let cluster = facts.cluster();
        let changed_at = cluster.issuer_changed_at()?;
        let mut next = Next::pass();
        if self.is_new || marked_switch(inventory, issuer, changed_at).is_none() {
            let bounds = SwitchBounds {
                not_before: changed_at,
                not_after: Some(facts.now),
            };
            let switched_at = cluster.switched_at(bounds)?.unwrap_or(facts.now);
            next = Next::write(mark_switch(&inventory.provider_arn(issuer), switched_at));
        }
        for (earlier, expiry) in cluster.rollout()?.expiring {
            next = next.advise(format!(
                "For the API servers, {earlier} expires at {}, and they restart then. \
                 A program that reads its token only once has to restart before that.",
                time::rfc3339(expiry)
            ));
        }
        Ok(next)
    }
}

/// The warning for a switch that people make, to an issuer that no login has been through.
pub(super) fn unproved_by_hand(issuer: &Issuer, way_back: &str) -> String {
    format!(
        "nothing at hand can log in through {issuer}, so run `credstrap verify --kubeconfig` as soon \
         as the cluster signs as that issuer. {way_back}"
    )
}

/// The issuer that an earlier task has made for the cluster.
pub(super) fn made_issuer(facts: &Facts) -> Asked<Issuer> {
    let desired = resolve(&facts.wanted, facts.stack()?);
    if let Some(issuer) = desired.issuer() {
        return Ok(issuer.clone());
    }
    Error::all(desired.problems)?;
    Err(Error::overtaken("the issuer").into())
}

/// `lag` says what is still to come.
pub(super) fn rollout(lag: &str) -> Wait {
    Wait::titled(ROLLOUT).saying(format!("Waiting, for 15 minutes or more: {lag}"))
}

/// When the API servers began to sign as this issuer. `None` if nothing dates that.
pub(super) fn switched_at(facts: &Facts, issuer: &Issuer) -> Asked<Option<i64>> {
    let cluster = facts.cluster();
    let marked = marked_switch(facts.stack()?, issuer, cluster.issuer_changed_at()?);
    Ok(cluster.switched_at(SwitchBounds {
        not_before: None,
        not_after: marked,
    })?)
}

/// Refuses a cluster that would have to switch, and cannot. `issuer` is `None` until it has a name.
pub(super) fn check_can_switch(facts: &Facts, issuer: Option<&Issuer>) -> Asked<()> {
    if let Some(issuer) = issuer
        && facts.cluster().has_issuer(issuer)?
    {
        return Ok(());
    }
    Ok(facts.cluster().check_is_not_hosted(
        "change the issuer. `credstrap migrate-issuer` without \
         --kubeconfig makes the new one in AWS",
    )?)
}

/// Refuses a switch to `issuer` that would cut off a pod whose role is in another account.
pub(super) fn check_other_accounts(
    facts: &Facts,
    issuer: &Issuer,
    ready: &[AccountId],
) -> Asked<()> {
    if facts.cluster().has_issuer(issuer)? {
        return Ok(());
    }
    Ok(logins::in_other_accounts(facts)?.check_are_ready(Some(issuer), ready)?)
}

/// Refuses while a pod may hold a token of another issuer. `is_vouched` counts only where the
/// cluster cannot tell.
pub(super) fn check_tokens_carry(facts: &Facts, issuer: &Issuer, is_vouched: bool) -> Asked<()> {
    let cluster = facts.cluster();
    let too_early = |problem: String| {
        let hint = "let the API servers finish their rollout, then run the same command again";
        Err(Refusal::OutOfOrder.because(problem).hint(hint).into())
    };
    if let Some(lag) = cluster.lags_behind(issuer)? {
        return too_early(lag);
    }
    if let Some(server) = cluster
        .servers()?
        .iter()
        .find(|server| server.started.is_none())
    {
        return too_early(format!("the API server {} is not running", server.name));
    }
    match switched_at(facts, issuer)? {
        Some(time) => check_tokens_are_renewed(facts, time),
        None if is_vouched => Ok(()),
        None => {
            let problem =
                "the cluster has no pod for its API servers, so it cannot tell when they switched";
            let hint = "once a day has passed since, or every pod that uses AWS has restarted, \
                pass --old-tokens-expired";
            Err(Error::refused(problem).hint(hint).into())
        }
    }
}

/// Refuses while any pod may hold a token for AWS that it got no later than the switch.
pub(super) fn check_tokens_are_renewed(facts: &Facts, switched_at: i64) -> Asked<()> {
    let audiences = facts.stack()?.located().audiences();
    let holders = facts
        .cluster()
        .pods_with_old_tokens(switched_at, &audiences, facts.now)?;
    let Some(last) = holders.iter().map(|(_, until)| until + 1).max() else {
        return Ok(());
    };
    let lines = holders
        .iter()
        .map(|(pod, until)| format!("{}, until {}", pod.full_name(), time::rfc3339(until + 1)));
    let problem = format!(
        "these pods started before the switch at {}, and may hold old tokens:",
        time::rfc3339(switched_at)
    );
    let hint = format!(
        "run the same command again from {}, or delete these pods first",
        time::rfc3339(last)
    );
    Err(Refusal::OutOfOrder
        .because(Message::new(problem).items(lines))
        .hint(hint)
        .into())
}
