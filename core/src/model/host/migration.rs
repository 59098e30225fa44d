//! A stack that moves to another issuer has two for a while. Each provider's mark says where the
//! other one lives.
//!
//! | On      | Mark          | Meaning                                      |
//! |---------|---------------|----------------------------------------------|
//! | the old | `to HOST`     | Written before anything is made at that host |
//! | the old | `back HOST`   | `--abort` has begun                          |
//! | the new | `from HOST`   |                                              |
//! | the new | `finish HOST` | `--finish` has begun                         |

use std::fmt;

use serde::Serialize;

use super::shared::spoilt_mark;
use super::{Host, HostOptions, Located, Location};
use crate::model::Fact;
use crate::model::documents::{self, ASIDE, KEYS};
use crate::model::error::Result;
use crate::model::inventory::{LiveDistribution, LiveProvider};
use crate::model::keys::KeyChange;
use crate::model::names::{BucketRef, CertificateArn, Issuer};
use crate::model::tags::{self, mark};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Finishing,
    Aborting,
}

#[derive(Clone, Debug)]
pub struct Migration {
    pub old: Side,
    pub new: Side,
    pub direction: Direction,
    /// The issuer that is to go has lost some trust, or its provider.
    pub is_ending: bool,
}

#[derive(Clone, Debug)]
pub struct Side {
    pub location: Location,
    /// IAM has its provider, so logins may depend on it.
    pub is_registered: bool,
    pub certificate: Option<CertificateArn>,
}

impl Side {
    pub fn options(&self) -> HostOptions {
        HostOptions {
            certificate: self.certificate.clone(),
            ..HostOptions::of(&self.location)
        }
    }

    pub fn name(&self) -> String {
        Issuer::describe(self.location.issuer.as_ref())
    }
}

impl Migration {
    /// The issuer that is to stay, and the one that is to go.
    pub fn kept_and_left(&self) -> (&Side, &Side) {
        if self.direction == Direction::Aborting {
            (&self.old, &self.new)
        } else {
            (&self.new, &self.old)
        }
    }

    /// The issuer that a run reports, and the other one. The one that is to stay comes first once
    /// it has its provider, and for the run that `makes_it`.
    pub fn sides(&self, makes_it: bool) -> (&Side, &Side) {
        let (kept, left) = self.kept_and_left();
        if kept.is_registered || makes_it {
            (kept, left)
        } else {
            (left, kept)
        }
    }

    pub fn registered(&self) -> impl Iterator<Item = &Side> {
        [&self.old, &self.new]
            .into_iter()
            .filter(|side| side.is_registered)
    }

    /// The stack's own bucket that goes with the issuer that is to go.
    pub fn freed_bucket(&self) -> Option<&BucketRef> {
        let (kept, left) = self.kept_and_left();
        left.location
            .host
            .own_bucket()
            .filter(|bucket| kept.location.host.own_bucket() != Some(bucket))
    }

    fn is_old(&self, side: &Side) -> bool {
        side.location.issuer == self.old.location.issuer
            && side.is_registered == self.old.is_registered
    }

    /// For messages.
    pub fn word_for(&self, side: &Side) -> &'static str {
        if self.is_old(side) { "old" } else { "new" }
    }

    pub fn mark_on(&self, side: &Side) -> String {
        let (word, other) = match (self.is_old(side), self.direction) {
            (true, Direction::Aborting) => (MarkWord::Back, &self.new),
            (true, _) => (MarkWord::To, &self.new),
            (false, Direction::Finishing) => (MarkWord::Finish, &self.old),
            (false, _) => (MarkWord::From, &self.old),
        };
        format!("{word} {}", other.options())
    }

    /// The old issuer's location once it has made room for the new one.
    pub fn old_aside(&self) -> Location {
        let mut location = self.old.location.clone();
        if let Host::CloudFront { folder, .. } = &mut location.host
            && self.new.location.host.folder() == Some(folder)
        {
            *folder = folder.bucket.folder(ASIDE);
        }
        location
    }

    /// What `migrate-issuer` takes to go on, after a space.
    pub fn next_flag(&self) -> &'static str {
        match self.direction {
            Direction::Forward if !self.new.is_registered => "",
            Direction::Forward | Direction::Finishing => " --finish",
            Direction::Aborting => " --abort",
        }
    }

    pub fn entry(&self) -> MigrationEntry {
        let stage = match self.direction {
            Direction::Forward if !self.new.is_registered => "preparing",
            Direction::Forward => "open",
            Direction::Finishing => "finishing",
            Direction::Aborting => "aborting",
        };
        MigrationEntry {
            from: self.old.location.issuer.clone(),
            to: self.new.location.issuer.clone(),
            stage,
        }
    }

    /// `change`, and with it all that either issuer has published or retired.
    pub fn keys_for(&self, host: &Host, located: &Located<'_>, change: &KeyChange) -> KeyChange {
        let mut change = change.clone();
        for source in self.registered().map(|side| &side.location.host) {
            let keys = located.published(source);
            for kid in keys.kids() {
                let Some(since) =
                    documents::published_since(located.document_at(source, KEYS), &kid)
                else {
                    continue;
                };
                change
                    .copied
                    .since
                    .entry(kid)
                    .and_modify(|earlier| *earlier = since.min(*earlier))
                    .or_insert(since);
            }
            change.copied.keys.merge(keys);
            change
                .retire
                .extend(located.retired(source).unwrap_or_default().kids());
        }
        change.retire.sort();
        change.retire.dedup();
        change
            .retire
            .iter()
            .for_each(|kid| change.copied.keys.remove(kid));
        change.copied.are_all = !self.hosts_in_use(located).contains(host);
        change
    }

    /// Where a login may find keys. While a distribution changes its origin path, that is both of
    /// its folders.
    pub fn hosts_in_use(&self, located: &Located<'_>) -> Vec<Host> {
        let mut hosts: Vec<_> = self
            .registered()
            .map(|side| side.location.host.clone())
            .collect();
        for side in self.registered() {
            let Host::CloudFront { folder, access } = &side.location.host else {
                continue;
            };
            let other = folder
                .bucket
                .folder(if folder.path == ASIDE { "" } else { ASIDE });
            let is_deploying = side
                .location
                .issuer
                .as_ref()
                .and_then(|it| located.distribution_of(it))
                .is_some_and(|it| !it.deployed);
            if is_deploying && located.named_in(&other) == side.location.issuer {
                hosts.push(Host::CloudFront {
                    folder: other,
                    access: *access,
                });
            }
        }
        hosts
    }
}

/// The mark on one provider.
pub struct MigrationMark {
    pub issuer: Issuer,
    pub word: MarkWord,
    /// Where the other issuer lives.
    pub other: HostOptions,
}

/// The words are stored.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum MarkWord {
    To,
    Back,
    From,
    Finish,
}

impl MigrationMark {
    fn on(issuer: &Issuer, provider: &LiveProvider) -> Result<Option<Self>> {
        let Some(text) = tags::value(&provider.tags, mark::MIGRATION) else {
            return Ok(None);
        };
        let (word, rest) = text.split_once(' ').unwrap_or_default();
        match (word.parse(), HostOptions::parse(rest)) {
            (Ok(word), Some(other)) => Ok(Some(Self {
                issuer: issuer.clone(),
                word,
                other,
            })),
            _ => Err(spoilt_mark(issuer, mark::MIGRATION, text)),
        }
    }

    fn is_on_the_old_issuer(&self) -> bool {
        matches!(self.word, MarkWord::To | MarkWord::Back)
    }

    fn says_it_ends(&self) -> bool {
        matches!(self.word, MarkWord::Back | MarkWord::Finish)
    }
}

impl<'a> Located<'a> {
    /// Those of the stack's own providers, the old issuer's first.
    pub fn migration_marks(&self) -> Result<Vec<MigrationMark>> {
        let mut marks = Vec::new();
        for (issuer, provider) in self.tagged_providers() {
            marks.extend(MigrationMark::on(issuer, provider)?);
        }
        marks.sort_by_key(|mark| !mark.is_on_the_old_issuer());
        Ok(marks)
    }

    pub(super) fn marked_migration(&self) -> Result<Option<Migration>> {
        let marks = self.migration_marks()?;
        // An issuer that has lost its documents and its distribution is none to go by.
        let Some((mark, marked)) = marks
            .iter()
            .find_map(|mark| Some((mark, self.side_at(&mark.issuer)?)))
        else {
            return Ok(None);
        };
        let other = self.side_beside(&marked.location, &mark.other)?;
        let (old, new) = if mark.is_on_the_old_issuer() {
            (marked, other)
        } else {
            (other, marked)
        };
        let has_word = |word| marks.iter().any(|mark| mark.word == word);
        let direction = if has_word(MarkWord::Back) {
            Direction::Aborting
        } else if has_word(MarkWord::Finish) || !old.is_registered {
            Direction::Finishing
        } else {
            Direction::Forward
        };
        let mut migration = Migration {
            old,
            new,
            direction,
            is_ending: false,
        };
        let left = migration.kept_and_left().1;
        let has_lost_trust = left
            .location
            .issuer
            .as_ref()
            .is_some_and(|issuer| self.has_lost_trust(issuer));
        migration.is_ending =
            direction != Direction::Forward && (!left.is_registered || has_lost_trust);
        Ok(Some(migration))
    }

    pub fn side_at(&self, issuer: &Issuer) -> Option<Side> {
        let location = Location {
            issuer: Some(issuer.clone()),
            host: self.host_of(issuer)?,
        };
        let certificate = self
            .distribution_of(issuer)
            .and_then(|live| live.certificate.as_ref()?.parse().ok());
        Some(Side {
            certificate: certificate.filter(|_| location.alias().is_some()),
            location,
            is_registered: true,
        })
    }

    /// The issuer that `options` describe, as it is or would be beside `first`.
    pub fn side_beside(&self, first: &Location, options: &HostOptions) -> Result<Side> {
        let root = self.own_bucket_in(options.is_regional).folder("");
        let location = match (&options.existing, &options.url) {
            (Some(path), url) => {
                let folder = self.folder_at(path);
                let issuer = url.clone().unwrap_or_else(|| folder.s3_issuer());
                Location {
                    host: Host::serving(&issuer, folder),
                    issuer: Some(issuer),
                }
            }
            (None, Some(url)) if options.is_elsewhere() => Location {
                issuer: Some(url.clone()),
                host: Host::Elsewhere(url.clone()),
            },
            (None, None) if !options.is_private => {
                // The provider may have any of the bucket's URLs.
                let is_it = |it: &&Issuer| {
                    self.host_of(it) == Some(Host::S3(root.clone())) && self.is_tagged(it)
                };
                Location {
                    issuer: Some(
                        self.inventory
                            .providers
                            .keys()
                            .find(is_it)
                            .cloned()
                            .unwrap_or(root.s3_issuer()),
                    ),
                    host: Host::S3(root),
                }
            }
            (None, url) => {
                let live = self.distribution_beside(first);
                let access = live
                    .and_then(|live| live.access.as_ref())
                    .map(|it| it.kind)
                    .or(options.access);
                let folder = if first.host.folder() == Some(&root) {
                    root.bucket.folder(ASIDE)
                } else {
                    root
                };
                let host = Host::CloudFront {
                    folder,
                    access: access.unwrap_or(self.access_kind(None)),
                };
                Location {
                    issuer: url.clone().or(live.map(LiveDistribution::issuer)),
                    host,
                }
            }
        };
        let provider = location
            .issuer
            .as_ref()
            .map(|it| self.provider(it).known())
            .transpose()?
            .flatten();
        // Someone else's provider for that URL does not make it ours.
        let is_ours =
            |it: &&Issuer| provider.is_some() && (self.is_tagged(it) || self.trusted.contains(it));
        let registered = location
            .issuer
            .as_ref()
            .filter(is_ours)
            .and_then(|it| self.side_at(it));
        Ok(registered.unwrap_or(Side {
            location,
            is_registered: false,
            certificate: options.certificate.clone(),
        }))
    }

    /// For a run that is given its provider, and looks at nothing else: the other issuer of that
    /// provider's migration, if the stack's roles trust it. Also returns whether the migration has
    /// begun to end.
    pub fn other_issuer_of(&self, issuer: &Issuer) -> Option<(&Issuer, bool)> {
        let owner_and_mark = |issuer| {
            let Fact::Present(provider) = self.provider(issuer) else {
                return None;
            };
            Some((
                tags::owners(&provider.tags).next()?,
                MigrationMark::on(issuer, provider).ok()??,
            ))
        };
        let (owner, mark) = owner_and_mark(issuer)?;
        self.trusted
            .iter()
            .filter(|other| *other != issuer)
            .find_map(|other| {
                let (_, its_mark) =
                    owner_and_mark(other).filter(|(its_owner, _)| *its_owner == owner)?;
                let is_headed_for_its_end = mark.says_it_ends() || its_mark.says_it_ends();
                Some((other, is_headed_for_its_end && self.has_lost_trust(other)))
            })
    }

    /// A distribution of the stack that does not serve this location.
    pub fn distribution_beside(&self, location: &Location) -> Option<&'a LiveDistribution> {
        self.distributions.iter().copied().find(|ours| {
            location
                .issuer
                .as_ref()
                .is_none_or(|it| !ours.answers_for(it))
        })
    }
}

/// An issuer is `None` if its distribution does not exist.
#[derive(Clone, Debug, Serialize)]
pub struct MigrationEntry {
    pub from: Option<Issuer>,
    pub to: Option<Issuer>,
    pub stage: &'static str,
}

impl fmt::Display for MigrationEntry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = [&self.from, &self.to].map(|it| {
            it.as_ref()
                .map_or("a CloudFront domain".into(), Issuer::to_string)
        });
        write!(formatter, "from {from} to {to} ({})", self.stage)
    }
}
