//! What a run records in state.

use std::collections::BTreeSet;

use crate::executor::Run;
use credstrap_core::model::Fact;
use credstrap_core::model::host::Location;
use credstrap_core::model::inventory::Inventory;
use credstrap_core::model::spec::{RoleRecord, State};
use credstrap_core::planner::resource::Resource;
use credstrap_core::planner::resource::role::{RoleFacts, Written};
use credstrap_core::planner::{Desired, Phase, Removal};

/// State, with all that the run has found or made so far.
pub fn state(desired: &Desired, inventory: &Inventory, run: &Run<'_>) -> State {
    let mut state = desired.state.clone();
    if let Some(location) = &desired.location {
        record_issuer(&mut state, desired, location, inventory, run);
    }
    record_roles(&mut state, desired, inventory, run);
    state.login = run.generated().login.or(state.login);
    state
}

fn record_issuer(
    state: &mut State,
    desired: &Desired,
    location: &Location,
    inventory: &Inventory,
    run: &Run<'_>,
) {
    let resources = &mut state.resources;
    let generated = run.generated();
    resources.bucket = None;
    resources.origin_access = None;
    resources.distribution = None;
    resources.provider = None;
    for progress in run
        .progress()
        .iter()
        .filter(|it| it.step.resource().phase() < Phase::Roles)
    {
        match progress.step.listed.filled(&generated).main() {
            Some(Resource::Bucket(it))
                if location.host.is_own() && !progress.is_due(Phase::Bucket) =>
            {
                resources.bucket = Some(it.bucket.name.clone());
            }
            Some(Resource::Distribution(it)) => {
                (resources.origin_access, resources.distribution) = (it.access(), it.id.clone())
            }
            Some(Resource::Provider(it)) if progress.is_done() || !progress.step.creates() => {
                resources.provider.clone_from(&it.arn);
            }
            _ => {}
        }
    }
    resources.other_issuer = desired.other_provider().map(|arn| arn.issuer);
    let found = match &inventory.escrow {
        Fact::Present(secret) if secret.is_ours(&state.name) => Some(secret.arn.clone()),
        _ => None,
    };
    resources.escrow = generated
        .escrow_arn
        .or(found)
        .or(resources.escrow.take())
        .filter(|_| desired.settings.escrow_key);
}

fn record_roles(state: &mut State, desired: &Desired, inventory: &Inventory, run: &Run<'_>) {
    let mut written = BTreeSet::new();
    let mut removed = BTreeSet::new();
    for progress in run.progress().iter().filter(|progress| progress.is_done()) {
        match progress.step.resource() {
            Resource::Role(role) => {
                written.insert(role.name());
            }
            Resource::Release(release) => {
                removed.insert(release.role.as_str());
            }
            Resource::Removal(removal) if let Removal::Role(name) = &**removal => {
                removed.insert(name.as_str());
            }
            _ => {}
        }
    }
    state
        .resources
        .roles
        .retain(|_, record| !removed.contains(record.arn.name()));
    for assigned in &desired.roles {
        let Some(secret) = &assigned.secret else {
            continue;
        };
        let Written {
            policy_digest,
            extra_digest,
            attached,
        } = match assigned.own() {
            None => Written::default(),
            Some(role)
                if written.contains(role.name())
                    && let Ok(live) = RoleFacts::of(inventory, role.name()) =>
            {
                role.written_after(&live)
            }
            // Recorded before they are made: nothing else tells our attachments from other
            // people's.
            Some(role) if !role.managed_policies().is_empty() => Written {
                attached: &role.written.attached | &role.managed_policies(),
                ..role.written.clone()
            },
            Some(_) => continue,
        };
        let arn = assigned.arn().clone();
        let subjects = assigned.subjects().to_vec();
        let supplied = assigned.own().is_none();
        let record = RoleRecord {
            arn,
            subjects,
            supplied,
            policy_digest,
            extra_digest,
            attached,
        };
        state.resources.roles.insert(secret.clone(), record);
    }
}
