//! Denying everything to a role's older sessions, with the policy that IAM's console writes for
//! that.

use serde_json::json;

use crate::model::change::Detail;
use crate::model::inventory::Inventory;
use crate::model::names::RoleArn;
use crate::model::policy::Policy;
use crate::model::{Fact, time};
use crate::planner::resource::Converge;
use crate::planner::{Aspect, Diff, Edit, Phase, RoleEdit, Write};

pub const POLICY: &str = "AWSRevokeOlderSessions";
const ISSUE_TIME: &str = "aws:TokenIssueTime";
/// For the policy to spread, and for clocks that differ.
const SECONDS_AHEAD: i64 = 30;

#[derive(Clone)]
pub struct Cutoff {
    pub role: RoleArn,
    /// Unix time. No session from before it may work.
    pub until: i64,
}

fn denial_before(time: &str) -> Policy {
    let condition = json!({"DateLessThan": {ISSUE_TIME: time}});
    Policy::of([
        json!({"Effect": "Deny", "Action": ["*"], "Resource": ["*"], "Condition": condition}),
    ])
}

/// The time before which a policy denies everything.
fn time_in(policy: &Policy) -> Option<i64> {
    let text = policy.statements().first()?["Condition"]["DateLessThan"][ISSUE_TIME].as_str()?;
    time::parse(text).filter(|_| policy.means(&denial_before(text)))
}

impl Converge for Cutoff {
    fn phase(&self) -> Phase {
        Phase::Roles
    }

    fn label(&self) -> String {
        format!("sessions of the {}", super::label(self.role.name()))
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        match &inventory.policies_of(self.role.name()).others {
            Fact::Absent => return Diff::hidden(),
            Fact::Present(all) if all.get(POLICY).and_then(time_in) > Some(self.until) => {
                return Diff::default();
            }
            Fact::Present(_) | Fact::Unknown(_) => {}
        }
        let time = time::rfc3339(inventory.time.max(self.until) + SECONDS_AHEAD);
        let edit = Edit::Role(
            self.role.name().into(),
            RoleEdit::PutPolicy(POLICY.into(), denial_before(&time)),
        );
        let detail = Detail::gain(format!("deny everything to sessions from before {time}"));
        Diff::default().with(
            Write::new(edit)
                .about(Aspect::Permissions)
                .details([detail]),
        )
    }
}
