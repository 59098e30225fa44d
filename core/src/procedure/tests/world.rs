//! Runs a procedure as the binary's loop does, with an account and a cluster in memory for I/O.

use super::{cluster, fixture, hiding};
use crate::model::Fact;
use crate::model::change::Change;
use crate::model::cluster::{RoleUse, Unanswered};
use crate::model::error::{Error, Result};
use crate::model::host::testing::ACCOUNT;
use crate::model::inventory::{Inventory, LoginFacts};
use crate::model::keys::local;
use crate::model::keys::local::SigningKey;
use crate::model::login::{Attempt, Claims, IssuerLinks, Login, LoginTry, TokenSource, Trial};
use crate::model::names::{Issuer, Platform};
use crate::model::testing::key;
use crate::planner::resource::{Resource, Resources};
use crate::planner::{self, Blueprint, Plan, Played, Schedule, Wanted, resolve};
use crate::procedure::{Cursor, Effect, Facts, Notice, Procedure, Topic};

/// Sees each plan, with the inventory that it was made from and the account as it really is.
pub type Watcher<'a> = &'a dyn Fn(&Plan, &Inventory, &Inventory);

pub struct World<'a> {
    /// With every fact known, the cluster's too.
    pub truth: Inventory,
    pub has_cluster: bool,
    pub is_dry_run: bool,
    pub local_key: SigningKey,
    /// An organisation's policy lets only these issuers in.
    pub trusted_issuers: Option<Vec<Issuer>>,
    /// One API server follows a change, and another never does.
    pub rollout_stalls: bool,
    /// Names from [`hiding::facts`] and [`cluster::FACTS`].
    pub denied: Vec<String>,
    pub watcher: Watcher<'a>,
    /// What the latest run did, in its order.
    pub events: Vec<Event>,
}

pub enum Event {
    Step(String),
    Write { line: String, change: Change },
    Wait(String),
    WouldChange(Change),
    Warning(String),
}

impl World<'_> {
    pub fn of(truth: Inventory) -> Self {
        Self {
            truth,
            has_cluster: false,
            is_dry_run: false,
            local_key: SigningKey::Pair(key(0)),
            trusted_issuers: None,
            rollout_stalls: false,
            denied: Vec::new(),
            watcher: &|_, _, _| (),
            events: Vec::new(),
        }
    }

    /// Gives it a cluster that uses the issuer in service, or that has static keys if there is none.
    pub fn with_cluster(mut self) -> Self {
        let located = self.truth.located();
        let issuer = located
            .migration
            .as_ref()
            .map_or(located.issuer(), |it| it.old.location.issuer.clone());
        *self.truth.cluster = cluster::running(issuer.as_ref());
        Self {
            has_cluster: true,
            ..self
        }
    }

    pub fn run(&mut self, mut wanted: Wanted, procedure: impl Procedure) -> Result<()> {
        wanted.switches.is_dry_run = self.is_dry_run;
        let mut facts = Facts::new(
            wanted,
            self.has_cluster.then(|| self.truth.cluster.unread()),
            self.truth.time,
        );
        let mut cursor = Cursor::new(procedure);
        for _ in 0..2000 {
            facts.now = self.truth.time;
            let effect = cursor.next(&mut facts);
            cursor
                .take_notices()
                .into_iter()
                .for_each(|notice| self.hear(notice));
            let result = match effect {
                Effect::End(result) => return result,
                Effect::Read(topic) => match self.read(topic, &mut facts) {
                    Ok(()) => continue,
                    failed => failed,
                },
                Effect::Pause(title) => {
                    self.pause(title);
                    continue;
                }
                Effect::Execute(plan) => self.execute(&plan, facts.inventory()),
                Effect::Converge => self.converge(&facts.wanted),
                Effect::Record(state) if !self.is_dry_run => {
                    self.truth.state = *state;
                    Ok(())
                }
                Effect::Record(_) | Effect::Confirm(_) => Ok(()),
            };
            cursor.performed(result, &mut facts);
        }
        panic!("the procedure does not end");
    }

    pub fn converge(&mut self, wanted: &Wanted) -> Result<()> {
        self.write(wanted, |seen| {
            Ok(resolve(wanted, seen).blueprint(wanted, seen))
        })
    }

    pub fn write(
        &mut self,
        wanted: &Wanted,
        blueprint: impl Fn(&Inventory) -> Result<Blueprint>,
    ) -> Result<()> {
        let mut seen = self.look(wanted)?;
        let blueprint = blueprint(&seen)?;
        self.complete(&mut seen, &blueprint.resources);
        let plan = planner::plan(blueprint, &seen)?;
        self.execute(&plan, &seen)
    }

    fn look(&self, wanted: &Wanted) -> Result<Inventory> {
        let in_aws = self
            .denied
            .iter()
            .filter(|fact| !cluster::FACTS.contains(&fact.as_str()));
        let mut seen = in_aws.fold(self.truth.clone(), |so_far, fact| {
            hiding::hidden(&so_far, fact)
        });
        *seen.cluster = self.truth.cluster.unread();
        seen.hints.target = wanted.is_migrating().then(Default::default);
        seen.hints.lost = wanted
            .recovery
            .as_ref()
            .and_then(|recovery| recovery.lost.clone());
        if let Some(lost) = seen.lost_issuer().cloned() {
            seen.put_provider(lost.clone(), seen.provider(&lost).clone());
        }
        let problem = seen.located().problem;
        problem.map_or(Ok(seen), Err)
    }

    /// The output directory holds only what earlier runs wrote.
    fn complete(&self, seen: &mut Inventory, resources: &Resources) {
        for listed in &resources.0 {
            let paths = match &listed.resource {
                Resource::TextFile(file) => vec![file.path.clone()],
                Resource::RetiredRecord(record) => vec![record.path.clone()],
                Resource::KeyFiles(files) => local::files_for(Platform::OpenShift)
                    .iter()
                    .map(|name| files.output.join(name))
                    .collect(),
                Resource::Cutoff(cutoff) => {
                    // A role that exists has a list of policies, if only an empty one.
                    let others = &mut seen.policies_mut(cutoff.role.name()).others;
                    if others.is_absent() {
                        *others = Fact::Present(Default::default());
                    }
                    continue;
                }
                Resource::InCluster(object) => {
                    if let Err(Unanswered::Unread(reading)) = object.diff_with(&seen.cluster) {
                        cluster::read(
                            &self.truth.cluster,
                            &reading,
                            self.denied_in_cluster(),
                            &mut seen.cluster,
                        );
                    }
                    continue;
                }
                _ => continue,
            };
            for path in paths {
                seen.files.entry(path).or_insert(Fact::Absent);
            }
        }
    }

    fn denied_in_cluster(&self) -> Option<&str> {
        self.denied
            .iter()
            .map(String::as_str)
            .find(|fact| cluster::FACTS.contains(fact))
    }

    fn read(&self, topic: Topic, facts: &mut Facts) -> Result<()> {
        let mut seen = facts.as_read().clone();
        match &topic {
            Topic::Stack => {
                // A preview's store keeps what was recorded in memory.
                let rotation = seen.state.rotation;
                seen = self.look(&facts.wanted)?;
                seen.state.rotation = seen.state.rotation.or(rotation.filter(|_| self.is_dry_run));
            }
            Topic::Resources(resources) => self.complete(&mut seen, resources),
            Topic::Cluster(reading) => cluster::read(
                &self.truth.cluster,
                reading,
                self.denied_in_cluster(),
                &mut seen.cluster,
            ),
            Topic::Trials(_, tries) => {
                facts.learn_trials(tries.iter().map(|tried| self.trial(tried)).collect())
            }
            Topic::Logins(role_uses) => facts.learn_logins(self.logins(role_uses)),
            Topic::AccountOfKey(_) => seen.account_of_key = Fact::Present(ACCOUNT.into()),
            Topic::TrustingRoles
            | Topic::EscrowedKey
            | Topic::OtherObjects
            | Topic::Provider(_)
            | Topic::IssuerOfCluster(_) => {}
        }
        facts.learn(&topic, seen);
        Ok(())
    }

    /// The claims of a fresh token from the cluster.
    pub fn claims(&self, subject: &str, audience: &str) -> Claims {
        let token = cluster::token(&self.truth.cluster);
        let issuer: Issuer = token.issuer.parse().unwrap();
        Claims {
            issuer,
            subject: subject.into(),
            audience: audience.into(),
            kid: Some(token.kid),
        }
    }

    fn trial(&self, tried: &LoginTry) -> Fact<Trial> {
        let claims = match &tried.token {
            TokenSource::Cluster {
                subject,
                audience,
                issuer,
            } => {
                let claims = self.claims(subject, audience);
                if issuer.as_ref().is_some_and(|it| *it != claims.issuer) {
                    return Fact::Absent;
                }
                claims
            }
            TokenSource::Signed(_, claims) | TokenSource::Unsigned(claims) => claims.clone(),
            TokenSource::ClusterIfItSigns(claims)
                if self.claims(&claims.subject, &claims.audience) == *claims =>
            {
                claims.clone()
            }
            TokenSource::ClusterIfItSigns(_) | TokenSource::Given(_) => return Fact::Absent,
        };
        Fact::Present(self.sts(&claims, tried.role.name()))
    }

    pub fn sts(&self, claims: &Claims, role: &str) -> Trial {
        let links = IssuerLinks::of(&self.truth, &claims.issuer);
        let by_the_role = matches!(
            links.validate(&claims.audience, claims.kid.as_deref()),
            Login::Works
        );
        let code = if by_the_role {
            "AccessDenied"
        } else {
            "InvalidIdentityToken"
        };
        match links.login(&self.truth, claims, role) {
            Login::Works
                if self
                    .trusted_issuers
                    .as_ref()
                    .is_none_or(|all| all.contains(&claims.issuer)) =>
            {
                Trial::Accepted
            }
            _ => Trial::Refused {
                by_the_role,
                code: code.into(),
                text: code.into(),
            },
        }
    }

    pub fn logins(&self, role_uses: &[RoleUse]) -> LoginFacts {
        let mut facts = LoginFacts {
            accounts: [(ACCOUNT.into(), self.truth.clone())].into(),
            ..LoginFacts::default()
        };
        for key in role_uses.iter().filter_map(RoleUse::attempt) {
            let claims = self.claims(
                &key.account.subject(),
                key.audience.as_deref().unwrap_or_default(),
            );
            let trial = self.sts(&claims, key.role.name());
            facts.attempts.insert(
                key,
                Attempt {
                    claims: Fact::Present(claims),
                    trial,
                    denied_actions: Fact::Absent,
                },
            );
        }
        facts
    }

    fn execute(&mut self, plan: &Plan, seen: &Inventory) -> Result<()> {
        assert!(!self.is_dry_run, "a preview writes");
        (self.watcher)(plan, seen, &self.truth);
        let mut played = Played::new(self.truth.clone());
        Schedule::ALL[0].play(plan, seen, &mut played, |_, step, edit| {
            let line = format!("{}: {}", step.change.resource, edit.action());
            self.events.push(Event::Write {
                line: line.trim_end_matches(": ").into(),
                change: step.change.clone(),
            });
            Result::<()>::Ok(())
        })?;
        self.truth = played.inventory;
        self.truth.time += 1;
        fixture::relist(&mut self.truth);
        Error::all(plan.leftovers.clone().unwrap_or_default())
    }

    fn pause(&mut self, title: &str) {
        if !matches!(self.events.last(), Some(Event::Wait(last)) if last == title) {
            self.events.push(Event::Wait(title.into()));
        }
        self.truth.time += 10;
        if self.has_cluster {
            cluster::operate(&mut self.truth.cluster, self.truth.time);
        }
        if self.rollout_stalls
            && let Fact::Present(rollout) = &mut self.truth.cluster.rollout
        {
            rollout.issuers_by_node.insert("stuck".into(), vec![None]);
        }
    }

    fn hear(&mut self, notice: Notice) {
        match notice {
            Notice::Step {
                number,
                count,
                title,
            } => self
                .events
                .push(Event::Step(format!("step {number} of {count}: {title}"))),
            Notice::WouldChange(changes) => self.events.extend(
                changes
                    .into_iter()
                    .filter(Change::writes)
                    .map(Event::WouldChange),
            ),
            Notice::WouldWait(title) => self.events.push(Event::Wait(title)),
            Notice::Warning(warning) => self.events.push(Event::Warning(warning.to_string())),
            _ => {}
        }
    }

    /// The titles of the resources that the latest run changed, or would.
    pub fn changed(&self) -> std::collections::BTreeSet<String> {
        let title = |event: &Event| match event {
            Event::Write { change, .. } | Event::WouldChange(change) => {
                change.writes().then(|| change.title())
            }
            _ => None,
        };
        self.events.iter().filter_map(title).collect()
    }
}
