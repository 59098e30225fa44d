//! All that a command has read of a whole account.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Inventory, RoleListing, Stray};
use crate::model::FailedRead;
use crate::model::error::Error;
use crate::model::login::{Attempt, AttemptKey};
use crate::model::names::{Issuer, Stack, StackName};

#[derive(Default)]
pub struct Survey {
    pub stacks: Vec<Inventory>,
    /// The stacks that could not be read at all.
    pub failures: Vec<(StackName, Error)>,
    /// Each may hide a stack.
    pub gaps: Vec<FailedRead>,
    /// Empty unless every stack was looked for.
    pub strays: BTreeMap<Issuer, Stray>,
    /// Those that could be listed.
    pub roles: Rc<RoleListing>,
    /// For an audit: the roles of no stack that pods can reach, and the buckets of the strays.
    pub others: Option<Inventory>,
}

impl Survey {
    /// The providers that are clusters', each with its stack if it has one.
    pub fn cluster_issuers(&self) -> BTreeMap<Issuer, Option<&Stack>> {
        let strays = self
            .strays
            .iter()
            .filter(|(issuer, stray)| stray.is_a_clusters(issuer, &self.roles));
        let mut all: BTreeMap<_, _> = strays.map(|(issuer, _)| (issuer.clone(), None)).collect();
        for stack in self.stacks.iter().map(Inventory::located) {
            let own = stack
                .known_issuers()
                .own()
                .into_iter()
                .filter(|issuer| stack.owns(issuer));
            all.extend(own.map(|issuer| (issuer, Some(stack.stack))));
        }
        all
    }
}

/// All that a command has read of AWS's side of some pods' logins.
#[derive(Default)]
pub struct LoginFacts {
    /// By the ID of each account that a role is in.
    pub accounts: BTreeMap<String, Inventory>,
    pub attempts: BTreeMap<AttemptKey, Attempt>,
}
