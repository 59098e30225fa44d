//! Performs a plan's steps in the order that its stages give, and retries and waits. It chooses
//! nothing.

mod issuer;
mod look_again;
mod step;
mod write;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use futures::future::{LocalBoxFuture, Shared, join_all, try_join_all};
use futures::{FutureExt, StreamExt, stream};

use crate::aws::Aws;
use crate::inventory::trials;
use crate::inventory::trials::TokenSources;
use crate::platform::cluster::Cluster;
use crate::system::clock;
use crate::system::key_files::Generator;
use credstrap_core::model::change::Change;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::inventory::Inventory;
use credstrap_core::planner::{FirstLogin, Generated, Phase, Plan, Stage, Step, Work};

pub use step::Progress;

/// Resources in progress at once. How many calls are in flight is up to the rate gates.
const SIDE_BY_SIDE: usize = 16;

pub struct Run<'a> {
    aws: &'a Aws,
    plan: &'a Plan,
    /// The one that the plan was made from.
    inventory: &'a Inventory,
    /// For each step of the plan.
    progress: Vec<Progress<'a>>,
    generated: RefCell<Generated>,
    /// The IDs of the distributions that are changing.
    deploying: RefCell<BTreeSet<String>>,
    /// What the issuer served while the plan was made. Only a run that changes nothing has it.
    served_before: Option<Inventory>,
    pub cluster: Option<&'a Cluster>,
    /// Already at work, if the command saw early that it might need a key.
    pub key_generator: Cell<Option<Generator>>,
    /// Called at each [`Work::SaveState`].
    pub save_state: &'a dyn Fn(&Run<'_>) -> Result<()>,
}

impl<'a> Run<'a> {
    pub fn new(aws: &'a Aws, plan: &'a Plan, inventory: &'a Inventory) -> Self {
        let deploying = inventory
            .cloudfront
            .distributions
            .iter()
            .filter(|live| !live.deployed);
        Self {
            aws,
            plan,
            inventory,
            progress: plan.steps.iter().map(Progress::new).collect(),
            generated: RefCell::default(),
            deploying: RefCell::new(deploying.map(|live| live.id.clone()).collect()),
            served_before: None,
            cluster: None,
            key_generator: Cell::default(),
            save_state: &|_| Ok(()),
        }
    }

    pub fn generated(&self) -> Generated {
        self.generated.borrow().clone()
    }

    pub fn progress(&self) -> &[Progress<'a>] {
        &self.progress
    }

    pub async fn execute(&self) -> Result<()> {
        let mut stages: Vec<Shared<LocalBoxFuture<'_, Result<()>>>> = Vec::new();
        for stage in &self.plan.stages.0 {
            let earlier: Vec<_> = stage.after.iter().map(|id| stages[id.0].clone()).collect();
            stages.push(self.run_after(earlier, stage).boxed_local().shared());
        }
        let Some(leftovers) = &self.plan.leftovers else {
            return try_join_all(stages).await.map(drop);
        };
        join_all(stages).await;
        Error::all(
            leftovers
                .iter()
                .cloned()
                .chain(self.progress.iter().filter_map(Progress::why_left)),
        )
    }

    async fn run_after(
        &self,
        earlier: Vec<impl Future<Output = Result<()>>>,
        stage: &Stage,
    ) -> Result<()> {
        join_all(earlier)
            .await
            .into_iter()
            .collect::<Result<()>>()?;
        let title = &stage.title;
        match &stage.work {
            Work::Writes(phases) => self.writes(title, phases).await,
            Work::EarlyWrites(phase) => self.early_writes(title, *phase).await,
            Work::ReadAhead(phase) => {
                Box::pin(self.read_ahead(*phase)).await;
                Ok(())
            }
            Work::AwaitDeployment(id) => self.await_deployment(id).await,
            Work::ProbeFolder(issuer, folder) => self.probe_folder(issuer, folder).await,
            Work::Register(registration) => Box::pin(self.register(registration)).await,
            Work::LogIn(login) => self.aws.journal.stage(title, self.log_in(login)).await,
            Work::SaveState => (self.save_state)(self),
            Work::LookAgain(watch) => Box::pin(self.look_again(watch)).await,
        }
    }

    async fn log_in(&self, login: &FirstLogin) -> Result<()> {
        let generated = self.generated();
        let trial = trials::make(self.aws, TokenSources::NONE, &login.to_try(&generated)?).await;
        self.generated.borrow_mut().login = Some(login.judge(&generated, &trial, clock::now())?);
        Ok(())
    }

    pub async fn writes(&self, title: &str, phases: &[Phase]) -> Result<()> {
        let work = async {
            for phase in phases {
                self.run_phase(*phase, Timing::Due).await?;
            }
            Ok(())
        };
        self.titled(title, phases, work).await
    }

    async fn early_writes(&self, title: &str, phase: Phase) -> Result<()> {
        self.titled(title, &[phase], self.run_phase(phase, Timing::Early))
            .await
    }

    /// A stage with nothing to write is not shown.
    async fn titled(
        &self,
        title: &str,
        phases: &[Phase],
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        match self.has_writes(phases) {
            false => Ok(()),
            true if title.is_empty() => Box::pin(work).await,
            true => self.aws.journal.stage(title, work).await,
        }
    }

    fn has_writes(&self, phases: &[Phase]) -> bool {
        self.progress
            .iter()
            .any(|step| phases.iter().any(|phase| step.is_due(*phase)))
    }

    /// A failure cuts off no resource that has begun. Unless the plan lists its leftovers, it
    /// starts no more.
    async fn run_phase(&self, phase: Phase, timing: Timing) -> Result<()> {
        let first_failure = RefCell::new(None);
        let goes_on = || self.plan.leftovers.is_some() || first_failure.borrow().is_none();
        let due = self
            .progress
            .iter()
            .filter(|step| step.is_due(phase))
            .take_while(|_| goes_on());
        let run = async |step: &Progress<'_>| {
            if let Err(error) = Box::pin(self.run_step(step, phase, timing)).await {
                step.fail(&error);
                first_failure.borrow_mut().get_or_insert(error);
            }
        };
        stream::iter(due)
            .for_each_concurrent(SIDE_BY_SIDE, run)
            .await;
        first_failure.into_inner().map_or(Ok(()), Err)
    }

    /// Ends a run: the resources that needed no write are told now.
    pub fn report_the_rest(&self) {
        self.plan
            .shown()
            .filter(|step| !step.change.writes())
            .for_each(|step| self.report(step));
    }

    fn report(&self, step: &Step) {
        let listed = step.listed.filled(&self.generated.borrow());
        let ccoctl_line = listed
            .main()
            .and_then(|resource| resource.ccoctl_line(step.creates()));
        self.aws.journal.did(Change {
            ccoctl_line,
            ..step.change.clone()
        });
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Timing {
    Due,
    /// What a write depends on may not be ready. If AWS minds, the write stays for later.
    Early,
}
