//! What an application's role is to allow.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::names::{PolicyArn, RoleName, ServiceAccount};
use crate::model::policy::Policy;

pub type Workloads = BTreeMap<ServiceAccount, Workload>;

#[derive(Clone, Debug, Default)]
pub struct Workload {
    /// The statements of all its files.
    pub policy: Policy,
    pub managed: BTreeSet<PolicyArn>,
    pub role_name: Option<RoleName>,
}
