//! From the installer's files and a release image to a directory that is ready.

use crate::support::*;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const KEY: &str = "tls/bound-service-account-signing-key.key";
const PROFILE: &str = "include.release.openshift.io/self-managed-high-availability";

/// A registry's authority is the system's, and not AWS's.
fn new_stack() -> Stack {
    let mut stack = Stack::new();
    stack.environment.insert(
        "SSL_CERT_FILE".into(),
        stack.environment["AWS_CA_BUNDLE"].clone(),
    );
    stack
}

fn of_a_release(namespace: &str, action: &str, mut annotations: Value) -> String {
    let mut object = request(namespace, action);
    annotations[PROFILE] = json!("true");
    object["metadata"] = json!({"annotations": annotations});
    object.to_string()
}

/// `settings` are those of the sandbox's image. It has the usual two requests, and one for a capability.
fn release(stack: &Stack, mut settings: Value) -> Value {
    let storage = json!({"capability.openshift.io/name": "Storage"});
    let template = "kind: ConfigMap\ndata: {{ .AWSProviderSpec }}: [\n";
    settings["manifests"] = json!({
        "alpha.yaml": format!("{template}---\n{}", of_a_release("alpha", "ec2:DescribeInstances", json!({}))),
        "beta.json": of_a_release("beta", "s3:GetObject", json!({})),
        "storage.yaml": of_a_release("storage", "ec2:CreateVolume", storage),
    });
    stack
        .sandbox
        .control(&format!("{}/release", stack.account), &settings)
}

fn image(release: &Value) -> &str {
    release["image"].as_str().unwrap()
}

fn install_config(stack: &Stack, release: &Value) -> Value {
    let login = json!({"username": "puller", "password": "not-a-real-password"});
    json!({
        "metadata": {"name": stack.name},
        "credentialsMode": "Manual",
        "platform": {"aws": {"region": stack.region, "userTags": {"team": "red"}}},
        "capabilities": {"baselineCapabilitySet": "None"},
        "pullSecret": json!({"auths": {release["host"].as_str().unwrap(): login}}).to_string(),
    })
}

fn install_dir(stack: &Stack, release: &Value) -> PathBuf {
    let folder = stack.new_folder();
    let copy = json!({"data": {"install-config": install_config(stack, release).to_string()}});
    fs::create_dir(folder.join("manifests")).unwrap();
    fs::write(
        folder.join("manifests/cluster-config.yaml"),
        copy.to_string(),
    )
    .unwrap();
    folder
}

fn command_in(stack: &Stack, verb: &str, release: &Value, folder: &Path) -> Command {
    let mut command = stack.bare_command(&[verb, "--release-image", image(release)]);
    command.arg("--install-dir").arg(folder);
    command.arg("--output-dir").arg(&stack.out);
    command
}

fn in_directory(stack: &Stack, verb: &str, release: &Value, folder: &Path) -> Outcome {
    Outcome::of(command_in(stack, verb, release, folder).output().unwrap())
}

fn flags(stack: &Stack, release: &Value) -> Vec<String> {
    let config = stack.write_file(install_config(stack, release));
    vec![
        format!("--install-config={config}"),
        format!("--release-image={}", image(release)),
    ]
}

fn from_image(stack: &Stack, verb: &str, release: &Value, more: &[&str]) -> Outcome {
    let mut command = stack.bare_command(&[verb, "--output-dir", stack.out.to_str().unwrap()]);
    let outcome = Outcome::of(
        command
            .args(flags(stack, release))
            .args(more)
            .output()
            .unwrap(),
    );
    assert!(!outcome.stderr.contains("not-a-real"));
    outcome
}

fn marked(stack: &Stack) -> Value {
    stack
        .run_bare(&["list", "--json", "--region", stack.region])
        .json()["stacks"][0]["release"]
        .clone()
}

#[test]
fn an_installers_directory_is_filled_checked_and_filled_again() {
    let mut stack = new_stack();
    stack.new_machine(None);
    let release = release(&stack, json!({"is_oci": true}));
    in_directory(&stack, "create-all", &release, &stack.new_folder()).fails(&["create manifests"]);
    let folder = install_dir(&stack, &release);
    in_directory(&stack, "create-all", &release, &folder)
        .succeeds()
        .says(&[
            "Left out storage/aws: the capability Storage is off",
            "create cluster --dir",
        ]);
    stack.assert_complete(false);
    assert!(
        stack
            .tag_keys()
            .iter()
            .all(|keys| keys.contains(&"team".into()))
    );
    assert_eq!(
        fs::read_to_string(folder.join(KEY)).unwrap(),
        stack.read(KEY)
    );
    in_directory(&stack, "verify", &release, &folder).succeeds();
    let pulls = stack
        .sandbox
        .control(&format!("{}/pulls", stack.account), &release)
        .to_string();
    assert!(!pulls.contains(release["layers"][0].as_str().unwrap()));

    // A lost output directory, and then a new directory for the installer.
    stack.new_machine(None);
    stack.forget_calls();
    in_directory(&stack, "create-all", &release, &folder).succeeds();
    let second = install_dir(&stack, &release);
    in_directory(&stack, "verify", &release, &second)
        .fails(&[KEY, "beta-aws-credentials.yaml is missing"]);
    in_directory(&stack, "create-all", &release, &second).succeeds();
    assert_eq!(stack.writes(), [""; 0]);
    assert_eq!(
        fs::read(second.join(KEY)).unwrap(),
        fs::read(folder.join(KEY)).unwrap()
    );

    let surplus = second.join("manifests/storage-aws-credentials.yaml");
    fs::write(&surplus, "kind: Secret").unwrap();
    in_directory(&stack, "verify", &release, &second).fails(&["would hang"]);
    in_directory(&stack, "create-all", &release, &second).succeeds();
    assert!(!surplus.exists());
}

#[test]
fn a_directory_that_has_another_stacks_key_is_refused() {
    let stack = new_stack();
    let release = release(&stack, json!({}));
    let folder = install_dir(&stack, &release);
    in_directory(&stack, "create-all", &release, &folder).succeeds();
    let copy = folder.join("manifests/cluster-config.yaml");
    fs::write(
        &copy,
        fs::read_to_string(&copy)
            .unwrap()
            .replace(&stack.name, "other"),
    )
    .unwrap();
    stack.forget_calls();
    let with_a_key = stack.elsewhere(Some(&SECOND));
    in_directory(&with_a_key, "create-all", &release, &folder)
        .fails(&["is not the key that this stack publishes"]);
    in_directory(&stack.elsewhere(None), "create-all", &release, &folder)
        .fails(&["was prepared for the issuer"]);
    assert_eq!(stack.writes(), [""; 0]);
}

#[test]
fn the_mark_never_says_more_than_the_roles_have() {
    let stack = new_stack();
    let old = release(&stack, json!({"version": "4.20.2"}));
    let overlay = json!({"alpha.yaml": of_a_release("alpha", "ec2:RunInstances", json!({}))});
    let new = release(&stack, json!({"version": "4.21.0", "overlay": overlay}));
    from_image(&stack, "create-all", &old, &[]).succeeds();
    from_image(&stack, "plan", &new, &[])
        .succeeds()
        .says(&["from 4.20.2 to 4.21.0", "+ ec2:RunInstances"]);

    stack.deny(&["iam:PutRolePolicy"]);
    from_image(&stack, "create-all", &new, &[]).exits(1);
    assert_eq!(marked(&stack), "4.20.2");
    stack.deny(&[]);
    from_image(&stack, "create-all", &new, &[]).succeeds();
    assert_eq!(marked(&stack), "4.21.0");

    from_image(&stack, "create-all", &old, &[]).fails(&["4.21.0", "--allow-older-release"]);
    from_image(&stack, "create-all", &old, &["--allow-older-release"]).succeeds();
    stack.create(&[]).succeeds();
    assert_eq!(marked(&stack), "4.20.2");
    let mut changed = stack.clone();
    changed.write_requests(&[request("alpha", "ec2:DescribeTags")]);
    changed.create(&[]).succeeds();
    assert_eq!(
        (marked(&stack), &stack.state()["release"]),
        (Value::Null, &Value::Null)
    );
}

#[test]
fn a_pull_that_cannot_be_trusted_or_is_refused_writes_nothing() {
    let stack = new_stack();
    let damaged = release(&stack, json!({"damaged": true}));
    from_image(&stack, "create-all", &damaged, &[])
        .fails(&[damaged["layers"][1].as_str().unwrap()]);
    let sound = release(&stack, json!({}));
    stack.refuses(
        &["--release-image", image(&sound)],
        &["no pull secret has a login"],
    );
    let absent = format!(
        "--release-image={}/openshift/release:9",
        sound["host"].as_str().unwrap()
    );
    from_image(&stack, "create-all", &sound, &[&absent]).fails(&["has no such image"]);
    from_image(&stack, "create-all", &sound, &["--region=us-west-2"])
        .fails(&["us-west-2", stack.region]);
    assert_eq!(stack.writes(), [""; 0]);
}

#[test]
fn a_fleet_reads_its_image_once() {
    let mut stack = new_stack();
    let release = release(&stack, json!({}));
    let login = install_config(&stack, &release)["pullSecret"]
        .as_str()
        .unwrap()
        .to_string();
    stack
        .environment
        .insert("REGISTRY_AUTH_FILE".into(), stack.write_file(login));
    let folder = stack.new_folder();
    for name in ["one", "two"] {
        let name = format!("{}-{name}", stack.name);
        let file = json!({"name": name, "region": stack.region, "release-image": image(&release), "output-dir": name});
        fs::write(folder.join(format!("{name}.yaml")), file.to_string()).unwrap();
    }
    stack
        .run_bare(&["plan", "-f", folder.to_str().unwrap()])
        .succeeds()
        .says(&["every capability", "storage-aws"]);
    let pulls = stack
        .sandbox
        .control(&format!("{}/pulls", stack.account), &release);
    assert_eq!(pulls.as_array().unwrap().len(), 3);
}

#[test]
fn a_gate_in_a_directory_has_to_be_answered_once() {
    let mut stack = new_stack();
    let mut gated = request("beta", "s3:GetObject");
    gated["metadata"] = json!({"annotations": {"release.openshift.io/feature-gate": "NewThing"}});
    stack.write_requests(&[request("alpha", "ec2:DescribeInstances"), gated]);
    stack.refuses(&[], &["--feature-gate NewThing=false"]);
    stack.create(&["--feature-gate=NewThing=false"]).succeeds();
    assert_eq!(stack.ids("roles").len(), 1);
    stack.create(&["--feature-gate=NewThing=true"]).succeeds();
    stack.new_machine(Some(&FIRST));
    stack.create(&[]).succeeds();
    stack.assert_complete(false);
}

#[test]
#[ignore = "a long sweep, which .ci/run runs"]
fn a_killed_run_in_an_installers_directory_is_finished() {
    for write in 0.. {
        let stack = new_stack();
        let release = release(&stack, json!({}));
        let folder = install_dir(&stack, &release);
        let rule = json!({"effect": "freeze-after", "writes_only": true, "skip": write});
        if !stack.interrupts(&rule, command_in(&stack, "create-all", &release, &folder)) {
            return assert!(write > 3, "only {write} writes");
        }
        in_directory(&stack, "create-all", &release, &folder).succeeds();
        stack.assert_complete(false);
        in_directory(&stack, "verify", &release, &folder).succeeds();
        assert_eq!(marked(&stack), "4.20.2");
    }
}
