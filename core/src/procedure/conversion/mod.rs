//! `convert`: from long-lived credentials to short-lived ones. The static keys go on working until
//! `--finish`.

mod checks;
mod finish;

use super::switch::{self, Switch};
use super::{Decision, Facts, Next, Procedure, Tasks, logins};

use crate::model::names::{AccountId, SecretRef};
use crate::planner::resource::InCluster;
use crate::planner::{Assigned, Blueprint, Goal, resolve};

const MAKE: &str = "Make the issuer and the roles";
const SWITCH: &str = "Switch the cluster";
const PROVE: &str = "Prove the logins";
const RENEW: &str = "Let the pods renew their tokens";
const REPLACE: &str = "Replace the static keys";

pub struct ConversionArgs {
    pub finishes: bool,
    /// The other accounts whose owners have done their part.
    pub ready_accounts: Vec<AccountId>,
    /// The Secrets that keep their static keys.
    pub keep_static: Vec<SecretRef>,
}

pub struct Convert {
    args: ConversionArgs,
    /// Those of the arguments, and those that an earlier run has marked.
    kept_static: Vec<SecretRef>,
    switch: Switch,
}

impl AsMut<Switch> for Convert {
    fn as_mut(&mut self) -> &mut Switch {
        &mut self.switch
    }
}

impl Procedure for Convert {
    const STEPS: &'static [&'static str] = &[MAKE, SWITCH, PROVE, RENEW, REPLACE];

    fn tasks(&self) -> Tasks<Self> {
        let prepared = Tasks::new()
            .step(if self.args.finishes { REPLACE } else { MAKE })
            .then(Self::check)
            .then(Self::take_the_clusters_keys)
            .then(|_, _| Ok(Next::converge(Goal::Everything)))
            .then(Self::remember_the_kept_secrets)
            .then(|_, facts| {
                Ok(Next::pass().advise(format!(
                    "Issuer URL (serviceAccountIssuer) is {}",
                    switch::made_issuer(facts)?
                )))
            });
        if self.args.finishes {
            prepared
                .then(Self::prove_logins)
                .then(|_, facts| logins::prove_other_accounts(facts))
                // First, or the operator would put the static keys back.
                .then(|_, _| Ok(Next::write(Blueprint::in_cluster([InCluster::ManualMode]))))
                .then(Self::replace_the_static_keys)
                .then(Self::say_what_is_left)
        } else {
            prepared
                .step(SWITCH)
                .then(Self::prepare_the_switch)
                .switch_the_cluster()
                .step(PROVE)
                .then(Self::prove_logins)
                .then(Self::say_what_follows)
        }
    }
}

impl Convert {
    pub fn new(args: ConversionArgs) -> Self {
        Self {
            args,
            kept_static: Vec::new(),
            switch: Switch::new("Until --finish, the static keys still work"),
        }
    }

    /// Whether the finish makes this Secret name a role.
    fn converts(&self, facts: &Facts, secret: &SecretRef) -> bool {
        let has_role = facts
            .wanted
            .active_requests()
            .iter()
            .any(|it| it.secret == *secret);
        has_role && !self.kept_static.contains(secret)
    }

    fn take_the_clusters_keys(&mut self, facts: &Facts) -> Decision {
        let mut wanted = facts.wanted.clone();
        wanted.spec.inputs.keys_from_cluster = true;
        wanted.spec.inputs.public_key_file = None;
        wanted.join(facts.cluster())?;
        Ok(Next::want(wanted))
    }

    /// The mark outlives this run, so that neither the finish nor `apply secrets` takes their keys.
    fn remember_the_kept_secrets(&mut self, _: &Facts) -> Decision {
        let marks = self
            .args
            .keep_static
            .iter()
            .cloned()
            .map(InCluster::KeepsStaticKeys);
        Ok(Next::write(Blueprint::in_cluster(marks)))
    }

    fn prepare_the_switch(&mut self, facts: &Facts) -> Decision {
        let issuer = switch::made_issuer(facts)?;
        switch::check_other_accounts(facts, &issuer, &self.args.ready_accounts)?;
        self.switch.to = Some(issuer);
        Ok(Next::pass())
    }

    fn prove_logins(&mut self, facts: &Facts) -> Decision {
        let desired = resolve(&facts.wanted, facts.stack()?);
        let roles: Vec<_> = desired.all_roles().map(Assigned::arn).collect();

        logins::prove(
            facts,
            &switch::made_issuer(facts)?,
            &roles,
            self.switch.way_back,
        )
    }

    fn say_what_follows(&mut self, _: &Facts) -> Decision {
        let advice = "The static keys are still in use. Once pods have renewed their tokens, \
            which takes up to a day, run this command with --finish.";
        Ok(Next::pass().advise(advice).finish_later())
    }
}
