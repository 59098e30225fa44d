//! What `audit` finds, and that its remedies work when they are pasted.

use crate::support::*;

/// Each finding. No run may write, or log in.
fn audit(stack: &Stack, flags: &[&str], code: i32) -> Vec<Value> {
    stack.forget_calls();
    let report = stack
        .run_bare(&[&["audit", "--json", "--region", stack.region], flags].concat())
        .exits(code)
        .json();
    assert!(
        stack.calls().iter().all(|call| call["write"] == false && call["action"] != "sts:AssumeRoleWithWebIdentity")
    );
    report["findings"].as_array().unwrap().clone()
}

fn ids(findings: &[Value]) -> Vec<String> {
    each(&json!(findings), "id")
}

/// Has a shell split the remedy into words, and makes the call that they spell.
fn paste(stack: &Stack, finding: &Value) {
    let script = format!("printf '%s\\n' {}", finding["remedy"].as_str().unwrap());
    let variables = [
        ("NAMESPACE", "shop"),
        ("SERVICE_ACCOUNT", "cart"),
        ("POLICY_FILE", &stack.write_file(allow(&["sqs:*"]))),
        ("REQUESTS_DIR", stack.requests.to_str().unwrap()),
    ];
    let output = Outcome::of(
        std::process::Command::new("sh")
            .args(["-c", &script])
            .envs(variables)
            .output()
            .unwrap(),
    )
    .succeeds();
    let camel = |words: &str| {
        words
            .split('-')
            .filter(|it| !it.is_empty())
            .map(|it| it[..1].to_uppercase() + &it[1..])
            .collect::<String>()
            .replace("OpenId", "OpenID")
    };
    match &output.stdout.lines().collect::<Vec<_>>()[..] {
        ["credstrap", arguments @ ..] => drop(stack.run_bare(arguments).succeeds()),
        ["aws", service, operation, flags @ ..] => {
            let value = |text: &str| {
                text.strip_prefix("LocationConstraint=")
                    .map_or(json!(text), |it| json!({"LocationConstraint": it}))
            };
            let input = flags
                .chunks(2)
                .filter(|pair| pair[0] != "--region")
                .map(|pair| (camel(pair[0]), value(pair[1])));
            stack.admin(
                &format!("{}:{}", service.trim_end_matches("api"), camel(operation)),
                Value::Object(input.collect()),
            );
        }
        other => panic!("{other:?} is no command"),
    }
}

fn edit_trust(stack: &Stack, role: &str, edit: impl FnOnce(&mut Value)) {
    let mut trust =
        stack.admin("iam:GetRole", json!({"RoleName": role}))["Role"]["AssumeRolePolicyDocument"]
            .take();
    edit(&mut trust);
    stack.admin(
        "iam:UpdateAssumeRolePolicy",
        json!({"RoleName": role, "PolicyDocument": trust.to_string()}),
    );
}

#[test]
fn a_sound_account_has_no_finding_with_any_way_to_read_it() {
    let mut stack = Stack::new();
    stack.new_machine(Some(&SECOND));
    let statement = json!({"effect": "Allow", "action": "kms:Decrypt", "resource": "*"});
    let extra = stack
        .write_file(json!({"*": {"statementEntries": [statement], "managedPolicyArns": [stack.make_policy("extra")]}}));
    stack
        .create(&[PRIVATE, "--harden", "--extra-permissions", &extra])
        .succeeds();
    stack
        .run(
            "workloads add",
            &[
                "dns/updater",
                "--policy-file",
                &stack.write_file(allow(&["route53:*"])),
            ],
        )
        .succeeds();
    stack
        .sibling("add-on")
        .run(
            "create-iam-roles",
            &["--identity-provider-arn", &stack.provider()],
        )
        .succeeds();
    let for_roles = stack
        .stack_file(json!({"identity-provider-arn": stack.provider(), "extra-permissions": extra}));
    stack
        .run_bare(&["verify", "-f", &for_roles, "--strict"])
        .succeeds();
    stack.sibling("moved").moved_by_ccoctls_guide();
    stack.configure(
        json!({"caller_policy": stack.run_bare(&["permissions", "--audit"]).succeeds().json()}),
    );
    assert_eq!(audit(&stack, &[], 0), [Value::Null; 0]);
    assert!(!each(&json!(stack.calls()), "action").contains(&"iam:GetRole".into()));
    let listed = stack
        .run_bare(&["list", "--region", stack.region, "--json"])
        .succeeds()
        .json();
    stack.deny(&["iam:GetAccountAuthorizationDetails"]);
    assert_eq!(audit(&stack, &[], 0), [Value::Null; 0]);
    assert_eq!(
        stack
            .run_bare(&["list", "--region", stack.region, "--json"])
            .succeeds()
            .json(),
        listed
    );
}

#[test]
fn a_bucket_that_serves_by_acl_is_public_and_not_incomplete() {
    let stack = Stack::new();
    stack.made_by_ccoctl_with_acls();
    assert_eq!(ids(&audit(&stack, &[], 0)), ["public-bucket"]);
}

#[test]
fn what_others_added_is_found_and_each_remedy_ends_it_with_no_outage() {
    let stack = Stack::created(&[PRIVATE]);
    let (alpha, outsider) = (
        stack.role("alpha"),
        json!({"AWS": "arn:aws:iam::111111111111:root"}),
    );
    stack.on_role(
        "alpha",
        "PutRolePolicy",
        json!({"PolicyName": "more", "PolicyDocument": allow(&["sqs:*"])}),
    );
    stack.on_role(
        "alpha",
        "AttachRolePolicy",
        json!({"PolicyArn": stack.make_policy("theirs")}),
    );
    stack.admin(
        "iam:CreateRole",
        json!({"RoleName": "cart", "AssumeRolePolicyDocument": trust(&stack.provider(), "shop:cart")}),
    );
    for role in [&stack.role("beta"), "cart"] {
        edit_trust(&stack, role, |trust| {
            drop(
                trust["Statement"][0]
                    .as_object_mut()
                    .unwrap()
                    .remove("Condition"),
            )
        });
    }
    let statement = json!({"Effect": "Allow", "Principal": outsider, "Action": "sts:AssumeRole"});
    edit_trust(&stack, &alpha, |trust| {
        trust["Statement"].as_array_mut().unwrap().push(statement)
    });
    let mut policy: Value = serde_json::from_str(
        stack.s3("GetBucketPolicy", json!({}))["Policy"]
            .as_str()
            .unwrap(),
    )
    .unwrap();
    let writer = json!({"Effect": "Allow", "Principal": outsider, "Action": "s3:*",
        "Resource": format!("arn:aws:s3:::{}/*", stack.bucket())});
    policy["Statement"].as_array_mut().unwrap().push(writer);
    stack.s3("PutBucketPolicy", json!({"Policy": policy.to_string()}));

    let findings = audit(&stack, &[], 3);
    assert_eq!(
        ids(&findings),
        [
            "foreign-writer",
            "open-trust",
            "open-trust",
            "foreign-trust",
            "foreign-policy",
            "foreign-policy"
        ]
    );
    stack.without_outage(&[&stack.issuer()], || {
        findings.iter().for_each(|finding| paste(&stack, finding))
    });
    assert_eq!(audit(&stack, &[], 0), [Value::Null; 0]);

    stack.on_role(
        "alpha",
        "AttachRolePolicy",
        json!({"PolicyArn": stack.make_policy("again")}),
    );
    stack
        .run("verify", &[])
        .succeeds()
        .says(&["warning: foreign-policy", "again"]);
    stack
        .run("verify", &["--strict"])
        .fails(&["FAILED   foreign-policy"]);
    stack.edit_own_policy("beta", &["*"]);
    assert!(
        json!(audit(&stack, &["--fail-on=critical"], 0))
            .to_string()
            .contains("administrator")
    );
}

#[test]
fn a_trusted_bucket_that_is_gone_or_a_strangers_is_critical() {
    for mode in MODES {
        let (stack, mut stranger) = (Stack::created(mode), Stack::new());
        stack.remove_bucket();
        assert_eq!(
            ids(&audit(&stack, &[], 3)),
            ["issuer-claimable", "logins-fail", "incomplete"]
        );
        stack
            .run("list", &[])
            .succeeds()
            .says(&["issuer-claimable"]);
        stranger.name.clone_from(&stack.name);
        stranger.make_bucket();
        stack.refuses(&[], &["can assume every role"]);
        stack.run("verify", &[]).fails(&["issuer-claimable"]);
        paste(&stack, &audit(&stack, &[], 3)[0]);
        assert_eq!(ids(&audit(&stack, &[], 3)), ["logins-fail", "incomplete"]);
    }
    let stack = Stack::new();
    let gone = format!("gone{}", stack.account);
    for url in [
        format!("s3.{}.amazonaws.com/{gone}/a", stack.region),
        format!("{gone}.s3-{}.amazonaws.com", stack.region),
    ] {
        stack.make_provider(&format!("https://{url}"));
    }
    stack.make_provider(&Stack::created(&[]).issuer());
    let findings = audit(&stack, &[], 3);
    assert!(ids(&findings) == ["issuer-claimable"; 2] && findings[0]["stack"].is_null());
    paste(&stack, &findings[0]);
    assert_eq!(audit(&stack, &[], 0), [Value::Null; 0]);
}

#[test]
fn neglect_drift_and_denials_are_found_in_several_accounts() {
    let (mut stack, other) = (Stack::created(&[]), Stack::created(&[PRIVATE]));
    stack.configure(json!({"days_pass": 400}));
    stack.add_second_key().succeeds();
    stack.run("migrate-issuer", &[PRIVATE]).succeeds();
    stack.configure(json!({"days_pass": 40}));
    assert_eq!(
        ids(&audit(&stack, &[], 0)),
        [
            "public-bucket",
            "old-key",
            "unused",
            "several-keys",
            "migration-open"
        ]
    );
    other.deny(&["s3:GetBucketPolicy"]);
    let profile = |it: &Stack| {
        format!(
            "[{}]\naws_access_key_id=USER{}\naws_secret_access_key=x\n",
            it.name, it.account
        )
    };
    stack.environment.insert(
        "AWS_SHARED_CREDENTIALS_FILE".into(),
        stack.write_file(profile(&stack) + &profile(&other)),
    );
    let file = stack.stack_file(json!({"account": stack.account, "protect": true}));
    let findings = audit(
        &stack,
        &[
            "--profile",
            &stack.name,
            "--profile",
            &other.name,
            "-f",
            &file,
        ],
        3,
    );
    let high: Vec<_> = findings
        .iter()
        .filter(|it| it["severity"] == "high")
        .map(|it| json!([it["id"], it["account"]]))
        .collect();
    assert!(
        high.contains(&json!(["drift", stack.account]))
            && high.contains(&json!(["unreadable", other.account]))
    );
}

#[test]
fn the_remedies_for_a_workload_keep_all_its_accounts_and_policies() {
    let stack = Stack::created(&[PRIVATE]);
    let managed = stack.make_policy("managed");
    let policy = stack.write_file(allow(&["sqs:*"]));
    let flags = [
        "shop/cart",
        "-q",
        "--role-name=cart",
        "--also=shop/till",
        "--policy-file",
        &policy,
        "--policy-arn",
        &managed,
    ];
    let arn = stack.run("workloads add", &flags).succeeds().stdout;
    let edit =
        json!({"RoleName": "cart", "PolicyName": "cart", "PolicyDocument": allow(&["s3:*"])});
    stack.admin("iam:PutRolePolicy", edit);
    edit_trust(&stack, "cart", |trust| {
        let mut open = trust["Statement"][0].clone();
        open.as_object_mut().unwrap().remove("Condition");
        trust["Statement"].as_array_mut().unwrap().push(open);
    });

    let findings = audit(&stack, &[], 3);
    assert_eq!(ids(&findings), ["open-trust", "foreign-policy"]);
    for finding in &findings {
        paste(&stack, finding);
        for account in ["shop:cart", "shop:till"] {
            assert!(
                stack.assumes(arn.trim(), &FIRST.token(&stack.issuer(), account)),
                "{finding}"
            );
        }
    }
    assert_eq!(audit(&stack, &[], 0), [Value::Null; 0]);
    let attached = stack.admin("iam:ListAttachedRolePolicies", json!({"RoleName": "cart"}));
    assert_eq!(each(&attached["AttachedPolicies"], "PolicyArn"), [managed]);
}

#[test]
fn the_remedies_for_a_retired_key_a_missing_part_and_drift_end_their_findings() {
    let stack = Stack::created(&[PRIVATE]);
    stack.add_second_key().succeeds();
    stack
        .run("keys remove", &[&format!("--kid={}", SECOND.kid())])
        .succeeds();
    let file = stack.stack_file(json!({"create-private-s3-bucket": true}));
    let damages: [(&str, &dyn Fn()); 3] = [
        ("retired-key", &|| {
            stack.publish(&[FIRST.jwk(), SECOND.jwk()])
        }),
        ("incomplete", &|| {
            drop(stack.s3("DeleteObject", json!({"Key": DISCOVERY})))
        }),
        ("drift", &|| stack.edit_own_policy("beta", &["sqs:*"])),
    ];
    for (id, damage) in damages {
        damage();
        let findings = audit(&stack, &["-f", &file], 3);
        paste(
            &stack,
            findings.iter().find(|finding| finding["id"] == id).unwrap(),
        );
        assert_eq!(audit(&stack, &["-f", &file], 0), [Value::Null; 0], "{id}");
        assert!(stack.accepts(&stack.issuer(), &FIRST));
    }
}

#[test]
fn an_accepted_principal_covers_no_other_and_none_covers_everyone() {
    let stack = Stack::created(&[PRIVATE]);
    let [vendor, later] =
        ["vendor", "later"].map(|name| format!("arn:aws:iam::111111111111:role/{name}"));
    let let_in = |principal: &str| {
        let statement =
            json!({"Effect": "Allow", "Principal": {"AWS": principal}, "Action": "sts:AssumeRole"});
        edit_trust(&stack, &stack.role("alpha"), |trust| {
            trust["Statement"].as_array_mut().unwrap().push(statement)
        });
    };
    let accepting = |principals: &[&str], code| {
        let mut entry = json!({"id": "foreign-trust", "stack": stack.name, "reason": "ours", "until": "2099-01-01"});
        if !principals.is_empty() {
            entry["principal"] = json!(principals);
        }
        audit(
            &stack,
            &["--accept", &stack.write_file(json!([entry]))],
            code,
        );
    };
    let_in(&vendor);
    accepting(&[&vendor], 0);
    let_in(&later);
    accepting(&[&vendor], 3);
    accepting(&[], 0);
    let_in("*");
    accepting(&[], 3);
    accepting(&[&vendor, &later, "*"], 0);
}

#[test]
fn a_provider_with_an_unusual_url_is_judged_too() {
    let stack = Stack::new();
    let provider = stack.make_provider("https://oidc.eks.example/id/(blue)");
    let statement = json!({"Effect": "Allow", "Principal": {"Federated": provider},
        "Action": "sts:AssumeRoleWithWebIdentity"});
    let trust = json!({"Version": "2012-10-17", "Statement": [statement]});
    stack.admin(
        "iam:CreateRole",
        json!({"RoleName": "open", "AssumeRolePolicyDocument": trust.to_string()}),
    );
    assert_eq!(ids(&audit(&stack, &[], 3)), ["open-trust"]);
}

#[test]
fn a_uid_stays_when_its_stack_file_moves() {
    let mut stack = Stack::created(&[PRIVATE]);
    stack.write_requests(&[request("alpha", "s3:*"), request("beta", "s3:*")]);
    let uids = || {
        let file = stack.stack_file(
            json!({"create-private-s3-bucket": true, "issuer-url": "https://other.example"}),
        );
        let events = stack
            .run_bare(&["audit", "-f", &file, "--format=ocsf"])
            .exits(3)
            .json();
        Vec::from_iter(
            events
                .as_array()
                .unwrap()
                .iter()
                .map(|event| event["finding_info"]["uid"].to_string()),
        )
    };
    assert_eq!(uids(), uids());
    assert_eq!(
        std::collections::BTreeSet::from_iter(uids()).len(),
        uids().len()
    );
}
