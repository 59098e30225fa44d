//! Endpoints, passing faults, deadlines and interruptions.

use std::fs;

use crate::support::*;

#[test]
fn per_service_endpoints_work_by_host_name_and_with_fips() {
    let mut stack = Stack::new();
    let url = stack
        .environment
        .remove("AWS_ENDPOINT_URL")
        .unwrap()
        .replace("127.0.0.1", "localhost");
    stack.environment.extend(
        ["S3", "IAM", "STS", "CLOUDFRONT"]
            .map(|service| (format!("AWS_ENDPOINT_URL_{service}"), url.clone())),
    );
    stack.environment.extend([
        ("AWS_USE_FIPS_ENDPOINT".into(), "true".into()),
        ("NO_PROXY".into(), "localhost".into()),
    ]);
    stack.create(&[PRIVATE]).succeeds();
    stack.assert_complete(true);
}

#[test]
fn fips_endpoints_are_the_ones_asked_for() {
    let mut stack = Stack::new();
    stack.region = "us-east-2";
    // The sandbox's proxy notes the host, and forwards nothing.
    stack.environment.remove("AWS_ENDPOINT_URL");
    stack
        .environment
        .insert("AWS_USE_FIPS_ENDPOINT".into(), "true".into());
    stack.create(&[]).fails(&["sts:GetCallerIdentity"]);
    assert!(
        stack.configure(json!({}))["issuer_fetches"]
            .as_array()
            .unwrap()
            .contains(&json!("sts-fips.us-east-2.amazonaws.com"))
    );
}

#[test]
fn an_issuer_out_of_reach_is_a_warning_and_a_bad_bundle_an_error() {
    let mut stack = Stack::new();
    stack.environment.remove("AWS_CA_BUNDLE");
    stack
        .create(&[])
        .succeeds()
        .says(&["warning: cannot reach"]);
    stack.environment.insert(
        "AWS_CA_BUNDLE".into(),
        stack.write_file("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"),
    );
    stack.refuses(&[], &["AWS_CA_BUNDLE"]);
}

#[test]
fn passing_faults_are_ridden_out() {
    let stack = Stack::new();
    let rules = [
        ("throttle", "iam:*", 8),
        ("error", "cloudfront:GetDistribution", 3),
        ("404 NoSuchBucket", "s3:Put*", 2),
        ("409 OperationAborted", "s3:PutBucketPolicy", 2),
        ("400 MalformedPolicyDocument", "iam:CreateRole", 1),
        ("404 NoSuchEntity", "iam:PutRolePolicy", 2),
        ("400 OpenIdIdpCommunicationError", "iam:CreateOpenID*", 2),
    ];
    let rules = rules
        .map(|(effect, action, times)| json!({"effect": effect, "action": action, "times": times}));
    stack.configure(json!({"rules": rules, "identity_lag": 1, "deploy_seconds": 1}));
    stack.create(&[PRIVATE]).succeeds();
    stack.assert_complete(true);
}

#[test]
fn lagging_listings_need_no_second_run() {
    let mut stack = Stack::new();
    stack.configure(json!({"list_lag": 4}));
    stack.create(&[PRIVATE]).succeeds();
    stack.new_machine(Some(&FIRST));
    stack.create(&[]).succeeds();
    stack.assert_complete(true);

    let stack = Stack::new();
    stack.configure(json!({"list_lag": 4}));
    stack.create(&[PRIVATE]).succeeds();
    stack.run("delete", &[]).succeeds();
    stack.configure(json!({"list_lag": 0}));
    stack.assert_gone();
}

#[test]
fn a_second_run_stops_and_ctrl_c_and_the_deadline_say_how_to_go_on() {
    let stack = Stack::new();
    stack.configure(json!({"deploy_seconds": 600}));
    let first = stack
        .command("create-all", &[PRIVATE, "--json", "--timeout=2m"])
        .spawn()
        .unwrap();
    wait_until(|| !stack.ids("distributions").is_empty());
    stack.create(&[PRIVATE]).fails(&["another credstrap run"]);
    assert!(
        std::process::Command::new("sh")
            .args(["-c", &format!("kill -INT {}", first.id())])
            .status()
            .unwrap()
            .success()
    );
    let interrupted = Outcome::of(first.wait_with_output().unwrap())
        .exits(130)
        .says(&["same command again"]);
    assert_eq!(interrupted.json()["error"]["kind"], "interrupted");
    stack
        .create(&["--timeout", "2s"])
        .fails(&["timed out after 2s", "same command again"]);
}

#[test]
fn damaged_state_is_rebuilt_and_foreign_state_is_refused() {
    let stack = Stack::created(&[PRIVATE]);
    let state = fs::read_to_string(stack.state_file()).unwrap();
    assert!(
        [
            "buckets",
            "distributions",
            "identities",
            "providers",
            "roles"
        ]
        .iter()
        .all(|kind| state.contains(&stack.ids(kind)[0]))
    );
    let before = stack.state();
    fs::write(stack.state_file(), &state[..40]).unwrap();
    stack.create(&[]).succeeds().says(&["is damaged"]);
    assert_eq!(stack.state(), before);

    fs::write(
        stack.state_file(),
        state.replace(&format!("\"{}\"", stack.account), "\"111111111111\""),
    )
    .unwrap();
    stack.refuses(&[], &["111111111111", &stack.account, ".json"]);
    fs::write(
        stack.state_file(),
        state.replace("\"version\": 4", "\"version\": 5"),
    )
    .unwrap();
    stack.refuses(&[], &["format version 5"]);
}
