use super::*;
use crate::model::join;
use crate::model::names::RoleArn;
use serde_json::{Value, json};

const ME: &str = "arn:aws:iam::123456789012:role/me";
const ADMIN: &str = "arn:aws:iam::123456789012:role/admin";
const KEYS: &str = "arn:aws:s3:::prod-oidc/keys.json";

fn allow(actions: &[&str], resource: &str) -> Value {
    json!({"Effect": "Allow", "Action": actions, "Resource": resource})
}

fn with(mut statement: Value, key: &str, value: Value) -> Value {
    statement[key] = value;
    statement
}

fn deny(actions: &[&str], resource: &str) -> Value {
    with(allow(actions, resource), "Effect", json!("Deny"))
}

/// The actions of each power.
fn found(statements: Vec<Value>, boundary: Option<Value>, of_bucket: Vec<Value>) -> String {
    let me: RoleArn = ME.parse().unwrap();
    let trust = json!({"Effect": "Allow", "Principal": {"AWS": "123456789012"}, "Action": "sts:AssumeRole"});
    let admin = RoleSummary::described(ADMIN.parse().unwrap(), Policy::of([trust]), None, 0);
    let grants = Vec::from_iter(Policy::of(of_bucket).grants());
    let of_issuers = [(
        Reach::Documents,
        Target {
            arn: KEYS.into(),
            grants,
            ..Target::default()
        },
    )];
    let own_policies = ["arn:aws:iam::123456789012:policy/mine".parse().unwrap()];
    let role = Effective::of(
        &me,
        [&Policy::of(statements)],
        boundary.map(|it| Policy::of([it])).as_ref(),
    );
    let prizes = Prizes {
        of_issuers: &of_issuers,
        stronger_roles: &[&admin],
        own_policies: &own_policies,
    };
    join(
        of(&role, prizes)
            .iter()
            .map(|power| power.actions.join("+")),
    )
}

#[test]
fn a_power_is_what_is_effective_and_leads_somewhere() {
    let runs = || allow(&["ec2:RunInstances", "lambda:CreateFunction"], "*");
    let only_to = |service| json!({"StringEquals": {"iam:PassedToService": service}});
    let passes = |resource| allow(&["iam:PassRole"], resource);
    let all_but_iam = json!({"Effect": "Allow", "NotAction": ["iam:*", "sts:*"], "Resource": "*"});
    let in_one_network = json!({"StringNotEquals": {"aws:SourceVpc": "vpc-1"}});
    let bounded =
        json!({"StringEquals": {"iam:PermissionsBoundary": "arn:aws:iam::123456789012:policy/b"}});
    for (statements, expected) in [
        (vec![allow(&["*"], "*")], "any action"),
        (
            vec![
                allow(&["*"], "*"),
                with(deny(&["*"], "*"), "Condition", in_one_network),
            ],
            "any action",
        ),
        (vec![all_but_iam], "s3:PutObject"),
        (
            vec![allow(&["IAM:attachUSER*"], "*")],
            "iam:AttachUserPolicy",
        ),
        (
            vec![allow(&["iam:Create*"], "*"), deny(&["iam:*"], "*")],
            "",
        ),
        (
            vec![allow(
                &["iam:CreateAccessKey"],
                "arn:aws:iam::*:user/${aws:username}",
            )],
            "",
        ),
        (vec![allow(&["iam:PutRolePolicy"], ME)], "iam:PutRolePolicy"),
        (
            vec![allow(&["iam:PutRolePolicy"], "arn:aws:iam::*:role/other")],
            "",
        ),
        (
            vec![with(
                allow(&["iam:PutRolePolicy"], "*"),
                "Condition",
                bounded,
            )],
            "",
        ),
        (
            vec![allow(
                &["iam:CreatePolicyVersion"],
                "arn:aws:iam::*:policy/mi*",
            )],
            "iam:CreatePolicyVersion",
        ),
        (vec![passes("*")], ""),
        (
            vec![
                with(passes("*"), "Condition", only_to("lambda.amazonaws.com")),
                runs(),
            ],
            "iam:PassRole+lambda:CreateFunction",
        ),
        (
            vec![
                with(passes("*"), "Condition", only_to("rds.amazonaws.com")),
                runs(),
            ],
            "",
        ),
        (vec![passes(ADMIN), runs()], ""),
        (
            vec![allow(&["sts:AssumeRole"], "arn:aws:iam::*:role/ad*")],
            "sts:AssumeRole",
        ),
        (
            vec![allow(&["sts:AssumeRole"], "arn:aws:iam::*:role/dns")],
            "",
        ),
        (vec![allow(&["s3:*"], "arn:aws:s3:::orders/*")], ""),
        (
            vec![allow(&["s3:*"], "arn:aws:s3:::*-oidc/*")],
            "s3:PutObject",
        ),
    ] {
        assert_eq!(
            found(statements.clone(), None, Vec::new()),
            expected,
            "{statements:?}"
        );
    }
}

#[test]
fn a_boundary_and_a_buckets_policy_count() {
    let everything = || vec![allow(&["*"], "*")];
    assert_eq!(
        found(everything(), Some(allow(&["route53:*"], "*")), Vec::new()),
        ""
    );
    assert_eq!(
        found(
            everything(),
            Some(allow(&["iam:PutRolePolicy"], ME)),
            Vec::new()
        ),
        ""
    );
    let for_me = |statement| with(statement, "Principal", json!({"AWS": ME}));
    assert_eq!(
        found(Vec::new(), None, vec![for_me(allow(&["s3:*"], KEYS))]),
        "s3:PutObject"
    );
    let only = |arn| {
        let denial = with(deny(&["s3:Put*"], KEYS), "Principal", json!("*"));
        vec![with(
            denial,
            "Condition",
            json!({"ArnNotLike": {"aws:PrincipalArn": arn}}),
        )]
    };
    assert_eq!(
        found(vec![allow(&["s3:PutObject"], "*")], None, only(ADMIN)),
        ""
    );
    assert_eq!(
        found(vec![allow(&["s3:PutObject"], "*")], None, only(ME)),
        "s3:PutObject"
    );
}
