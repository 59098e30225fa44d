//! `self-test`, against the sandbox.

use std::fs;

use crate::support::*;

/// With a directory for temporary files that no other test shares.
fn tester() -> Stack {
    let mut stack = Stack::new();
    stack
        .environment
        .insert("TMPDIR".into(), stack.new_folder().display().to_string());
    stack
}

fn self_test(stack: &Stack, flags: &[&str]) -> Outcome {
    stack.run("self-test", &[flags, &["--json"]].concat())
}

fn check<'a>(result: &'a Value, name: &str) -> &'a Value {
    result["checks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|check| check["name"] == name)
        .unwrap()
}

#[track_caller]
fn assert_left_nothing(stack: &Stack) {
    stack.assert_gone();
    assert_eq!(
        fs::read_dir(&stack.environment["TMPDIR"]).unwrap().count(),
        0
    );
}

#[test]
fn it_passes_with_its_printed_policy_and_leaves_nothing() {
    for flags in [&[][..], &[PRIVATE, "--escrow-key", "--harden"]] {
        let stack = tester();
        let policy = stack
            .run("permissions", &[flags, &["--self-test"]].concat())
            .succeeds()
            .json();
        stack.configure(json!({"caller_policy": policy}));
        let result = self_test(&stack, flags).succeeds().json();
        assert_eq!(
            each(&result["checks"], "status"),
            ["passed"; 10],
            "{result:#}"
        );
        assert_left_nothing(&stack);
    }
}

#[test]
fn it_takes_a_stack_files_rules_and_not_its_stack() {
    let stack = tester();
    let boundary = stack.make_policy("limit");
    let file = stack.stack_file(
        json!({"permissions-boundary-arn": boundary, "iam-path": "/ocp/", "protect": true}),
    );
    stack.create(&["-f", &file]).succeeds();
    let made = stack.made();
    stack.forget_calls();
    let table = stack
        .run_bare(&["self-test", "-f", &file])
        .succeeds()
        .says(&["left out: protect"])
        .stdout;
    assert!(
        table.starts_with("CHECK") && table.lines().count() == 11,
        "{table}"
    );
    assert_eq!(stack.made(), made);
    let calls = stack.calls();
    let writes = || calls.iter().filter(|call| call["write"] == true);
    assert!(writes().all(|call| {
        call["resource"]
            .as_str()
            .unwrap()
            .contains("credstrap-test-")
    }));
    let need = &writes()
        .find(|call| call["action"] == "iam:CreateRole")
        .unwrap()["needs"][0];
    assert!(need["resource"].as_str().unwrap().contains(":role/ocp/"));
    assert_eq!(need["context"]["iam:PermissionsBoundary"], boundary);
}

#[test]
fn a_failure_is_named_and_leaves_nothing() {
    let stack = tester();
    stack.deny(&["iam:CreateOpenIDConnectProvider"]);
    let result = self_test(&stack, &[PRIVATE])
        .fails(&["allow `iam:CreateOpenIDConnectProvider`"])
        .json();
    let statuses = ["create", "login", "delete"].map(|name| &check(&result, name)["status"]);
    assert_eq!(statuses, ["failed", "skipped", "passed"]);
    assert_left_nothing(&stack);
}

#[test]
fn ctrl_c_leaves_nothing() {
    let stack = tester();
    stack.configure(json!({"rules": [{"effect": "freeze-after", "action": "iam:CreateRole"}]}));
    let result = stack
        .signalled("self-test", &[PRIVATE, "--json"])
        .exits(130)
        .json();
    assert_eq!(check(&result, "delete")["status"], "passed");
    assert_left_nothing(&stack);
}

#[test]
fn the_next_run_clears_away_one_that_was_killed() {
    let kill = json!({"effect": "freeze-after", "action": "iam:CreateOpenIDConnectProvider"});
    let mut stack = tester();
    assert!(stack.kill_at(kill.clone(), "self-test", &[]));
    let directory = fs::read_dir(&stack.environment["TMPDIR"])
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    for entry in fs::read_dir(directory).unwrap() {
        assert!(
            !fs::read_to_string(entry.unwrap().path())
                .unwrap()
                .contains("PRIVATE KEY")
        );
    }
    self_test(&stack, &[]).succeeds().says(&["Cleared away"]);
    assert_left_nothing(&stack);

    // Another machine cannot know that the run is dead, until its stack is old.
    assert!(stack.kill_at(kill, "self-test", &[]));
    stack
        .environment
        .insert("TMPDIR".into(), stack.new_folder().display().to_string());
    self_test(&stack, &[])
        .succeeds()
        .says(&["may still be at work"]);
    assert_eq!(stack.ids("buckets").len(), 1);
    stack.configure(json!({"days_pass": 1}));
    self_test(&stack, &[]).succeeds();
    assert_left_nothing(&stack);
}

#[test]
fn a_thorough_run_measures_what_aws_does() {
    for seconds in [0, 4] {
        let stack = tester();
        stack.configure(json!({"iam_lag": seconds, "key_cache_seconds": 2 * seconds}));
        let result = self_test(&stack, &[PRIVATE, "--thorough"])
            .succeeds()
            .json();
        for name in ["key-cache", "iam-delay"] {
            let detail = check(&result, name)["detail"].as_str().unwrap();
            let measured: u32 = detail.rsplit(' ').nth(1).unwrap().parse().unwrap();
            assert_eq!(check(&result, name)["status"], "passed");
            assert!(measured >= seconds / 2, "{detail}");
        }
        assert_eq!(check(&result, "name-reuse")["status"], "passed");
        assert_left_nothing(&stack);
    }
}

#[test]
#[ignore = "waits two minutes for a distribution that no listing shows"]
fn a_name_that_cannot_be_used_twice_fails_its_check() {
    let stack = tester();
    stack.configure(json!({"keeps_caller_references": true}));
    let result = self_test(&stack, &[PRIVATE, "--thorough"])
        .fails(&["cannot be used twice"])
        .json();
    assert_eq!(check(&result, "name-reuse")["status"], "failed");
    assert_left_nothing(&stack);
}
