//! Each link of a login, broken in turn.

use serde_json::json;

use super::*;
use crate::model::host::testing::{self, CLOUDFRONT, Clue, PUBLIC, denied, stack};
use crate::model::inventory::{BlockFlags, CloudFront, Fetched, LiveBucket, LiveProvider, Object};
use crate::model::names::{AccessKind, AccessRef, CLOUDFRONT_SERVICE, IDENTITY_PREFIX};
use crate::model::policy::Policy;

/// It trusts the subject `a`, and has the key `k`. Its bucket has no policy and no block yet.
fn stack_at(url: &'static str) -> Inventory {
    let mut clues = vec![Clue::Discovery("", url), Clue::Trusted(url)];
    clues.extend((url == CLOUDFRONT).then_some(Clue::OurDistribution));
    let mut inventory = testing::inventory(&clues);
    testing::put_object(
        &mut inventory,
        "keys.json".into(),
        json!({"keys": [{"kid": "k", "kty": "RSA"}]}).to_string(),
    );
    let provider = LiveProvider {
        audiences: vec!["openshift".into()],
        ..LiveProvider::default()
    };
    inventory
        .providers
        .insert(url.parse().unwrap(), Fact::Present(provider));
    set_acls(&mut inventory, Fact::Absent);
    for live in &mut inventory.cloudfront.distributions {
        live.enabled = true;
        live.arn = "arn:distribution".into();
        live.access = Some(AccessRef {
            kind: AccessKind::Identity,
            id: "E1".into(),
        });
    }
    inventory
}

fn bucket(inventory: &mut Inventory) -> &mut LiveBucket {
    inventory.bucket_mut(&stack().bucket().name)
}

fn set_acls(inventory: &mut Inventory, acl: Fact<()>) {
    for fact in bucket(inventory).objects.values_mut() {
        *fact = fact.clone().map(|object| Object {
            public_acl: acl.clone(),
            ..object
        });
    }
}

/// Each is laid over a statement that lets anyone read everything.
fn set_policy(inventory: &mut Inventory, statements: &[serde_json::Value]) {
    let complete = |fields: &serde_json::Value| {
        let mut statement = json!({"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject",
            "Resource": "arn:aws:s3:::prod-oidc/*"});
        statement
            .as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        statement
    };
    bucket(inventory).policy = Fact::Present(Policy::of(statements.iter().map(complete)));
}

fn verdict(inventory: &Inventory, url: &str, edit: impl FnOnce(&mut Claims)) -> String {
    let mut claims = Claims {
        issuer: url.parse().unwrap(),
        subject: "a".into(),
        audience: "openshift".into(),
        kid: Some("k".into()),
    };
    edit(&mut claims);
    match IssuerLinks::of(inventory, &claims.issuer).login(inventory, &claims, "role-0") {
        Login::Works => "works".into(),
        Login::Fails(cause) => format!("{}: {cause}", cause.name()),
        Login::Unknown(read) => format!("unknown: {read}"),
    }
}

/// A change to the account, and words that the verdict has then.
type Case = (fn(&mut Inventory), &'static str);

#[track_caller]
fn assert_verdicts(start: &Inventory, url: &str, cases: &[Case]) {
    for (change, expected) in cases {
        let mut inventory = start.clone();
        change(&mut inventory);
        let found = verdict(&inventory, url, |_| ());
        assert!(found.contains(expected), "`{expected}` is not in `{found}`");
    }
}

#[test]
fn each_claim_has_its_link() {
    let mut inventory = stack_at(PUBLIC);
    set_policy(&mut inventory, &[json!({})]);
    let cause = |edit: fn(&mut Claims)| {
        verdict(&inventory, PUBLIC, edit)
            .split(':')
            .next()
            .unwrap()
            .to_string()
    };
    assert_eq!(cause(|_| ()), "works");
    assert_eq!(
        cause(|claims| claims.issuer = "https://other.example".parse().unwrap()),
        "no-provider"
    );
    assert_eq!(
        cause(|claims| claims.audience = "other".into()),
        "wrong-audience"
    );
    assert_eq!(
        cause(|claims| claims.kid = Some("other".into())),
        "key-not-published"
    );
    assert_eq!(
        cause(|claims| claims.subject = "other".into()),
        "trust-mismatch"
    );
}

#[test]
fn a_public_bucket_serves_by_its_policy_or_by_acls() {
    let mut start = stack_at(PUBLIC);
    set_policy(&mut start, &[json!({})]);
    assert_verdicts(
        &start,
        PUBLIC,
        &[
            (|it| it.roles.clear(), "no-such-role"),
            (
                |it| bucket(it).policy = Fact::Absent,
                "do not let anonymous callers read",
            ),
            (
                |it| {
                    set_policy(
                        it,
                        &[json!({"Resource": "arn:aws:s3:::prod-oidc/.well-known/*"})],
                    )
                },
                "read keys.json",
            ),
            (
                |it| set_policy(it, &[json!({}), json!({"Effect": "Deny"})]),
                "issuer-unreachable",
            ),
            (
                |it| {
                    set_policy(
                        it,
                        &[
                            json!({}),
                            json!({"Effect": "Deny", "Condition": {"Bool": {"aws:SecureTransport": "false"}}}),
                        ],
                    )
                },
                "works",
            ),
            (
                |it| {
                    set_policy(
                        it,
                        &[json!({"Condition": {"IpAddress": {"aws:SourceIp": "10.0.0.0/8"}}})],
                    )
                },
                "unknown: the bucket policy tests aws:SourceIp",
            ),
            (
                |it| bucket(it).block = Fact::Present(BlockFlags::ALL),
                "issuer-unreachable",
            ),
            (
                |it| bucket(it).block = Fact::Unknown(denied("s3:GetBlock")),
                "unknown: s3:GetBlock",
            ),
            (
                |it| drop(bucket(it).objects.remove("keys.json")),
                "has no keys.json",
            ),
            (
                |it| *bucket(it) = LiveBucket::missing(),
                "the bucket prod-oidc is gone",
            ),
            (
                |it| testing::put_object(it, "keys.json".into(), "damaged".into()),
                "is no key set",
            ),
            (
                |it| {
                    testing::put_object(
                        it,
                        "keys.json".into(),
                        json!({"keys": vec![json!({"kid": "k", "kty": "RSA"}); 101]}).to_string(),
                    )
                },
                "101 keys",
            ),
            (
                |it| {
                    testing::put_object(
                        it,
                        DISCOVERY.into(),
                        json!({"issuer": format!("{PUBLIC}/")}).to_string(),
                    )
                },
                "names another issuer",
            ),
        ],
    );
    bucket(&mut start).policy = Fact::Absent;
    set_acls(&mut start, Fact::Present(()));
    assert_verdicts(
        &start,
        PUBLIC,
        &[
            (|_| (), "works"),
            (
                |it| {
                    bucket(it).block = Fact::Present(BlockFlags {
                        ignore_public_acls: true,
                        ..BlockFlags::default()
                    })
                },
                "issuer-unreachable",
            ),
            // It may hold a Deny.
            (
                |it| bucket(it).policy = Fact::Unknown(denied("s3:GetBucketPolicy")),
                "unknown: s3:GetBucketPolicy",
            ),
        ],
    );
}

#[test]
fn a_distribution_serves_what_its_reader_may_read() {
    fn for_identity(id: &str) -> serde_json::Value {
        json!({"Principal": {"AWS": format!("{IDENTITY_PREFIX}{id}")}})
    }
    fn for_control(inventory: &mut Inventory, arn: &str) {
        inventory.cloudfront.distributions[0].access = Some(AccessRef {
            kind: AccessKind::Control,
            id: "C1".into(),
        });
        let condition = json!({"StringEquals": {"AWS:SourceArn": arn}});
        set_policy(
            inventory,
            &[json!({"Principal": {"Service": CLOUDFRONT_SERVICE}, "Condition": condition})],
        );
    }
    let mut start = stack_at(CLOUDFRONT);
    set_policy(&mut start, &[for_identity("E1")]);
    bucket(&mut start).block = Fact::Present(BlockFlags::ALL);
    assert_verdicts(
        &start,
        CLOUDFRONT,
        &[
            (|_| (), "works"),
            (
                |it| set_policy(it, &[for_identity("E9")]),
                "do not let the distribution read",
            ),
            (
                |it| set_policy(it, &[for_identity("E1"), json!({})]),
                "issuer-unreachable",
            ),
            (|it| for_control(it, "arn:distribution"), "works"),
            (|it| for_control(it, "arn:another"), "issuer-unreachable"),
            (
                |it| it.cloudfront.distributions[0].enabled = false,
                "is disabled",
            ),
            (
                |it| it.cloudfront.distributions[0].origin_path = "/other".into(),
                "has no other/.well-known",
            ),
            (
                |it| it.cloudfront.distributions.clear(),
                "the distribution that served d1.cloudfront.net is gone",
            ),
            (
                |it| {
                    it.cloudfront = CloudFront {
                        distributions_unseen: Some(denied("a:List")),
                        ..CloudFront::empty()
                    }
                },
                "unknown: a:List",
            ),
        ],
    );
}

#[test]
fn a_fetch_outweighs_the_configuration_and_a_known_failure_outweighs_an_unknown() {
    fn fetched(inventory: &mut Inventory, answer: Fetched) {
        inventory
            .served
            .insert(format!("{PUBLIC}/keys.json"), answer);
    }
    let mut start = stack_at(PUBLIC);
    set_policy(&mut start, &[json!({})]);
    assert_verdicts(
        &start,
        PUBLIC,
        &[
            (
                |it| fetched(it, Fetched::Status(403)),
                "keys.json answers 403",
            ),
            (
                |it| fetched(it, Fetched::Status(502)),
                "unknown: cannot reach",
            ),
            (
                |it| fetched(it, Fetched::Body(b"{\"keys\": []}".into())),
                "key-not-published",
            ),
        ],
    );
    start
        .providers
        .insert(PUBLIC.parse().unwrap(), Fact::Unknown(denied("iam:Get")));
    start.provider_listing = Fact::NOT_ASKED;
    assert_verdicts(
        &start,
        PUBLIC,
        &[
            (|_| (), "unknown: iam:Get"),
            (|it| it.roles.clear(), "no-such-role"),
        ],
    );
}
