//! What an application's role is to allow.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::names::{AccountAccess, PolicyArn, RoleArn, RoleName, ServiceAccount};
use crate::model::policy::Policy;

pub type Workloads = BTreeMap<ServiceAccount, Workload>;

#[derive(Clone, Debug, Default)]
pub struct Workload {
    /// The statements of all its files.
    pub policy: Policy,
    pub managed: BTreeSet<PolicyArn>,
    pub role_name: Option<RoleName>,
    /// The other service accounts that use the role.
    pub also: BTreeSet<ServiceAccount>,
    /// A role that exists, of which only the trust is to change.
    pub join: Option<RoleArn>,
    /// The way into the account that is to have the role, if that is not the stack's.
    pub account_access: Option<AccountAccess>,
}

impl Workload {
    /// `main` is the one that it goes by.
    pub fn service_accounts(&self, main: &ServiceAccount) -> Vec<ServiceAccount> {
        [main]
            .into_iter()
            .chain(self.also.iter().filter(|other| *other != main))
            .cloned()
            .collect()
    }
}
