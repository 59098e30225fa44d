//! A retired key stays dead, whatever brings it back.

use std::fs;

use crate::support::*;

const ENDINGS: [&str; 2] = ["keys remove", "keys revoke"];

/// A stack that publishes the second key, and has retired the first, which its directory holds.
fn retired_by(command: &str, flags: &[&str]) -> Stack {
    let stack = Stack::created(flags);
    stack.add_second_key().succeeds();
    stack
        .run(command, &[&format!("--kid={}", FIRST.kid())])
        .succeeds();
    stack
}

fn under_kid(key: &Key, kid: &str) -> Value {
    let mut entry = key.jwk();
    entry["kid"] = json!(kid);
    entry
}

#[test]
fn a_key_that_is_published_again_is_found_and_taken_out_under_any_kid() {
    for command in ENDINGS {
        let mut stack = retired_by(command, &[PRIVATE]);
        stack.new_machine(Some(&SECOND));
        for entry in [FIRST.jwk(), under_kid(&FIRST, "another")] {
            stack.publish(&[entry, SECOND.jwk()]);
            assert!(stack.findings(&[]).contains(&"retired-key".into()));
            stack.run("verify", &[]).fails(&["FAILED   retired-key"]);
            stack.run("plan", &["--check"]).exits(3);
            stack.create(&[]).succeeds();
            assert_eq!(stack.published_kids(), [SECOND.kid()]);
            // The marks remember it without the list.
            stack.s3("DeleteObject", json!({"Key": "retired-keys.json"}));
        }
    }
}

#[test]
fn a_key_goes_under_all_its_kids_and_comes_back_under_none() {
    for command in ENDINGS {
        let stack = Stack::created(&[]);
        stack.publish(&[
            under_kid(&FIRST, "old"),
            FIRST.jwk(),
            under_kid(&FIRST, ""),
            SECOND.jwk(),
        ]);
        stack.run(command, &["--kid=old", "--json"]).succeeds();
        assert_eq!(stack.published_kids(), [SECOND.kid()]);
        let renamed = stack.write_file(json!({"keys": [under_kid(&FIRST, "new")]}));
        stack
            .elsewhere(None)
            .run("keys add", &["--public-key-file", &renamed])
            .fails(&["is retired"]);
    }
}

#[test]
fn the_directory_remembers_it_when_the_stack_is_gone() {
    for command in ENDINGS {
        let stack = retired_by(command, &[]);
        stack
            .run("export", &["--format=terraform"])
            .fails(&["is retired"]);
        stack.run("delete", &[]).succeeds();
        stack.refuses(&[], &["is retired"]);
    }
}

#[test]
fn a_stale_directory_learns_of_it_from_a_rerun_or_a_deletion() {
    for learns_by in ["create-all", "delete"] {
        let stack = retired_by("keys remove", &[]);
        fs::remove_file(stack.out.join("retired-keys.json")).unwrap();
        let output = format!("--output-dir={}", stack.out.display());
        stack.run(learns_by, &[&output]).succeeds();
        stack.run("delete", &[]).succeeds();
        stack.refuses(&[], &["is retired"]);
    }
}
