//! Each resource's diff, as a table from what is live to the writes that follow.

use serde_json::json;

use super::*;
use crate::aws::AwsError;
use crate::model::inventory::{LiveDistribution, LiveProvider, LiveRole, Object, RoleSummary, Secret};
use crate::model::keys::{Jwks, KeyChange};
use crate::model::names::{AccessKind, AccessRef, BucketRef, ProviderArn, Stack};
use crate::model::policy::{Policy, trust};
use crate::model::tags::{Tagging, Tags};
use crate::model::testing::key;
use crate::model::{Fact, Late, Setting, documents};

fn stack() -> Stack {
    Stack { name: "prod".parse().unwrap(), region: "eu-west-1".parse().unwrap() }
}

fn tagging() -> Tagging {
    Tagging::new(&stack().name, &Tags::new())
}

fn provider_arn() -> ProviderArn {
    "arn:aws:iam::123456789012:oidc-provider/id.example".parse().unwrap()
}

fn denied<T>() -> Fact<T> {
    Fact::Unknown(AwsError::denied("a:Get").denial())
}

fn object(body: impl ToString) -> Fact<Object> {
    Fact::Present(Object {
        body: body.to_string().into(),
        tags: Fact::Present(tagging().for_new()),
        ..Default::default()
    })
}

fn documents() -> object::Documents {
    object::Documents { folder: stack().bucket().folder(""), tagging: tagging(), may_rely_on_acls: false }
}

fn allowing(action: &str) -> Policy {
    Policy::of([json!({"Effect": "Allow", "Action": action, "Resource": "*"})])
}

/// An expectation that ends in `…` needs only its start to match.
#[track_caller]
fn assert_diffs<R: Resource>(resource: &R, cases: impl IntoIterator<Item = (R::Live, &'static str)>) {
    for (live, expected) in cases {
        let spelt = resource.diff(&live).spelt();
        assert!(
            spelt == expected || expected.strip_suffix('…').is_some_and(|start| spelt.starts_with(start)),
            "{spelt}"
        );
    }
}

#[test]
fn bucket() {
    let bucket = bucket::Bucket { bucket: stack().bucket(), stack: stack().name, tagging: tagging() };
    assert_diffs(
        &bucket,
        [
            (Fact::Absent, "Create s3:CreateBucket@Bucket s3:PutBucketTagging"),
            (Fact::Present(Tags::new()), "Update s3:PutBucketTagging"),
            (Fact::Present(tagging().for_new()), "Unchanged"),
            (denied(), "Unchanged !a:Get is denied…"),
        ],
    );
}

#[test]
fn block_opens_before_the_policy_and_shuts_after_it() {
    use block::Live::{NoBucket, Set};
    let block = |is_public| block::Block { bucket: stack().bucket(), is_public, is_in_service: true };
    assert_diffs(
        &block(true),
        [
            (NoBucket, "Create s3:PutBucketPublicAccessBlock"),
            (Set(Fact::Present([true, true, false, false])), "Unchanged"),
            (Set(Fact::Present([true; 4])), "Update s3:PutBucketPublicAccessBlock"),
            (Set(Fact::Absent), "Update s3:PutBucketPublicAccessBlock@AfterPolicy"),
            (
                Set(Fact::Present([false, false, true, true])),
                "Update s3:PutBucketPublicAccessBlock s3:PutBucketPublicAccessBlock@AfterPolicy",
            ),
            (Set(denied()), "Unreadable s3:PutBucketPublicAccessBlock@IfForbidden"),
        ],
    );
    assert_diffs(
        &block(false),
        [
            (NoBucket, "Unchanged"),
            (Set(Fact::Present([true, true, false, false])), "Update s3:PutBucketPublicAccessBlock@AfterPolicy"),
            (Set(denied()), "Unreadable s3:PutBucketPublicAccessBlock@AfterPolicy"),
        ],
    );
}

#[test]
fn bucket_policy() {
    let bucket: BucketRef = stack().bucket();
    let public = json!({"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": ["s3:GetObject"], "Resource": format!("{}/*", bucket.arn())});
    let policy = |is_in_service, veto| bucket_policy::BucketPolicy {
        second: None,
        must_change: false,
        bucket: bucket.clone(),
        principal: bucket_policy::Principal::Anyone,
        leaving: None,
        demands_tls: false,
        is_in_service,
        veto,
    };
    assert_diffs(
        &policy(true, None),
        [
            (Fact::Absent, "Create s3:PutBucketPolicy"),
            (Fact::Present(Policy::of([public.clone()])), "Unchanged"),
            (Fact::Present(Policy::default()), "Update s3:PutBucketPolicy"),
            (denied(), "Unreadable s3:PutBucketPolicy@IfForbidden"),
        ],
    );
    assert_diffs(
        &policy(false, Some(crate::model::error::Error::refused("no"))),
        [(denied(), "Unreadable s3:PutBucketPolicy !no"), (Fact::Present(Policy::of([public])), "Unchanged")],
    );
}

#[test]
fn discovery_document() {
    let discovery = discovery::Discovery {
        documents: documents(),
        provider: Late::new(Some(provider_arn())),
        algorithms: ["RS256"].into(),
    };
    let mut extended = documents::discovery("https://id.example", &["RS256"].into());
    extended["theirs"] = json!(1);
    assert_diffs(
        &discovery,
        [
            (Fact::Absent, "Create s3:PutObject"),
            (object(&extended), "Unchanged"),
            (
                object(&extended).map(|it| Object { tags: Fact::Present(Tags::new()), ..it }),
                "Update s3:PutObjectTagging",
            ),
            (object(documents::discovery("https://other.example", &["RS256"].into())), "Update s3:PutObject"),
        ],
    );
}

#[test]
fn key_set_and_retired_keys() {
    let (kid, both) = (key(0).public.kid(), json!({"keys": [key(0).public.jwk(), key(1).public.jwk()]}));
    let jwks = |value: &serde_json::Value| serde_json::from_value::<Jwks>(value.clone()).unwrap();
    let live = |keys, retired: &str| key_set::Live { keys, retired: jwks(&json!({"keys": [{"kid": retired}]})) };
    let adding = key_set::KeySet {
        documents: documents(),
        change: KeyChange { add: vec![key(0).public], ..KeyChange::default() },
    };
    assert_diffs(
        &adding,
        [
            (live(object(&both), ""), "Unchanged"),
            (live(object("damaged"), ""), "Update s3:PutObject"),
            (live(object("{\"keys\": []}"), &kid), "Update s3:PutObject !the key…"),
        ],
    );
    let live = |list| retired_keys::Live { list, published: jwks(&both) };
    assert_diffs(
        &retired_keys::RetiredKeys { documents: documents(), kids: vec![kid.clone()], coming: Vec::new() },
        [
            (live(Fact::Absent), "Create s3:PutObject"),
            (live(object(json!({"keys": [{"kid": kid}]}))), "Unchanged"),
            (live(object(json!({"keys": [{"kid": key(1).public.kid()}]}))), "Unchanged !removing…"),
            (live(object("damaged")), "Unchanged !retired-keys.json in the bucket is damaged"),
        ],
    );
}

#[test]
fn distribution_and_origin_access() {
    let (access_id, kind) = (Late::new(Some("E1".to_string())), AccessKind::Identity);
    let access =
        origin_access::OriginAccess { stack: stack().name, kind, id: access_id.clone(), replaces_identity: false };
    assert_diffs(
        &access,
        [(true, "Unchanged"), (false, "Create cloudfront:CreateCloudFrontOriginAccessIdentity@Bucket")],
    );
    let wanted = distribution::Distribution::new(
        stack().name,
        stack().bucket().folder(""),
        kind,
        access_id,
        tagging(),
        Late::default(),
    );
    let access = |id: &str| Some(AccessRef { kind, id: id.into() });
    let sound = LiveDistribution {
        enabled: true,
        origins: vec![stack().bucket().host()],
        access: access("E1"),
        tags: Fact::Present(tagging().for_new()),
        ..Default::default()
    };
    assert_diffs(
        &wanted,
        [
            (None, "Create cloudfront:CreateDistribution"),
            (Some(sound.clone()), "Unchanged"),
            (Some(LiveDistribution { enabled: false, ..sound.clone() }), "Update cloudfront:UpdateDistribution"),
            (
                Some(LiveDistribution { tags: Fact::Present(Tags::new()), ..sound.clone() }),
                "Update cloudfront:TagResource",
            ),
            (
                Some(LiveDistribution { access: access("E9"), ..sound }),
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
            stack: stack().name,
            arn: Late::new(Some(provider_arn())),
            tagging: tagging(),
            phase: Phase::Provider,
        },
        [
            (Fact::Absent, "Create iam:CreateOpenIDConnectProvider"),
            (live(&["theirs", "sts.amazonaws.com", "openshift"], tagging().for_new()), "Unchanged"),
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
    let (key_in_use, arn) = (Late::new(Some(key(0))), Late::default());
    let wanted = escrow::Escrow {
        stack: stack().name,
        key: Some(key_in_use),
        replaces: None,
        kms_key: Setting::Keep,
        tagging: tagging(),
        arn,
    };
    let live = |secret| escrow::Live { secret, kms_arn: Ok(None) };
    let holding = |key| Secret { tags: tagging().for_new(), key, ..Default::default() };
    let mut released = Secret { scheduled_for_deletion: true, ..holding(None) };
    released.tags.insert("credstrap/released".into(), "true".into());
    assert_diffs(
        &wanted,
        [
            (live(Fact::Absent), "Create secretsmanager:CreateSecret"),
            (live(Fact::Present(holding(Some(key(0))))), "Unchanged"),
            (
                live(Fact::Present(holding(Some(key(1))))),
                "Unchanged !the secret credstrap/prod/signing-key changed during this run",
            ),
            (
                live(Fact::Present(released)),
                "Create secretsmanager:RestoreSecret secretsmanager:PutSecretValue secretsmanager:UntagResource",
            ),
            (
                live(Fact::Present(Secret::default())),
                "Unchanged !the secret credstrap/prod/signing-key exists and has no owner tag of prod",
            ),
        ],
    );
}

#[test]
fn role() {
    let mut wanted =
        role::Role::new(stack().name, "arn:aws:iam::123456789012:role/prod-a-b".parse().unwrap(), tagging());
    (wanted.provider, wanted.subjects, wanted.policy) =
        (Late::new(Some(provider_arn())), vec!["a".into()], Some(allowing("s3:Get")));
    let live = |provider: ProviderArn, subject: &str, tags, policy| {
        let trust = trust::with_subjects(&Policy::default(), &provider, &[], &[subject.into()]);
        let summary = RoleSummary {
            arn: wanted.arn.clone(),
            secret: None,
            workload: None,
            trust,
            providers: vec![provider],
            created: 0,
        };
        role::Live {
            role: Fact::Present(LiveRole { summary, tags, boundary: None, last_used: None }),
            policy,
            ..Default::default()
        }
    };
    let ours = |subject, policy| live(provider_arn(), subject, tagging().for_new(), policy);
    assert_diffs(
        &wanted,
        [
            (role::Live::default(), "Create iam:CreateRole iam:PutRolePolicy"),
            (ours("a", Fact::Present(allowing("S3:get"))), "Unchanged"),
            (ours("b", Fact::Present(allowing("s3:Put"))), "Update iam:UpdateAssumeRolePolicy iam:PutRolePolicy"),
            (ours("a", denied()), "Update iam:PutRolePolicy"),
            (live(provider_arn(), "a", Tags::new(), Fact::Absent), "Unchanged !the role prod-a-b…"),
            (
                live(ProviderArn::pending(), "a", tagging().for_new(), Fact::Absent),
                "Unchanged !the roles of prod serve the issuer…",
            ),
        ],
    );
    let mut recorded = wanted.clone();
    recorded.written.policy_digest = Some(allowing("s3:Get").digest());
    assert_diffs(&recorded, [(ours("a", denied()), "Unreadable iam:PutRolePolicy")]);
}
