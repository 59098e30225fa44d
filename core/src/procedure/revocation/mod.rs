//! `keys revoke`: making a leaked key useless, in the order that leaves a thief nothing.
//!
//! A failure stops only the steps that depend on it. The run does the others, and lists the rest.

mod cluster;
mod removal;
mod sessions;

use std::time::Duration;

use super::switch::ROLLOUT;
use super::tasks::OnFailure;
use super::{Decision, Facts, Next, Procedure, Tasks};
use crate::model::keys::{Milestone, PrivateKey, PublicKey, Timeline};

use crate::model::time;
use crate::planner::revocation;
use crate::report::keys::{KeyEntry, StepEntry};
use crate::report::outcome::Report;

const REMOVE: &str = "Take the key down";
const REPLACE: &str = "Publish the cluster's new key";
const FORGET: &str = "Wait for STS to forget the key";
const CUT_OFF: &str = "Cut off the sessions";
const SHUT: &str = "Have the cluster refuse the key";
const CUT_OFF_AGAIN: &str = "Cut off the sessions again";

/// Without the mark, a rerun only repeats some work.
const MARKING: OnFailure = OnFailure::Warn("the progress is not marked in AWS");

pub struct RevocationArgs {
    pub kid: String,
    /// The names of other people's roles whose sessions are to be cut off too.
    pub included_roles: Vec<String>,
    /// The longest wait for STS.
    pub wait: Duration,
    pub is_confirmed: bool,
    /// The user vouches that the kid is right, although nothing at hand knows it.
    pub is_unpublished: bool,
    /// The user vouches that no pod needs an API token that the key has signed.
    pub old_tokens_expired: bool,
}

pub struct Revoke {
    args: RevocationArgs,
    timeline: Timeline,
    /// Every name that the key goes by: its kid, and its fingerprint if that is known.
    names: Vec<String>,
    /// The key itself, if the output directory or the escrow has it. It signs the probes.
    private_key: Option<PrivateKey>,
    /// The cluster answers, and is this stack's.
    has_cluster: bool,
    was_published: bool,
    /// The key is known to be published no more.
    is_down: bool,
    destroys_the_escrow: bool,
    publishes_a_key: bool,
    probes: Option<sessions::Probes>,
    /// Unix time. No session from before it may work.
    cutoff: Option<i64>,
    is_cut_off: bool,
    published: Option<Vec<KeyEntry>>,
    /// The mark that this run has last written.
    marked: Option<String>,
}

impl Procedure for Revoke {
    const STEPS: &'static [&'static str] = &[REMOVE, REPLACE, FORGET, CUT_OFF, SHUT, CUT_OFF_AGAIN];

    fn tasks(&self) -> Tasks<Self> {
        Tasks::new()
            .step(REMOVE)
            .then(Self::identify_the_key)
            .then(Self::ask_first)
            .with(MARKING, Self::mark)
            .attempt(Self::take_the_key_down)
            .then(Self::check_it_is_down)
            .with(MARKING, Self::mark)
            .attempt(Self::destroy_the_escrow)
            .then(Self::tell_of_the_escrow)
            .step(REPLACE)
            .attempt(Self::replace_the_next_key)
            .attempt(Self::publish_the_new_key)
            .then(Self::note_the_new_key)
            .with(MARKING, Self::mark)
            .step(FORGET)
            .then(Self::check_it_is_served_no_more)
            .then(Self::await_forgetting)
            .with(MARKING, Self::mark)
            .step(CUT_OFF)
            .attempt(Self::cut_off)
            .attempt(|it, facts| it.note_the_cutoff(facts, Milestone::SessionsCutOff))
            .attempt(Self::list_other_peoples_roles)
            .with(MARKING, Self::mark)
            .step(SHUT)
            .then(Self::check_the_cluster_can_let_go)
            .with(MARKING, Self::mark)
            .then(Self::check_no_pod_needs_the_key)
            .then(Self::remove_from_the_api_servers)
            .with(OnFailure::KeepWaiting(ROLLOUT), Self::await_the_rollout)
            .then(Self::note_the_clusters_refusal)
            .with(MARKING, Self::mark)
            .step(CUT_OFF_AGAIN)
            .attempt(Self::cut_off)
            .attempt(|it, facts| it.note_the_cutoff(facts, Milestone::SessionsCutOffAgain))
            .attempt(Self::list_other_peoples_roles)
            .with(MARKING, Self::mark)
            .then(Self::say_what_follows)
    }
}

impl Revoke {
    pub fn new(args: RevocationArgs) -> Self {
        Self {
            timeline: Timeline::new(&args.kid),
            names: vec![args.kid.clone()],
            args,
            private_key: None,
            has_cluster: false,
            was_published: false,
            is_down: false,
            destroys_the_escrow: false,
            publishes_a_key: false,
            probes: None,
            cutoff: None,
            is_cut_off: false,
            published: None,
            marked: None,
        }
    }

    fn is_the_leaked(&self, key: &PublicKey) -> bool {
        self.names.contains(&key.kid()) || self.names.contains(&key.fingerprint())
    }

    /// Returns the Unix time at which the milestone was first reached.
    fn reach_once(&mut self, milestone: Milestone, facts: &Facts) -> i64 {
        *self.timeline.times.entry(milestone).or_insert(facts.now)
    }

    /// Writes the progress to the providers, so that any machine can go on, and into the result.
    fn mark(&mut self, facts: &Facts) -> Decision {
        let entry = |(milestone, time): (&Milestone, &i64)| StepEntry {
            step: milestone.to_string(),
            time: time::rfc3339(*time),
        };
        let steps = self.timeline.times.iter().map(entry).collect();
        let report = Report::Revocation {
            keys: self.published.clone(),
            steps,
        };
        // Only the providers' names and tags matter here, so an earlier look will do.
        let next = match self.marked.as_ref() == Some(&self.timeline.as_mark()) {
            true => Next::pass(),
            false => Next::write(revocation::marks(facts.inventory(), &self.timeline)),
        };
        self.marked = Some(self.timeline.as_mark());
        Ok(next.report(report))
    }
}
