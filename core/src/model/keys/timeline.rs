//! How far the revocation of a key has come. A mark holds it, so that any machine can go on.

use std::collections::BTreeMap;

use crate::model::short_digest;
use crate::model::tags::{Tags, mark};

/// In their usual order. The words are stored, and are a public format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Milestone {
    KeyRemoved,
    NewKeyPublished,
    WaitedUnproved,
    StsRefusesKey,
    SessionsCutOff,
    ClusterRefusesKey,
    SessionsCutOffAgain,
}

pub struct Timeline {
    key_digest: String,
    /// Unix times.
    pub times: BTreeMap<Milestone, i64>,
}

impl Timeline {
    pub fn new(kid: &str) -> Self {
        Self {
            key_digest: short_digest(kid),
            times: BTreeMap::new(),
        }
    }

    /// What these resources' marks say of this key.
    pub fn read<'a>(kid: &str, tag_sets: impl IntoIterator<Item = &'a Tags>) -> Self {
        let mut timeline = Self::new(kid);
        let values = tag_sets
            .into_iter()
            .filter_map(|tags| tags.get(mark::REVOKED));
        let of_key = values.filter_map(|value| value.strip_prefix(&timeline.key_digest));
        let entry = |word: &str| {
            let (milestone, time) = word.split_once('=')?;
            Some((milestone.parse().ok()?, time.parse().ok()?))
        };
        timeline.times = of_key
            .flat_map(str::split_whitespace)
            .filter_map(entry)
            .collect();
        timeline
    }

    pub fn time_of(&self, milestone: Milestone) -> Option<i64> {
        self.times.get(&milestone).copied()
    }

    pub fn as_mark(&self) -> String {
        let words = self
            .times
            .iter()
            .map(|(milestone, time)| format!(" {milestone}={time}"));
        self.key_digest.clone() + &String::from_iter(words)
    }
}
