//! Which roles can take over the account.

use crate::support::*;

fn found(stack: &Stack, id: &str) -> Vec<Value> {
    let report = stack
        .run_bare(&["audit", "--json", "--region", stack.region])
        .json();
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["id"] == id)
        .cloned()
        .collect()
}

fn add(stack: &Stack, policy: &str) -> Outcome {
    stack
        .run(
            "workloads add shop/cart",
            &["--policy-file", &stack.write_file(policy)],
        )
        .succeeds()
}

fn other_role(stack: &Stack, name: &str, trust: &str, policy: &str) {
    stack.admin(
        "iam:CreateRole",
        json!({"RoleName": name, "AssumeRolePolicyDocument": trust}),
    );
    stack.admin(
        "iam:PutRolePolicy",
        json!({"RoleName": name, "PolicyName": "p", "PolicyDocument": policy}),
    );
}

#[test]
fn a_new_power_is_warned_of_once_and_the_remedy_takes_it_away() {
    let stack = Stack::created(&[PRIVATE]);
    add(&stack, &allow(&["s3:PutObject"])).says(&["with this change", &stack.bucket()]);
    assert!(
        !add(&stack, &allow(&["s3:PutObject", "sqs:*"]))
            .stderr
            .contains("with this change")
    );
    stack.run("verify", &["--strict"]).fails(&["can-escalate"]);
    let [finding] = &found(&stack, "can-escalate")[..] else {
        panic!()
    };
    assert!(
        finding["detail"]
            .as_str()
            .unwrap()
            .starts_with("pods of shop/cart can assume")
    );

    let policy = finding["remedy"]
        .as_str()
        .unwrap()
        .split('\'')
        .nth(1)
        .unwrap();
    stack.s3("PutBucketPolicy", json!({"Policy": policy}));
    stack.create(&[]).succeeds();
    assert_eq!(stack.findings(&[]), [""; 0]);
    assert!(stack.can_log_in("alpha", "operator", &FIRST));
}

#[test]
fn a_named_role_is_followed() {
    let stack = Stack::created(&[PRIVATE]);
    let of_account =
        json!({"Effect": "Allow", "Principal": {"AWS": stack.account}, "Action": "sts:AssumeRole"});
    let of_account = json!({"Version": "2012-10-17", "Statement": [of_account]}).to_string();
    other_role(&stack, "team-dns", &of_account, &allow(&["route53:*"]));
    let pattern = format!("arn:aws:iam::{}:role/team-*", stack.account);
    add(
        &stack,
        &allow(&["sts:AssumeRole"]).replace("\"*\"", &json!(pattern).to_string()),
    );
    assert_eq!(stack.findings(&[]), [""; 0]);
    other_role(&stack, "team-admin", &of_account, &allow(&["*"]));
    assert!(
        found(&stack, "can-escalate")[0]["detail"]
            .as_str()
            .unwrap()
            .contains("role/team-admin")
    );
}

#[test]
fn openshifts_own_powers_are_medium_and_a_foreign_policy_is_one_finding() {
    let mut stack = Stack::new();
    stack.write_requests(&[
        request("openshift-registry", "s3:PutObject"),
        request("alpha", "s3:GetObject"),
    ]);
    stack
        .create(&[PRIVATE])
        .succeeds()
        .says(&["OpenShift's own requests"]);
    stack
        .run_bare(&["audit", "--region", stack.region])
        .succeeds()
        .says(&["can-escalate"]);
    stack.run("verify", &["--strict"]).succeeds();
    stack.on_role(
        "alpha",
        "PutRolePolicy",
        json!({"PolicyName": "more", "PolicyDocument": allow(&["iam:Attach*"])}),
    );
    assert_eq!(stack.findings(&[]), ["foreign-policy", "can-escalate"]);
    assert!(
        found(&stack, "foreign-policy")[0]["detail"]
            .as_str()
            .unwrap()
            .contains("iam:AttachRolePolicy")
    );
}

#[test]
fn roles_on_an_issuer_of_no_stack_are_judged_and_an_unread_policy_is_not_harmless() {
    let stack = Stack::new();
    let provider = stack.make_provider("https://oidc.eks.eu-central-1.amazonaws.com/id/1");
    other_role(&stack, "admin", &trust(&provider, "a:b"), &allow(&["*"]));
    other_role(
        &stack,
        "open",
        &trust(&provider, "*:cart").replace("StringEquals", "StringLike"),
        &allow(&["sqs:*"]),
    );
    stack.admin(
        "iam:AttachRolePolicy",
        json!({"RoleName": "open", "PolicyArn": stack.make_policy("queue")}),
    );
    assert_eq!(stack.findings(&[]), ["open-trust", "can-escalate"]);
    stack.deny(&["iam:GetPolicyVersion"]);
    assert_eq!(
        stack.findings(&[]),
        ["open-trust", "can-escalate", "unreadable"]
    );
}

#[test]
fn the_boundary_in_the_docs_fences_in_openshifts_own_roles() {
    let mut stack = Stack::new();
    let mut machines = request("openshift-machines", "iam:PassRole");
    machines["spec"]["providerSpec"]["statementEntries"][0]["action"] =
        json!(["iam:PassRole", "ec2:RunInstances"]);
    stack.write_requests(&[
        machines,
        request("openshift-ingress", "sts:AssumeRole"),
        request("openshift-registry", "s3:PutObject"),
    ]);
    stack.create(&[PRIVATE]).succeeds();
    assert_eq!(found(&stack, "can-escalate").len(), 3);

    let (_, section) = include_str!("../../docs/audit.md")
        .split_once("### Fencing in")
        .unwrap();
    let block = section
        .split("```")
        .nth(1)
        .unwrap()
        .trim_start_matches("json");
    let policy = json!({"PolicyName": "fence", "PolicyDocument": block.replace("123456789012", &stack.account)});
    let created = stack.admin("iam:CreatePolicy", policy);
    let arn = created["Policy"]["Arn"].as_str().unwrap();
    stack
        .create(&["--permissions-boundary-arn", arn])
        .succeeds();
    assert_eq!(found(&stack, "can-escalate"), Vec::<Value>::new());
}
