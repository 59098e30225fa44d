//! Reads `--extra-permissions`.

use std::path::Path;

use crate::system::files;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::names::PolicyArn;
use credstrap_core::model::policy::entry as statement;
use credstrap_core::model::source::{Field, Source};
use credstrap_core::model::spec::extra::{Extra, Extras};

pub fn read(path: &Path) -> Result<Extras> {
    let text = files::read_text(path)?;
    let mut source = Source::new(path, &text);
    let mut extras = Extras::new();
    for document in source.documents() {
        extras_in(&mut source, &Field::root(&document), &mut extras);
    }
    if extras.is_empty() && source.problems.is_empty() {
        return Err(
            Error::input(format!("{}: names no request", path.display()))
                .hint("to remove all extra permissions, pass --unset extra-permissions"),
        );
    }
    Error::all(source.problems).map(|()| extras)
}

/// Adds the entries of one mapping.
pub fn extras_in(source: &mut Source<'_>, mapping: &Field<'_>, extras: &mut Extras) {
    if !mapping.node.is_map() {
        source.reject::<()>(
            mapping,
            "expected a mapping from namespace/secret to permissions",
        );
    }
    for (pattern, field) in mapping.entries() {
        source.filled(&field, pattern);
        if let Some(extra) = entry(source, &field)
            && extras.insert(pattern.into(), extra).is_some()
        {
            source.reject::<()>(&field, "appears twice");
        }
    }
}

fn entry(source: &mut Source<'_>, field: &Field<'_>) -> Option<Extra> {
    let known_keys = source.only_keys(field, &["statementEntries", "managedPolicyArns"]);
    let statements = statement::read_all(source, &field.get("statementEntries"));
    let arns = source.each(&field.get("managedPolicyArns"), |source, item| {
        source
            .text(item, "a managed policy's ARN", |text| {
                text.parse::<PolicyArn>().is_ok()
            })?
            .parse()
            .ok()
    });
    known_keys?;
    Some(Extra {
        statement_entries: statements?,
        managed_policy_arns: arns?.into_iter().collect(),
    })
}
