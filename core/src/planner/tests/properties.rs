//! What holds for every account that damage and earlier commands can lead to.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use strum::VariantArray;

use super::command::Command;
use super::fixture::{self, Block, Fixture, Provider, Statement};
use super::hiding;
use crate::model::documents::DISCOVERY;
use crate::model::error::Result;
use crate::model::host::{Migration, Side};
use crate::model::inventory::{Fetched, Inventory};
use crate::model::json::many;
use crate::model::login::{Claims, IssuerLinks, Login};
use crate::model::names::Issuer;
use crate::model::refusal::Refusal;
use crate::model::testing::{key, seeded};
use crate::planner::Plan;
use crate::planner::play::Played;
use crate::planner::schedule::Schedule;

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
    earlier: Option<Command>,
    command: Command,
}

fn cases() -> impl Strategy<Value = Case> {
    let readable = fixture::all()
        .into_iter()
        .filter(|(_, it)| it.unreadable.is_empty())
        .map(|(name, _)| name);
    let (damage, command) = (
        prop::collection::vec(select(Damage::VARIANTS), 0..4),
        select(Command::VARIANTS),
    );
    (
        select(Vec::from_iter(readable)),
        damage,
        prop::option::of(command.clone()),
        command,
    )
        .prop_map(|(fixture, damage, earlier, command)| Case {
            fixture,
            damage,
            earlier,
            command,
        })
}

impl Case {
    fn account(&self) -> Inventory {
        let mut fixture = fixture::named(&self.fixture);
        self.damage
            .iter()
            .for_each(|damage| damage.apply(&mut fixture));
        let mut truth = fixture.truth();
        // Its keys are the same, so that someone else's statement admits a login that works.
        let (discovery, keys) = (
            json!({"issuer": CI, "jwks_uri": format!("{CI}/k")}),
            json!({"keys": [key(0).public.jwk()]}),
        );
        for (path, body) in [(DISCOVERY, discovery), ("k", keys)] {
            truth.served.insert(
                format!("{CI}/{path}"),
                Fetched::Body(body.to_string().into()),
            );
        }
        if let Some(earlier) = self.earlier {
            let _ = earlier.run(&mut truth, &Inventory::clone, &mut |_, _, _| ());
        }
        truth
    }

    /// Runs the command, and panics if any write of it, in any order, ends a login that it is not
    /// meant to.
    fn run_watched(
        &self,
        truth: &mut Inventory,
        see: &dyn Fn(&Inventory) -> Inventory,
    ) -> Result<()> {
        let guarded: Vec<_> = working_logins(truth)
            .into_iter()
            .filter(|(claims, _)| !self.is_meant_to_end(claims, truth))
            .collect();
        self.command.run(truth, see, &mut |plan, seen, truth| {
            assert_keeps(&guarded, plan, seen, truth)
        })
    }

    fn is_meant_to_end(&self, claims: &Claims, before: &Inventory) -> bool {
        let (located, second) = (before.located(), key(1).public.kid());
        let is_on = |side: fn(&Migration) -> &Side| {
            located
                .migration
                .as_ref()
                .is_some_and(|it| side(it).location.issuer.as_ref() == Some(&claims.issuer))
        };
        let is_removed =
            self.command == Command::RemoveKey || located.retired_kids().contains(&second);
        match self.command {
            _ if is_removed && claims.kid == Some(second) => true,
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

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, ..seeded() })]

    #[test]
    fn planning_again_changes_nothing(case in cases()) {
        let mut truth = case.account();
        if case.command.run(&mut truth, &Inventory::clone, &mut |_, _, _| ()).is_ok() {
            let mut written = Vec::new();
            let again = case.command.run(&mut truth, &Inventory::clone, &mut |plan, _, _| {
                written.extend(plan.shown().filter(|step| step.change.writes()).map(|step| step.change.clone()));
            });
            prop_assert!(again.is_ok() && written.is_empty(), "{again:?} {written:?}");
        }
    }

    #[test]
    fn no_step_ends_a_working_login(case in cases()) {
        let result = case.run_watched(&mut case.account(), &Inventory::clone);
        // With everything known, the planner has no need of its check's veto.
        prop_assert!(!result.as_ref().is_err_and(|error| error.message.contains("would end logins")), "{result:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, ..seeded() })]

    #[test]
    fn with_any_one_fact_unknown_a_plan_is_safe_or_refused(case in cases()) {
        let start = case.account();
        let mut clean = start.clone();
        let is_possible = case.command.run(&mut clean, &Inventory::clone, &mut |_, _, _| ()).is_ok();
        for fact in hiding::facts(&start) {
            let mut truth = start.clone();
            println!("hiding: {fact}");
            match case.run_watched(&mut truth, &|truth| hiding::hidden(truth, &fact)) {
                Err(error) if is_possible => {
                    let names_it = |problem: &Value| problem["reason"] == json!(Refusal::Unknown);
                    prop_assert!(many(&json!(error)["problems"]).iter().any(names_it), "{fact}: {error}");
                }
                Ok(()) if is_possible && case.command != Command::Delete => {
                    prop_assert_eq!(issuers(&truth), issuers(&clean), "{}", fact);
                    let (actual, expected) = (working_logins(&truth), working_logins(&clean));
                    prop_assert!(actual.iter().all(|login| expected.contains(login)), "{fact}: {actual:?}");
                }
                _ => {}
            }
        }
    }
}
