//! `rotate-signing-key`. Each step is recorded before it is taken, so a rerun resumes and never
//! asks for a second key.

use super::{Asked, Assumption, Decision, Facts, Next, Procedure, Tasks, Wait, keys, switch};
use crate::model::Message;
use crate::model::advice::RESTART_NODES;
use crate::model::cluster::SwitchBounds;
use crate::model::error::Error;
use crate::model::keys::KeyChange;
use crate::model::refusal::Refusal;
use crate::model::spec::{Rotation, State};
use crate::planner::Blueprint;
use crate::planner::resource::InCluster;
use crate::report::outcome::KeysView;

const MAKE: &str = "Have the operator make a new key";
const PUBLISH: &str = "Publish the new key";
const RESTART: &str = "Restart the nodes";
const RETIRE: &str = "Retire the old keys";

pub(super) const NEXT_KEY: &str = "The operator's next key";

pub struct Rotate {
    pub finishes: bool,
}

impl Procedure for Rotate {
    const STEPS: &'static [&'static str] = &[MAKE, PUBLISH, RESTART, RETIRE];

    fn tasks(&self) -> Tasks<Self> {
        let report = |_: &mut Self, facts: &Facts| keys::report(facts, KeysView::Hidden);
        let checked = Tasks::new().then(report).then(|_, facts| check(facts));
        if self.finishes {
            checked
                .step(RESTART)
                .then(|_, facts| find_the_rotation(facts))
                .then(|_, facts| record_which_key_signs(facts))
                .then(|_, facts| check_only_the_new_key_is_in_use(facts))
                .step(RETIRE)
                .then(|_, facts| retire_the_old_keys(facts))
                .then(report)
                .then(|_, facts| end(facts))
        } else {
            checked
                .step(MAKE)
                .then(|_, facts| begin(facts))
                .then(|_, facts| prove_keys_can_be_published(facts))
                .then(|_, facts| replace_the_next_key(facts, &rotation(facts)?.replaced_kid))
                .then(|_, facts| record_the_new_key(facts))
                .step(PUBLISH)
                .then(|_, facts| publish_the_new_key(facts))
                .then(report)
                .then(|_, facts| say_what_follows(facts))
        }
    }
}

fn check(facts: &Facts) -> Decision {
    let located = facts.stack()?.located();
    located.check_is_not_exported(
        "export it again with the old and the new key in --public-key-file, \
         and once nothing uses the old one, with the new key alone",
    )?;
    facts
        .cluster()
        .check_issuer(&facts.published()?.issuers()?)?;
    facts.cluster().check_is_not_hosted(
        "replace the key. Publish the new one first, with `credstrap keys add`",
    )?;
    if !facts.cluster().has_operator()? {
        let problem = "the cluster has no kube-apiserver operator, \
            which only OpenShift has, to make the new key";
        let hint = "publish a new key with `credstrap keys add`, have the API servers sign with it, \
            and retire the old one with `keys remove`";
        return Err(Refusal::Impossible.because(problem).hint(hint).into());
    }
    Ok(Next::pass())
}

/// The one that an earlier task has recorded.
fn rotation(facts: &Facts) -> Asked<Rotation> {
    let recorded = facts.inventory().state.rotation.clone();
    Ok(recorded.ok_or_else(|| Error::overtaken("the state file"))?)
}

fn record(facts: &Facts, rotation: Option<Rotation>) -> Decision {
    Ok(Next::record(State {
        rotation,
        ..facts.published()?.state()?
    }))
}

fn begin(facts: &Facts) -> Decision {
    let published = facts.published()?;
    if let Some(begun) = &facts.stack()?.state.rotation {
        // Another machine may have finished what this state began. Resuming that replaces no key.
        let is_over = published.retired()?.has_name(&begun.replaced_kid)
            && !published.keys().has_kid(&begun.replaced_kid);
        if !is_over {
            return record(facts, Some(begun.clone()));
        }
    }
    let signing = facts.cluster().signing_kid()?;
    let next_kid = facts.cluster().next_kid()?;
    let mut old_kids = published.keys().kids();
    // A next key that is not signing yet is a rotation begun by hand, or before state was lost.
    old_kids.retain(|kid| *kid == signing || Some(kid) != next_kid.as_ref());
    let rotation = Rotation {
        old_kids,
        replaced_kid: signing,
        new_kid: None,
        old_key_seen_at: None,
        new_key_seen_at: None,
    };
    let next = record(facts, Some(rotation))?;
    Ok(match next_kid {
        Some(_) => next,
        None => next.note(
            "The operator has no next key at the moment; the one that it makes will be the new key",
        ),
    })
}

/// Nothing in the cluster waits for keys.json, so a key that could not be published would lock
/// everyone out. Writing the set as it is tests the permission.
fn prove_keys_can_be_published(facts: &Facts) -> Decision {
    if facts.cluster().next_kid()? != Some(rotation(facts)?.replaced_kid) {
        return Ok(Next::pass());
    }
    let published = facts.published()?;
    published.keys().check_room()?;
    let rewrite = KeyChange {
        rewrites: true,
        ..KeyChange::default()
    };
    Ok(Next::write(published.blueprint(&rewrite, &facts.wanted)?))
}

/// Passes once the operator's next key is another than the one of this kid.
pub(super) fn replace_the_next_key(facts: &Facts, old_kid: &str) -> Decision {
    Ok(match facts.cluster().next_kid()? {
        None => Next::wait(Wait::titled(NEXT_KEY).until(Assumption::OperatorMadeAKey)),
        Some(kid) if kid == old_kid => {
            Next::write_and_ask_again(Blueprint::in_cluster([InCluster::NextKeyOtherThan(kid)]))
        }
        Some(_) => Next::pass(),
    })
}

fn record_the_new_key(facts: &Facts) -> Decision {
    let new_kid = facts.cluster().next_kid()?;
    record(
        facts,
        Some(Rotation {
            new_kid,
            ..rotation(facts)?
        }),
    )
}

fn publish_the_new_key(facts: &Facts) -> Decision {
    let next = facts
        .cluster()
        .next_key()?
        .ok_or_else(|| Error::overtaken("the operator's next key"))?;
    keys::add(facts, std::slice::from_ref(&next.public))
}

fn say_what_follows(facts: &Facts) -> Decision {
    let new_kid = rotation(facts)?.new_kid.unwrap_or_default();
    Ok(Next::pass()
        .note(format!(
            "The old keys and the new key {new_kid} are published. Now restart the nodes:"
        ))
        .print(RESTART_NODES)
        .advise("Then run this command again with --finish.")
        .finish_later())
}

/// Without state, the operator's key is the new one, and every other published key is old.
fn find_the_rotation(facts: &Facts) -> Decision {
    let published = facts.published()?.keys();
    let next_kid = facts.cluster().next_kid()?;
    let mut old_kids = published.kids();
    old_kids.retain(|kid| Some(kid) != next_kid.as_ref());
    let inferred = old_kids.first().cloned().map(|replaced_kid| Rotation {
        old_kids,
        replaced_kid,
        new_kid: next_kid.clone(),
        old_key_seen_at: None,
        new_key_seen_at: None,
    });
    let Some(rotation) = facts.stack()?.state.rotation.clone().or(inferred) else {
        return Ok(Next::done().note("No rotation is in progress, and no old key is published."));
    };
    if rotation.new_kid != next_kid || !next_kid.is_some_and(|kid| published.has_kid(&kid)) {
        let problem = Refusal::OutOfOrder.because("the cluster's next key is not published yet");
        return Err(problem
            .hint("run rotate-signing-key without --finish")
            .into());
    }
    record(facts, Some(rotation))
}

/// The old kid, if any fresh token still carries one.
fn old_signer(facts: &Facts, rotation: &Rotation) -> Asked<Option<String>> {
    let mut kids = facts.cluster().tokens()?.into_iter().map(|token| token.kid);
    Ok(kids.find(|kid| Some(kid) != rotation.new_kid.as_ref()))
}

fn servers_behind(facts: &Facts, rotation: &Rotation) -> Asked<Option<String>> {
    let active = facts
        .cluster()
        .active_key()?
        .filter(|active| Some(active.public.kid()) == rotation.new_kid);
    Ok(facts
        .cluster()
        .servers_older_than(active.and_then(|active| active.since))?)
}

/// These two times bound the switch, where no pod of an API server dates it.
fn record_which_key_signs(facts: &Facts) -> Decision {
    let mut rotation = rotation(facts)?;
    if old_signer(facts, &rotation)?.is_some() {
        rotation.old_key_seen_at = Some(facts.now);
        rotation.new_key_seen_at = None;
    } else if servers_behind(facts, &rotation)?.is_none() {
        rotation.new_key_seen_at.get_or_insert(facts.now);
    }
    record(facts, Some(rotation))
}

fn check_only_the_new_key_is_in_use(facts: &Facts) -> Decision {
    let rotation = rotation(facts)?;
    let new_kid = rotation.new_kid.as_deref().unwrap_or_default();
    let lag = match old_signer(facts, &rotation)? {
        Some(kid) => Some(format!(
            "the cluster still signs tokens with the old key {kid}, not with {new_kid}"
        )),
        None => servers_behind(facts, &rotation)?,
    };
    if let Some(lag) = lag {
        let hint = Message::new("run these, then the same command again:")
            .items(RESTART_NODES.lines().map(str::trim));
        return Ok(Next::your_turn(Refusal::OutOfOrder.because(lag).hint(hint)));
    }
    let bounds = SwitchBounds {
        not_before: rotation.old_key_seen_at,
        not_after: rotation.new_key_seen_at,
    };
    switch::check_tokens_are_renewed(
        facts,
        facts.cluster().switched_at(bounds)?.unwrap_or(facts.now),
    )?;
    Ok(Next::pass())
}

fn retire_the_old_keys(facts: &Facts) -> Decision {
    let published = facts.published()?.keys();
    let Rotation {
        mut old_kids,
        new_kid,
        ..
    } = rotation(facts)?;
    old_kids.retain(|kid| Some(kid) != new_kid.as_ref() && published.has_kid(kid));
    keys::remove(facts, &old_kids)
}

fn end(facts: &Facts) -> Decision {
    let new_kid = rotation(facts)?.new_kid.unwrap_or_default();
    let note = format!(
        "The rotation is complete: the cluster signs with {new_kid}, and the old keys are retired."
    );
    Ok(record(facts, None)?.note(note))
}
