//! Where AWS differs from a stack file.

use super::Findings;
use crate::model::error::{Error, Kind, Result};
use crate::model::inventory::Survey;
use crate::model::names::Stack;
use crate::model::spec::Spec;
use crate::model::{ShellLine, join, shell_word, tags};
use crate::planner::resource::Role;
use crate::planner::{Aspect, Desired, Step};
use crate::report::finding::{Concern, Distinction, Severity};
use crate::shell;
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
    let path = file.file.clone().unwrap_or_default();
    let name = shell_word(&path);
    let (desired, steps) = match found {
        Ok(found) => found,
        Err(error) => {
            report
                .failed(&name, error)
                .about(in_stack_file(None, error));
            return;
        }
    };
    if !file.has_requests() && file.needs_requests(desired.settings.platform()) {
        let gap = format!(
            "{name} has no credentials-requests-dir, so its roles are not compared with their requests"
        );
        report.unchecked.push(gap);
    }

    let with_file = |command: ShellLine| shell!("credstrap {} -f {}", command, path.display());
    let access = file.access().as_flags();
    let of_steps = steps
        .iter()
        .flat_map(|step| step.faults().map(move |fault| (Some(step), fault)));
    for (step, fault) in of_steps.chain(desired.problems.iter().map(|fault| (None, fault.clone())))
    {
        let finding = if matches!(fault.kind, Kind::Denied | Kind::Credentials) {
            report.failed(&name, &fault)
        } else {
            let remedy = with_file(shell!("plan"))
                .and(access.clone())
                .and(shell!("--aws-only"));
            report.add(Concern::Drift, &name, fault.with_remedy(), remedy)
        };
        finding.about(in_stack_file(step, &fault));
    }

    let remedy = if tags::is_exported(&desired.tagging.set) {
        with_file(shell!("export --format terraform")).comment("and apply that")
    } else {
        with_file(shell!("create-all")).and(access)
    };
    for step in steps.iter().filter(|step| step.is_shown()) {
        let resource = &step.change.resource;
        let details = join(&step.change.details);
        if !step.diff.unreadable.is_empty() {
            report.add(
                Concern::Unreadable,
                resource,
                details,
                shell!("credstrap permissions --audit"),
            );
        } else if step.is_drift() {
            let detail = if step.creates() {
                "it is missing".into()
            } else {
                format!("{name} needs: {details}")
            };
            let finding = report.add(Concern::Drift, resource, detail, remedy.clone());
            if only_tags_differ(step) {
                finding.severity = Severity::Low;
            }
        }
    }
}

fn in_stack_file(step: Option<&Step>, fault: &Error) -> Distinction {
    Distinction::InStackFile {
        part: step.map(|step| step.change.resource.clone()),
        kind: fault.kind,
        reason: fault.reason,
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
            let remedy = report
                .credstrap(shell!("describe"))
                .comment("prints its file");
            report.add(
                Concern::NoStackFile,
                format!("stack {}", stack.name),
                "no stack file describes it",
                remedy,
            );
        }
    }
}
