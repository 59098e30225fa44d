//! `recover`: getting a running cluster's logins back, whatever was deleted in AWS.

use super::switch::{self, Switch};
use super::{Decision, Facts, Next, Notice, Procedure, Tasks, Topic, Wait, logins};
use crate::model::cluster::RoleUse;
use crate::model::error::{Error, Kind};
use crate::model::inventory::{Inventory, LostIssuer};
use crate::model::keys::local::SigningKey;
use crate::model::login::IssuerLinks;
use crate::model::names::AUDIENCE;
use crate::model::names::AccountId;
use crate::model::refusal::Refusal;
use crate::model::{advice, join};
use crate::planner::migration::OtherAccounts;
use crate::planner::recovery::{self, Recovery, Route};
use crate::planner::resource::InCluster;
use crate::planner::{self, Blueprint, Desired, Goal, resolve};
use crate::report::diagnosis::{self, Diagnosis, Verdict};
use crate::report::outcome::{Report, StackSummary};
use crate::shell;

const SHUT_OUT: &str = "Secure what is known of the lost issuer";
const RESTORE: &str = "Restore the issuer and the roles";
const SWITCH: &str = "Switch the cluster";
const PROVE: &str = "Prove the logins";

/// The causes that may pass within so many seconds of a write to IAM.
const SETTLING: [&str; 4] = ["rejected", "no-provider", "no-such-role", "trust-mismatch"];
const SETTLING_SECONDS: i64 = 20;

pub struct Recover {
    recovery: Recovery,
    /// How the pods reached AWS when the run began.
    role_uses: Vec<RoleUse>,
    /// Another account has the bucket's name, and so can log in to every role.
    is_taken: bool,
    /// STS could not take the cluster's tokens when the run began.
    was_down: bool,
    has_written: bool,
    /// Some logins are bound to fail, so waiting for them is of no use.
    has_gaps: bool,
    /// None of the lost issuer's providers is left.
    is_retired: bool,
    switch: Switch,
    /// The pods that hold tokens of the lost issuer.
    stale_pods: Vec<String>,
}

impl AsMut<Switch> for Recover {
    fn as_mut(&mut self) -> &mut Switch {
        &mut self.switch
    }
}

impl Procedure for Recover {
    const STEPS: &'static [&'static str] = &[SHUT_OUT, RESTORE, SWITCH, PROVE];

    fn tasks(&self) -> Tasks<Self> {
        Tasks::new()
            .step(SHUT_OUT)
            .then(Self::learn_from_the_cluster)
            .then(Self::choose_the_route)
            .then(Self::note_the_loss)
            .attempt(Self::shut_the_stranger_out)
            .step(RESTORE)
            .then(Self::restore)
            .then(Self::list_what_is_left)
            .attempt(Self::retire_the_lost_issuer)
            .step(SWITCH)
            .then(Self::prepare_the_switch)
            .switch_the_cluster()
            .attempt(Self::list_the_pods_to_restart)
            .then(Self::forget_the_loss)
            .step(PROVE)
            .then(Self::prove_logins)
    }
}

impl Recover {
    pub fn new(recovery: Recovery) -> Self {
        Self {
            recovery,
            role_uses: Vec::new(),
            is_taken: false,
            was_down: false,
            has_written: false,
            has_gaps: false,
            is_retired: false,
            switch: Switch::new("The old issuer is lost, so there is no way back to it"),
            stale_pods: Vec::new(),
        }
    }

    /// Logins that cannot be seen are listed as a problem, and hold up none of the others.
    fn learn_from_the_cluster(&mut self, facts: &Facts) -> Decision {
        let cluster = facts.cluster();
        let mut wanted = facts.wanted.clone();
        let mut recovery = self.recovery.clone();
        recovery.add_requests(&wanted.requests.take().unwrap_or_default().active, cluster)?;
        recovery.name_roles(&wanted.stack.name, &mut wanted.spec.workloads);
        wanted.key = SigningKey::PublicOnly(cluster.keys_for_aws_by_config()?);
        wanted.recovery = Some(recovery.clone());

        let workloads = cluster.workloads()?;
        let unseen = workloads.check_all_are_seen().err();
        let unseen = unseen.map(|read| {
            Refusal::cannot_tell(
                "which roles the pods use, in this account or in others",
                read,
            )
        });
        self.role_uses = workloads.role_uses();
        self.recovery = recovery;
        Ok(Next::want(wanted).leaving(unseen))
    }

    /// Has the run lead to the cluster's issuer, or to its successor.
    fn choose_the_route(&mut self, facts: &Facts) -> Decision {
        let issuer = self.recovery.issuer.clone();
        let inventory = facts.stack_with(Topic::IssuerOfCluster(issuer.clone()))?;
        let located = inventory.located();
        let route = recovery::route(&facts.wanted, &self.recovery, &located)?;
        let noted = facts.cluster().noted_loss()?.cloned();
        self.recovery.lost = match route {
            Route::Successor { is_taken } => {
                // A stranger is shut out in any case. Otherwise the issuer is not given up for nothing.
                if !is_taken {
                    switch::check_can_switch(facts, None)?;
                }
                let earlier = noted
                    .filter(|noted| noted.issuer == issuer)
                    .map(|noted| noted.provider);
                let provider = inventory
                    .provider(&issuer)
                    .known()?
                    .cloned()
                    .or(earlier)
                    .unwrap_or_default();
                Some(LostIssuer {
                    issuer: issuer.clone(),
                    provider,
                })
            }
            // An earlier run has switched the cluster, and did not get to its end.
            _ => noted.filter(|noted| {
                noted.issuer != issuer && !located.issuers().contains(&noted.issuer)
            }),
        };
        let kid = facts.wanted.key.public().map(|key| key.kid());
        self.was_down = IssuerLinks::of(inventory, &issuer)
            .validate(AUDIENCE, kid.as_deref())
            .cause()
            .is_some();
        self.is_taken = matches!(route, Route::Successor { is_taken: true });

        let mut wanted = facts.wanted.clone();
        route.steer(
            &mut wanted.spec,
            wanted.stack.region.partition().has_cloudfront(),
        );
        wanted.recovery = Some(self.recovery.clone());
        wanted.switches.believes_listings = true;
        Ok(Next::want(wanted))
    }

    /// AWS may have no place for the lost provider's marks for a while, and any rerun has the
    /// cluster at hand.
    fn note_the_loss(&mut self, _: &Facts) -> Decision {
        let note = self
            .recovery
            .lost
            .clone()
            .map(|lost| InCluster::RecoveryNote(Some(lost)));
        Ok(Next::write(Blueprint::in_cluster(note)))
    }

    fn shut_the_stranger_out(&mut self, facts: &Facts) -> Decision {
        if !self.is_taken {
            return Ok(Next::pass());
        }
        let inventory = facts.stack()?;
        let issuer = &self.recovery.issuer;
        let mut warnings = vec![format!(
            "another account has the bucket of {issuer}, and can log in to every role that trusts it. \
             So that identity provider is deleted first"
        )];
        // The stranger can log in to other accounts too, and only the cluster shows that they exist.
        let entered: Vec<AccountId> = inventory
            .guest_accounts
            .keys()
            .filter_map(|account| account.parse().ok())
            .collect();
        for account in OtherAccounts::among(self.role_uses.clone(), &inventory.account, &[])
            .accounts_but(&entered)
        {
            warnings.push(format!(
                "pods have roles in the account {account}. Have its identity provider for {issuer} deleted \
                 at once: another account has that bucket's name"
            ));
        }
        Ok(Next::write(recovery::retirement(inventory)).warn_of_each(warnings))
    }

    /// A cluster that is sound gets no write, not even for tags or hardening.
    fn restore(&mut self, facts: &Facts) -> Decision {
        let desired = resolve(&facts.wanted, facts.stack()?);
        let blueprint = desired.blueprint(&facts.wanted, facts.stack()?);
        let inventory = facts.with(Topic::Resources(blueprint.resources.clone()))?;
        let plan = planner::plan(blueprint, inventory)?;
        self.has_written = self.was_down || recovery::restores_anything(&plan);
        let next = match self.has_written {
            true => Next::converge(Goal::Recover),
            false if facts.is_preview => Next::pass().with(Notice::WouldMake(Box::new(
                StackSummary::planned(&facts.wanted, &desired, inventory),
            ))),
            false => Next::pass(),
        };
        Ok(next
            .warn_of_each(&plan.warnings)
            .warn_of_each(self.roles_left_behind(facts, &desired, inventory)))
    }

    /// Other people's roles that trust the lost issuer, and will not trust its successor.
    fn roles_left_behind(
        &self,
        facts: &Facts,
        desired: &Desired,
        inventory: &Inventory,
    ) -> Vec<String> {
        let Some(lost) = &self.recovery.lost else {
            return Vec::new();
        };
        if let Some(read) = inventory.role_listing.unknown() {
            return vec![format!(
                "other people's roles may be left with the lost issuer, unseen: {read}"
            )];
        }
        let mut roles = inventory.roles_trusting(&lost.issuer);
        roles.retain(|role| {
            let is_included = facts
                .wanted
                .included_roles
                .iter()
                .any(|name| name.eq_ignore_ascii_case(role.name()));
            let follows = desired.all_roles().any(|ours| *ours.arn() == role.arn)
                || desired.providers().iter().any(|it| role.trusts(it));
            !is_included && !follows
        });
        let warning = |name: &str| {
            format!(
                "the role {name} is not the stack's, and is left with the lost \
                 issuer; pass --include-role {name}, now or later"
            )
        };
        roles.iter().map(|role| warning(role.name())).collect()
    }

    fn list_what_is_left(&mut self, facts: &Facts) -> Decision {
        let inventory = facts.stack()?;
        let desired = resolve(&facts.wanted, inventory);
        let mut problems: Vec<_> = inventory.unentered().map(|(_, problem)| problem).collect();
        self.is_retired = problems.is_empty();
        problems.extend(self.recovery.unknown_roles(&desired, inventory));
        self.has_gaps = !problems.is_empty();
        Ok(Next::pass()
            .report_provider(desired.provider)
            .leaving(problems))
    }

    fn retire_the_lost_issuer(&mut self, facts: &Facts) -> Decision {
        Ok(Next::write(recovery::retirement(facts.stack()?)))
    }

    fn prepare_the_switch(&mut self, facts: &Facts) -> Decision {
        if self.recovery.lost.is_none() {
            return Ok(Next::pass());
        }
        let successor = switch::made_issuer(facts)?;
        let advice = format!("Issuer URL (serviceAccountIssuer) is {successor}");
        let lost = &self.recovery.issuer;
        if successor != *lost && facts.cluster().infrastructure()?.cloud.is_none() {
            logins::prove_with_the_private_key(facts, &successor)?;
            let problem = Refusal::OutOfOrder.because(format!(
                "AWS is ready, but the cluster still signs as {lost}"
            ));
            let hint = "give each API server the flags above, in that order and before any other issuer \
                that it has. Then run the same command again";
            let flags = advice::api_server_flags(&successor, Some(&lost.to_string()));
            return Ok(Next::your_turn(problem.hint(hint))
                .print(flags)
                .advise(advice));
        }
        switch::check_can_switch(facts, Some(&successor))?;
        self.is_retired &= !facts.last_write_failed;
        self.switch.to = Some(successor);
        Ok(Next::pass().advise(advice))
    }

    fn list_the_pods_to_restart(&mut self, facts: &Facts) -> Decision {
        let Some(issuer) = &self.switch.to else {
            return Ok(Next::pass());
        };
        let switched_at = switch::switched_at(facts, issuer)?.unwrap_or(facts.now);
        let audiences = facts.stack()?.located().audiences();
        let pods = facts
            .cluster()
            .pods_with_old_tokens(switched_at, &audiences, facts.now)?;
        self.stale_pods = pods.iter().map(|(pod, _)| pod.full_name()).collect();
        let mut next = Next::pass().report(Report::Recovery {
            logins: None,
            restart: self.stale_pods.clone(),
        });
        if !pods.is_empty() {
            let commands = pods.iter().map(|(pod, _)| {
                shell!(
                    "kubectl -n {} delete pod {}\n",
                    pod.account.namespace,
                    pod.name
                )
                .text()
            });
            next = next.print(String::from_iter(commands)).advise(
                "Restart the pods above. They hold tokens of the lost issuer, \
                 and may take up to a day to renew them.",
            );
        }
        Ok(next.advise(
            "The manifests in any output directory name the lost \
             issuer, until the next create-all --keep-keys.",
        ))
    }

    fn forget_the_loss(&mut self, _: &Facts) -> Decision {
        let is_over = self.switch.to.is_some() && self.is_retired;
        Ok(Next::write(Blueprint::in_cluster(
            is_over.then_some(InCluster::RecoveryNote(None)),
        )))
    }

    fn prove_logins(&mut self, facts: &Facts) -> Decision {
        let wait = || Ok(Next::wait(Wait::titled(logins::TITLE)));
        let Some(tried) = facts.logins(&self.role_uses)? else {
            return wait();
        };
        let logins = diagnosis::of_all(&self.role_uses, tried, None);
        let may_settle =
            |login: &Diagnosis| login.cause.is_some_and(|cause| SETTLING.contains(&cause));
        if self.has_written
            && !self.has_gaps
            && logins.iter().any(may_settle)
            && facts.waited < SETTLING_SECONDS
        {
            return wait();
        }
        let failed = join(
            logins
                .iter()
                .filter(|login| login.status == Verdict::Failed)
                .map(|login| &login.service_account),
        );
        let problem = Error::new(
            Kind::Check,
            format!("these service accounts cannot log in: {failed}"),
        );
        let problem = (!failed.is_empty()).then(|| problem.hint("each has its remedy above"));
        let report = Report::Recovery {
            logins: Some(logins),
            restart: self.stale_pods.clone(),
        };
        Ok(Next::pass().report(report).leaving(problem))
    }
}
