//! What holds for every account that damage and earlier commands can lead to.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::cluster;
use super::world::{Event, World};
use crate::model::error::Error;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;
use serde_json::json;
use strum::VariantArray;

use super::command::Command;
use super::fixture::{self, Block, Fixture, Provider, Statement};
use super::hiding;
use crate::model::documents::DISCOVERY;
use crate::model::error::Result;
use crate::model::host::{Migration, Side};
use crate::model::inventory::{Fetched, Inventory};
use crate::model::login::{Claims, IssuerLinks, Login, Trial};
use crate::model::names::Issuer;
use crate::model::refusal::Refusal;
use crate::model::testing::{key, seeded};
use crate::planner::Plan;
use crate::planner::Played;
use crate::planner::Schedule;

const EXTRA_CASES: u32 = 50;
const CI: &str = "https://ci.example";

/// What people and cut-off runs do to a stack.
#[derive(Clone, Copy, Debug, strum::VariantArray)]
enum Damage {
    NoPolicy,
    NoBlock,
    FullBlock,
    PublicAcls,
    PolicyForOtherObjects,
    PolicyDemandsTls,
    NoDiscovery,
    NoKeySet,
    SecondKey,
    HalfRemovedKey,
    DisabledDistribution,
    NoDistribution,
    NoProvider,
    NoWebhookAudience,
    NoRole,
    ExtraAccount,
    TrustInCi,
}

impl Damage {
    fn apply(self, account: &mut Fixture) {
        let mut no_bucket = Default::default();
        let bucket = account.bucket.as_mut().unwrap_or(&mut no_bucket);
        let mut folders = bucket.folders.values_mut();
        let mut roles = account.roles.values_mut();
        match self {
            Self::NoPolicy => bucket.policy.clear(),
            Self::NoBlock => bucket.block = Block::None,
            Self::FullBlock => bucket.block = Block::All,
            Self::PublicAcls => folders.for_each(|folder| folder.public_acls = true),
            Self::PolicyForOtherObjects => bucket.policy.push(Statement {
                reader: "anyone".into(),
                objects: Some("logs/*".into()),
                ..Statement::default()
            }),
            Self::PolicyDemandsTls => {
                let condition = json!({"Bool": {"aws:SecureTransport": "true"}});
                bucket
                    .policy
                    .iter_mut()
                    .for_each(|statement| statement.condition = Some(condition.clone()));
            }
            Self::NoDiscovery => folders.take(1).for_each(|folder| folder.issuer = None),
            Self::NoKeySet => folders.take(1).for_each(|folder| folder.keys = None),
            Self::SecondKey => folders.for_each(|folder| folder.keys = Some(vec![0, 1])),
            Self::HalfRemovedKey => folders
                .next_back()
                .into_iter()
                .for_each(|folder| folder.retired = Some(vec![1])),
            Self::DisabledDistribution => account
                .distributions
                .iter_mut()
                .for_each(|it| it.disabled = true),
            Self::NoDistribution => account.distributions.clear(),
            Self::NoProvider => drop(account.providers.pop_first()),
            Self::NoWebhookAudience => account
                .providers
                .values_mut()
                .for_each(|it| it.audiences = Some(vec!["openshift".into()])),
            Self::NoRole => drop(account.roles.pop_last()),
            Self::ExtraAccount => {
                roles.for_each(|role| role.more_accounts = vec!["stranger".into()])
            }
            Self::TrustInCi => {
                roles
                    .next()
                    .into_iter()
                    .for_each(|role| role.trusts.push(CI.parse().unwrap()));
                account.providers.insert(
                    CI.parse().unwrap(),
                    Provider {
                        untagged: true,
                        ..Provider::default()
                    },
                );
            }
        }
    }
}

#[derive(Debug)]
struct Case {
    fixture: String,
    damage: Vec<Damage>,
    has_cluster: bool,
    earlier: Option<Command>,
    command: Command,
}

fn cases(commands: Vec<Command>) -> impl Strategy<Value = Case> {
    let readable = fixture::all()
        .into_iter()
        .filter(|(_, it)| it.unreadable.is_empty())
        .map(|(name, _)| name);
    let damage = prop::collection::vec(select(Damage::VARIANTS), 0..3);

    let parts = (
        select(Vec::from_iter(readable)),
        damage,
        any::<bool>(),
        prop::option::of(select(Command::VARIANTS)),
        select(commands),
    );
    parts.prop_map(|(fixture, damage, has_cluster, earlier, command)| {
        // Left to chance, these would hardly ever meet a world in which they have anything to do.
        let (fixture, earlier) = match command {
            Command::Convert => ("empty".into(), None),
            Command::FinishConversion => ("empty".into(), Some(Command::Convert)),
            Command::FinishRotation => (fixture, Some(Command::Rotate)),
            Command::RemoveWorkload => (fixture, Some(Command::AddWorkload)),
            Command::RemoveKey => (fixture, earlier.or(Some(Command::AddKey))),

            Command::Finish | Command::Abort => (fixture, earlier.or(Some(Command::MoveToPrivate))),
            Command::Revoke => (fixture, earlier.or(Some(Command::Revoke))),
            _ => (fixture, earlier),
        };
        let has_cluster = has_cluster
            || command.needs_a_cluster()
            || earlier.is_some_and(Command::needs_a_cluster);
        Case {
            fixture,
            damage,
            has_cluster,
            earlier,
            command,
        }
    })
}

/// Tries so many cases. Each command has to come through unrefused in one, so that no property can
/// pass on refusals alone, and gets further cases until it has. `property` says whether it did.
fn for_all(count: u32, property: impl Fn(&Case) -> Result<bool, TestCaseError>) {
    let unrefused = RefCell::new(BTreeSet::new());
    let try_cases = |count: u32, commands: Vec<Command>| {
        let mut runner = TestRunner::new(ProptestConfig {
            cases: count,
            ..seeded()
        });
        let is_extra = commands.len() == 1;
        let result = runner.run(&cases(commands), |case| {
            let is_needed = !is_extra || !unrefused.borrow().contains(&case.command);
            if is_needed && property(&case)? {
                unrefused.borrow_mut().insert(case.command);
            }
            Ok(())
        });
        result.unwrap_or_else(|failure| panic!("{failure}"));
    };
    try_cases(count, Command::VARIANTS.into());
    for command in Command::VARIANTS {
        try_cases(EXTRA_CASES, vec![*command]);
        assert!(
            unrefused.borrow().contains(command),
            "{command} is always refused"
        );
    }
}

impl Case {
    fn world(&self) -> World<'static> {
        let mut fixture = fixture::named(&self.fixture);
        self.damage
            .iter()
            .for_each(|damage| damage.apply(&mut fixture));
        let mut truth = fixture.truth();
        // Its keys are the same, so that someone else's statement admits a login that works.
        let discovery = json!({"issuer": CI, "jwks_uri": format!("{CI}/k")});
        let keys = json!({"keys": [key(0).public.jwk()]});
        for (path, body) in [(DISCOVERY, discovery), ("k", keys)] {
            truth.served.insert(
                format!("{CI}/{path}"),
                Fetched::Body(body.to_string().into()),
            );
        }
        let mut world = World::of(truth);
        if self.has_cluster {
            world = world.with_cluster();
        }
        if let Some(earlier) = self.earlier {
            let _ = earlier.run(&mut world);
            if matches!(earlier, Command::Rotate | Command::Revoke) && self.has_cluster {
                cluster::restart_servers(&mut world.truth.cluster, world.truth.time);
            }
        }
        world
    }

    /// Runs the command, and panics if any write of it, in any order, ends a login that it is not meant
    /// to. Returns the result, and the account afterwards.
    fn run_watched(&self, start: &World<'_>, denied: Option<&str>) -> (Result<()>, Inventory) {
        let is_guarded =
            |(claims, _): &(Claims, String)| !self.is_meant_to_end(claims, &start.truth);
        let guarded: Vec<_> = working_logins(&start.truth)
            .into_iter()
            .filter(is_guarded)
            .collect();
        let watcher = |plan: &Plan, seen: &Inventory, truth: &Inventory| {
            assert_keeps(&guarded, plan, seen, truth)
        };
        let denied = Vec::from_iter(denied.map(String::from));
        let mut world = World {
            has_cluster: self.has_cluster,
            denied,
            watcher: &watcher,
            ..World::of(start.truth.clone())
        };
        let result = self.command.run(&mut world);

        // Whichever issuer and key the cluster has now, its pods have to log in as they did.
        let ends_them = matches!(
            self.command,
            Command::Delete | Command::Revoke | Command::RemoveKey
        );
        if self.has_cluster && !ends_them && pods_log_in(start) {
            cluster::operate(&mut world.truth.cluster, world.truth.time);
            assert!(pods_log_in(&world), "the pods lose their login: {result:?}");
        }
        (result, world.truth)
    }

    fn is_meant_to_end(&self, claims: &Claims, before: &Inventory) -> bool {
        let located = before.located();
        let second = key(1).public.kid();
        let is_on = |side: fn(&Migration) -> &Side| {
            located
                .migration
                .as_ref()
                .is_some_and(|it| side(it).location.issuer.as_ref() == Some(&claims.issuer))
        };
        let first = key(0).public.kid();
        let retires_first = matches!(self.command, Command::Revoke | Command::FinishRotation)
            || located.key_history().retired_kids().contains(&first);
        let is_removed = self.command == Command::RemoveKey
            || located.key_history().retired_kids().contains(&second);
        match self.command {
            _ if is_removed && claims.kid == Some(second) => true,
            _ if retires_first && claims.kid == Some(first) => true,
            Command::Delete => true,
            Command::Finish => is_on(|migration| &migration.old),
            Command::Abort => is_on(|migration| &migration.new),
            _ => false,
        }
    }
}

/// Of each request's service account, through any issuer and with either key.
fn working_logins(account: &Inventory) -> Vec<(Claims, String)> {
    let mut logins = Vec::new();
    for issuer in account.providers.keys() {
        let links = IssuerLinks::of(account, issuer);
        for (namespace, index) in [("alpha", 0), ("alpha", 1), ("beta", 0)] {
            let subject = format!("system:serviceaccount:{namespace}:operator");
            let claims = Claims {
                issuer: Issuer::clone(issuer),
                subject,
                audience: "openshift".into(),
                kid: Some(key(index).public.kid()),
            };
            let role = fixture::role_name(namespace);
            if matches!(links.login(account, &claims, &role), Login::Works) {
                logins.push((claims, role));
            }
        }
    }
    logins
}

fn pods_log_in(world: &World<'_>) -> bool {
    let claims = world.claims("system:serviceaccount:alpha:operator", "openshift");
    matches!(world.sts(&claims, "prod-alpha-aws"), Trial::Accepted)
}

fn assert_keeps(logins: &[(Claims, String)], plan: &Plan, seen: &Inventory, truth: &Inventory) {
    for schedule in Schedule::ALL {
        let outage = schedule.play(
            plan,
            seen,
            &mut Played::new(truth.clone()),
            |now, step, edit| {
                for same_issuer in logins.chunk_by(|one, next| one.0.issuer == next.0.issuer) {
                    let links = IssuerLinks::of(now, &same_issuer[0].0.issuer);
                    let mut verdicts = same_issuer
                        .iter()
                        .map(|(claims, role)| links.login(now, claims, role));
                    if let Some(login) = verdicts.find(|login| !matches!(login, Login::Works)) {
                        return Err(format!(
                            "{schedule:?}: after {} on the {}: {login:?}",
                            edit.action(),
                            step.change.resource
                        ));
                    }
                }
                Ok(())
            },
        );
        assert_eq!(outage, Ok(()));
    }
}

fn issuers(account: &Inventory) -> Vec<Issuer> {
    account.located().issuers()
}

fn is_unknown(error: &Error) -> bool {
    error
        .problems()
        .iter()
        .any(|problem| problem.reason == Some(Refusal::Unknown))
}

#[test]
fn running_again_changes_nothing() {
    for_all(400, |case| {
        let mut world = case.world();
        if case.command.run(&mut world).is_err() {
            return Ok(false);
        }
        let again = case.command.run(&mut world);
        prop_assert!(
            again.is_ok() && world.changed().is_empty(),
            "{again:?} {:?}",
            world.changed()
        );
        Ok(true)
    });
}

#[test]
fn no_step_ends_a_working_login() {
    for_all(400, |case| {
        let (result, _) = case.run_watched(&case.world(), None);
        // With everything known, the planner has no need of its check's veto. These commands have
        // gates of their own, which refuse for the same reason.
        let has_gates = case.command.is_a_procedure()
            && !matches!(
                case.command,
                Command::AddKey | Command::Revoke | Command::Recover
            );
        let is_vetoed = result
            .as_ref()
            .is_err_and(|error| error.reason == Some(Refusal::EndsLogin));
        prop_assert!(has_gates || !is_vetoed, "{result:?}");
        Ok(result.is_ok())
    });
}

#[test]
fn a_preview_has_the_changes_and_the_refusal_of_the_run() {
    for_all(400, |case| {
        if !case.command.is_a_procedure() {
            return Ok(true);
        }
        let mut world = case.world();
        world.is_dry_run = true;
        let preview = case.command.run(&mut world);
        let foreseen = world.changed();
        let assumes = world
            .events
            .iter()
            .any(|event| matches!(event, Event::Wait(_)));
        world.is_dry_run = false;
        let real = case.command.run(&mut world);
        let reason = |result: &Result<()>| {
            result
                .as_ref()
                .err()
                .map(|error| (error.kind, error.reason))
        };
        if real.is_ok() || !assumes {
            prop_assert_eq!(reason(&preview), reason(&real), "{:?} {:?}", preview, real);
            prop_assert_eq!(foreseen, world.changed());
        }
        Ok(real.is_ok())
    });
}

#[test]
fn with_any_one_fact_unknown_a_run_is_safe_or_refused() {
    for_all(70, |case| {
        let start = case.world();
        let (result, clean) = case.run_watched(&start, None);
        let of_cluster = cluster::FACTS
            .iter()
            .filter(|_| case.has_cluster && case.command.is_a_procedure());
        for fact in hiding::facts(&start.truth)
            .into_iter()
            .chain(of_cluster.map(ToString::to_string))
        {
            println!("hiding: {fact}");
            match case.run_watched(&start, Some(&fact)) {
                _ if result.is_err() => {}
                // Damage that a run cannot see is left, and its real login then shows that.
                (Err(error), _)
                    if !case.damage.is_empty() && error.message.starts_with("a login to") => {}
                (Err(error), _) => prop_assert!(is_unknown(&error), "{fact}: {error}"),
                (Ok(()), _) if case.command == Command::Delete => {}
                (Ok(()), truth) => {
                    prop_assert_eq!(issuers(&truth), issuers(&clean), "{}", fact);
                    let expected = working_logins(&clean);
                    prop_assert!(
                        working_logins(&truth)
                            .iter()
                            .all(|login| expected.contains(login)),
                        "{fact}"
                    );
                }
            }
        }
        Ok(result.is_ok())
    });
}
