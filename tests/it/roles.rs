//! Roles over time: naming, upgrades, add-ons and pruning.

use crate::support::*;

#[test]
fn an_upgrade_updates_roles_in_place() {
    let mut stack = Stack::created(&[]);
    let role_id = stack.on_role("alpha", "GetRole", json!({}))["Role"]["RoleId"].take();
    let mut newer = request("alpha", "ec2:RunInstances");
    newer["spec"]["serviceAccountNames"] = json!(["node"]);
    newer["spec"]["cloudTokenPath"] = json!("/run/token");
    stack.write_requests(&[newer]);
    stack.create(&[]).succeeds().says(&[
        "- ec2:DescribeInstances on *",
        &stack.role("beta"),
        "--prune",
    ]);
    assert_eq!(
        stack.on_role("alpha", "GetRole", json!({}))["Role"]["RoleId"],
        role_id
    );
    assert!(
        stack.can_log_in("alpha", "node", &FIRST) && !stack.can_log_in("alpha", "operator", &FIRST)
    );
    assert!(stack.can_log_in("beta", "operator", &FIRST));
    assert!(
        stack
            .read("manifests/alpha-aws-credentials.yaml")
            .contains("web_identity_token_file = /run/token\n")
    );
    assert!(!stack.create(&[]).succeeds().stderr.contains("hand edits"));
}

#[test]
fn long_names_never_share_or_swap_a_role() {
    let mut stack = Stack::new();
    stack.name = format!("{:x<58}", stack.name);
    let [first, second] = [
        request("openshift-a", "s3:GetObject"),
        request("openshift-b", "ec2:RunInstances"),
    ];
    stack.write_requests(std::slice::from_ref(&second));
    stack.create(&[]).succeeds();
    let held = stack.role_arn("openshift-b");
    stack.new_machine(Some(&FIRST));
    stack.write_requests(&[first, second]);
    stack.create(&[]).succeeds();
    assert_eq!(stack.role_arn("openshift-b"), held);
    assert_eq!(
        [stack.granted("openshift-a"), stack.granted("openshift-b")],
        [["s3:GetObject"], ["ec2:RunInstances"]]
    );
    stack.run("delete", &[]).succeeds();
    stack.assert_gone();
}

#[test]
fn an_add_on_has_its_own_name_in_the_same_directory() {
    let stack = Stack::created(&[]);
    let mut add_on = stack.clone();
    add_on.name = "Add.On".into();
    add_on.write_requests(&[request("gamma", "sqs:*")]);
    add_on
        .run(
            "create-iam-roles",
            &["--identity-provider-arn", &stack.provider()],
        )
        .succeeds();
    add_on
        .run("verify", &[])
        .succeeds()
        .says(&["STS accepts system:serviceaccount:gamma:operator"]);
    add_on
        .run("delete", &["--output-dir", stack.out.to_str().unwrap()])
        .succeeds();
    stack.assert_complete(false);
}

#[test]
fn prune_deletes_only_roles_that_are_unnamed_and_unused() {
    let mut stack = Stack::new();
    let [alpha, beta, mut gated] =
        ["alpha", "beta", "gated"].map(|namespace| request(namespace, "s3:GetObject"));
    gated["metadata"] =
        json!({"annotations": {"release.openshift.io/feature-set": "TechPreviewNoUpgrade"}});
    stack.write_requests(&[alpha.clone(), beta, gated.clone()]);
    stack.create(&["--enable-tech-preview"]).succeeds();

    stack.write_requests(&[request("unrelated", "s3:GetObject")]);
    stack.refuses(&["--prune"], &["match none"]);
    stack.write_requests(&[alpha, gated.clone()]);
    stack
        .run("plan", &["--prune", "--check"])
        .exits(3)
        .says(&[&format!("delete     role {}", stack.role("beta"))]);
    stack.create(&["--prune"]).succeeds();
    assert_eq!(
        stack.ids("roles"),
        [stack.role("alpha"), stack.role("gated")]
    );
    assert!(
        !stack
            .out
            .join("manifests/beta-aws-credentials.yaml")
            .exists()
    );

    assert!(stack.can_log_in("alpha", "operator", &FIRST));
    stack.write_requests(&[gated]);
    stack.refuses(
        &["--prune", "--enable-tech-preview"],
        &[&stack.role("alpha"), "24 hours"],
    );
}
