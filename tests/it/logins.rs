//! The model of a login, held against the sandbox's STS, and what the commands make of its
//! verdicts.

use crate::support::*;

type Damage = (&'static str, fn(&Stack));

/// Each may find nothing to change. Some do no harm alone, and some undo another's.
const DAMAGE: [Damage; 14] = [
    ("no policy", |stack| {
        on_bucket(stack, "DeleteBucketPolicy", json!({}))
    }),
    ("no block", |stack| {
        on_bucket(stack, "DeletePublicAccessBlock", json!({}))
    }),
    ("ACLs ignored", |stack| block(stack, "IgnorePublicAcls")),
    ("public policies restricted", |stack| {
        block(stack, "RestrictPublicBuckets")
    }),
    ("a public statement", |stack| {
        add_statement(stack, json!({}))
    }),
    ("a public statement for the keys alone", |stack| {
        add_statement(
            stack,
            json!({"Resource": format!("arn:aws:s3:::{}/keys.json", stack.bucket())}),
        );
    }),
    ("a denial", |stack| {
        add_statement(stack, json!({"Effect": "Deny"}))
    }),
    ("a denial without TLS", |stack| {
        add_statement(
            stack,
            json!({"Effect": "Deny", "Condition": {"Bool": {"aws:SecureTransport": "false"}}}),
        );
    }),
    ("no key set", |stack| {
        on_bucket(stack, "DeleteObject", json!({"Key": "keys.json"}))
    }),
    ("another issuer's documents", |stack| {
        stack.make_documents("", "https://other.example", json!({}))
    }),
    ("a disabled distribution", |stack| {
        edit_distribution(stack, |config| config["Enabled"] = json!(false))
    }),
    ("another origin path", |stack| {
        edit_distribution(stack, |config| {
            config["Origins"]["Items"][0]["OriginPath"] = json!("/other")
        })
    }),
    ("no audience", |stack| {
        let input = json!({"OpenIDConnectProviderArn": stack.provider(), "ClientID": "openshift"});
        drop(stack.try_admin("iam:RemoveClientIDFromOpenIDConnectProvider", input));
    }),
    ("a role that denies", |stack| {
        let mut policy: Value =
            serde_json::from_str(&trust(&stack.provider(), "beta:operator")).unwrap();
        let mut denial = policy["Statement"][0].clone();
        denial["Effect"] = json!("Deny");
        policy["Statement"].as_array_mut().unwrap().push(denial);
        stack.on_role(
            "beta",
            "UpdateAssumeRolePolicy",
            json!({"PolicyDocument": policy.to_string()}),
        );
    }),
];

fn on_bucket(stack: &Stack, operation: &str, mut input: Value) {
    input["Bucket"] = json!(stack.bucket());
    drop(stack.try_admin(&format!("s3:{operation}"), input));
}

fn block(stack: &Stack, flag: &str) {
    on_bucket(
        stack,
        "PutPublicAccessBlock",
        json!({"PublicAccessBlockConfiguration": {flag: true}}),
    );
}

fn add_statement(stack: &Stack, fields: Value) {
    let objects = format!("arn:aws:s3:::{}/*", stack.bucket());
    let mut statement =
        json!({"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": objects});
    statement
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    let live = stack.try_admin("s3:GetBucketPolicy", json!({"Bucket": stack.bucket()}));
    let mut policy = live.map_or(json!({"Statement": []}), |it| {
        serde_json::from_str(it["Policy"].as_str().unwrap()).unwrap()
    });
    policy["Statement"].as_array_mut().unwrap().push(statement);
    on_bucket(
        stack,
        "PutBucketPolicy",
        json!({"Policy": policy.to_string()}),
    );
}

fn edit_distribution(stack: &Stack, edit: impl FnOnce(&mut Value)) {
    if !stack.ids("distributions").is_empty() {
        stack.edit_distribution(edit);
    }
}

fn verdict(stack: &Stack, flags: &[&str]) -> Value {
    stack
        .run("list", &[flags, &["--json"]].concat())
        .succeeds()
        .json()["stacks"][0]["logins"]
        .take()
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn the_model_agrees_with_sts_on_generated_stacks() {
    let mut dice = fastrand::Rng::with_seed(1);
    let mut seen = Vec::new();
    for index in 0..48 {
        let stack = Stack::new();
        let issuer = match index % 4 {
            0 => stack.made_by_ccoctl(),
            1 => stack.made_by_ccoctl_with_acls(),
            kind => {
                stack
                    .create(&[
                        PRIVATE,
                        ["--origin-access=identity", "--origin-access=control"][kind - 2],
                    ])
                    .succeeds();
                stack.issuer()
            }
        };
        let damage: Vec<_> = (0..dice.usize(1..3))
            .map(|_| DAMAGE[dice.usize(..DAMAGE.len())])
            .collect();
        damage.iter().for_each(|(_, apply)| apply(&stack));
        println!(
            "{index}: {:?}",
            Vec::from_iter(damage.iter().map(|(name, _)| name))
        );

        let logs_in = |namespace| {
            stack.assumes(
                &stack.usual_arn(namespace),
                &FIRST.token(&issuer, &format!("{namespace}:operator")),
            )
        };
        let expected = if logs_in("alpha") && logs_in("beta") {
            "passed"
        } else {
            "failed"
        };
        assert_eq!(verdict(&stack, &[])["status"], expected);
        // From the configuration alone. No ACL is read, so it cannot vouch for a bucket that may
        // serve by them.
        let unfetched = verdict(&stack, &["--internal"]);
        assert!(
            unfetched["status"] == expected || unfetched["status"] == "unknown",
            "{unfetched}"
        );
        seen.push(unfetched["status"].clone());
    }
    for status in ["passed", "failed"] {
        assert!(
            seen.iter().filter(|it| *it == status).count() >= 8,
            "{seen:?}"
        );
    }
}

#[test]
fn an_accounts_block_is_the_same_failure_to_list_audit_and_verify() {
    let stack = Stack::created(&[]);
    stack.configure(json!({"block_public_access": true}));
    assert_eq!(verdict(&stack, &[])["cause"], "issuer-unreachable");
    stack
        .run("list", &[])
        .says(&["fail (issuer-unreachable)", "answers 403"]);
    for (verb, code) in [("audit", 3), ("verify", 1)] {
        let findings = stack.run(verb, &["--json"]).exits(code).json()["findings"].take();
        assert_eq!(findings[0]["id"], "logins-fail");
    }
}

#[test]
fn a_lost_distribution_points_to_recover_and_a_migration_gives_it_one_successor() {
    let stack = Stack::created(&[PRIVATE]);
    stack.edit_distribution(|config| config["Enabled"] = json!(false));
    let id = stack.ids("distributions").remove(0);
    let etag = stack.admin("cloudfront:GetDistributionConfig", json!({"Id": id}))["ETag"].take();
    stack.admin(
        "cloudfront:DeleteDistribution",
        json!({"Id": id, "IfMatch": etag}),
    );

    let way_out = "credstrap recover";
    stack
        .run("verify", &[])
        .fails(&["logins-fail", "distribution that served", way_out]);
    assert!(!stack.run("verify", &[]).stdout.contains("STS refuses"));
    let remedies = each(
        &stack.run("audit", &["--json"]).exits(3).json()["findings"],
        "remedy",
    );
    assert!(
        remedies.iter().all(|remedy| remedy.contains(way_out)),
        "{remedies:?}"
    );
    stack.refuses(
        &[],
        &["is gone", way_out, &format!("migrate-issuer {PRIVATE}")],
    );
    stack.run("migrate-issuer", &[PRIVATE]).succeeds();
    stack
        .run("migrate-issuer", &["--abort", "--old-tokens-expired"])
        .fails(&["is gone", "--finish"]);
    stack
        .run("migrate-issuer", &["--finish", "--old-tokens-expired"])
        .succeeds();
    stack.assert_complete(true);
    stack.run("verify", &["--strict"]).succeeds();
}

#[test]
fn audit_finds_what_lets_someone_in_and_nothing_else() {
    let stack = Stack::created(&[PRIVATE]);
    let denial =
        json!({"Version": "2012-10-17", "Statement": [{"Effect": "Deny", "Action": "*", "Resource": "*"}]}).to_string();
    stack.on_role(
        "alpha",
        "PutRolePolicy",
        json!({"PolicyName": "AWSRevokeOlderSessions", "PolicyDocument": denial}),
    );
    let managed = stack.admin(
        "iam:CreatePolicy",
        json!({"PolicyName": "guard", "PolicyDocument": denial}),
    );
    stack.on_role(
        "alpha",
        "AttachRolePolicy",
        json!({"PolicyArn": managed["Policy"]["Arn"]}),
    );
    stack.run("audit", &[]).succeeds().says(&["No findings."]);

    let for_pattern =
        |provider: &str, pattern| trust(provider, pattern).replace("StringEquals", "StringLike");
    stack.on_role(
        "beta",
        "UpdateAssumeRolePolicy",
        json!({"PolicyDocument": for_pattern(&stack.provider(), "*:operator")}),
    );
    let open = for_pattern(&stack.make_provider("https://of-no-stack.example"), "*");
    stack.admin(
        "iam:CreateRole",
        json!({"RoleName": "anyone", "AssumeRolePolicyDocument": open}),
    );
    let found = stack
        .run_bare(&["audit", "--region", stack.region, "--json"])
        .exits(3)
        .json();
    assert_eq!(each(&found["findings"], "id"), ["open-trust", "open-trust"]);
}

#[test]
fn audit_says_what_it_did_not_look_at() {
    let stack = Stack::created(&[PRIVATE]);
    stack
        .sibling("misspelt")
        .run("audit", &[])
        .fails(&["there is no stack misspelt"]);
    let file = stack.write_file(stack.run("describe", &[]).stdout);
    let outcome = stack
        .run_bare(&["audit", "-f", &file])
        .succeeds()
        .says(&["credentials-requests-dir", "not everything"]);
    assert!(!outcome.stdout.contains("No findings"));
}

#[test]
fn an_internal_stacks_issuer_is_not_contacted_by_an_overview() {
    let stack = Stack::created(&[PRIVATE]);
    let file = stack.stack_file(json!({"create-private-s3-bucket": true, "internal": true}));
    let fetches = |outcome: Outcome| outcome.succeeds().stderr.contains("GET https://");
    assert!(fetches(stack.run("audit", &["-v"])));
    assert!(!fetches(stack.run("list", &["-v", "--internal"])));
    assert!(!fetches(stack.run_bare(&["audit", "-v", "-f", &file])));
}
