//! Shared and locked-down accounts, and bad input: refuse before any write.

use std::fs;

use crate::support::*;

#[test]
fn a_bucket_that_is_not_ours_is_refused_and_never_deleted() {
    let (stack, mut other_account) = (Stack::new(), Stack::new());
    other_account.name = stack.name.clone();
    other_account.make_bucket();
    stack.refuses(&[PRIVATE], &[&stack.bucket(), "another account"]);

    let stack = Stack::new();
    stack.make_bucket();
    stack.s3("PutObject", json!({"Key": "payroll.csv", "Body": "1,2"}));
    stack.refuses(&[], &["payroll.csv"]);
    stack.run("delete", &[]).succeeds().says(&["left alone"]);
    assert_eq!(stack.writes(), [""; 0]);
}

#[test]
fn all_obstacles_are_listed_together() {
    let stack = Stack::new();
    let elsewhere = stack.make_provider("https://id.example");
    let role = stack.role("beta").to_uppercase();
    stack.admin(
        "iam:CreateRole",
        json!({"RoleName": role, "AssumeRolePolicyDocument": trust(&elsewhere, "a:b")}),
    );
    let reader = stack.make_distribution("site", stack.bucket_url().trim_start_matches("https://"));
    stack.refuses(&[], &["2 problems", &role, &reader]);
}

#[test]
fn a_live_issuer_never_changes() {
    let mut stack = Stack::created(&[]);
    stack.refuses(&[PRIVATE], &[&stack.bucket_url(), "CloudFront"]);
    stack.region = "us-west-2";
    stack.refuses(&[], &["--region eu-central-1"]);
    stack.run("delete", &[]).fails(&["--region eu-central-1"]);
    let other = stack.make_provider("https://id.example");
    stack
        .run("create-iam-roles", &["--identity-provider-arn", &other])
        .fails(&["id.example", "eu-central-1.amazonaws.com"]);
    assert_eq!(stack.writes(), [""; 0]);
}

#[test]
fn cloudfront_permissions_matter_only_to_a_private_stack() {
    let mut private = Stack::created(&[PRIVATE]);
    private.new_machine(Some(&FIRST));
    private.deny(&["cloudfront:List*"]);
    private.refuses(&[], &["cloudfront:List"]);

    let public = Stack::new();
    public.deny(&["cloudfront:*", "secretsmanager:*"]);
    public.create(&[]).succeeds();
    public.assert_complete(false);
    public.run("delete", &[]).succeeds();
    public.assert_gone();
}

#[test]
fn an_account_block_points_to_private_mode_which_then_works() {
    let stack = Stack::new();
    stack.configure(json!({"block_public_access": true}));
    stack.create(&[]).fails(&[PRIVATE]);
    assert!(stack.ids("roles").is_empty());
    stack.create(&[PRIVATE]).succeeds();
    stack.assert_complete(true);
    stack.deny(&["s3:*PublicAccessBlock"]);
    stack.create(&[]).succeeds().says(&["neither read nor put"]);
}

#[test]
fn a_denial_names_the_permission() {
    let stack = Stack::new();
    let mut policy = documented_permissions();
    policy["Statement"][0]["Action"]
        .as_array_mut()
        .unwrap()
        .retain(|action| action != "iam:TagRole");
    stack.configure(json!({"caller_policy": policy}));
    stack.create(&[]).fails(&["allow `iam:TagRole`"]);
}

#[test]
fn bad_input_is_refused_before_any_write() {
    let mut stack = Stack::new();
    stack.refuses(
        &[
            "--permissions-boundary-arn",
            "arn:aws:iam::123456789012:policy/typo",
        ],
        &["policy/typo"],
    );
    stack.refuses(&["--kms-key-id", "key"], &["--escrow-key"]);
    stack.refuses(&["--origin-access", "control"], &[PRIVATE]);
    stack.refuses(
        &["--public-key-file", &stack.write_file(FIRST.private_pem())],
        &["private key"],
    );

    let mut crowded = request("alpha", "s3:GetObject");
    crowded["spec"]["serviceAccountNames"] =
        (0..80).map(|index| format!("account-{index}")).collect();
    stack.write_requests(&[crowded]);
    stack.refuses(&[PRIVATE], &["2048"]);

    stack.write_requests(&[]);
    fs::write(
        stack.out.join("serviceaccount-signer.public"),
        SECOND.public_pem(),
    )
    .unwrap();
    stack.refuses(
        &[],
        &[
            "no AWS CredentialsRequest",
            "serviceaccount-signer.public does not match",
        ],
    );

    for suffix in ["X", ".example", &"x".repeat(50)] {
        let mut stack = Stack::new();
        stack.name += suffix;
        stack.refuses(&[], &["--name"]);
    }
}

#[test]
fn the_policy_of_a_bucket_that_someone_elses_distribution_reads_is_never_written() {
    let stack = Stack::created(&[]);
    let id = stack.make_distribution(
        "migration",
        stack.bucket_url().trim_start_matches("https://"),
    );
    stack.edit_distribution(|config| {
        config["Comment"] = json!(format!(
            "openshift.io/cloud-credential-operator/{}",
            stack.name
        ));
        config["Origins"]["Items"][0]["OriginPath"] = json!("/pvt");
    });
    stack.forget_calls();
    stack.create(&[]).succeeds();
    assert_eq!(stack.writes(), [""; 0]);
    stack.s3("DeleteBucketPolicy", json!({}));
    stack.refuses(&[], &[&id, "is not ours"]);
}
