//! What is exposed, broken, adrift or neglected, judged from inventories. `audit`, `verify` and
//! `list` all ask here.

mod drift;
mod findings;
mod issuer;
mod keys;
mod logins;
mod policies;
mod powers;
mod trust;
mod upkeep;

use std::collections::{BTreeMap, BTreeSet};

use crate::model::host::Located;
use crate::model::inventory::{Inventory, Survey};
use crate::model::names::{RoleArn, Stack};
use crate::planner::resource::Role;

pub use drift::{FileDrift, check_drift, check_each_has_a_file};
pub use findings::Findings;
pub use keys::{StackKeys, shared_keys};
pub use powers::{
    RunningPods, check_account as check_powers, check_stack as check_powers_of_stack,
};
pub use upkeep::Limits;

/// By ARN, the roles as state or a stack file wants them.
pub type WantedRoles<'a> = BTreeMap<&'a RoleArn, &'a Role>;

pub fn check_account(
    report: &mut Findings,
    survey: &Survey,
    wanted: &WantedRoles<'_>,
    limits: &Limits,
) {
    report.turn_to(None);
    survey
        .gaps
        .iter()
        .for_each(|gap| report.unreadable("the account", gap));
    for (name, error) in &survey.failures {
        report.turn_to(Some(&Stack {
            name: name.clone(),
            region: report.region.clone(),
        }));
        report.failed("the stack", error);
    }
    let of_any_stack: BTreeSet<_> = survey
        .stacks
        .iter()
        .flat_map(Inventory::our_roles)
        .map(|it| &it.summary.arn)
        .collect();
    for stack in survey.stacks.iter().map(Inventory::located) {
        check_stack(report, &stack, wanted, &of_any_stack);
        upkeep::check(report, &stack, limits);
    }
    report.turn_to(None);
    for (issuer, stray) in &survey.strays {
        issuer::check_stray(report, issuer, stray);
        trust::check_stray(report, issuer, stray, &survey.roles, &of_any_stack);
    }
}

/// The critical and high findings. A role among `of_any_stack` is judged with its own stack alone.
pub fn check_stack(
    report: &mut Findings,
    stack: &Located<'_>,
    wanted: &WantedRoles<'_>,
    of_any_stack: &BTreeSet<&RoleArn>,
) {
    report.turn_to(Some(stack.stack));
    report
        .exported
        .extend(stack.is_exported().then(|| stack.stack.name.clone()));
    stack
        .failed_reads()
        .iter()
        .for_each(|read| report.unreadable("the stack", read));
    issuer::check_claims(report, stack);
    issuer::check_writers(report, stack);
    keys::check_retired(report, stack);
    keys::check_revocation(report, stack);
    logins::check(report, stack);
    trust::check(report, stack, of_any_stack);
    for role in stack.inventory.our_roles() {
        policies::check(
            report,
            stack.inventory,
            role,
            wanted.get(&role.summary.arn).copied(),
        );
    }
}

/// Only the issuers whose buckets are gone or another account's.
pub fn check_claims(report: &mut Findings, survey: &Survey) {
    for stack in survey.stacks.iter().map(Inventory::located) {
        report.turn_to(Some(stack.stack));
        issuer::check_claims(report, &stack);
    }
    report.turn_to(None);
    for (issuer, stray) in &survey.strays {
        issuer::check_stray(report, issuer, stray);
    }
}
