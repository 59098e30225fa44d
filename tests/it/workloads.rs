//! Roles for applications, and clusters that are not OpenShift.

use crate::support::*;

fn add(stack: &Stack, account: &str, flags: &[&str]) -> String {
    let report = stack
        .run("workloads add", &[&[account, "--json"], flags].concat())
        .succeeds()
        .json();
    let entry = report["workloads"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["service_account"] == account)
        .unwrap();
    entry["arn"].as_str().unwrap().into()
}

fn role(stack: &Stack, arn: &str) -> Value {
    stack.admin("iam:GetRole", json!({"RoleName": arn.rsplit('/').next()}))["Role"].take()
}

#[test]
fn a_number_means_the_same_with_and_without_quotes() {
    let stack = Stack::created(&[]);
    let limited = |most: Value| {
        let condition = json!({"NumericLessThan": {"s3:max-keys": most}});
        let statement = json!({"Effect": "Allow", "Action": "s3:ListBucket", "Resource": "*", "Condition": condition});
        stack.write_file(json!({"Version": "2012-10-17", "Statement": [statement]}).to_string())
    };
    add(&stack, "shop/cart", &["--policy-file", &limited(json!(10))]);
    stack.forget_calls();
    add(
        &stack,
        "shop/cart",
        &["--policy-file", &limited(json!("10"))],
    );
    assert_eq!(stack.writes(), [""; 0]);
    let raised = stack
        .run(
            "workloads add",
            &["shop/cart", "--policy-file", &limited(json!(20))],
        )
        .succeeds();
    raised.says(&[
        "s3:max-keys NumericLessThan 10",
        "s3:max-keys NumericLessThan 20",
    ]);
}

#[test]
fn a_role_converges_in_place_with_no_state() {
    let mut stack = Stack::new();
    let (boundary, managed) = (stack.make_policy("boundary"), stack.make_policy("queues"));
    stack
        .create(&[
            "--tag=team=red",
            "--iam-path=/p/",
            "--permissions-boundary-arn",
            &boundary,
        ])
        .succeeds();
    let (issuer, zones) = (stack.issuer(), stack.write_file(allow(&["route53:*"])));
    stack.new_machine(None);
    let arn = add(
        &stack,
        "dns/updater",
        &["--policy-file", &zones, "--role-name=own-name"],
    );
    let live = role(&stack, &arn);
    assert_eq!(
        json!([
            live["Path"],
            live["PermissionsBoundary"]["PermissionsBoundaryArn"]
        ]),
        json!(["/p/", boundary])
    );
    assert!(each(&live["Tags"], "Key").contains(&"team".into()) && !stack.state_file().exists());
    assert!(
        stack.assumes(&arn, &FIRST.token(&issuer, "dns:updater"))
            && !stack.assumes(&arn, &FIRST.token(&issuer, "dns:other"))
    );
    assert!(stack.read("workloads/dns/updater.yaml").contains(&arn));

    stack.admin(
        "iam:UpdateRole",
        json!({"RoleName": "own-name", "Description": "changed by hand"}),
    );
    let changed = stack
        .run("workloads add", &["dns/updater", "--policy-arn", &managed])
        .succeeds();
    let changed = changed.says(&["- route53:* on *", "+ managed policy", "ROLEARN", &arn]);
    assert!(!changed.stderr.contains("by hand"));
    assert_eq!(
        stack.admin("iam:ListRolePolicies", json!({"RoleName": "own-name"}))["PolicyNames"],
        json!([])
    );
    stack.admin(
        "iam:PutRolePolicy",
        json!({"RoleName": "own-name", "PolicyName": "own-name", "PolicyDocument": allow(&["kms:*"])}),
    );
    stack
        .run("workloads add", &["dns/updater", "--policy-file", &zones])
        .succeeds()
        .says(&["- managed policy", "recovered-policy-"]);

    stack.forget_calls();
    assert_eq!(add(&stack, "dns/updater", &["--policy-file", &zones]), arn);
    stack
        .run(
            "workloads add",
            &["dns/updater", "--policy-file", &zones, "--role-name=other"],
        )
        .fails(&["cannot rename"]);
    stack.create(&["--keep-keys", "--prune"]).succeeds();
    assert_eq!(stack.writes(), [""; 0]);
    stack.admin(
        "iam:UpdateRole",
        json!({"RoleName": "own-name",
        "Description": format!("Role of {} for the service account dns/updater", stack.name)}),
    );
    stack.configure(
        json!({"rules": [{"effect": "deny", "action": "iam:GetRole", "subject": "own-name"}]}),
    );
    stack
        .run("workloads add", &["dns/updater", "--policy-file", &zones])
        .fails(&["iam:GetRole"]);
    stack
        .run("workloads remove", &["dns/updater"])
        .fails(&["iam:GetRole"]);
    stack.deny(&[]);
    stack
        .run("workloads list", &[])
        .succeeds()
        .says(&["dns/updater", &arn]);
    stack.run("workloads remove", &["dns/updater"]).succeeds();
    stack
        .run("workloads remove", &["dns/updater"])
        .succeeds()
        .says(&["no workload dns/updater"]);
    assert!(
        stack.ids("roles").len() == 2 && !stack.out.join("workloads/dns/updater.yaml").exists()
    );
}

#[test]
fn requests_and_workloads_never_take_each_others_roles() {
    let mut stack = Stack::created(&[]);
    let policy = stack.write_file(allow(&["sqs:*"]));
    assert_ne!(
        add(&stack, "alpha/aws", &["--policy-file", &policy]),
        stack.usual_arn("alpha")
    );
    assert_eq!(
        add(&stack, "gamma/aws", &["--policy-file", &policy]),
        stack.usual_arn("gamma")
    );
    stack.admin(
        "iam:CreateRole",
        json!({"RoleName": "theirs", "AssumeRolePolicyDocument": trust(&stack.provider(), "a:b")}),
    );
    stack.forget_calls();
    for name in [stack.role("beta"), stack.role("gamma"), "theirs".into()] {
        stack
            .run(
                "workloads add",
                &["a/b", "--policy-file", &policy, "--role-name", &name],
            )
            .fails(&["another --role-name"]);
    }
    let for_govcloud =
        stack.write_file(allow(&["s3:*"]).replace(r#""*""#, r#""arn:aws-us-gov:s3:::a""#));
    stack
        .run("workloads add", &["a/b", "--policy-file", &for_govcloud])
        .fails(&["partition"]);
    assert_eq!(stack.writes(), [""; 0]);
    stack.write_requests(&[request("gamma", "s3:GetObject")]);
    stack.create(&[]).succeeds();
    assert!(
        stack.role_arn("gamma") != stack.usual_arn("gamma")
            && stack.can_log_in("gamma", "operator", &FIRST)
    );
}

#[test]
fn every_command_covers_the_workloads_of_a_stack_file() {
    let stack = Stack::new();
    let dns =
        json!({"policy-file": stack.write_file(allow(&["route53:*"])), "role-name": "own-name"});
    let file = stack
        .stack_file(json!({"workloads": {"dns/updater": dns, "alpha/aws": {"policy-arn": stack.make_policy("q")}}}));
    stack
        .run_bare(&["plan", "-f", &file])
        .succeeds()
        .says(&["create     role own-name", "workloads/dns/updater.yaml"]);
    stack.run_bare(&["create-all", "-f", &file]).succeeds();
    let described = stack.write_file(stack.run("describe", &[]).succeeds().stdout);
    assert_eq!(
        stack
            .run(
                "plan",
                &["-f", &described, "--aws-only", "--prune", "--json"]
            )
            .succeeds()
            .json()["changes"],
        json!([])
    );
    let export = [
        "export",
        "-f",
        &file,
        "--format=cloudformation",
        "--identity-provider-arn",
        &stack.provider(),
    ];
    assert_eq!(
        stack.run_bare(&export).succeeds().json()["Resources"]
            .as_object()
            .unwrap()
            .len(),
        4
    );

    stack.run("migrate-issuer", &[PRIVATE]).succeeds();
    stack
        .run("migrate-issuer", &["--finish", "--old-tokens-expired"])
        .succeeds();
    let smaller = stack.stack_file(json!({"workloads": {"dns/updater": dns}}));
    stack
        .run_bare(&["create-all", "-f", &smaller])
        .succeeds()
        .says(&["lacks these workloads", "alpha/aws"]);
    stack
        .run_bare(&["create-all", "-f", &smaller, "--prune"])
        .succeeds();
    assert_eq!(stack.ids("roles").len(), 3);
    stack
        .run_bare(&["verify", "-f", &smaller])
        .succeeds()
        .says(&["passed   login of the workload dns/updater"]);
    stack.run("delete", &[]).succeeds();
    stack.assert_gone();
}

#[test]
fn kubernetes_needs_no_requests_and_hears_nothing_of_openshift() {
    let (stack, mut other) = (Stack::new(), Stack::new());
    let create = |stack: &Stack, flags: &[&str]| {
        let own = [
            "create-all",
            "--name",
            &stack.name,
            "--region",
            stack.region,
            "--output-dir",
            stack.out.to_str().unwrap(),
        ];
        stack.run_bare(&[&own, flags].concat())
    };
    create(&other, &[])
        .exits(2)
        .says(&["--credentials-requests-dir"]);
    let boundary = stack.make_policy("boundary");
    let run = create(
        &stack,
        &[
            "--platform=kubernetes",
            "--permissions-boundary-arn",
            &boundary,
        ],
    )
    .succeeds();
    let issuers: Vec<_> = run
        .stdout
        .lines()
        .filter_map(|it| it.strip_prefix("--service-account-issuer="))
        .collect();
    assert_eq!(
        issuers,
        [
            &stack.bucket_url(),
            "https://kubernetes.default.svc.cluster.local"
        ]
    );
    assert!(
        !run.stderr.to_lowercase().contains("openshift")
            && ["manifests", "tls"]
                .iter()
                .all(|it| !stack.out.join(it).exists())
    );

    other = stack.elsewhere(Some(&FIRST));
    stack.forget_calls();
    create(&other, &[]).succeeds();
    assert_eq!(stack.writes(), [""; 0]);
    let arn = add(
        &stack.elsewhere(None),
        "dns/updater",
        &["--policy-arn", &stack.make_policy("q")],
    );
    assert_eq!(
        role(&stack, &arn)["PermissionsBoundary"]["PermissionsBoundaryArn"],
        boundary
    );
    let moved = other.run("migrate-issuer", &[PRIVATE]).succeeds();
    assert!(moved.stdout.ends_with(&format!(
        ".cloudfront.net\n--service-account-issuer={}\n",
        stack.bucket_url()
    )));
}

#[test]
fn iams_spelling_in_a_request_is_one_problem() {
    let (mut stack, mut pasted) = (Stack::new(), request("alpha", "sqs:*"));
    let statement = json!({"Effect": "Allow", "Action": "sqs:*", "Resource": "*"});
    pasted["spec"]["providerSpec"]["statementEntries"] = json!([statement, statement]);
    stack.write_requests(&[pasted]);
    let error = stack.create(&["--json"]).fails(&["--policy-file"]).json()["error"].take();
    assert_eq!(error["problems"].as_array().unwrap().len(), 1);
}
