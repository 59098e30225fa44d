//! An audit's reports, and accepted risks.

use crate::support::*;

const FORMS: [&str; 5] = ["text", "json", "markdown", "csv", "ocsf"];

fn report(stack: &Stack, form: &str, flags: &[&str]) -> Outcome {
    stack.run_bare(
        &[
            &["audit", "--region", stack.region, "--format", form],
            flags,
        ]
        .concat(),
    )
}

/// It has a `foreign-policy` finding for each name.
fn with_foreign_policies(names: &[&str]) -> Stack {
    let stack = Stack::created(&[PRIVATE]);
    for name in names {
        stack.on_role(
            "alpha",
            "PutRolePolicy",
            json!({"PolicyName": name, "PolicyDocument": allow(&["sqs:*"])}),
        );
    }
    stack
}

#[test]
fn every_form_says_what_it_covered_and_what_it_could_not() {
    let stack = Stack::created(&[PRIVATE]);
    let theirs = stack.make_provider("https://id.example");
    stack.admin(
        "iam:CreateRole",
        json!({"RoleName": "theirs", "AssumeRolePolicyDocument": trust(&theirs, "a:b")}),
    );
    let coverage = json!([{"account": stack.account, "stacks": 1, "providers": 2, "roles": 3}]);
    assert_eq!(
        report(&stack, "json", &[]).succeeds().json()["coverage"],
        coverage
    );
    let sentence = "Covered 1 stack, 2 identity providers and 3 roles";
    assert!(report(&stack, "text", &[]).stdout.contains(sentence));
    for (form, empty) in [
        (
            "csv",
            "id,severity,account,stack,resource,detail,remedy,accepted\n",
        ),
        ("ocsf", "[]\n"),
    ] {
        let outcome = report(&stack, form, &["-q"]).succeeds();
        assert!(
            outcome.stdout == empty && outcome.stderr.contains(sentence),
            "{}",
            outcome.stdout
        );
    }

    let unreachable = [
        "--assume-role",
        &stack.way_in(&stack, json!({})),
        "--assume-role",
        "arn:aws:iam::111111111111:role/none",
    ];
    let markdown = report(&stack, "markdown", &unreachable).exits(1).stdout;
    assert!(
        markdown.contains("not everything could be checked") && markdown.contains("111111111111"),
        "{markdown}"
    );
    report(&stack, "csv", &["--json"])
        .exits(2)
        .says(&["--format"]);
}

#[test]
fn each_finding_has_a_uid_of_its_own_that_lasts() {
    let stack = with_foreign_policies(&["one", "two"]);
    let uids = || {
        let events = report(&stack, "ocsf", &[]).exits(3).json();
        Vec::from_iter(
            events
                .as_array()
                .unwrap()
                .iter()
                .map(|event| event["finding_info"]["uid"].clone()),
        )
    };
    let first = uids();
    assert!(first.len() == 2 && first[0] != first[1]);
    stack.on_role("alpha", "DeleteRolePolicy", json!({"PolicyName": "one"}));
    assert_eq!(uids(), first[1..]);
}

#[test]
fn a_stacks_name_is_no_formula() {
    let stack = with_foreign_policies(&[]);
    let mut add_on = stack.sibling("any");
    add_on.name = "=1+1".into();
    add_on
        .run(
            "create-iam-roles",
            &["--identity-provider-arn", &stack.provider()],
        )
        .succeeds();
    add_on.on_role(
        "alpha",
        "PutRolePolicy",
        json!({"PolicyName": "more", "PolicyDocument": allow(&["sqs:*"])}),
    );
    report(&stack, "csv", &[]).exits(3).says(&[",'=1+1,"]);
    report(&stack, "markdown", &[])
        .exits(3)
        .says(&["### foreign-policy in `=1+1`"]);
}

#[test]
fn an_accepted_risk_is_shown_and_counts_again_after_its_date() {
    let stack = with_foreign_policies(&["more"]);
    let entry = |more: &str| {
        stack.write_file(format!(
            "- id: foreign-policy\n  reason: ticket 7\n  {more}\n"
        ))
    };
    let accepted = entry(&format!(
        "until: 2099-01-01\n  account: {}\n  resource: {}",
        stack.account,
        stack.usual_arn("alpha")
    ));
    for form in FORMS {
        let outcome = report(&stack, form, &["--accept", &accepted]).succeeds();
        assert!(
            outcome.stdout.contains("ticket 7") && !outcome.stderr.contains("warning"),
            "{form}"
        );
    }
    report(&stack, "text", &["--accept", &entry("until: 2020-01-01")])
        .exits(3)
        .says(&["ended on 2020-01-01"]);
    for other in [
        "stack: another",
        "account: 000000000042",
        "resource: arn:aws:s3:::other",
    ] {
        let file = entry(&format!("until: 2099-01-01\n  {other}"));
        report(&stack, "text", &["--accept", &file])
            .exits(3)
            .says(&["line 1", "matches no finding"]);
    }
}

#[test]
fn an_entry_that_would_accept_too_much_is_refused_before_any_call() {
    let stack = Stack::new();
    for (entry, word) in [
        ("{id: drift, until: 2099-01-01}", "reason: missing"),
        (
            "{id: drift, reason: ' ', until: 2099-01-01}",
            "is not a reason",
        ),
        ("{id: drift, reason: a}", "until: missing"),
        ("{id: drift, reason: a, until: 01/02/2099}", "is not a date"),
        ("{id: drfit, reason: a, until: 2099-01-01}", "public-bucket"),
        (
            "{id: drift, stak: a, reason: a, until: 2099-01-01}",
            "unknown field",
        ),
        (
            "{id: drift, stack: , reason: a, until: 2099-01-01}",
            "has no value",
        ),
        (
            "{id: unreadable, account: 123456789012, reason: a, until: 2099-01-01}",
            "whole account",
        ),
        (
            "{id: unreadable, resource: the account, reason: a, until: 2099-01-01}",
            "whole account",
        ),
    ] {
        report(
            &stack,
            "text",
            &["--accept", &stack.write_file(format!("- {entry}"))],
        )
        .fails(&[word]);
    }
    assert_eq!(stack.calls(), [Value::Null; 0]);
}
