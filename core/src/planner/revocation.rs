//! What makes a leaked key useless, once it has left the key sets.

use std::collections::BTreeMap;

use super::resource::{Cutoff, Marked, Marks, Resources};
use super::{Blueprint, OnExported, Phase, Removal};
use crate::model::Fact;
use crate::model::error::Error;
use crate::model::inventory::{Inventory, RoleSummary};
use crate::model::keys::Timeline;
use crate::model::login::Claims;
use crate::model::names::{Issuer, RoleArn, StackName};
use crate::model::policy::trust;
use crate::model::refusal::Refusal;
use crate::model::tags::{Tagging, mark};
use crate::planner::Step;
use crate::planner::resource::Resource;

/// Logins that show whether STS still knows a key: one for each provider that a role trusts, since
/// each may have a cache of its own.
pub fn probes(inventory: &Inventory) -> Vec<(RoleArn, Claims)> {
    let probe = |account: &Inventory, issuer: &Issuer| {
        let provider = account.provider_arn(issuer);
        account.roles_trusting(issuer).into_iter().find_map(|role| {
            let subject = trust::example_subjects(&role.trust, &provider).pop()?;
            // STS has to get as far as the signature, so any audience that the provider takes will do.
            let audience = match account.provider(issuer) {
                Fact::Present(live) => live.audiences.first()?.clone(),
                Fact::Absent | Fact::Unknown(_) => return None,
            };
            Some((
                role.arn.clone(),
                Claims {
                    issuer: issuer.clone(),
                    subject,
                    audience,
                    kid: None,
                },
            ))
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

pub fn escrows_end(stack: &StackName) -> Blueprint {
    let mut blueprint = urgent();
    blueprint
        .resources
        .add(Removal::SecretForGood(stack.clone()));
    blueprint
        .stages
        .then_writes("Escrowed key", &[Phase::RemoveEscrow]);
    blueprint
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
    let mut ours = urgent();
    let mut others = Resources::default();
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
    let (refusal, whose) = match account.and_then(|it| it.role(role.name()).unknown()) {
        Some(read) => (
            Refusal::Unknown,
            format!("may not be the stack's ({})", Error::from(read)),
        ),
        None => (Refusal::NotOurs, "is not the stack's".into()),
    };
    let problem =
        format!("the role {role} trusts the issuer and {whose}, so its sessions are not cut off");
    let hint = format!(
        "have its owners revoke its sessions, or pass --include-role {}",
        role.name()
    );
    step.change
        .writes()
        .then(|| refusal.because(problem).hint(hint))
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
