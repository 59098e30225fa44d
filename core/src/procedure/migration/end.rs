//! `--finish` and `--abort`. They differ only in which issuer stays, and in that `--abort` has to
//! point the cluster back.

use super::{DISTRUST, Migrate, PROVE, REMOVE, RENEW, SWITCH, check_cluster, reporting};
use crate::model::error::Error;
use crate::model::host::{Direction, Host, Migration};
use crate::model::inventory::Inventory;
use crate::model::names::Issuer;
use crate::model::refusal::Refusal;
use crate::planner::migration::{self, Providers, Remains};
use crate::planner::{Goal, Move, resolve};
use crate::procedure::{Asked, Decision, Facts, Next, Tasks, Topic, Wait, all_of, logins, switch};

/// IAM may go on showing a deleted provider for so many seconds.
const IAM_LAG_SECONDS: i64 = 20;

/// A migration whose issuer that is to go still has its provider.
pub(super) struct Ending {
    migration: Migration,
    providers: Providers,
}

impl Migrate {
    pub(super) fn finishing() -> Tasks<Self> {
        let tasks = Tasks::new()
            .step(RENEW)
            .then(Self::find_the_migration)
            .then(Self::check_nothing_needs_the_old_issuer)
            .then(Self::prove_other_accounts)
            .then(Self::check_other_accounts_let_go)
            .step(DISTRUST)
            .then(Self::believe_listings)
            .then(Self::mark_the_direction);
        Self::then_remove_the_issuer(tasks)
    }

    pub(super) fn aborting() -> Tasks<Self> {
        let tasks = Tasks::new()
            .step(SWITCH)
            .then(Self::find_the_migration)
            .then(Self::check_others_roles_can_go_back)
            .then(Self::believe_listings)
            .then(Self::mark_the_direction)
            .then(Self::prepare_the_switch_back)
            .switch_the_cluster()
            .step(PROVE)
            .then(Self::prove_logins)
            .step(RENEW)
            .then(Self::await_renewed_tokens)
            .then(Self::prove_other_accounts)
            .then(Self::check_other_accounts_let_go);
        Self::then_remove_the_issuer(tasks)
    }

    fn then_remove_the_issuer(tasks: Tasks<Self>) -> Tasks<Self> {
        tasks
            .step(DISTRUST)
            .then(Self::cut_trust)
            .step(REMOVE)
            .then(Self::remove_what_served)
            .then(|it, _| {
                Ok(Next::converge(Goal::Migrate(Move::Steer(
                    it.args.direction,
                ))))
            })
            .then(Self::remove_the_rest)
            .then(|_, _| Ok(Next::converge(Goal::Migrate(Move::Settle))))
            .then(|it, _| Ok(it.farewell.iter().fold(Next::pass(), Next::advise)))
    }

    fn find_the_migration(&mut self, facts: &Facts) -> Decision {
        let inventory = facts.stack()?;
        let located = inventory.located();
        let Some(migration) = migration::ending(&located, self.args.direction)? else {
            let note = format!(
                "No migration is in progress. The issuer is {}.",
                Issuer::describe(located.in_service())
            );
            return Ok(reporting(Next::done(), inventory).note(note));
        };
        let (kept, left) = migration.kept_and_left();
        self.farewell = vec![format!(
            "Issuer URL (serviceAccountIssuer) is {}",
            kept.name()
        )];
        if let Host::Elsewhere(issuer) = &left.location.host {
            self.farewell
                .push(format!("The documents under {issuer} can be taken down."));
        }
        if let Some(providers) = Providers::of(inventory, &migration).filter(|_| left.is_registered)
        {
            check_cluster(facts, &migration)?;
            self.ending = Some(Ending {
                migration,
                providers,
            });
        }
        Ok(reporting(Next::pass(), inventory))
    }

    fn check_nothing_needs_the_old_issuer(&mut self, facts: &Facts) -> Decision {
        let Some(Ending { providers, .. }) = &self.ending else {
            return Ok(Next::pass());
        };
        let behind = providers.roles_behind(facts.stack()?, &facts.wanted.included_roles);
        all_of([
            Error::all(behind).map_err(Into::into),
            self.check_tokens(facts, &providers.kept.issuer),
        ])?;
        Ok(Next::pass())
    }

    /// The stack's own roles get the old issuer back from this run.
    fn check_others_roles_can_go_back(&mut self, facts: &Facts) -> Decision {
        let Some(Ending { providers, .. }) = &self.ending else {
            return Ok(Next::pass());
        };
        let inventory = facts.stack()?;
        let own = inventory
            .in_each_account()
            .flat_map(Inventory::roles_in_use)
            .map(|role| role.name().into());
        let excused: Vec<_> = own.chain(facts.wanted.included_roles.clone()).collect();
        Error::all(providers.roles_behind(inventory, &excused))?;
        if facts.has_cluster {
            switch::check_can_switch(facts, Some(&providers.kept.issuer))?;
            switch::check_other_accounts(facts, &providers.kept.issuer, &self.args.ready_accounts)?;
        }
        Ok(Next::pass())
    }

    /// The first look has waited for CloudFront's listing, so the later ones need not.
    fn believe_listings(&mut self, facts: &Facts) -> Decision {
        let mut wanted = facts.wanted.clone();
        wanted.switches.believes_listings = true;
        Ok(Next::want(wanted))
    }

    fn mark_the_direction(&mut self, _: &Facts) -> Decision {
        Ok(match self.ending {
            Some(_) => Next::converge(Goal::Migrate(Move::Steer(self.args.direction))),
            None => Next::pass(),
        })
    }

    fn prepare_the_switch_back(&mut self, facts: &Facts) -> Decision {
        let is_vouched_for = !facts.has_cluster && self.args.old_tokens_expired;
        match self.ending.as_ref().map(|ending| ending.migration.clone()) {
            Some(migration) if !is_vouched_for => self.switch_to_the_kept_issuer(facts, &migration),
            _ => Ok(Next::pass()),
        }
    }

    fn await_renewed_tokens(&mut self, facts: &Facts) -> Decision {
        let Some(Ending { providers, .. }) = &self.ending else {
            return Ok(Next::pass());
        };
        match self.check_tokens(facts, &providers.kept.issuer) {
            Ok(()) => Ok(Next::pass()),
            Err(halt) => match halt.into_failure()? {
                unseen if unseen.reason == Some(Refusal::Unknown) => Err(unseen.into()),
                too_early => Ok(Next::your_turn(too_early)),
            },
        }
    }

    fn check_tokens(&self, facts: &Facts, kept: &Issuer) -> Asked<()> {
        let is_vouched = self.args.old_tokens_expired;
        let (problem, hint) = if !facts.has_cluster {
            if is_vouched {
                return Ok(());
            }
            let hint = "pass --kubeconfig; or, once the cluster has signed as that issuer for a day, \
                --old-tokens-expired";
            (
                format!("nothing shows that every pod's token carries {kept}"),
                hint,
            )
        } else if facts.cluster().has_issuer(kept)? {
            return switch::check_tokens_carry(facts, kept, is_vouched);
        } else {
            let live = facts.cluster().issuer()?.cloned().unwrap_or_default();
            let hint = "switch it first: migrate-issuer, without --finish, does that or says how";
            (
                format!("the cluster's issuer is still {live}, not {kept}"),
                hint,
            )
        };
        Err(Refusal::OutOfOrder.because(problem).hint(hint).into())
    }

    fn prove_other_accounts(&mut self, facts: &Facts) -> Decision {
        match self.ending.is_some() && facts.has_cluster {
            true => logins::prove_other_accounts(facts),
            false => Ok(Next::pass()),
        }
    }

    /// A stranger could take a freed bucket's name, and log in wherever a provider still names it.
    fn check_other_accounts_let_go(&mut self, facts: &Facts) -> Decision {
        if let Some(Ending {
            migration,
            providers,
        }) = self.ending.as_ref().filter(|_| facts.has_cluster)
            && migration
                .freed_bucket()
                .is_some_and(|bucket| !bucket.is_account_regional())
        {
            logins::in_other_accounts(facts)?
                .check_have_let_go(&providers.left.issuer, &self.args.ready_accounts)?;
        }
        Ok(Next::pass())
    }

    /// The migration as it is now. Another run may have turned it round.
    fn migration_now(&self, facts: &Facts) -> Asked<Migration> {
        let direction = self.args.direction;
        let is_ours = |it: &Migration| {
            it.direction == direction || !it.new.is_registered && direction == Direction::Aborting
        };
        let found = facts.stack()?.located().migration.filter(is_ours);
        Ok(Migration {
            direction,
            ..found.ok_or_else(|| Error::overtaken("the migration"))?
        })
    }

    fn cut_trust(&mut self, facts: &Facts) -> Decision {
        Ok(Next::write(migration::cut_trust(
            facts.stack()?,
            &self.migration_now(facts)?,
        )))
    }

    fn remove_what_served(&mut self, facts: &Facts) -> Decision {
        let migration = self.migration_now(facts)?;
        if migration.kept_and_left().1.is_registered {
            return match facts.waited < IAM_LAG_SECONDS {
                true => Ok(Next::wait(Wait::titled("The provider's removal from IAM"))),
                false => Err(Error::overtaken("the identity provider").into()),
            };
        }
        let inventory = facts.stack_with(Topic::OtherObjects)?;
        let desired = resolve(&facts.wanted, inventory);
        let Remains { serving, rest } =
            migration::remains(&inventory.located(), &desired, &migration)?;
        self.remains = Some(rest);
        Ok(Next::write(serving))
    }

    fn remove_the_rest(&mut self, facts: &Facts) -> Decision {
        facts.stack()?;
        Ok(Next::write(self.remains.take().unwrap_or_default()))
    }
}
