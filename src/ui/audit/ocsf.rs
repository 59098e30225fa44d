//! For a security team's tools: Detection Findings of the Open Cybersecurity Schema Framework.

use serde_json::{Value, json};

use credstrap_core::report::evidence::Evidence;
use credstrap_core::report::finding::{Finding, Severity};

const SCHEMA_VERSION: &str = "1.5.0";

pub fn report(evidence: &Evidence, findings: &[Finding]) -> String {
    format!(
        "{:#}",
        Value::from_iter(findings.iter().map(|finding| event(evidence, finding)))
    )
}

fn event(evidence: &Evidence, finding: &Finding) -> Value {
    let (severity_id, severity) = match finding.severity {
        Severity::Low => (2, "Low"),
        Severity::Medium => (3, "Medium"),
        Severity::High => (4, "High"),
        Severity::Critical => (5, "Critical"),
    };
    let (status_id, status) = if finding.accepted.is_some() {
        (3, "Suppressed")
    } else {
        (1, "New")
    };
    let mut event = json!({
        "category_uid": 2, "category_name": "Findings",
        "class_uid": 2004, "class_name": "Detection Finding",
        "activity_id": 1, "activity_name": "Create",
        "type_uid": 200_401, "type_name": "Detection Finding: Create",
        "severity_id": severity_id, "severity": severity,
        "status_id": status_id, "status": status,
        "time": evidence.time * 1000,
        "message": finding.detail,
        "metadata": {
            "version": SCHEMA_VERSION,
            "profiles": ["cloud"],
            "event_code": finding.id,
            "product": {"name": "credstrap", "vendor_name": "credstrap", "version": evidence.version},
        },
        "cloud": {
            "provider": "AWS",
            "account": {"uid": finding.account, "name": finding.account, "type_id": 10, "type": "AWS Account"},
        },
        "finding_info": {"uid": finding.uid(), "title": finding.id, "desc": finding.detail, "types": [finding.id]},
        "resources": [{"uid": finding.resource}],
        "remediation": {"desc": finding.remedy},
    });
    if let Some(stack) = &finding.stack {
        event["resources"][0]["group"] = json!({"name": stack});
    }
    if let Some(acceptance) = &finding.accepted {
        event["status_detail"] = json!(format!("accepted {acceptance}"));
        event["unmapped"] = json!({"accepted": acceptance});
    }
    event
}
