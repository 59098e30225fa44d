//! All the policies of one role, as far as they were read.

use super::{Inventory, LiveRole};
use crate::model::names::PolicyArn;
use crate::model::policy::Policy;
use crate::model::policy::effective::Effective;
use crate::model::{Fact, FailedRead};
use serde_json::json;

pub struct Holdings<'a> {
    pub role: &'a LiveRole,
    /// By an inline policy's name, or a managed one's ARN.
    pub policies: Vec<(String, Policy)>,
    pub boundary: Option<Policy>,
    /// Its managed policies and its boundary.
    pub managed: Vec<PolicyArn>,
    /// Each may hide a permission.
    pub unread: Vec<FailedRead>,
    pub unread_boundary: Option<FailedRead>,
}

impl Holdings<'_> {
    pub fn effective(&self) -> Effective<'_> {
        Effective::of(
            &self.role.summary.arn,
            self.policies.iter().map(|(_, policy)| policy),
            self.boundary.as_ref(),
        )
    }
}

impl Inventory {
    /// What a managed policy says. The administrator's is known by its name.
    pub fn managed_document(&self, arn: &PolicyArn) -> Result<Policy, FailedRead> {
        if arn.ends_with(":aws:policy/AdministratorAccess") {
            return Ok(Policy::of([
                json!({"Effect": "Allow", "Action": "*", "Resource": "*"}),
            ]));
        }
        let fact = self
            .managed_documents
            .get(arn)
            .unwrap_or(const { &Fact::NOT_ASKED });
        Ok(fact.known()?.cloned().unwrap_or_default())
    }

    pub fn holdings<'a>(&self, role: &'a LiveRole) -> Holdings<'a> {
        let name = role.summary.name();
        let live = self.policies_of(name);
        let unread = [
            live.own.unknown(),
            live.others.unknown(),
            live.attached.unknown(),
        ];
        let mut unread: Vec<_> = unread.into_iter().flatten().cloned().collect();
        let mut policies = Vec::new();
        if let Fact::Present(own) = &live.own {
            policies.push((name.to_string(), own.clone()));
        }
        if let Fact::Present(others) = &live.others {
            policies.extend(others.clone());
        }
        let attached = live
            .attached
            .known()
            .unwrap_or_default()
            .into_iter()
            .flatten();
        for arn in attached.clone() {
            match self.managed_document(arn) {
                Ok(document) => policies.push((arn.to_string(), document)),
                Err(read) => unread.push(read),
            }
        }
        let boundary = role
            .boundary
            .as_ref()
            .map(|arn| self.managed_document(arn))
            .transpose();
        Holdings {
            role,
            policies,
            managed: attached.chain(&role.boundary).cloned().collect(),
            unread,
            unread_boundary: boundary.clone().err(),
            boundary: boundary.unwrap_or_default(),
        }
    }
}
