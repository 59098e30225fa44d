//! The mark that remembers retired keys where a lost bucket cannot take the record with it.

use crate::model::added::url_safe_digest;
use crate::model::tags::{Tags, VALUE_LIMIT, mark};

const ITEM_LENGTH: usize = 6;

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
