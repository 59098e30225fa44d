//! `keys revoke`, without a cluster. The cluster's part is in the end-to-end tests.

use crate::support::*;

fn leaked() -> String {
    format!("--kid={}", FIRST.kid())
}

/// The time before which a role's sessions are denied everything.
fn cutoff(account: &Stack, role: &str) -> Option<String> {
    let input = json!({"RoleName": role, "PolicyName": "AWSRevokeOlderSessions"});
    let policy = account.try_admin("iam:GetRolePolicy", input).ok()?;
    let time = &policy["PolicyDocument"]["Statement"][0]["Condition"]["DateLessThan"]["aws:TokenIssueTime"];
    time.as_str().map(String::from)
}

#[track_caller]
fn assert_revoked(stack: &Stack) {
    assert!(!stack.accepts(&stack.bucket_url(), &FIRST));
    assert!(
        ["alpha", "beta"]
            .iter()
            .all(|it| cutoff(stack, &stack.role(it)).is_some())
    );
}

#[test]
fn sessions_are_cut_off_once_sts_has_forgotten_the_key_and_stay_so() {
    let mut stack = Stack::created(&[]);
    stack.add_second_key().succeeds();
    stack.configure(json!({"key_cache_seconds": 3}));
    assert!(stack.accepts(&stack.issuer(), &FIRST));
    let result = stack
        .run("keys revoke", &[&leaked(), "--json"])
        .succeeds()
        .json();
    assert_eq!(
        each(&result["steps"], "step"),
        ["key-removed", "sts-refuses-key", "sessions-cut-off"]
    );
    assert_revoked(&stack);
    assert!(cutoff(&stack, &stack.role("alpha")) > each(&result["steps"], "time").pop());

    stack.new_machine(Some(&SECOND));
    stack.forget_calls();
    let again = stack
        .run("keys revoke", &[&leaked(), "--json"])
        .succeeds()
        .json();
    assert_eq!(again["steps"], result["steps"]);
    stack.create(&[]).succeeds();
    assert_eq!(stack.writes(), [""; 0]);
    stack.run("verify", &["--strict"]).succeeds();
}

#[test]
fn the_last_key_goes_with_its_escrow_which_proves_it_first() {
    let mut stack = Stack::created(&["--escrow-key"]);
    stack.new_machine(None);
    stack
        .run("keys revoke", &[&leaked()])
        .succeeds()
        .says(&["sts-refuses-key", "--kubeconfig"]);
    assert_revoked(&stack);
    assert_eq!(stack.ids("secrets"), [""; 0]);
    stack.new_machine(Some(&FIRST));
    stack.refuses(&[], &["retired"]);
    stack.new_machine(Some(&SECOND));
    stack.create(&[]).succeeds();
    assert!(stack.accepts(&stack.issuer(), &SECOND));
}

#[test]
fn a_wait_that_proves_nothing_says_so() {
    let stack = Stack::created(&[]).elsewhere(None);
    stack
        .run("keys revoke", &[&leaked(), "--wait=1s"])
        .succeeds()
        .says(&["unproved", "waited-unproved"]);
    assert_revoked(&stack);
}

#[test]
fn a_key_that_sts_keeps_is_left_to_a_rerun() {
    let stack = Stack::created(&[]);
    stack.configure(json!({"key_cache_seconds": 600}));
    assert!(stack.accepts(&stack.issuer(), &FIRST));
    stack
        .run("keys revoke", &[&leaked(), "--wait=1s"])
        .fails(&["does not refuse the key yet"]);
    assert!(cutoff(&stack, &stack.role("alpha")).is_some());
}

#[test]
fn a_refusal_proves_nothing_while_sts_cannot_fetch_the_keys() {
    let stack = Stack::created(&[]);
    stack.add_second_key().succeeds();
    stack.configure(json!({"only_own_readers": true}));
    let result = stack
        .run("keys revoke", &[&leaked(), "--wait=1s", "--json"])
        .fails(&["cannot fetch the key set"])
        .json();
    assert!(!each(&result["steps"], "step").contains(&"sts-refuses-key".into()));

    stack.configure(json!({"only_own_readers": false}));
    stack
        .run("keys revoke", &[&leaked()])
        .succeeds()
        .says(&["sts-refuses-key"]);
}

#[test]
fn the_cutoff_goes_by_awss_clock_and_the_old_key_sets_max_age() {
    let seconds_ahead = |stack: &Stack| {
        let time = humantime::parse_rfc3339(&cutoff(stack, &stack.role("alpha")).unwrap()).unwrap();
        time.duration_since(std::time::SystemTime::now())
            .unwrap()
            .as_secs()
    };
    let stack = Stack::created(&[]);
    let stored = stack.s3("GetObject", json!({"Key": "keys.json"}));
    assert_eq!(stored["CacheControl"], "max-age=300");
    stack.run("keys revoke", &[&leaked()]).succeeds();
    assert!((300..=330).contains(&seconds_ahead(&stack)));

    // As ccoctl writes it, without the header. That is no drift.
    let stack = Stack::created(&[]);
    let tags = format!(
        "Name={0}&openshift.io/cloud-credential-operator/{0}=owned",
        stack.name
    );
    stack.s3(
        "PutObject",
        json!({"Key": "keys.json", "Body": stored["Body"], "Tagging": tags}),
    );
    stack.run("plan", &["--check"]).succeeds();
    stack.configure(json!({"clock_ahead": 3600}));
    stack.run("keys revoke", &[&leaked()]).succeeds();
    assert!((3600..=3633).contains(&seconds_ahead(&stack)));
}

#[test]
fn a_terminal_is_asked_and_a_mistyped_kid_is_no_revocation() {
    let stack = Stack::created(&[]);
    stack.forget_calls();
    stack
        .answering("n\n", "keys revoke", &[&leaked()])
        .fails(&["stops now", "nothing was changed"]);
    stack
        .run("keys revoke", &["--kid=typo"])
        .fails(&["no published or retired key"]);
    assert_eq!(stack.writes(), [""; 0]);
}

#[test]
fn other_accounts_are_covered_and_other_peoples_roles_are_left() {
    let Estate {
        stack,
        network,
        theirs,
        ..
    } = Estate::created();
    let result = stack
        .run("keys revoke", &[&leaked(), "--json"])
        .exits(1)
        .json();
    assert!(result["left"].to_string().contains(&theirs) && cutoff(&stack, "theirs").is_none());
    assert!(cutoff(&network, &format!("{}-dns-updater", stack.name)).is_some());
    stack
        .run("keys revoke", &[&leaked(), "--include-role=theirs"])
        .succeeds();
    stack.run("keys revoke", &[&leaked()]).succeeds();
}

#[test]
fn both_issuers_of_a_migration_lose_the_key() {
    let stack = Stack::created(&[]);
    stack.run("migrate-issuer", &[PRIVATE]).succeeds();
    stack.run("keys revoke", &[&leaked()]).succeeds();
    assert_revoked(&stack);
    assert!(!stack.accepts(&stack.issuer(), &FIRST));
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_revocation_that_is_killed_or_fails_goes_on_from_another_machine() {
    for effect in ["freeze-after", "400 Nope"] {
        for write in 0.. {
            let stack = Stack::created(&["--escrow-key"]);
            let rule = json!({"effect": effect, "writes_only": true, "skip": write, "times": 1});
            let was_hit = stack.interrupts(&rule, stack.command("keys revoke", &[&leaked()]));
            stack
                .elsewhere(Some(&FIRST))
                .run("keys revoke", &[&leaked()])
                .succeeds();
            assert_revoked(&stack);
            assert_eq!(stack.ids("secrets"), [""; 0]);
            if !was_hit {
                assert!(write > 5);
                break;
            }
        }
    }
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn no_denied_read_passes_for_a_revocation() {
    let clean = Stack::created(&["--escrow-key"]);
    clean.forget_calls();
    clean.run("keys revoke", &[&leaked()]).succeeds();
    for permission in clean.read_permissions() {
        let stack = Stack::created(&["--escrow-key"]);
        stack.deny_permission(&permission);
        let outcome = stack.run("keys revoke", &[&leaked(), "--wait=1s"]);
        if outcome.code == 0 {
            assert_revoked(&stack);
            assert_eq!(stack.ids("secrets"), [""; 0], "{permission}");
        } else {
            outcome.fails(&[&permission]);
        }
    }
}
