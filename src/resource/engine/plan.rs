//! The diffs of a list of resources. `plan` shows them, `verify` judges them, and a run performs their writes.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use futures::future::try_join_all;
use futures::{StreamExt, stream};

use super::list::{Item, Perform};
use super::{Aspect, Diff, Phase, Resources, Write};
use crate::aws::{Aws, Backoff, LAG_PATIENCE, PROPAGATION_PATIENCE};
use crate::model::change::{Action, Change};
use crate::model::error::{Error, Result, Retry};
use crate::model::join;
use crate::system::Journal;

/// Resources in progress at once. How many calls are in flight is up to the rate gates.
const SIDE_BY_SIDE: usize = 16;

pub struct Plan(Vec<Step>);

/// One resource's part of a plan.
pub struct Step {
    item: Rc<dyn Item>,
    pub change: Change,
    pub diff: Diff<Perform>,
    pending: RefCell<VecDeque<Write<Perform>>>,
}

impl Plan {
    pub async fn new(aws: &Aws, resources: &Resources) -> Result<Self> {
        let step = async |item: &Rc<dyn Item>| {
            let (change, diff) = item.clone().look(aws).await?;
            Ok(Step { item: item.clone(), change, pending: RefCell::new(diff.writes.clone().into()), diff })
        };
        try_join_all(resources.0.iter().map(step)).await.map(Self)
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.0.iter().filter(|step| !step.diff.is_hidden)
    }

    pub fn step(&self, label: &str) -> Option<&Step> {
        self.0.iter().find(|step| step.change.resource == label)
    }

    pub fn faults(&self) -> impl Iterator<Item = Error> {
        self.0.iter().flat_map(|step| &step.diff.faults).map(|(_, fault)| fault.clone())
    }

    /// Refuses with `problems` and every fault; if there are none, gives the warnings.
    pub fn approve(&self, problems: Vec<Error>, journal: &Journal) -> Result<()> {
        Error::all(problems.into_iter().chain(self.faults()))?;
        for step in &self.0 {
            step.diff.warnings.iter().for_each(|warning| journal.warn(warning));
            let planned = step.diff.writes.iter().filter(|write| write.phase != Some(Phase::IfForbidden));
            let actions = join(planned.map(|write| write.action).filter(|action| !action.is_empty()));
            if !actions.is_empty() {
                journal.debug(format!("planned for {}: {actions}", step.change.resource));
            }
        }
        Ok(())
    }

    pub fn has_writes(&self, phases: &[Phase]) -> bool {
        self.0.iter().any(|step| phases.iter().any(|phase| step.is_due(*phase)))
    }

    /// Performs a phase's writes. A failure starts no more resources, and cuts off none that has begun.
    pub async fn run(&self, aws: &Aws, phase: Phase) -> Result<()> {
        self.run_steps(aws, phase, false).await
    }

    /// Like [`Self::run`], but a write for which AWS is not ready stays in the plan.
    pub async fn run_early(&self, aws: &Aws, phase: Phase) -> Result<()> {
        self.run_steps(aws, phase, true).await
    }

    /// Like [`Self::run`], in the order of the list.
    pub async fn run_one_by_one(&self, aws: &Aws, phase: Phase) -> Result<()> {
        for step in self.0.iter().filter(|step| step.is_due(phase)) {
            step.run(aws, phase, false).await?;
        }
        Ok(())
    }

    async fn run_steps(&self, aws: &Aws, phase: Phase, is_early: bool) -> Result<()> {
        let failure = Cell::new(None);
        let has_failed = Cell::new(false);
        let due = self.0.iter().filter(|step| step.is_due(phase)).take_while(|_| !has_failed.get());
        let run = async |step: &Step| {
            if let Err(error) = step.run(aws, phase, is_early).await
                && !has_failed.replace(true)
            {
                failure.set(Some(error));
            }
        };
        stream::iter(due).for_each_concurrent(SIDE_BY_SIDE, run).await;
        failure.take().map_or(Ok(()), Err)
    }

    /// Reads these resources again, and returns those that are not as they should be.
    pub async fn drifted(&self, aws: &Aws, is_chosen: impl Fn(&Step) -> bool) -> Result<Vec<Change>> {
        let looks = try_join_all(self.0.iter().filter(|step| is_chosen(step)).map(|step| step.item.clone().look(aws)));
        let differs =
            |diff: &Diff<Perform>| !diff.faults.is_empty() || diff.unreadable.is_empty() && !diff.writes.is_empty();
        Ok(looks.await?.into_iter().filter(|(_, diff)| differs(diff)).map(|(change, _)| change).collect())
    }

    /// Ends a run: the resources that needed no write are told now.
    pub fn report_the_rest(&self, journal: &Journal) {
        self.steps().filter(|step| !step.change.writes()).for_each(|step| step.report(journal));
    }
}

impl Step {
    pub fn phase(&self) -> Phase {
        self.item.phase()
    }

    pub fn check(&self) -> Option<(&'static str, String)> {
        self.item.check()
    }

    /// A missing mark is none.
    pub fn is_drift(&self) -> bool {
        self.diff.needed().any(|write| write.aspect != Aspect::Marks)
    }

    pub fn is_done(&self) -> bool {
        self.pending.borrow().iter().all(|write| write.phase == Some(Phase::IfForbidden))
    }

    pub fn is_due(&self, phase: Phase) -> bool {
        self.pending.borrow().iter().any(|write| write.phase == Some(phase))
    }

    async fn run(&self, aws: &Aws, phase: Phase, is_early: bool) -> Result<()> {
        let (mut backoff, mut is_fresh) = (Backoff::start(), false);
        // After a second look, writes of an earlier phase may be due again.
        let next = || self.pending.borrow().iter().cloned().enumerate().find(|(_, write)| write.phase <= Some(phase));
        while let Some((index, write)) = next() {
            if !write.rereads || is_fresh {
                match (write.edit)(aws.clone(), is_early).await {
                    Ok(()) => {
                        self.pending.borrow_mut().remove(index);
                        continue;
                    }
                    Err(error) if error.retry == Retry::Later && is_early => return Ok(()),
                    Err(error) if matches!(error.retry, Retry::Never | Retry::Restart) => return Err(error),
                    Err(error) if error.retry == Retry::Later && backoff.again_within(LAG_PATIENCE).await => continue,
                    Err(error) if error.retry == Retry::Later => return Err(error.retry(Retry::Restart)),
                    Err(error) if !backoff.again_within(PROPAGATION_PATIENCE).await => return Err(error),
                    Err(_) => {}
                }
            }
            self.look_again(aws).await?;
            is_fresh = true;
        }
        if phase == Phase::IfForbidden {
            aws.journal.did(Change::new(Action::Update, &self.change.resource));
        } else if self.is_done() {
            self.report(&aws.journal);
        }
        Ok(())
    }

    fn report(&self, journal: &Journal) {
        journal.did(Change {
            ccoctl_line: self.item.ccoctl_line(self.change.action == Action::Create),
            ..self.change.clone()
        });
    }

    /// Takes the writes that are needed now, unless the resource is gone or they would take away more than the plan showed.
    async fn look_again(&self, aws: &Aws) -> Result<()> {
        let (change, diff) = self.item.clone().look(aws).await?;
        Error::all(diff.faults.into_iter().map(|(_, fault)| fault))?;
        let is_unplanned = |detail: &String| detail.starts_with('-') && !self.change.details.contains(detail);
        let is_gone = change.action == Action::Create && self.change.action != Action::Create;
        if is_gone || change.details.iter().any(is_unplanned) {
            return Err(Error::overtaken(format!("the {}", change.resource)));
        }
        self.pending.replace(diff.writes.into());
        Ok(())
    }
}
