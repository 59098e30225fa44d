//! For a pull request or a job summary.

use crate::ui::markdown::{code, prose};
use credstrap_core::model::time;
use credstrap_core::report::evidence::{Coverage, Evidence};
use credstrap_core::report::finding::{Finding, Severity};

pub fn report(evidence: &Evidence, findings: &[Finding]) -> String {
    let mut blocks = vec![
        "# Audit of OIDC issuers and their roles".into(),
        format!("**{}**", super::totals(evidence, findings)),
        format!(
            "Made by credstrap {} at {}.",
            evidence.version,
            time::rfc3339(evidence.time)
        ),
        "## Coverage".into(),
        table(&evidence.coverage),
    ];
    if !evidence.unchecked.is_empty() {
        blocks.push("These were not checked:".into());
        blocks.push(
            Vec::from_iter(
                evidence
                    .unchecked
                    .iter()
                    .map(|gap| format!("- {}", prose(gap))),
            )
            .join("\n"),
        );
    }
    for severity in Severity::WORST_FIRST {
        let open = findings
            .iter()
            .filter(|it| it.severity == severity && it.accepted.is_none());
        blocks.extend(section(&format!("Findings of {severity} severity"), open));
    }
    blocks.extend(section(
        "Accepted risks",
        findings.iter().filter(|it| it.accepted.is_some()),
    ));
    blocks.join("\n\n")
}

fn table(coverage: &[Coverage]) -> String {
    let row = |it: &Coverage| {
        format!(
            "\n| {} | {} | {} | {} |",
            it.account, it.stacks, it.providers, it.roles
        )
    };
    let rows: String = coverage.iter().map(row).collect();
    format!("| Account | Stacks | Identity providers | Roles |\n|---|--:|--:|--:|{rows}")
}

/// Nothing, if it has no finding.
fn section<'a>(title: &str, findings: impl Iterator<Item = &'a Finding>) -> Vec<String> {
    let mut blocks: Vec<_> = findings.map(entry).collect();
    if !blocks.is_empty() {
        blocks.insert(0, format!("## {title}"));
    }
    blocks
}

fn entry(finding: &Finding) -> String {
    let stack = finding
        .stack
        .as_ref()
        .map(|name| format!(" in {}", code(name)))
        .unwrap_or_default();
    let mut facts = vec![
        format!("- Account: {}", finding.account),
        format!("- Resource: {}", code(&finding.resource)),
        format!("- Detail: {}", prose(&finding.detail)),
    ];
    if let Some(acceptance) = &finding.accepted {
        facts.push(format!("- Severity: {}", finding.severity));
        facts.push(format!("- Accepted {}", code(&acceptance.to_string())));
    }
    format!(
        "### {}{stack}\n\n{}\n\n```sh\n{}\n```",
        finding.id,
        facts.join("\n"),
        finding.remedy.text()
    )
}
