//! The one list of an issuer's resources.

use super::Phase;
use super::folder_move::FolderMove;
use super::resource::{Distribution, OriginAccess, Provider, Resources, ViewerSettings};
use crate::model::added::{Added, Addition};
use crate::model::host::{Direction, Host, Located, Migration, Side};
use crate::model::inventory::LiveDistribution;
use crate::model::keys::KeyChange;
use crate::model::names::{AUDIENCES, BucketName, CertificateArn, ProviderArn, WebAclArn};
use crate::model::release::ReleaseVersion;
use crate::model::tags::{Tagging, Tags, mark};
use crate::model::{Setting, short_digest};

/// How the issuer should be.
pub struct IssuerSpec {
    pub main: IssuerPart,
    /// During a migration: the other issuer, if logins may depend on it.
    pub other: Option<IssuerPart>,
    pub migration: Option<Migration>,
    /// This run is a step of that migration.
    pub is_migrating: bool,
    pub tagging: Tagging,
    /// What the providers have beside `tagging`.
    pub marks: Vec<(String, Option<String>)>,
    /// For a provider that is yet to be made.
    pub first_release: Option<ReleaseVersion>,
    /// Those of them that lead to other accounts. The bucket has a copy.
    pub account_marks: Tags,
    pub has_escrow: bool,
    /// Where others make the roles, a provider without the owner tag is theirs too.
    pub adopts_provider: bool,
    pub keys: KeyChange,
    pub hardening: Hardening,
}

#[derive(Clone)]
pub struct IssuerPart {
    pub side: Side,
    pub provider: Option<ProviderArn>,
}

#[derive(Clone, Default)]
pub struct Hardening {
    pub is_on: bool,
    /// An origin access control takes the place of any identity that the stack has.
    pub replaces_identity: bool,
    pub access_log: Setting<BucketName>,
    pub web_acl: Setting<WebAclArn>,
    pub certificate: Option<CertificateArn>,
}

/// An issuer's host, with its distribution if it has one.
pub(super) type Served<'a> = (&'a Host, Option<&'a Distribution>);

impl IssuerSpec {
    pub fn add_resources(&self, list: &mut Resources, located: &Located<'_>) {
        let distribution = self.distribution(located, &self.main);
        let main = (&self.main.side.location.host, distribution.as_ref());
        self.add_earlier_folders(list, located);
        let (Some(other), Some(migration)) = (&self.other, &self.migration) else {
            self.add_bucket(list, located, main, None);
            self.add_documents(list, located, &self.main);
            return list.add(self.provider(located, &self.main));
        };
        let mut copies = Resources::default();
        if self.repairs_buckets() {
            self.add_both_hosts(list, &mut copies, located, main, other);
        }
        self.add_documents(list, located, &self.main);
        list.add(self.provider(located, &self.main));
        copies.add_during(Phase::Announcement, self.provider(located, other));
        list.add_with_suffix(
            copies,
            &format!("of the {} issuer", migration.word_for(&other.side)),
        );
    }

    /// An issuer that is about to go is not repaired, and its bucket may be the main one's.
    fn repairs_buckets(&self) -> bool {
        let is_ending = self
            .migration
            .as_ref()
            .is_some_and(|it| it.direction != Direction::Forward);
        !(self.is_migrating && is_ending && self.other.is_some())
    }

    /// The main issuer's bucket, and all that serves the other one.
    fn add_both_hosts(
        &self,
        list: &mut Resources,
        copies: &mut Resources,
        located: &Located<'_>,
        main: Served<'_>,
        other: &IssuerPart,
    ) {
        if located.is_lost_side(&other.side) {
            self.add_bucket(list, located, main, None);
            // Its discovery document is all that leads a later run to it.
            return FolderMove::new(located, &other.side.location)
                .iter()
                .for_each(|moving| {
                    moving.add_resources(copies, self.migration.as_ref(), &self.tagging)
                });
        }
        // Settings for viewers are the main issuer's alone.
        let distribution = self.distribution(located, other).map(|it| Distribution {
            viewer: ViewerSettings::default(),
            ..it
        });
        let second = (&other.side.location.host, distribution.as_ref());
        let shares_bucket = main.0.own_bucket() == second.0.own_bucket();
        self.add_bucket(list, located, main, Some(second).filter(|_| shares_bucket));
        if let Some(moving) = FolderMove::new(located, &other.side.location) {
            return moving.add_resources(copies, self.migration.as_ref(), &self.tagging);
        }
        match &distribution {
            _ if !shares_bucket => self.add_bucket(copies, located, second, None),
            Some(distribution) => self.add_distribution(copies, located, distribution),
            None => {}
        }
        self.add_documents(copies, located, other);
    }

    pub(super) fn marked(&self) -> Tagging {
        self.tagging
            .clone()
            .marked(mark::ESCROW.0, self.has_escrow.then_some(mark::ESCROW.1))
    }

    /// A distribution that changes its origin path serves keys from the earlier one until it is
    /// deployed.
    fn add_earlier_folders(&self, list: &mut Resources, located: &Located<'_>) {
        let Some(migration) = self.migration.as_ref().filter(|_| !self.is_migrating) else {
            return;
        };
        let is_earlier = |host: &Host| migration.registered().all(|it| it.location.host != *host);
        for host in migration
            .hosts_in_use(located)
            .into_iter()
            .filter(is_earlier)
        {
            let mut copies = Resources::default();
            let keys = migration.keys_for(&host, located, &self.keys);
            located
                .documents_of(&host, self.tagging.clone())
                .into_iter()
                .for_each(|it| located.add_key_lists(&mut copies, it, &keys));
            list.add_with_suffix(copies, "under the earlier origin path");
        }
    }

    fn add_documents(&self, list: &mut Resources, located: &Located<'_>, part: &IssuerPart) {
        let host = &part.side.location.host;
        let keys = located.key_change_for(self.migration.as_ref(), host, &self.keys);
        if let Some(mut documents) = located.documents_of(host, self.tagging.clone()) {
            let follows_our_policy =
                host.is_managed() && self.repairs_buckets() && located.acl_doubt(host).is_none();
            documents.may_rely_on_acls &= !follows_our_policy;
            list.add(located.discovery(&documents, part.provider.clone(), &keys));
            located.add_key_lists(list, documents, &keys);
        }
    }

    fn provider(&self, located: &Located<'_>, part: &IssuerPart) -> Provider {
        let host = &part.side.location.host;
        let place = (!host.is_own()).then(|| {
            host.folder()
                .map_or(mark::ELSEWHERE.into(), ToString::to_string)
        });
        let note = self.migration.as_ref().map(|it| it.mark_on(&part.side));
        // Only the run that ends a migration takes its mark away.
        let note = (note.is_some() || self.is_migrating).then_some((mark::MIGRATION, note));
        // The cluster is about to leave that issuer, or no other one is left.
        let forgets_switch =
            (self.is_migrating && !self.is_to_stay(part)).then_some((mark::SWITCHED, None));
        let marks = self
            .marks
            .iter()
            .map(|(key, value)| (key.as_str(), value.clone()))
            .chain([(mark::DOCUMENTS, place)])
            .chain(note)
            .chain(forgets_switch);
        let tagging = marks.fold(self.marked(), |tagging, (key, value)| {
            tagging.marked(key, value.as_deref())
        });
        let is_new = part
            .provider
            .as_ref()
            .is_none_or(|arn| located.provider(&arn.issuer).is_absent());
        let tagging = tagging.noting(
            mark::RELEASE,
            self.first_release
                .as_ref()
                .filter(|_| is_new)
                .map(ToString::to_string),
        );
        let tagging = located
            .key_history()
            .noting_retired(tagging, &[])
            .listing(Added::default().with(Addition::Tag, self.tagging.user_keys()));
        Provider {
            stack: located.stack.name.clone(),
            arn: part.provider.clone(),
            tagging,
            audiences: self.audiences(located, part),
            has_new_domain: false,
            adopts: self.adopts_provider,
        }
    }

    /// The issuer that is to stay takes every token that the other one does.
    fn audiences(&self, located: &Located<'_>, part: &IssuerPart) -> Vec<String> {
        if self.is_to_stay(part) || located.inventory.lost_issuer().is_some() {
            located.audiences()
        } else {
            AUDIENCES.map(String::from).into()
        }
    }

    /// Whether it is the one of a migration's two issuers that stays.
    fn is_to_stay(&self, part: &IssuerPart) -> bool {
        let kept = self
            .migration
            .as_ref()
            .map(|migration| migration.kept_and_left().0);
        kept.is_some_and(|kept| kept.location.issuer == part.side.location.issuer)
    }

    pub(super) fn add_distribution(
        &self,
        list: &mut Resources,
        located: &Located<'_>,
        it: &Distribution,
    ) {
        let stack = located.stack.name.clone();
        let replaces_identity = self.hardening.replaces_identity;
        list.add(OriginAccess {
            stack,
            kind: it.access_kind,
            id: it.access_id.clone(),
            replaces_identity,
        });
        list.add(it.clone());
    }

    fn distribution(
        &self,
        located: &Located<'_>,
        IssuerPart { side, .. }: &IssuerPart,
    ) -> Option<Distribution> {
        let location = &side.location;
        let old = self
            .migration
            .as_ref()
            .map(|it| &it.old.location)
            .filter(|_| !side.is_registered);
        let live = match old {
            Some(old) => located.distribution_beside(old),
            None => {
                let live = location
                    .issuer
                    .as_ref()
                    .and_then(|issuer| located.distribution_of(issuer));
                live.or(located
                    .distributions
                    .first()
                    .copied()
                    .filter(|_| location.alias().is_some()))
            }
        };
        let mut distribution =
            located.distribution_for(&location.host, live, self.tagging.clone())?;
        let Hardening {
            is_on,
            web_acl,
            certificate,
            replaces_identity,
            ..
        } = self.hardening.clone();
        distribution.may_change_access = replaces_identity;
        distribution.viewer = ViewerSettings {
            alias: location.alias().map(String::from),
            certificate,
            web_acl,
            has_root_object: is_on,
        };
        if let Some(old) = old.and_then(|old| old.issuer.as_ref()) {
            distribution.sets_path = true;
            distribution.sibling = located.distribution_of(old).map(|it| it.id.clone());
            // What serves the old issuer may have the stack's name as its reference.
            if !old.without_scheme().contains(".amazonaws.") {
                distribution.reference += &format!("-{}", short_digest(old.without_scheme()));
            }
        }
        Some(distribution)
    }
}

impl Located<'_> {
    pub fn distribution_for(
        &self,
        host: &Host,
        live: Option<&LiveDistribution>,
        tagging: Tagging,
    ) -> Option<Distribution> {
        let Host::CloudFront { folder, access } = host else {
            return None;
        };
        let made = live
            .and_then(|live| live.access.as_ref())
            .into_iter()
            .chain(self.accesses)
            .find(|it| it.kind == *access);
        Some(Distribution {
            id: live.map(|live| live.id.clone()),
            access_id: made.map(|access| access.id.clone()),
            ..Distribution::new(self.stack.name.clone(), folder.clone(), *access, tagging)
        })
    }
}
