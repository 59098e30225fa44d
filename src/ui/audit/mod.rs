//! An audit's report, in each of its forms.

mod csv;
mod markdown;
mod ocsf;
mod text;

use credstrap_core::model::join;
use credstrap_core::report::evidence::{Coverage, Evidence, Format};
use credstrap_core::report::finding::{Finding, Severity};

/// `--json` prints the whole outcome in its place.
pub fn report(evidence: &Evidence, findings: &[Finding]) -> String {
    match evidence.format {
        Format::Text | Format::Json => text::report(evidence, findings),
        Format::Markdown => markdown::report(evidence, findings),
        Format::Csv => csv::report(findings),
        Format::Ocsf => ocsf::report(evidence, findings),
    }
}

/// For stderr, where the form has no place for it.
pub fn coverage_beside(evidence: &Evidence) -> &[Coverage] {
    match evidence.format {
        Format::Csv | Format::Ocsf => &evidence.coverage,
        Format::Text | Format::Json | Format::Markdown => &[],
    }
}

fn totals(evidence: &Evidence, findings: &[Finding]) -> String {
    let count = |severity| {
        findings
            .iter()
            .filter(|it| it.severity == severity && it.accepted.is_none())
            .count()
    };
    let open =
        join(Severity::WORST_FIRST.map(|severity| format!("{} {severity}", count(severity))));
    match findings
        .iter()
        .filter(|finding| finding.accepted.is_some())
        .count()
    {
        _ if findings.is_empty() && evidence.unchecked.is_empty() => "No findings.".into(),
        _ if findings.is_empty() => {
            "Nothing was found, but not everything could be checked.".into()
        }
        0 => format!("Findings: {open}."),
        accepted => format!("Findings: {open}, and {accepted} accepted."),
    }
}
