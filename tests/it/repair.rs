//! A rerun without state repairs what is ours and keeps what is other people's.

use crate::support::*;

type Damage = fn(&Stack);

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn each_kind_of_damage_is_named_by_verify_and_repaired_by_a_rerun() {
    let damages: [(Option<&str>, Damage); 12] = [
        (Some("bucket policy"), |stack| {
            drop(stack.s3("DeleteBucketPolicy", json!({})))
        }),
        (Some("bucket privacy"), |stack| {
            drop(stack.s3("DeletePublicAccessBlock", json!({})))
        }),
        (None, |stack| {
            drop(stack.s3("DeleteBucketTagging", json!({})))
        }),
        (None, |stack| {
            drop(stack.s3("DeleteObjectTagging", json!({"Key": "keys.json"})))
        }),
        (Some("keys.json"), |stack| {
            drop(stack.s3("PutObject", json!({"Key": "keys.json", "Body": "{"})))
        }),
        (Some("discovery document"), |stack| {
            drop(
                stack.s3(
                    "PutObject",
                    json!({"Key": DISCOVERY, "Body": json!({"issuer": stack.bucket_url()}).to_string()}),
                ),
            )
        }),
        (Some("distribution"), |stack| {
            stack.edit_distribution(|config| config["Enabled"] = json!(false))
        }),
        (Some("distribution"), |stack| {
            stack.edit_distribution(|config| {
                config["Origins"]["Items"][0]["DomainName"] = json!("x.example")
            })
        }),
        (Some("identity provider"), |stack| {
            drop(stack.admin(
                "iam:DeleteOpenIDConnectProvider",
                json!({"OpenIDConnectProviderArn": stack.provider()}),
            ))
        }),
        (Some("identity provider"), |stack| {
            stack.admin(
                "iam:RemoveClientIDFromOpenIDConnectProvider",
                json!({"OpenIDConnectProviderArn": stack.provider(), "ClientID": "openshift"}),
            );
        }),
        (Some("trust of alpha/aws"), |stack| {
            drop(stack.on_role(
                "alpha",
                "UpdateAssumeRolePolicy",
                json!({"PolicyDocument": trust(&stack.provider(), "alpha:stranger")}),
            ))
        }),
        (Some("permissions of alpha/aws"), |stack| {
            stack.edit_own_policy("alpha", &["sqs:*"])
        }),
    ];
    for (check, damage) in damages {
        let mut stack = Stack::created(&[PRIVATE]);
        let issuer = stack.issuer();
        damage(&stack);
        stack.new_machine(Some(&FIRST));
        let checks = stack
            .run("verify", &["--json"])
            .exits(check.is_some().into())
            .json()["checks"]
            .take();
        assert_eq!(
            checks
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["status"] == "failed")
                .and_then(|it| it["name"].as_str()),
            check
        );
        stack.create(&[]).succeeds();
        stack.assert_complete(true);
        assert_eq!((stack.issuer(), stack.granted("alpha").len()), (issuer, 1));
        stack.run("verify", &[]).succeeds();
    }
}

#[test]
fn other_peoples_additions_survive() {
    let stack = Stack::created(&[]);
    let tls_only = json!({"Sid": "TlsOnly", "Effect": "Deny", "Principal": "*", "Action": "s3:*",
        "Resource": format!("arn:aws:s3:::{}/*", stack.bucket()),
        "Condition": {"Bool": {"aws:SecureTransport": "false"}}});
    stack.s3(
        "PutBucketPolicy",
        json!({"Policy": json!({"Version": "2012-10-17", "Statement": [tls_only]}).to_string()}),
    );
    stack.s3(
        "PutBucketTagging",
        json!({"Tagging": {"TagSet": [{"Key": "team", "Value": "red"}]}}),
    );
    stack.on_role(
        "alpha",
        "PutRolePolicy",
        json!({"PolicyName": "audit", "PolicyDocument": allow(&["logs:PutLogEvents"])}),
    );
    let ec2 = json!({"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"});
    stack.on_role(
        "alpha",
        "UpdateAssumeRolePolicy",
        json!({"PolicyDocument": json!({"Version": "2012-10-17", "Statement": [ec2]}).to_string()}),
    );
    stack.create(&[]).succeeds();
    stack.assert_complete(false);
    assert_eq!(
        stack.granted("alpha"),
        ["ec2:DescribeInstances", "logs:PutLogEvents"]
    );
    assert!(stack.tag_keys()[0].contains(&"team".into()));
    assert!(
        stack
            .s3("GetBucketPolicy", json!({}))
            .to_string()
            .contains("TlsOnly")
    );
    assert!(
        stack
            .on_role("alpha", "GetRole", json!({}))
            .to_string()
            .contains("ec2.amazonaws.com")
    );
}

#[test]
fn an_unreadable_bucket_policy_is_put_only_when_the_issuer_answers_403() {
    for mode in MODES {
        let stack = Stack::created(mode);
        stack.configure(json!({"caller_policy": documented_permissions()}));
        stack.s3("DeleteBucketPolicy", json!({}));
        stack
            .create(&[])
            .succeeds()
            .says(&["cannot be read", "replacing the whole policy"]);
        stack.assert_complete(!mode.is_empty());
    }
}

#[test]
fn state_of_a_deleted_stack_starts_afresh() {
    let mut stack = Stack::created(&[PRIVATE, "--tag", "team=red"]);
    stack.run("delete", &[]).succeeds();
    stack.region = "us-west-2";
    stack.create(&[]).succeeds();
    stack.assert_complete(false);
    assert!(!stack.tag_keys().concat().contains(&"team".into()));
}

#[test]
fn a_bucket_that_a_lookup_missed_is_not_treated_as_new() {
    for region in ["eu-central-1", "us-east-1"] {
        let mut stack = Stack::new();
        stack.region = region;
        stack.create(&[]).succeeds();
        stack.s3(
            "PutBucketTagging",
            json!({"Tagging": {"TagSet": [{"Key": "team", "Value": "red"}]}}),
        );
        stack.configure(
            json!({"rules": [{"effect": "404 NoSuchBucket", "action": "s3:List*", "times": 1}]}),
        );
        stack.create(&[]).succeeds();
        stack.assert_complete(false);
        assert!(stack.tag_keys()[0].contains(&"team".into()));
    }
}

#[test]
fn a_private_attempt_that_got_nowhere_can_be_unset() {
    let stack = Stack::new();
    stack.deny(&["cloudfront:Create*"]);
    stack
        .create(&[PRIVATE])
        .fails(&["cloudfront:CreateCloudFrontOriginAccessIdentity"]);
    stack
        .create(&[])
        .fails(&["cloudfront:CreateCloudFrontOriginAccessIdentity"]);
    stack
        .create(&["--unset", "create-private-s3-bucket"])
        .succeeds();
    stack.assert_complete(false);
}

#[test]
fn two_machines_at_once_end_with_one_stack_and_both_keys() {
    for mode in MODES {
        let first = Stack::new();
        let mut second = first.clone();
        second.new_machine(Some(&SECOND));
        first.configure(json!({"latency": 0.05}));
        for run in [&first, &second].map(|stack| stack.command("create-all", mode).spawn().unwrap())
        {
            Outcome::of(run.wait_with_output().unwrap()).succeeds();
        }
        first.assert_complete(!mode.is_empty());
        second.assert_complete(!mode.is_empty());
    }
}
