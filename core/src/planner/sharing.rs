//! A key serves one stack, because whoever holds it can sign for every issuer that publishes it.

use super::{Goal, Wanted};
use crate::model::error::{Error, Result};
use crate::model::inventory::{Inventory, Neighbour};
use crate::model::keys::PublicKey;
use crate::model::keys::local::SigningKey;
use crate::model::manifests::{self, Manifest};
use crate::model::names::{BucketRef, Issuer, S3Url, StackName};
use crate::model::refusal::Refusal;
use crate::model::spec::State;
use crate::model::{Fact, shell_word};

/// What the output directory says of another stack with an issuer of its own.
pub struct Trace {
    pub name: Option<StackName>,
    pub issuer: Option<Issuer>,
    pub account: Option<String>,
    pub bucket: Option<BucketRef>,
}

/// Whether the run has a key that the stack does not publish yet. Only then are the other stacks
/// worth any call.
pub fn may_publish_a_key(wanted: &Wanted, inventory: &Inventory) -> bool {
    let publishes = match wanted.goal {
        // People run this offline under any name, to get a key set for a rotation by hand.
        Goal::Issuer => !inventory.is_offline,
        Goal::Everything | Goal::Other => true,
        Goal::Verify | Goal::Migrate(_) | Goal::Workloads | Goal::Recover => false,
    };
    if !publishes || wanted.spec.inputs.share_key || wanted.key.all_public().is_empty() {
        return false;
    }
    if inventory.is_offline {
        return inventory.state.resources.bucket.is_none();
    }
    let located = inventory.located();
    let published = located
        .location()
        .map(|it| located.published(&it.host))
        .unwrap_or_default();
    wanted
        .key
        .all_public()
        .iter()
        .any(|key| !published.has(key))
}

/// `states` are all that the output directory has.
pub fn traces(wanted: &Wanted, inventory: &Inventory, states: &[State]) -> Vec<Trace> {
    let others = states
        .iter()
        .filter(|state| state.name != wanted.stack.name);
    let mut traces: Vec<_> = others.filter_map(trace_in_state).collect();
    if let Some(trace) = trace_in_manifests(wanted, inventory) {
        let own = &inventory.state.resources;
        let recorded = own
            .provider
            .iter()
            .map(|arn| &arn.issuer)
            .chain(&own.other_issuer);
        let mut known = recorded.chain(traces.iter().filter_map(|it| it.issuer.as_ref()));
        if !known.any(|issuer| Some(issuer) == trace.issuer.as_ref()) {
            traces.push(trace);
        }
    }
    traces
}

/// `None` for an add-on, which has no key.
fn trace_in_state(state: &State) -> Option<Trace> {
    let resources = &state.resources;
    let settings = &state.settings;
    if resources.bucket.is_none()
        && settings.existing_bucket.is_none()
        && settings.issuer_url.is_none()
    {
        return None;
    }
    let registered = resources.provider.as_ref().map(|arn| arn.issuer.clone());
    let bucket = resources.bucket.clone().map(|name| BucketRef {
        name,
        region: state.region.clone(),
        is_own: true,
    });
    Some(Trace {
        name: Some(state.name.clone()),
        issuer: registered.or(settings.issuer_url.as_ref().map(|url| url.issuer())),
        account: Some(state.account.clone()),
        bucket,
    })
}

/// ccoctl leaves no state. Its Authentication names the issuer, and its Secrets the account.
fn trace_in_manifests(wanted: &Wanted, inventory: &Inventory) -> Option<Trace> {
    let manifest = |path| Manifest::at(inventory, path).ok().flatten();
    let authentication = manifests::authentication_path(&wanted.output);
    let issuer: Issuer = manifest(&authentication)?.issuer().parse().ok()?;
    let secrets: Vec<_> = wanted
        .active_requests()
        .iter()
        .map(|it| manifests::secret_path(&wanted.output, &it.secret))
        .collect();
    let role = secrets
        .iter()
        .find_map(|path| manifests::role_in(&manifest(path)?.credentials()));
    let at_root = S3Url::parse(issuer.without_scheme()).filter(|url| url.path.is_empty());
    Some(Trace {
        name: at_root
            .and_then(|url| StackName::of_bucket(url.bucket))
            .map(|(name, _)| name),
        account: role.map(|role| role.account().into()),
        issuer: Some(issuer),
        bucket: None,
    })
}

/// Refuses to publish at `issuer` a key that serves another stack, or may.
pub fn check_serves_no_other_stack(
    wanted: &Wanted,
    inventory: &Inventory,
    issuer: Option<&Issuer>,
    keys: &[PublicKey],
) -> Result<()> {
    let is_another = |neighbour: &&Neighbour| {
        let has_our_issuer = neighbour.issuer.is_some() && neighbour.issuer.as_ref() == issuer;
        !has_our_issuer && neighbour.name.as_ref() != Some(&wanted.stack.name)
    };
    let mut problems = Vec::new();
    for neighbour in inventory.neighbours.iter().filter(is_another) {
        problems.extend(keys.iter().find_map(|key| conflict(wanted, neighbour, key)));
    }
    Error::all(problems)
}

fn conflict(wanted: &Wanted, neighbour: &Neighbour, key: &PublicKey) -> Option<Error> {
    let other = match (&neighbour.name, &neighbour.issuer) {
        (Some(name), _) => format!("the stack {name}"),
        (None, issuer) => format!("the stack at {}", Issuer::describe(issuer.as_ref())),
    };
    let kid = key.kid();
    let serves_it = || {
        let problem = format!(
            "the key {kid} serves {other}, so either cluster could log in to the other's roles"
        );
        Refusal::KeyConflict.because(problem)
    };
    let refusal = match (&neighbour.keys, &neighbour.provider) {
        (Fact::Present(keys), _) if keys.fingerprints().any(|it| it == key.fingerprint()) => {
            serves_it()
        }
        (Fact::Present(_), _) => return None,
        // With its key set out of sight, only the directory ties the key to that stack.
        _ if !is_the_directorys(wanted) => return None,
        (_, Fact::Present(())) => serves_it(),
        (Fact::Absent, _) | (_, Fact::Absent) => return None,
        (Fact::Unknown(_), Fact::Unknown(read)) => {
            Refusal::cannot_tell(&format!("whether the key {kid} still serves {other}"), read)
        }
    };
    Some(refusal.hint(format!(
        "give {} an --output-dir of its own, in place of {}. \
         If both stacks are meant to have one key, pass --share-key",
        wanted.stack.name,
        shell_word(&wanted.output)
    )))
}

fn is_the_directorys(wanted: &Wanted) -> bool {
    let inputs = &wanted.spec.inputs;
    matches!(wanted.key, SigningKey::Pair(_))
        || inputs.public_key_file.is_none() && !inputs.keys_from_cluster
}
