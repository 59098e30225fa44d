//! `--finish` and `--abort`. They differ only in which issuer stays, and in that `--abort` has to point the cluster back.

use super::{Migrator, others, providers};
use crate::aws::{Backoff, LAG_PATIENCE};
use crate::commands::folder_move::FolderMove;
use crate::commands::observe::View;
use crate::commands::teardown::Remains;
use crate::commands::{Move, resolve, switch};
use crate::model::documents::ASIDE;
use crate::model::error::{Error, Result};
use crate::model::host::{Direction, Host, Migration};
use crate::model::names::Issuer;
use crate::resource::role::TrustEdit;
use crate::resource::{Phase, Plan, Resources, provider};

impl Migrator {
    pub(super) async fn end(&mut self) -> Result<()> {
        let (journal, direction, view) = (self.job.journal.clone(), self.order.direction, self.look().await?);
        let (located, name) = (&view.inventory.located(), &self.job.stack.name);
        let Some(found) = &located.migration else {
            let issuer = located.in_service().ok_or_else(|| {
                Error::refused(format!("{name} has no issuer in service")).hint("check --name and --region")
            })?;
            journal.note(format!("No migration is in progress. The issuer is {issuer}."));
            return Ok(());
        };
        let migration = Migration { direction, ..found.clone() };
        let (kept, left) = migration.kept_and_left();
        if found.is_ending && found.direction != direction {
            let flag = if direction == Direction::Aborting { "--finish" } else { "--abort" };
            return Err(Error::refused(format!("{flag} has begun to remove {}", kept.name()))
                .hint(format!("run {flag} to its end; another migration can follow")));
        }
        if !kept.is_registered {
            return Err(Error::refused(format!("the new issuer, {}, is not ready", kept.name()))
                .hint("run migrate-issuer without --finish"));
        }
        if left.is_registered {
            self.make_sure(&view, &migration).await?;
        }
        self.cut_trust().await?;
        self.remove_what_served().await?;
        self.converge(Move::Settle).await?;
        journal.advise(format!("Issuer URL (serviceAccountIssuer) is {}", kept.name()));
        if let Host::Elsewhere(issuer) = &left.location.host {
            journal.advise(format!("The documents under {issuer} can be taken down."));
        }
        Ok(())
    }

    /// Refuses while any login may need the issuer that is to go.
    async fn make_sure(&mut self, view: &View, migration: &Migration) -> Result<()> {
        let Some((kept, left)) = providers(view, migration) else { return Ok(()) };
        self.check_cluster(view, migration).await?;
        let mut excused = self.job.included_roles.clone();
        if migration.direction == Direction::Finishing {
            let mut problems = others::behind(view, &kept, &left, &excused).await?;
            problems.extend(self.check_tokens(&kept.issuer).await.err());
            Error::all(problems)?;
            return self.converge(Move::Steer(Direction::Finishing)).await.map(drop);
        }
        excused.extend(view.inventory.our_roles().map(|role| role.summary.name().into()));
        Error::all(others::behind(view, &kept, &left, &excused).await?)?;
        self.converge(Move::Steer(Direction::Aborting)).await?;
        if self.cluster.is_some() || !self.order.old_tokens_expired {
            self.switch(&self.look().await?, migration).await?;
        }
        self.check_tokens(&kept.issuer).await
    }

    async fn check_tokens(&self, kept: &Issuer) -> Result<()> {
        match &self.cluster {
            Some(cluster) => {
                let set = cluster.issuer().await?;
                if set != Some(kept.to_string()) {
                    let problem = format!("the cluster's issuer is still {}, not {kept}", set.unwrap_or_default());
                    return Err(Error::refused(problem)
                        .hint("switch it first: migrate-issuer, without --finish, does that or says how"));
                }
                switch::check_tokens_carry(cluster, kept, self.order.old_tokens_expired).await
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
            it.direction == self.order.direction || !it.new.is_registered && self.order.direction == Direction::Aborting
        };
        let migration = view
            .inventory
            .located()
            .migration
            .clone()
            .filter(is_ours)
            .ok_or_else(|| Error::overtaken("the migration"))?;
        Ok((view, Migration { direction: self.order.direction, ..migration }))
    }

    async fn cut_trust(&self) -> Result<()> {
        let (view, migration) = self.look_again().await?;
        let (aws, Some((kept, left))) = (&view.aws, providers(&view, &migration)) else { return Ok(()) };
        let is_registered = migration.kept_and_left().1.is_registered;
        let mut edits = Resources::default();
        for role in view.inventory.our_roles().filter(|role| role.summary.trusts(&left) && role.summary.trusts(&kept)) {
            edits.add(TrustEdit { role: role.summary.name().into(), from: left.clone(), to: None });
        }
        let plan = Plan::new(&view.memory, &edits).await?;
        let behind = if is_registered { others::behind(&view, &kept, &left, &[]).await? } else { Vec::new() };
        plan.approve(behind, &aws.journal)?;
        let work = async {
            plan.run(aws, Phase::Roles).await?;
            if is_registered { provider::removal(&left).run(aws).await } else { Ok(()) }
        };
        aws.journal.stage(&format!("The end of trust in {}", left.issuer), work).await?;
        others::name_dead_statements(&view, &left).await
    }

    /// A distribution leaves its origin path before that is emptied, and a reader loses its access before it is deleted.
    async fn remove_what_served(&mut self) -> Result<()> {
        // IAM may go on showing the provider for a moment.
        let mut backoff = Backoff::start();
        let (view, migration) = loop {
            let (view, migration) = self.look_again().await?;
            if !migration.kept_and_left().1.is_registered {
                break (view, migration);
            }
            if !backoff.again_within(LAG_PATIENCE).await {
                return Err(Error::overtaken("the identity provider"));
            }
        };
        let (kept, left) = migration.kept_and_left();
        let mut location = kept.location.clone();
        if let Host::CloudFront { folder, .. } = &mut location.host
            && folder.path == ASIDE
        {
            *folder = folder.bucket.folder("");
        }
        let remains = Remains::find(&view.memory, &view.inventory.located(), &location, &left.location.host).await?;
        let desired = resolve::resolve(&self.job, &view.inventory);
        match FolderMove::new(&view, &desired, &location) {
            Some(folder_move) if folder_move.moves() => folder_move.run().await?,
            Some(folder_move) => folder_move.await_earlier_change().await?,
            None => {}
        }
        remains.remove_serving(&view.aws).await?;
        self.converge(Move::Steer(self.order.direction)).await?;
        remains.remove_the_rest(&view.aws).await
    }
}
