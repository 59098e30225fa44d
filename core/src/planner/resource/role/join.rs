//! The stack's statements in the trust of a role that is not its own. Nothing else of that role is
//! touched.

use super::{SecondProvider, WantedTrust};
use crate::model::error::Result;
use crate::model::inventory::{Inventory, RoleSummary};
use crate::model::names::{ProviderArn, RoleArn, ServiceAccount, StackName};
use crate::model::policy::{Policy, joined, trust};
use crate::model::refusal::Refusal;
use crate::planner::generated::fill;
use crate::planner::resource::Converge;
use crate::planner::{Diff, Edit, Generated, Phase, RoleEdit, Write};
use serde_json::json;

#[derive(Clone)]
pub struct Join {
    pub stack: StackName,
    pub arn: RoleArn,
    pub workload: ServiceAccount,
    pub provider: Option<ProviderArn>,
    pub second: Option<SecondProvider>,
    /// None at all to leave the role.
    pub subjects: Vec<String>,
}

impl Join {
    /// With the service accounts that it has now, through this provider alone.
    pub fn as_it_is(
        stack: &StackName,
        role: &RoleSummary,
        provider: Option<ProviderArn>,
    ) -> Option<Self> {
        let joined = role.join_of(stack)?;
        let subjects = joined
            .service_accounts
            .iter()
            .map(ServiceAccount::subject)
            .collect();
        Some(Self {
            stack: stack.clone(),
            arn: role.arn.clone(),
            workload: joined.workload.clone(),
            provider,
            second: None,
            subjects,
        })
    }

    pub fn leaving(stack: &StackName, role: &RoleSummary) -> Option<Self> {
        Some(Self {
            subjects: Vec::new(),
            ..Self::as_it_is(stack, role, None)?
        })
    }

    pub fn after(&self, before: &Policy) -> Policy {
        let main = self.provider.clone().unwrap_or_else(ProviderArn::pending);
        let mut part = joined::part_of(before, &self.stack);
        let is_gone = |it: &ProviderArn| {
            *it != main && self.second.as_ref().is_none_or(|second| second.arn != *it)
        };
        let gone: Vec<_> = trust::providers(&part)
            .into_iter()
            .filter(is_gone)
            .collect();
        let wanted = WantedTrust {
            main: main.clone(),
            second: self.second.as_ref(),
            dead: &gone,
            subjects: &self.subjects,
            names_audiences: true,
        };
        part = match self.subjects[..] {
            [] => Policy::default(),
            _ => gone
                .iter()
                .fold(wanted.applied_to(&part), |part, provider| {
                    trust::without(&part, provider)
                }),
        };
        let after = joined::with_part(before, &self.stack, &self.workload, &part);
        if after.statements().is_empty() {
            // IAM takes no trust policy without a statement.
            return Policy::of([
                json!({"Effect": "Deny", "Principal": {"AWS": "*"}, "Action": "sts:AssumeRole"}),
            ]);
        }
        after
    }

    fn compare(&self, inventory: &Inventory) -> Result<Diff> {
        let name = self.arn.name();
        let before = match inventory.role(name).known()? {
            Some(live) if live.summary.arn == self.arn => &live.summary.trust,
            _ if self.subjects.is_empty() => return Ok(Diff::hidden()),
            _ => {
                return Err(Refusal::Missing
                    .because(format!("there is no role {} to join", self.arn))
                    .hint("check --join-role, and the ARN's path"));
            }
        };
        let after = self.after(before);
        let details = trust::changes(
            &joined::part_of(before, &self.stack),
            &joined::part_of(&after, &self.stack),
        );
        if !details.is_empty() {
            check_iam_takes(name, &after, inventory.trust_limit())?;
        }
        let write = Write::new(Edit::Role(name.into(), RoleEdit::Trust(after)));
        Ok(Diff::default().updating(write.details(details).rereading()))
    }
}

fn check_iam_takes(role: &str, trust: &Policy, limit: usize) -> Result<()> {
    if trust.size() > limit {
        let problem = format!(
            "with this stack's statement, the trust policy of {role} would \
             have {} characters, and IAM allows {limit}",
            trust.size()
        );
        let hint = "shorten it; or have the quota \"Role trust policy length\" \
            raised, and allow iam:GetAccountSummary";
        return Err(Refusal::Impossible.because(problem).hint(hint));
    }
    super::trust_edit::check_names_no_deleted(role, trust)
}

impl Converge for Join {
    fn phase(&self) -> Phase {
        if self.subjects.is_empty() {
            Phase::Leaving
        } else {
            Phase::Roles
        }
    }

    fn label(&self) -> String {
        format!("joined role {}", self.arn.name())
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        self.compare(inventory).unwrap_or_else(Diff::fault)
    }

    fn is_waiting(&self) -> bool {
        self.provider.is_none() && !self.subjects.is_empty()
    }

    fn fill(&mut self, generated: &Generated) {
        fill(&mut self.provider, generated.provider());
    }
}
