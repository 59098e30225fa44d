//! Previews, and what an unfinished procedure shows.

use crate::support::*;

/// The action and the resource of each change.
fn changes(outcome: &Value) -> Vec<String> {
    let all = outcome["changes"].as_array().unwrap().iter();
    let mut changes: Vec<_> = all
        .map(|it| format!("{} {}", it["action"], it["resource"]))
        .collect();
    changes.sort();
    changes
}

#[test]
fn a_preview_writes_nothing_and_has_the_changes_of_the_run() {
    let stack = Stack::created(&[]);
    let second = format!(
        "--public-key-file={}",
        stack.write_file(SECOND.public_pem())
    );
    let policy = format!("--policy-file={}", stack.write_file(allow(&["sqs:*"])));
    let [first_kid, second_kid] = [&FIRST, &SECOND].map(|key| format!("--kid={}", key.kid()));
    let runs: [(&str, &[&str]); 8] = [
        ("keys add", &[&second]),
        ("keys remove", &[&second_kid]),
        ("workloads add", &["shop/cart", &policy]),
        ("workloads remove", &["shop/cart"]),
        ("migrate-issuer", &[PRIVATE]),
        ("migrate-issuer", &["--finish", "--old-tokens-expired"]),
        ("migrate-issuer", &["--unset=create-private-s3-bucket"]),
        ("keys revoke", &[&first_kid]),
    ];
    for (verb, flags) in runs {
        let state = stack.read(&format!("credstrap-{}.json", stack.name));
        stack.forget_calls();
        let preview = stack
            .run(verb, &[flags, &["--dry-run", "--json"]].concat())
            .succeeds()
            .json();
        assert_eq!(stack.writes(), [""; 0], "{verb}");
        assert_eq!(stack.read(&format!("credstrap-{}.json", stack.name)), state);

        let real = stack
            .run(verb, &[flags, &["--json"]].concat())
            .succeeds()
            .json();
        assert_eq!(changes(&preview), changes(&real), "{verb} {flags:?}");
        assert!(!changes(&real).is_empty());
    }
}

#[test]
fn an_open_revocation_is_seen_from_any_machine_with_its_command() {
    let stack = Stack::created(&[]);
    let kid = FIRST.kid();
    stack.configure(json!({"rules": [{"effect": "deny", "action": "iam:PutRolePolicy"}]}));
    let unfinished = stack.run("keys revoke", &["--kid", &kid]);
    unfinished.fails(&[
        "Step 4 of 6",
        "This is not finished",
        "credstrap keys revoke",
    ]);
    stack.configure(json!({"rules": []}));

    let other = stack.elsewhere(None);
    let resume = format!("keys revoke --kid {kid} --name {}", stack.name);
    other.run("keys list", &[]).succeeds().says(&[&resume]);
    other
        .run("verify", &[])
        .fails(&["FAILED   revocation-open", &resume]);
    assert!(other.findings(&[]).contains(&"revocation-open".into()));

    other.run("keys revoke", &["--kid", &kid]).succeeds();
    assert!(!other.findings(&[]).contains(&"revocation-open".into()));
}

#[test]
fn a_key_that_was_taken_down_by_hand_needs_to_be_known_or_vouched_for() {
    let created = Stack::created(&[]);
    let stack = created.elsewhere(None);
    stack.publish(&[SECOND.jwk()]);
    let kid = format!("--kid={}", FIRST.kid());
    stack.run("keys revoke", &[&kid]).fails(&["--unpublished"]);
    stack
        .run("keys revoke", &[&kid, "--unpublished", "--wait=1s"])
        .succeeds()
        .says(&["sessions-cut-off"]);
    assert_eq!(created.published_kids(), [SECOND.kid()]);
}
