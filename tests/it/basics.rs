//! The five ccoctl commands.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rsa::traits::PublicKeyParts;

use crate::support::*;

#[test]
fn every_operator_logs_in_with_a_new_key_that_the_installer_takes() {
    let mut stack = Stack::new();
    stack.out = stack.out.join("not/there");
    stack.requests = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/requests").into();
    stack.configure(json!({"deploy_seconds": 1}));
    stack.create(&[PRIVATE]).succeeds().says(&[
        "Left out preview/aws: it needs the feature set TechPreviewNoUpgrade",
        "INSTALL_DIR/manifests/",
    ]);
    let key = stack.installer_key();
    assert_eq!(
        (key.0.size(), stack.published_kids()),
        (512, vec![key.kid()])
    );
    assert!(
        stack
            .read("serviceaccount-signer.public")
            .starts_with("-----BEGIN PUBLIC KEY-----\n")
    );
    for (namespace, account) in [
        ("audit", "auditor"),
        ("registry", "operator"),
        ("registry", "server"),
        ("volumes", "driver"),
    ] {
        assert!(
            stack.can_log_in(namespace, account, &key),
            "{namespace}:{account}"
        );
    }
    let files: Vec<_> = ["manifests", "tls"]
        .iter()
        .flat_map(|folder| fs::read_dir(stack.out.join(folder)).unwrap())
        .collect();
    assert_eq!(files.len(), 8);
    assert!(
        files
            .into_iter()
            .all(|file| file.unwrap().metadata().unwrap().permissions().mode() & 0o777 == 0o600)
    );
    stack.create(&["--enable-tech-preview"]).succeeds();
    assert!(stack.can_log_in("preview", "operator", &key));
}

#[test]
fn an_unchanged_rerun_writes_nothing_and_keeps_the_log_lines() {
    for (mode, region) in MODES
        .into_iter()
        .flat_map(|mode| [(mode, "eu-central-1"), (mode, "us-east-1")])
    {
        let mut stack = Stack::new();
        stack.region = region;
        stack
            .create(mode)
            .succeeds()
            .says(&[&format!("Role {} created\n", stack.role_arn("alpha"))]);
        let modified = || {
            [
                stack.state_file(),
                stack.out.join("manifests/alpha-aws-credentials.yaml"),
            ]
            .map(|path| path.metadata().unwrap().modified().unwrap())
        };
        let (issuer, before) = (stack.issuer(), modified());
        stack.forget_calls();
        stack.create(mode).succeeds().says(&[
            &format!(
                "Existing Identity Provider created with ARN: {}\n",
                stack.provider()
            ),
            &format!("Issuer URL (serviceAccountIssuer) is {issuer}\n"),
        ]);
        assert_eq!((stack.writes(), modified()), (vec![], before));
        stack.assert_complete(!mode.is_empty());
    }
}

#[test]
fn a_rerun_fetches_the_issuer_while_it_reads_and_again_if_it_writes() {
    let stack = Stack::created(&[PRIVATE]);
    stack.configure(json!({"latency": 1}));
    // The fetches of the key set before and after the first read of the bucket's policy.
    let fetches = |flags: &[&str]| {
        let log = stack
            .create(&[&[PRIVATE, "-v"], flags].concat())
            .succeeds()
            .stderr;
        let fetch = format!("GET {}/keys.json", stack.issuer());
        let (before, after) = log.split_once("s3:GetBucketPolicy").unwrap();
        [before, after].map(|part| part.matches(&fetch).count())
    };
    assert_eq!(fetches(&[]), [1, 0]);
    stack.s3(
        "DeleteObject",
        json!({"Key": ".well-known/openid-configuration"}),
    );
    assert_eq!(fetches(&[]), [1, 1]);
    assert_eq!(fetches(&["--internal"]), [0, 0]);
}

#[test]
fn the_three_steps_equal_create_all() {
    let mut stack = Stack::new();
    stack.new_machine(None);
    stack
        .run("create-identity-provider", &[])
        .fails(&["create-key-pair"]);
    stack
        .run_bare(&[
            "aws",
            "create-key-pair",
            "--output-dir",
            stack.out.to_str().unwrap(),
        ])
        .succeeds();
    stack
        .run("create-identity-provider", &[PRIVATE])
        .succeeds()
        .says(&["Identity Provider created with ARN: arn:"]);
    stack
        .run(
            "create-iam-roles",
            &["--identity-provider-arn", &stack.provider()],
        )
        .succeeds();
    stack.assert_complete(true);
    stack.run("plan", &["--check"]).succeeds();
}

#[test]
fn flags_take_ccoctls_forms() {
    let stack = Stack::created(&[
        "--create-private-s3-bucket=false",
        "--dry-run=false",
        "--permissions-boundary-arn=",
        "--public-key-file",
        "",
    ]);
    stack.assert_complete(false);
    assert_eq!(stack.create(&["-q"]).succeeds().stderr, "");
    stack.create(&["-v"]).succeeds().says(&["iam:GetRole"]);
    stack
        .run_bare(&["create-all", "--name", "x"])
        .exits(2)
        .says(&["--credentials-requests-dir"]);
}

#[test]
fn a_public_key_file_needs_no_private_key() {
    let mut stack = Stack::new();
    stack.new_machine(None);
    stack
        .create(&["--public-key-file", &stack.write_file(SECOND.public_pem())])
        .succeeds();
    assert!(stack.can_log_in("alpha", "operator", &SECOND) && !stack.out.join("tls").exists());
}

#[test]
fn other_partitions_work_and_refuse_private_mode() {
    for region in ["us-gov-west-1", "cn-north-1", "eusc-de-east-1"] {
        let mut stack = Stack::new();
        stack.region = region;
        stack.refuses(&[PRIVATE], &["CloudFront"]);
        stack.create(&[]).succeeds();
        assert!(stack.can_log_in("alpha", "operator", &FIRST));
        stack.run("delete", &[]).succeeds();
        assert!(stack.ids("buckets").is_empty() && stack.ids("roles").is_empty());
    }
}

#[test]
fn the_documented_permissions_suffice_for_a_whole_life() {
    for mode in MODES {
        let mut stack = Stack::new();
        stack.configure(json!({"caller_policy": documented_permissions()}));
        stack.create(mode).succeeds();
        stack.forget_calls();
        stack.write_requests(&[request("alpha", "ec2:RunInstances")]);
        stack.create(mode).succeeds();
        assert_eq!(stack.granted("alpha"), ["ec2:RunInstances"]);
        assert!(!stack.writes().contains(&"s3:PutBucketPolicy".into()));
        stack.run("delete", &[]).succeeds();
        stack.assert_gone();
    }
}

#[test]
fn dry_run_files_build_a_stack_that_a_real_run_adopts() {
    let stack = Stack::new();
    let mut offline = stack.clone();
    offline.environment.retain(|name, _| {
        name == "AWS_EC2_METADATA_DISABLED" || name == "HOME" || name == "AWS_ENDPOINT_URL"
    });
    offline.create(&[PRIVATE, "--dry-run"]).succeeds();
    assert!(stack.calls().is_empty());

    let known = std::cell::RefCell::new(Vec::<(&str, String)>::new());
    let filled = |file: &str| {
        known
            .borrow()
            .iter()
            .fold(stack.read(file), |text, (name, value)| {
                text.replace(&format!("<enter_{name}_here>"), value)
            })
    };
    let apply =
        |action, file: &str| stack.admin(action, serde_json::from_str(&filled(file)).unwrap());
    let learn = |name, value: &str| known.borrow_mut().push((name, value.into()));
    apply("s3:CreateBucket", "01-oidc-bucket.json");
    apply(
        "cloudfront:CreateCloudFrontOriginAccessIdentity",
        "05-cloudfront-origin-access-identity.json",
    );
    learn(
        "cloudfront_origin_access_identity",
        &stack.ids("identities")[0],
    );
    apply(
        "s3:PutBucketPolicy",
        "06-put-bucket-policy-to-allow-origin-access-identity.json",
    );
    apply(
        "s3:PutPublicAccessBlock",
        "07-block-public-access-to-oidc-bucket.json",
    );
    let made = apply(
        "cloudfront:CreateDistributionWithTags",
        "08-cloudfront-distribution.json",
    );
    let domain = made["Distribution"]["DomainName"].as_str().unwrap();
    learn("issuer_url", domain);
    learn("cloudfront_distribution_url", &format!("https://{domain}"));
    stack.s3(
        "PutObject",
        json!({"Key": DISCOVERY, "Body": filled("02-openid-configuration")}),
    );
    stack.s3(
        "PutObject",
        json!({"Key": "keys.json", "Body": filled("03-keys.json")}),
    );
    apply(
        "iam:CreateOpenIDConnectProvider",
        "04-iam-identity-provider.json",
    );
    learn("identity_provider_arn", &stack.provider());
    for (index, namespace) in ["alpha", "beta"].iter().enumerate() {
        apply(
            "iam:CreateRole",
            &format!("05-{index}-{}-role.json", stack.role(namespace)),
        );
        apply(
            "iam:PutRolePolicy",
            &format!("06-{index}-{}-policy.json", stack.role(namespace)),
        );
    }

    stack.create(&[]).succeeds();
    assert!(
        stack
            .writes()
            .iter()
            .all(|action| action.ends_with("Tagging")),
        "{:?}",
        stack.writes()
    );
    offline.create(&["--dry-run"]).succeeds();
    stack.assert_complete(true);
}

#[test]
fn roles_are_made_while_cloudfront_deploys() {
    let stack = Stack::new();
    stack.configure(json!({"deploy_seconds": 600, "identity_lag": 600}));
    assert!(stack.kill_at(
        json!({"effect": "freeze-after", "action": "iam:PutRolePolicy", "skip": 1}),
        "create-all",
        &[PRIVATE]
    ));
    assert_eq!(stack.counts(), [1, 1, 1, 0, 2]);
}

#[test]
fn no_wait_hands_over_during_the_deployment_unless_iam_insists() {
    let stack = Stack::new();
    stack.configure(json!({"deploy_seconds": 600}));
    stack
        .create(&[PRIVATE, "--no-wait"])
        .succeeds()
        .says(&["still deploying"]);
    assert!(
        stack.counts() == [1, 1, 1, 1, 2]
            && stack
                .fetch(&format!("{}/keys.json", stack.issuer()))
                .is_null()
    );
    stack.run("verify", &[]).fails(&["still deploying"]);

    let stack = Stack::new();
    stack.configure(json!({"deploy_seconds": 3, "provider_always_fetches": true}));
    stack.create(&[PRIVATE, "--no-wait"]).succeeds();
    stack.assert_complete(true);
}

#[test]
fn a_dry_run_refuses_what_a_real_run_would_and_writes_nothing() {
    let mut stack = Stack::new();
    let files = |stack: &Stack| std::fs::read_dir(&stack.out).unwrap().count();
    // Each policy fits by itself, but IAM limits their sum.
    let action = format!("s3:{}", "A".repeat(6000));
    stack.write_requests(&[request("alpha", &action)]);
    let statement = json!({"effect": "Allow", "action": action, "resource": "*"});
    let extra = stack.write_file(json!({"alpha/aws": {"statementEntries": statement}}));
    stack.refuses(&["--extra-permissions", &extra, "--dry-run"], &["10240"]);
    assert_eq!(files(&stack), 1);
    stack.refuses(&["--extra-permissions", &extra], &["10240"]);

    let mut same_file_name = request("a", "sqs:*");
    same_file_name["spec"]["secretRef"]["name"] = json!("b-aws");
    stack.write_requests(&[request("a-b", "sqs:*")]);
    stack.create(&["--dry-run"]).succeeds();
    stack.write_requests(&[same_file_name]);
    for flags in [&["--dry-run"][..], &[]] {
        stack.refuses(flags, &["is the manifest of a-b/aws, not of a/b-aws"]);
    }
}
