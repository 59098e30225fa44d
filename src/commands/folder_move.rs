//! Moving a live issuer's documents to another folder of its bucket, behind its distribution.
//! The first folder has to stay as it is until this has ended.

use super::desired::Desired;
use super::observe::View;
use crate::host::serving::{self, Fault};
use crate::model::Late;
use crate::model::error::{Error, Kind, Result};
use crate::model::host::{Host, Location};
use crate::model::inventory::LiveDistribution;
use crate::model::keys::KeyChange;
use crate::model::names::{Folder, Issuer};
use crate::resource::distribution::Distribution;
use crate::resource::{Phase, Plan, Resources};

pub struct FolderMove<'a> {
    view: &'a View,
    desired: &'a Desired,
    live: &'a LiveDistribution,
    issuer: Issuer,
    to: Host,
    distribution: Distribution,
}

impl<'a> FolderMove<'a> {
    /// `None` unless the stack's own distribution serves that location.
    pub fn new(view: &'a View, desired: &'a Desired, to: &Location) -> Option<Self> {
        let (located, issuer) = (&view.inventory.located(), to.issuer.clone()?);
        let (live, provider) = (located.distribution_of(&issuer)?, Late::new(Some(view.aws.provider_arn(&issuer))));
        let distribution = located.distribution_for(&to.host, Some(live), desired.tagging.clone(), provider)?;
        Some(Self {
            view,
            desired,
            live,
            issuer,
            to: to.host.clone(),
            distribution: Distribution { sets_path: true, ..distribution },
        })
    }

    pub fn moves(&self) -> bool {
        self.view.inventory.located().host_of(&self.issuer).as_ref() != Some(&self.to)
    }

    /// Until then some edges may use another folder, or another origin access.
    pub async fn await_earlier_change(&self) -> Result<()> {
        if self.live.deployed { Ok(()) } else { self.await_deployed().await }
    }

    async fn await_deployed(&self) -> Result<()> {
        self.view.aws.journal.stage("CloudFront deployment", self.distribution.await_deployed(&self.view.aws)).await
    }

    pub async fn run(&self) -> Result<()> {
        let (View { aws, inventory, .. }, mut list) = (self.view, Resources::default());
        let located = &inventory.located();
        let keys = located.key_change_for(self.desired.migration.as_ref(), &self.to, &KeyChange::default());
        if let Some(documents) = located.documents_of(&self.to, self.desired.tagging.clone()) {
            located.add_documents(&mut list, documents, Some(self.distribution.provider.clone()), &keys);
        }
        list.add(self.distribution.clone());
        let (mut moved, folder) = (Resources::default(), &self.distribution.folder);
        moved.add_twins(list, &format!("for {folder}"));
        let plan = Plan::new(&aws.remembering(), &moved).await?;
        plan.approve(Vec::new(), &aws.journal)?;
        let work = async {
            plan.run(aws, Phase::RetiredKeys).await?;
            plan.run(aws, Phase::Documents).await?;
            self.check_is_readable(folder).await?;
            plan.run(aws, Phase::Distribution).await
        };
        aws.journal.stage(&format!("Moving the documents to {folder}"), work).await?;
        self.await_deployed().await
    }

    /// A distribution that serves the root shows beforehand whether it may read the folder.
    async fn check_is_readable(&self, folder: &Folder) -> Result<()> {
        if !self.live.origin_path.is_empty() || self.desired.settings.internal {
            return Ok(());
        }
        let below = Issuer::at(format!("{}/{}", self.issuer.without_scheme(), folder.path));
        match serving::read(&self.view.aws, &below, None).await?.keys {
            Err(Fault::Forbidden(why) | Fault::Wrong(why)) => {
                Err(Error::new(Kind::Check, format!("the distribution cannot serve {folder}: {why}")).hint(
                    "look for a Deny in the bucket policy, or SSE-KMS on the bucket; then run the same command again",
                ))
            }
            _ => Ok(()),
        }
    }
}
