//! Bringing the stacks of some accounts under files.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

fn folder(stack: &Stack) -> PathBuf {
    stack.out.parent().unwrap().join("stacks")
}

/// With the stack's requests, by a path from the current directory.
fn describe_all(stack: &Stack, flags: &[&str]) -> Outcome {
    let requests = stack.requests.file_name().unwrap().to_str().unwrap();
    stack.run_bare(
        &[
            &[
                "describe",
                "--all",
                "--to=stacks",
                "--credentials-requests-dir",
                requests,
            ],
            flags,
        ]
        .concat(),
    )
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names = Vec::from_iter(
        folder
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap()),
    );
    names.sort();
    names
}

#[test]
fn every_stack_gets_a_file_that_plans_no_change_under_one_policy() {
    let stack = Stack::new();
    stack
        .create(&[
            PRIVATE,
            "--permissions-boundary-arn",
            &stack.make_policy("one"),
        ])
        .succeeds();
    let mut west = stack.sibling("west");
    west.region = "us-west-2";
    west.create(&["--permissions-boundary-arn", &stack.make_policy("two")])
        .succeeds();

    describe_all(&stack, &[]).succeeds().says(&["2 created"]);
    assert_eq!(
        names_in(&folder(&stack)),
        [&stack, &west].map(|it| format!("{}.yaml", it.name))
    );
    stack
        .run_bare(&["plan", "-f", "stacks", "--aws-only", "--check"])
        .succeeds();

    stack.configure(json!({"caller_policy": stack.run_bare(&["permissions", "-f", "stacks"]).succeeds().json()}));
    let policy = stack.run_bare(&["permissions", "-f", "stacks"]).json();
    let bounded = policy["Statement"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["Sid"].as_str().unwrap().starts_with("RolesWithBoundary"));
    assert_eq!(
        each(&bounded.cloned().collect(), "Sid"),
        ["RolesWithBoundary", "RolesWithBoundary2"]
    );
    stack.forget_calls();
    stack.run_bare(&["create-all", "-f", "stacks"]).succeeds();
    assert_eq!(stack.writes(), [""; 0]);
    assert!(
        !stack
            .run_bare(&["verify", "-f", "stacks"])
            .succeeds()
            .stderr
            .contains("subdirectories")
    );
}

#[test]
fn no_file_is_overwritten_and_no_stack_gets_two() {
    let stack = Stack::created(&[]);
    let (other, folder) = (stack.sibling("other"), folder(&stack));
    other.create(&[]).succeeds();
    fs::create_dir(&folder).unwrap();
    fs::write(
        folder.join("renamed.yml"),
        format!("name: {}\n", stack.name),
    )
    .unwrap();
    let notes = folder.join(format!("{}.yaml", other.name));
    fs::write(&notes, "my: notes\n").unwrap();

    describe_all(&stack, &[]).fails(&["is kept", &other.name]);
    assert!(names_in(&folder).len() == 2 && fs::read_to_string(&notes).unwrap() == "my: notes\n");
    fs::remove_file(&notes).unwrap();
    describe_all(&stack, &[])
        .succeeds()
        .says(&["1 created, 1 left alone"]);
    describe_all(&stack, &[])
        .succeeds()
        .says(&["Done: 2 left alone"]);
}

#[test]
fn stacks_of_one_name_in_two_accounts_stay_apart() {
    let (stack, mut twin) = (Stack::created(&[]), Stack::new());
    twin.name.clone_from(&stack.name);
    twin.create(&["--bucket-namespace=account-regional"])
        .succeeds();
    let ways = [&stack, &twin].map(|it| format!("--assume-role={}", it.way_in(&stack, json!({}))));

    describe_all(&stack, &[&ways[0], &ways[1]]).succeeds();
    assert!(names_in(&folder(&stack)).contains(&format!("{}.{}.yaml", stack.name, twin.account)));
    stack
        .run_bare(&["plan", "-f", "stacks", "--aws-only", "--check"])
        .succeeds();
    stack
        .run_bare(&["permissions", "-f", "stacks"])
        .exits(2)
        .says(&["--account", &twin.account]);
    let policy = stack
        .run_bare(&["permissions", "-f", "stacks", "--account", &twin.account])
        .succeeds()
        .stdout;
    assert!(
        policy.contains(&format!("::{}:role/", twin.account))
            && !policy.contains(&format!("::{}:", stack.account))
    );
}

#[test]
fn an_add_on_does_not_get_the_clusters_requests() {
    let stack = Stack::created(&[]);
    let mut add_on = stack.sibling("add-on");
    add_on.write_requests(&[request("backup", "s3:PutObject")]);
    add_on
        .run(
            "create-iam-roles",
            &["--identity-provider-arn", &stack.provider()],
        )
        .succeeds();
    describe_all(
        &stack,
        &[
            "--credentials-requests-dir",
            add_on.requests.to_str().unwrap(),
        ],
    )
    .succeeds();
    stack
        .run_bare(&["plan", "-f", "stacks", "--aws-only", "--check"])
        .succeeds();
}

#[test]
fn a_stack_with_no_file_and_a_missing_tag_are_low_and_other_drift_is_high() {
    let stack = Stack::created(&[PRIVATE]);
    let stray = stack.sibling("stray").elsewhere(Some(&SECOND));
    stray.create(&[PRIVATE]).succeeds();
    let file = stack.stack_file(json!({"create-private-s3-bucket": true, "tag": {"team": "red"}}));
    fs::create_dir(folder(&stack)).unwrap();
    fs::copy(&file, folder(&stack).join("one.yaml")).unwrap();
    let ids = |path: &str| {
        each(
            &stack
                .run_bare(&["audit", "-f", path, "--fail-on=medium", "--json"])
                .succeeds()
                .json()["findings"],
            "id",
        )
    };

    assert!(
        ids("stacks").contains(&"no-stack-file".into())
            && ids(&file).iter().all(|id| id == "drift")
    );
    stack.edit_own_policy("alpha", &["ec2:RunInstances"]);
    stack
        .run_bare(&["audit", "-f", "stacks"])
        .exits(3)
        .says(&["high     drift"]);
}

#[test]
fn commands_that_only_read_find_the_region() {
    for flags in [&[][..], &[PRIVATE, "--bucket-namespace=account-regional"]] {
        let mut stack = Stack::created(flags);
        stack.new_machine(Some(&FIRST));
        for verb in ["describe", "verify", "keys list", "workloads list"] {
            let arguments = [Vec::from_iter(verb.split(' ')), vec!["--name", &stack.name]].concat();
            stack
                .run_bare(&arguments)
                .succeeds()
                .says(&["is in eu-central-1"]);
        }
        stack.region = "us-west-2";
        stack
            .run("plan", &["--aws-only", "--check"])
            .succeeds()
            .says(&["create-all needs --region eu-central-1"]);
        stack
            .run_bare(&["plan", "-f", &stack.stack_file(json!({}))])
            .fails(&["--region eu-central-1"]);
        stack.refuses(&[], &["--region eu-central-1"]);
    }
}
