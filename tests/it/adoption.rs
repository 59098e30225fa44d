//! Clusters that exist already, and many of them at once.

use std::fs;

use crate::support::*;

const IMPORT: [&str; 2] = ["--format=terraform", "--import"];

#[test]
fn an_import_takes_the_published_keys_and_refuses_what_it_would_drop() {
    let mut stack = Stack::created(&[PRIVATE]);
    let published = stack.published_kids().remove(0);
    stack.new_machine(None);
    stack
        .run("export", &["--format=terraform"])
        .fails(&["pass --import"]);
    stack.new_machine(Some(&SECOND));
    stack.forget_calls();
    let module = stack.run("export", &IMPORT).succeeds().stdout;
    assert!(module.contains(&published) && module.matches("\"kid\"").count() == 1);
    assert_eq!(
        module.matches("\nimport {").count(),
        module.matches("\nresource \"").count()
    );
    assert_eq!(stack.writes(), [""; 0]);

    stack.edit_own_policy("alpha", &["ec2:DescribeInstances", "sqs:SendMessage"]);
    stack
        .run("export", &IMPORT)
        .fails(&["sqs:SendMessage", &stack.role("alpha")]);
    let as_it_is = ["export", IMPORT[0], IMPORT[1], "--name", &stack.name];
    stack
        .run_bare(&as_it_is)
        .succeeds()
        .says(&["sqs:SendMessage"]);
    stack.s3("DeleteBucketPolicy", json!({}));
    stack
        .run_bare(&as_it_is)
        .fails(&["bucket policy", "create-all --keep-keys"]);
}

#[test]
fn a_stack_of_workloads_on_someone_elses_issuer_needs_no_state() {
    let stack = Stack::new();
    let issuer = "https://oidc.eks.example/id/1";
    let input = json!({"Url": issuer, "ClientIDList": ["sts.amazonaws.com"],
        "ThumbprintList": ["A".repeat(40)]});
    let provider =
        stack.admin("iam:CreateOpenIDConnectProvider", input)["OpenIDConnectProviderArn"].clone();
    let keys = Stack::created(&[]);
    let discovery = keys
        .fetch(&format!(
            "{}/.well-known/openid-configuration",
            keys.issuer()
        ))
        .to_string();
    let discovery: Value = discovery.replace(&keys.issuer(), issuer).parse().unwrap();
    stack.configure(json!({"sites": {
        format!("{issuer}/.well-known/openid-configuration"): discovery,
        format!("{issuer}/keys.json"): keys.fetch(&format!("{}/keys.json", keys.issuer())),
    }}));
    let policy = format!("--policy-file={}", stack.write_file(allow(&["route53:*"])));
    stack
        .run("workloads add dns/first", &[&policy])
        .fails(&["--identity-provider-arn"]);
    stack
        .run(
            "workloads add dns/first",
            &[
                &policy,
                "--identity-provider-arn",
                provider.as_str().unwrap(),
            ],
        )
        .succeeds();
    stack.run("workloads add dns/second", &[&policy]).succeeds();
    let named = |words: &[&str]| {
        stack
            .run_bare(&[words, &["--name", &stack.name]].concat())
            .succeeds()
    };
    named(&["verify"]).says(&["accepts the audiences sts.amazonaws.com"]);
    let file = stack.write_file(named(&["describe"]).stdout);
    stack
        .run_bare(&["plan", "--check", "--aws-only", "-f", &file])
        .succeeds();
    assert_eq!(
        named(&["export", "--format=manifests"])
            .stdout
            .matches("kind: ServiceAccount")
            .count(),
        2
    );
    stack.run("workloads remove dns/second", &[]).succeeds();
    stack.run("delete", &[]).succeeds();
    assert_eq!(stack.counts(), [0, 0, 0, 1, 0]);
}

#[test]
fn a_fleets_plan_has_each_change_once_and_gains_first() {
    let stack = Stack::new();
    let folder = stack.new_folder();
    for name in ["one", "two"].map(|suffix| format!("{}-{suffix}", stack.name)) {
        let mut member = stack.clone();
        member.new_machine(Some(&FIRST));
        member.name.clone_from(&name);
        fs::copy(
            member.stack_file(json!({})),
            folder.join(format!("{name}.yaml")),
        )
        .unwrap();
    }
    let on_all =
        |words: &[&str]| stack.run_bare(&[words, &["-f", folder.to_str().unwrap()]].concat());
    on_all(&["create-all"]).succeeds();
    on_all(&["plan", "--format=markdown"])
        .succeeds()
        .says(&["**No change.**"]);
    let requests = [
        request("alpha", "ec2:StopInstances"),
        request("beta", "s3:GetObject"),
    ];
    fs::write(stack.requests.join("all.yaml"), json!(requests).to_string()).unwrap();

    let comment = on_all(&["plan", "--format=markdown", "--tag=by=@someone"])
        .succeeds()
        .stdout;
    let place = |text| comment.find(text).unwrap_or_else(|| panic!("{comment}"));
    assert!(place("`+ ec2:StopInstances on *`") < place("`- ec2:DescribeInstances on *`"));
    assert!(place("`- ec2:Describe") < place("`+ tag by=@someone`"));
    assert_eq!(comment.matches("ec2:StopInstances").count(), 1);
    assert!(
        comment.contains(&format!("In `{0}-one`, `{0}-two`:", stack.name))
            && !comment.contains("credstrap/")
    );
    let text = on_all(&["plan"]).succeeds().stdout;
    assert!(
        !text.contains("beta") && !text.contains("credstrap/"),
        "{text}"
    );
    on_all(&["verify", "--kubeconfig"])
        .exits(2)
        .says(&["kube-context"]);
}

#[test]
fn manifests_are_those_of_the_output_directory_and_need_their_roles() {
    let mut stack = Stack::created(&["--iam-path=/p/"]);
    let written =
        ["alpha", "beta"].map(|it| stack.read(&format!("manifests/{it}-aws-credentials.yaml")));
    stack.new_machine(None);
    let stream = stack
        .run("export", &["--format=manifests"])
        .succeeds()
        .stdout;
    assert_eq!(
        stream,
        written
            .map(|text| format!("---\n{}\n", text.trim_end()))
            .concat()
    );
    stack.write_requests(&[request("gamma", "s3:GetObject")]);
    stack
        .run("export", &["--format=manifests"])
        .fails(&["create-all"]);
}
