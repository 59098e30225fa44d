//! Deleting a stack. Trust is cut before any name is released: whoever claimed the bucket's name
//! could otherwise mint tokens for a provider that still points at it.

mod find;

use super::stage::Stages;
use super::{Blueprint, Ending, Phase, Wanted};
use crate::model::error::{Error, Result};
use crate::model::inventory::{Inventory, Ownership};
use crate::model::refusal::Refusal;
use crate::planner::resource::RetiredRecord;

pub use find::{Belongings, EscrowSigns, escrow_signs, objects_to_check};

pub struct Deletion {
    pub blueprint: Blueprint,
    /// What `--no-wait` leaves to a later run.
    pub postponed: Vec<String>,
}

pub fn deletion(wanted: &Wanted, inventory: &Inventory) -> Result<Deletion> {
    let located = inventory.located();
    located.check_is_not_exported("remove it with `terraform destroy`, or `tofu destroy`")?;
    let unclear = |read| {
        Refusal::cannot_tell(
            &format!("whether {} is protected", wanted.stack.name),
            &read,
        )
    };
    if wanted.spec.settings.protect || located.is_protected().map_err(unclear)? {
        return Err(Refusal::Protected
            .because(format!(
                "{} is protected, so nothing of it is deleted",
                wanted.stack.name
            ))
            .hint(
                "if it really is to go, run its create-all or \
                 create-iam-roles with --unset protect first",
            ));
    }
    if let Ownership::InOtherRegion(_) = located.own.ownership {
        Error::all(located.own.ownership.obstacle(&located.own.bucket))?;
    }
    let mut found = Belongings::new(&located);
    let issuers = found.providers();
    let recorded = inventory.state.resources.provider.as_ref();
    found.roles(
        &issuers,
        wanted.given_provider().or(recorded).map(|arn| &arn.issuer),
    );
    found.guests();
    found.escrow(wanted.switches.is_throwaway);
    found.shared_documents(|_| true);
    found.cloudfront();
    for own in located
        .own_buckets()
        .filter(|own| own.bucket == located.own.bucket || own.ownership.is_ours())
    {
        found.bucket(own, located.known_issuers().with_a_host());
    }
    let postponed = if wanted.switches.no_wait {
        found.postpone_the_wait()
    } else {
        Vec::new()
    };
    let roles_go_last = wanted.switches.roles_go_last;
    let own_issuers = located
        .known_issuers()
        .own()
        .into_iter()
        .filter(|issuer| located.owns(issuer))
        .map(Ending::Issuer);
    let own_roles = inventory
        .our_roles()
        .map(|role| Ending::Role(role.summary.name().into()));
    let mut resources = found.resources();
    if let Some(record) = RetiredRecord::lacking(
        inventory,
        wanted.spec.inputs.output_dir.as_deref(),
        located.key_history().retired_kids(),
    ) {
        resources.add_during(Phase::Leaving, record);
    }
    let blueprint = Blueprint {
        resources,
        stages: stages(roles_go_last),
        warnings: found.warnings,
        leftovers: Some(found.problems),
        endings: own_issuers
            .chain(own_roles)
            .chain(
                inventory
                    .guest_accounts
                    .keys()
                    .cloned()
                    .map(Ending::Account),
            )
            .collect(),
        ..Blueprint::default()
    };
    Ok(Deletion {
        blueprint,
        postponed,
    })
}

fn stages(roles_go_last: bool) -> Stages {
    let mut stages = Stages::default();
    let escrow = stages.writes("Escrowed key", &[Phase::RemoveEscrow], &[]);
    let marked = stages.writes("", &[Phase::Leaving], &[]);
    stages.then_writes(
        "Other accounts",
        &[Phase::RemoveGuestRoles, Phase::RemoveGuestProviders],
    );
    stages.then_writes("Documents", &[Phase::RemoveDocuments]);
    stages.then_writes("Identity provider", &[Phase::RemoveProviders]);
    stages.then_writes("CloudFront distribution", &[Phase::RemoveDistributions]);
    let accesses = stages.then_writes("Origin access", &[Phase::RemoveAccesses]);
    // The bucket goes last: its documents and tags lead a rerun to everything else.
    let bucket = stages.writes("Bucket", &[Phase::RemoveBuckets], &[escrow, accesses]);
    stages.writes(
        "Roles",
        &[Phase::RemoveRoles],
        &[if roles_go_last { bucket } else { marked }],
    );
    stages
}
