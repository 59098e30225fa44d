//! Waiting until STS has forgotten a key, and then cutting off the sessions that it may have begun.
//! Nobody has published for how long STS caches a key.

use super::Revoke;
use crate::model::Fact;
use crate::model::error::{Error, Kind};
use crate::model::inventory::Inventory;
use crate::model::keys::Milestone;
use crate::model::login::{Claims, Expectation, LoginTry, TokenSource, Trial};
use crate::model::names::RoleArn;
use crate::model::time;
use crate::planner::keys::Published;
use crate::planner::{self, revocation};
use crate::procedure::{Asked, Decision, Facts, Next, Topic, Wait};

const TITLE: &str = "Waiting for STS to forget the key";

/// The logins that show whether STS still knows the key.
pub(super) struct Probes {
    tries: Vec<LoginTry>,
    /// The same logins with a key that is still published, if one is. STS refuses the leaked key also
    /// while it cannot fetch the key set, so its refusal counts only if it finds this key meanwhile.
    controls: Vec<LoginTry>,
    /// No account of the stack was out of sight, so none lacks its probe.
    are_complete: bool,
    has_a_provider: bool,
}

enum StsAnswer {
    RefusesTheKey,
    MayAcceptIt,
    /// It refuses a published key too.
    ReadsNoKeys,
    /// Nothing at hand signs with the key.
    NotAsked,
}

impl Revoke {
    pub(super) fn await_forgetting(&mut self, facts: &Facts) -> Decision {
        if !self.is_down {
            // No wait helps while the key may be published. A rerun cuts off the later sessions.
            self.cutoff = Some(facts.now);
            return Ok(Next::pass());
        }
        if self.probes.is_none() {
            self.probes = Some(self.probes_of(facts, facts.stack_with(Topic::TrustingRoles)?));
        }
        let Some(probes) = &self.probes else {
            return Ok(Next::pass());
        };
        // Without a provider, no key logs in.
        let answer = if probes.has_a_provider {
            ask_sts(facts, probes)?
        } else {
            StsAnswer::RefusesTheKey
        };
        let are_complete = probes.are_complete;
        self.cutoff = Some(facts.now);
        match (answer, self.timeline.time_of(Milestone::StsRefusesKey)) {
            (
                StsAnswer::RefusesTheKey | StsAnswer::ReadsNoKeys | StsAnswer::NotAsked,
                Some(proved_earlier),
            ) => self.cutoff = Some(proved_earlier),
            (StsAnswer::RefusesTheKey, None) if are_complete => {
                self.cutoff = Some(self.reach_once(Milestone::StsRefusesKey, facts))
            }
            (StsAnswer::RefusesTheKey, None) => {}
            (StsAnswer::NotAsked, None) => return Ok(self.wait_unproved(facts)),
            (StsAnswer::MayAcceptIt, Some(proved_earlier)) if facts.has_pretended() => {
                self.cutoff = Some(proved_earlier)
            }
            (StsAnswer::MayAcceptIt, _) => {
                return Ok(self.wait_for_a_refusal(facts, "STS does not refuse the key yet"));
            }
            (StsAnswer::ReadsNoKeys, None) => {
                return Ok(self.wait_for_a_refusal(
                    facts,
                    "STS cannot fetch the key set, and may still have an old one",
                ));
            }
        }
        Ok(Next::pass())
    }

    fn probes_of(&self, facts: &Facts, inventory: &Inventory) -> Probes {
        let mut tries = Vec::new();
        let mut controls = Vec::new();
        for (role, claims) in revocation::probes(inventory) {
            let leaked = Claims {
                kid: Some(self.args.kid.clone()),
                ..claims.clone()
            };
            let token = match &self.private_key {
                Some(key) => TokenSource::Signed(key.clone(), leaked),
                None if self.has_cluster => TokenSource::ClusterIfItSigns(leaked),
                None => continue,
            };
            controls.extend(control_for(facts, &role, &claims));
            tries.push(LoginTry {
                role,
                token,
                expects: Expectation::Refusal,
            });
        }
        let issuers = inventory.located().issuers();
        let has_one = |account: &Inventory| {
            issuers
                .iter()
                .any(|issuer| !account.provider(issuer).is_absent())
        };
        let are_complete = inventory.unentered().next().is_none();
        Probes {
            tries,
            controls,
            are_complete,
            has_a_provider: !are_complete || inventory.in_each_account().any(has_one),
        }
    }

    fn wait_for_a_refusal(&mut self, facts: &Facts, reason: &str) -> Next {
        self.timeline.times.remove(&Milestone::StsRefusesKey);
        let longest = self.args.wait.as_secs().cast_signed();
        if facts.waited < longest {
            let deadline = time::rfc3339(facts.now - facts.waited + longest);
            return Next::wait(
                Wait::titled(TITLE).saying(format!("{TITLE}, until {deadline} at most")),
            );
        }
        self.timeline.times.remove(&Milestone::WaitedUnproved);
        let problem = Error::new(
            Kind::Check,
            format!("{reason}, so new sessions may still begin"),
        );
        Next::pass().leaving([problem
            .hint("run the same command again, which waits once more and cuts those off too")])
    }

    /// The wait counts from the key's removal, so a rerun does not begin it again.
    fn wait_unproved(&mut self, facts: &Facts) -> Next {
        let end =
            self.reach_once(Milestone::KeyRemoved, facts) + self.args.wait.as_secs().cast_signed();
        let warning = format!(
            "it is unproved that STS has forgotten the key, since nothing at hand signs with it. \
             Sessions are cut off {} after its removal, at {} (--wait)",
            humantime::format_duration(self.args.wait),
            time::rfc3339(end)
        );
        if facts.now < end {
            return Next::wait(Wait::titled(TITLE)).warn(warning);
        }
        let waited = self
            .timeline
            .time_of(Milestone::WaitedUnproved)
            .filter(|waited| *waited >= end)
            .unwrap_or(facts.now);
        self.timeline
            .times
            .insert(Milestone::WaitedUnproved, waited);
        self.cutoff = Some(waited);
        Next::pass().warn(warning)
    }

    /// The Unix time before which no session may work. The last cut-off also covers the sessions that
    /// a cached key set can still begin. An earlier one does not, so that pods get back to work.
    fn sessions_end(&self) -> Option<i64> {
        let is_last = !self.timeline.involves_cluster
            || self
                .timeline
                .time_of(Milestone::ClusterRefusesKey)
                .is_some();
        let cached_until = self.timeline.cached_until().filter(|_| is_last);
        Some(self.cutoff?).max(cached_until)
    }

    /// Denies everything to the older sessions of the stack's roles, and of the included ones.
    pub(super) fn cut_off(&mut self, facts: &Facts) -> Decision {
        let Some(until) = self.sessions_end() else {
            return Ok(Next::pass());
        };
        let inventory = facts.stack_with(Topic::TrustingRoles)?;
        Ok(Next::write(
            revocation::cutoffs(inventory, until, &self.args.included_roles).ours,
        ))
    }

    pub(super) fn note_the_cutoff(&mut self, facts: &Facts, milestone: Milestone) -> Decision {
        let is_news = self.cutoff.is_some() && self.timeline.time_of(milestone) < self.cutoff;
        if facts.last_write_failed || !is_news {
            return Ok(Next::pass());
        }
        self.timeline.times.insert(milestone, facts.now);
        if std::mem::replace(&mut self.is_cut_off, true) {
            return Ok(Next::pass());
        }
        let when = match self.sessions_end().filter(|end| *end > facts.now) {
            Some(end) => format!(
                "So are those that begin while STS may keep the old key set. After {}",
                time::rfc3339(end + 60)
            ),
            None => "In a minute".into(),
        };
        Ok(Next::pass().advise(format!(
            "Sessions are cut off. {when}, restart the pods that use AWS: \
     an SDK keeps a denied session until it expires."
        )))
    }

    pub(super) fn list_other_peoples_roles(&mut self, facts: &Facts) -> Decision {
        let Some(until) = self.sessions_end() else {
            return Ok(Next::pass());
        };
        let inventory = facts.stack_with(Topic::TrustingRoles)?;
        let others = revocation::cutoffs(inventory, until, &self.args.included_roles).others;
        let inventory = facts.with(Topic::Resources(others.clone()))?;
        let steps = planner::compare(others, inventory);
        Ok(Next::pass().leaving(
            steps
                .iter()
                .filter_map(|step| revocation::left_to_others(step, inventory)),
        ))
    }
}

/// A login with a key that is still published: a real one if its private half is at hand.
fn control_for(facts: &Facts, role: &RoleArn, claims: &Claims) -> Option<LoginTry> {
    let published = Published::of(&facts.wanted, facts.inventory()).ok()?.keys();
    let at_hand = facts
        .wanted
        .local_key
        .private()
        .filter(|key| published.has_kid(&key.public.kid()));
    let token = match at_hand {
        Some(key) => TokenSource::Signed(key.clone(), claims.clone()),
        None => TokenSource::Unsigned(Claims {
            kid: Some(published.kids().pop()?),
            ..claims.clone()
        }),
    };
    Some(LoginTry {
        role: role.clone(),
        token,
        expects: Expectation::AnyAnswer,
    })
}

fn ask_sts(facts: &Facts, probes: &Probes) -> Asked<StsAnswer> {
    if probes.tries.is_empty() {
        return Ok(StsAnswer::NotAsked);
    }
    let Some(all) = facts.trials("", &[&probes.tries[..], &probes.controls].concat())? else {
        return Ok(StsAnswer::MayAcceptIt);
    };
    let (trials, controls) = all.split_at(probes.tries.len());
    Ok(
        if trials
            .iter()
            .any(|trial| trial.shows(|it| !it.refuses_the_token()))
        {
            StsAnswer::MayAcceptIt
        } else if !trials.iter().all(Fact::is_present) {
            StsAnswer::NotAsked
        } else if !controls
            .iter()
            .all(|control| control.shows(Trial::has_found_the_key))
        {
            StsAnswer::ReadsNoKeys
        } else {
            StsAnswer::RefusesTheKey
        },
    )
}
