//! What someone else provides. It is checked, and never written.

use crate::model::error::Error;
use crate::model::inventory::Inventory;
use crate::model::names::{PolicyArn, ProviderArn, RoleArn};
use crate::model::policy::{Policy, trust};
use crate::model::refusal::Refusal;
use crate::model::{Fact, Message, join};
use crate::planner::resource::Converge;
use crate::planner::{Aspect, Diff, Phase};

#[derive(Clone)]
pub struct SuppliedRole {
    pub arn: RoleArn,
    /// What it is for, for messages.
    pub purpose: String,
    /// `None` if the role cannot be read.
    pub trust: Option<Policy>,
    pub provider: ProviderArn,
    pub subjects: Vec<String>,
    pub audience: &'static str,
    /// What it has to allow, if that is known.
    pub policy: Option<Policy>,
    /// Nothing is simulated, and a wrong trust is only a warning.
    pub skips_check: bool,
}

/// A managed policy that roles are to have. A mistyped ARN is refused before anything is written.
#[derive(Clone)]
pub struct ManagedPolicy(pub PolicyArn);

impl Converge for SuppliedRole {
    fn phase(&self) -> Phase {
        Phase::Roles
    }

    fn label(&self) -> String {
        format!("supplied role {}", self.arn.name())
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        let live = inventory
            .simulations
            .get(&(self.arn.clone(), self.purpose.clone()))
            .cloned()
            .unwrap_or_default();
        let mut diff = Diff::default();
        let arn = &self.arn;
        let is_out = |subject: &&String| {
            self.trust
                .as_ref()
                .is_some_and(|it| !trust::admits(it, &self.provider, subject, self.audience))
        };
        let untrusted = join(self.subjects.iter().filter(is_out));
        if !untrusted.is_empty() {
            let fault = Refusal::UnfitRole
                .because(format!(
                    "the role {arn} does not trust {untrusted} from {}",
                    self.provider
                ))
                .hint("have its trust policy changed; `credstrap export` prints the right one");
            if self.skips_check {
                diff.warnings.push(fault.to_string())
            } else {
                diff.faults.push((Aspect::Login, fault))
            }
        }
        if !live.missing.is_empty() {
            let problem = Message::new(format!(
                "the role {arn} lacks what {} requests:",
                self.purpose
            ));
            let hint = "have these added; if the role has them and an SCP or a condition misleads the simulation, \
                pass --skip-role-check";
            let fault = Refusal::UnfitRole
                .because(problem.items(live.missing.iter().map(|line| line.trim_start())))
                .hint(hint);
            diff.faults.push((Aspect::Permissions, fault));
        }
        diff.warnings.extend(
            live.unchecked
                .iter()
                .map(|why| format!("some permissions of {arn} are not checked: {why}")),
        );
        diff
    }
}

impl Converge for ManagedPolicy {
    fn phase(&self) -> Phase {
        Phase::Roles
    }

    fn label(&self) -> String {
        format!("managed policy {}", self.0)
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        // The documented permissions cannot look, and then IAM has the last word.
        if inventory
            .managed_policies
            .get(&self.0)
            .is_some_and(Fact::is_absent)
        {
            return Diff::hidden().refusing(
                Aspect::Settings,
                Error::input(format!("the {} does not exist", self.label())),
            );
        }
        Diff::hidden()
    }
}
