//! All that a command has read of a whole account.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Inventory, RoleListing, Stray};
use crate::model::FailedRead;
use crate::model::error::Error;
use crate::model::login::{Attempt, AttemptKey};
use crate::model::names::{Issuer, StackName};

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
}

/// All that a command has read of AWS's side of some pods' logins.
#[derive(Default)]
pub struct LoginFacts {
    /// By the ID of each account that a role is in.
    pub accounts: BTreeMap<String, Inventory>,
    pub attempts: BTreeMap<AttemptKey, Attempt>,
}
