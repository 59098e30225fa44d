//! Moving a live issuer's documents to another folder of its bucket, behind its distribution.
//! The first folder has to stay as it is until this has ended.

use super::resource::{Distribution, Resources};
use super::stage::Stages;
use super::{DEPLOYMENT, Phase, Work};
use crate::model::host::{Host, Located, Location, Migration};
use crate::model::inventory::LiveDistribution;
use crate::model::keys::KeyChange;
use crate::model::names::{Folder, Issuer};
use crate::model::tags::Tagging;

pub struct FolderMove<'a> {
    located: &'a Located<'a>,
    issuer: Issuer,
    to: Host,
    folder: Folder,
}

impl<'a> FolderMove<'a> {
    /// `None` if the documents are there already, or no distribution of ours is meant to serve
    /// them.
    pub fn new(located: &'a Located<'a>, to: &Location) -> Option<Self> {
        let (Host::CloudFront { folder, .. }, Some(issuer)) = (&to.host, to.issuer.clone()) else {
            return None;
        };
        let is_there = located.host_of(&issuer).as_ref().and_then(Host::folder) == Some(folder);
        (!is_there).then(|| Self {
            located,
            issuer,
            to: to.host.clone(),
            folder: folder.clone(),
        })
    }

    fn distribution(&self) -> Option<&LiveDistribution> {
        self.located.distribution_of(&self.issuer)
    }

    pub fn add_resources(
        &self,
        list: &mut Resources,
        migration: Option<&Migration>,
        tagging: &Tagging,
    ) {
        let located = self.located;
        let keys = located.key_change_for(migration, &self.to, &KeyChange::default());
        let mut copies = Resources::default();
        if let Some(documents) = located.documents_of(&self.to, tagging.clone()) {
            copies.add(located.discovery(
                &documents,
                Some(located.inventory.provider_arn(&self.issuer)),
                &keys,
            ));
            located.add_key_lists(&mut copies, documents, &keys);
        }
        list.add_all_during(Phase::MovedDocuments, copies);
        if let Some(live) = self.distribution()
            && let Some(distribution) =
                located.distribution_for(&self.to, Some(live), tagging.clone())
        {
            list.add_during(
                Phase::OriginPath,
                Distribution {
                    sets_path: true,
                    ..distribution
                },
            );
        }
    }

    pub fn add_stages(&self, stages: &mut Stages, is_internal: bool) {
        stages.then_writes(
            &format!("Copying the documents to {}", self.folder),
            &[Phase::MovedDocuments],
        );
        let Some(live) = self.distribution() else {
            return;
        };
        // A distribution that serves the root shows beforehand whether it may read the folder.
        if live.origin_path.is_empty() && !is_internal {
            stages.then(
                "",
                Work::ProbeFolder(self.issuer.clone(), self.folder.clone()),
            );
        }
        stages.then_writes("The distribution's origin path", &[Phase::OriginPath]);
        stages.then(DEPLOYMENT, Work::AwaitDeployment(live.id.clone()));
    }
}

/// Until a change that was under way has ended, some edges may use another folder, or another
/// origin access.
pub fn await_earlier_change(stages: &mut Stages, located: &Located<'_>, location: &Location) {
    let live = location
        .issuer
        .as_ref()
        .and_then(|issuer| located.distribution_of(issuer));
    if let Some(live) = live.filter(|live| !live.deployed) {
        stages.then(DEPLOYMENT, Work::AwaitDeployment(live.id.clone()));
    }
}
