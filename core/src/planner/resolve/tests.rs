//! The decisions about keys and roles, as tables. Those about the issuer are beside
//! `host::Located::choose`.

use serde_json::json;

use super::*;
use crate::model::documents::{KEYS, RETIRED_KEYS};
use crate::model::host::testing::{self, Clue, PUBLIC, owner_tags, stack};
use crate::model::inventory::{LiveRole, RoleSummary, Secret};
use crate::model::names::{RoleArn, SecretRef};
use crate::model::policy::Policy;
use crate::model::request::{Request, Requests};
use crate::model::spec::Spec;
use crate::model::testing::key;
use crate::model::{Fact, join};

struct Case {
    wanted: Wanted,
    inventory: Inventory,
}

type Setup = fn(&mut Case);

impl Case {
    fn resolved(setup: Setup) -> Desired {
        let wanted = Wanted::new(Spec::default(), Goal::Everything, stack());
        let inventory = testing::inventory(&[Clue::Discovery("", PUBLIC), Clue::Provider(PUBLIC)]);
        let mut case = Self { wanted, inventory };
        setup(&mut case);
        resolve(&case.wanted, &case.inventory)
    }

    fn local(&mut self, index: usize) -> &mut Self {
        self.wanted.key = SigningKey::Pair(key(index));
        self
    }

    fn escrowed(&mut self, index: usize) -> &mut Self {
        self.wanted.spec.settings.escrow_key = true;
        self.inventory.escrow = Fact::Present(Secret {
            tags: owner_tags(),
            key: Some(key(index)),
            ..Secret::default()
        });
        self
    }

    fn listed(&mut self, document: &'static str, index: usize) -> &mut Self {
        testing::put_object(
            &mut self.inventory,
            document.into(),
            json!({"keys": [key(index).public.jwk()]}).to_string(),
        );
        self
    }

    fn requests(&mut self, secrets: &[&str]) -> &mut Self {
        let mut requests = Requests::default();
        requests.active.extend(secrets.iter().map(|secret| Request {
            secret: secret.parse().unwrap(),
            service_accounts: ["operator".into()].into(),
            statements: Vec::new(),
            token_path: None,
            is_preview: false,
            open_gates: Vec::new(),
            origin: String::new(),
        }));
        self.wanted.requests = Some(requests);
        self
    }

    /// An empty `secret` makes it someone else's.
    fn role(&mut self, name: &str, secret: &str) -> &mut LiveRole {
        let secret: Option<SecretRef> = secret.parse().ok();
        let tags = if secret.is_some() {
            owner_tags()
        } else {
            Default::default()
        };
        let summary = RoleSummary {
            arn: arn(name),
            secret,
            workload: None,
            trust: Policy::default(),
            providers: Vec::new(),
            joins: Vec::new(),
            created: 0,
        };
        let role = Fact::Present(LiveRole {
            summary,
            tags,
            boundary: None,
            last_used: None,
        });
        let Fact::Present(role) = self.inventory.roles.entry(name.into()).or_insert(role) else {
            unreachable!()
        };
        role
    }

    fn supplies(&mut self, secret: &str, name: &str) -> &mut Self {
        self.wanted
            .spec
            .settings
            .role_arns
            .insert(secret.parse().unwrap(), arn(name));
        self
    }

    fn prunes(&mut self) -> &mut Self {
        self.wanted.switches.prune = true;
        self
    }
}

fn arn(name: &str) -> RoleArn {
    format!("arn:aws:iam::123456789012:role/{name}")
        .parse()
        .unwrap()
}

#[track_caller]
fn assert_outcomes(spell: fn(&Desired) -> String, cases: &[(Setup, &str)]) {
    for (setup, expected) in cases {
        let desired = Case::resolved(*setup);
        let outcome = match desired.problems.first() {
            Some(problem) => format!("refused: {problem}"),
            None => format!(
                "{}{}",
                spell(&desired),
                if desired.warnings.is_empty() {
                    ""
                } else {
                    ", with a warning"
                }
            ),
        };
        let is_that_refusal = expected
            .strip_prefix("refused: ")
            .is_some_and(|words| outcome.starts_with("refused") && outcome.contains(words));
        assert!(
            outcome == *expected || is_that_refusal,
            "{outcome} is not {expected}"
        );
    }
}

#[test]
fn which_key_is_published() {
    let spell = |desired: &Desired| match (0..2)
        .find(|index| desired.key.public() == Some(&key(*index).public))
    {
        _ if desired.key_is_retired => "none".into(),
        Some(index) => format!("key {index}"),
        None => "new".into(),
    };
    assert_outcomes(
        spell,
        &[
            (|_| (), "new"),
            (|case| _ = case.listed(KEYS, 0), "new, with a warning"),
            (|case| _ = case.local(0).listed(KEYS, 0), "key 0"),
            (
                |case| _ = case.local(1).listed(KEYS, 0),
                "key 1, with a warning",
            ),
            (
                |case| _ = case.local(1).listed(KEYS, 0).listed(RETIRED_KEYS, 1),
                "none, with a warning",
            ),
            (
                |case| _ = case.local(1).listed(RETIRED_KEYS, 1),
                "refused: is retired",
            ),
            (|case| _ = case.escrowed(0).listed(KEYS, 0), "key 0"),
            (
                |case| _ = case.escrowed(0).local(1),
                "refused: differs from the one escrowed",
            ),
            (
                |case| {
                    _ = case
                        .escrowed(0)
                        .local(1)
                        .listed(KEYS, 1)
                        .listed(RETIRED_KEYS, 0)
                },
                "key 1",
            ),
            (
                |case| _ = case.escrowed(0).listed(KEYS, 1).listed(RETIRED_KEYS, 0),
                "none, with a warning",
            ),
            (
                |case| case.wanted.goal = Goal::Issuer,
                "refused: no public key",
            ),
        ],
    );
}

#[test]
fn which_role_serves_a_request_and_which_are_stale() {
    let spell = |desired: &Desired| {
        let stale = desired
            .stale_roles
            .iter()
            .map(|role| format!("stale {}", role.summary.name()));
        join(
            desired
                .roles
                .iter()
                .map(|role| role.arn().name().to_string())
                .chain(stale),
        )
    };
    assert_outcomes(
        spell,
        &[
            (|case| _ = case.requests(&["a/b"]), "prod-a-b"),
            (
                |case| _ = case.requests(&["a/b-c"]).role("prod-a-b-c", "a-b/c"),
                "prod-a-b-c-40286eb5, with a warning",
            ),
            (
                |case| {
                    _ = case
                        .requests(&["a/b"])
                        .supplies("a/b", "theirs")
                        .role("theirs", "")
                },
                "theirs",
            ),
            (
                |case| _ = case.requests(&["a/b"]).supplies("a/b", "theirs"),
                "refused: does not exist",
            ),
            (
                |case| {
                    _ = case
                        .requests(&["a/b"])
                        .supplies("a/b", "ours")
                        .role("ours", "a/b")
                },
                "refused: has the owner tag",
            ),
            (
                |case| _ = case.requests(&["a/b"]).supplies("x/y", "theirs"),
                "refused: matches no request",
            ),
            (
                |case| {
                    case.role("prod-a-b", "a/b");
                    case.requests(&["a/b"])
                        .supplies("a/b", "theirs")
                        .prunes()
                        .role("theirs", "");
                },
                "theirs, stale prod-a-b",
            ),
            (
                |case| _ = case.requests(&["a/b"]).prunes().role("prod-x-y", "x/y"),
                "refused: every role of the stack",
            ),
            (
                |case| {
                    case.role("prod-a-b", "a/b");
                    case.requests(&["a/b"])
                        .prunes()
                        .role("prod-x-y", "x/y")
                        .last_used = Some(3600);
                },
                "refused: 24 hours",
            ),
        ],
    );
}
