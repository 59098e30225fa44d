//! Nothing that exists is widened or lost, and no failure passes for a success.

use std::fs;

use crate::support::*;

/// The text of every file in the output directory whose name starts so, or that is in such a
/// directory.
fn saved(stack: &Stack, prefix: &str) -> String {
    let list = |directory: &std::path::Path| {
        fs::read_dir(directory)
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let named = list(&stack.out).filter(|path| {
        path.file_name()
            .unwrap()
            .to_str()
            .unwrap()
            .starts_with(prefix)
    });
    let files = named.flat_map(|path| {
        if path.is_dir() {
            list(&path).collect()
        } else {
            vec![path]
        }
    });
    files
        .map(|path| fs::read_to_string(path).unwrap())
        .collect()
}

fn export(stack: &Stack, format: &str) -> Outcome {
    let provider = "--identity-provider-arn=arn:aws:iam::123456789012:oidc-provider/issuer.example";
    stack.run("export", &["--format", format, provider])
}

#[test]
fn removed_permissions_are_saved_unless_they_are_on_record() {
    let mut stack = Stack::new();
    let statement = json!({"effect": "Allow", "action": "kms:Decrypt", "resource": "*"});
    let extra = stack.write_file(json!({"alpha/aws": {"statementEntries": [statement]}}));
    stack.create(&["--extra-permissions", &extra]).succeeds();
    stack.write_requests(&[request("alpha", "sqs:*"), request("beta", "s3:GetObject")]);
    assert_eq!(stack.create(&["-q"]).succeeds().stderr, "");

    stack.new_machine(Some(&FIRST));
    stack.edit_own_policy("beta", &["s3:GetObject", "s3:PutObject"]);
    stack.on_role(
        "alpha",
        "PutRolePolicy",
        json!({"PolicyName": "credstrap-extra", "PolicyDocument": allow(&["kms:Sign"])}),
    );
    stack
        .create(&["-q", "--unset=extra-permissions"])
        .succeeds()
        .says(&["s3:PutObject", "kms:Sign"]);
    let recovered = stack.write_file(saved(&stack, "recovered-permissions"));
    stack
        .create(&["--extra-permissions", &recovered])
        .succeeds();
    assert_eq!(
        [stack.granted("alpha"), stack.granted("beta")],
        [["kms:Sign", "sqs:*"], ["s3:GetObject", "s3:PutObject"]]
    );
}

#[test]
fn ending_an_escrow_saves_a_key_that_is_nowhere_else() {
    let mut stack = Stack::created(&["--escrow-key"]);
    stack.new_machine(Some(&SECOND));
    stack
        .create(&["--unset=escrow-key"])
        .succeeds()
        .says(&[&FIRST.kid()]);
    assert_eq!(
        Key::from_pkcs1(&saved(&stack, "recovered-signing-key")).kid(),
        FIRST.kid()
    );
}

#[test]
fn another_stacks_manifests_are_saved_while_it_exists() {
    for verb in ["create-all", "create-iam-roles"] {
        let stack = Stack::created(&[]);
        let (mut typo, manifest) = (
            stack.clone(),
            stack.read("manifests/alpha-aws-credentials.yaml"),
        );
        typo.name = format!("x{}", stack.account);
        fs::remove_file(stack.state_file()).unwrap();
        let provider = format!("--identity-provider-arn={}", stack.provider());
        let flags = if verb == "create-all" {
            vec!["-q", "--share-key"]
        } else {
            vec!["-q", &provider]
        };
        typo.run(verb, &flags).succeeds().says(&[&stack.name]);
        assert!(saved(&stack, "recovered-manifests").contains(&manifest));

        typo.run("delete", &[]).succeeds();
        assert_eq!(stack.create(&["-q"]).succeeds().stderr, "");
    }
}

#[test]
fn a_dry_run_warns_of_a_manifest_for_another_issuer() {
    let mut stack = Stack::created(&[PRIVATE]);
    assert_eq!(stack.create(&["--dry-run", "-q"]).succeeds().stderr, "");
    stack.name += "-2";
    stack
        .create(&["--dry-run", "-q", "--share-key"])
        .succeeds()
        .says(&["is kept", &stack.issuer()]);
}

#[test]
fn an_unusable_output_directory_is_refused_before_any_write() {
    for name in ["manifests", "tls"] {
        let stack = Stack::new();
        fs::write(stack.out.join(name), "").unwrap();
        stack.refuses(&[], &[name]);
        fs::remove_file(stack.out.join(name)).unwrap();
        std::os::unix::fs::symlink("nowhere", stack.out.join(name)).unwrap();
        stack.refuses(&[], &[name]);
    }
}

#[test]
fn a_result_that_cannot_be_written_is_a_failure() {
    let mut command = Stack::new().bare_command(&["completions", "bash"]);
    command
        .current_dir("/")
        .stdout(fs::File::create("/dev/full").unwrap());
    Outcome::of(command.output().unwrap()).fails(&["cannot write the result"]);
}

#[test]
fn signals_and_the_deadline_end_a_run_that_waits_for_input() {
    let stack = Stack::new();
    let pipe = stack.out.join("pipe");
    assert!(
        std::process::Command::new("mkfifo")
            .arg(&pipe)
            .status()
            .unwrap()
            .success()
    );
    let flags = ["--json", "--extra-permissions", pipe.to_str().unwrap()];
    assert_eq!(
        stack
            .create(&[&flags[..], &["--timeout=1s"]].concat())
            .exits(1)
            .json()["error"]["kind"],
        "timeout"
    );
    for (signal, code) in [("INT", 130), ("TERM", 143), ("HUP", 129)] {
        let child = stack.command("create-all", &flags).spawn().unwrap();
        // This opens only once the run has the pipe open too.
        let _writer = fs::File::options().write(true).open(&pipe).unwrap();
        std::process::Command::new("sh")
            .args(["-c", &format!("kill -{signal} {}", child.id())])
            .status()
            .unwrap();
        assert_eq!(
            Outcome::of(child.wait_with_output().unwrap())
                .exits(code)
                .json()["error"]["kind"],
            "interrupted"
        );
    }
}

#[test]
fn a_lifted_block_may_take_time_to_count() {
    let stack = Stack::new();
    stack.configure(json!({"block_lag": 5}));
    stack.create(&[]).succeeds();
    stack.assert_complete(false);
}

#[test]
fn a_firewall_gets_a_user_agent_and_a_delete_marker_means_absent() {
    let stack = Stack::created(&[PRIVATE]);
    stack.edit_distribution(|config| {
        config["WebACLId"] = json!("arn:aws:wafv2:us-east-1:1:global/webacl/a/1")
    });
    stack.s3(
        "PutBucketVersioning",
        json!({"VersioningConfiguration": {"Status": "Enabled"}}),
    );
    stack.s3("DeleteObject", json!({"Key": "keys.json"}));
    stack.create(&[]).succeeds();
    stack.assert_complete(true);
}

#[test]
fn a_lasting_412_is_reported() {
    let stack = Stack::created(&[PRIVATE]);
    stack
        .configure(json!({"rules": [{"effect": "412 PreconditionFailed", "action": "cloudfront:DeleteDistribution"}]}));
    stack.run("delete", &[]).fails(&["PreconditionFailed"]);
}

#[test]
fn a_bucket_is_tagged_at_creation_only_with_tags_and_only_where_allowed() {
    let needs = |stack: &Stack| {
        stack
            .calls()
            .iter()
            .any(|call| call["needs"].to_string().contains("s3:TagResource"))
    };
    assert!(!needs(&Stack::created(&[])));
    for region in ["us-east-1", "eu-central-1"] {
        let mut stack = Stack::new();
        stack.region = region;
        stack.create(&["--tag=team=red"]).succeeds();
        assert!(needs(&stack));
    }
    let stack = Stack::new();
    stack.configure(json!({"caller_policy": documented_permissions()}));
    stack.create(&["--tag=team=red"]).succeeds();
    assert!(stack.tag_keys()[0].contains(&"team".into()));
}

#[test]
fn an_export_neither_fills_in_text_nor_moves_a_role_unannounced() {
    let mut stack = Stack::new();
    stack.write_requests(&[request("a-2", "sqs:*"), request("a2", "sqs:*")]);
    export(&stack, "cloudformation")
        .succeeds()
        .says(&["a-2/aws and a2/aws compete for the identifier"]);
    let long = "n".repeat(55);
    stack.write_requests(&[
        request(&format!("{long}a"), "sqs:*"),
        request(&format!("{long}b"), "sqs:*"),
    ]);
    export(&stack, "terraform")
        .succeeds()
        .says(&["compete for the role name"]);

    let mut reference = request("alpha", "sqs:*");
    reference["spec"]["providerSpec"]["statementEntries"][0]["resource"] =
        json!("arn:aws:s3:::a/{{resolve:ssm:/a}}");
    stack.write_requests(&[reference]);
    export(&stack, "cloudformation").fails(&["CloudFormation would fill in"]);
    export(&stack, "terraform")
        .succeeds()
        .says(&["arn:aws:s3:::a/{{resolve:ssm:/a}}"]);
}

#[test]
fn printed_commands_and_manifests_keep_odd_text() {
    let mut stack = Stack::new();
    stack.out.push("My Cluster");
    fs::create_dir(&stack.out).unwrap();
    fs::write(
        stack.out.join("serviceaccount-signer.private"),
        FIRST.private_pem(),
    )
    .unwrap();
    stack
        .create(&["--iam-path=/{token_path}/"])
        .succeeds()
        .says(&[&format!("cp -a '{}/tls'", stack.out.display())]);
    assert!(stack.role_arn("alpha").contains("/{token_path}/"));
}

#[test]
fn a_key_in_der_or_of_the_wrong_size_is_told_so() {
    let stack = Stack::new();
    let path = stack.write_file("");
    fs::write(&path, pem::parse(FIRST.public_pem()).unwrap().contents()).unwrap();
    stack.refuses(&["--public-key-file", &path], &["in DER"]);
    for bytes in [64, 128, 2048] {
        let sized =
            |tag: u8, content: &[u8]| match u16::try_from(content.len()).unwrap().to_be_bytes() {
                [0, short @ ..128] => [&[tag, short], content].concat(),
                [0, low] => [&[tag, 0x81, low], content].concat(),
                [high, low] => [&[tag, 0x82, high, low], content].concat(),
            };
        let key = sized(
            0x30,
            &[sized(2, &vec![0x7f; bytes]), sized(2, &[1, 0, 1])].concat(),
        );
        fs::write(&path, pem::encode(&pem::Pem::new("RSA PUBLIC KEY", key))).unwrap();
        stack.refuses(&["--public-key-file", &path], &["2048 to 8192 bits"]);
    }
}

#[test]
fn state_with_unusable_values_is_rebuilt() {
    let stack = Stack::created(&[PRIVATE]);
    for (pointer, value) in [
        ("/resources/distribution", json!("")),
        ("/resources/origin_access/id", json!("a/b c")),
        (
            "/resources/roles/alpha~1aws/arn",
            json!(format!("arn:aws:iam::{}:role/a/", stack.account)),
        ),
        ("/account", json!("")),
        ("/settings/tags", json!({"": "*"})),
    ] {
        let mut state = stack.state();
        let before = state.clone();
        *state.pointer_mut(pointer).unwrap() = value;
        fs::write(stack.state_file(), state.to_string()).unwrap();
        stack.create(&[]).succeeds();
        assert_eq!(stack.state(), before, "{pointer}");
    }
}

#[test]
fn an_explained_denial_does_not_prove_that_a_bucket_is_ours() {
    let stack = Stack::new();
    stack.deny(&["s3:ListObjectsV2", "s3:ListBucket"]);
    stack.refuses(&[], &["s3:ListBucket", "may also be another account's"]);
}
