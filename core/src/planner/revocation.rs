//! What makes a leaked key useless, once it has left the key sets.

use std::collections::BTreeMap;

use super::deletion::{EscrowSigns, escrow_signs};
use super::resource::{Cutoff, Marked, Marks, Resources};
use super::{Blueprint, OnExported, Phase, Removal};
use crate::model::error::{Error, Result};
use crate::model::inventory::{Inventory, RoleSummary};
use crate::model::keys::Timeline;
use crate::model::names::{Issuer, RoleArn};
use crate::model::policy::trust;
use crate::model::refusal::Refusal;
use crate::model::tags::{Tagging, mark};
use crate::planner::Step;
use crate::planner::resource::Resource;

/// A login that shows whether STS still knows a key.
pub struct Probe {
    pub role: RoleArn,
    pub issuer: Issuer,
    pub subject: String,
    pub audience: String,
}

/// One for each provider that a role trusts, since each may have a cache of its own.
pub fn probes(inventory: &Inventory) -> Vec<Probe> {
    let probe = |account: &Inventory, issuer: &Issuer| {
        let role = *account.roles_trusting(issuer).first()?;
        Some(Probe {
            role: role.arn.clone(),
            issuer: issuer.clone(),
            subject: trust::example_subjects(&role.trust, &account.provider_arn(issuer)).pop()?,
            audience: account
                .provider(issuer)
                .known()
                .ok()??
                .audiences
                .first()?
                .clone(),
        })
    };
    let issuers = inventory.located().issuers();
    let of_account = |account| {
        issuers
            .iter()
            .filter_map(move |issuer| probe(account, issuer))
    };
    inventory.in_each_account().flat_map(of_account).collect()
}

/// An escrow that holds another key stays.
pub fn escrows_end(inventory: &Inventory, kid: &str) -> Result<Blueprint> {
    let mut blueprint = Blueprint::default();
    if escrow_signs(&inventory.located()) != EscrowSigns::Marked {
        return Ok(blueprint);
    }
    let secret = inventory
        .escrow
        .known()
        .map_err(|read| Refusal::cannot_tell("which key is in escrow", &read))?;
    if secret
        .and_then(|secret| secret.key.as_ref())
        .is_some_and(|key| key.public.kid() == kid)
    {
        blueprint
            .resources
            .add(Removal::LeakedSecret(inventory.stack.name.clone()));
        blueprint
            .stages
            .then_writes("Escrowed key", &[Phase::RemoveEscrow]);
    }
    Ok(blueprint)
}

pub fn marks(inventory: &Inventory, timeline: &Timeline) -> Blueprint {
    let mut blueprint = urgent();
    for issuer in inventory.located().issuers() {
        let tagging = Tagging::default().noting(mark::REVOKED, Some(timeline.as_mark()));
        blueprint.resources.add(Marks {
            on: Marked::Provider(inventory.provider_arn(&issuer)),
            tagging,
        });
    }
    blueprint.stages.then_writes("", &[Phase::Provider]);
    blueprint
}

/// The cutoff of every role that the key could have reached.
pub struct Cutoffs {
    /// For the stack's own roles, and those that were included. A failure stops no other.
    pub ours: Blueprint,
    /// These are only looked at.
    pub others: Resources,
}

pub fn cutoffs(inventory: &Inventory, until: i64, included: &[String]) -> Cutoffs {
    let (mut ours, mut others) = (urgent(), Resources::default());
    let mut problems = Vec::from_iter(inventory.unentered().map(|(_, problem)| problem));
    let mut unmatched = Vec::from_iter(included);
    for account in inventory.in_each_account() {
        let question = format!(
            "which roles of the account {} trust the issuer",
            account.account
        );
        problems.extend(
            account
                .role_listing
                .unknown()
                .map(|read| Refusal::cannot_tell(&question, read)),
        );
        for role in reachable_roles(account, &inventory.located().issuers()) {
            let names_it = |name: &String| name.eq_ignore_ascii_case(role.name());
            unmatched.retain(|name| !names_it(name));
            let is_ours = account.is_our_role(role.name()) || included.iter().any(names_it);
            let list = if is_ours {
                &mut ours.resources
            } else {
                &mut others
            };
            let place = (account.account != inventory.account).then_some(account.account.as_str());
            list.add_in(
                place,
                Cutoff {
                    role: role.arn.clone(),
                    until,
                },
            );
        }
    }
    let mistyped = |name| Error::input(format!("--include-role: no role {name} trusts the issuer"));
    ours.leftovers = Some(
        problems
            .into_iter()
            .chain(unmatched.into_iter().map(mistyped))
            .collect(),
    );
    ours.stages
        .then_writes("Cutting off sessions", &[Phase::Roles]);
    Cutoffs { ours, others }
}

/// What to say of a role that is not seen to be the stack's, unless its sessions are cut off
/// already.
pub fn left_to_others(step: &Step, inventory: &Inventory) -> Option<Error> {
    let Resource::Cutoff(cutoff) = step.resource() else {
        return None;
    };
    let role = &cutoff.role;
    let account = inventory.at(step.listed.account.as_deref());
    let whose = match account.and_then(|it| it.role(role.name()).unknown()) {
        Some(read) => format!("may not be the stack's ({})", Error::from(read)),
        None => "is not the stack's".into(),
    };
    let problem =
        format!("the role {role} trusts the issuer and {whose}, so its sessions are not cut off");
    let hint = format!(
        "have its owners revoke its sessions, or pass --include-role {}",
        role.name()
    );
    step.change
        .writes()
        .then(|| Refusal::NotOurs.because(problem).hint(hint))
}

fn reachable_roles<'a>(
    account: &'a Inventory,
    issuers: &[Issuer],
) -> impl Iterator<Item = &'a RoleSummary> + use<'a> {
    let trusting = issuers
        .iter()
        .flat_map(|issuer| account.roles_trusting(issuer));
    let by_name: BTreeMap<_, _> = account
        .roles_in_use()
        .chain(trusting)
        .map(|role| (role.name(), role))
        .collect();
    by_name.into_values()
}

fn urgent() -> Blueprint {
    Blueprint {
        on_exported: OnExported::Write,
        ..Blueprint::default()
    }
}
