//! The ways in which the AWS CLI finds credentials.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use aws_lc_rs::encoding::{AsDer, EcPrivateKeyRfc5915Der};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};

use crate::support::*;

const SSO_TOKEN: &str = "portal-token";

/// A stack whose only credentials are this configuration's; and the access key of its account.
fn with_config(config: &str) -> (Stack, String) {
    let mut stack = Stack::new();
    let key = stack.environment.remove("AWS_ACCESS_KEY_ID").unwrap();
    stack
        .environment
        .insert("AWS_CONFIG_FILE".into(), stack.write_file(config));
    (stack, key)
}

/// Leaves what `aws sso login` would.
fn cache_sso_token(stack: &Stack, session: &str, expiry: &str) {
    let folder = Path::new(&stack.environment["HOME"]).join(".aws/sso/cache");
    fs::create_dir_all(&folder).unwrap();
    let name = hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, session.as_bytes()));
    let content = json!({"accessToken": SSO_TOKEN, "expiresAt": expiry});
    fs::write(folder.join(format!("{name}.json")), content.to_string()).unwrap();
}

/// Serves SSO's GetRoleCredentials to the holder of the token, and returns its URL.
fn sso_portal(key: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            let lines = BufReader::new(&connection).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let status = if head.contains(&format!("x-amz-sso_bearer_token: {SSO_TOKEN}")) {
                200
            } else {
                401
            };
            let body = json!({"roleCredentials": {
                "accessKeyId": key, "secretAccessKey": "sandbox", "sessionToken": "sandbox",
                "expiration": 4_000_000_000_000_u64,
            }});
            write!(connection, "HTTP/1.0 {status} \r\n\r\n{body}").unwrap();
        }
    });
    url
}

#[test]
fn missing_or_expired_credentials_get_one_line() {
    let mut stack = Stack::new();
    stack.configure(json!({"rules": [{"effect": "403 ExpiredToken"}]}));
    let expired = stack
        .create(&["-q"])
        .fails(&["credentials", "ExpiredToken"]);
    stack.environment.remove("AWS_ACCESS_KEY_ID");
    let missing = stack.create(&["-q"]).fails(&["credentials", "none found"]);
    assert_eq!(
        [expired, missing].map(|outcome| outcome.stderr.lines().count()),
        [1, 1]
    );
}

#[test]
fn a_profile_gives_credentials_endpoint_and_ca_bundle() {
    let mut stack = Stack::new();
    let [key, bundle, url] = ["AWS_ACCESS_KEY_ID", "AWS_CA_BUNDLE", "AWS_ENDPOINT_URL"]
        .map(|name| stack.environment.remove(name).unwrap());
    let process =
        stack.write_file(json!({"Version": 1, "AccessKeyId": key, "SecretAccessKey": "sandbox"}));
    let config = stack.write_file(format!(
        "[profile work]\ncredential_process = /bin/cat {process}\nca_bundle = {bundle}\nendpoint_url = {url}\n"
    ));
    stack.environment.extend([
        ("AWS_CONFIG_FILE".into(), config),
        ("AWS_PROFILE".into(), "work".into()),
        ("PATH".into(), "/bin:/usr/bin".into()),
    ]);
    assert!(!stack.create(&[]).succeeds().stderr.contains("warning"));
}

#[test]
fn an_sso_session_works_until_it_expires() {
    let (mut stack, key) = with_config(
        "[default]\nsso_session = work\nsso_account_id = 123456789012\nsso_role_name = Admin\n\
         [sso-session work]\nsso_region = eu-central-1\nsso_start_url = https://work.example/start\n",
    );
    stack
        .environment
        .insert("AWS_ENDPOINT_URL_SSO".into(), sso_portal(key));
    cache_sso_token(&stack, "work", "2020-01-01T00:00:00Z");
    assert_eq!(
        stack
            .create(&["-q"])
            .fails(&["expired", "aws sso login"])
            .stderr
            .lines()
            .count(),
        1
    );
    cache_sso_token(&stack, "work", "2099-01-01T00:00:00Z");
    stack.create(&[]).succeeds();
    stack.assert_complete(false);
}

#[test]
fn an_aws_login_session_is_refreshed_in_its_own_region() {
    let session = "arn:aws:iam::123456789012:user/admin";
    let (mut stack, key) = with_config(&format!(
        "[default]\nlogin_session = {session}\nregion = us-east-2\n"
    ));
    // The sign-in has to go to its regional host, which the sandbox's proxy serves.
    let url = stack.environment.remove("AWS_ENDPOINT_URL").unwrap();
    for service in ["STS", "IAM", "S3", "CLOUDFRONT"] {
        stack
            .environment
            .insert(format!("AWS_ENDPOINT_URL_{service}"), url.clone());
    }
    cache_expired_login(&stack, session, &format!("us-west-1 {key}"));
    stack
        .create(&[])
        .fails(&["the profile's region", "aws login"]);

    cache_expired_login(&stack, session, &format!("us-east-2 {key}"));
    stack.create(&[]).succeeds();
    stack.assert_complete(false);
}

/// Leaves what `aws login` would have left a while ago.
fn cache_expired_login(stack: &Stack, session: &str, refresh_token: &str) {
    let folder = Path::new(&stack.environment["HOME"]).join(".aws/login/cache");
    fs::create_dir_all(&folder).unwrap();
    let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
    let der: EcPrivateKeyRfc5915Der<'_> = pair.private_key().as_der().unwrap();
    let access = json!({
        "accessKeyId": "expired", "secretAccessKey": "sandbox", "sessionToken": "sandbox",
        "accountId": stack.account, "expiresAt": "2020-01-01T00:00:00Z",
    });
    let token = json!({
        "accessToken": access, "tokenType": "aws_sigv4", "refreshToken": refresh_token, "idToken": "unused",
        "clientId": "unused", "dpopKey": pem::encode(&pem::Pem::new("EC PRIVATE KEY", der.as_ref())),
    });
    let name = hex::encode(digest(&aws_lc_rs::digest::SHA256, session.as_bytes()));
    fs::write(folder.join(format!("{name}.json")), token.to_string()).unwrap();
}

#[test]
fn a_helper_starts_once_and_its_prompt_is_shown() {
    let (mut stack, key) = with_config("");
    let role = stack.way_in(&stack, json!({}));
    let starts = stack.write_file("");
    let answer = json!({"Version": 1, "AccessKeyId": key, "SecretAccessKey": "sandbox"});
    // It takes longer than a call may.
    let helper = stack.write_file(format!(
        "echo start >> {starts}\necho 'Open this page' >&2\nsleep 21\necho '{answer}'"
    ));
    let config = format!(
        "[profile me]\ncredential_process = sh {helper}\n[default]\nsource_profile = me\nrole_arn = {role}\n"
    );
    stack.environment.extend([
        ("AWS_CONFIG_FILE".into(), stack.write_file(config)),
        ("PATH".into(), "/bin:/usr/bin".into()),
    ]);
    stack.create(&[]).succeeds().says(&[
        "Waiting for the credential_process of the profile me",
        "Open this page",
    ]);
    assert_eq!(fs::read_to_string(&starts).unwrap(), "start\n");

    fs::write(&helper, format!("echo start >> {starts}\necho 'a secret'")).unwrap();
    let failure = stack
        .create(&[])
        .fails(&["credential_process", "no credentials"]);
    assert!(!failure.stderr.contains("a secret"));
    assert_eq!(fs::read_to_string(&starts).unwrap(), "start\nstart\n");
}

#[test]
fn a_wrong_clock_is_corrected_by_awss() {
    for (seconds, direction) in [(1200, "20 minutes behind"), (-1200, "20 minutes ahead")] {
        let (mut stack, key) = with_config("");
        let role = stack.way_in(&stack, json!({}));
        let config = format!(
            "[profile me]\naws_access_key_id = {key}\naws_secret_access_key = sandbox\n\
             [default]\nsource_profile = me\nrole_arn = {role}\n"
        );
        stack
            .environment
            .insert("AWS_CONFIG_FILE".into(), stack.write_file(config));
        stack.configure(json!({"clock_ahead": seconds}));
        stack
            .create(&["--profile=me"])
            .succeeds()
            .says(&[direction]);
        stack.run("verify", &[]).succeeds().says(&["STS accepts"]);
    }
}

#[test]
fn an_mfa_code_is_asked_for_only_on_a_terminal() {
    let (mut stack, key) = with_config("");
    let role = stack.way_in(
        &stack,
        json!({"Bool": {"aws:MultiFactorAuthPresent": "true"}}),
    );
    let config = format!(
        "[profile me]\naws_access_key_id = {key}\naws_secret_access_key = \
         sandbox\n[default]\nsource_profile = me\nrole_arn = {role}\nmfa_serial = \
         my-device\n"
    );
    stack
        .environment
        .insert("AWS_CONFIG_FILE".into(), stack.write_file(config));
    stack
        .run("list", &[])
        .fails(&["MFA code", "terminal", "export-credentials"]);
    stack
        .answering("000000\n", "list", &[])
        .fails(&["cannot assume", &role]);
    stack
        .answering("123456\n", "list", &[])
        .succeeds()
        .says(&["MFA code for my-device", "No stacks"]);
}

#[test]
fn a_role_is_assumed_with_its_external_id() {
    let (mut stack, runner) = (Stack::new(), Stack::new());
    let role = stack.way_in(
        &runner,
        json!({"StringEquals": {"sts:ExternalId": "ticket-7"}}),
    );
    let file = stack.stack_file(json!({"assume-role": role, "external-id": "ticket-7"}));
    stack.environment.clone_from(&runner.environment);
    runner.configure(
        json!({"rules": [{"effect": "throttle", "action": "sts:AssumeRole", "times": 2}]}),
    );
    stack.create(&["-f", &file]).succeeds();
    assert!(stack.can_log_in("alpha", "operator", &FIRST) && runner.made().is_empty());
    let refused = stack
        .run("plan", &["-f", &file, "--external-id=wrong", "--json"])
        .fails(&[&role]);
    assert_eq!(refused.json()["error"]["kind"], "credentials");
}

#[test]
fn an_account_that_cannot_be_entered_hides_no_other() {
    let (runner, open, shut) = (Stack::new(), Stack::created(&[]), Stack::new());
    let roles = [
        shut.way_in(&shut, json!({})),
        open.way_in(&runner, json!({})),
    ];
    let flags = [
        "--region",
        open.region,
        "--json",
        "--assume-role",
        &roles[0],
        "--assume-role",
        &roles[1],
    ];
    for (command, list) in [("list", "stacks"), ("audit", "findings")] {
        let result = runner
            .run_bare(&[&[command], &flags[..]].concat())
            .fails(&[&roles[0]])
            .json();
        assert_eq!(each(&result[list], "account"), [&*open.account]);
    }
}
