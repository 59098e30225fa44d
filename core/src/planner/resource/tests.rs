//! Each resource's diff, as a table from what is live to the writes that follow.

use serde_json::json;

use super::*;
use crate::model::documents::{self, DISCOVERY, KEYS, RETIRED_KEYS};
use crate::model::host::testing::{self, stack};
use crate::model::inventory::{
    BlockFlags, Listing, LiveBucket, LiveDistribution, LiveProvider, LiveRole, Object,
    RolePolicies, RoleSummary, Secret,
};
use crate::model::keys::KeyChange;
use crate::model::names::{AUDIENCES, AccessKind, AccessRef, BucketRef, ProviderArn};
use crate::model::policy::{Policy, trust};
use crate::model::tags::{Tagging, Tags};
use crate::model::testing::key;
use crate::model::{Fact, Setting};

fn tagging() -> Tagging {
    Tagging::new(&stack().name, &Tags::new())
}

fn provider_arn() -> ProviderArn {
    "arn:aws:iam::123456789012:oidc-provider/id.example"
        .parse()
        .unwrap()
}

fn denied<T>() -> Fact<T> {
    Fact::Unknown(testing::denied("a:Get"))
}

fn object(body: impl ToString) -> Fact<Object> {
    Fact::Present(Object {
        body: body.to_string().into(),
        tags: Fact::Present(tagging().for_new()),
        ..Default::default()
    })
}

fn documents() -> Documents {
    Documents {
        folder: stack().bucket().folder(""),
        tagging: tagging(),
        may_rely_on_acls: false,
    }
}

fn allowing(action: &str) -> Policy {
    Policy::of([json!({"Effect": "Allow", "Action": action, "Resource": "*"})])
}

/// `put` makes each case live in an empty account. An expectation that ends in `…` needs only its
/// start to match.
#[track_caller]
fn assert_diffs<T>(
    resource: &impl Converge,
    put: impl Fn(&mut Inventory, T),
    cases: impl IntoIterator<Item = (T, &'static str)>,
) {
    for (live, expected) in cases {
        let mut inventory = testing::empty_account(&stack());
        put(&mut inventory, live);
        let spelt = resource.diff(&inventory).spelt();
        let starts_right = expected
            .strip_suffix('…')
            .is_some_and(|start| spelt.starts_with(start));
        assert!(spelt == expected || starts_right, "{spelt}");
    }
}

fn existing_bucket(inventory: &mut Inventory) -> &mut LiveBucket {
    let bucket = inventory.bucket_mut(&stack().bucket().name);
    bucket
        .listings
        .insert(String::new(), Fact::Present(Listing::default()));
    bucket
}

fn put_document(inventory: &mut Inventory, name: &str, live: Fact<Object>) {
    existing_bucket(inventory).objects.insert(name.into(), live);
}

#[test]
fn bucket() {
    let bucket = bucket::Bucket {
        bucket: stack().bucket(),
        stack: stack().name,
        tagging: tagging(),
    };
    assert_diffs(
        &bucket,
        |inventory, tags| existing_bucket(inventory).tags = tags,
        [
            (
                Fact::Absent,
                "Create s3:CreateBucket@Bucket s3:PutBucketTagging",
            ),
            (Fact::Present(Tags::new()), "Update s3:PutBucketTagging"),
            (Fact::Present(tagging().for_new()), "Unchanged"),
            (denied(), "Unchanged !a:Get is denied…"),
        ],
    );
}

#[test]
fn block_opens_before_the_policy_and_shuts_after_it() {
    let flags = |[
        block_public_acls,
        ignore_public_acls,
        block_public_policy,
        restrict_public_buckets,
    ]: [bool; 4]| {
        BlockFlags {
            block_public_acls,
            ignore_public_acls,
            block_public_policy,
            restrict_public_buckets,
        }
    };
    let put = |inventory: &mut Inventory, block| {
        if let Some(block) = block {
            existing_bucket(inventory).block = block;
        }
    };
    let block = |is_public| block::Block {
        bucket: stack().bucket(),
        is_public,
        is_in_service: true,
        acl_doubt: None,
    };
    assert_diffs(
        &block(true),
        put,
        [
            (None, "Create s3:PutBucketPublicAccessBlock"),
            (
                Some(Fact::Present(flags([true, true, false, false]))),
                "Unchanged",
            ),
            (
                Some(Fact::Present(flags([true; 4]))),
                "Update s3:PutBucketPublicAccessBlock",
            ),
            (
                Some(Fact::Absent),
                "Update s3:PutBucketPublicAccessBlock@AfterPolicy",
            ),
            (
                Some(Fact::Present(flags([false, false, true, true]))),
                "Update s3:PutBucketPublicAccessBlock s3:PutBucketPublicAccessBlock@AfterPolicy",
            ),
            (
                Some(denied()),
                "Unreadable s3:PutBucketPublicAccessBlock@IfForbidden",
            ),
        ],
    );
    assert_diffs(
        &block(false),
        put,
        [
            (None, "Unchanged"),
            (
                Some(Fact::Present(flags([true, true, false, false]))),
                "Update s3:PutBucketPublicAccessBlock@AfterPolicy",
            ),
            (
                Some(denied()),
                "Unreadable s3:PutBucketPublicAccessBlock@AfterPolicy",
            ),
        ],
    );
}

#[test]
fn bucket_policy() {
    let bucket: BucketRef = stack().bucket();
    let public = json!({"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": ["s3:GetObject"],
        "Resource": format!("{}/*", bucket.arn())});
    let put = |inventory: &mut Inventory, policy| existing_bucket(inventory).policy = policy;
    let policy = |is_in_service, veto| bucket_policy::BucketPolicy {
        second: None,
        must_change: false,
        bucket: bucket.clone(),
        principal: bucket_policy::Principal::Anyone,
        leaving: None,
        folders: vec![bucket.folder("")],
        may_hold_private_objects: false,
        demands_tls: false,
        is_in_service,
        veto,
    };
    assert_diffs(
        &policy(true, None),
        put,
        [
            (Fact::Absent, "Create s3:PutBucketPolicy"),
            (Fact::Present(Policy::of([public.clone()])), "Unchanged"),
            (
                Fact::Present(Policy::default()),
                "Update s3:PutBucketPolicy",
            ),
            (denied(), "Unreadable s3:PutBucketPolicy@IfForbidden"),
        ],
    );
    assert_diffs(
        &policy(false, Some(crate::model::error::Error::refused("no"))),
        put,
        [
            (denied(), "Unreadable s3:PutBucketPolicy !no"),
            (Fact::Present(Policy::of([public])), "Unchanged"),
        ],
    );
}

#[test]
fn discovery_document() {
    let discovery = Discovery {
        documents: documents(),
        provider: Some(provider_arn()),
        algorithms: ["RS256"].into(),
    };
    let mut extended = documents::discovery("https://id.example", &["RS256"].into());
    extended["theirs"] = json!(1);
    assert_diffs(
        &discovery,
        |inventory, live| put_document(inventory, DISCOVERY, live),
        [
            (Fact::Absent, "Create s3:PutObject"),
            (object(&extended), "Unchanged"),
            (
                object(&extended).map(|it| Object {
                    tags: Fact::Present(Tags::new()),
                    ..it
                }),
                "Update s3:PutObjectTagging",
            ),
            (
                object(documents::discovery(
                    "https://other.example",
                    &["RS256"].into(),
                )),
                "Update s3:PutObject",
            ),
        ],
    );
}

#[test]
fn key_set_and_retired_keys() {
    let kid = key(0).public.kid();
    let both = json!({"keys": [key(0).public.jwk(), key(1).public.jwk()]});
    let live = |keys, retired: &str| (keys, object(json!({"keys": [{"kid": retired}]})));
    let put = |inventory: &mut Inventory, (keys, retired)| {
        put_document(inventory, KEYS, keys);
        put_document(inventory, RETIRED_KEYS, retired);
    };
    let adding = key_set::KeySet {
        documents: documents(),
        change: KeyChange {
            add: vec![key(0).public],
            ..KeyChange::default()
        },
    };
    assert_diffs(
        &adding,
        put,
        [
            (live(object(&both), ""), "Unchanged"),
            (live(object("damaged"), ""), "Update s3:PutObject"),
            (
                live(object("{\"keys\": []}"), &kid),
                "Update s3:PutObject !the key…",
            ),
        ],
    );
    let live = |list| (object(&both), list);
    assert_diffs(
        &RetiredKeys {
            may_leave_none: false,
            documents: documents(),
            kids: vec![kid.clone()],
            coming: Vec::new(),
        },
        put,
        [
            (live(Fact::Absent), "Create s3:PutObject"),
            (live(object(json!({"keys": [{"kid": kid}]}))), "Unchanged"),
            (
                live(object(json!({"keys": [{"kid": key(1).public.kid()}]}))),
                "Unchanged !removing…",
            ),
            (
                live(object("damaged")),
                "Unchanged !retired-keys.json in the bucket is damaged",
            ),
        ],
    );
}

#[test]
fn distribution_and_origin_access() {
    let access_id = Some("E1".to_string());
    let kind = AccessKind::Identity;
    let access = OriginAccess {
        stack: stack().name,
        kind,
        id: access_id.clone(),
        replaces_identity: false,
    };
    assert_diffs(&access, |_, ()| (), [((), "Unchanged")]);
    assert_diffs(
        &OriginAccess { id: None, ..access },
        |_, ()| (),
        [(
            (),
            "Create cloudfront:CreateCloudFrontOriginAccessIdentity@Bucket",
        )],
    );
    let new = Distribution::new(stack().name, stack().bucket().folder(""), kind, tagging());
    let wanted = Distribution {
        id: Some("E2".into()),
        access_id,
        ..new
    };
    let access = |id: &str| {
        Some(AccessRef {
            kind,
            id: id.into(),
        })
    };
    let sound = LiveDistribution {
        id: "E2".into(),
        enabled: true,
        origins: vec![stack().bucket().host()],
        access: access("E1"),
        tags: Fact::Present(tagging().for_new()),
        ..Default::default()
    };
    assert_diffs(
        &wanted,
        |inventory, live| inventory.cloudfront.distributions = Vec::from_iter(live),
        [
            (None, "Create cloudfront:CreateDistribution"),
            (Some(sound.clone()), "Unchanged"),
            (
                Some(LiveDistribution {
                    enabled: false,
                    ..sound.clone()
                }),
                "Update cloudfront:UpdateDistribution",
            ),
            (
                Some(LiveDistribution {
                    tags: Fact::Present(Tags::new()),
                    ..sound.clone()
                }),
                "Update cloudfront:TagResource",
            ),
            (
                Some(LiveDistribution {
                    access: access("E9"),
                    ..sound
                }),
                "Unchanged !the distribution changed during this run",
            ),
        ],
    );
}

#[test]
fn provider() {
    let live = |audiences: &[&str], tags| {
        Fact::Present(LiveProvider {
            audiences: audiences.iter().map(|it| it.to_string()).collect(),
            tags,
            created: None,
        })
    };
    let others = Tagging::new(&"other".parse().unwrap(), &Tags::new()).for_new();
    assert_diffs(
        &provider::Provider {
            audiences: AUDIENCES.map(String::from).into(),
            stack: stack().name,
            arn: Some(provider_arn()),
            tagging: tagging(),
            has_new_domain: false,
            adopts: true,
        },
        |inventory, live| drop(inventory.providers.insert(provider_arn().issuer, live)),
        [
            (Fact::Absent, "Create iam:CreateOpenIDConnectProvider"),
            (
                live(
                    &["theirs", "sts.amazonaws.com", "openshift"],
                    tagging().for_new(),
                ),
                "Unchanged",
            ),
            (
                live(&["openshift"], Tags::new()),
                "Update iam:AddClientIDToOpenIDConnectProvider iam:TagOpenIDConnectProvider",
            ),
            (
                live(&[], others),
                "Unchanged !the identity provider for https://id.example is tagged for the stack other",
            ),
        ],
    );
}

#[test]
fn escrow() {
    let wanted = escrow::Escrow {
        stack: stack().name,
        key: EscrowedKey::Known(key(0)),
        replaces: None,
        kms_key: Setting::Keep,
        tagging: tagging(),
    };
    let holding = |key| Secret {
        tags: tagging().for_new(),
        key,
        ..Default::default()
    };
    let mut released = Secret {
        scheduled_for_deletion: true,
        ..holding(None)
    };
    released
        .tags
        .insert("credstrap/released".into(), "true".into());
    assert_diffs(
        &wanted,
        |inventory, secret| inventory.escrow = secret,
        [
            (Fact::Absent, "Create secretsmanager:CreateSecret"),
            (Fact::Present(holding(Some(key(0)))), "Unchanged"),
            (
                Fact::Present(holding(Some(key(1)))),
                "Unchanged !the secret credstrap/prod/signing-key changed during this run",
            ),
            (
                Fact::Present(released),
                "Create secretsmanager:RestoreSecret secretsmanager:PutSecretValue secretsmanager:UntagResource",
            ),
            (
                Fact::Present(Secret::default()),
                "Unchanged !the secret credstrap/prod/signing-key exists and has no owner tag of prod",
            ),
        ],
    );
}

#[test]
fn role() {
    let mut wanted = role::Role::new(
        stack().name,
        "arn:aws:iam::123456789012:role/prod-a-b".parse().unwrap(),
        tagging(),
    );
    wanted.provider = Some(provider_arn());
    wanted.subjects = vec!["a".into()];
    wanted.policy = Some(allowing("s3:Get"));
    let live = |provider: ProviderArn, subject: &str, tags, policy| {
        let trust = trust::with_subjects(&Policy::default(), &provider, &[], &[subject.into()]);
        let summary = RoleSummary {
            arn: wanted.arn.clone(),
            secret: None,
            workload: None,
            trust,
            providers: vec![provider],
            joins: Vec::new(),
            created: 0,
        };
        (
            Fact::Present(LiveRole {
                summary,
                tags,
                boundary: None,
                last_used: None,
            }),
            policy,
        )
    };
    let put = |inventory: &mut Inventory, (role, own)| {
        inventory.roles.insert("prod-a-b".into(), role);
        *inventory.policies_mut("prod-a-b") = RolePolicies {
            own,
            ..RolePolicies::NONE
        };
    };
    let ours = |subject, policy| live(provider_arn(), subject, tagging().for_new(), policy);
    assert_diffs(
        &wanted,
        put,
        [
            (
                (Fact::Absent, Fact::Absent),
                "Create iam:CreateRole iam:PutRolePolicy@NewPermissions",
            ),
            (ours("a", Fact::Present(allowing("S3:get"))), "Unchanged"),
            (
                ours("b", Fact::Present(allowing("s3:Put"))),
                "Update iam:UpdateAssumeRolePolicy iam:TagRole iam:PutRolePolicy",
            ),
            (ours("a", denied()), "Update iam:TagRole iam:PutRolePolicy"),
            (
                live(provider_arn(), "a", Tags::new(), Fact::Absent),
                "Unchanged !the role prod-a-b…",
            ),
            (
                live(
                    ProviderArn::pending(),
                    "a",
                    tagging().for_new(),
                    Fact::Absent,
                ),
                "Unchanged !the roles of prod serve the issuer…",
            ),
        ],
    );
    let mut recorded = wanted.clone();
    recorded.written.policy_digest = Some(allowing("s3:Get").digest());
    assert_diffs(
        &recorded,
        put,
        [(ours("a", denied()), "Unreadable iam:PutRolePolicy")],
    );
}
