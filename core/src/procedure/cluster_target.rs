//! Which cluster a command is meant for, where it has only an output directory or a name to go by.

use super::{Asked, Facts};
use crate::model::names::Issuer;
use crate::model::refusal::Refusal;
use crate::model::spec::State;

pub struct ClusterTarget {
    /// `--name` was given.
    pub is_named: bool,
    /// That stack's state, or else every state in the output directory.
    pub states: Vec<State>,
    /// The issuer in the Authentication manifest.
    pub manifests_issuer: Option<Issuer>,
}

impl ClusterTarget {
    /// Whether only AWS can say which issuer the stack has.
    pub fn needs_the_stack(&self) -> bool {
        self.is_named && self.states.iter().flat_map(issuers_of).next().is_none()
    }

    /// Refuses another stack's cluster. Returns the stack's issuers, or none if no stack is known.
    pub(super) fn check(&self, facts: &Facts) -> Asked<Vec<Issuer>> {
        let issuers = self.issuers(facts)?;
        if issuers.is_empty() {
            return Ok(issuers);
        }
        let live = facts.cluster().issuer()?;
        let is_among_them = issuers.iter().any(|it| live == Some(&it.to_string()));
        // The cluster's issuer may be one of the stack's that could not be read.
        if !is_among_them && self.needs_the_stack() {
            facts.stack()?.located().doubts().check_issuers_are_seen()?;
        }
        facts.cluster().check_issuer(&issuers)?;
        Ok(issuers)
    }

    fn issuers(&self, facts: &Facts) -> Asked<Vec<Issuer>> {
        if self.needs_the_stack() {
            let located = facts.stack()?.located();
            let main = located
                .in_service()
                .cloned()
                .or(located.location().and_then(|location| location.issuer));
            if main.is_none() {
                located.doubts().check_issuers_are_seen()?;
            }
            let missing =
                Refusal::Missing.because(format!("no issuer of {} is found", located.stack.name));
            let main =
                main.ok_or(missing.hint("check --name; `credstrap list` shows the stacks"))?;
            return Ok([main]
                .into_iter()
                .chain(located.issuers().into_iter().skip(1))
                .collect());
        }
        let mut of_states = self.states.iter().map(issuers_of);
        Ok(
            match self.manifests_issuer.as_ref().filter(|_| !self.is_named) {
                // The manifests are what gets applied, so their issuer outranks any state.
                Some(named) => of_states
                    .find(|its| its.contains(named))
                    .unwrap_or(vec![named.clone()]),
                None => of_states.flatten().collect(),
            },
        )
    }
}

/// During a migration there are two.
pub(super) fn issuers_of(state: &State) -> Vec<Issuer> {
    let main = state
        .resources
        .provider
        .iter()
        .map(|arn| arn.issuer.clone());
    main.chain(state.resources.other_issuer.clone()).collect()
}

pub(super) fn unchecked(facts: &Facts) -> String {
    format!(
        "No stack is known in {}, so the cluster's issuer is not checked",
        facts.wanted.output.display()
    )
}
