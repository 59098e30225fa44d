//! The published key set.

use crate::support::*;

#[test]
fn a_new_key_joins_the_running_clusters() {
    let mut stack = Stack::created(&[]);
    stack.new_machine(Some(&SECOND));
    stack
        .create(&[])
        .succeeds()
        .says(&["warning", &FIRST.kid()]);
    assert!(
        stack.can_log_in("alpha", "operator", &FIRST)
            && stack.can_log_in("alpha", "operator", &SECOND)
    );
}

#[test]
fn runs_at_the_same_time_keep_each_others_keys() {
    let stack = Stack::created(&[]);
    stack.configure(json!({"latency": 0.1}));
    let files = [(); 4].map(|()| stack.write_file(Key::generate().public_pem()));
    for run in files.map(|file| {
        stack
            .command("keys add", &["--public-key-file", &file])
            .spawn()
            .unwrap()
    }) {
        Outcome::of(run.wait_with_output().unwrap()).succeeds();
    }
    assert_eq!(stack.published_kids().len(), 5);
}

#[test]
fn edits_are_idempotent_and_keep_tags_and_unknown_fields() {
    let stack = Stack::created(&[]);
    let mut keys = stack.fetch(&format!("{}/keys.json", stack.issuer()));
    (keys["note"], keys["keys"][0]["x5t"]) = (json!("kept"), json!("kept"));
    stack.s3(
        "PutObject",
        json!({"Key": "keys.json", "Body": keys.to_string(), "Tagging": "team=red"}),
    );
    let (second, kid) = (stack.write_file(SECOND.public_pem()), SECOND.kid());
    for (verb, flags, count) in [
        ("keys add", ["--public-key-file", &second], 2),
        ("keys remove", ["--kid", &kid], 1),
    ] {
        stack.run(verb, &flags).succeeds();
        stack.forget_calls();
        stack.run(verb, &flags).succeeds();
        assert_eq!(stack.writes(), [""; 0]);
        assert_eq!(
            each(&stack.run("keys list", &["--json"]).json()["keys"], "kid").len(),
            count
        );
    }
    assert_eq!(stack.fetch(&format!("{}/keys.json", stack.issuer())), keys);
    assert!(stack.tag_keys()[2].contains(&"team".into()));
    stack
        .run("keys remove", &["--kid", &FIRST.kid()])
        .fails(&["no published key"]);
    stack
        .run("keys remove", &["--kid", "-typo"])
        .fails(&["-typo"]);
    assert_eq!(stack.writes(), [""; 0]);
}

#[test]
fn a_retired_key_never_returns() {
    let mut stack = Stack::created(&["--escrow-key"]);
    stack.add_second_key().succeeds();
    let remove = ["--kid", &FIRST.kid()];
    assert!(stack.kill_at(
        json!({"effect": "freeze-after", "writes_only": true}),
        "keys remove",
        &remove
    ));
    stack.run("keys remove", &remove).succeeds();
    stack
        .run(
            "keys add",
            &["--public-key-file", &stack.write_file(FIRST.public_pem())],
        )
        .fails(&["retired"]);
    stack.create(&[]).succeeds().says(&["retired"]);
    stack.new_machine(None);
    stack.create(&[]).succeeds().says(&["retired"]);
    assert_eq!(stack.published_kids(), [SECOND.kid()]);
    stack.run("delete", &[]).succeeds();
    stack.assert_gone();
}

#[test]
fn the_set_never_passes_the_limit_of_sts() {
    let stack = Stack::created(&[]);
    let keys: Value = (0..100)
        .map(|index| json!({"kid": index.to_string(), "kty": "RSA"}))
        .collect();
    stack.s3(
        "PutObject",
        json!({"Key": "keys.json", "Body": json!({"keys": keys}).to_string()}),
    );
    stack.add_second_key().fails(&["at most 100"]);
    stack.refuses(&[], &["at most 100"]);
}
