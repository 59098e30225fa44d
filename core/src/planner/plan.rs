//! From how resources should be, and how they are, to the steps between the two.

use std::collections::BTreeSet;

use super::resource::{Listed, Resources};
use super::stage::Stages;
use super::{Aspect, Diff, Ending, Generated, OnExported, Phase, check};
use crate::model::FailedRead;
use crate::model::change::{Action, Change, Detail};
use crate::model::error::{Error, Result};
use crate::model::inventory::Inventory;
use crate::planner::resource::Resource;

/// What a command wants, before it is compared with what is there.
#[derive(Default)]
pub struct Blueprint {
    pub resources: Resources,
    pub stages: Stages,
    /// Any of them stops the command before its first write.
    pub refusals: Vec<Error>,
    pub warnings: Vec<String>,
    /// With this, a failure stops only what depends on it, and the run ends by listing these and
    /// what else is left.
    pub leftovers: Option<Vec<Error>>,
    /// The logins that it is the command's purpose to end. A plan that ends any other is refused.
    pub endings: BTreeSet<Ending>,
    pub on_exported: OnExported,
}

pub struct Plan {
    pub steps: Vec<Step>,
    pub stages: Stages,
    pub warnings: Vec<String>,
    /// As in [`Blueprint`].
    pub leftovers: Option<Vec<Error>>,
    endings: BTreeSet<Ending>,
}

/// One resource's part of a plan.
pub struct Step {
    pub listed: Listed,
    pub change: Change,
    pub diff: Diff,
}

/// The steps, or every reason not to take them.
pub fn plan(blueprint: Blueprint, inventory: &Inventory) -> Result<Plan> {
    let Blueprint {
        resources,
        stages,
        refusals,
        mut warnings,
        leftovers,
        endings,
        on_exported,
    } = blueprint;
    let mut steps = compare(resources, inventory);
    Error::all(
        refusals
            .into_iter()
            .chain(steps.iter().flat_map(Step::faults)),
    )?;
    warnings.extend(on_exported.apply(&mut steps, inventory)?);
    let warnings = steps
        .iter()
        .flat_map(|step| step.diff.warnings.clone())
        .chain(warnings)
        .collect();
    let plan = Plan {
        steps,
        stages,
        warnings,
        leftovers,
        endings,
    };
    check::check(&plan, inventory)?;
    Ok(plan)
}

/// For commands that judge the differences, and end none.
pub fn compare(resources: Resources, inventory: &Inventory) -> Vec<Step> {
    resources
        .0
        .into_iter()
        .map(|listed| Step::new(listed, inventory))
        .collect()
}

impl Plan {
    /// Those that users see.
    pub fn shown(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| step.is_shown())
    }

    pub fn ends(&self, logins: &Ending) -> bool {
        self.endings.contains(logins)
    }

    pub fn has_writes(&self, phases: &[Phase]) -> bool {
        let mut writes = self.steps.iter().flat_map(|step| &step.diff.writes);
        writes.any(|write| write.phase.is_some_and(|phase| phases.contains(&phase)))
    }
}

impl Step {
    pub fn new(listed: Listed, inventory: &Inventory) -> Self {
        let live = inventory.at(listed.account.as_deref());
        let mut diff = live.map_or_else(
            || Diff::fault(FailedRead::NotAsked),
            |live| listed.resource.diff(live),
        );
        for write in &mut diff.writes {
            write.phase = listed
                .phase
                .or(write.phase)
                .or(Some(listed.resource.phase()));
        }
        let change = Change {
            id: listed.resource.id(),
            details: diff.details().cloned().collect(),
            ..Change::new(diff.action(), listed.label()).at(listed.resource.place())
        };
        Self {
            listed,
            change,
            diff,
        }
    }

    /// The same step, once values that it waits for are there. `inventory` is the one that it was
    /// planned from.
    pub fn filled(&self, generated: &Generated, inventory: &Inventory) -> Self {
        Self::new(self.listed.filled(generated), inventory)
    }

    pub fn resource(&self) -> &Resource {
        &self.listed.resource
    }

    pub fn is_shown(&self) -> bool {
        !self.diff.is_hidden && !self.listed.is_held
    }

    pub fn faults(&self) -> impl Iterator<Item = Error> {
        self.diff.faults.iter().map(|(_, fault)| fault.clone())
    }

    /// A missing mark is none.
    pub fn is_drift(&self) -> bool {
        self.diff
            .needed()
            .any(|write| write.aspect != Aspect::Marks)
    }

    pub fn creates(&self) -> bool {
        self.change.action == Action::Create
    }

    /// Whether a later look at the resource calls for more than this step showed: it is gone, or
    /// has more to lose.
    pub fn is_overtaken_by(&self, later: &Self) -> bool {
        let is_unplanned = |detail: &Detail| {
            matches!(detail, Detail::Loss(_)) && !self.change.details.contains(detail)
        };
        later.creates() && !self.creates() || later.change.details.iter().any(is_unplanned)
    }
}
