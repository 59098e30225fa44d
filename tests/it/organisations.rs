//! Organisations' policies, which only a real request shows.

use crate::support::*;

const LOGIN: &str = "sts:AssumeRoleWithWebIdentity";

fn logins(stack: &Stack) -> usize {
    stack
        .calls()
        .iter()
        .filter(|call| call["action"] == LOGIN)
        .count()
}

#[test]
fn a_create_is_not_done_until_a_login_works() {
    let stack = Stack::new();
    stack.configure(json!({"trusted_issuers": []}));
    let host = stack.bucket_url().replace("https://", "");
    stack
        .create(&[])
        .fails(&["RCP", &format!("have {host} added")]);
    assert!(!stack.out.join("manifests").exists());

    stack.configure(json!({"trusted_issuers": [stack.bucket_url()], "calls": []}));
    stack.create(&[]).succeeds();
    assert_eq!((logins(&stack), stack.writes().len()), (1, 0));
    stack.forget_calls();
    stack.create(&[]).succeeds();
    assert_eq!(logins(&stack), 0);
}

#[test]
fn the_login_waits_for_iam_and_for_a_cached_key_set() {
    let mut stack = Stack::new();
    stack.configure(json!({"iam_lag": 2, "key_cache_seconds": 6}));
    stack.create(&[]).succeeds();
    stack.assert_complete(false);
    stack.new_machine(Some(&SECOND));
    stack.create(&[]).succeeds();
    assert!(stack.can_log_in("alpha", "operator", &SECOND));
}

#[test]
fn the_login_is_skipped_where_it_cannot_or_must_not_be_made() {
    for flag in ["--no-wait", "--internal"] {
        assert_eq!(logins(&Stack::created(&[flag])), 0, "{flag}");
    }
    let stack = Stack::created(&["--no-wait"]);
    for namespace in ["alpha", "beta"] {
        let mut policy: Value =
            serde_json::from_str(&trust(&stack.provider(), &format!("{namespace}:operator")))
                .unwrap();
        policy["Statement"][0]["Condition"]["StringEquals"]["aws:SourceVpc"] = json!("vpc-1");
        stack.on_role(
            namespace,
            "UpdateAssumeRolePolicy",
            json!({"PolicyDocument": policy.to_string()}),
        );
    }
    stack.create(&[]).succeeds();
    assert_eq!(logins(&stack), 0);
}

#[test]
fn the_three_steps_of_ccoctl_end_with_the_login_too() {
    let mut stack = Stack::new();
    stack.run("create-identity-provider", &[]).succeeds();
    let provider = ["--identity-provider-arn", &stack.provider()].map(String::from);
    stack
        .run("create-iam-roles", &[&provider[0], &provider[1]])
        .succeeds();
    assert_eq!(logins(&stack), 1);

    // This issuer knows no such key.
    stack.new_machine(Some(&SECOND));
    stack
        .run("create-iam-roles", &[&provider[0], &provider[1]])
        .succeeds();
    assert_eq!(logins(&stack), 1);
}

#[test]
fn the_login_is_no_use_of_the_stack() {
    for keeps_state in [true, false] {
        let mut stack = Stack::created(&[]);
        assert!(
            stack.on_role("beta", "GetRole", json!({}))["Role"]["RoleLastUsed"]["LastUsedDate"]
                .is_string()
        );
        if !keeps_state {
            std::fs::remove_file(stack.state_file()).unwrap();
        }
        stack.write_requests(&[request("alpha", "ec2:DescribeInstances")]);
        stack.create(&["--prune"]).succeeds();
        assert_eq!(stack.ids("roles"), [stack.role("alpha")]);
    }
    let stack = Stack::created(&[]);
    assert!(
        !stack
            .answering("n\n", "delete", &[])
            .succeeds()
            .stdout
            .contains("may be in use")
    );
    stack.assert_gone();
}

#[test]
fn a_new_stack_whose_identity_is_shut_out_goes_on_with_a_control() {
    let stack = Stack::new();
    stack.configure(json!({"only_own_readers": true}));
    stack
        .create(&[PRIVATE])
        .succeeds()
        .says(&["origin access control"]);
    stack.assert_complete(true);
    assert_eq!(stack.ids("controls").len(), 1);
    stack.forget_calls();
    stack.create(&[PRIVATE]).succeeds();
    assert_eq!(stack.writes(), [""; 0]);
}

#[test]
#[ignore = "waits out two refusals"]
fn the_hints_lead_from_a_public_bucket_to_one_that_works() {
    let stack = Stack::new();
    stack.configure(json!({"only_own_readers": true}));
    stack.create(&[]).fails(&["RCP", PRIVATE]);
    stack.deny_permission("cloudfront:*OriginAccessControl*");
    stack
        .create(&[PRIVATE])
        .fails(&["RCP", "--origin-access control", "credstrap permissions"]);
    let flags = [PRIVATE, "--origin-access=control"];
    stack.configure(json!({"caller_policy": stack.run("permissions", &flags).json()}));
    stack.create(&flags).succeeds();
    stack.assert_complete(true);
}

#[test]
fn a_flag_swaps_a_live_identity_for_a_control_from_any_point() {
    let flags = ["--origin-access=control"];
    let stack = Stack::created(&[PRIVATE]);
    let issuer = stack.issuer();
    stack.without_outage(&[&issuer], || {
        let rule = json!({"effect": "freeze-before", "action": "cloudfront:UpdateDistribution"});
        assert!(stack.kill_at(rule, "create-all", &flags));
        stack.create(&[]).succeeds();
    });
    stack.assert_complete(true);
    assert_eq!((stack.issuer(), stack.ids("controls").len()), (issuer, 1));
}

#[test]
fn a_switch_by_hand_is_not_advised_before_a_login_works() {
    let mut stack = Stack::created(&["--escrow-key"]);
    stack.configure(json!({"trusted_issuers": [stack.bucket_url()]}));
    stack.new_machine(None);
    let refusal = stack
        .run("migrate-issuer", &[PRIVATE])
        .fails(&["RCP", ".cloudfront.net added"]);
    assert!(!refusal.stdout.contains("oc patch"));
}

#[test]
fn a_denial_that_no_allow_lifts_says_who_can() {
    let stack = Stack::new();
    let text = "403 AccessDenied Your account must be verified before you can add new CloudFront resources.";
    stack.configure(
        json!({"rules": [{"effect": text, "action": "cloudfront:CreateDistribution*"}]}),
    );
    assert!(
        !stack
            .create(&[PRIVATE])
            .fails(&["AWS Support"])
            .stderr
            .contains("allow `")
    );
}
