//! Reads `audit --accept`.

use std::path::Path;

use crate::system::files;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::source::{Field, Source};
use credstrap_core::report::accepted::{Acceptance, AcceptedRisk};
use credstrap_core::report::finding::Concern;

const ENTRY_LIMIT: usize = 1000;

/// Fails with all the problems of the file.
pub fn read(path: &Path) -> Result<Vec<AcceptedRisk>> {
    let text = files::read_text(path)?;
    let mut source = Source::new(path, &text);
    let mut risks = Vec::new();
    let documents = source.documents();
    if documents
        .iter()
        .map(|list| list.items().len())
        .sum::<usize>()
        > ENTRY_LIMIT
    {
        return Err(Error::input(format!(
            "{}: more than the limit of {ENTRY_LIMIT} entries",
            path.display()
        )));
    }
    for list in &documents {
        risks.extend(source.each(&Field::root(list), entry).into_iter().flatten());
    }
    Error::all(source.problems).map(|()| risks)
}

fn entry(source: &mut Source<'_>, field: &Field<'_>) -> Option<AcceptedRisk> {
    // A misspelt key would make the entry match more than was meant, and so would an empty one.
    source.only_keys(
        field,
        &[
            "id",
            "stack",
            "account",
            "resource",
            "principal",
            "reason",
            "until",
        ],
    )?;
    if let Some((_, empty)) = field
        .entries()
        .iter()
        .find(|(_, value)| value.node.items().is_empty())
    {
        return source.reject(empty, "has no value");
    }
    let id = required(
        source,
        &field.get("id"),
        "the finding's ID, such as public-bucket",
    );
    let until = required(
        source,
        &field.get("until"),
        "the last day, such as 2027-03-31",
    );
    let reason = source.text(&field.get("reason"), "a reason", |text| {
        !text.trim().is_empty()
    });
    let stack = source.optional(&field.get("stack"));
    let account = source.optional(&field.get("account"));
    let resource = match field.get("resource") {
        left_out if left_out.node.is_null() => None,
        given => Some(source.text(&given, "a finding's resource", |text| !text.is_empty())?),
    };
    let principals = source.each(&field.get("principal"), |source, item| {
        source.text(item, "a principal as the finding spells it", |text| {
            !text.is_empty()
        })
    });
    let risk = AcceptedRisk {
        principals: principals?,
        id: id?,
        stack: stack?,
        account: account?,
        resource,
        acceptance: Acceptance {
            reason: reason?.trim().into(),
            until: until?,
        },
        origin: source.place(field),
    };
    if risk.id != Concern::ForeignTrust && !risk.principals.is_empty() {
        return source.reject(&field.get("principal"), "only foreign-trust has principals");
    }
    let names_one_thing = risk.stack.is_some()
        || risk
            .resource
            .as_ref()
            .is_some_and(|it| it.starts_with("arn:"));
    if risk.id == Concern::Unreadable && !names_one_thing {
        let reason = "unreadable cannot be accepted for a whole account, since it could hide any other finding; \
            name a stack, or a resource by its ARN";
        return source.reject(field, reason);
    }
    Some(risk)
}

fn required<T: std::str::FromStr<Err = String>>(
    source: &mut Source<'_>,
    field: &Field<'_>,
    expected: &str,
) -> Option<T> {
    source
        .optional(field)?
        .or_else(|| source.reject(field, format!("missing; expected {expected}")))
}
