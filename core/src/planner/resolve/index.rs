//! What every role's decision looks up, gathered once, so that the cost grows no faster than the
//! number of roles.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::inventory::{Inventory, LiveRole};
use crate::model::names::{PolicyArn, SecretRef, ServiceAccount};
use crate::model::spec::State;

#[derive(Default)]
pub struct RoleIndex<'a> {
    pub by_workload: BTreeMap<ServiceAccount, &'a LiveRole>,
    /// By the role's name.
    pub recorded_secrets: BTreeMap<String, SecretRef>,
    /// The limits that a new role gets, if no setting names any.
    pub usual_path: Option<&'a str>,
    pub usual_boundary: Option<PolicyArn>,
    /// The names given out so far, in lower case.
    assigned: BTreeSet<String>,
}

impl<'a> RoleIndex<'a> {
    pub fn new(inventory: &'a Inventory, state: &State) -> Self {
        let mut by_workload = BTreeMap::new();
        for (account, role) in inventory.workloads() {
            by_workload.entry(account).or_insert(role);
        }
        let records = state.resources.roles.iter().rev();
        Self {
            by_workload,
            recorded_secrets: records
                .map(|(secret, record)| (record.arn.name().into(), secret.clone()))
                .collect(),
            usual_path: inventory.usual_path(),
            usual_boundary: inventory.usual_boundary().cloned(),
            assigned: BTreeSet::new(),
        }
    }

    pub fn assign(&mut self, name: &str) {
        self.assigned.insert(name.to_lowercase());
    }

    pub fn is_assigned(&self, name: &str) -> bool {
        self.assigned.contains(&name.to_lowercase())
    }
}
