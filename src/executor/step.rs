//! One resource's writes. Each step converges by itself: after a conflict, it reads the resource
//! again and takes the writes that the planner finds then.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::{Run, Timing};
use crate::aws::{Aws, Backoff, LAG_PATIENCE, PROPAGATION_PATIENCE};
use crate::inventory::Reader;
use crate::system::clock;
use credstrap_core::model::change::{Action, Change, Place};
use credstrap_core::model::error::{Error, Result, Retry};
use credstrap_core::model::inventory::Inventory;
use credstrap_core::model::spec::State;
use credstrap_core::planner::resource::Resources;
use credstrap_core::planner::{Phase, Step, Write};

/// A write that replaces a whole document rests on no older read. An older one is made again.
const FRESH_FOR: Duration = Duration::from_millis(300);

/// How far one step has come.
pub struct Progress<'a> {
    pub step: &'a Step,
    pending: RefCell<VecDeque<Write>>,
    /// Its writes were planned before a value that they need was generated.
    is_waiting: Cell<bool>,
    read_ahead_at: Cell<Option<Instant>>,
    failure: RefCell<Option<Error>>,
}

impl<'a> Progress<'a> {
    pub(super) fn new(step: &'a Step) -> Self {
        Self {
            step,
            pending: RefCell::new(step.diff.writes.clone().into()),
            is_waiting: Cell::new(step.resource().is_waiting()),
            read_ahead_at: Cell::default(),
            failure: RefCell::default(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.pending
            .borrow()
            .iter()
            .all(|write| write.phase == Some(Phase::IfForbidden))
    }

    pub fn is_due(&self, phase: Phase) -> bool {
        !self.step.listed.is_held
            && self
                .pending
                .borrow()
                .iter()
                .any(|write| write.phase == Some(phase))
    }

    /// After a second look, writes of an earlier phase may be due again.
    fn next(&self, phase: Phase) -> Option<(usize, Write)> {
        let pending = self.pending.borrow();
        let index = pending
            .iter()
            .position(|write| write.phase <= Some(phase))?;
        Some((index, pending[index].clone()))
    }

    fn take_writes_of(&self, later: Step) -> Result<()> {
        Error::all(later.faults())?;
        self.pending.replace(later.diff.writes.into());
        Ok(())
    }

    pub(super) fn fail(&self, error: &Error) {
        self.failure.replace(Some(error.clone()));
    }

    /// For a removal that did not happen.
    pub(super) fn why_left(&self) -> Option<Error> {
        let title = self.step.change.title();
        match self.failure.take() {
            Some(error) if self.step.change.scope == Place::Cluster => Some(error),
            Some(error) => Some(error.reworded(|why| format!("{title} is left: {why}"))),
            None if self.is_done() => None,
            None => Some(Error::refused(format!(
                "{title} is kept until the above is solved"
            ))),
        }
    }
}

impl Run<'_> {
    pub(super) async fn run_step(
        &self,
        progress: &Progress<'_>,
        phase: Phase,
        timing: Timing,
    ) -> Result<()> {
        if progress.is_waiting.replace(false) {
            let filled = progress
                .step
                .filled(&self.generated.borrow(), self.inventory);
            if filled.resource().is_waiting() {
                return Err(Error::undescribed());
            }
            progress.take_writes_of(filled)?;
        }
        let mut backoff = Backoff::start();
        let mut is_fresh = progress
            .read_ahead_at
            .take()
            .is_some_and(|at| at.elapsed() < FRESH_FOR);
        while let Some((index, write)) = progress.next(phase) {
            if is_fresh || !write.rereads {
                let Err(error) = self
                    .write(progress.step.listed.account.as_deref(), &write, timing)
                    .await
                else {
                    progress.pending.borrow_mut().remove(index);
                    continue;
                };
                match error.retry {
                    Retry::Never | Retry::Restart => return Err(error),
                    Retry::Later if timing == Timing::Early => return Ok(()),
                    Retry::Later if backoff.again_within(LAG_PATIENCE).await => continue,
                    Retry::Later => return Err(error.retry(Retry::Restart)),
                    Retry::Reread if backoff.again_within(PROPAGATION_PATIENCE).await => {}
                    Retry::Reread => return Err(error),
                }
            }
            self.refresh(progress).await?;
            is_fresh = true;
        }
        if phase == Phase::IfForbidden {
            self.aws
                .journal
                .did(Change::new(Action::Update, &progress.step.change.resource));
        } else if progress.is_done() {
            self.report(progress.step);
        }
        Ok(())
    }

    /// A read that fails is made again when its write is due, and fails the run only then.
    pub(super) async fn read_ahead(&self, phase: Phase) {
        for progress in self
            .progress
            .iter()
            .filter(|it| it.is_due(phase) && !it.is_waiting.get())
        {
            if self.refresh(progress).await.is_ok() {
                progress.read_ahead_at.set(Some(Instant::now()));
            }
            if progress.is_done() {
                self.report(progress.step);
            }
        }
    }

    /// Takes the writes that are needed now, unless they would do more than the plan showed.
    async fn refresh(&self, progress: &Progress<'_>) -> Result<()> {
        let listed = progress.step.listed.filled(&self.generated.borrow());
        let reader = self.fresh_reader(self.aws);
        reader
            .resources(&Resources(vec![listed.clone()]), self.cluster)
            .await?;
        let later = Step::new(listed, &reader.finish());
        if later.diff.faults.is_empty() && progress.step.is_overtaken_by(&later) {
            return Err(Error::overtaken(format!("the {}", later.change.resource)));
        }
        progress.take_writes_of(later)
    }

    /// One that knows nothing of what the plan was made from.
    pub(super) fn fresh_reader<'b>(&self, aws: &'b Aws) -> Reader<'b> {
        let stack = &self.inventory.stack;
        Reader::new(
            aws,
            Inventory::unread(stack, State::new(stack, &aws.account), clock::now()),
        )
    }
}
