//! plan, verify, list, --json and help.

use crate::support::*;

fn changes(outcome: &Outcome) -> Vec<(String, String)> {
    let list = &outcome.json()["changes"];
    let mut changes: Vec<_> = each(list, "action")
        .into_iter()
        .zip(each(list, "resource"))
        .collect();
    changes.sort();
    changes
}

#[test]
fn plan_writes_nothing_and_equals_the_run() {
    for flags in [&["--json"][..], &["--json", PRIVATE, "--escrow-key"]] {
        let mut stack = Stack::new();
        stack.new_machine(None);
        let planned = stack.run("plan", &[flags, &["--check"]].concat()).exits(3);
        assert!(stack.writes().is_empty() && stack.out.read_dir().unwrap().next().is_none());
        let done = stack.create(flags).succeeds();
        assert_eq!(changes(&planned), changes(&done));
        let result = done.json();
        assert_eq!(
            [&result["issuer"], &result["provider_arn"]],
            [&json!(stack.issuer()), &json!(stack.provider())]
        );
        assert_eq!(
            result["roles"][0],
            json!({"secret": "alpha/aws", "arn": stack.role_arn("alpha")})
        );
        assert_eq!(stack.create(flags).succeeds().json()["changes"], json!([]));
    }
}

/// The IAM action of each write that `plan -v` names equals that of each write that reaches AWS.
#[track_caller]
fn assert_run_performs_the_plan(stack: &Stack, flags: &[&str]) {
    let log = stack
        .run("plan", &[flags, &["-v"]].concat())
        .succeeds()
        .stderr;
    let lists = log
        .lines()
        .filter_map(|line| Some(line.split_once("planned for ")?.1.rsplit_once(": ")?.1));
    let mut planned: Vec<_> = lists.flat_map(|list| list.split(", ")).collect();
    stack.forget_calls();
    stack.create(flags).succeeds();
    let calls = stack.calls();
    let mut written: Vec<_> = calls
        .iter()
        .filter(|it| it["write"] == true)
        .filter_map(|it| it["needs"][0]["action"].as_str())
        .collect();
    planned.sort();
    written.sort();
    assert!(!planned.is_empty());
    assert_eq!(planned, written);
}

#[test]
fn a_run_makes_exactly_the_writes_of_its_plan() {
    let mut stack = Stack::new();
    let boundary = format!(
        "--permissions-boundary-arn={}",
        stack.make_policy("boundary")
    );
    let extra = json!({"alpha/*": {"managedPolicyArns": stack.make_policy("extra")}});
    let extra = format!("--extra-permissions={}", stack.write_file(extra));
    assert_run_performs_the_plan(
        &stack,
        &[PRIVATE, "--escrow-key", "--tag=team=red", &boundary, &extra],
    );
    stack.s3("DeleteBucketPolicy", json!({}));
    stack.edit_distribution(|config| config["Enabled"] = json!(false));
    stack.write_requests(&[
        request("alpha", "ec2:RunInstances"),
        request("gamma", "sqs:*"),
    ]);
    assert_run_performs_the_plan(
        &stack,
        &[
            "--tag=cost=1",
            "--unset=tag:team",
            "--unset=permissions-boundary",
            "--unset=extra-permissions",
        ],
    );
    let mut old = Stack::new();
    old.made_by_ccoctl_with_acls();
    old.new_machine(Some(&SECOND));
    assert_run_performs_the_plan(&old, &[]);
}

#[test]
fn plan_shows_what_an_upgrade_gains_and_loses() {
    let mut stack = Stack::created(&[]);
    let mut newer = request("alpha", "ec2:RunInstances");
    newer["spec"]["serviceAccountNames"] = json!(["operator", "node"]);
    stack.write_requests(&[newer, request("beta", "s3:GetObject")]);
    let shown = stack.run("plan", &[]).succeeds().stdout;
    let details: Vec<_> = shown
        .lines()
        .filter(|line| line.starts_with(' '))
        .map(str::trim)
        .collect();
    let trust = format!(
        "+ trust system:serviceaccount:alpha:node from {}",
        &stack.issuer()[8..]
    );
    assert_eq!(
        details,
        [
            &trust,
            "+ ec2:RunInstances on *",
            "- ec2:DescribeInstances on *"
        ]
    );
}

#[test]
fn what_cannot_be_read_is_never_called_unchanged_or_passed() {
    let stack = Stack::created(&[PRIVATE]);
    stack.configure(json!({"caller_policy": documented_permissions()}));
    stack.run("plan", &["--check"]).succeeds().says(&[
        "unreadable bucket policy",
        &format!("unreadable role {}", stack.role("alpha")),
    ]);
    stack.run("verify", &[]).succeeds().says(&[
        "skipped  bucket policy",
        "skipped  permissions of alpha/aws",
    ]);
}

#[test]
fn verify_logs_in_to_each_role_and_finds_the_stack_by_its_state() {
    let stack = Stack::created(&[PRIVATE]);
    stack.configure(
        json!({"calls": [], "rules": [{"effect": "403 AccessDenied", "action": "sts:Assume*", "times": 2}]}),
    );
    stack
        .run_bare(&["verify", "-v", "--output-dir", stack.out.to_str().unwrap()])
        .succeeds();
    let logins = stack
        .calls()
        .into_iter()
        .filter(|call| call["action"] == "sts:AssumeRoleWithWebIdentity" && call["status"] == 200);
    assert_eq!((logins.count(), stack.writes().len()), (2, 0));
    stack.run_bare(&["verify"]).exits(2).says(&["--name"]);
}

#[test]
fn verify_skips_logins_without_a_key_or_behind_a_broken_link() {
    let mut stack = Stack::created(&[]);
    let manifest = "manifests/cluster-authentication-02-config.yaml";
    std::fs::write(
        stack.out.join(manifest),
        stack.read(manifest).replace("eu-central-1", "us-east-1"),
    )
    .unwrap();
    stack
        .run("verify", &[])
        .fails(&["FAILED   manifest issuer"]);
    stack.new_machine(None);
    stack
        .run("verify", &[])
        .succeeds()
        .says(&["skipped  login of alpha/aws: needs the private key"]);
    stack.new_machine(Some(&SECOND));
    stack.run("verify", &[]).fails(&[
        "FAILED   signing key",
        "skipped  login of alpha/aws: behind",
    ]);
}

#[test]
fn verify_checks_a_pods_token() {
    let stack = Stack::created(&[]);
    let check = |key: &Key, issuer: &str, account| {
        stack.run(
            "verify",
            &[
                "--token-file",
                &stack.write_file(key.token(issuer, account) + "\n"),
            ],
        )
    };
    check(&FIRST, &stack.issuer(), "alpha:operator")
        .succeeds()
        .says(&["passed   login of alpha/aws", "skipped  login of beta/aws"]);
    check(&FIRST, &stack.issuer(), "alpha:stranger").fails(&["no role's trust policy admits"]);
    check(&FIRST, "https://kubernetes.default.svc", "alpha:operator")
        .fails(&["the token's issuer"]);
    check(&SECOND, &stack.issuer(), "alpha:operator").fails(&["is not in keys.json"]);
}

#[test]
fn list_tells_whole_stacks_from_leftovers() {
    let whole = Stack::created(&[PRIVATE]);
    let [mut cut_off, mut add_on] = [whole.clone(), whole.clone()];
    (cut_off.name, cut_off.region) = (format!("{}-cut", whole.name), "us-west-2");
    cut_off.new_machine(Some(&SECOND));
    assert!(cut_off.kill_at(
        json!({"effect": "freeze-before", "action": "s3:PutBucketPolicy"}),
        "create-all",
        &[]
    ));
    add_on.name += "-extra";
    add_on
        .run(
            "create-iam-roles",
            &["--identity-provider-arn", &whole.provider()],
        )
        .succeeds();
    let stacks = whole
        .run_bare(&["list", "--region", whole.region, "--json"])
        .succeeds()
        .json()["stacks"]
        .take();
    let rows: Vec<_> = stacks
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["name"], it["mode"], it["roles"], it["complete"]]))
        .collect();
    assert_eq!(
        rows,
        [
            json!([whole.name, "private", 2, true]),
            json!([cut_off.name, "public", 0, false]),
            json!([add_on.name, "roles-only", 2, true])
        ]
    );
    assert_eq!(stacks[0]["issuer"], whole.issuer());
}

#[test]
fn failures_are_json_too() {
    let stack = Stack::new();
    assert_eq!(
        stack.run_bare(&["create-all", "--json"]).exits(2).json()["error"]["kind"],
        "usage"
    );
    stack.deny(&["s3:CreateBucket"]);
    let error = stack.create(&["--json"]).exits(1).json()["error"].take();
    assert!(
        error["kind"] == "denied" && error["hint"].as_str().unwrap().contains("s3:CreateBucket"),
        "{error}"
    );
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    Stack::new()
        .run_bare(&["completions", "bash"])
        .succeeds()
        .says(&["create-all", "migrate-issuer", "--old-tokens-expired"]);
}
