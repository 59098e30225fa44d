//! The workloads that use a role which is not the stack's.

use super::Resolver;
use crate::model::error::{Error, Result};
use crate::model::inventory::RoleSummary;
use crate::model::names::{RoleArn, ServiceAccount};
use crate::model::refusal::Refusal;
use crate::model::spec::Workload;
use crate::planner::AnyRole;
use crate::planner::resource::{Join, Role};
use std::collections::BTreeMap;

/// By workload.
pub type JoinedRoles<'a> = BTreeMap<ServiceAccount, &'a RoleSummary>;

impl Resolver<'_> {
    pub(super) fn joining(
        &mut self,
        account: &ServiceAccount,
        workload: &Workload,
        arn: &RoleArn,
        joined: &JoinedRoles<'_>,
    ) -> Result<AnyRole> {
        let own = self.index.by_workload.get(account).copied();
        let accounts = workload.service_accounts(account);
        match own
            .map(|role| &role.summary)
            .or(joined.get(account).copied())
        {
            Some(role) if role.arn != *arn => return Err(has_another_role(account, role)),
            // It has passed to this stack, and keeps the permissions that it came with.
            Some(_) if own.is_some() => {
                return Ok(match self.role_of(arn.name().into(), &accounts, None)? {
                    AnyRole::Own(role) => AnyRole::Own(Box::new(Role {
                        keeps_trust: false,
                        ..*role
                    })),
                    other => other,
                });
            }
            _ => {}
        }
        let is_anothers = joined
            .iter()
            .any(|(other, role)| other != account && role.arn == *arn);
        if is_anothers
            || self.inventory.is_our_role(arn.name())
            || self.index.is_assigned(arn.name())
        {
            let problem = format!("{account} cannot join {arn}, which this stack uses already");
            return Err(Error::input(problem)
                .hint("name it with --also, on the workload that has that role"));
        }
        Ok(AnyRole::Joined(Box::new(Join {
            stack: self.wanted.stack.name.clone(),
            arn: arn.clone(),
            workload: account.clone(),
            provider: self.desired.provider.clone(),
            second: self.second_provider(),
            subjects: accounts.iter().map(ServiceAccount::subject).collect(),
        })))
    }

    /// For the stack's present providers.
    pub(super) fn join_as_it_is(&self, role: &RoleSummary) -> Option<Join> {
        let join = Join::as_it_is(&self.wanted.stack.name, role, self.desired.provider.clone())?;
        Some(Join {
            second: self.second_provider(),
            ..join
        })
    }
}

pub fn has_another_role(account: &ServiceAccount, role: &RoleSummary) -> Error {
    Refusal::EndsLogin
        .because(format!("{account} has the role {} already", role.arn))
        .hint(format!(
            "to give it another, run `credstrap workloads remove \
             {account}` first, which ends its logins"
        ))
}
