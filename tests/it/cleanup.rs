//! Protection, and clearing away dead stacks.

use crate::support::*;

fn cleanup(stack: &Stack, flags: &[&str]) -> Outcome {
    stack.run_bare(
        &[
            &[
                "cleanup",
                "--region",
                stack.region,
                "--name-prefix=ci-",
                "--unused-for=7d",
            ],
            flags,
        ]
        .concat(),
    )
}

#[test]
fn protection_holds_with_no_state_and_whatever_cannot_be_read() {
    let mut stack = Stack::created(&["--protect"]);
    let add_on = stack.sibling("add-on");
    add_on
        .run(
            "create-iam-roles",
            &["--protect", "--identity-provider-arn", &stack.provider()],
        )
        .succeeds();
    stack.new_machine(None);
    stack.forget_calls();
    stack.create(&[]).succeeds();
    for denied in [
        &[][..],
        &["iam:GetOpenIDConnectProvider"],
        &["iam:ListRoles"],
    ] {
        stack.deny(denied);
        stack.run("delete", &[]).fails(&["--unset protect"]);
    }
    stack.deny(&[]);
    add_on
        .run("delete", &["--dry-run"])
        .fails(&["--unset protect"]);
    assert_eq!((stack.writes().len(), stack.published_kids().len()), (0, 1));
    assert_eq!(
        stack.run("list", &["--json"]).succeeds().json()["stacks"][0]["protected"],
        true
    );

    stack
        .run(
            "migrate-issuer",
            &[
                PRIVATE,
                "--include-role",
                &add_on.role("alpha"),
                "--include-role",
                &add_on.role("beta"),
            ],
        )
        .succeeds();
    stack
        .run_bare(&["audit", "--region", stack.region])
        .succeeds();
    stack
        .run("migrate-issuer", &["--finish", "--old-tokens-expired"])
        .succeeds();
    stack.write_requests(&[request("alpha", "sqs:*")]);
    stack.create(&["--unset=protect"]).succeeds();
    assert_eq!(stack.published_kids().len(), 1);
    stack.run("delete", &[]).succeeds();
}

#[test]
fn cleanup_takes_only_what_is_old_unused_and_known_to_be() {
    let stack = Stack::created(&[]);
    let made = |name: &str, flags: &[&str]| {
        let other = stack.sibling(&format!("ci-{name}"));
        other.create(flags).succeeds();
        other
    };
    let dead = [
        made("dead", &[PRIVATE, "--escrow-key"]),
        made("leftover", &[]),
    ];
    dead[1].remove_bucket();
    let (borrowed, moving, rebuilt) = (
        made("borrowed", &[]),
        made("moving", &[]),
        made("rebuilt", &[]),
    );
    let provider = format!(
        "arn:aws:iam::{}:oidc-provider/{}",
        stack.account,
        borrowed.issuer().trim_start_matches("https://")
    );
    stack.admin(
        "iam:CreateRole",
        json!({"RoleName": "cart", "AssumeRolePolicyDocument": trust(&provider, "shop:cart")}),
    );
    moving.run("migrate-issuer", &[PRIVATE]).succeeds();
    made("protected", &["--protect"]);
    stack
        .sibling("ci-serving")
        .run("create-identity-provider", &[])
        .succeeds();
    let unreadable = made("unreadable", &[]);
    stack.configure(json!({"days_pass": 10, "roles_used": ["cart"]}));
    rebuilt
        .run(
            "keys add",
            &["--public-key-file", &stack.write_file(SECOND.public_pem())],
        )
        .succeeds();

    let rule = json!({"effect": "deny", "action": "s3:GetBucketPolicy",
        "subject": format!("{}*", unreadable.bucket())});
    let policy = stack
        .run_bare(&["permissions", "--cleanup=ci-"])
        .succeeds()
        .json();
    stack.configure(json!({"calls": [], "rules": [rule], "caller_policy": policy}));
    let report = cleanup(&stack, &["--json"]).succeeds().json();
    assert_eq!(
        (each(&report["results"], "name"), stack.writes()),
        (dead.clone().map(|it| it.name).into(), vec![])
    );
    let reasons = each(&report["kept"], "reason");
    let expected = [
        "was used",
        "migrating",
        "protected",
        "as new as",
        "another account",
        "unreadable",
    ];
    assert!(
        reasons.len() == 6
            && reasons
                .iter()
                .zip(expected)
                .all(|(reason, word)| reason.contains(word)),
        "{reasons:?}"
    );
    cleanup(&stack, &["--yes"]).succeeds();
    assert!(
        stack.ids("secrets").is_empty()
            && !stack
                .made()
                .iter()
                .any(|arn| dead.iter().any(|it| arn.contains(&it.name)))
    );
    assert_eq!(stack.ids("buckets").len(), 7);
    for wrong in ["--unused-for=23h", "--unused-for=401d", "--name-prefix="] {
        cleanup(&stack, &[wrong]).exits(2);
    }
}

#[test]
fn no_record_of_use_keeps_a_stack_where_iam_keeps_none() {
    let mut stack = Stack::new();
    stack.region = "ca-west-1";
    stack.create(&[]).succeeds();
    stack.configure(json!({"days_pass": 40}));
    stack
        .run("cleanup", &["--unused-for=7d", "--yes"])
        .succeeds()
        .says(&["records no use of roles in ca-west-1"]);
    assert!(
        !each(&stack.run("audit", &["--json"]).json()["findings"], "id").contains(&"unused".into())
    );
    stack.assert_complete(false);
}

#[test]
fn a_cleanup_that_could_not_remove_the_issuer_is_finished_by_the_next() {
    let stack = Stack::created(&[]);
    stack.configure(json!({"days_pass": 40}));
    stack.deny(&["iam:DeleteOpenIDConnectProvider"]);
    stack.run("cleanup", &["--unused-for=7d", "--yes"]).exits(1);
    stack.deny(&[]);
    stack
        .run("cleanup", &["--unused-for=7d", "--yes"])
        .succeeds();
    stack.assert_gone();
}
