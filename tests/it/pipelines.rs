//! Stack files, and runners that remember nothing.

use std::fs;

use crate::support::*;

/// Runs `command -f FILE` on a machine with an empty output directory.
fn on_new_runner(stack: &mut Stack, command: &str, settings: &Value) -> Outcome {
    stack.new_machine(None);
    stack.run_bare(
        &[
            command.split(' ').collect(),
            vec!["-f", &stack.stack_file(settings.clone())],
        ]
        .concat(),
    )
}

fn created_from(settings: impl FnOnce(&Stack) -> Value) -> (Stack, Value) {
    let stack = Stack::new();
    let settings = settings(&stack);
    stack
        .run_bare(&["create-all", "-f", &stack.stack_file(settings.clone())])
        .succeeds();
    (stack, settings)
}

fn everything(stack: &Stack) -> Value {
    let statement = json!({"effect": "Allow", "action": "kms:Decrypt", "resource": "*"});
    json!({
        "account": stack.account, "create-private-s3-bucket": true, "escrow-key": true, "iam-path": "/p/",
        "tag": {"team": "red", "cost": 1}, "permissions-boundary-arn": stack.make_policy("limit"),
        "extra-permissions": {"alpha/aws": {"statementEntries": [statement],
            "managedPolicyArns": [stack.make_policy("ours")]}},
    })
}

fn boundary(stack: &Stack, namespace: &str) -> Value {
    stack.on_role(namespace, "GetRole", json!({}))["Role"]["PermissionsBoundary"]["PermissionsBoundaryArn"].take()
}

fn attached(stack: &Stack) -> Vec<String> {
    each(
        &stack.on_role("alpha", "ListAttachedRolePolicies", json!({}))["AttachedPolicies"],
        "PolicyName",
    )
}

#[test]
fn a_new_runner_writes_nothing_and_makes_no_key() {
    let (mut stack, settings) = created_from(|_| json!({"tag": "team=red"}));
    stack.forget_calls();
    on_new_runner(&mut stack, "plan --check --aws-only", &settings).succeeds();
    let changes = on_new_runner(&mut stack, "plan --check --json", &settings)
        .exits(3)
        .json()["changes"]
        .take();
    assert_eq!(each(&changes, "scope"), ["file"; 3]);
    on_new_runner(&mut stack, "verify", &settings).succeeds();
    on_new_runner(&mut stack, "create-all", &settings)
        .succeeds()
        .says(&["For a reinstall"]);
    stack.create(&["--keep-keys"]).succeeds();
    assert!(
        stack.writes().is_empty()
            && !stack.out.join("tls").exists()
            && stack.can_log_in("alpha", "operator", &FIRST)
    );

    let escrow = json!({"escrow-key": true});
    on_new_runner(&mut stack, "create-all", &escrow).fails(&["needs the private key"]);
    stack.s3("DeleteObject", json!({"Key": "keys.json"}));
    on_new_runner(&mut stack, "create-all", &settings)
        .fails(&["has lost its keys", "--public-key-file"]);
    on_new_runner(&mut stack, "delete", &json!({"account": "111111111111"}))
        .fails(&["111111111111"]);
    assert_eq!(stack.writes(), [""; 0]);
    on_new_runner(&mut stack, "delete", &settings).succeeds();
    stack.assert_gone();
}

#[test]
fn what_leaves_the_file_is_revoked_and_what_others_added_stays() {
    let (mut stack, _) = created_from(everything);
    let theirs = stack.make_policy("theirs");
    stack.on_role("alpha", "AttachRolePolicy", json!({"PolicyArn": theirs}));
    stack.on_role(
        "alpha",
        "TagRole",
        json!({"Tags": [{"Key": "scanned", "Value": "yes"}]}),
    );
    stack.on_role(
        "beta",
        "PutRolePermissionsBoundary",
        json!({"PermissionsBoundary": theirs}),
    );
    let (less, issuer) = (json!({"tag": {"team": "red"}}), stack.issuer());
    on_new_runner(&mut stack, "verify", &less).exits(1);
    let log = on_new_runner(&mut stack, "create-all", &less)
        .succeeds()
        .says(&["stays where it is", "stays in escrow"])
        .stderr;
    assert!(!log.contains("hand edits"), "{log}");
    assert_eq!(
        (
            stack.issuer(),
            attached(&stack),
            stack.granted("alpha").len()
        ),
        (issuer, vec!["theirs".into()], 1)
    );
    assert_eq!(
        [boundary(&stack, "alpha"), boundary(&stack, "beta")],
        [Value::Null, json!(theirs)]
    );
    let has = |key: &str| {
        stack
            .tag_keys()
            .iter()
            .filter(|keys| keys.contains(&key.into()))
            .count()
    };
    assert_eq!(
        [
            has("team"),
            has("cost"),
            has("scanned"),
            stack.ids("secrets").len()
        ],
        [7, 0, 1, 1]
    );
    on_new_runner(&mut stack, "plan --check --aws-only", &less).succeeds();

    on_new_runner(&mut stack, "create-all", &json!({"escrow-key": false})).succeeds();
    assert_eq!(
        (stack.ids("secrets").len(), stack.installer_key().kid()),
        (0, FIRST.kid())
    );
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_killed_run_leaves_nothing_that_the_next_file_cannot_revoke() {
    let settings = |stack: &Stack| {
        let mut settings = everything(stack);
        settings
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !["escrow-key", "create-private-s3-bucket"].contains(&&**key));
        settings
    };
    for write in 0.. {
        let (mut stack, _) = created_from(settings);
        stack.new_machine(None);
        let rule = json!({"effect": "freeze-after", "writes_only": true, "skip": write});
        if !stack.kill_at(rule, "create-all", &["-f", &stack.stack_file(json!({}))]) {
            return assert!(write > 10);
        }
        on_new_runner(&mut stack, "create-all", &json!({})).succeeds();
        assert!(
            attached(&stack).is_empty() && boundary(&stack, "beta").is_null(),
            "write {write}"
        );
        assert!(
            !stack.tag_keys().concat().contains(&"team".into()),
            "write {write}"
        );
    }
}

#[test]
fn flags_keep_and_unset_what_the_marks_list() {
    let (mut stack, _) = created_from(everything);
    stack.new_machine(None);
    stack.forget_calls();
    stack.create(&[]).succeeds();
    assert_eq!(stack.writes(), [""; 0]);
    stack.new_machine(None);
    stack
        .create(&["--unset=tag", "--unset=extra-permissions"])
        .succeeds();
    assert!(attached(&stack).is_empty() && !stack.tag_keys().concat().contains(&"cost".into()));
}

#[test]
fn a_mark_that_is_missing_is_no_drift_and_one_that_does_not_fit_is_a_warning() {
    let stack = Stack::created(&["--tag=team=red"]);
    for namespace in ["alpha", "beta"] {
        stack.on_role(
            namespace,
            "UntagRole",
            json!({"TagKeys": ["credstrap/added"]}),
        );
    }
    let filler: Value = (0..47)
        .map(|n| json!({"Key": format!("k{n}"), "Value": ""}))
        .collect();
    stack.on_role("beta", "TagRole", json!({"Tags": filler}));
    stack.run("plan", &["--check"]).succeeds();
    stack.run("verify", &[]).succeeds();
    stack.forget_calls();
    stack
        .create(&[])
        .succeeds()
        .says(&[&format!("{} has no room for the mark", stack.role("beta"))]);
    assert_eq!(stack.writes(), ["iam:TagRole"]);
}

#[test]
fn a_described_stack_plans_no_change() {
    let [by_ccoctl, moved, cluster] = [(); 3].map(|()| Stack::new());
    by_ccoctl.made_by_ccoctl();
    moved.moved_by_ccoctls_guide();
    cluster.create(&[]).succeeds();
    let mut add_on = cluster.clone();
    add_on.name = "add-on".into();
    add_on.new_machine(None);
    add_on
        .run(
            "create-iam-roles",
            &["--identity-provider-arn", &cluster.provider()],
        )
        .succeeds();
    for mut stack in [created_from(everything).0, by_ccoctl, moved, add_on] {
        stack.new_machine(None);
        let text = stack.run("describe", &[]).succeeds().stdout;
        let changes = stack
            .run(
                "plan",
                &["-f", &stack.write_file(&text), "--aws-only", "--json"],
            )
            .succeeds()
            .json()["changes"]
            .take();
        let without_file = stack.run("plan", &["--aws-only", "--json"]);
        assert!(
            changes == json!([]) || changes == without_file.json()["changes"],
            "{text}{changes:#}"
        );
    }
    Stack::new()
        .run("describe", &[])
        .fails(&["there is no stack"]);
}

#[test]
fn a_pull_request_job_reads_no_key_and_still_sees_drift() {
    let (mut stack, settings) = created_from(everything);
    let policy = on_new_runner(&mut stack, "permissions --read-only", &settings)
        .succeeds()
        .json();
    assert!(
        !["Put", "Create", "Delete", "GetSecretValue", "Decrypt"]
            .iter()
            .any(|it| policy.to_string().contains(it))
    );
    stack.configure(json!({"caller_policy": policy, "calls": []}));
    fs::write(stack.out.join("serviceaccount-signer.private"), "damaged").unwrap();
    stack
        .run_bare(&[
            "plan",
            "--check",
            "--aws-only",
            "-f",
            &stack.stack_file(settings.clone()),
        ])
        .succeeds();
    assert!(stack.calls().iter().all(|call| call["status"] != 403));
    stack.admin(
        "secretsmanager:DeleteSecret",
        json!({"SecretId": stack.ids("secrets")[0]}),
    );
    on_new_runner(&mut stack, "plan --check --aws-only", &settings)
        .exits(3)
        .says(&["escrowed key"]);
}

#[test]
fn many_stacks_are_checked_first_and_one_failure_stops_no_other() {
    let [mut first, second, blocked] = [(); 3].map(|()| Stack::new());
    blocked.deny(&["s3:CreateBucket"]);
    let profile = |it: &Stack| {
        format!(
            "[{}]\naws_access_key_id = USER{}\naws_secret_access_key = x\n",
            it.name, it.account
        )
    };
    let profiles = first.write_file([&first, &second, &blocked].map(profile).concat());
    first
        .environment
        .insert("AWS_SHARED_CREDENTIALS_FILE".into(), profiles);
    let fleet = first.out.join("fleet");
    fs::create_dir(&fleet).unwrap();
    let add = |file: &str, stack: &Stack, settings| {
        fs::rename(stack.stack_file(settings), fleet.join(file)).unwrap()
    };
    for (file, stack) in [("a.yaml", &first), ("b.json", &second), ("c.yml", &blocked)] {
        add(file, stack, json!({"profile": stack.name}));
    }
    let run =
        |command: &[&str]| first.run_bare(&[command, &["-f", fleet.to_str().unwrap()]].concat());

    add("d.yaml", &first, json!({"tags": "a=b"}));
    run(&["create-all"]).fails(&["d.yaml, line 1: tags"]);
    let mut twin = first.clone();
    twin.out = first.out.join("missing/..");
    add("d.yaml", &twin, json!({}));
    run(&["create-all"]).fails(&["share the output directory"]);
    add("d.yaml", &first.elsewhere(None), json!({}));
    run(&["create-all"]).fails(&[&format!(
        "share the stack {} in the account {}",
        first.name, first.account
    )]);
    assert!(first.writes().is_empty() && second.writes().is_empty());
    fs::remove_file(fleet.join("d.yaml")).unwrap();

    run(&["plan", "--check"]).exits(3);
    let results = run(&["create-all", "--json"]).exits(1).json()["results"].take();
    assert_eq!(
        each(&results, "account"),
        [&*first.account, &second.account, &blocked.account]
    );
    assert!(results[1]["issuer"] == second.issuer() && results[2]["error"]["kind"] == "denied");
    [&first, &second]
        .iter()
        .for_each(|stack| stack.assert_complete(false));
    blocked.deny(&["sts:*"]);
    fs::remove_file(second.out.join("manifests/alpha-aws-credentials.yaml")).unwrap();
    run(&["plan", "--check"]).fails(&["1 to change.", "FAILED"]);
    run(&["delete"]).exits(2);
}

#[test]
fn the_region_and_the_profile_work_as_in_the_aws_cli() {
    let (mut stack, other) = (Stack::new(), Stack::created(&[]));
    let config = format!(
        "[profile p]\nregion = {}\naws_access_key_id = USER{}\naws_secret_access_key = x\n",
        other.region, other.account
    );
    stack
        .environment
        .insert("AWS_CONFIG_FILE".into(), stack.write_file(config));
    stack
        .run_bare(&["keys", "list", "--name", &other.name, "--profile=p"])
        .succeeds()
        .says(&[&FIRST.kid()]);
    stack
        .run_bare(&["delete", "--name=any"])
        .exits(2)
        .says(&["--region"]);
    stack.run("list", &["--profile=q"]).fails(&["no profile q"]);
    stack
        .environment
        .insert("AWS_REGION".into(), "eu-west-1".into());
    stack
        .run_bare(&["delete", "--name", &other.name, "--profile=p"])
        .fails(&["is in eu-central-1"]);
}

#[test]
fn keys_keep_their_age_when_another_is_added() {
    let stack = Stack::created(&[]);
    let before = stack.run("keys list", &["--json"]).succeeds().json()["keys"][0].take();
    assert_eq!(
        json!([before["type"], before["bits"], before["local"]]),
        json!(["RSA", 2048, true])
    );
    std::thread::sleep(std::time::Duration::from_millis(1100));
    let after = stack
        .run(
            "keys add",
            &[
                "--json",
                "--public-key-file",
                &stack.write_file(SECOND.public_pem()),
            ],
        )
        .json()["keys"]
        .take();
    assert!(after[0] == before && after[1]["local"] == false);
    assert!(after[1]["published_since"].as_str() > before["published_since"].as_str());
}

#[test]
fn delete_can_leave_the_wait_to_a_later_run() {
    let stack = Stack::created(&[PRIVATE]);
    stack.configure(json!({"deploy_seconds": 8}));
    let left = stack
        .run("delete", &["--no-wait", "--json"])
        .succeeds()
        .json()["left"]
        .take();
    assert_eq!(
        (left.as_array().unwrap().len(), stack.counts()),
        (3, [1, 1, 1, 0, 0])
    );
    stack.run("delete", &[]).succeeds();
    stack.assert_gone();
}
