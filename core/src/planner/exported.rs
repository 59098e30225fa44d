//! What Terraform made from an export is read and compared, and not written: the next apply would
//! undo that.

use super::{Aspect, Edit, Step};
use crate::model::change::{Detail, Place};
use crate::model::error::{Error, Result};
use crate::model::host::Located;
use crate::model::inventory::Inventory;
use crate::model::refusal::Refusal;
use crate::model::{Message, join, tags};

/// What a plan does if it would have to write to such a resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnExported {
    #[default]
    Refuse,
    /// The plan is only shown.
    Warn,
    /// A revocation cannot wait for a review.
    Write,
}

impl OnExported {
    /// Drops the writes that no known difference calls for. Returns a warning, if there is one.
    pub(super) fn apply(self, steps: &mut [Step], inventory: &Inventory) -> Result<Option<String>> {
        if self == Self::Write {
            return Ok(None);
        }
        let is_exported = inventory.located().is_exported();
        let mut differences = Vec::new();
        for step in steps
            .iter_mut()
            .filter(|step| step.change.scope == Place::Aws)
        {
            if is_exported || edits_an_exported_role(step, inventory) {
                keep_only_drift(step);
                differences.extend(step.change.writes().then(|| difference(step)));
            }
        }
        if differences.is_empty() {
            return Ok(None);
        }
        let owner = if is_exported {
            format!("the stack {}", inventory.stack.name)
        } else {
            "a role that this run needs".into()
        };
        let hint = "export again with `credstrap export --format terraform`, adding --import if it \
        came in so, and apply that. \
    A workload goes into the stack file, and a further key into --public-key-file";
        if self == Self::Warn {
            return Ok(Some(format!(
                "Terraform manages {owner}, so create-all will not make these changes; {hint}"
            )));
        }
        let problem = format!("Terraform manages {owner}, so nothing is written. This differs:");
        Err(Refusal::Exported
            .because(Message::new(problem).items(differences))
            .hint(hint))
    }
}

/// It may be another stack's, as when a workload is to join it.
fn edits_an_exported_role(step: &Step, inventory: &Inventory) -> bool {
    let account = inventory.at(step.listed.account.as_deref());
    let is_exported =
        |name| account.is_some_and(|it| it.role(name).shows(|live| tags::is_exported(&live.tags)));
    step.diff
        .writes
        .iter()
        .any(|write| matches!(&write.edit, Edit::Role(name, _) if is_exported(name)))
}

/// A missing mark is no difference, and neither is what cannot be read.
fn keep_only_drift(step: &mut Step) {
    let diff = &mut step.diff;
    let is_seen = |aspect: Aspect| diff.unreadable.iter().all(|(unread, _)| *unread != aspect);
    diff.writes
        .retain(|write| write.aspect != Aspect::Marks && is_seen(write.aspect));
    if !diff.unreadable.is_empty() {
        diff.unreadable
            .iter_mut()
            .for_each(|(_, detail)| *detail = Detail::note("some of it is not checked"));
        diff.warnings.push(format!(
            "some of the {} cannot be read, and is not checked; \
             `credstrap permissions --read-only` prints the policy for that",
            step.change.resource
        ));
    }
    step.change.action = diff.action();
    step.change.details = diff.details().cloned().collect();
}

fn difference(step: &Step) -> String {
    let what = match join(&step.change.details) {
        _ if step.creates() => "it is missing".into(),
        none if none.is_empty() => "it would be written".into(),
        details => details,
    };
    format!("{}: {what}", step.change.title())
}

impl Located<'_> {
    /// For a command that is all writes. `instead` is how Terraform's users do that job.
    pub fn check_is_not_exported(&self, instead: &str) -> Result<(), Error> {
        if !self.is_exported() {
            return Ok(());
        }
        let problem = format!(
            "Terraform manages the stack {}, so credstrap changes nothing of it",
            self.stack.name
        );
        Err(Refusal::Exported.because(problem).hint(instead))
    }
}

/// What does a command's job on a stack of Terraform's. `None` unless `remedy` names a command that
/// would refuse one.
pub fn remedy_in_place_of(remedy: &str) -> Option<&'static str> {
    const INSTEAD: [(&[&str], &str); 4] = [
        (
            &["credstrap delete"],
            "run terraform destroy in the stack's module",
        ),
        (
            &["migrate-issuer"],
            "take the stack out of Terraform, since only credstrap can move an issuer",
        ),
        (
            &["rotate-signing-key", "keys add", "keys remove"],
            "export again with the keys that are to stay as --public-key-file, and apply that",
        ),
        (
            &["create-all", "create-iam-roles", "workloads add"],
            "correct the stack file if need be, export again, and apply that",
        ),
    ];
    let mut entries = INSTEAD.iter();
    entries
        .find(|(commands, _)| commands.iter().any(|command| remedy.contains(command)))
        .map(|(_, instead)| *instead)
}
