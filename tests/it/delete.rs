//! `delete`

use crate::support::*;

#[test]
fn it_pages_matches_exactly_and_does_not_grow_with_the_account() {
    let stack = Stack::created(&[PRIVATE]);
    let mut longer_name = stack.clone();
    longer_name.name += "-2";
    longer_name.new_machine(Some(&FIRST));
    longer_name.create(&[PRIVATE]).succeeds();
    let elsewhere = stack.make_provider("https://id.example");
    for index in 0..40 {
        stack.admin(
            "iam:CreateRole",
            json!({"RoleName": format!("other-{index}"), "AssumeRolePolicyDocument": trust(&elsewhere, "a:b")}),
        );
    }
    stack.configure(json!({"page_size": 1, "calls": []}));
    stack.run("delete", &[]).succeeds();
    assert!(stack.calls().len() < 45, "{}", stack.calls().len());
    stack.configure(json!({"page_size": 100}));
    assert_eq!(stack.counts(), [1, 1, 1, 2, 42]);
    assert!(longer_name.can_log_in("alpha", "operator", &FIRST));
    stack.run("delete", &[]).succeeds().says(&["Nothing to do"]);
}

#[test]
fn it_leaves_managed_policies_and_names_the_roles_it_strands() {
    let stack = Stack::created(&[]);
    let policy = stack.make_policy("theirs");
    stack.on_role("alpha", "AttachRolePolicy", json!({"PolicyArn": policy}));
    stack.admin(
        "iam:CreateRole",
        json!({"RoleName": "add-on", "AssumeRolePolicyDocument": trust(&stack.provider(), "a:b")}),
    );
    stack
        .run("delete", &["--output-dir", stack.out.to_str().unwrap()])
        .succeeds()
        .says(&["stop working", "add-on"]);
    assert_eq!(stack.ids("roles"), ["add-on"]);
    assert_eq!(
        stack.admin("iam:GetPolicy", json!({"PolicyArn": policy}))["Policy"]["AttachmentCount"],
        0
    );
    assert!(!stack.state_file().exists());
}

#[test]
fn it_empties_a_versioned_bucket_of_our_objects_only() {
    let stack = Stack::created(&[]);
    stack.s3(
        "PutBucketVersioning",
        json!({"VersioningConfiguration": {"Status": "Enabled"}}),
    );
    stack.add_second_key().succeeds();
    let version =
        stack.s3("PutObject", json!({"Key": "notes.txt", "Body": "mine"}))["VersionId"].take();
    stack.run("delete", &[]).fails(&["notes.txt"]);
    assert_eq!(
        stack.s3("GetObject", json!({"Key": "notes.txt"}))["Body"],
        "mine"
    );
    stack.s3(
        "DeleteObject",
        json!({"Key": "notes.txt", "VersionId": version}),
    );
    stack.run("delete", &[]).succeeds();
    stack.assert_gone();
}

#[test]
fn it_keeps_every_name_that_is_still_trusted_or_read() {
    let stack = Stack::created(&[PRIVATE]);
    stack.deny(&["iam:DeleteOpenIDConnectProvider"]);
    stack
        .run("delete", &[])
        .fails(&["iam:DeleteOpenIDConnectProvider", &stack.bucket()]);
    assert_eq!(stack.counts(), [1, 1, 1, 1, 0]);

    stack.deny(&[]);
    let reader = stack.make_distribution("site", stack.bucket_url().trim_start_matches("https://"));
    stack.run("delete", &[]).fails(&[&reader]);
    assert_eq!(stack.counts(), [1, 1, 0, 0, 0]);
}

#[test]
fn it_finds_a_provider_whose_issuer_is_gone() {
    let stack = Stack::new();
    let [ours, theirs] = ["https://d1.cloudfront.net", "https://d2.cloudfront.net"]
        .map(|url| stack.make_provider(url));
    let tag = json!({"Key": format!("openshift.io/cloud-credential-operator/{}", stack.name), "Value": "owned"});
    stack.admin(
        "iam:TagOpenIDConnectProvider",
        json!({"OpenIDConnectProviderArn": ours, "Tags": [tag]}),
    );
    stack.run("delete", &[]).succeeds();
    assert_eq!(stack.ids("providers"), [theirs]);
}

#[test]
fn a_dry_run_prints_every_id_and_writes_nothing() {
    let stack = Stack::created(&[PRIVATE]);
    stack.forget_calls();
    let shown = stack.run("delete", &["--dry-run"]).succeeds().stdout;
    assert!(
        [
            "buckets",
            "distributions",
            "identities",
            "providers",
            "roles"
        ]
        .iter()
        .flat_map(|kind| stack.ids(kind))
        .all(|id| shown.contains(&id))
    );
    assert_eq!(stack.writes(), [""; 0]);
}

#[test]
fn it_finds_a_distribution_that_only_its_identity_gives_away() {
    let stack = Stack::new();
    assert!(stack.kill_at(
        json!({"effect": "freeze-before", "action": "cloudfront:CreateDist*"}),
        "create-all",
        &[PRIVATE]
    ));
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert!(stack.kill_at(
        json!({"effect": "freeze-after", "action": "cloudfront:CreateDist*"}),
        "create-all",
        &[]
    ));
    stack.configure(json!({"list_lag": 3}));
    stack.run("delete", &[]).succeeds();
    stack.configure(json!({"list_lag": 0}));
    stack.assert_gone();
}
