//! `migrate-issuer`: a second issuer beside the first, the cluster's switch, and then the end of
//! one of the two.

mod end;

use std::collections::BTreeSet;

use super::switch::{self, Switch};
use super::{Asked, Decision, Facts, Next, Notice, Procedure, Tasks, logins};
use crate::model::advice;
use crate::model::error::Error;
use crate::model::host::{Direction, Migration};
use crate::model::inventory::Inventory;
use crate::model::names::{AccountId, Issuer, Platform};
use crate::model::refusal::Refusal;
use crate::planner::migration::{self, Providers};
use crate::planner::{Blueprint, Goal, Move, resolve};

const MAKE: &str = "Make the second issuer";
const SWITCH: &str = "Switch the cluster";
const PROVE: &str = "Prove the logins";
const RENEW: &str = "Let the pods renew their tokens";
const DISTRUST: &str = "End the trust in the issuer that goes";
const REMOVE: &str = "Remove that issuer";

const UNSEEN: &str = "other people's roles in other AWS accounts cannot be seen without --kubeconfig: \
    each such account needs a provider for the issuer that stays, and trust in it";

const WAY_BACK: &str = "To go back, run `credstrap migrate-issuer --abort --kubeconfig`";
const FORWARD_AGAIN: &str = "To return to the new issuer, run the migration's first command again";

pub struct MigrationArgs {
    pub direction: Direction,
    /// The user vouches that no pod holds a token of the issuer that is to go.
    pub old_tokens_expired: bool,
    /// The other accounts whose owners have done their part.
    pub ready_accounts: Vec<AccountId>,
}

pub struct Migrate {
    args: MigrationArgs,
    switch: Switch,
    /// At the end of a migration, while logins may still need the issuer that is to go.
    ending: Option<end::Ending>,
    /// What goes last, once the bucket's policy no longer names it.
    remains: Option<Blueprint>,
    farewell: Vec<String>,
}

impl AsMut<Switch> for Migrate {
    fn as_mut(&mut self) -> &mut Switch {
        &mut self.switch
    }
}

impl Procedure for Migrate {
    const STEPS: &'static [&'static str] = &[MAKE, SWITCH, PROVE, RENEW, DISTRUST, REMOVE];

    fn tasks(&self) -> Tasks<Self> {
        match self.args.direction {
            Direction::Forward => Tasks::new()
                .step(MAKE)
                .then(Self::choose_the_target)
                .then(|_, _| {
                    Ok(Next::converge(Goal::Migrate(Move::Steer(
                        Direction::Forward,
                    ))))
                })
                .step(SWITCH)
                .then(Self::prepare_the_switch)
                .switch_the_cluster()
                .step(PROVE)
                .then(Self::prove_logins)
                .then(Self::say_what_follows),
            Direction::Finishing => Self::finishing(),
            Direction::Aborting => Self::aborting(),
        }
    }
}

impl Migrate {
    pub fn new(args: MigrationArgs) -> Self {
        let way_back = if args.direction == Direction::Aborting {
            FORWARD_AGAIN
        } else {
            WAY_BACK
        };
        Self {
            args,
            switch: Switch::new(way_back),
            ending: None,
            remains: None,
            farewell: Vec::new(),
        }
    }

    fn choose_the_target(&mut self, facts: &Facts) -> Decision {
        let inventory = facts.stack()?;
        let located = inventory.located();
        let Some(migration) = migration::target(&facts.wanted, &located)? else {
            if facts.has_cluster {
                facts.cluster().check_issuer(&located.issuers())?;
            }
            let note = format!(
                "The issuer is there already: {}",
                Issuer::describe(located.in_service())
            );
            return Ok(reporting(Next::done(), inventory).note(note));
        };
        if migration.is_ending && migration.direction == Direction::Finishing {
            let note = format!(
                "The issuer is {}. Run the command with --finish to remove the rest of the old one.",
                migration.new.name()
            );
            return Ok(reporting(Next::done(), inventory).note(note).finish_later());
        }
        check_cluster(facts, &migration)?;
        if facts.has_cluster {
            switch::check_can_switch(facts, migration.new.location.issuer.as_ref())?;
            // The switch will need these, and a refusal belongs before the first write.
            logins::in_other_accounts(facts)?;
        }
        Ok(reporting(Next::pass(), inventory))
    }

    fn prepare_the_switch(&mut self, facts: &Facts) -> Decision {
        let migration = facts.stack()?.located().migration;
        let migration = migration.ok_or_else(|| Error::overtaken("the migration"))?;
        let next = self.switch_to_the_kept_issuer(facts, &migration)?;
        let next = next.advise(format!(
            "Issuer URL (serviceAccountIssuer) is {}",
            migration.new.name()
        ));
        Ok(if facts.has_cluster {
            next
        } else {
            next.warn(UNSEEN)
        })
    }

    /// Clears the way for the switch, or says how to make it by hand.
    fn switch_to_the_kept_issuer(&mut self, facts: &Facts, migration: &Migration) -> Decision {
        let inventory = facts.stack()?;
        let Some(providers) = Providers::of(inventory, migration) else {
            return Ok(Next::pass());
        };
        let kept = &providers.kept.issuer;
        if facts.has_cluster {
            switch::check_other_accounts(facts, kept, &self.args.ready_accounts)?;
        }
        let behind = providers.roles_behind(inventory, &[]);
        let platform = resolve(&facts.wanted, inventory).settings.platform();
        if !facts.has_cluster || platform != Platform::OpenShift {
            let is_proved = logins::prove_with_the_private_key(facts, kept)?;
            let next = switch_by_hand(&providers, platform, &behind);
            return Ok(if is_proved {
                next
            } else {
                next.warn(switch::unproved_by_hand(kept, self.switch.way_back))
            });
        }
        // Their logins would fail as soon as their tokens are renewed.
        Error::all(behind).map_err(|error| {
            error.reworded(|why| format!("AWS is ready, but the cluster is not switched: {why}"))
        })?;
        self.switch.to = Some(kept.clone());
        Ok(Next::pass())
    }

    fn prove_logins(&mut self, facts: &Facts) -> Decision {
        let Some(issuer) = &self.switch.to else {
            return Ok(Next::pass());
        };
        let inventory = facts.stack()?;
        let mut roles = Vec::from_iter(
            inventory
                .in_each_account()
                .flat_map(Inventory::roles_in_use),
        );
        for name in &facts.wanted.included_roles {
            roles.extend(inventory.role_summary(name).into_known()?);
        }
        roles.retain(|role| {
            role.providers
                .iter()
                .any(|provider| provider.issuer == *issuer)
        });
        let arns = Vec::from_iter(BTreeSet::from_iter(roles.iter().map(|role| &role.arn)));
        logins::prove(facts, issuer, &arns, self.switch.way_back)
    }

    fn say_what_follows(&mut self, _: &Facts) -> Decision {
        let advice = "Once pods have renewed their tokens, which takes up to a day, \
            run this command with --finish. Until then, --abort goes back.";
        Ok(Next::pass().advise(advice).finish_later())
    }
}

fn reporting(next: Next, inventory: &Inventory) -> Next {
    let located = inventory.located();
    let provider = located
        .in_service()
        .map(|issuer| inventory.provider_arn(issuer));
    next.report_provider(provider).with(Notice::Migration(
        located.migration.as_ref().map(Migration::entry),
    ))
}

/// The wrong context must not be patched, and a cluster whose key is not published has another
/// problem.
fn check_cluster(facts: &Facts, migration: &Migration) -> Asked<()> {
    if !facts.has_cluster {
        return Ok(());
    }
    let located = facts.stack()?.located();
    let issuers: Vec<_> = [&migration.old, &migration.new]
        .into_iter()
        .filter_map(|it| it.location.issuer.clone())
        .collect();
    facts.cluster().check_issuer(&issuers)?;
    let kid = facts.cluster().signing_kid()?;
    if migration
        .registered()
        .any(|side| located.published(&side.location.host).has_kid(&kid))
    {
        return Ok(());
    }
    let problem = format!("the cluster signs with {kid}, which is not published");
    Err(Refusal::KeyConflict
        .because(problem)
        .hint(located.key_history().way_to_publish(&kid))
        .into())
}

fn switch_by_hand(providers: &Providers, platform: Platform, behind: &[Error]) -> Next {
    let kept = &providers.kept.issuer;
    let (text, what) = match platform {
        Platform::OpenShift => (
            advice::patch_command(kept),
            "run the command above, and wait for the API servers' rollout",
        ),
        Platform::Kubernetes => (
            advice::api_server_flags(kept, Some(&providers.left.issuer.to_string())),
            "give each API server the flags above, \
             in that order and before any other issuer that it has",
        ),
    };
    let when = if behind.is_empty() {
        ""
    } else {
        "once every role trusts that issuer, "
    };
    Next::pass()
        .warn_of_each(behind.iter().map(Error::with_remedy))
        .print(text)
        .advise(format!("Next, {when}{what}."))
}
