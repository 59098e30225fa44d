//! For a terminal or a log: the findings by stack.

use console::style;

use credstrap_core::model::one_line;
use credstrap_core::report::evidence::Evidence;
use credstrap_core::report::finding::{Finding, Severity};

const INDENT: &str = "           ";

pub fn report(evidence: &Evidence, findings: &[Finding]) -> String {
    let mut lines = Vec::new();
    for group in
        findings.chunk_by(|one, next| (&one.account, &one.stack) == (&next.account, &next.stack))
    {
        let stack = group[0]
            .stack
            .as_ref()
            .map_or("No stack".into(), |name| format!("Stack {name}"));
        lines.push(
            style(format!("{stack}, in the account {}", group[0].account))
                .bold()
                .to_string(),
        );
        lines.extend(group.iter().flat_map(lines_of));
        lines.push(String::new());
    }
    lines.extend(evidence.coverage.iter().map(ToString::to_string));
    lines.push(super::totals(evidence, findings));
    lines.join("\n")
}

fn lines_of(finding: &Finding) -> Vec<String> {
    let word = style(format!("{:<8}", finding.severity.to_string()));
    let word = match finding.severity {
        _ if finding.accepted.is_some() => word.dim(),
        Severity::Critical | Severity::High => word.red(),
        Severity::Medium => word.yellow(),
        Severity::Low => word.dim(),
    };
    let mut lines = vec![
        format!("  {word} {}: {}", finding.id, one_line(&finding.resource)),
        format!("{INDENT}{}", one_line(&finding.detail)),
        format!("{INDENT}{}", style(finding.remedy.text()).cyan()),
    ];
    lines.extend(
        finding
            .accepted
            .iter()
            .map(|it| format!("{INDENT}accepted {}", one_line(it))),
    );
    lines
}
