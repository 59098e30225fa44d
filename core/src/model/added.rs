//! The mark that lists what credstrap added to a role or a provider. With it a run that has no
//! state can take that away again, and leave what other people added.

use std::collections::BTreeSet;
use std::fmt;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::tags::{Tags, mark};

const ITEM_LENGTH: usize = 5;
pub const ANY_CONTENT: &str = "";

/// The letters are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Addition {
    /// By its key.
    Tag = b't',
    /// By its ARN.
    Boundary = b'b',
    /// By its ARN.
    ManagedPolicy = b'p',
    /// By its `Policy::digest`.
    ExtraPolicy = b'x',
    /// A workload's own policy, by its `Policy::digest`.
    WorkloadPolicy = b'w',
    /// A request's own policy, by [`ANY_CONTENT`]: an upgrade then changes no tag.
    RequestPolicy = b'r',
    /// The policy that stands beside an unreadable own one, by its `Policy::digest`.
    SecondPolicy = b's',
    /// A further service account of a workload, as `NAMESPACE/NAME`.
    ServiceAccount = b'a',
}

/// Each item is its kind's letter and four characters of a digest, so that all of a stack's tags
/// fit one value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Added(BTreeSet<String>);

impl Added {
    pub fn read(tags: &Tags) -> Self {
        let items = tags
            .get(mark::ADDED)
            .into_iter()
            .flat_map(|value| value.as_bytes().chunks_exact(ITEM_LENGTH));
        Self(
            items
                .filter_map(|item| Some(str::from_utf8(item).ok()?.into()))
                .collect(),
        )
    }

    pub fn with(mut self, kind: Addition, names: impl IntoIterator<Item = impl ToString>) -> Self {
        self.0
            .extend(names.into_iter().map(|name| item(kind, &name.to_string())));
        self
    }

    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub fn has(&self, kind: Addition, name: &str) -> bool {
        self.0.contains(&item(kind, name))
    }

    pub fn only(&self, kind: Addition) -> Self {
        Self(
            self.0
                .iter()
                .filter(|item| item.starts_with(char::from(kind as u8)))
                .cloned()
                .collect(),
        )
    }

    pub fn without(mut self, kind: Addition) -> Self {
        self.0
            .retain(|item| !item.starts_with(char::from(kind as u8)));
        self
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Added {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|item| formatter.write_str(item))
    }
}

fn item(kind: Addition, name: &str) -> String {
    format!(
        "{}{}",
        char::from(kind as u8),
        url_safe_digest(name, ITEM_LENGTH - 1)
    )
}

/// Marks store it, so this must never change.
pub fn url_safe_digest(text: &str, length: usize) -> String {
    URL_SAFE_NO_PAD.encode(digest(&SHA256, text.as_bytes()))[..length].into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_never_changes() {
        let added = Added::default()
            .with(Addition::Tag, ["team"])
            .with(Addition::Boundary, ["abc"]);
        assert_eq!(added.to_string(), "bungWtyosi");
        let read = Added::read(&[(mark::ADDED.into(), added.to_string())].into());
        assert!(read.has(Addition::Tag, "team") && !read.has(Addition::Tag, "abc"));
    }
}
