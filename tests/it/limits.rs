//! Limits stay on, and nothing is passed as fine that was not seen.

use std::fs;

use crate::support::*;

fn boundary(stack: &Stack, role: &str) -> Value {
    let role = stack.admin("iam:GetRole", json!({"RoleName": role}));
    role["Role"]["PermissionsBoundary"]["PermissionsBoundaryArn"].clone()
}

fn add_workload(stack: &Stack, account: &str, flags: &[&str]) -> String {
    let policy = stack.write_file(allow(&["sqs:*"]));
    let flags = [&[account, "-q", "--policy-file", &policy], flags].concat();
    stack
        .run("workloads add", &flags)
        .succeeds()
        .stdout
        .trim()
        .into()
}

/// The first stack owns the role `shared`, and the second has joined it.
fn blue_and_green(
    blue_flags: &[&str],
    green_flags: &[&str],
    blue: Stack,
) -> (Stack, Stack, String) {
    let green = blue.sibling(&format!("{}g", &blue.name[..1]));
    blue.create(blue_flags).succeeds();
    green.create(green_flags).succeeds();
    let arn = add_workload(&blue, "shop/cart", &["--role-name=shared"]);
    green
        .run("workloads add", &["shop/cart", "--join-role", &arn])
        .succeeds();
    (blue, green, arn)
}

#[test]
fn one_role_with_another_boundary_keeps_it_and_costs_the_others_nothing() {
    let mut stack = Stack::new();
    let [limit, tight] = ["limit", "tight"].map(|name| stack.make_policy(name));
    stack
        .create(&["--permissions-boundary-arn", &limit])
        .succeeds();
    stack.on_role(
        "beta",
        "PutRolePermissionsBoundary",
        json!({"PermissionsBoundary": tight}),
    );

    stack.create(&[]).succeeds().says(&["keeps its boundary"]);
    stack.new_machine(Some(&FIRST));
    stack
        .run("describe", &[])
        .fails(&[&stack.role("beta"), &tight]);
    add_workload(&stack, "shop/cart", &["--role-name=cart"]);
    assert_eq!(
        [&stack.role("alpha"), &stack.role("beta"), "cart"].map(|role| boundary(&stack, role)),
        [limit.as_str(), &tight, &limit]
    );
}

#[test]
fn an_inherited_role_keeps_its_boundary_and_says_nothing_of_new_roles() {
    let stack = Stack::new();
    let [blues, greens] = ["blues", "greens"].map(|name| stack.make_policy(name));
    let (blue, mut green, arn) = blue_and_green(
        &["--permissions-boundary-arn", &blues],
        &["--permissions-boundary-arn", &greens, "--iam-path=/green/"],
        stack,
    );
    blue.run("delete", &[]).succeeds();

    green.new_machine(Some(&FIRST));
    assert!(add_workload(&green, "shop/till", &["--role-name=till"]).ends_with("/green/till"));
    assert_eq!(boundary(&green, "till"), greens);
    let file = green.stack_file(json!({"workloads": {"shop/cart": {"join-role": arn}}}));
    green.create(&["-f", &file]).succeeds();
    assert_eq!(boundary(&green, "shared"), blues);
}

#[test]
fn cleanup_takes_two_stacks_that_share_a_role() {
    let (blue, ..) = blue_and_green(&[], &[], Stack::new());
    blue.configure(json!({"days_pass": 30}));
    let flags = [
        "cleanup",
        "--name-prefix=t",
        "--unused-for=7d",
        "--yes",
        "--region",
        blue.region,
    ];
    blue.run_bare(&flags).succeeds();
    blue.assert_gone();
}

#[test]
fn a_trust_policy_is_read_again_before_it_is_sent_again() {
    let (blue, green, _) = blue_and_green(&[], &[], Stack::new());
    blue.configure(json!({"calls": [], "rules": [{"effect": "throttle",
        "action": "iam:UpdateAssumeRolePolicy", "times": 2}]}));
    green.run("workloads remove", &["shop/cart"]).succeeds();
    let actions = each(&json!(blue.calls()), "action");
    let [read, write] = ["iam:GetRole", "iam:UpdateAssumeRolePolicy"];
    assert!(
        actions.ends_with(&[read, write, read, write, read, write].map(String::from)),
        "{actions:?}"
    );
}

#[test]
fn another_account_is_remembered_without_the_provider() {
    for is_in_a_shared_bucket in [false, true] {
        let Estate {
            mut stack,
            network,
            way_in,
            ..
        } = Estate::new();
        let host = is_in_a_shared_bucket.then(|| {
            format!(
                "--existing-bucket={}/prod",
                stack.make_shared_bucket(true).0
            )
        });
        let host = Vec::from_iter(host.as_deref());
        stack.create(&host).succeeds();
        add_workload(&stack, "dns/updater", &["--in-account", &way_in]);
        stack.admin(
            "iam:DeleteOpenIDConnectProvider",
            json!({"OpenIDConnectProviderArn": stack.provider()}),
        );

        stack.new_machine(Some(&FIRST));
        stack.create(&host).succeeds();
        stack.run("delete", &[]).succeeds();
        assert_eq!(network.ids("providers"), [""; 0]);
    }
}

#[test]
fn pruning_takes_a_confirmation_where_iam_records_no_use() {
    let mut stack = Stack::new();
    stack.region = "mx-central-1";
    stack.create(&[]).succeeds();
    stack.write_requests(&[request("alpha", "ec2:DescribeInstances")]);
    stack.refuses(&["--prune"], &[&stack.role("beta"), "--yes"]);
    stack.create(&["--prune", "--yes"]).succeeds();
    assert_eq!(stack.ids("roles"), [stack.role("alpha")]);
}

#[test]
fn a_check_of_a_folder_fails_while_a_stack_file_below_it_is_unread() {
    let stack = Stack::created(&[PRIVATE]);
    let folder = tempfile::tempdir().unwrap();
    let below = folder.path().join("eu/prod");
    fs::create_dir_all(&below).unwrap();
    fs::copy(
        stack.stack_file(json!({"create-private-s3-bucket": true})),
        folder.path().join("a.yaml"),
    )
    .unwrap();
    fs::copy(stack.requests.join("all.yaml"), below.join("requests.yaml")).unwrap();

    let checks = [&["plan", "--check"][..], &["verify"], &["audit"]];
    let run = |check: &[&str]| {
        stack.run_bare(&[check, &["-f", folder.path().to_str().unwrap()]].concat())
    };
    checks.iter().for_each(|check| drop(run(check).succeeds()));
    fs::write(below.join("b.yaml"), "name: other\n").unwrap();
    checks
        .iter()
        .for_each(|check| drop(run(check).fails(&["eu/prod/b.yaml"])));
}

#[test]
fn no_error_shows_a_credential() {
    let stack = Stack::new();
    let plugin = |script| {
        json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1",
        "command": "sh", "args": ["-c", script]}})
    };
    let cases = [
        (
            json!({"server": "https://127.0.0.1:9"}),
            plugin("echo hunter2"),
        ),
        (
            json!({"server": "https://127.0.0.1:9"}),
            plugin("echo hunter2; exit 1"),
        ),
        (
            json!({"server": "https://admin:hunter2@127.0.0.1:9"}),
            json!({"token": "t"}),
        ),
        (
            json!({"server": "admin:hunter2@127.0.0.1:9"}),
            json!({"token": "t"}),
        ),
        (
            json!({"server": "https://127.0.0.1:9", "proxy-url": "ftp://admin:hunter2@127.0.0.1:9"}),
            json!({"token": "t"}),
        ),
    ];
    for (cluster, user) in cases {
        let kubeconfig = stack.write_file(json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user}],
        }));
        let log = stack
            .run_bare(&["diagnose", "--kubeconfig", &kubeconfig])
            .exits(1)
            .stderr;
        assert!(!log.contains("hunter2"), "{log}");
    }

    // `Outcome` fails on a token or a private key in any output.
    stack
        .run(
            "verify",
            &["--token-file", &FIRST.token("https://id.example", "a:b")],
        )
        .fails(&["--token-file"]);
    stack
        .create(&[&format!("--public-key-file={}", FIRST.private_pem())])
        .fails(&["in place of its path"]);
    stack
        .run_bare(&["diagnose", "--kubeconfig", "/dev/zero"])
        .fails(&["4 MiB"]);
}
