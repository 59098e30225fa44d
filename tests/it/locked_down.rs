//! Accounts where a security team owns IAM, keys and the network.

use crate::support::*;

fn extra(actions: &[&str]) -> Value {
    json!({"statementEntries": [{"effect": "Allow", "action": actions, "resource": "*"}]})
}

/// A stack with its issuer, and someone else's role for `alpha`; and the flag that names the role.
fn with_their_role(account: &str, action: &str) -> (Stack, String) {
    let stack = Stack::new();
    stack.run("create-identity-provider", &[]).succeeds();
    let role = stack.admin(
        "iam:CreateRole",
        json!({"RoleName": "theirs", "Path": "/sec/", "AssumeRolePolicyDocument": trust(&stack.provider(), account)}),
    );
    stack.admin(
        "iam:PutRolePolicy",
        json!({"RoleName": "theirs", "PolicyName": "p", "PolicyDocument": allow(&[action])}),
    );
    (
        stack,
        format!(
            "--role-arn=alpha/aws={}",
            role["Role"]["Arn"].as_str().unwrap()
        ),
    )
}

#[test]
fn a_supplied_role_is_used_remembered_and_never_written() {
    let (stack, flag) = with_their_role("alpha:operator", "ec2:Describe*");
    stack.create(&[&flag]).succeeds();
    stack.create(&[]).succeeds();
    assert!(
        stack.role_arn("alpha").ends_with("/sec/theirs")
            && stack.can_log_in("alpha", "operator", &FIRST)
    );
    stack.run("verify", &[]).succeeds();
    stack.run("delete", &[]).succeeds();
    assert_eq!(stack.ids("roles"), ["theirs"]);
    assert!(
        !stack
            .calls()
            .iter()
            .any(|call| call["write"] == true && call["subject"] == "theirs")
    );
}

#[test]
fn a_supplied_role_is_checked_first() {
    Stack::new().refuses(&["--existing-roles"], &["create-identity-provider"]);
    let (stack, flag) = with_their_role("alpha:other", "ec2:*");
    stack.refuses(
        &[&flag],
        &["does not trust system:serviceaccount:alpha:operator"],
    );
    stack.refuses(&[&flag.replace("alpha/", "typo/")], &["typo/aws"]);

    let (stack, flag) = with_their_role("alpha:operator", "sqs:*");
    stack.refuses(
        &[&flag],
        &["theirs", "ec2:DescribeInstances", "--skip-role-check"],
    );
    stack.deny(&["iam:Simulate*"]);
    stack.create(&[&flag]).succeeds().says(&["not checked"]);
    stack.deny(&[]);
    stack.create(&["--skip-role-check"]).succeeds();
    stack.create(&["--unset", "role-arn:alpha/aws"]).succeeds();
    assert!(stack.role_arn("alpha").ends_with(&stack.role("alpha")));
}

#[test]
fn one_simulation_that_iam_rejects_does_not_skip_the_others() {
    let (mut stack, flag) = with_their_role("alpha:operator", "sns:*");
    let mut alpha = request("alpha", "sqs:SendMessage");
    let other = json!({"effect": "Allow", "action": "sqs:SendMessage", "resource": "arn:aws:sqs:*:*:queue"});
    alpha["spec"]["providerSpec"]["statementEntries"]
        .as_array_mut()
        .unwrap()
        .push(other);
    stack.write_requests(&[alpha]);
    stack.configure(
        json!({"rules": [{"effect": "400 InvalidInput", "action": "iam:Simulate*", "times": 1}]}),
    );
    stack.refuses(&[&flag], &["lacks what alpha/aws requests"]);
}

#[test]
fn exported_roles_are_used_as_existing_roles() {
    let stack = Stack::new();
    stack.run("create-identity-provider", &[]).succeeds();
    let template = stack
        .run(
            "export",
            &[
                "--format",
                "cloudformation",
                "--identity-provider-arn",
                &stack.provider(),
            ],
        )
        .succeeds()
        .stdout;
    stack.admin(
        "cloudformation:CreateStack",
        json!({"StackName": "roles", "TemplateBody": template, "Capabilities": ["CAPABILITY_NAMED_IAM"]}),
    );
    stack.refuses(&[], &["--existing-roles"]);
    stack.create(&["--existing-roles"]).succeeds();
    assert!(stack.writes().is_empty() && stack.can_log_in("beta", "operator", &FIRST));
    stack.run("delete", &[]).succeeds();
    assert_eq!(stack.counts(), [0, 0, 0, 0, 2]);
}

#[test]
fn extra_permissions_last_until_they_are_unset() {
    let mut stack = Stack::new();
    let [ours, theirs] = ["ours", "theirs"].map(|name| stack.make_policy(name));
    stack.refuses(
        &[
            "--extra-permissions",
            &stack.write_file(json!({"typo/*": extra(&["a:B"])})),
        ],
        &["typo/*"],
    );
    let file = stack.write_file(
        json!({"*/aws": extra(&["kms:Decrypt"]), "alpha/aws": {"managedPolicyArns": ours}}),
    );
    stack.create(&["--extra-permissions", &file]).succeeds();
    stack.on_role("alpha", "AttachRolePolicy", json!({"PolicyArn": theirs}));
    stack.write_requests(&[
        request("alpha", "ec2:RunInstances"),
        request("gamma", "sqs:*"),
    ]);

    let mut elsewhere = stack.clone();
    elsewhere.new_machine(Some(&FIRST));
    elsewhere.create(&[]).succeeds();
    assert_eq!(stack.granted("alpha"), ["ec2:RunInstances", "kms:Decrypt"]);
    stack
        .run("verify", &[])
        .fails(&["settings of gamma/aws", "kms:Decrypt"]);
    stack.create(&[]).succeeds();
    assert_eq!(stack.granted("gamma"), ["kms:Decrypt", "sqs:*"]);

    stack.create(&["--unset", "extra-permissions"]).succeeds();
    assert_eq!(stack.granted("alpha"), ["ec2:RunInstances"]);
    assert_eq!(
        each(
            &stack.on_role("alpha", "ListAttachedRolePolicies", json!({}))["AttachedPolicies"],
            "PolicyArn"
        ),
        [theirs]
    );
}

#[test]
fn a_hand_edit_is_reported_and_saved_beside_earlier_extras() {
    let stack = Stack::new();
    stack
        .create(&[
            "--extra-permissions",
            &stack.write_file(json!({"alpha/aws": extra(&["kms:Encrypt"])})),
        ])
        .succeeds();
    stack.edit_own_policy("alpha", &["ec2:DescribeInstances", "kms:Decrypt"]);
    let log = stack
        .create(&[])
        .succeeds()
        .says(&["hand edits", "kms:Decrypt on *"])
        .stderr;
    assert_eq!(
        stack.granted("alpha"),
        ["ec2:DescribeInstances", "kms:Encrypt"]
    );
    stack
        .create(&[
            "--extra-permissions",
            log.split_whitespace()
                .find(|word| word.contains("recovered-permissions"))
                .unwrap(),
        ])
        .succeeds();
    assert_eq!(
        stack.granted("alpha"),
        ["ec2:DescribeInstances", "kms:Decrypt", "kms:Encrypt"]
    );
}

#[test]
fn the_printed_policy_suffices_without_one_denial() {
    for options in [
        &[][..],
        &[PRIVATE],
        &[
            PRIVATE,
            "--origin-access=control",
            "--escrow-key",
            "--tag=team=red",
        ],
    ] {
        let stack = Stack::new();
        let boundary = format!(
            "--permissions-boundary-arn={}",
            stack.make_policy("boundary")
        );
        let flags = [options, &[&boundary]].concat();
        let policy = stack.run("permissions", &flags).succeeds().json();
        let actions: Value = policy["Statement"]
            .as_array()
            .unwrap()
            .iter()
            .map(|statement| statement["Action"].clone())
            .collect();
        let has = |word| actions.to_string().contains(word);
        assert_eq!(
            [has("*"), has("CreateDistribution"), has("secretsmanager")],
            [false, !options.is_empty(), options.len() > 1]
        );
        assert!(stack.calls().is_empty());

        stack.configure(json!({"caller_policy": policy}));
        stack.create(&flags).succeeds();
        stack.s3("DeleteBucketPolicy", json!({}));
        stack.edit_own_policy("alpha", &["sqs:*"]);
        stack.on_role("beta", "DeleteRolePermissionsBoundary", json!({}));
        stack.create(&[]).succeeds();
        stack
            .run("verify", &[])
            .succeeds()
            .says(&["0 failed, 0 skipped"]);
        stack.run("delete", &[]).succeeds();
        stack.assert_gone();
        assert_eq!(
            stack.calls().into_iter().find(|call| call["status"] == 403),
            None
        );
    }
}

#[test]
fn an_escrowed_key_is_kept_before_it_is_published_and_returns_on_a_new_machine() {
    let mut stack = Stack::new();
    let kms_key = stack.admin("kms:CreateKey", json!({}))["KeyMetadata"]["Arn"].take();
    let flags = ["--escrow-key", "--kms-key-id", kms_key.as_str().unwrap()];
    stack.deny(&["secretsmanager:CreateSecret"]);
    stack.create(&flags).fails(&["secretsmanager:CreateSecret"]);
    assert!(
        stack
            .try_admin(
                "s3:GetObject",
                json!({"Bucket": stack.bucket(), "Key": "keys.json"})
            )
            .is_err()
    );
    stack.deny(&[]);
    stack.create(&[]).succeeds();
    assert_eq!(
        stack.admin("secretsmanager:ListSecrets", json!({}))["SecretList"][0]["KmsKeyId"],
        kms_key
    );

    stack.new_machine(Some(&SECOND));
    stack.refuses(&[], &[&FIRST.kid(), &SECOND.kid()]);
    stack.new_machine(None);
    stack.create(&["--unset", "escrow-key"]).succeeds();
    assert_eq!(
        (stack.installer_key().kid(), stack.ids("secrets").len()),
        (FIRST.kid(), 0)
    );
    stack.run("plan", &["--check"]).succeeds();
}

#[test]
fn an_unusable_kms_key_is_refused_first() {
    let stack = Stack::new();
    let make = |input| {
        stack.admin("kms:CreateKey", input)["KeyMetadata"]["Arn"]
            .as_str()
            .unwrap()
            .to_string()
    };
    let (disabled, asymmetric) = (
        make(json!({})),
        make(json!({"KeySpec": "RSA_2048", "KeyUsage": "SIGN_VERIFY"})),
    );
    stack.admin("kms:DisableKey", json!({"KeyId": disabled}));
    let elsewhere = disabled.replace(stack.region, "us-east-1");
    for (key, reason) in [
        (&*disabled, "not enabled"),
        (&asymmetric, "symmetric"),
        (&elsewhere, "us-east-1"),
        ("alias/typo", "does not exist"),
    ] {
        stack.refuses(&["--escrow-key", "--kms-key-id", key], &[key, reason]);
    }
}

#[test]
fn internal_never_contacts_the_issuer() {
    for mode in MODES {
        let stack = Stack::created(&[mode, &["--internal"]].concat());
        let was_contacted = || {
            stack.configure(json!({}))["issuer_fetches"]
                .as_array()
                .unwrap()
                .iter()
                .any(|host| *host == stack.issuer()[8..] || *host == stack.bucket_url()[8..])
        };
        stack.create(&[]).succeeds();
        stack.run("verify", &[]).succeeds();
        stack
            .run("plan", &[])
            .succeeds()
            .says(&["Setting: --internal"]);
        assert!(!was_contacted());
        stack.create(&["--unset", "internal"]).succeeds();
        assert!(was_contacted());
    }
}

#[test]
fn tags_path_and_boundary_reach_new_roles_without_state_and_go_with_unset() {
    let mut stack = Stack::new();
    let boundary = stack.make_policy("boundary");
    stack
        .create(&[
            PRIVATE,
            "--tag",
            "cost centre=a+b",
            "--iam-path",
            "/openshift/",
            "--permissions-boundary-arn",
            &boundary,
        ])
        .succeeds();
    stack.new_machine(Some(&FIRST));
    stack.write_requests(
        &["alpha", "beta", "gamma"].map(|namespace| request(namespace, "s3:GetObject")),
    );
    stack.create(&[]).succeeds();
    let gamma = || stack.on_role("gamma", "GetRole", json!({}))["Role"].take();
    assert_eq!(
        (&gamma()["Arn"], &gamma()["Path"]),
        (&json!(stack.role_arn("gamma")), &json!("/openshift/"))
    );
    assert_eq!(
        gamma()["PermissionsBoundary"]["PermissionsBoundaryArn"],
        boundary
    );
    assert!(
        stack
            .tag_keys()
            .iter()
            .all(|keys| keys.contains(&"cost centre".into()))
    );

    stack
        .create(&[
            "--unset",
            "tag:cost centre",
            "--unset",
            "permissions-boundary",
        ])
        .succeeds();
    assert!(
        gamma()["PermissionsBoundary"].is_null()
            && !stack.tag_keys().concat().contains(&"cost centre".into())
    );
    stack
        .create(&["--unset", "internal", "--internal"])
        .exits(2);
}

#[test]
fn more_tags_than_an_object_takes_still_converge() {
    let flags: Vec<_> = (0..12).map(|index| format!("--tag=a{index}=x")).collect();
    let stack = Stack::created(&flags.iter().map(String::as_str).collect::<Vec<_>>());
    stack.assert_complete(false);
    assert_eq!(
        stack.tag_keys().iter().map(Vec::len).collect::<Vec<_>>(),
        [14, 10, 10, 15, 15, 15]
    );
    stack.run("plan", &["--check"]).succeeds();
}

#[test]
fn a_new_region_gets_a_control_and_only_the_flag_changes_a_distributions_kind() {
    let mut stack = Stack::new();
    stack.region = "ca-west-1";
    stack.refuses(&[PRIVATE, "--origin-access", "identity"], &["ca-west-1"]);
    stack.create(&[PRIVATE]).succeeds();
    stack.assert_complete(true);

    let stack = Stack::created(&[PRIVATE]);
    stack.create(&[]).succeeds();
    assert!(stack.ids("controls").is_empty());
    stack.create(&["--origin-access", "control"]).succeeds();
    assert!(stack.ids("identities").is_empty());
    stack.assert_complete(true);
}

#[test]
fn stale_state_does_not_undo_another_machines_settings() {
    let stale = Stack::new();
    let mut newer = stale.clone();
    newer.new_machine(Some(&FIRST));
    for (stack, value) in [(&stale, "Old"), (&newer, "New")] {
        let file = stack.write_file(json!({"alpha/aws": extra(&[&format!("kms:{value}")])}));
        let flags = [
            "--tag",
            &format!("team={value}"),
            "--extra-permissions",
            &file,
            "--permissions-boundary-arn",
            &stack.make_policy(value),
        ];
        stack.create(&flags).succeeds();
    }
    stale
        .run("verify", &[])
        .fails(&["team=Old", "policy/Old", "kms:Old"]);
    stale.forget_calls();
    stale
        .create(&[])
        .succeeds()
        .says(&["left alone; --extra-permissions replaces them"]);
    assert_eq!(stale.writes(), [""; 0]);
}

#[test]
fn each_purpose_adds_to_the_usual_policy() {
    let stack = Stack::new();
    for (purpose, addition) in [
        (&["--migrate-issuer"][..], "cloudfront:CreateDistribution"),
        (&["--recover"], "s3:ListAllMyBuckets"),
        (&["--revoke", "--include-role=theirs"], ":role/theirs"),
    ] {
        let policy = stack.run("permissions", purpose).succeeds().stdout;
        assert!(
            policy.contains("iam:CreateRole") && policy.contains(addition),
            "{policy}"
        );
    }
}

#[test]
fn a_denial_by_the_callers_own_policy_shows_no_stranger() {
    let stack = Stack::created(&[]);
    stack.remove_bucket();
    stack.deny_permission("s3:ListBucket");
    stack.refuses(&[], &["s3:ListBucket"]);
    let report = stack.run("audit", &["--json"]).stdout;
    assert!(
        report.contains("s3:ListBucket") && !report.contains("critical"),
        "{report}"
    );
}

#[test]
fn the_policy_for_one_stack_fits_into_iam() {
    let mut stack = Stack::new();
    let boundary = format!(
        "--permissions-boundary-arn=arn:aws:iam::{}:policy/limits/workloads",
        stack.account
    );
    let settings = [
        "--account",
        &stack.account.clone(),
        &boundary,
        "--iam-path=/openshift/production/",
        "--escrow-key",
        "--kms-key-id=alias/signing-keys",
        "--include-role=someone-elses",
    ]
    .map(String::from);
    for length in [18, 27, 58] {
        stack.name = "a".repeat(length);
        for job in [
            &["--recover", PRIVATE, "--harden"][..],
            &[
                "--migrate-issuer",
                "--existing-bucket=shared-issuers/clusters/production",
            ],
        ] {
            let flags: Vec<_> = settings
                .iter()
                .map(String::as_str)
                .chain(job.iter().copied())
                .collect();
            let size = stack
                .run("permissions", &flags)
                .succeeds()
                .json()
                .to_string()
                .len();
            assert!(size <= 6144, "{length} {job:?}: {size}");
        }
    }
}

#[test]
fn one_policy_serves_audit_and_diagnose() {
    let stack = Stack::created(&[PRIVATE]);
    let policy = stack
        .run_bare(&["permissions", "--audit", "--diagnose"])
        .succeeds()
        .says(&["SimulatePrincipalPolicy"])
        .json();
    stack.configure(json!({"caller_policy": policy}));
    assert_eq!(stack.findings(&[]), [""; 0]);
}
