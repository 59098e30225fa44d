//! What becomes of the roles that nothing asks for any more.

use std::collections::BTreeSet;

use super::Resolver;
use crate::model::inventory::LiveRole;
use crate::model::join;
use crate::model::refusal::Refusal;
use crate::planner::Goal;
use crate::planner::resource::{Join, Resource};

const RECENT_USE_SECONDS: i64 = 24 * 60 * 60;

impl Resolver<'_> {
    pub(super) fn stale_roles(&mut self) {
        let wanted = self.wanted;
        let names = |roles: &[LiveRole]| join(roles.iter().map(|role| role.summary.name()));
        let (mut stale, matches_none) = self.without_request();
        let has_left = |account: &_| match wanted.goal {
            Goal::Workloads => wanted.leaving.contains(account),
            Goal::Everything => {
                wanted.spec.file.is_some() && !wanted.spec.workloads.contains_key(account)
            }
            _ => false,
        };
        let (mut accounts, of_workloads): (Vec<_>, Vec<_>) = self
            .inventory
            .workloads()
            .filter(|(account, _)| has_left(account))
            .unzip();
        let (joiners, joined): (Vec<_>, Vec<_>) = self
            .inventory
            .joined()
            .into_iter()
            .filter(|(account, _)| has_left(account))
            .unzip();
        accounts.extend(joiners);
        let desired = &mut self.desired;
        if !wanted.switches.prune {
            let kept = "which are kept (--prune deletes them)";
            desired.warnings.extend(
                (!stale.is_empty())
                    .then(|| format!("no request uses these roles, {kept}: {}", names(&stale))),
            );
            desired.warnings.extend((!accounts.is_empty()).then(|| {
                format!(
                    "the stack file lacks these workloads, {kept}: {}",
                    join(accounts)
                )
            }));
            return;
        }
        if matches_none && !stale.is_empty() {
            let problem = format!(
                "--prune would delete every role of the stack, since the requests match none of {}",
                names(&stale)
            );
            return desired.problems.push(
                Refusal::EndsLogin
                    .because(problem)
                    .hint("check --credentials-requests-dir"),
            );
        }
        stale.extend(of_workloads.into_iter().cloned());
        if let Some(region) = self
            .located
            .usage()
            .region_without_records()
            .filter(|_| !stale.is_empty())
        {
            let doubt = format!(
                "IAM records no use of roles in {region}, so these may still be in use: {}",
                names(&stale)
            );
            if wanted.goal == Goal::Workloads || wanted.switches.is_confirmed {
                desired.warnings.push(doubt);
            } else {
                let hint = "if nothing needs them, add --yes; if an add-on does, \
                    add its --credentials-requests-dir";
                desired
                    .problems
                    .push(Refusal::EndsLogin.because(doubt).hint(hint));
            }
        }
        let recently = self.inventory.time - RECENT_USE_SECONDS;
        for role in stale.iter().filter(|role| {
            self.located
                .usage()
                .last_use_of(role)
                .is_some_and(|used| used > recently)
        }) {
            let what = format!(
                "the role {}, which was used in the last 24 hours",
                role.summary.name()
            );
            let hint = match role.workload() {
                _ if wanted.goal == Goal::Workloads => {
                    desired
                        .warnings
                        .push(format!("this ends the logins to {what}"));
                    continue;
                }
                Some(account) => {
                    format!("prune tomorrow, or run `credstrap workloads remove {account}`")
                }
                None => "if an add-on needs it, add that \
                    --credentials-requests-dir too; otherwise prune \
                    tomorrow"
                    .into(),
            };
            desired.problems.push(
                Refusal::EndsLogin
                    .because(format!("--prune would delete {what}"))
                    .hint(hint),
            );
        }
        for role in &stale {
            match self.located.departures().departure(role, desired.issuer()) {
                Ok(departure) => desired.departures.push(departure),
                Err(doubt) => desired.problems.push(doubt),
            }
        }
        desired.stale_roles = stale;
        desired.departures.extend(
            joined
                .iter()
                .filter_map(|role| Join::leaving(&wanted.stack.name, role))
                .map(Resource::from),
        );
        desired.left_roles = joined.iter().map(|role| role.arn.clone()).collect();
    }

    /// A role whose request is behind a feature set is not stale; one that a supplied role has
    /// replaced is. Also returns whether the requests match no role at all.
    fn without_request(&self) -> (Vec<LiveRole>, bool) {
        let Some(requests) = &self.wanted.requests else {
            return Default::default();
        };
        let secret_of = |role: &LiveRole| {
            role.summary
                .secret
                .clone()
                .or_else(|| self.recorded_secret(role.summary.name()))
        };
        let requested: BTreeSet<_> = requests.secrets().collect();
        let is_requested =
            |role: &LiveRole| secret_of(role).is_some_and(|secret| requested.contains(&secret));
        let is_replaced = |role: &LiveRole| {
            secret_of(role).is_some_and(|it| self.desired.settings.role_arns.contains_key(&it))
        };
        let is_assigned = |role: &LiveRole| self.index.is_assigned(role.summary.name());
        let ours = || self.inventory.request_roles();
        let stale = ours()
            .filter(|it| !is_assigned(it) && (!is_requested(it) || is_replaced(it)))
            .cloned()
            .collect();
        (
            stale,
            !ours().any(|role| is_assigned(role) || is_requested(role)),
        )
    }
}
