//! Where AWS differs from a stack file.

use super::Findings;
use crate::model::error::{Kind, Result};
use crate::model::inventory::Survey;
use crate::model::names::Stack;
use crate::model::spec::{Key, Spec};
use crate::model::{join, shell_word, tags};
use crate::planner::resource::Role;
use crate::planner::{Aspect, Desired, Step};
use crate::report::finding::{Concern, Severity};
use std::collections::BTreeSet;

/// What a plan of one stack file found.
pub struct FileDrift {
    pub stack: Stack,
    pub file: Spec,
    /// Or why its stack could not be read.
    pub found: Result<(Desired, Vec<Step>)>,
}

impl FileDrift {
    pub fn wanted_roles(&self) -> impl Iterator<Item = &Role> {
        self.found
            .iter()
            .flat_map(|(desired, _)| desired.own_roles())
    }
}

pub fn check_drift(report: &mut Findings, FileDrift { stack, file, found }: &FileDrift) {
    report.turn_to(Some(stack));
    let path = shell_word(file.file.clone().unwrap_or_default());
    let (desired, steps) = match found {
        Ok(found) => found,
        Err(error) => return report.failed(&path, error),
    };
    if !file.has(Key::Requests) && file.needs_requests(desired.settings.platform()) {
        let gap = format!(
            "{path} has no credentials-requests-dir, so its roles are not compared with their requests"
        );
        report.unchecked.push(gap);
    }
    let access = file.access().as_flags();
    for fault in steps
        .iter()
        .flat_map(Step::faults)
        .chain(desired.problems.iter().cloned())
    {
        if matches!(fault.kind, Kind::Denied | Kind::Credentials) {
            report.failed(&path, &fault);
        } else {
            report.add(
                Concern::Drift,
                &path,
                fault.with_remedy(),
                format!("credstrap plan -f {path}{access} --aws-only"),
            );
        }
    }
    let remedy = if tags::is_exported(&desired.tagging.set) {
        format!("credstrap export --format terraform -f {path}  # and apply that")
    } else {
        format!("credstrap create-all -f {path}{access}")
    };
    for step in steps.iter().filter(|step| step.is_shown()) {
        let (resource, details) = (&step.change.resource, join(&step.change.details));
        if !step.diff.unreadable.is_empty() {
            report.add(
                Concern::Unreadable,
                resource,
                details,
                "credstrap permissions --audit".into(),
            );
        } else if step.is_drift() {
            let detail = if step.creates() {
                "it is missing".into()
            } else {
                format!("{path} needs: {details}")
            };
            let finding = report.add(Concern::Drift, resource, detail, remedy.clone());
            if only_tags_differ(step) {
                finding.severity = Severity::Low;
            }
        }
    }
}

fn only_tags_differ(step: &Step) -> bool {
    step.diff.needed().all(|write| {
        matches!(
            write.aspect,
            Aspect::Tags | Aspect::OwnerTag | Aspect::Marks
        )
    })
}

/// For files that are meant to cover the account. A guest is in the file of its stack at home.
pub fn check_each_has_a_file(report: &mut Findings, survey: &Survey, drifts: &[FileDrift]) {
    let described: BTreeSet<_> = drifts.iter().map(|drift| &drift.stack.name).collect();
    for stack in survey.stacks.iter().map(|inventory| &inventory.stack) {
        if stack.name.home().is_none() && !described.contains(&stack.name) {
            report.turn_to(Some(stack));
            let remedy = report.credstrap("describe") + "  # prints its file";
            report.add(
                Concern::NoStackFile,
                format!("stack {}", stack.name),
                "no stack file describes it",
                remedy,
            );
        }
    }
}
