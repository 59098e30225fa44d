//! For a pull request or a job summary. Other people's text is kept in code spans: forges make
//! links of addresses and `@names` even where each sign is escaped.

use credstrap_core::model::{one_line, time};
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

/// Plain words and numbers stay as they are.
fn prose(text: &str) -> String {
    let spell = |word: &str| {
        let (opening, rest) = word.split_at(usize::from(word.starts_with('(')));
        let (core, closing) = rest.split_at(rest.trim_end_matches([',', ';', ':', '.', ')']).len());
        let is_plain = core.chars().all(|it| it.is_alphabetic() || it == '\'')
            || core.chars().all(|it| it.is_ascii_digit());
        if is_plain {
            word.into()
        } else {
            format!("{opening}{}{closing}", code(core))
        }
    };
    let words = text.split_whitespace().map(|word| spell(&one_line(word)));
    Vec::from_iter(words).join(" ")
}

/// Its fence is longer than any row of backticks inside.
fn code(text: &str) -> String {
    let longest = text
        .split(|it| it != '`')
        .map(str::len)
        .max()
        .unwrap_or_default();
    let fence = "`".repeat(longest + 1);
    let padding = if longest > 0 { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", one_line(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_words_are_left_outside_code() {
        let cases = [
            (
                "it has 2 keys (or more), and that's all.",
                "it has 2 keys (or more), and that's all.",
            ),
            (
                "it trusts www.example.com, and @team",
                "it trusts `www.example.com`, and `@team`",
            ),
            (
                "[a](b) <img> **x** :smile:",
                "`[a](b`) `<img>` `**x**` `:smile`:",
            ),
            ("`a` b``\n# c", "`` `a` `` ``` b`` ``` `#` c"),
        ];
        for (text, expected) in cases {
            assert_eq!(prose(text), expected);
        }
    }
}
