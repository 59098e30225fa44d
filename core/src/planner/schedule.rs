//! The orders in which a plan's writes can reach AWS.

use super::play::Played;
use super::{Edit, Phase, Plan, Registration, Step, Work};
use crate::model::inventory::Inventory;

/// One way for a run to go. Between them, these try each pair of side-by-side stages both ways
/// round.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// Of the stages and resources that may run side by side, the last goes first.
    is_reversed: bool,
    /// A distribution serves its old configuration until the run waits for it. Its edges differ in
    /// this.
    deploys_late: bool,
}

enum Event {
    Writes(Phase),
    Deployed,
}

impl Schedule {
    pub const ALL: [Self; 4] = [
        Self {
            is_reversed: false,
            deploys_late: false,
        },
        Self {
            is_reversed: true,
            deploys_late: false,
        },
        Self {
            is_reversed: false,
            deploys_late: true,
        },
        Self {
            is_reversed: true,
            deploys_late: true,
        },
    ];

    /// Makes each write in `played`, and then calls `inspect`. `planned_from` is the plan's own
    /// inventory.
    pub fn play<E>(
        self,
        plan: &Plan,
        planned_from: &Inventory,
        played: &mut Played,
        mut inspect: impl FnMut(&Inventory, &Step, &Edit) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut apply = |played: &mut Played, step: &Step, edit: &Edit| {
            played.apply_at(step.listed.account.as_deref(), edit);
            inspect(&played.inventory, step, edit)
        };
        let mut done = Vec::new();
        let mut deploying = Vec::new();
        for event in self.events(plan).into_iter().chain([Event::Deployed]) {
            match event {
                Event::Deployed => deploying
                    .drain(..)
                    .try_for_each(|(step, edit)| apply(played, step, &edit))?,
                Event::Writes(phase) if done.contains(&phase) => {}
                Event::Writes(phase) => {
                    done.push(phase);
                    for step in self.ordered(
                        plan.steps
                            .iter()
                            .filter(|step| !step.listed.is_held)
                            .collect(),
                    ) {
                        for edit in edits(step, phase, played, planned_from) {
                            if self.deploys_late && matches!(edit, Edit::UpdateDistribution(_)) {
                                deploying.push((step, edit));
                            } else {
                                apply(played, step, &edit)?;
                            }
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn ordered<T>(self, mut items: Vec<T>) -> Vec<T> {
        if self.is_reversed {
            items.reverse();
        }
        items
    }

    fn events(self, plan: &Plan) -> Vec<Event> {
        let stages = &plan.stages.0;
        let mut ended = vec![false; stages.len()];
        let mut events = Vec::new();
        loop {
            let is_ready =
                |index: &usize| !ended[*index] && stages[*index].after.iter().all(|id| ended[id.0]);
            let ready = self.ordered((0..stages.len()).filter(is_ready).collect());
            let Some(&next) = ready.first() else {
                return events;
            };
            ended[next] = true;
            events.extend(events_of(&stages[next].work));
        }
    }
}

fn events_of(work: &Work) -> Vec<Event> {
    match work {
        Work::Writes(phases) => phases.iter().copied().map(Event::Writes).collect(),
        Work::EarlyWrites(phase) => vec![Event::Writes(*phase)],
        Work::AwaitDeployment(_) => vec![Event::Deployed],
        Work::Register(_) => {
            let phases = Registration::AFTER_DEPLOYMENT
                .into_iter()
                .chain([Phase::Provider]);
            [Event::Deployed]
                .into_iter()
                .chain(phases.map(Event::Writes))
                .collect()
        }
        Work::ReadAhead(_)
        | Work::ProbeFolder(..)
        | Work::SaveState
        | Work::LookAgain(_)
        | Work::LogIn(_) => Vec::new(),
    }
}

/// A step's writes in one phase, with the values that earlier writes have generated.
fn edits(step: &Step, phase: Phase, played: &Played, planned_from: &Inventory) -> Vec<Edit> {
    let in_phase = |step: &Step| {
        let writes = step
            .diff
            .writes
            .iter()
            .filter(|write| write.phase == Some(phase));
        writes.map(|write| write.edit.clone()).collect::<Vec<_>>()
    };
    match in_phase(step) {
        planned if planned.is_empty() || !step.resource().is_waiting() => planned,
        _ => in_phase(&step.filled(&played.generated, planned_from)),
    }
}
