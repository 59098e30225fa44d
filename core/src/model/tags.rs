//! Tags: who owns a resource, and what a run sets on it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::change::Detail;
use super::error::Error;
use crate::model::added::Added;
use crate::model::names::{EXPORTED_PREFIX, OWNER_PREFIX, StackName};

pub type Tags = BTreeMap<String, String>;

/// Starts the key of a mark: a tag in which credstrap keeps a note for its own later runs.
pub const MARK_PREFIX: &str = "credstrap/";
/// AWS allows 50; the owner tag, `Name` and two marks take four.
pub const USER_TAG_LIMIT: usize = 46;

pub const TAG_LIMIT: usize = 50;
pub const VALUE_LIMIT: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    Us,
    Other(StackName),
    Nobody,
}

pub fn owners(tags: &Tags) -> impl Iterator<Item = StackName> + '_ {
    tags.iter()
        .filter(|(key, value)| *value == "owned" || key.starts_with(EXPORTED_PREFIX))
        .filter_map(|(key, _)| StackName::from_owner_key(key))
}

pub fn owner(tags: &Tags, name: &StackName) -> Owner {
    if is_ours(tags, name) {
        return Owner::Us;
    }
    owners(tags).next().map_or(Owner::Nobody, Owner::Other)
}

pub fn is_ours(tags: &Tags, name: &StackName) -> bool {
    owners(tags).any(|owner| owner == *name)
}

/// Whether Terraform made the resource from an export, so that it is only to be read.
pub fn is_exported(tags: &Tags) -> bool {
    tags.keys().any(|key| key.starts_with(EXPORTED_PREFIX))
}

/// Whether AWS takes this as a tag's value.
pub fn fits_value(text: &str) -> bool {
    text.chars().count() <= VALUE_LIMIT && has_only_tag_characters(text)
}

fn has_only_tag_characters(text: &str) -> bool {
    text.chars()
        .all(|character| character.is_alphanumeric() || " _.:/=+-@".contains(character))
}

/// A mark with an empty value counts as absent.
pub fn value<'a>(tags: &'a Tags, key: &str) -> Option<&'a String> {
    tags.get(key)
        .filter(|value| !value.is_empty() || !key.starts_with(MARK_PREFIX))
}

pub fn is_reserved(key: &str) -> bool {
    let key = key.to_lowercase();
    key == "name"
        || ["aws:", OWNER_PREFIX, MARK_PREFIX]
            .iter()
            .any(|prefix| key.starts_with(prefix))
}

pub fn too_many_tags() -> Error {
    Error::input(format!(
        "--tag: at most {USER_TAG_LIMIT} tags fit beside credstrap's own"
    ))
}

/// Parses `--tag KEY=VALUE`.
pub fn parse(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    check(key, value).map(|()| (key.into(), value.into()))
}

/// Goes by the strictest rule among the services, since one bad tag fails a whole create.
pub fn check(key: &str, value: &str) -> Result<(), String> {
    if !(1..=128).contains(&key.chars().count()) || value.chars().count() > VALUE_LIMIT {
        return Err("a key has 1 to 128 characters, a value up to 256".into());
    }
    if !has_only_tag_characters(key) || !has_only_tag_characters(value) {
        return Err("AWS allows letters, digits, spaces and _.:/=+-@".into());
    }
    if is_reserved(key) {
        return Err(format!("the key `{key}` is reserved"));
    }
    Ok(())
}

/// The `[{Key, Value}]` form of the AWS CLI and CloudFormation.
pub fn as_list(tags: &Tags) -> Value {
    tags.iter()
        .map(|(key, value)| json!({"Key": key, "Value": value}))
        .collect()
}

/// What a run wants of every taggable resource. Other people's tags are left alone.
#[derive(Clone, Debug, Default)]
pub struct Tagging {
    pub set: Tags,
    pub remove: BTreeSet<String>,
    /// What the stack's resources all carry: new ones get these too, even when state is lost.
    pub inherited: Tags,
    /// For the resources that have the mark `ADDED`. It is left out where it does not fit.
    pub added: Option<Added>,
    /// Marks that no option depends on. Each is left out where it does not fit.
    pub notes: Tags,
}

impl Tagging {
    pub fn new(name: &StackName, user_tags: &Tags) -> Self {
        let mut set = user_tags.clone();
        set.extend([
            (name.owner_key(), "owned".into()),
            ("Name".into(), name.to_string()),
        ]);
        Self {
            set,
            ..Self::default()
        }
    }

    /// The same, but for an exported stack with that mark in place of the owner tag.
    pub fn exported_if(mut self, is_exported: bool, name: &StackName) -> Self {
        if is_exported {
            self.set.remove(&name.owner_key());
            self.set.insert(name.exported_key(), "terraform".into());
        }
        self
    }

    /// The same, with a mark set or removed.
    pub fn marked(mut self, key: &str, value: Option<&str>) -> Self {
        match value {
            Some(value) => drop(self.set.insert(key.into(), value.into())),
            None => drop(self.remove.insert(key.into())),
        }
        self
    }

    pub fn noting(mut self, key: &str, value: Option<String>) -> Self {
        self.notes.extend(value.map(|value| (key.into(), value)));
        self
    }

    /// Those that have to be written beside these tags, and fit.
    fn notes_for(&self, tags: &Tags) -> Tags {
        let mut after = tags.clone();
        for (key, value) in &self.notes {
            if after.len() < TAG_LIMIT || after.contains_key(key) {
                after.insert(key.clone(), value.clone());
            }
        }
        after.retain(|key, value| tags.get(key) != Some(value));
        after
    }

    /// Whose these tags say that a resource is.
    pub fn owner_of(&self, live: &Tags) -> Owner {
        owners(&self.set)
            .next()
            .map_or(Owner::Nobody, |name| owner(live, &name))
    }

    pub fn user_keys(&self) -> impl Iterator<Item = &String> {
        self.set.keys().filter(|key| !is_reserved(key))
    }

    pub fn has_user_tags(&self) -> bool {
        self.user_keys().next().is_some()
    }

    pub fn for_new(&self) -> Tags {
        let is_free = |key: &String| {
            !self
                .set
                .keys()
                .chain(&self.remove)
                .any(|other| other.eq_ignore_ascii_case(key))
        };
        let inherited = self
            .inherited
            .clone()
            .into_iter()
            .filter(|(key, _)| is_free(key));
        let mut tags: Tags = inherited.chain(self.set.clone()).collect();
        tags.extend(self.notes_for(&tags));
        let mark = self.mark_for(&tags).ok().flatten();
        tags.extend(mark);
        tags
    }

    /// The mark `ADDED`, if it has to be written beside these tags; an error if it does not fit. An
    /// empty list is written too, since removing a tag takes a permission of its own.
    fn mark_for(&self, tags: &Tags) -> Result<Option<(String, String)>, ()> {
        let Some(added) = self
            .added
            .as_ref()
            .filter(|added| **added != Added::read(tags))
        else {
            return Ok(None);
        };
        let fits = added.to_string().len() <= VALUE_LIMIT
            && (tags.len() < TAG_LIMIT || tags.contains_key(mark::ADDED));
        fits.then(|| Some((mark::ADDED.into(), added.to_string())))
            .ok_or(())
    }

    /// A warning if a note, or the mark `ADDED`, does not fit.
    pub fn check_room(&self, live: Option<&Tags>, resource: &str) -> Option<String> {
        let after = live.map_or_else(|| self.for_new(), |live| self.diff(live).applied_to(live));
        if let Some(key) = self.notes.keys().find(|key| !after.contains_key(*key)) {
            return Some(format!(
                "the {resource} has {TAG_LIMIT} tags, and so no room for the mark {key}"
            ));
        }
        self.mark_for(&after).err().map(|()| {
            format!(
                "the {resource} has no room for the mark {}, \
                 so only state knows what credstrap added to it",
                mark::ADDED
            )
        })
    }

    pub fn diff(&self, live: &Tags) -> TagChange {
        // `Name` is a label that people edit; only its absence is repaired.
        let differs = |key: &String, value: &String| {
            live.get(key)
                .is_none_or(|old| old != value && key != "Name")
        };
        let mut change = TagChange {
            set: self
                .set
                .clone()
                .into_iter()
                .filter(|(key, value)| differs(key, value))
                .collect(),
            remove: self
                .remove
                .iter()
                .filter(|key| value(live, key).is_some())
                .cloned()
                .collect(),
        };
        change.set.extend(self.notes_for(&change.applied_to(live)));
        change
            .set
            .extend(self.mark_for(&change.applied_to(live)).ok().flatten());
        change
    }

    pub fn listing(self, added: Added) -> Self {
        Self {
            added: Some(added),
            ..self
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TagChange {
    pub set: Tags,
    pub remove: Vec<String>,
}

impl TagChange {
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.set.keys().chain(&self.remove)
    }

    pub fn only_removes(&self) -> bool {
        self.set.is_empty()
    }

    /// The whole set afterwards, for services that only replace.
    pub fn applied_to(&self, live: &Tags) -> Tags {
        let kept = live
            .clone()
            .into_iter()
            .filter(|(key, _)| !self.remove.contains(key));
        kept.chain(self.set.clone()).collect()
    }

    pub fn details(&self) -> Vec<Detail> {
        let set = self
            .set
            .iter()
            .map(|(key, value)| Detail::gain(format!("tag {key}={value}")));
        set.chain(
            self.remove
                .iter()
                .map(|key| Detail::loss(format!("tag {key}"))),
        )
        .collect()
    }
}

/// The marks' keys and values are stored in AWS, and never change.
pub mod mark {
    /// On the provider, unless the documents are in the stack's own bucket: `BUCKET/PREFIX`, or
    /// [`ELSEWHERE`].
    pub const DOCUMENTS: &str = "credstrap/documents";
    /// No bucket's name has a space.
    pub const ELSEWHERE: &str = "published elsewhere";
    /// On the providers of a stack that moves to another issuer: see `host::migration`.
    pub const MIGRATION: &str = "credstrap/migration";
    /// On the provider, and on each role: an add-on has no provider, and `delete` treats the roles
    /// by themselves.
    pub const PROTECT: &str = "credstrap/protect";
    /// On a workload's role, which is then known for one even if its description is changed.
    pub const WORKLOAD: (&str, &str) = ("credstrap/workload", "true");
    /// On the provider and on each role: see [`crate::model::added`].
    pub const ADDED: &str = "credstrap/added";
    /// On the provider and the escrow's secret: see [`crate::model::keys::RetiredMark`].
    pub const RETIRED: &str = "credstrap/retired";
    /// On the provider: see [`crate::model::keys::Timeline`].
    pub const REVOKED: &str = "credstrap/revoked";
    /// On the provider: the version of the release that the roles were last made for.
    pub const RELEASE: &str = "credstrap/release";
    /// On a role that the stack is giving up: the short digest of each issuer that it was made for.
    pub const LEAVING: &str = "credstrap/leaving";
    /// On a provider: since when every API server has signed as its issuer, in RFC 3339.
    pub const SWITCHED: &str = "credstrap/switched";
    /// Before the ID of another account that has roles of the stack: the way in. It is on the
    /// provider, with a copy on the bucket or else on a role.
    pub const ACCOUNT: &str = "credstrap/account/";
    /// On the bucket and the provider: a run without state has to ask Secrets Manager.
    pub const ESCROW: (&str, &str) = ("credstrap/escrow", "secretsmanager");
    /// On the bucket: a run without state has to list origin access controls, which the documented
    /// permissions do not allow.
    pub const CONTROL: (&str, &str) = ("credstrap/origin-access", "control");
}

/// A change to a mark, for people who do not know the marks. `None` for any other change.
pub fn mark_in_words(detail: &Detail) -> Option<String> {
    let (Detail::Gain(text) | Detail::Loss(text)) = detail else {
        return None;
    };
    let tag = text
        .strip_prefix("tag ")
        .filter(|tag| tag.starts_with(MARK_PREFIX))?;
    let (key, value) = tag.split_once('=').unwrap_or((tag, ""));
    let subject = match key {
        mark::ADDED => return Some("notes what credstrap has added here".into()),
        mark::RETIRED => return Some("notes the retired keys".into()),
        mark::REVOKED => return Some("notes how far the revocation has come".into()),
        mark::LEAVING => return Some("notes that the stack is giving it up".into()),
        mark::PROTECT if value.is_empty() => {
            return Some("ends the protection against deletion".into());
        }
        mark::PROTECT => return Some("protects the stack against deletion".into()),
        _ if key == mark::WORKLOAD.0 => return Some("notes that it is a workload's role".into()),
        mark::DOCUMENTS => "place of the documents".into(),
        mark::SWITCHED => "time of the switch".into(),
        _ if let Some(account) = key.strip_prefix(mark::ACCOUNT) => {
            format!("way into the account {account}")
        }
        _ => key.trim_start_matches(MARK_PREFIX).replace('-', " "),
    };
    Some(if value.is_empty() {
        format!("forgets the {subject}")
    } else {
        format!("notes the {subject}: {value}")
    })
}
