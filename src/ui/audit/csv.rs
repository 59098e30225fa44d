//! For a spreadsheet: a row for each finding.

use credstrap_core::model::one_line;
use credstrap_core::report::finding::Finding;

const HEADER: [&str; 8] = [
    "id", "severity", "account", "stack", "resource", "detail", "remedy", "accepted",
];

pub fn report(findings: &[Finding]) -> String {
    let mut bytes = Vec::new();
    let mut writer = csv::Writer::from_writer(&mut bytes);
    for cells in [HEADER.map(String::from)]
        .into_iter()
        .chain(findings.iter().map(row))
    {
        // Rows of one length, into memory, cannot fail.
        let _ = writer.write_record(cells.map(as_text));
    }
    drop(writer);
    String::from_utf8_lossy(&bytes).into()
}

fn row(finding: &Finding) -> [String; HEADER.len()] {
    [
        finding.id.to_string(),
        finding.severity.to_string(),
        finding.account.clone(),
        finding
            .stack
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default(),
        finding.resource.clone(),
        finding.detail.clone(),
        finding.remedy.text(),
        finding
            .accepted
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default(),
    ]
}

/// An apostrophe keeps a spreadsheet from taking the cell for a formula.
fn as_text(cell: String) -> String {
    let cell = one_line(cell);
    if cell.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{cell}")
    } else {
        cell
    }
}
