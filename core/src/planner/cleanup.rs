//! Which stacks `cleanup` may delete.

use std::time::Duration;

use crate::model::host::Located;
use crate::model::inventory::{Inventory, LiveRole};
use crate::model::names::Region;
use crate::model::tags::{self, mark};
use crate::model::{FailedRead, time};

/// Why a stack stays.
#[derive(Debug, thiserror::Error)]
pub enum Keep {
    #[error("it is protected, until a run with --unset protect")]
    Protected,
    #[error("Terraform manages it")]
    Exported,
    #[error("the protected role {0} trusts its issuer")]
    ProtectedUser(String),
    #[error("it is part of a stack in the account {0}")]
    Guest(String),
    #[error("it is migrating to another issuer")]
    Migrating,
    #[error("some of it is unreadable: {0}")]
    Unreadable(FailedRead),
    #[error("no role here trusts its issuer, which may serve another account")]
    MayServeOthers,
    #[error("a role on its provider was used at {}", time::rfc3339(*.0))]
    Used(i64),
    #[error("IAM records no use of roles in {0}, so nothing shows that it is unused")]
    Unrecorded(Region),
    #[error("some of it is as new as {}", time::rfc3339(*.0))]
    New(i64),
    #[error("nothing of it shows its age")]
    Ageless,
}

pub fn check_is_abandoned(stack: &Located<'_>, unused_for: Duration) -> Result<(), Keep> {
    let is_recent = |time: &i64| !stack.inventory.is_older(*time, unused_for);
    let is_protected = |role: &&LiveRole| tags::value(&role.tags, mark::PROTECT).is_some();
    if stack.is_exported() {
        return Err(Keep::Exported);
    }
    if stack.is_protected().map_err(Keep::Unreadable)? {
        return Err(Keep::Protected);
    }
    if let Some(role) = stack
        .usage()
        .users()
        .into_iter()
        .find(is_protected)
        .filter(|_| stack.has_own_issuer())
    {
        return Err(Keep::ProtectedUser(role.summary.name().into()));
    }
    if let Some((_, account)) = stack.stack.name.home() {
        return Err(Keep::Guest(account.into()));
    }
    if stack.migration.is_some() {
        return Err(Keep::Migrating);
    }
    if let Some(read) = stack.failed_reads().into_iter().next() {
        return Err(Keep::Unreadable(read));
    }
    if stack.may_serve_another_account() {
        return Err(Keep::MayServeOthers);
    }
    if let Some(time) = stack.usage().last_used().filter(is_recent) {
        return Err(Keep::Used(time));
    }
    if let Some(region) = stack
        .usage()
        .region_without_records()
        .filter(|_| !stack.usage().users().is_empty())
    {
        return Err(Keep::Unrecorded(region));
    }
    match stack.usage().last_built() {
        Some(time) if is_recent(&time) => Err(Keep::New(time)),
        Some(_) => Ok(()),
        None => Err(Keep::Ageless),
    }
}

/// Whether one of the roles that the stack uses, in any account, trusts another provider too.
pub fn shares_a_role(stack: &Located<'_>) -> bool {
    let mut roles = stack
        .inventory
        .in_each_account()
        .flat_map(Inventory::roles_in_use);
    roles.any(|role| role.providers.len() > 1 || !role.joins.is_empty())
}
