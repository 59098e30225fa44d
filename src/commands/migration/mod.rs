//! `migrate-issuer`: a second issuer beside the first, the cluster's switch, and then the end of
//! one of the two.

mod end;

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::converge::{self, Prepared};
use super::observe::{self, View};
use super::{Job, switch};
use crate::config::Store;
use crate::platform::advice;
use crate::platform::cluster::Cluster;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::host::{Direction, Migration};
use credstrap_core::model::inventory::Inventory;
use credstrap_core::model::names::{AccountId, Issuer, Platform};
use credstrap_core::model::spec::group;
use credstrap_core::planner::migration::Providers;
use credstrap_core::planner::{self, Goal, Move, resolve};

const UNSEEN: &str = "other people's roles in other AWS accounts cannot be seen without --kubeconfig: each such account needs a provider for the issuer that stays, and trust in it";

/// The flags for one run.
pub struct Order {
    pub direction: Direction,
    /// `Some(None)` for kubectl's default.
    pub kubeconfig: Option<Option<PathBuf>>,
    pub old_tokens_expired: bool,
    /// The other accounts whose owners have done their part.
    pub ready_accounts: Vec<AccountId>,
    pub is_dry_run: bool,
}

struct Migrator {
    job: Job,
    store: Store,
    cluster: Option<Cluster>,
    order: Order,
}

pub async fn run(mut job: Job, order: Order) -> Result<()> {
    job.journal.expect_changes();
    let cluster = match &order.kubeconfig {
        Some(path) => Some(Cluster::connect(path.as_deref()).await?),
        None => None,
    };
    let store = if order.is_dry_run {
        job.read_state()?
    } else {
        job.lock_state()?
    };
    job.wanted.spec = job.wanted.spec.only(group::HOST);
    let mut migrator = Migrator {
        job,
        store,
        cluster,
        order,
    };
    if migrator.order.direction == Direction::Forward {
        Box::pin(migrator.begin()).await
    } else {
        Box::pin(migrator.end()).await
    }
}

impl Migrator {
    async fn look(&self) -> Result<View> {
        let view = self
            .job
            .journal
            .stage("Reading AWS", observe::open(&self.job, &self.store))
            .await?;
        let (located, mut outcome) = (&view.inventory.located(), self.job.journal.outcome());
        outcome.set_provider(
            located
                .in_service()
                .map(|issuer| view.aws.provider_arn(issuer))
                .as_ref(),
        );
        outcome.migration = located.migration.as_ref().map(Migration::entry);
        drop(outcome);
        Ok(view)
    }

    async fn converge(&mut self, step: Move) -> Result<Prepared> {
        self.job.wanted.goal = Goal::Migrate(step);
        Box::pin(converge::until_done(&mut self.job, &self.store)).await
    }

    async fn begin(&mut self) -> Result<()> {
        let (journal, view) = (self.job.journal.clone(), self.look().await?);
        let located = &view.inventory.located();
        let Some(migration) = planner::migration::target(&self.job.wanted, located)? else {
            journal.note(format!(
                "The issuer is there already: {}",
                Issuer::describe(located.in_service())
            ));
            return Ok(());
        };
        if migration.is_ending && migration.direction == Direction::Finishing {
            journal.note(format!(
                "The issuer is {}. Run the command with --finish to remove the rest of the old one.",
                migration.new.name()
            ));
            return Ok(());
        }
        self.check_cluster(&view, &migration).await?;
        if self.order.is_dry_run {
            Box::pin(converge::plan(&self.job, false)).await?;
            return self
                .check_other_accounts(&view, migration.new.location.issuer.as_ref())
                .await;
        }
        self.converge(Move::Steer(Direction::Forward)).await?;
        let view = self.look().await?;
        let migration = view
            .inventory
            .located()
            .migration
            .clone()
            .ok_or_else(|| Error::overtaken("the migration"))?;
        journal.advise(format!(
            "Issuer URL (serviceAccountIssuer) is {}",
            migration.new.name()
        ));
        if self.cluster.is_none() {
            journal.warn(UNSEEN);
        }
        self.switch(&view, &migration).await?;
        journal.advise("Once pods have renewed their tokens, which takes up to a day, run this command with --finish. Until then, --abort goes back.");
        Ok(())
    }

    /// The wrong context must not be patched, and a cluster whose key is not published has another
    /// problem.
    async fn check_cluster(&self, view: &View, migration: &Migration) -> Result<()> {
        let Some(cluster) = &self.cluster else {
            return Ok(());
        };
        let issuers: Vec<_> = [&migration.old, &migration.new]
            .into_iter()
            .filter_map(|it| it.location.issuer.clone())
            .collect();
        cluster.check_issuer(&issuers).await?;
        let (kid, located) = (cluster.signing_kid().await?, &view.inventory.located());
        if !migration
            .registered()
            .any(|side| located.published(&side.location.host).has_kid(&kid))
        {
            return Err(Error::refused(format!(
                "the cluster signs with {kid}, which is not published"
            ))
            .hint("publish it with `credstrap keys add --keys-from-cluster`"));
        }
        Ok(())
    }

    async fn check_other_accounts(&self, view: &View, issuer: Option<&Issuer>) -> Result<()> {
        match &self.cluster {
            Some(cluster) => {
                switch::check_other_accounts(cluster, view, issuer, &self.order.ready_accounts)
                    .await
            }
            None => Ok(()),
        }
    }

    /// Points the cluster at the issuer that is to stay, or says how to.
    async fn switch(&self, view: &View, migration: &Migration) -> Result<()> {
        let (journal, Some(providers)) =
            (&self.job.journal, Providers::of(&view.inventory, migration))
        else {
            return Ok(());
        };
        let behind = providers.roles_behind(&view.inventory, &[]);
        let Providers { kept, left } = providers;
        self.check_other_accounts(view, Some(&kept.issuer)).await?;
        let is_openshift = resolve(&self.job.wanted, &view.inventory)
            .settings
            .platform()
            == Platform::OpenShift;
        let Some(cluster) = self.cluster.as_ref().filter(|_| is_openshift) else {
            behind
                .iter()
                .for_each(|problem| journal.warn(problem.with_remedy()));
            let (text, what) = if is_openshift {
                (
                    advice::patch_command(&kept.issuer),
                    "run the command above, and wait for the API servers' rollout",
                )
            } else {
                (
                    advice::api_server_flags(&kept.issuer, Some(&left.issuer.to_string())),
                    "give each API server the flags above, in that order and before any other issuer that it has",
                )
            };
            journal.outcome().text = Some(text);
            journal.advise(format!(
                "Next, {}{what}.",
                if behind.is_empty() {
                    ""
                } else {
                    "once every role trusts that issuer, "
                }
            ));
            return Ok(());
        };
        // Their logins would fail as soon as their tokens are renewed.
        Error::all(behind).map_err(|error| {
            error.reworded(|why| format!("AWS is ready, but the cluster is not switched: {why}"))
        })?;
        switch::point_at(view, cluster, &kept.issuer).await?;
        let included = self
            .job
            .wanted
            .included_roles
            .iter()
            .filter_map(|name| view.inventory.role(name).known().unwrap_or_default());
        let all = view
            .inventory
            .in_each_account()
            .flat_map(Inventory::roles_in_use)
            .chain(included.map(|role| &role.summary));
        let trusting = all.filter(|role| {
            role.providers
                .iter()
                .any(|provider| provider.issuer == kept.issuer)
        });
        let roles = Vec::from_iter(BTreeSet::from_iter(trusting.map(|role| &role.arn)));
        let remedy = "`credstrap verify --kubeconfig` names the broken link; `migrate-issuer --abort` goes back";
        switch::prove_logins(view, cluster, &kept.issuer, &roles, remedy).await
    }
}
