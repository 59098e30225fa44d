//! A stack that moves to another issuer has two for a while. Each provider's mark says where the other one lives.
//!
//! | On      | Mark          | Meaning                                      |
//! |---------|---------------|----------------------------------------------|
//! | the old | `to HOST`     | Written before anything is made at that host |
//! | the old | `back HOST`   | `--abort` has begun                          |
//! | the new | `from HOST`   |                                              |
//! | the new | `finish HOST` | `--finish` has begun                         |

use super::choose::{Choice, MOVE, check_regional};
use super::shared::spoilt_mark;
use super::{Hints, Host, HostOptions, Located, Location};
use crate::aws::Aws;
use crate::model::documents::{self, ASIDE, DOCUMENTS, KEYS};
use crate::model::error::{Error, Result};
use crate::model::inventory::LiveDistribution;
use crate::model::keys::KeyChange;
use crate::model::names::{AccessKind, CertificateArn, Issuer};
use crate::model::tags::{self, mark};
use crate::report::outcome::MigrationEntry;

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
        HostOptions { certificate: self.certificate.clone(), ..HostOptions::of(&self.location) }
    }

    pub fn name(&self) -> String {
        Issuer::describe(self.location.issuer.as_ref())
    }
}

impl Migration {
    /// The issuer that is to stay, and the one that is to go.
    pub fn kept_and_left(&self) -> (&Side, &Side) {
        if self.direction == Direction::Aborting { (&self.old, &self.new) } else { (&self.new, &self.old) }
    }

    /// The issuer that a run reports, and the other one. The one that is to stay comes first once it has its provider,
    /// and for the run that `makes_it`.
    pub fn sides(&self, makes_it: bool) -> (&Side, &Side) {
        let (kept, left) = self.kept_and_left();
        if kept.is_registered || makes_it { (kept, left) } else { (left, kept) }
    }

    pub fn registered(&self) -> impl Iterator<Item = &Side> {
        [&self.old, &self.new].into_iter().filter(|side| side.is_registered)
    }

    /// `old` or `new`.
    pub fn word_for(&self, side: &Side) -> &'static str {
        if side.location.issuer == self.old.location.issuer && side.is_registered == self.old.is_registered {
            "old"
        } else {
            "new"
        }
    }

    pub fn mark_on(&self, side: &Side) -> String {
        match (self.word_for(side), self.direction) {
            ("old", Direction::Aborting) => format!("back {}", self.new.options()),
            ("old", _) => format!("to {}", self.new.options()),
            (_, Direction::Finishing) => format!("finish {}", self.old.options()),
            _ => format!("from {}", self.old.options()),
        }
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
        MigrationEntry { from: self.old.location.issuer.clone(), to: self.new.location.issuer.clone(), stage }
    }

    /// `change`, and with it all that either issuer has published or retired.
    pub fn keys_for(&self, host: &Host, located: &Located, change: &KeyChange) -> KeyChange {
        let mut change = change.clone();
        for source in self.registered().map(|side| &side.location.host) {
            let (keys, object) = (located.published(source), located.document_at(source, KEYS).present());
            for (kid, since) in keys
                .kids()
                .into_iter()
                .filter_map(|it| documents::published_since(object?, &it).map(|since| (it, since)))
            {
                change.copied.since.entry(kid).and_modify(|earlier| *earlier = since.min(*earlier)).or_insert(since);
            }
            change.copied.keys.merge(keys);
            change.retire.extend(located.retired(source).unwrap_or_default().kids());
        }
        change.retire.sort();
        change.retire.dedup();
        change.retire.iter().for_each(|kid| change.copied.keys.remove(kid));
        change.copied.are_all = !self.hosts_in_use(located).contains(host);
        change
    }

    /// Where a login may find keys. While a distribution changes its origin path, that is both of its folders.
    pub fn hosts_in_use(&self, located: &Located) -> Vec<Host> {
        let mut hosts: Vec<_> = self.registered().map(|side| side.location.host.clone()).collect();
        for side in self.registered() {
            let Host::CloudFront { folder, access } = &side.location.host else { continue };
            let other = folder.bucket.folder(if folder.path == ASIDE { "" } else { ASIDE });
            let is_deploying =
                side.location.issuer.as_ref().and_then(|it| located.distribution_of(it)).is_some_and(|it| !it.deployed);
            if is_deploying && located.named_in(&other) == side.location.issuer {
                hosts.push(Host::CloudFront { folder: other, access: *access });
            }
        }
        hosts
    }
}

impl Located {
    /// Each of the stack's providers that has the mark, with its first word and the rest.
    fn notes(&self) -> Result<Vec<(Issuer, String, HostOptions)>> {
        let tagged = self.providers.iter().filter(|(issuer, _)| self.is_tagged(issuer));
        let marked =
            tagged.filter_map(|(issuer, fact)| Some((issuer, tags::value(&fact.present()?.tags, mark::MIGRATION)?)));
        let read = |(issuer, text): (&Issuer, &String)| {
            let (word, rest) = text.split_once(' ').unwrap_or_default();
            let options = HostOptions::parse(rest).filter(|_| ["to", "back", "from", "finish"].contains(&word));
            options
                .map(|options| (issuer.clone(), word.into(), options))
                .ok_or_else(|| spoilt_mark(issuer, mark::MIGRATION, text))
        };
        marked.map(read).collect()
    }

    /// Follows the marks to the other issuer.
    pub(super) async fn read_migration(&mut self, aws: &Aws, hints: &Hints) -> Result<()> {
        let notes = self.notes()?;
        if notes.is_empty() && hints.target.is_none() {
            return Ok(());
        }
        self.adopt_spare(aws, hints).await?;
        let named: Vec<_> = self.folders().filter_map(|folder| self.named_in(folder)).collect();
        self.read_providers(aws, named).await?;
        for options in notes.iter().map(|(.., options)| options).chain(&hints.target) {
            self.read_outside(aws, options, hints).await?;
            if options.access == Some(AccessKind::Control)
                && !self.accesses.iter().any(|it| it.kind == AccessKind::Control)
            {
                self.read_controls(aws).await?;
            }
        }
        self.migration = self.marked_migration()?;
        Ok(())
    }

    fn marked_migration(&self) -> Result<Option<Migration>> {
        let notes = self.notes()?;
        let note = |words: &[&str]| notes.iter().find(|(_, word, _)| words.contains(&&**word));
        let Some((issuer, word, options)) = note(&["to", "back"]).or(note(&["from", "finish"])) else {
            return Ok(None);
        };
        // With its documents or its distribution lost, it is no issuer to go by.
        let Some(marked) = self.side_at(issuer) else { return Ok(None) };
        let other = self.side_beside(&marked.location, options)?;
        let (old, new) = if ["to", "back"].contains(&&**word) { (marked, other) } else { (other, marked) };
        let direction = match () {
            () if word == "back" => Direction::Aborting,
            () if note(&["finish"]).is_some() || !old.is_registered => Direction::Finishing,
            () => Direction::Forward,
        };
        let mut migration = Migration { old, new, direction, is_ending: false };
        let left = migration.kept_and_left().1;
        let has_lost_trust = left.location.issuer.as_ref().is_some_and(|it| self.trust.is_partly_lost(it));
        migration.is_ending = direction != Direction::Forward && (!left.is_registered || has_lost_trust);
        Ok(Some(migration))
    }

    fn side_at(&self, issuer: &Issuer) -> Option<Side> {
        let location = Location { issuer: Some(issuer.clone()), host: self.host_of(issuer)? };
        let certificate = self.distribution_of(issuer).and_then(|live| live.certificate.as_ref()?.parse().ok());
        Some(Side { certificate: certificate.filter(|_| location.alias().is_some()), location, is_registered: true })
    }

    /// The issuer that `wish` describes, as it is or would be beside `first`.
    fn side_beside(&self, first: &Location, options: &HostOptions) -> Result<Side> {
        let root = self.own_bucket_in(options.is_regional).folder("");
        let location = match (&options.existing, &options.url) {
            (Some(path), url) => {
                let folder = self.folder_at(path);
                let issuer = url.clone().unwrap_or_else(|| folder.s3_issuer());
                Location { host: Host::serving(&issuer, folder), issuer: Some(issuer) }
            }
            (None, Some(url)) if options.is_elsewhere() => {
                Location { issuer: Some(url.clone()), host: Host::Elsewhere(url.clone()) }
            }
            (None, None) if !options.is_private => {
                // The provider may have any of the bucket's URLs.
                let is_it = |it: &&Issuer| self.host_of(it) == Some(Host::S3(root.clone())) && self.is_tagged(it);
                Location {
                    issuer: Some(self.providers.keys().find(is_it).cloned().unwrap_or(root.s3_issuer())),
                    host: Host::S3(root),
                }
            }
            (None, url) => {
                let live = self.distribution_beside(first);
                let access = live.and_then(|live| live.access.as_ref()).map(|it| it.kind).or(options.access);
                let folder = if first.host.folder() == Some(&root) { root.bucket.folder(ASIDE) } else { root };
                let host = Host::CloudFront { folder, access: access.unwrap_or(self.access_kind(None)) };
                Location { issuer: url.clone().or(live.map(LiveDistribution::issuer)), host }
            }
        };
        let provider = location.issuer.as_ref().map(|it| self.provider(it).clone().known()).transpose()?.flatten();
        // Someone else's provider for that URL does not make it ours.
        let is_ours = |it: &&Issuer| provider.is_some() && (self.is_tagged(it) || self.trust.by_ours.contains(it));
        let registered = location.issuer.as_ref().filter(is_ours).and_then(|it| self.side_at(it));
        Ok(registered.unwrap_or(Side { location, is_registered: false, certificate: options.certificate.clone() }))
    }

    /// For a run that is given its provider, and looks at nothing else: the other issuer of that provider's migration,
    /// if the stack's roles trust it. Also returns whether the migration has begun to end.
    pub fn twin_of(&self, issuer: &Issuer) -> Option<(&Issuer, bool)> {
        let note = |issuer| {
            let tags = &self.provider(issuer).present()?.tags;
            Some((tags::owners(tags).next()?, tags::value(tags, mark::MIGRATION)?))
        };
        let (owner, mark) = note(issuer)?;
        self.trust.by_ours.iter().filter(|other| *other != issuer).find_map(|other| {
            let (_, its_mark) = note(other).filter(|(its_owner, _)| *its_owner == owner)?;
            let is_headed = [mark, its_mark].iter().any(|it| it.starts_with("finish ") || it.starts_with("back "));
            Some((other, is_headed && self.trust.is_partly_lost(other)))
        })
    }

    /// A distribution of the stack that does not serve this location.
    pub fn distribution_beside(&self, location: &Location) -> Option<&LiveDistribution> {
        self.distributions.iter().find(|ours| location.issuer.as_ref().is_none_or(|it| !ours.answers_for(it)))
    }

    /// The migration to the host that `wish` describes, begun or not. `None` if the issuer lives there already.
    pub fn migration_to(&self, options: &HostOptions) -> Result<Option<Migration>> {
        let name = &self.stack.name;
        let old = self.migration.as_ref().map(|it| it.old.clone()).or_else(|| self.side_at(self.in_service()?));
        let old = old.ok_or_else(|| match self.in_service() {
            Some(issuer) => Error::refused(format!("the roles of {name} trust {issuer}, which is not its own issuer"))
                .hint("migrate the stack that has the issuer, and name these roles with --include-role"),
            None => Error::refused(format!("{name} has no issuer in service"))
                .hint("check --name and --region; create-all makes one"),
        })?;
        self.named(options)?;
        let mut options =
            HostOptions { is_private: options.is_private || options.certificate.is_some(), ..options.clone() };
        if options.is_private {
            let kept = old.location.host.access();
            options.access =
                Some(self.access_for(options.is_hardened.then_some(AccessKind::Control).or(options.access).or(kept))?);
        }
        let new = self.side_beside(&old.location, &options)?;
        match &self.migration {
            Some(begun) if !begun.new.options().is_same_place(&new.options()) => Err(Error::refused(format!(
                "{name} is moving from {} to {} already",
                begun.old.name(),
                begun.new.name()
            ))
            .hint("end that first, with --finish or --abort")),
            Some(begun) if begun.new.is_registered => Ok(Some(begun.clone())),
            None if old.options().is_same_place(&new.options()) => Ok(None),
            _ => {
                let migration = Migration { old, new, direction: Direction::Forward, is_ending: false };
                check_regional(&migration.new.location, &options)?;
                self.check_can_move(&migration).map(|()| Some(migration))
            }
        }
    }

    fn check_can_move(&self, migration: &Migration) -> Result<()> {
        let Migration { old, new, .. } = migration;
        let (from, to) = (&old.location.host, &new.location.host);
        Error::all([from, to].map(|host| self.obstacle(Some(host))).into_iter().flatten())?;
        if let Some(unknown) = self.cloudfront_unknown.clone().filter(|_| from.access().or(to.access()).is_some()) {
            return Err(unknown.into());
        }
        if to.is_own() && !from.is_own() {
            self.stack.name.check_fits_new_issuer()?;
        }
        let refuse = |problem: String, hint: &str| Err(Error::refused(problem).hint(hint));
        if old.location.issuer == new.location.issuer {
            let problem = format!("the issuer would still be {}, and two hosts cannot share a URL", old.name());
            return refuse(problem, "move to another URL first, and then back to this one");
        }
        if let Some(folder) = to.folder().filter(|it| Some(*it) == migration.old_aside().host.folder()) {
            return refuse(format!("{folder} cannot hold the documents of both issuers"), "choose another prefix");
        }
        if from.is_own() && !from.is_managed() && from.own_bucket() == to.own_bucket() && to.is_managed() {
            return refuse(
                format!(
                    "someone else's CDN serves {} from the stack's bucket, and a new bucket policy could shut it out",
                    old.name()
                ),
                "move to another bucket, with --bucket-namespace account-regional or --existing-bucket",
            );
        }
        if [old, new].iter().any(|side| {
            !tags::fits_value(&migration.mark_on(side)) || !tags::fits_value(&format!("finish {}", side.options()))
        }) {
            return refuse(
                format!("the two hosts do not fit the mark {}", mark::MIGRATION),
                "choose a shorter URL or prefix, without ~ or %",
            );
        }
        if self.published(from).kids().is_empty() {
            DOCUMENTS.iter().try_for_each(|name| self.document_at(from, name).clone().known().map(drop))?;
            return refuse(
                format!("no key of {} can be found", old.name()),
                "run `credstrap verify`, and repair the issuer first",
            );
        }
        match &new.location.issuer {
            Some(issuer) if !to.is_managed() || new.location.alias().is_some() => {
                self.check_not_a_strangers(issuer, to.folder().filter(|_| !to.is_own()))
            }
            _ => Ok(()),
        }
    }

    /// During a migration, flags may name either host.
    pub fn choose_in(&self, migration: &Migration, main: &Side, asked: &HostOptions) -> Choice {
        let fits = |side: &Side| self.fits(&side.location, asked) && (!asked.is_regional || side.options().is_regional);
        let (name, old, new) = (&self.stack.name, migration.old.name(), migration.new.name());
        let third = (!fits(&migration.old) && !fits(&migration.new)).then(|| {
            Error::refused(format!("{name} is moving from {old} to {new}, and the flags name a third host")).hint(MOVE)
        });
        let refusal = self.obstacle(Some(&main.location.host)).or(third);
        Choice {
            location: Some(main.location.clone()).filter(|_| refusal.is_none()),
            issuer: main.location.issuer.clone(),
            refusal,
            warning: None,
        }
    }
}
