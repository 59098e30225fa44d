//! `keys revoke`: making a leaked key useless, in the order that leaves a thief nothing.
//! Once the key is removed, no failure stops a step that does not depend on it.

mod cluster;
mod forgetting;

use std::path::PathBuf;
use std::time::Duration;

use super::Job;
use super::keys::KeyEditor;
use super::observe::{self, View};
use crate::config::Store;
use crate::inventory::{Reader, RoleQuery};
use crate::platform::cluster::Cluster;
use crate::system::{clock, key_files};
use credstrap_core::model::error::{Error, Result, keep};
use credstrap_core::model::host::DIRECTORY;
use credstrap_core::model::keys::{KeyChange, Milestone, PrivateKey, Timeline};
use credstrap_core::model::refusal::Refusal;
use credstrap_core::model::{join, time};
use credstrap_core::planner::deletion::{EscrowSigns, escrow_signs};
use credstrap_core::planner::revocation::{self, Cutoffs};
use credstrap_core::planner::{self};
use credstrap_core::report::outcome::StepEntry;

pub struct Order {
    pub kid: String,
    /// `Some(None)` for kubectl's default.
    pub kubeconfig: Option<Option<PathBuf>>,
    /// The names of other people's roles whose sessions are to be cut off too.
    pub included_roles: Vec<String>,
    /// The longest wait for STS.
    pub wait: Duration,
    pub is_confirmed: bool,
}

struct Revoker<'a> {
    job: &'a Job,
    order: &'a Order,
    store: &'a Store,
    editor: KeyEditor<'a>,
    timeline: Timeline,
    /// What is still to do.
    left: Vec<Error>,
}

pub async fn run(job: &Job, order: &Order) -> Result<()> {
    job.journal.expect_changes();
    let store = job.read_state()?;
    let editor = KeyEditor::open(job, &store).await?;
    let mut cluster = None;
    if let Some(path) = &order.kubeconfig {
        let connection = Cluster::connect(path.as_deref()).await?;
        connection
            .check_issuer(&editor.published().issuers()?)
            .await?;
        cluster = Some(connection);
    }
    let timeline = Timeline::read(&order.kid, editor.view.inventory.located().provider_tags());
    let mut revoker = Revoker {
        job,
        order,
        store: &store,
        editor,
        timeline,
        left: Vec::new(),
    };
    let result = Box::pin(revoker.revoke(cluster.as_ref())).await;
    revoker.left.extend(result.err());
    revoker.report();
    Error::all(revoker.left).inspect_err(|error| {
        job.journal.outcome().left = error
            .problems()
            .iter()
            .map(|problem| problem.to_string())
            .collect();
    })
}

impl Revoker<'_> {
    async fn revoke(&mut self, cluster: Option<&Cluster>) -> Result<()> {
        self.remove_key().await?;
        self.warn_of_terraform();
        let escrowed = self.destroy_escrow().await;
        let private = keep(&mut self.left, escrowed).or(self.local_key());
        if let Some(cluster) = cluster {
            let published = self.publish_new_key(cluster).await;
            keep(&mut self.left, published);
        }
        self.check_is_served_no_more()?;
        let forgotten = self.await_forgetting(private.as_ref(), cluster).await?;
        self.cut_off(forgotten, Milestone::SessionsCutOff).await?;
        match cluster {
            Some(cluster) => self.shut_the_cluster(cluster).await,
            None => {
                self.job.journal.advise("If a cluster signs with this key, it still accepts it, and its pods cannot log in to AWS. Run this command again with --kubeconfig.");
                Ok(())
            }
        }
    }

    async fn remove_key(&mut self) -> Result<()> {
        let (journal, kid) = (&self.job.journal, &self.order.kid);
        let Some(change) = self
            .editor
            .published()
            .removing(std::slice::from_ref(kid))?
        else {
            self.reach_once(Milestone::KeyRemoved).await;
            return Ok(());
        };
        if self.editor.published().keys().has_kid(kid) {
            journal.warn(format!("every login that {kid} signs stops now, until the cluster signs with a new key and that is published. Then all sessions of the stack's roles are cut off"));
            if !self.order.is_confirmed {
                journal.confirm(&format!("Revoke {kid}?"))?;
            }
            self.timeline = Timeline::new(kid);
        }
        if let Err(error) = self
            .editor
            .change(KeyChange {
                is_revocation: true,
                ..change
            })
            .await
        {
            // Only the marks may have failed.
            self.editor = KeyEditor::open(self.job, self.store).await?;
            if self.editor.published().keys().has_kid(kid) {
                return Err(error);
            }
            self.left.push(error);
        }
        self.reach_once(Milestone::KeyRemoved).await;
        Ok(())
    }

    fn warn_of_terraform(&self) {
        if self.editor.view.inventory.located().is_exported() {
            self.job.journal.warn(format!(
            "Terraform manages this stack, and its next apply would publish {} again. Before that, replace the module by a new export, with a --public-key-file that holds only the cluster's new key",
            self.order.kid
        ));
        }
    }

    fn local_key(&self) -> Option<PrivateKey> {
        let key = key_files::load(&self.job.wanted.output, None).ok()?;
        key.private()
            .filter(|key| key.public.kid() == self.order.kid)
            .cloned()
    }

    /// Returns the leaked key, if that is what the escrow held.
    async fn destroy_escrow(&self) -> Result<Option<PrivateKey>> {
        let view = &self.editor.view;
        let reader = Reader::new(&view.aws, view.inventory.clone());
        if reader.ask(escrow_signs) == EscrowSigns::Marked {
            reader.escrow(true).await?;
        }
        let inventory = reader.finish();
        view.carry_out(revocation::escrows_end(&inventory, &self.order.kid)?)
            .await?;
        let held = inventory
            .escrow
            .known()
            .ok()
            .flatten()
            .and_then(|secret| secret.key.clone());
        let leaked = held.filter(|key| key.public.kid() == self.order.kid);
        if leaked.is_some() {
            self.job.journal.advise("The escrow is destroyed. The next create-all needs a new private key for it, or --unset escrow-key.");
        }
        Ok(leaked)
    }

    fn check_is_served_no_more(&self) -> Result<()> {
        match join(self.editor.published().still_served_by(&self.order.kid)) {
            none if none.is_empty() => Ok(()),
            issuers => {
                let directory = self.job.wanted.output.join(DIRECTORY);
                Err(Refusal::OutOfOrder
                    .because(format!("{issuers} may still serve the key"))
                    .hint(format!(
                        "have the files in {}/ published at once, then run the same command again",
                        directory.display()
                    )))
            }
        }
    }

    /// The stack as it is now, with every role that trusts it, in its other accounts too.
    async fn look_at_roles(&self) -> Result<View> {
        let mut view = observe::open(self.job, self.store).await?;
        let reader = Reader::new(&view.memory, view.inventory);
        reader
            .roles_trusting(&reader.ask(|located| located.issuers()), |_| true)
            .await?;
        reader
            .guests(&RoleQuery {
                includes_others: true,
                ..RoleQuery::default()
            })
            .await?;
        view.inventory = reader.finish();
        Ok(view)
    }

    /// Denies everything to the sessions that began until this Unix time.
    async fn cut_off(&mut self, until: i64, milestone: Milestone) -> Result<()> {
        let view = self.look_at_roles().await?;
        let Cutoffs { ours, others } =
            revocation::cutoffs(&view.inventory, until, &self.order.included_roles);
        let written = view.carry_out(ours).await;
        let inventory = view.completed(&others, None).await;
        match inventory {
            Ok(inventory) => {
                let steps = planner::compare(others, &inventory);
                self.left.extend(
                    steps
                        .iter()
                        .filter_map(|step| revocation::left_to_others(step, &inventory)),
                );
            }
            Err(error) => self.left.push(error),
        }
        match written {
            Ok(()) if self.timeline.time_of(milestone) < Some(until) => {
                self.job.journal.advise("Sessions are cut off. In a minute, restart the pods that use AWS: an SDK keeps a denied session until it expires.");
                self.reach(milestone).await;
            }
            other => self.left.extend(other.err()),
        }
        Ok(())
    }

    /// Returns the Unix time at which it was first reached.
    async fn reach_once(&mut self, milestone: Milestone) -> i64 {
        match self.timeline.time_of(milestone) {
            Some(time) => time,
            None => self.reach(milestone).await,
        }
    }

    /// Returns the Unix time. Without the mark, a rerun only repeats some work.
    async fn reach(&mut self, milestone: Milestone) -> i64 {
        let now = clock::now();
        self.timeline.times.insert(milestone, now);
        self.report();
        let view = &self.editor.view;
        if let Err(error) = view
            .carry_out(revocation::marks(&view.inventory, &self.timeline))
            .await
        {
            self.job
                .journal
                .warn(format!("the progress is not marked in AWS: {error}"));
        }
        now
    }

    fn report(&self) {
        let entry = |(milestone, time): (&Milestone, &i64)| StepEntry {
            step: milestone.to_string(),
            time: time::rfc3339(*time),
        };
        self.job.journal.outcome().steps = self.timeline.times.iter().map(entry).collect();
    }
}
