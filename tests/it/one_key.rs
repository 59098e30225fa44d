//! A key serves one stack.

use std::fs;

use crate::support::*;

/// Another stack with the same output directory.
fn beside(stack: &Stack) -> Stack {
    let mut second = stack.sibling("second");
    second.out.clone_from(&stack.out);
    second
}

#[test]
fn a_second_stack_gets_the_directorys_key_only_once_the_first_is_gone() {
    for mode in MODES {
        let stack = Stack::created(mode);
        let second = beside(&stack);
        second.refuses(&[], &[&stack.name, "--output-dir"]);
        second.run("plan", &[]).fails(&[&stack.name]);
        second
            .run("create-identity-provider", &[])
            .fails(&[&stack.name]);
        second
            .run("export", &["--format=terraform"])
            .fails(&[&stack.name]);
        second.create(&["--dry-run"]).fails(&[&stack.name]);
        // As ccoctl leaves the directory.
        fs::remove_file(stack.state_file()).unwrap();
        second.refuses(&[], &[&stack.name, "--output-dir"]);

        stack.run("delete", &[]).succeeds();
        second.create(&[]).succeeds();
    }
}

#[test]
fn a_stack_in_another_account_or_out_of_sight_counts_too() {
    let stack = Stack::created(&[PRIVATE]);
    let mut far = Stack::new();
    far.out.clone_from(&stack.out);
    far.refuses(&[], &[&stack.name, "--output-dir"]);
    far.refuses(&["--internal"], &["cannot tell", &stack.account]);

    let public_key = stack.out.join("serviceaccount-signer.public");
    far.refuses(
        &["--public-key-file", public_key.to_str().unwrap()],
        &[&stack.name],
    );
    far.create(&["--public-key-file", &far.write_file(SECOND.public_pem())])
        .succeeds();
    far.run(
        "keys add",
        &["--public-key-file", public_key.to_str().unwrap()],
    )
    .fails(&[&stack.name]);
}

#[test]
fn an_add_on_and_a_key_that_is_shared_on_purpose_are_fine_and_audit_reports_the_key() {
    let stack = Stack::created(&[PRIVATE]);
    let mut add_on = beside(&stack);
    add_on.name = format!("extra{}", stack.account);
    add_on.write_requests(&[request("gamma", "sqs:*")]);
    add_on
        .run(
            "create-iam-roles",
            &["--identity-provider-arn", &stack.provider()],
        )
        .succeeds();
    assert_eq!(stack.findings(&[]), [""; 0]);

    let second = beside(&stack);
    second.create(&[PRIVATE, "--share-key"]).succeeds();
    second.create(&[]).succeeds();
    assert_eq!(stack.findings(&[]), ["shared-key", "shared-key"]);

    // Retiring it at one stack must not cut off the other.
    second
        .run(
            "keys add",
            &["--public-key-file", &stack.write_file(SECOND.public_pem())],
        )
        .succeeds();
    second
        .run("keys remove", &[&format!("--kid={}", FIRST.kid())])
        .succeeds();
    stack.create(&[]).succeeds();
    assert!(stack.accepts(&stack.issuer(), &FIRST));
    assert_eq!(stack.findings(&[]), [""; 0]);
}

#[test]
fn audit_sees_one_key_in_two_accounts_under_any_kid() {
    let [stack, far] = [(); 2].map(|()| Stack::created(&[PRIVATE]));
    let mut entry = FIRST.jwk();
    entry["kid"] = json!("another");
    far.publish(&[entry]);
    let ways_in =
        [&stack, &far].map(|it| format!("--assume-role={}", it.way_in(&stack, json!({}))));
    assert_eq!(
        stack.findings(&[&ways_in[0], &ways_in[1]]),
        ["shared-key", "shared-key"]
    );
}
