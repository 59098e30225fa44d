//! Every command sees the same stack, whoever made it.

use crate::support::*;

#[test]
fn a_stack_moved_by_ccoctls_guide_is_served_from_its_live_documents() {
    let stack = Stack::new();
    let issuer = stack.moved_by_ccoctls_guide();
    let listed = stack.run("list", &["--json"]).succeeds().json()["stacks"][0].take();
    assert_eq!(
        json!([listed["mode"], listed["issuer"], listed["complete"]]),
        json!(["private", issuer, true])
    );
    stack
        .run("verify", &[])
        .succeeds()
        .says(&["warning: these lack the owner tag", "0 failed"]);
    stack.without_outage(&[&issuer], || {
        stack.create(&[PRIVATE]).succeeds();
        // The documents alone must lead there too.
        stack.deny(&["cloudfront:*"]);
        stack.add_second_key().succeeds();
    });
    assert!(
        !stack
            .writes()
            .iter()
            .any(|action| action.contains("Bucket") || action.starts_with("cloudfront"))
    );
    stack
        .run("keys remove", &["--kid", &FIRST.kid()])
        .succeeds();
    assert!(stack.accepts(&issuer, &SECOND) && !stack.accepts(&issuer, &FIRST));
    stack.deny(&[]);
    stack
        .run("delete", &[])
        .fails(&["reads the bucket and is not ours"]);
    assert_eq!(stack.counts(), [1, 1, 1, 0, 0]);
}

#[test]
fn keys_are_not_written_where_it_cannot_be_told_which_documents_are_live() {
    let stack = Stack::new();
    stack.moved_by_ccoctls_guide();
    stack.deny(&["iam:*"]);
    stack
        .add_second_key()
        .fails(&["iam:GetOpenIDConnectProvider"]);
    assert_eq!(stack.writes(), [""; 0]);
}

#[test]
fn documents_that_are_public_by_acl_stay_readable() {
    for (verb, policy) in [
        ("keys add", Value::Null),
        ("create-all", Value::Null),
        ("create-all", documented_permissions()),
    ] {
        let stack = Stack::new();
        let issuer = stack.made_by_ccoctl_with_acls();
        stack.configure(json!({"caller_policy": policy}));
        stack.without_outage(&[&issuer], || {
            stack
                .run(
                    verb,
                    &["--public-key-file", &stack.write_file(SECOND.public_pem())],
                )
                .succeeds()
        });
        assert!(stack.accepts(&issuer, &SECOND));
    }
    let stack = Stack::new();
    stack.made_by_ccoctl_with_acls();
    stack.deny(&["s3:GetObjectAcl"]);
    stack.add_second_key().fails(&["s3:GetObjectAcl"]);
    assert_eq!(stack.writes(), [""; 0]);
}

#[test]
fn delete_spares_a_provider_that_only_looks_like_the_bucket() {
    let stack = Stack::new();
    let theirs = stack.make_provider(&format!("https://{}.s3.storage.example", stack.bucket()));
    stack
        .run("create-iam-roles", &["--identity-provider-arn", &theirs])
        .succeeds();
    stack.run("delete", &[]).succeeds();
    assert_eq!(stack.counts(), [0, 0, 0, 1, 0]);
}

#[test]
fn an_issuer_that_was_moved_to_a_domain_by_hand_stays_there() {
    let stack = Stack::created(&[PRIVATE, "--internal"]);
    let moved = stack.make_provider("https://id.example");
    stack.make_documents("", "https://id.example", json!({}));
    for namespace in ["alpha", "beta"] {
        stack.on_role(
            namespace,
            "UpdateAssumeRolePolicy",
            json!({"PolicyDocument": trust(&moved, &format!("{namespace}:operator"))}),
        );
    }
    assert_eq!(
        stack.create(&["--json"]).succeeds().json()["issuer"],
        "https://id.example"
    );
    assert!(
        stack.s3("GetObject", json!({"Key": DISCOVERY}))["Body"]
            .as_str()
            .unwrap()
            .contains("https://id.example/keys.json")
    );
    stack.run("delete", &[]).succeeds();
    assert_eq!(stack.counts(), [0; 5]);
}

#[test]
fn verify_judges_the_issuer_that_the_roles_trust() {
    let mut stack = Stack::new();
    stack.made_by_ccoctl();
    stack.new_machine(None);
    stack
        .run(
            "create-iam-roles",
            &["--identity-provider-arn", &stack.provider()],
        )
        .succeeds();
    let mut add_on = stack.clone();
    add_on.name += "-extra";
    add_on
        .run(
            "create-iam-roles",
            &["--identity-provider-arn", &stack.provider()],
        )
        .succeeds();
    add_on.new_machine(None);
    add_on
        .run("verify", &[])
        .succeeds()
        .says(&["is not this stack's own"]);
    add_on.refuses(&[], &[&stack.bucket_url()]);

    let shut = json!({"BlockPublicAcls": false, "IgnorePublicAcls": false,
        "BlockPublicPolicy": true, "RestrictPublicBuckets": true});
    stack.s3(
        "PutPublicAccessBlock",
        json!({"PublicAccessBlockConfiguration": shut}),
    );
    stack
        .run("verify", &["--internal"])
        .fails(&["FAILED   bucket privacy"]);
    [DISCOVERY, "keys.json"]
        .into_iter()
        .for_each(|key| drop(stack.s3("DeleteObject", json!({"Key": key}))));
    stack.s3("DeleteBucket", json!({}));
    stack
        .run("verify", &[])
        .fails(&[&format!("the bucket {} is missing", stack.bucket())]);
}

#[test]
fn the_only_roles_boundary_outlives_drift_and_the_role() {
    let mut stack = Stack::new();
    stack.write_requests(&[request("alpha", "sqs:*")]);
    let [strict, weak] = ["strict", "weak"].map(|name| stack.make_policy(name));
    let provider = format!(
        "--identity-provider-arn={}",
        stack.make_provider("https://id.example")
    );
    stack
        .run(
            "create-iam-roles",
            &[&provider, "--permissions-boundary-arn", &strict],
        )
        .succeeds();
    stack.on_role(
        "alpha",
        "PutRolePermissionsBoundary",
        json!({"PermissionsBoundary": weak}),
    );
    stack
        .run("plan", &[&provider, "--check"])
        .says(&["keeps its boundary", &weak]);
    stack
        .run(
            "plan",
            &[&provider, "--check", "--permissions-boundary-arn", &strict],
        )
        .exits(3);
    stack.run("delete", &[]).succeeds();
    stack.run("create-iam-roles", &[&provider]).succeeds();
    assert_eq!(
        stack.on_role("alpha", "GetRole", json!({}))["Role"]["PermissionsBoundary"]["PermissionsBoundaryArn"],
        strict
    );
}

#[test]
fn tags_reach_the_list_of_retired_keys() {
    let stack = Stack::created(&[]);
    stack.add_second_key().succeeds();
    stack
        .run("keys remove", &["--kid", &SECOND.kid()])
        .succeeds();
    stack.create(&["--tag=team=red"]).succeeds();
    assert!(
        each(
            &stack.s3("GetObjectTagging", json!({"Key": "retired-keys.json"}))["TagSet"],
            "Key"
        )
        .contains(&"team".into())
    );
}
