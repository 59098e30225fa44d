//! How far the revocation of a key has come. A mark holds it, so that any machine can go on.

use std::collections::BTreeMap;

use crate::model::documents::MAX_AGE;
use crate::model::tags::{Tags, VALUE_LIMIT, mark};
use crate::model::{ShellLine, short_digest};
use crate::shell;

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

/// The word that says that the revocation was given a cluster.
const WITH_CLUSTER: &str = "cluster";
const KID_PREFIX: &str = "kid=";
const MAX_AGE_PREFIX: &str = "max-age=";

#[derive(Clone, Debug, Default)]
pub struct Timeline {
    key_digest: String,
    /// `None` if the mark has no room for it.
    kid: Option<String>,
    /// A cluster accepts the key, so the revocation is not over until that has stopped.
    pub involves_cluster: bool,
    /// For how many seconds readers could keep the last key set that had the key.
    pub max_age: Option<i64>,
    /// Unix times.
    pub times: BTreeMap<Milestone, i64>,
}

impl Timeline {
    pub fn new(kid: &str) -> Self {
        Self {
            key_digest: short_digest(kid),
            kid: Some(kid.into()),
            ..Self::default()
        }
    }

    /// What these resources' marks say of this key. `None` if they are of another, or missing.
    pub fn read<'a>(kid: &str, tag_sets: impl IntoIterator<Item = &'a Tags>) -> Option<Self> {
        let marked = Self::all_in(tag_sets)
            .into_iter()
            .find(|it| it.is_of(kid))?;
        Some(Self {
            kid: Some(kid.into()),
            ..marked
        })
    }

    /// One for each key that these resources' marks are of.
    pub fn all_in<'a>(tag_sets: impl IntoIterator<Item = &'a Tags>) -> Vec<Self> {
        let mut by_digest = BTreeMap::new();
        for value in tag_sets
            .into_iter()
            .filter_map(|tags| tags.get(mark::REVOKED))
        {
            let mut words = value.split_whitespace();
            let Some(digest) = words.next() else { continue };
            let timeline = by_digest.entry(digest).or_insert_with(|| Self {
                key_digest: digest.into(),
                ..Self::default()
            });
            words.for_each(|word| timeline.take(word));
        }
        by_digest.into_values().collect()
    }

    fn take(&mut self, word: &str) {
        if word == WITH_CLUSTER {
            self.involves_cluster = true;
        } else if let Some(kid) = word.strip_prefix(KID_PREFIX).filter(|kid| self.is_of(kid)) {
            self.kid = Some(kid.into());
        } else if let Some(seconds) = word.strip_prefix(MAX_AGE_PREFIX) {
            self.max_age = seconds.parse().ok();
        } else if let Some((milestone, time)) = word.split_once('=')
            && let (Ok(milestone), Ok(time)) = (milestone.parse(), time.parse())
        {
            self.times.insert(milestone, time);
            self.involves_cluster |= milestone == Milestone::NewKeyPublished;
        }
    }

    pub fn is_of(&self, kid: &str) -> bool {
        self.key_digest == short_digest(kid)
    }

    pub fn kid(&self) -> Option<&str> {
        self.kid.as_deref()
    }

    pub fn time_of(&self, milestone: Milestone) -> Option<i64> {
        self.times.get(&milestone).copied()
    }

    /// The Unix time until which some host of STS may keep the old key set, if that had a `max-age`.
    /// A longer one than credstrap's own counts as that, since a cut-off until then stops every pod.
    pub fn cached_until(&self) -> Option<i64> {
        Some(self.time_of(Milestone::KeyRemoved)? + self.max_age?.clamp(0, MAX_AGE))
    }

    /// What the revocation has yet to achieve first. `None` once it is over.
    pub fn next_milestone(&self) -> Option<Milestone> {
        let forgotten = self
            .time_of(Milestone::StsRefusesKey)
            .or(self.time_of(Milestone::WaitedUnproved));
        let refused = self.time_of(Milestone::ClusterRefusesKey);
        if self.time_of(Milestone::KeyRemoved).is_none() {
            Some(Milestone::KeyRemoved)
        } else if forgotten.is_none() {
            Some(Milestone::StsRefusesKey)
        } else if self.time_of(Milestone::SessionsCutOff) < forgotten {
            Some(Milestone::SessionsCutOff)
        } else if self.involves_cluster && refused.is_none() {
            Some(Milestone::ClusterRefusesKey)
        } else if self.time_of(Milestone::SessionsCutOffAgain) < refused {
            Some(Milestone::SessionsCutOffAgain)
        } else {
            None
        }
    }

    pub fn as_mark(&self) -> String {
        let mut mark = self.key_digest.clone();
        for (milestone, time) in &self.times {
            mark += &format!(" {milestone}={time}");
        }
        if self.involves_cluster {
            mark += &format!(" {WITH_CLUSTER}");
        }
        if let Some(seconds) = self.max_age {
            mark += &format!(" {MAX_AGE_PREFIX}{seconds}");
        }
        let is_plain = |kid: &&str| {
            kid.chars()
                .all(|it| it.is_ascii_alphanumeric() || "-_".contains(it))
        };
        let with_kid = self
            .kid()
            .filter(is_plain)
            .map(|kid| format!("{mark} {KID_PREFIX}{kid}"));
        with_kid
            .filter(|longer| longer.len() <= VALUE_LIMIT)
            .unwrap_or(mark)
    }
}

/// A revocation that has begun, and is not over.
#[derive(Clone, Debug)]
pub struct OpenRevocation {
    /// `None` if nothing that was read spells it out.
    pub kid: Option<String>,
    involves_cluster: bool,
    next: Milestone,
}

impl OpenRevocation {
    /// `known_kids` are tried against the digest, if the mark does not spell the kid out.
    pub fn of(timeline: &Timeline, mut known_kids: impl Iterator<Item = String>) -> Option<Self> {
        Some(Self {
            next: timeline.next_milestone()?,
            kid: timeline
                .kid
                .clone()
                .or_else(|| known_kids.find(|kid| timeline.is_of(kid))),
            involves_cluster: timeline.involves_cluster,
        })
    }

    /// The command that goes on with it, without the flags that name the stack.
    pub fn command(&self) -> ShellLine {
        let kid = self
            .kid
            .as_ref()
            .map_or(ShellLine::gap("KID"), |kid| shell!("{}", kid));
        shell!("keys revoke --kid {}", kid)
            .and_all(self.involves_cluster.then(|| shell!("--kubeconfig")))
    }
}

impl std::fmt::Display for OpenRevocation {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let risk = match self.next {
            Milestone::KeyRemoved => "the key may still be published",
            Milestone::ClusterRefusesKey => "the cluster may still accept the key",
            Milestone::NewKeyPublished | Milestone::WaitedUnproved | Milestone::StsRefusesKey => {
                "STS may still accept the key"
            }
            Milestone::SessionsCutOff | Milestone::SessionsCutOffAgain => {
                "a thief's sessions may still work"
            }
        };
        let key = self.kid.as_deref().unwrap_or("a key");
        write!(
            formatter,
            "the revocation of {key} is not finished, so {risk}"
        )
    }
}
