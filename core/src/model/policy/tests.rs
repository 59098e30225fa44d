use proptest::prelude::*;

use super::*;
use crate::model::names::ProviderArn;
use crate::model::testing::seeded;

fn policy(statement: Value) -> Policy {
    Policy::of([statement])
}

fn allow(actions: &BTreeSet<String>, resources: &BTreeSet<String>) -> Policy {
    policy(
        json!({"Effect": "Allow", "Action": actions, "Resource": resources, "Condition": {"Bool": {"a:b": true}}}),
    )
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn spelling_never_changes_the_meaning(
        actions in prop::collection::btree_set("(s3|ec2):[A-Z][a-z]{1,4}", 1..6),
        resources in prop::collection::btree_set("arn:aws:s3:::[a-z]{1,4}", 1..4),
    ) {
        let one_each = actions.iter().rev().map(|action| {
            let resources: Vec<_> = resources.iter().rev().collect();
            json!({"Sid": "", "Effect": "Allow", "Action": action.to_lowercase(), "Resource": resources,
                "Condition": {"Bool": {"A:B": ["true"]}}})
        });
        let written = allow(&actions, &resources);
        let read_back = Policy::of(one_each);
        prop_assert!(written.means(&read_back));
        prop_assert_eq!(written.digest(), read_back.digest());
    }

    #[test]
    fn every_gained_action_is_a_difference(
        actions in prop::collection::btree_set("s3:[A-Z][a-z]{1,4}", 1..6),
        gained in "kms:[A-Z][a-z]{1,4}",
    ) {
        let resources = BTreeSet::from(["*".to_string()]);
        let before = allow(&actions, &resources);
        let after = allow(&(&actions | &[gained.clone()].into()), &resources);
        prop_assert_eq!(before.changes_to(&after), [Detail::gain(format!("{gained} on * if a:b Bool true"))]);
        prop_assert_ne!(before.digest(), after.digest());
    }
}

#[test]
fn effect_condition_negation_and_resource_case_all_count() {
    let variants = [
        json!({"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::a"}),
        json!({"Effect": "Deny", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::a"}),
        json!({"Effect": "Allow", "NotAction": "s3:GetObject", "Resource": "arn:aws:s3:::a"}),
        json!({"Effect": "Allow", "Action": "s3:GetObject", "NotResource": "arn:aws:s3:::a"}),
        json!({"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::A"}),
        json!({"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::a",
            "Condition": {"Bool": {"a:b": true}}}),
    ];
    assert_eq!(
        variants
            .clone()
            .map(|variant| policy(variant).digest())
            .iter()
            .collect::<BTreeSet<_>>()
            .len(),
        variants.len()
    );
}

#[test]
fn principals_compare_as_aws_rewrites_them() {
    let identity = "arn:aws:iam::cloudfront:user/CloudFront Origin Access Identity E1";
    for (written, read_back) in [
        (json!("*"), json!({"AWS": "*"})),
        (
            json!({"AWS": "123456789012"}),
            json!({"AWS": ["arn:aws:iam::123456789012:root"]}),
        ),
        (
            json!({"AWS": identity}),
            json!({"AWS": identity.replace(' ', "_")}),
        ),
    ] {
        let with = |principal| {
            policy(json!({"Effect": "Allow", "Principal": principal, "Action": "s3:GetObject"}))
        };
        assert!(with(written).means(&with(read_back)));
    }
}

#[test]
fn stored_digests_stay_valid() {
    let canonical = r#"[{"effect":"Allow","principal":null,"action":"s3:getobject","resource":"*","condition":{"Bool":{"a:b":["true"]}}}]"#;
    assert_eq!(
        allow(&["s3:GetObject".into()].into(), &["*".into()].into()).digest(),
        crate::model::sha256_hex(canonical)
    );
}

#[test]
fn replacing_our_part_keeps_other_principals_and_denials() {
    let shared = json!({"Effect": "Allow", "Principal": {"Federated": ["ours", "theirs"]}, "Action": "a:Old"});
    let denial = json!({"Effect": "Deny", "Principal": {"Federated": "ours"}, "Action": "a:Bad"});
    let ours = json!({"Effect": "Allow", "Principal": {"Federated": "ours"}, "Action": "a:New"});
    let before = Policy::of([shared, denial]);
    assert_eq!(
        before.changes_to(&before.with_ours(|_, principal| principal == "ours", [ours])),
        [
            Detail::gain("a:New for ours"),
            Detail::loss("a:Old for ours")
        ]
    );
}

#[test]
fn trust_is_judged_as_sts_would() {
    let provider: ProviderArn = "arn:aws:iam::123456789012:oidc-provider/id.example"
        .parse()
        .unwrap();
    let statement = |effect: &str, condition: Value| {
        json!({"Effect": effect,
        "Principal": {"Federated": provider}, "Action": "sts:AssumeRoleWithWebIdentity", "Condition": condition})
    };
    let allow = |condition| statement("Allow", condition);
    for (statements, is_admitted) in [
        (
            vec![allow(
                json!({"StringEquals": {"id.example:sub": ["x", "ns:a"]}}),
            )],
            true,
        ),
        (
            vec![allow(
                json!({"StringLike": {"id.example:sub": "ns:*"}, "StringEquals": {"id.example:aud": "openshift"}}),
            )],
            true,
        ),
        (
            vec![allow(json!({"StringEquals": {"id.example:sub": "ns:*"}}))],
            false,
        ),
        (
            vec![allow(
                json!({"StringEquals": {"other.example:sub": "ns:a"}}),
            )],
            false,
        ),
        (
            vec![allow(
                json!({"StringEquals": {"id.example:aud": "sts.amazonaws.com"}}),
            )],
            false,
        ),
        (
            vec![
                allow(json!({})),
                statement(
                    "Deny",
                    json!({"StringNotEquals": {"id.example:sub": "ns:b"}}),
                ),
            ],
            false,
        ),
        (vec![], false),
    ] {
        let trust = Policy::of(statements);
        assert_eq!(
            trust::admits(&trust, &provider, "ns:a", "openshift"),
            is_admitted,
            "{trust}"
        );
    }
}

#[test]
fn a_change_of_subjects_keeps_the_conditions_that_people_added() {
    let [provider, dead]: [ProviderArn; 2] = ["id.example", "old.example"].map(|host| {
        format!("arn:aws:iam::123456789012:oidc-provider/{host}")
            .parse()
            .unwrap()
    });
    let allow = |provider: &ProviderArn, condition: Value| {
        json!({"Effect": "Allow",
        "Principal": {"Federated": provider}, "Action": "sts:AssumeRoleWithWebIdentity", "Condition": condition})
    };
    let only = |subjects: Value| json!({"StringEquals": {"id.example:sub": subjects}});
    let from_office = |subjects: Value| {
        json!({"StringEquals": {"id.example:sub": subjects},
        "IpAddress": {"aws:SourceIp": "10.0.0.0/8"}})
    };
    let with_audience = |host: &str, subjects: Value| json!({"StringEquals": {format!("{host}:sub"): subjects, format!("{host}:aud"): "openshift"}});
    for (before, after) in [
        (vec![], vec![only(json!(["a", "b"]))]),
        (
            vec![allow(&provider, from_office(json!(["a", "x"])))],
            vec![from_office(json!(["a", "b"]))],
        ),
        (
            vec![
                allow(&provider, only(json!("a"))),
                allow(&provider, from_office(json!("x"))),
            ],
            vec![only(json!("a")), from_office(json!("b"))],
        ),
        (
            vec![allow(
                &provider,
                json!({"StringLike": {"id.example:sub": "*"}}),
            )],
            vec![only(json!(["a", "b"]))],
        ),
        (
            vec![allow(
                &provider,
                json!({"IpAddress": {"aws:SourceIp": "10.0.0.0/8"}}),
            )],
            vec![from_office(json!(["a", "b"]))],
        ),
        (
            vec![allow(&dead, with_audience("old.example", json!("a")))],
            vec![with_audience("id.example", json!(["a", "b"]))],
        ),
    ] {
        let result = trust::with_subjects(
            &Policy::of(before),
            &provider,
            std::slice::from_ref(&dead),
            &["a".into(), "b".into()],
        );
        assert!(
            result.means(&Policy::of(
                after
                    .into_iter()
                    .map(|condition| allow(&provider, condition))
            )),
            "{result}"
        );
    }
}
