//! With no flag set, nothing is lost, leaked or cut off.

use std::fs;

use crate::support::*;

fn in_use(stack: &Stack) {
    stack.configure(json!({"days_pass": 30, "roles_used": [stack.role("alpha")]}));
}

#[test]
fn the_wrong_directory_adds_no_key_to_a_cluster_in_use() {
    let mut stack = Stack::created(&[]);
    in_use(&stack);
    stack.new_machine(None);
    stack.refuses(&[], &["--keep-keys", "create-key-pair"]);
    stack.create(&["--keep-keys"]).succeeds();
    assert_eq!(stack.published_kids(), [FIRST.kid()]);
    stack.new_machine(Some(&SECOND));
    stack.create(&[]).succeeds();
    assert_eq!(stack.published_kids(), [FIRST.kid(), SECOND.kid()]);
}

#[test]
fn a_removed_key_stays_retired_when_the_bucket_is_lost() {
    let mut stack = Stack::created(&["--escrow-key"]);
    let (issuer, second) = (stack.issuer(), stack.write_file(SECOND.public_pem()));
    stack
        .run("keys add", &["--public-key-file", &second])
        .succeeds();
    stack
        .run("keys remove", &[&format!("--kid={}", FIRST.kid())])
        .succeeds();
    stack.remove_bucket();
    for key in [None, Some(&*FIRST)] {
        stack.new_machine(key);
        stack.refuses(&["--keep-keys"], &["retired"]);
    }
    stack.create(&["--public-key-file", &second]).succeeds();
    assert!(stack.accepts(&issuer, &SECOND) && !stack.accepts(&issuer, &FIRST));
}

#[test]
fn a_takeover_publishes_only_the_documents() {
    let stack = Stack::new();
    let issuer = stack.made_by_ccoctl_with_acls();
    stack.s3(
        "PutObject",
        json!({"Key": "backup.json", "Body": r#"{"private": true}"#}),
    );
    stack.without_outage(&[&issuer], || stack.create(&[]).succeeds());
    assert!(stack.fetch(&format!("{issuer}/backup.json")).is_null());
}

#[test]
fn an_unreadable_policy_stays_until_a_run_can_save_its_edits() {
    let stack = Stack::new();
    stack.made_by_ccoctl();
    stack.edit_own_policy("alpha", &["kms:Decrypt"]);
    stack.configure(json!({"caller_policy": documented_permissions()}));
    stack.create(&[]).succeeds().says(&["credstrap-requested"]);
    assert_eq!(
        stack.granted("alpha"),
        ["ec2:DescribeInstances", "kms:Decrypt"]
    );
    stack.configure(json!({"caller_policy": null}));
    stack.run("audit", &[]).succeeds();
    stack
        .create(&[])
        .succeeds()
        .says(&["recovered-permissions-", "kms:Decrypt"]);
    assert_eq!(stack.granted("alpha"), ["ec2:DescribeInstances"]);
}

#[test]
fn an_unfilled_manifest_is_no_yaml_until_a_real_run_replaces_it() {
    let stack = Stack::new();
    stack.create(&[PRIVATE, "--dry-run"]).succeeds();
    for entry in fs::read_dir(stack.out.join("manifests")).unwrap() {
        let text = fs::read_to_string(entry.unwrap().path()).unwrap();
        assert!(serde_saphyr::from_str::<Value>(&text).is_err(), "{text}");
    }
    stack.create(&[PRIVATE]).succeeds();
    stack.assert_complete(true);
}

#[test]
fn a_migration_carries_other_audiences_over() {
    let stack = Stack::created(&[]);
    let audience = json!({"OpenIDConnectProviderArn": stack.provider(), "ClientID": "shop"});
    stack.admin("iam:AddClientIDToOpenIDConnectProvider", audience);
    let new = stack
        .run("migrate-issuer", &[PRIVATE, "--json"])
        .succeeds()
        .json()["provider_arn"]
        .take();
    let live = stack.admin(
        "iam:GetOpenIDConnectProvider",
        json!({"OpenIDConnectProviderArn": new}),
    );
    assert!(
        live["ClientIDList"]
            .as_array()
            .unwrap()
            .contains(&json!("shop"))
    );
}

#[test]
fn delete_gives_up_a_role_that_another_cluster_logs_in_to() {
    let stack = Stack::created(&[]);
    let green = stack.sibling("green");
    let provider = green.create(&["--json"]).succeeds().json()["provider_arn"].take();
    let mut both =
        stack.on_role("alpha", "GetRole", json!({}))["Role"]["AssumeRolePolicyDocument"].take();
    let theirs: Value =
        serde_json::from_str(&trust(provider.as_str().unwrap(), "alpha:operator")).unwrap();
    both["Statement"]
        .as_array_mut()
        .unwrap()
        .push(theirs["Statement"][0].clone());
    stack.on_role(
        "alpha",
        "UpdateAssumeRolePolicy",
        json!({"PolicyDocument": both.to_string()}),
    );
    stack.run("delete", &[]).succeeds().says(&[&green.name]);
    let role = stack.on_role("alpha", "GetRole", json!({}))["Role"].take();
    assert_eq!(role["AssumeRolePolicyDocument"], theirs);
    assert!(each(&role["Tags"], "Key").is_empty() && stack.accepts(&green.issuer(), &FIRST));
}

#[test]
fn on_a_terminal_delete_asks_before_it_takes_a_stack_in_use() {
    let stack = Stack::created(&[]);
    in_use(&stack);
    stack.forget_calls();
    stack
        .answering("n\n", "delete", &[])
        .fails(&["may be in use", "--yes"]);
    assert_eq!(stack.writes(), [""; 0]);
    stack.answering("y\n", "delete", &[]).succeeds();
    stack.assert_gone();
}
