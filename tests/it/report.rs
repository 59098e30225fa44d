//! `--report` and `-v`: what can be sent to the maintainers, and what stays with the user.

use std::fs;

use crate::support::*;

fn read(path: &str) -> Value {
    serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

#[test]
fn a_report_has_every_call_and_names_nobody() {
    let stack = Stack::new();
    let path = stack.write_file("");
    let text = "403 AccessDenied User: arn:aws:iam::1:user/installer is not authorized to perform: \
        iam:PutRolePolicy with an explicit deny in a service control policy";
    stack.configure(json!({"rules": [{"effect": text, "action": "iam:PutRolePolicy"}]}));
    stack
        .create(&[
            PRIVATE,
            "--tag=owner=someone@example.org",
            "--report",
            &path,
        ])
        .fails(&["SCP"]);

    let report = read(&path);
    let distribution = stack.ids("distributions").remove(0);
    let folder = stack.out.parent().unwrap().to_str().unwrap();
    for private in [
        &stack.account,
        &distribution,
        "cloudfront.net",
        "someone",
        "installer",
        "alpha",
        folder,
    ] {
        assert!(
            !report.to_string().contains(private),
            "{private}: {report:#}"
        );
    }
    assert_eq!(report["command"], "create-all");
    assert!(
        report["flags"]
            .as_array()
            .unwrap()
            .contains(&json!("--tag"))
    );
    assert_eq!(
        (&report["exit_code"], &report["errors"][0]["kind"]),
        (&json!(1), &json!("denied"))
    );
    let calls = report["calls"].as_array().unwrap();
    let of_action =
        |action: &'static str| calls.iter().filter(move |call| call["action"] == action);
    let denied = of_action("iam:PutRolePolicy").next().unwrap();
    assert_eq!(denied["denial"], "service-control-policy");
    assert!(of_action("iam:CreateRole").any(|call| call["subject"] == denied["subject"]));
    let seen = each(&json!(stack.calls()), "request_id");
    for call in calls
        .iter()
        .filter(|call| call["status"].is_u64() && call["action"] != "GET")
    {
        assert!(seen.iter().any(|id| call["request_id"] == *id), "{call}");
    }
}

#[test]
fn a_report_is_written_when_the_run_is_cut_off() {
    let stack = Stack::new();
    let path = stack.write_file("");
    stack.configure(json!({"rules": [{"effect": "freeze-before", "action": "s3:CreateBucket"}]}));
    stack
        .signalled("create-all", &["--report", &path])
        .exits(130);
    let report = read(&path);
    assert_eq!(report["errors"][0]["kind"], "interrupted");
    let last = report["calls"].as_array().unwrap().last().unwrap();
    assert_eq!(
        (&last["action"], &last["result"]),
        (&json!("s3:CreateBucket"), &json!("cut off"))
    );
}

#[test]
fn a_report_replaces_only_a_report() {
    let stack = Stack::new();
    let precious = stack.write_file("name: prod\n");
    stack.refuses(&["--report", &precious], &["is no report"]);
    assert_eq!(fs::read_to_string(precious).unwrap(), "name: prod\n");

    let path = stack.write_file("");
    stack.run("list", &["--report", &path]).succeeds();
    stack.run("plan", &["--report", &path]).succeeds();
    assert_eq!(read(&path)["command"], "plan");
}

#[test]
fn the_log_has_times_and_request_ids() {
    let stack = Stack::new();
    let log = stack.run("plan", &["-v"]).succeeds().stderr;
    let id = each(&json!(stack.calls()), "request_id").remove(0);
    let line = log.lines().find(|line| line.contains(&id)).unwrap();
    humantime::parse_rfc3339(line.split(' ').next().unwrap()).unwrap();
    assert!(
        line.contains(" ms, request ") && log.contains(env!("CARGO_PKG_VERSION")),
        "{log}"
    );
}
