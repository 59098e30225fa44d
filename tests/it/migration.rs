//! A live stack moves to another issuer, and no login fails on the way.

use crate::support::*;

const MIGRATE: &str = "migrate-issuer";
const FINISH: &[&str] = &["--finish", "--old-tokens-expired"];
const ABORT: &[&str] = &["--abort", "--old-tokens-expired"];

/// From a machine with no state. Returns the new issuer.
fn begin(stack: &Stack, flags: &[&str]) -> String {
    let report = stack
        .elsewhere(None)
        .run(MIGRATE, &[flags, &["--json"]].concat())
        .succeeds()
        .json();
    report["issuer"].as_str().unwrap().into()
}

/// Moves there and aborts, and then moves there for good. Returns the new issuer.
fn round_trip(stack: &Stack, old: &str, flags: &[&str]) -> String {
    let before = stack.counts();
    stack.without_outage(&[old], || {
        let new = begin(stack, flags);
        assert!(stack.accepts(&new, &FIRST));
        stack.elsewhere(None).run(MIGRATE, ABORT).succeeds();
        assert!(!stack.accepts(&new, &FIRST) && stack.counts() == before);
    });
    let new = stack.without_outage(&[old], || begin(stack, flags));
    stack.without_outage(&[&new], || {
        stack.elsewhere(None).run(MIGRATE, FINISH).succeeds()
    });
    assert!(!stack.accepts(old, &FIRST));
    stack.assert_found(&new);
    new
}

#[test]
fn a_reader_that_is_yet_to_be_made_is_not_shown_as_a_gap_to_fill() {
    for access in ["--origin-access=identity", "--origin-access=control"] {
        let moved = Stack::created(&[])
            .run(MIGRATE, &[PRIVATE, access])
            .succeeds()
            .says(&["(the new one)"]);
        assert!(!moved.stderr.contains("<enter"), "{}", moved.stderr);
    }
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_stack_moves_through_every_kind_of_host() {
    let stack = Stack::new();
    let (mut issuer, (shared, _)) = (
        stack.made_by_ccoctl_with_acls(),
        stack.make_shared_bucket(true),
    );
    stack.publish_elsewhere();
    stack.configure(json!({"deploy_seconds": 0.3}));
    let (in_shared, elsewhere) = (
        format!("--existing-bucket={shared}/a"),
        format!("--issuer-url={}", stack.own_url()),
    );
    for (flags, counts) in [
        (vec![PRIVATE], [2, 1, 1, 1, 2]),
        (vec!["--unset=create-private-s3-bucket"], [2, 0, 0, 1, 2]),
        (
            vec![
                PRIVATE,
                "--bucket-namespace=account-regional",
                "--origin-access=control",
            ],
            [2, 1, 1, 1, 2],
        ),
        (vec![&in_shared], [1, 0, 0, 1, 2]),
        (vec![&elsewhere], [1, 0, 0, 1, 2]),
        (vec![PRIVATE], [2, 1, 1, 1, 2]),
    ] {
        println!("to {flags:?}");
        issuer = round_trip(&stack, &issuer, &flags);
        assert_eq!(stack.counts(), counts);
    }
    assert_eq!(stack.objects(&stack.bucket()), [DISCOVERY, "keys.json"]);
    assert_eq!(stack.objects(&shared), ["neighbour/keys.json"]);
}

#[test]
fn a_private_stack_moves_to_the_companys_domain() {
    let stack = Stack::created(&[PRIVATE]);
    let (old, url) = (stack.issuer(), stack.own_url());
    let certificate = format!(
        "--certificate-arn=arn:aws:acm:us-east-1:{}:certificate/1",
        stack.account
    );
    stack.without_outage(&[&old], || {
        let child = stack
            .command(
                MIGRATE,
                &[PRIVATE, &format!("--issuer-url={url}"), &certificate],
            )
            .spawn()
            .unwrap();
        wait_until(|| stack.ids("distributions").len() == 2);
        let listed = stack.admin("cloudfront:ListDistributions", json!({}));
        let domains = each(&listed["DistributionList"]["Items"], "DomainName");
        let new = domains
            .iter()
            .find(|domain| !old.contains(*domain))
            .unwrap();
        stack.point_own_domain_at(new);
        Outcome::of(child.wait_with_output().unwrap())
            .succeeds()
            .says(&["CNAME"]);
    });
    stack.without_outage(&[&url], || stack.run(MIGRATE, FINISH).succeeds());
    assert_eq!(stack.counts(), [1, 1, 1, 1, 2]);
    stack.assert_found(&url);
}

#[test]
fn the_other_commands_keep_both_issuers() {
    let mut stack = Stack::created(&[]);
    let (old, new) = (stack.issuer(), begin(&stack, &[PRIVATE]));
    stack.without_outage(&[&old, &new], || {
        stack.add_second_key().succeeds();
        assert!(stack.accepts(&old, &SECOND) && stack.accepts(&new, &SECOND));
        stack
            .run("keys remove", &["--kid", &SECOND.kid()])
            .succeeds();
        assert!(!stack.accepts(&old, &SECOND) && !stack.accepts(&new, &SECOND));
    });
    stack.write_requests(&["alpha", "beta", "gamma"].map(|namespace| request(namespace, "sqs:*")));
    stack.without_outage(&[&old, &new], || stack.create(&[]).succeeds());
    for issuer in [&old, &new] {
        assert!(stack.assumes(
            &stack.usual_arn("gamma"),
            &FIRST.token(issuer, "gamma:operator")
        ));
    }
    stack.write_requests(
        &["alpha", "beta", "gamma", "delta"].map(|namespace| request(namespace, "sqs:*")),
    );
    stack
        .run(
            "create-iam-roles",
            &["--identity-provider-arn", &stack.provider()],
        )
        .succeeds();
    assert!([&old, &new].iter().all(|it| stack.assumes(
        &stack.usual_arn("delta"),
        &FIRST.token(it, "delta:operator")
    )));
    for command in ["list", "verify", "plan"] {
        stack
            .run(command, &[])
            .succeeds()
            .says(&[&format!("from {old} to {new} (open)")]);
    }
    stack
        .run(MIGRATE, &["--existing-bucket=third"])
        .fails(&["is moving"]);
    stack.run(MIGRATE, &["--finish"]).fails(&["--kubeconfig"]);
    stack.run("delete", &[]).succeeds();
    stack.assert_gone();
}

#[test]
fn other_peoples_roles_are_named_and_only_ever_added_to() {
    let stack = Stack::created(&[]);
    let input = json!({"RoleName": "cart", "AssumeRolePolicyDocument": trust(&stack.provider(), "shop:cart")});
    let arn = stack.admin("iam:CreateRole", input)["Role"]["Arn"].take();
    stack.run(MIGRATE, &[PRIVATE]).succeeds().says(&[
        "--include-role cart",
        "other AWS accounts",
        "oc patch",
    ]);
    stack.run(MIGRATE, FINISH).fails(&["the role cart"]);
    stack
        .run(MIGRATE, &["--include-role=typo"])
        .fails(&["there is no role typo"]);
    stack.run(MIGRATE, &["--include-role=cart"]).succeeds();
    stack
        .run(MIGRATE, FINISH)
        .succeeds()
        .says(&["cart", "dead statement"]);
    assert!(stack.assumes(
        arn.as_str().unwrap(),
        &FIRST.token(&stack.issuer(), "shop:cart")
    ));
    let trust =
        stack.admin("iam:GetRole", json!({"RoleName": "cart"}))["Role"]["AssumeRolePolicyDocument"]
            .take();
    assert_eq!(trust["Statement"].as_array().unwrap().len(), 2);
    stack.forget_calls();
    stack.run(MIGRATE, FINISH).succeeds();
    assert_eq!(stack.writes(), [""; 0]);
}

#[test]
fn what_cannot_work_is_refused_before_any_write() {
    let mut stack = Stack::new();
    let mut large = request("alpha", "sqs:*");
    large["spec"]["serviceAccountNames"] = (0..25)
        .map(|index| format!("a-long-account-name-{index}"))
        .collect();
    stack.write_requests(&[large]);
    stack.create(&[]).succeeds();
    stack.forget_calls();
    stack
        .run(MIGRATE, &[PRIVATE])
        .fails(&["with both issuers", "2048"]);
    stack
        .run(MIGRATE, &[])
        .exits(2)
        .says(&["no flag names a new host"]);
    stack.run(MIGRATE, &["--finish", "--abort"]).exits(2);
    assert_eq!(stack.writes(), [""; 0]);
}
