//! Files as people really save them give the same result as clean ones, or a message that names the
//! cause.

use std::fs;

use crate::support::*;

fn policy(resource: &str) -> Value {
    json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": resource}]})
}

fn add(stack: &Stack, file: &str) -> Outcome {
    stack.run(
        "workloads add",
        &["shop/cart", "--role-name=cart", "--policy-file", file],
    )
}

fn granted_statement(stack: &Stack) -> Value {
    let names = json!({"RoleName": "cart", "PolicyName": "cart"});
    stack.admin("iam:GetRolePolicy", names)["PolicyDocument"]["Statement"][0].take()
}

#[test]
fn a_vendors_policy_works_as_it_is_published() {
    let stack = Stack::created(&[]);
    let template = policy("arn:${AWS::Partition}:s3:::o-${AWS::Region}-${AWS::AccountId}/$LATEST");
    let printed =
        stack.write_file(json!({"PolicyVersion": {"Document": template, "VersionId": "v3"}}));
    add(&stack, &format!("file://{printed}")).succeeds();
    assert_eq!(
        granted_statement(&stack)["Resource"],
        format!("arn:aws:s3:::o-{}-{}/$LATEST", stack.region, stack.account)
    );

    let condition =
        "{StringEquals: {'aws:ResourceAccount': 004400550066}, Null: {'aws:SourceIp': false}}";
    let bare = format!(
        "Statement:\n- {{Effect: Allow, Action: 's3:*', Resource: '*', Condition: {condition}}}\n"
    );
    add(&stack, &stack.write_file(bare)).succeeds();
    let condition = granted_statement(&stack)["Condition"].take();
    assert!(
        condition["StringEquals"]["aws:ResourceAccount"] == "004400550066"
            && condition["Null"].is_object()
    );
}

#[test]
fn a_file_that_is_no_finished_policy_is_refused_for_its_cause() {
    let stack = Stack::new();
    for (content, cause) in [
        (
            policy("arn:aws:s3:::<your-bucket>/*").to_string(),
            "bucket's name",
        ),
        (
            policy("arn:aws:sqs:{{ region }}:123456789012:orders").to_string(),
            "region",
        ),
        (
            policy("arn:aws:sqs:*:$ACCOUNT_ID:orders").to_string(),
            "account",
        ),
        ("<!DOCTYPE html>\n<html></html>".into(), "web page"),
        (format!("// From the vendor\n{}", policy("*")), "comment"),
    ] {
        add(&stack, &stack.write_file(content)).fails(&[cause]);
    }
    assert_eq!(stack.calls().len(), 0);
}

#[test]
fn a_byte_that_is_no_text_is_refused_with_its_line() {
    let stack = Stack::new();
    fs::write(stack.requests.join("latin.yaml"), b"# one\n# caf\xe9\n").unwrap();
    stack.refuses(&[], &["latin.yaml", "line 2", "UTF-8"]);
}

#[test]
fn a_requests_text_cannot_redraw_a_plan() {
    let mut stack = Stack::new();
    let mut document = request("alpha", "s3:GetObject");
    document["spec"]["providerSpec"]["statementEntries"][0]["resource"] =
        json!("arn:aws:s3:::x/\ry");
    stack.write_requests(&[document]);
    let plan = stack.run("plan", &[]).succeeds().stdout;
    assert!(!plan.contains('\r') && plan.contains("x/\\r"), "{plan}");
}

#[test]
fn input_past_a_limit_is_refused_with_that_limit() {
    let mut stack = Stack::new();
    let tags: serde_json::Map<_, _> = (0..5000)
        .map(|index| (format!("t{index}"), json!("x")))
        .collect();
    let file = stack.stack_file(json!({"tag": tags}));
    stack.refuses(&["-f", &file], &["limit of 1100"]);
    let mut document = request("alpha", "s3:GetObject");
    document["spec"]["serviceAccountNames"] = (0..5000).map(|index| format!("s{index}")).collect();
    stack.write_requests(&[document]);
    stack.refuses(&[], &["limit of 500"]);
}

#[test]
fn a_subdirectory_of_stack_files_is_named() {
    let stack = Stack::new();
    let file = std::path::PathBuf::from(stack.stack_file(json!({})));
    let directory = file.parent().unwrap();
    fs::rename(&file, directory.join("one.yaml")).unwrap();
    fs::create_dir(directory.join("europe")).unwrap();
    fs::write(directory.join("europe/two.yaml"), "name: two").unwrap();
    stack
        .run_bare(&["plan", "-f", directory.to_str().unwrap()])
        .succeeds()
        .says(&["europe"]);
}

#[test]
fn an_unusable_kubeconfig_gets_its_cause() {
    let mut stack = Stack::created(&[]);
    let config = json!({
        "clusters": [{"name": "c", "cluster": {"server": "127.0.0.1:9"}}],
        "users": [{"name": "u", "user": {"token": "t"}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}], "current-context": "c"
    });
    stack.environment.insert(
        "KUBECONFIG".into(),
        format!("missing:{}", stack.write_file(config)),
    );
    stack
        .run("apply secrets", &[])
        .fails(&["https://127.0.0.1:9"]);
    // Inside a pod, its own cluster must not stand in.
    stack.environment.extend(
        [
            ("KUBECONFIG", "missing"),
            ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
            ("KUBERNETES_SERVICE_PORT", "9"),
        ]
        .map(|(name, value)| (name.into(), value.into())),
    );
    stack
        .run("apply secrets", &[])
        .fails(&["missing", "no such file"]);
}
