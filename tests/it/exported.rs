//! Stacks that Terraform manages, and issuers that others have made. The real apply is in the
//! end-to-end tests.

use crate::support::*;

/// As an apply leaves it: the export's mark stands in for the owner tag.
fn exported() -> Stack {
    let mut stack = Stack::created(&[]);
    let owner = json!([format!(
        "openshift.io/cloud-credential-operator/{}",
        stack.name
    )]);
    let tags = json!([{"Key": format!("credstrap/exported/{}", stack.name), "Value": "terraform"},
        {"Key": "Name", "Value": stack.name}]);
    stack.s3("PutBucketTagging", json!({"Tagging": {"TagSet": tags}}));
    for key in [DISCOVERY, "keys.json"] {
        stack.s3(
            "PutObjectTagging",
            json!({"Key": key, "Tagging": {"TagSet": tags}}),
        );
    }
    stack.admin(
        "iam:TagOpenIDConnectProvider",
        json!({"OpenIDConnectProviderArn": stack.provider(), "Tags": tags}),
    );
    stack.admin(
        "iam:UntagOpenIDConnectProvider",
        json!({"OpenIDConnectProviderArn": stack.provider(), "TagKeys": owner}),
    );
    for namespace in ["alpha", "beta"] {
        stack.on_role(namespace, "TagRole", json!({"Tags": tags}));
        stack.on_role(namespace, "UntagRole", json!({"TagKeys": owner}));
    }
    stack.new_machine(Some(&FIRST));
    stack.forget_calls();
    stack
}

#[test]
fn an_exported_stack_is_seen_and_no_command_writes_to_it() {
    let mut stack = exported();
    stack.create(&[]).succeeds().says(&["INSTALL_DIR"]);
    assert!(stack.can_log_in("alpha", "operator", &FIRST));
    stack.run("verify", &["--strict"]).succeeds();
    assert_eq!(
        stack.run("list", &["--json"]).succeeds().json()["stacks"][0]["exported"],
        true
    );

    let (key, policy) = (
        stack.write_file(SECOND.public_pem()),
        stack.write_file(allow(&["sqs:*"])),
    );
    for (verb, flags) in [
        ("delete", &[][..]),
        ("migrate-issuer", &[PRIVATE]),
        ("keys add", &["--public-key-file", &key]),
        ("workloads add", &["shop/cart", "--policy-file", &policy]),
        ("create-all", &["--harden"]),
        (
            "create-iam-roles",
            &[
                "--identity-provider-arn",
                &stack.provider(),
                "--tag=team=red",
            ],
        ),
    ] {
        stack
            .elsewhere(Some(&FIRST))
            .run(verb, flags)
            .fails(&["Terraform manages"]);
    }
    stack.configure(json!({"days_pass": 40}));
    stack
        .run("cleanup", &["--unused-for=7d", "--yes"])
        .succeeds()
        .says(&["Terraform manages"]);

    stack.write_requests(&[
        request("alpha", "ec2:RunInstances"),
        request("beta", "s3:GetObject"),
    ]);
    stack
        .run("plan", &["--check"])
        .exits(3)
        .says(&["+ ec2:RunInstances", "export again"]);
    stack
        .create(&[])
        .fails(&["+ ec2:RunInstances", "export again"]);
    assert_eq!(stack.writes(), [""; 0]);
}

#[test]
fn what_cannot_be_read_of_an_exported_stack_is_not_put_again() {
    let mut stack = exported();
    stack.new_machine(None);
    stack.deny(&["iam:GetRolePolicy", "s3:GetPublicAccessBlock"]);
    stack
        .create(&[])
        .succeeds()
        .says(&["is not checked", "none was made"]);
    assert_eq!(stack.writes(), [""; 0]);
}

#[test]
fn another_stack_cannot_join_an_exported_role() {
    let stack = exported();
    let green = stack.sibling("green");
    green.create(&[]).succeeds();
    stack.forget_calls();
    green
        .run(
            "workloads add",
            &["alpha/operator", "--join-role", &stack.usual_arn("alpha")],
        )
        .fails(&["Terraform manages"]);
    assert_eq!(stack.writes(), [""; 0]);
}

#[test]
fn a_revocation_does_not_wait_for_terraform_and_takes_nothing_over() {
    let stack = exported();
    stack
        .run("keys revoke", &["--kid", &FIRST.kid()])
        .succeeds()
        .says(&["next apply would publish"]);
    assert!(!stack.accepts(&stack.bucket_url(), &FIRST));
    assert!(
        !stack
            .tag_keys()
            .concat()
            .iter()
            .any(|key| key.starts_with("openshift.io/"))
    );
}

#[test]
fn what_a_module_cannot_hold_is_refused_by_name() {
    let mut stack = Stack::new();
    for flag in [
        "--escrow-key",
        "--existing-roles",
        "--keys-from-cluster",
        "--existing-bucket=shared",
        "--issuer-url=https://id.example",
    ] {
        stack
            .run("export", &["--format=terraform", flag])
            .fails(&[&format!(
                "{} cannot be exported",
                flag.split('=').next().unwrap()
            )]);
    }
    stack
        .run("export", &["--format=cloudformation"])
        .exits(2)
        .says(&["--identity-provider-arn"]);
    stack.new_machine(None);
    stack
        .run("export", &["--format=terraform"])
        .fails(&["create-key-pair"]);
    assert!(stack.calls().is_empty() && stack.out.read_dir().unwrap().next().is_none());
}

/// Its provider, and both roles under their usual names, with no tag.
fn make_by_hand(stack: &Stack, issuer: &str) {
    let provider = stack.make_provider(issuer);
    for (namespace, action) in [("alpha", "ec2:DescribeInstances"), ("beta", "s3:GetObject")] {
        stack.on_role(
            namespace,
            "CreateRole",
            json!({"AssumeRolePolicyDocument": trust(&provider, &format!("{namespace}:operator"))}),
        );
        stack.edit_own_policy(namespace, &[action]);
    }
}

#[test]
fn an_issuer_that_others_made_is_checked_and_never_becomes_ours() {
    let (elsewhere, in_a_bucket_of_our_name) = (Stack::new(), Stack::new());
    elsewhere.publish_elsewhere();
    let bucket_url = in_a_bucket_of_our_name.bucket_url();
    in_a_bucket_of_our_name.make_bucket();
    in_a_bucket_of_our_name.let_read(&in_a_bucket_of_our_name.bucket(), json!("*"), "");
    in_a_bucket_of_our_name.make_documents("", &bucket_url, json!({}));

    for (stack, issuer) in [
        (&elsewhere, elsewhere.own_url()),
        (&in_a_bucket_of_our_name, bucket_url),
    ] {
        make_by_hand(stack, &issuer);
        let flags = ["--issuer-url", &issuer, "--existing-roles"];
        stack
            .elsewhere(Some(&SECOND))
            .refuses(&flags, &["lacks the key", &SECOND.kid()]);
        stack.create(&flags).succeeds().says(&["INSTALL_DIR"]);
        stack.create(&[]).succeeds();
        stack.run("verify", &[]).succeeds();
        assert!(stack.issuer() == issuer && !stack.out.join("issuer").exists());
        stack.run("delete", &[]);
        assert!(
            stack.writes().is_empty()
                && stack.can_log_in("alpha", "operator", &stack.installer_key())
        );
    }
}
