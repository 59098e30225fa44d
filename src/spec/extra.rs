//! `--extra-permissions`: what a role gets beyond its request.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::names::{PolicyArn, SecretRef};
use crate::base::policy::entry::Statement;
use crate::base::policy::{Policy, entry as statement};
use crate::base::source::{Field, Source};

/// By `namespace/secret`, or a glob of it.
pub type Extras = BTreeMap<String, Extra>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Extra {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub statement_entries: Vec<Statement>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub managed_policy_arns: BTreeSet<PolicyArn>,
}

impl Extra {
    pub fn policy(&self) -> Option<Policy> {
        (!self.statement_entries.is_empty()).then(|| statement::policy(&self.statement_entries))
    }
}

pub fn matches(pattern: &str, secret: &SecretRef) -> bool {
    WildMatch::new(pattern).matches(&secret.to_string())
}

/// Everything that the matching keys give a role, or `None` if no key matches.
pub fn for_secret(extras: &Extras, secret: &SecretRef) -> Option<Extra> {
    let matching = extras.iter().filter(|(pattern, _)| matches(pattern, secret));
    matching.map(|(_, extra)| extra.clone()).reduce(|mut all, extra| {
        all.statement_entries.extend(extra.statement_entries);
        all.managed_policy_arns.extend(extra.managed_policy_arns);
        all
    })
}

pub fn read(path: &Path) -> Result<Extras> {
    let text = files::read_text(path)?;
    let mut source = Source::new(path, &text);
    let mut extras = Extras::new();
    for document in source.documents() {
        extras_in(&mut source, &Field::root(&document), &mut extras);
    }
    if extras.is_empty() && source.problems.is_empty() {
        return Err(Error::input(format!("{}: names no request", path.display()))
            .hint("to remove all extra permissions, pass --unset extra-permissions"));
    }
    Error::all(source.problems).map(|()| extras)
}

/// Adds the entries of one mapping.
pub fn extras_in(source: &mut Source<'_>, mapping: &Field<'_>, extras: &mut Extras) {
    if !mapping.node.is_map() {
        source.reject::<()>(mapping, "expected a mapping from namespace/secret to permissions");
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
        source.text(item, "a managed policy's ARN", |text| text.parse::<PolicyArn>().is_ok())?.parse().ok()
    });
    known_keys?;
    Some(Extra { statement_entries: statements?, managed_policy_arns: arns?.into_iter().collect() })
}
