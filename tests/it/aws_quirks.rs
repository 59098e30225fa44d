//! The awkward parts of AWS: lagging deletions, old forms, and bucket features that change the
//! calls.

use crate::support::*;

#[test]
fn delete_does_not_mind_that_s3_lags() {
    let stack = Stack::created(&[]);
    let not_yet = json!({"effect": "409 BucketNotEmpty", "action": "s3:DeleteBucket", "times": 2});
    stack.configure(json!({"deletion_lag": 600, "rules": [not_yet]}));
    for _ in 0..2 {
        stack.run("delete", &["--timeout=30s"]).succeeds();
    }
    stack.assert_gone();
}

#[test]
fn hardening_keeps_a_lifecycle_rule_of_the_old_form() {
    let stack = Stack::created(&[]);
    let old =
        json!({"ID": "theirs", "Prefix": "tmp/", "Status": "Enabled", "Expiration": {"Days": 7}});
    stack.s3(
        "PutBucketLifecycleConfiguration",
        json!({"LifecycleConfiguration": {"Rules": [old]}}),
    );
    stack.create(&["--harden"]).succeeds();
    let rules = stack.s3("GetBucketLifecycleConfiguration", json!({}))["Rules"].take();
    assert_eq!(
        (&rules[0]["Filter"]["Prefix"], each(&rules, "ID").len()),
        (&json!("tmp/"), 4)
    );
}

#[test]
fn a_lifecycle_that_is_slow_to_read_back_is_not_waited_for() {
    let stack = Stack::new();
    let slow = json!({"effect": "404 NoSuchLifecycleConfiguration", "action": "s3:GetBucketLifecycleConfiguration"});
    stack.configure(json!({"rules": [slow]}));
    stack.create(&["--harden"]).succeeds();
    assert_eq!(
        stack
            .writes()
            .iter()
            .filter(|action| action.contains("Lifecycle"))
            .count(),
        1
    );
}

#[test]
fn a_shared_bucket_with_object_lock_takes_the_documents() {
    let stack = Stack::new();
    let (bucket, _) = stack.make_shared_bucket(true);
    // The sandbox locks only an empty bucket.
    stack.admin(
        "s3:DeleteObject",
        json!({"Bucket": bucket, "Key": "neighbour/keys.json"}),
    );
    stack.admin(
        "s3:PutBucketVersioning",
        json!({"Bucket": bucket, "VersioningConfiguration": {"Status": "Enabled"}}),
    );
    let lock = json!({"ObjectLockEnabled": "Enabled", "Rule": {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 1}}});
    stack.admin(
        "s3:PutObjectLockConfiguration",
        json!({"Bucket": bucket, "ObjectLockConfiguration": lock}),
    );
    stack
        .create(&[&format!("--existing-bucket={bucket}/one")])
        .succeeds();
    assert!(stack.can_log_in("alpha", "operator", &FIRST));
}

#[test]
fn a_bucket_with_abac_is_tagged_through_s3_control() {
    let stack = Stack::created(&["--tag=old=1"]);
    stack.configure(json!({"abac_buckets": [stack.bucket()]}));
    stack.create(&["--tag=new=2", "--unset=tag:old"]).succeeds();
    let keys = &stack.tag_keys()[0];
    assert!(
        keys.contains(&"new".into()) && !keys.contains(&"old".into()),
        "{keys:?}"
    );
}

#[test]
fn a_trust_that_names_a_deleted_role_is_repaired_without_it() {
    let stack = Stack::created(&[]);
    let policy = trust(&stack.provider(), "alpha:other");
    let gone = stack.admin(
        "iam:CreateRole",
        json!({"RoleName": "gone", "AssumeRolePolicyDocument": policy}),
    );
    let mut policy: Value = serde_json::from_str(&policy).unwrap();
    let statement = json!({"Effect": "Allow", "Principal": {"AWS": gone["Role"]["Arn"]}, "Action": "sts:AssumeRole"});
    policy["Statement"].as_array_mut().unwrap().push(statement);
    stack.on_role(
        "alpha",
        "UpdateAssumeRolePolicy",
        json!({"PolicyDocument": policy.to_string()}),
    );
    stack.admin("iam:DeleteRole", json!({"RoleName": "gone"}));
    stack.create(&["--timeout=30s"]).succeeds();
    stack.assert_complete(false);
}
