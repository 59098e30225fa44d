//! `--extra-permissions`: what a role gets beyond its request.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::model::names::{PolicyArn, SecretRef};
use crate::model::policy::entry::Statement;
use crate::model::policy::{Policy, entry as statement};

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
    let matching = extras
        .iter()
        .filter(|(pattern, _)| matches(pattern, secret));
    matching
        .map(|(_, extra)| extra.clone())
        .reduce(|mut all, extra| {
            all.statement_entries.extend(extra.statement_entries);
            all.managed_policy_arns.extend(extra.managed_policy_arns);
            all
        })
}
