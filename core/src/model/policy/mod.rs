//! Policy documents, compared by meaning: AWS reorders lists, unwraps single items and rewrites
//! principals.

pub mod admission;
mod condition;
pub mod effective;
pub mod entry;
pub mod exposure;
pub mod gaps;
mod grant;
pub mod joined;
pub mod powers;
#[cfg(test)]
mod tests;
pub mod trust;

use std::collections::BTreeSet;
use std::fmt;
use std::rc::Rc;

use serde_json::{Map, Value, json};

use super::change::Detail;
use super::json::many;

pub use grant::Grant;

/// What IAM allows for all of a role's inline policies together, whitespace aside.
pub const INLINE_LIMIT: usize = 10240;

/// Clones share the document.
#[derive(Clone, Debug)]
pub struct Policy(Rc<Map<String, Value>>);

impl Default for Policy {
    fn default() -> Self {
        Self::of([])
    }
}

impl Policy {
    pub fn of(statements: impl IntoIterator<Item = Value>) -> Self {
        let statements = statements.into_iter().collect();
        Self(Rc::new(Map::from_iter([
            ("Version".into(), json!("2012-10-17")),
            ("Statement".into(), statements),
        ])))
    }

    /// AWS stores only valid JSON, so anything else reads as a policy that grants nothing.
    pub fn parse(text: &str) -> Self {
        serde_json::from_str(text)
            .map(Rc::new)
            .map(Self)
            .unwrap_or_default()
    }

    /// IAM sends its documents percent-encoded.
    pub fn from_iam(text: &str) -> Self {
        Self::parse(&percent_encoding::percent_decode_str(text).decode_utf8_lossy())
    }

    pub fn statements(&self) -> &[Value] {
        many(self.0.get("Statement").unwrap_or(&Value::Null))
    }

    pub fn grants(&self) -> BTreeSet<Grant> {
        self.statements().iter().flat_map(Grant::all_in).collect()
    }

    pub fn means(&self, other: &Self) -> bool {
        self.grants() == other.grants()
    }

    /// Equal for policies that mean the same. State files store it, so its input must never change.
    pub fn digest(&self) -> String {
        crate::model::sha256_hex(json!(self.grants()).to_string())
    }

    /// The size that IAM counts against its limits.
    pub fn size(&self) -> usize {
        self.to_string()
            .chars()
            .filter(|character| !character.is_whitespace())
            .count()
    }

    pub fn to_json(&self) -> Value {
        Value::Object(Map::clone(&self.0))
    }

    /// Replaces our part of a shared policy. `is_ours` picks principals of `Allow` statements; a
    /// statement that also names others stays for them.
    pub fn with_ours(
        &self,
        is_ours: impl Fn(&Value, &str) -> bool,
        ours: impl IntoIterator<Item = Value>,
    ) -> Self {
        let theirs = self.statements().iter().filter_map(|statement| {
            if statement["Effect"] != "Allow" {
                return Some(statement.clone());
            }
            grant::without_principals(statement, |principal| is_ours(statement, principal))
        });
        self.with_statements(theirs.chain(ours))
    }

    /// The same document, with other statements.
    fn with_statements(&self, statements: impl IntoIterator<Item = Value>) -> Self {
        let mut document = Map::clone(&self.0);
        document.insert("Statement".into(), statements.into_iter().collect());
        Self(Rc::new(document))
    }

    /// The grants that `after` gains, and those that it loses.
    pub fn changes_to(&self, after: &Self) -> Vec<Detail> {
        self.changes_described(after, Grant::to_string)
    }

    fn changes_described(&self, after: &Self, describe: impl Fn(&Grant) -> String) -> Vec<Detail> {
        let before = self.grants();
        let after = after.grants();
        let gained = after
            .difference(&before)
            .map(|grant| Detail::gain(describe(grant)));
        gained
            .chain(
                before
                    .difference(&after)
                    .map(|grant| Detail::loss(describe(grant))),
            )
            .collect()
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_json().fmt(formatter)
    }
}
