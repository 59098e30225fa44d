//! The keys that are never published again, and the mark that remembers them if the bucket is lost.

use std::collections::BTreeSet;

use super::{Jwks, PublicKey};
use crate::model::added::url_safe_digest;
use crate::model::tags::{Tags, VALUE_LIMIT, mark};

const ITEM_LENGTH: usize = 6;

/// Retired keys, each by a kid or by its fingerprint.
#[derive(Clone, Debug, Default)]
pub struct Retired {
    listed: BTreeSet<String>,
    mark: RetiredMark,
}

impl Retired {
    pub fn marked(mark: RetiredMark) -> Self {
        Self {
            listed: BTreeSet::new(),
            mark,
        }
    }

    pub fn extend(&mut self, names: impl IntoIterator<Item = String>) {
        self.listed.extend(names);
    }

    pub fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.mark.0.is_empty()
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.listed.contains(name) || self.mark.has(name)
    }

    pub fn has(&self, key: &PublicKey) -> bool {
        self.has_name(&key.kid()) || self.has_name(&key.fingerprint())
    }

    /// The retired names that this set has a key for.
    pub fn among(&self, keys: &Jwks) -> BTreeSet<String> {
        keys.names().filter(|name| self.has_name(name)).collect()
    }
}

/// The start of a digest of each kid, the oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RetiredMark(Vec<String>);

impl RetiredMark {
    /// All that any of these resources' marks lists.
    pub fn read<'a>(tag_sets: impl IntoIterator<Item = &'a Tags>) -> Self {
        let values = tag_sets
            .into_iter()
            .filter_map(|tags| tags.get(mark::RETIRED));
        let items = values.flat_map(|value| value.as_bytes().chunks_exact(ITEM_LENGTH));
        items.fold(Self::default(), |all, item| {
            all.ending_in(String::from_utf8_lossy(item).into())
        })
    }

    pub fn with(self, kids: impl IntoIterator<Item = String>) -> Self {
        kids.into_iter()
            .fold(self, |all, kid| all.ending_in(item(&kid)))
    }

    fn ending_in(mut self, item: String) -> Self {
        self.0.retain(|earlier| *earlier != item);
        self.0.push(item);
        self
    }

    pub fn has(&self, kid: &str) -> bool {
        self.0.contains(&item(kid))
    }

    /// The latest that fit a tag. `None` if no key is retired.
    pub fn value(&self) -> Option<String> {
        let first = self.0.len().saturating_sub(VALUE_LIMIT / ITEM_LENGTH);
        (!self.0.is_empty()).then(|| self.0[first..].concat())
    }
}

fn item(kid: &str) -> String {
    url_safe_digest(kid, ITEM_LENGTH)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_latest_that_fit_and_then_stays_as_it_is() {
        let kids = || (0..50).map(|index| format!("kid{index}"));
        let value = RetiredMark::default().with(kids()).value().unwrap();
        let read = RetiredMark::read([&Tags::from([(mark::RETIRED.into(), value.clone())])]);
        assert!(
            value.len() <= VALUE_LIMIT
                && read.has("kid49")
                && read.has("kid8")
                && !read.has("kid7")
        );
        assert_eq!(read.with(kids()).value(), Some(value));
    }
}
