//! `plan --preflight` is held against the calls of the real run.

use std::collections::BTreeSet;

use crate::support::*;

const SETTINGS: [&[&str]; 2] = [
    &["--iam-path=/ocp/", "--tag=team=a"],
    &[PRIVATE, "--harden", "--escrow-key"],
];

fn preflight(stack: &Stack, flags: &[&str]) -> Outcome {
    stack.run("plan", &[flags, &["--preflight", "--json"]].concat())
}

/// The permissions that the calls so far have needed, each with its resource.
fn needed(stack: &Stack, is_chosen: impl Fn(&Value) -> bool) -> BTreeSet<(String, String)> {
    let calls = stack.calls().into_iter().filter(is_chosen);
    calls
        .flat_map(|call| {
            each(&call["needs"], "action")
                .into_iter()
                .zip(each(&call["needs"], "resource"))
        })
        .collect()
}

#[test]
fn every_denial_is_listed_at_once_and_nothing_is_written() {
    let stack = Stack::new();
    let mut policy = stack
        .run("permissions", &[PRIVATE, "--preflight"])
        .succeeds()
        .json();
    stack.configure(json!({"caller_policy": policy}));
    preflight(&stack, &[PRIVATE])
        .succeeds()
        .says(&["simulation allows all"]);

    let denial = json!({"Effect": "Deny", "Action": ["iam:CreateRole", "s3:PutBucketPolicy"], "Resource": "*"});
    policy["Statement"].as_array_mut().unwrap().push(denial);
    stack.configure(json!({"caller_policy": policy}));
    let result = preflight(&stack, &[PRIVATE])
        .fails(&["iam:CreateRole", "s3:PutBucketPolicy", "a Deny beats"])
        .json();
    assert_eq!(each(&result["error"]["problems"], "kind"), ["denied"; 3]);
    assert_eq!(stack.writes(), [""; 0]);
}

#[test]
fn a_preflight_that_may_not_simulate_does_not_pass() {
    let stack = Stack::new();
    stack.configure(json!({"caller_policy": documented_permissions()}));
    preflight(&stack, &[]).fails(&["iam:SimulatePrincipalPolicy"]);
    stack.create(&[]).succeeds();
}

#[test]
fn a_session_is_simulated_as_its_role() {
    let stack = Stack::new();
    let role = stack.way_in(&stack, json!({}));
    preflight(&stack, &["--assume-role", &role]).fails(&["s3:CreateBucket", "allow `"]);
    let everything =
        json!({"RoleName": "way-in", "PolicyName": "all", "PolicyDocument": allow(&["*"])});
    stack.admin("iam:PutRolePolicy", everything);
    preflight(&stack, &["--assume-role", &role]).succeeds();
}

#[test]
fn every_write_of_the_run_has_been_simulated() {
    for flags in SETTINGS {
        let stack = Stack::new();
        preflight(&stack, flags).succeeds();
        let simulated = &stack.configure(json!({}))["simulated"];
        let asked: BTreeSet<_> = each(simulated, "action")
            .into_iter()
            .zip(each(simulated, "resource"))
            .collect();
        stack.create(flags).succeeds();
        for (action, resource) in needed(&stack, |call| call["write"] == true) {
            // CloudFront chooses these names, and a bucket is made without tags if it must.
            let is_generated = resource.contains("cloudfront");
            let is_asked = asked
                .iter()
                .any(|it| it.0 == action && (is_generated || it.1 == resource));
            assert!(
                is_asked || action == "s3:TagResource",
                "{action} on {resource}: {asked:?}"
            );
        }
    }
}

#[test]
#[ignore = "a long sweep"]
fn no_run_fails_for_a_read_that_the_preflight_let_pass() {
    for flags in SETTINGS {
        for permission in Stack::created(flags).read_permissions() {
            let stack = Stack::new();
            stack.deny_permission(&permission);
            if preflight(&stack, flags).code == 0 {
                let run = stack.create(flags);
                assert_eq!(run.code, 0, "{permission}: {}", run.stderr);
            }
        }
    }
}
