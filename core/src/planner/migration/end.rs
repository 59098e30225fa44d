//! Taking away the issuer that a migration leaves: first the trust in it, and then what served it.

use std::collections::BTreeSet;

use super::Providers;
use crate::model::documents::{ASIDE, DOCUMENTS};
use crate::model::error::{Error, Result};
use crate::model::host::{Host, Located, Location, Migration};
use crate::model::inventory::{Inventory, Ownership};
use crate::model::login::{IssuerLinks, Login};
use crate::model::names::{AUDIENCE, ProviderArn};
use crate::model::refusal::Refusal;
use crate::planner::deletion::Belongings;
use crate::planner::folder_move::{FolderMove, await_earlier_change};
use crate::planner::resource::role::TrustChange;
use crate::planner::resource::{Join, Resources, TrustEdit};
use crate::planner::{Blueprint, Desired, Ending, Phase, Removal};

pub fn cut_trust(inventory: &Inventory, migration: &Migration) -> Blueprint {
    let mut blueprint = Blueprint::default();
    let Some(providers) = Providers::of(inventory, migration) else {
        return blueprint;
    };
    let Providers { left, .. } = &providers;
    blueprint
        .endings
        .insert(Ending::Issuer(left.issuer.clone()));
    blueprint.resources = distrusting(inventory, &providers, &mut blueprint.warnings);
    for guest in inventory.guests() {
        let Some(providers) = Providers::of(guest, migration) else {
            continue;
        };
        let mut list = distrusting(guest, &providers, &mut blueprint.warnings);
        if guest.located().is_tagged(&left.issuer) {
            list.add_during(
                Phase::RemoveGuestProviders,
                Removal::Provider(providers.left),
            );
        }
        blueprint.resources.add_all_in(&guest.account, list);
    }
    if migration.kept_and_left().1.is_registered {
        blueprint.refusals = providers.roles_behind(inventory, &[]);
        blueprint
            .refusals
            .extend(check_guests_let_go(inventory, migration).err());
        blueprint
            .refusals
            .extend(check_has_a_successor(inventory, &providers).err());
        blueprint.resources.add(Removal::Provider(left.clone()));
    }
    let title = format!("The end of trust in {}", left.issuer);
    blueprint.stages.then_writes(
        &title,
        &[
            Phase::Roles,
            Phase::RemoveGuestProviders,
            Phase::RemoveProviders,
        ],
    );
    blueprint
}

/// The edits that end the trust in the provider that is to go, in one account.
fn distrusting(
    inventory: &Inventory,
    Providers { kept, left }: &Providers,
    warnings: &mut Vec<String>,
) -> Resources {
    let mut list = Resources::default();
    for role in inventory
        .roles_trusting(&left.issuer)
        .into_iter()
        .filter(|role| role.trusts(kept))
    {
        let name = role.name();
        if inventory.is_our_role(name) {
            list.add(TrustEdit {
                role: name.into(),
                from: left.clone(),
                change: TrustChange::Distrust,
            });
        } else if let Some(join) = Join::as_it_is(&inventory.stack.name, role, Some(kept.clone())) {
            list.add(join);
        } else {
            warnings.push(format!(
                "the role {name} is not the stack's, so it keeps its dead \
                 statement for {left}; its owners can remove that"
            ));
        }
    }
    list
}

/// Every other account can be entered, and none keeps a provider for a name that is to be freed.
pub(super) fn check_guests_let_go(inventory: &Inventory, migration: &Migration) -> Result<()> {
    let left = &migration.kept_and_left().1.location;
    let freed = left
        .issuer
        .as_ref()
        .filter(|_| migration.freed_bucket().is_some() || left.host.access().is_some());
    let trusting = inventory
        .guests()
        .filter_map(|guest| guest.check_lets_go_of(freed?).err());
    Error::all(
        inventory
            .unentered()
            .map(|(_, problem)| problem)
            .chain(trusting),
    )
}

/// An issuer that may work does not go in favour of one that is known not to.
fn check_has_a_successor(
    inventory: &Inventory,
    Providers { kept, left }: &Providers,
) -> Result<()> {
    let verdict = |provider: &ProviderArn| {
        IssuerLinks::of(inventory, &provider.issuer).validate(AUDIENCE, None)
    };
    match (verdict(kept), verdict(left)) {
        (Login::Fails(cause), Login::Unknown(read)) if read.permission().is_some() => {
            Err(Refusal::cannot_tell(
                &format!("whether {} is all that works, since {cause}", left.issuer),
                &read,
            ))
        }
        (Login::Fails(cause), Login::Works | Login::Unknown(_)) => {
            let problem = format!(
                "logins through {}, which is to stay, fail: {cause}",
                kept.issuer
            );
            Err(Refusal::EndsLogin
                .because(problem)
                .hint("repair it with create-all --keep-keys, then run the same command again"))
        }
        _ => Ok(()),
    }
}

/// What served the issuer, once its provider is gone. The bucket policy is written between the two
/// parts, so that a reader loses its access before it is deleted.
pub struct Remains {
    pub serving: Blueprint,
    pub rest: Blueprint,
}

/// A distribution leaves its origin path before that is emptied.
pub fn remains(located: &Located<'_>, desired: &Desired, migration: &Migration) -> Result<Remains> {
    check_readers_are_seen(located, migration)?;
    let (kept, left) = migration.kept_and_left();
    let kept = at_the_root(&kept.location);
    let found = find(located, &kept, &left.location.host)?;
    let mut serving = Blueprint::default();
    let mut rest = Blueprint::default();
    match FolderMove::new(located, &kept) {
        Some(moving) => {
            let mut moved = Resources::default();
            moving.add_resources(&mut moved, desired.migration.as_ref(), &desired.tagging);
            serving
                .resources
                .add_with_suffix(moved, "at the bucket's root");
            moving.add_stages(&mut serving.stages, desired.settings.internal);
        }
        None => await_earlier_change(&mut serving.stages, located, &kept),
    }
    for listed in found.resources().0 {
        let part = if listed.phase >= Some(Phase::RemoveAccesses) {
            &mut rest
        } else {
            &mut serving
        };
        part.resources.0.push(listed);
    }
    serving
        .stages
        .then_writes("CloudFront distribution", &[Phase::RemoveDistributions]);
    serving
        .stages
        .then_writes("Documents", &[Phase::RemoveDocuments]);
    rest.stages
        .then_writes("Origin access", &[Phase::RemoveAccesses]);
    rest.stages.then_writes("Bucket", &[Phase::RemoveBuckets]);
    // Other people's objects keep a bucket, but must not keep the migration open.
    serving.warnings = found
        .problems
        .into_iter()
        .map(|problem| problem.to_string())
        .chain(found.warnings)
        .collect();
    Ok(Remains { serving, rest })
}

/// A distribution that no listing shows may read the bucket that is to go.
pub(super) fn check_readers_are_seen(located: &Located<'_>, migration: &Migration) -> Result<()> {
    let (kept, left) = migration.kept_and_left();
    let kept = &kept.location.host;
    let left = &left.location.host;
    let frees_a_bucket = migration.freed_bucket().is_some();
    if let Some(bucket) = migration.freed_bucket()
        && let Ownership::Unknown(read) = &located.own_bucket(bucket).ownership
    {
        return Err(Refusal::cannot_tell(
            &format!(
                "whether the bucket {} is the stack's to delete",
                bucket.name
            ),
            read,
        ));
    }
    match &located.cloudfront_unknown {
        Some(read) if frees_a_bucket || left.access().or(kept.access()).is_some() => Err(
            Refusal::cannot_tell("which distributions read the stack's bucket", read),
        ),
        _ => Ok(()),
    }
}

/// Where an issuer's documents are once it no longer has to make room.
fn at_the_root(location: &Location) -> Location {
    let mut location = location.clone();
    if let Host::CloudFront { folder, .. } = &mut location.host
        && folder.path == ASIDE
    {
        *folder = folder.bucket.folder("");
    }
    location
}

fn find<'a>(located: &'a Located<'a>, kept: &Location, left: &Host) -> Result<Belongings<'a>> {
    let mut found = Belongings::new(located);
    let serving = kept
        .issuer
        .as_ref()
        .and_then(|issuer| located.distribution_of(issuer));
    for other in located
        .distributions
        .iter()
        .filter(|it| serving.is_none_or(|kept| kept.id != it.id))
    {
        found.remove(Removal::Distribution(other.id.clone()));
    }
    found.accesses_unused_by(&[&located.other_distributions[..], serving.as_slice()].concat());
    found.shared_documents(|folder| left.folder() == Some(folder));
    Error::all(found.problems.clone())?;

    let Some(bucket) = left.own_bucket() else {
        return Ok(found);
    };
    if kept.host.own_bucket() != Some(bucket) {
        if !located
            .other_distributions
            .iter()
            .any(|other| other.reads(bucket))
        {
            found.bucket(located.own_bucket(bucket), Vec::new());
            return Ok(found);
        }
        found.warnings.push(format!(
            "the bucket {} is kept: someone else's distribution reads it",
            bucket.name
        ));
    }
    let folders: BTreeSet<_> = left
        .folder()
        .cloned()
        .into_iter()
        .chain([bucket.folder(ASIDE)])
        .collect();
    for folder in folders
        .into_iter()
        .filter(|folder| kept.host.folder() != Some(folder))
    {
        let present = DOCUMENTS
            .into_iter()
            .filter(|name| !located.document(&folder, name).is_absent());
        let keys: Vec<_> = present.map(|name| folder.key(name)).collect();
        if !keys.is_empty() {
            found.remove(Removal::Objects {
                bucket: bucket.clone(),
                keys,
                folder: Some(folder),
            });
        }
    }
    Ok(found)
}
