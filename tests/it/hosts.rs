//! Issuers in other places than a bucket of the stack's name, and hardened ones.

use crate::support::*;

fn texts(flags: &[String]) -> Vec<&str> {
    flags.iter().map(String::as_str).collect()
}

#[test]
fn a_prefix_of_a_shared_bucket_is_all_that_is_touched() {
    for is_public in [true, false] {
        let mut stack = Stack::new();
        let (bucket, url) = stack.make_shared_bucket(is_public);
        let (issuer, place) = (
            format!("{url}/a/b"),
            format!("--existing-bucket=s3://{bucket}/a/b/"),
        );
        let flags = if is_public {
            vec![&*place]
        } else {
            vec![&place, "--issuer-url", &issuer]
        };
        // The bucket's region is not the stack's.
        stack.region = "eu-west-1";
        stack.run("create-identity-provider", &flags).succeeds();
        stack.new_machine(Some(&FIRST));
        stack.create(&[]).succeeds();
        assert!(
            stack
                .writes()
                .iter()
                .all(|action| action.starts_with("iam:") || action == "s3:PutObject")
        );
        stack.assert_found(&issuer);
        stack.refuses(&[PRIVATE], &["migrate-issuer"]);
        stack.refuses(
            &["--harden"],
            &["--harden needs a bucket that credstrap manages"],
        );
        stack.refuses(
            &[
                &format!("--existing-bucket={bucket}/c"),
                "--issuer-url",
                &issuer,
            ],
            &["migrate-issuer"],
        );
        stack.add_second_key().succeeds();
        stack
            .run("keys remove", &["--kid", &FIRST.kid()])
            .succeeds();
        assert!(stack.accepts(&issuer, &SECOND) && !stack.accepts(&issuer, &FIRST));

        stack.deny(&["s3:DeleteObject"]);
        stack.run("delete", &[]).fails(&["s3:DeleteObject"]);
        assert_eq!(stack.ids("providers").len(), 1);
        stack.deny(&[]);
        stack.run("delete", &[]).succeeds();
        assert_eq!(
            (stack.made(), stack.objects(&bucket)),
            (vec![], vec!["neighbour/keys.json".into()])
        );
    }
}

#[test]
fn a_strangers_documents_and_provider_are_neither_joined_nor_deleted() {
    let stack = Stack::new();
    let (bucket, url) = stack.make_shared_bucket(true);
    stack.make_provider(&format!("{url}/registered"));
    for (prefix, words) in [
        ("neighbour", "holds someone's keys.json"),
        ("registered", "someone's identity provider"),
    ] {
        let place = format!("--existing-bucket={bucket}/{prefix}");
        stack.refuses(&[&place], &[words]);
        stack.run("delete", &[&place]).succeeds();
        assert_eq!(stack.writes(), [""; 0]);
    }
    stack.refuses(
        &["--existing-bucket=no-such-bucket"],
        &["there is no bucket"],
    );
    stack.refuses(
        &[&format!("--existing-bucket={bucket}/a"), PRIVATE],
        &["no distribution in front"],
    );
}

#[test]
fn an_existing_bucket_with_the_usual_name_stays_someone_elses() {
    let stack = Stack::new();
    stack.make_bucket();
    stack.s3("DeletePublicAccessBlock", json!({}));
    stack.let_read(&stack.bucket(), json!("*"), "");
    stack.refuses(
        &["--existing-bucket", &stack.bucket()],
        &["takes that bucket over"],
    );
    stack.s3("PutObject", json!({"Key": "theirs", "Body": ""}));
    stack
        .create(&["--existing-bucket", &stack.bucket()])
        .succeeds();
    stack.assert_found(&stack.bucket_url());
    stack.run("delete", &[]).succeeds();
    assert_eq!(
        (stack.counts(), stack.objects(&stack.bucket())),
        ([1, 0, 0, 0, 0], vec!["theirs".into()])
    );
}

#[test]
fn a_stack_moved_by_ccoctls_guide_is_described_as_an_existing_bucket() {
    let stack = Stack::new();
    let (issuer, place) = (
        stack.moved_by_ccoctls_guide(),
        format!("{}/pvt", stack.bucket()),
    );
    stack
        .run("describe", &[])
        .succeeds()
        .says(&[&format!("existing-bucket: {place}"), &issuer]);
    stack.without_outage(&[&issuer], || {
        stack
            .create(&["--existing-bucket", &place, "--issuer-url", &issuer])
            .succeeds()
    });
    stack.assert_found(&issuer);
}

#[test]
fn documents_that_others_publish_are_trusted_only_once_they_serve_our_key() {
    let mut stack = Stack::new();
    let issuer = stack.own_url();
    stack
        .create(&["--issuer-url", &issuer])
        .fails(&["publish the files in", "issuer/"]);
    stack.publish_elsewhere();
    stack
        .elsewhere(Some(&SECOND))
        .create(&["--issuer-url", &issuer])
        .fails(&[&SECOND.kid()]);
    stack
        .elsewhere(None)
        .create(&["--issuer-url", &issuer, "--keep-keys"])
        .fails(&["--public-key-file"]);
    stack.assert_gone();
    assert_eq!(
        serde_json::from_str::<Value>(&stack.read("issuer/keys.json")).unwrap(),
        documents(&issuer)[1].1
    );
    stack.create(&[]).succeeds();
    stack.assert_found(&issuer);

    stack.new_machine(None);
    let kids = |stack: &Stack| {
        each(
            &serde_json::from_str::<Value>(&stack.read("issuer/keys.json")).unwrap()["keys"],
            "kid",
        )
    };
    stack
        .add_second_key()
        .succeeds()
        .says(&["still have to be published"]);
    assert_eq!(kids(&stack), [FIRST.kid(), SECOND.kid()]);
    stack
        .run("keys remove", &["--kid", &FIRST.kid()])
        .succeeds();
    assert_eq!(kids(&stack), [SECOND.kid()]);
    stack.run("delete", &[]).succeeds();
    stack.assert_gone();
}

#[test]
fn without_cloudfront_the_hints_lead_to_an_issuer_elsewhere() {
    let mut stack = Stack::new();
    stack.region = "us-gov-west-1";
    stack.deny(&["s3:PutBucketPolicy"]);
    for flags in MODES {
        let log = stack
            .create(flags)
            .fails(&["commercial account", "--issuer-url"])
            .stderr;
        assert!(!log.contains("again with --create-private"));
    }
    stack.publish_elsewhere();
    stack
        .create(&["--issuer-url", &stack.own_url(), "--internal"])
        .succeeds();
    assert!(stack.can_log_in("alpha", "operator", &FIRST));
}

#[test]
fn an_own_domain_is_awaited_and_keeps_a_renewed_certificate() {
    let stack = Stack::new();
    let certificate = |region: &str, account: &str, id| {
        format!("--certificate-arn=arn:aws:acm:{region}:{account}:certificate/{id}")
    };
    let (issuer, right) = (stack.own_url(), certificate("us-east-1", &stack.account, 1));
    stack.refuses(
        &[
            PRIVATE,
            "--issuer-url",
            &issuer,
            &certificate(stack.region, &stack.account, 1),
        ],
        &["us-east-1"],
    );
    stack.refuses(
        &[
            PRIVATE,
            "--issuer-url",
            &issuer,
            &certificate("us-east-1", "111111111111", 1),
        ],
        &[&stack.account],
    );
    stack.refuses(
        &[PRIVATE, "--issuer-url", &issuer],
        &["needs --certificate-arn"],
    );
    stack.refuses(&[PRIVATE, &right], &["--certificate-arn needs"]);

    let mut waiting = stack
        .command(
            "create-all",
            &[PRIVATE, "--issuer-url", &issuer, &right, "--no-wait"],
        )
        .spawn()
        .unwrap();
    wait_until(|| stack.ids("roles").len() == 2);
    assert!(waiting.try_wait().unwrap().is_none() && stack.ids("providers").is_empty());
    let domain = stack.distribution()["DomainName"].take();
    stack.point_own_domain_at(domain.as_str().unwrap());
    Outcome::of(waiting.wait_with_output().unwrap())
        .succeeds()
        .says(&[&format!("CNAME {}", domain.as_str().unwrap())]);
    let viewer = stack.distribution()["DistributionConfig"]["ViewerCertificate"].take();
    assert_eq!(
        json!([viewer["SSLSupportMethod"], viewer["MinimumProtocolVersion"]]),
        json!(["sni-only", "TLSv1.2_2025"])
    );
    stack.assert_found(&issuer);

    stack
        .elsewhere(Some(&FIRST))
        .create(&[&certificate("us-east-1", &stack.account, 2)])
        .succeeds();
    stack.create(&[]).succeeds();
    assert!(stack.distribution().to_string().contains("certificate/2"));
    stack.run("delete", &[]).succeeds();
    stack.assert_gone();
}

#[test]
fn an_account_regional_bucket_is_found_by_its_stacks_name() {
    for mode in MODES {
        let mut stack = Stack::created(&[mode, &["--bucket-namespace=account-regional"]].concat());
        assert_eq!(
            stack.ids("buckets"),
            [format!(
                "{}-{}-{}-an",
                stack.bucket(),
                stack.account,
                stack.region
            )]
        );
        stack.assert_found(&stack.issuer());
        let region = std::mem::replace(&mut stack.region, "eu-west-1");
        stack
            .run("delete", &[])
            .fails(&[&format!("--region {region}")]);
        stack.region = region;
        stack.run("delete", &[]).succeeds();
        stack.assert_gone();
        Stack::created(mode).refuses(
            &["--bucket-namespace=account-regional"],
            &["migrate-issuer"],
        );
    }
}

#[test]
fn hardening_is_checked_without_state_and_unsetting_it_weakens_nothing() {
    let mut stack = Stack::created(&[PRIVATE]);
    let (issuer, flags) = (stack.issuer(), stack.hardening_flags());
    let theirs = json!({"ID": "theirs", "Status": "Enabled", "Filter": {"Prefix": "x"}, "Expiration": {"Days": 1}});
    stack.s3(
        "PutBucketLifecycleConfiguration",
        json!({"LifecycleConfiguration": {"Rules": [theirs]}}),
    );
    stack.configure(json!({"deploy_seconds": 2}));
    stack.without_outage(&[&issuer], || stack.create(&texts(&flags)).succeeds());
    assert_eq!(
        (stack.ids("identities").len(), stack.ids("controls").len()),
        (0, 1)
    );
    assert_eq!(
        each(
            &stack.s3("GetBucketLifecycleConfiguration", json!({}))["Rules"],
            "ID"
        )
        .len(),
        4
    );
    stack.assert_found(&issuer);

    stack.new_machine(Some(&FIRST));
    stack.s3(
        "PutBucketVersioning",
        json!({"VersioningConfiguration": {"Status": "Suspended"}}),
    );
    stack.s3("PutBucketLogging", json!({"BucketLoggingStatus": {}}));
    stack
        .run("verify", &[])
        .fails(&["bucket versioning, access log"]);
    stack.create(&[]).succeeds();
    stack.forget_calls();
    stack.create(&["--unset=harden"]).succeeds();
    assert_eq!(stack.writes(), ["iam:UntagOpenIDConnectProvider"]);
    stack
        .create(&["--unset=web-acl-arn", "--unset=access-log-bucket"])
        .succeeds();
    assert!(
        stack.distribution()["DistributionConfig"]["WebACLId"] == ""
            && stack.s3("GetBucketLogging", json!({}))["LoggingEnabled"].is_null()
    );
    assert!(
        stack
            .s3("GetBucketPolicy", json!({}))
            .to_string()
            .contains("aws:SecureTransport")
    );
    stack.run("delete", &[]).succeeds();
    stack.assert_gone();
}

#[test]
fn a_hardened_public_bucket_still_serves() {
    let stack = Stack::created(&["--harden"]);
    stack.assert_found(&stack.bucket_url());
    stack.refuses(
        &texts(&stack.hardening_flags()),
        &["--web-acl-arn needs --create-private-s3-bucket"],
    );
}

/// After each kill comes a run with no flag and no state, which must not pull the old identity away
/// either.
#[test]
fn hardening_that_is_killed_anywhere_fails_no_login() {
    let case = |write: usize| {
        let mut stack = Stack::created(&[PRIVATE]);
        let issuer = stack.issuer();
        stack.configure(json!({"deploy_seconds": 3}));
        let was_killed = stack.clone().without_outage(&[&issuer], || {
            let was_killed = stack.kill_at(
                json!({"effect": "freeze-after", "writes_only": true, "skip": write}),
                "create-all",
                &["--harden"],
            );
            stack.new_machine(Some(&FIRST));
            stack.create(&[]).succeeds();
            stack.create(&["--harden"]).succeeds();
            was_killed
        });
        assert_eq!(
            (stack.ids("identities").len(), stack.ids("controls").len()),
            (0, 1),
            "write {write}"
        );
        was_killed
    };
    let killed = std::thread::scope(|scope| {
        (0..10)
            .map(|write| scope.spawn(move || case(write)))
            .collect::<Vec<_>>()
            .into_iter()
            .filter_map(|it| it.join().unwrap().then_some(()))
            .count()
    });
    assert!((7..10).contains(&killed), "{killed}");
}

#[test]
fn an_outside_key_set_that_was_not_read_is_not_handed_over() {
    let mut stack = Stack::new();
    let issuer = stack.own_url();
    let sites = documents(&issuer).map(|(name, body)| (format!("{issuer}/{name}"), body));
    stack.configure(json!({"sites": Value::from_iter(sites)}));
    stack.create(&["--issuer-url", &issuer]).succeeds();
    stack.new_machine(Some(&SECOND));
    stack
        .create(&["--internal"])
        .succeeds()
        .says(&["no key set is written"]);
    assert!(!stack.out.join("issuer/keys.json").exists());
    stack.new_machine(None);
    stack.refuses(&["--internal"], &["shows the issuer's keys"]);
}

#[test]
fn a_provider_among_many_is_found() {
    let mut stack = Stack::new();
    (0..30).for_each(|index| drop(stack.make_provider(&format!("https://a{index}.example"))));
    let place = format!("--existing-bucket={}/a", stack.make_shared_bucket(true).0);
    stack.run("create-identity-provider", &[&place]).succeeds();
    let issuer = stack.issuer();
    stack.new_machine(Some(&FIRST));
    stack.create(&[]).succeeds();
    assert_eq!((stack.issuer(), stack.ids("providers").len()), (issuer, 31));
}
