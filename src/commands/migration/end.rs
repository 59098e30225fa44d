//! `--finish` and `--abort`. They differ only in which issuer stays, and in that `--abort` has to
//! point the cluster back.

use super::Migrator;
use crate::aws::{Backoff, LAG_PATIENCE};
use crate::commands::observe::View;
use crate::commands::switch;
use crate::inventory::Reader;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::host::{Direction, Host, Migration};
use credstrap_core::model::inventory::Inventory;
use credstrap_core::model::names::Issuer;
use credstrap_core::planner::migration::{Providers, Remains};
use credstrap_core::planner::{self, Move, resolve};

impl Migrator {
    pub(super) async fn end(&mut self) -> Result<()> {
        let (journal, direction, view) = (
            self.job.journal.clone(),
            self.order.direction,
            self.look().await?,
        );
        self.job.wanted.switches.believes_listings = true;
        let located = view.inventory.located();
        let Some(migration) = planner::migration::ending(&located, direction)? else {
            journal.note(format!(
                "No migration is in progress. The issuer is {}.",
                Issuer::describe(located.in_service())
            ));
            return Ok(());
        };
        let (kept, left) = migration.kept_and_left();
        if left.is_registered {
            self.make_sure(&view, &migration).await?;
        }
        self.cut_trust().await?;
        self.remove_what_served().await?;
        self.converge(Move::Settle).await?;
        journal.advise(format!(
            "Issuer URL (serviceAccountIssuer) is {}",
            kept.name()
        ));
        if let Host::Elsewhere(issuer) = &left.location.host {
            journal.advise(format!("The documents under {issuer} can be taken down."));
        }
        Ok(())
    }

    /// Refuses while any login may need the issuer that is to go.
    async fn make_sure(&mut self, view: &View, migration: &Migration) -> Result<()> {
        let Some(providers) = Providers::of(&view.inventory, migration) else {
            return Ok(());
        };
        self.check_cluster(view, migration).await?;
        let mut excused = self.job.wanted.included_roles.clone();
        if migration.direction == Direction::Finishing {
            let mut problems = providers.roles_behind(&view.inventory, &excused);
            problems.extend(self.check_tokens(view, &providers.kept.issuer).await.err());
            Error::all(problems)?;
            self.check_others_follow(view, migration, &providers.left.issuer)
                .await?;
            return self
                .converge(Move::Steer(Direction::Finishing))
                .await
                .map(drop);
        }
        excused.extend(
            view.inventory
                .in_each_account()
                .flat_map(Inventory::roles_in_use)
                .map(|role| role.name().into()),
        );
        Error::all(providers.roles_behind(&view.inventory, &excused))?;
        self.converge(Move::Steer(Direction::Aborting)).await?;
        if self.cluster.is_some() || !self.order.old_tokens_expired {
            self.switch(&self.look().await?, migration).await?;
        }
        self.check_tokens(view, &providers.kept.issuer).await?;
        self.check_others_follow(view, migration, &providers.left.issuer)
            .await
    }

    /// Pods with roles in other accounts log in without the issuer that is to go, and nothing there
    /// is left to a stranger.
    async fn check_others_follow(
        &self,
        view: &View,
        migration: &Migration,
        left: &Issuer,
    ) -> Result<()> {
        let Some(cluster) = &self.cluster else {
            return Ok(());
        };
        let others = switch::other_accounts(cluster, view).await?;
        switch::prove_other_accounts(cluster, view, &others).await?;
        match migration.freed_bucket() {
            Some(bucket) if !bucket.is_account_regional() => {
                others.check_have_let_go(left, &self.order.ready_accounts)
            }
            _ => Ok(()),
        }
    }

    async fn check_tokens(&self, view: &View, kept: &Issuer) -> Result<()> {
        match &self.cluster {
            Some(cluster) => {
                let set = cluster.issuer().await?;
                if set != Some(kept.to_string()) {
                    let problem = format!("the cluster's issuer is still {}, not {kept}", set.unwrap_or_default());
                    return Err(Error::refused(problem)
                        .hint("switch it first: migrate-issuer, without --finish, does that or says how"));
                }
                switch::check_tokens_carry(cluster, &view.inventory.located(), kept, self.order.old_tokens_expired).await
            }
            None if self.order.old_tokens_expired => Ok(()),
            None => Err(Error::refused(format!("nothing shows that every pod's token carries {kept}")).hint(
                "pass --kubeconfig; or, once the cluster has signed as that issuer for a day, --old-tokens-expired",
            )),
        }
    }

    /// Reads the stack again: another run may have turned the migration round.
    async fn look_again(&self) -> Result<(View, Migration)> {
        let view = self.look().await?;
        let is_ours = |it: &Migration| {
            it.direction == self.order.direction
                || !it.new.is_registered && self.order.direction == Direction::Aborting
        };
        let migration = view
            .inventory
            .located()
            .migration
            .clone()
            .filter(is_ours)
            .ok_or_else(|| Error::overtaken("the migration"))?;
        Ok((
            view,
            Migration {
                direction: self.order.direction,
                ..migration
            },
        ))
    }

    async fn cut_trust(&self) -> Result<()> {
        let (view, migration) = self.look_again().await?;
        view.carry_out(planner::migration::cut_trust(&view.inventory, &migration))
            .await
    }

    async fn remove_what_served(&mut self) -> Result<()> {
        // IAM may go on showing the provider for a moment.
        let mut backoff = Backoff::start();
        let (mut view, migration) = loop {
            let (view, migration) = self.look_again().await?;
            if !migration.kept_and_left().1.is_registered {
                break (view, migration);
            }
            if !backoff.again_within(LAG_PATIENCE).await {
                return Err(Error::overtaken("the identity provider"));
            }
        };
        let reader = Reader::new(&view.memory, view.inventory);
        reader.other_objects().await?;
        view.inventory = reader.finish();
        let desired = resolve(&self.job.wanted, &view.inventory);
        let Remains { serving, rest } =
            planner::migration::remains(&view.inventory.located(), &desired, &migration)?;
        view.carry_out(serving).await?;
        self.converge(Move::Steer(self.order.direction)).await?;
        view.carry_out(rest).await
    }
}
