//! What the stack has in other accounts. An account that cannot be entered stays unknown.

use super::{Reader, RoleQuery, each};
use credstrap_core::model::Fact;
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::inventory::{Inventory, LiveProvider, LostIssuer, Visit};
use credstrap_core::model::names::{Entrance, WayIn};
use credstrap_core::planner::resource::Listed;
use std::collections::BTreeSet;

impl Reader<'_> {
    pub async fn guests(&self, roles: &RoleQuery) -> Result<()> {
        let profiles: BTreeSet<_> = self
            .so_far()
            .leads
            .entrances
            .ways()
            .filter(|way| way.account().is_none())
            .cloned()
            .collect();
        each(profiles, async |way| self.profile(way).await).await?;
        each(
            self.ask(|located| located.accounts_to_enter()),
            async |account| {
                let entrance = self.ask(|located| located.entrance_to(&account));
                let guest = self
                    .guest(&account, entrance.as_ref(), roles)
                    .await
                    .map_or_else(Fact::failed, Fact::Present);
                self.record()
                    .visits
                    .insert(account, Visit { entrance, guest });
                Ok(())
            },
        )
        .await
    }

    async fn profile(&self, way: WayIn) -> Result<()> {
        let name = way.to_string();
        let entered = self
            .aws
            .enter(&Entrance {
                way,
                external_id: None,
            })
            .await?;
        self.record()
            .profiles
            .insert(name, Fact::Present(entered.account));
        Ok(())
    }

    async fn guest(
        &self,
        account: &str,
        entrance: Option<&Entrance>,
        roles: &RoleQuery,
    ) -> Result<Inventory> {
        let no_way = |problem: String| {
            Error::new(Kind::Credentials, problem)
                .hint("pass --in-account, with a profile or a role of that account")
        };
        let entrance = entrance.ok_or_else(|| {
            no_way("it is entered through a profile, whose name AWS does not hold".into())
        })?;
        let aws = self.aws.enter(entrance).await?;
        if aws.account != account {
            return Err(no_way(format!(
                "{} leads to the account {}",
                entrance.way, aws.account
            )));
        }
        let mut unread = self.so_far().unread_guest(account)?;
        let issuers = self.ask(|located| located.issuers_for_guests());
        unread.leads.issuers_at_home.clone_from(&issuers);
        unread.leads.lost = self.so_far().lost_issuer().map(|issuer| LostIssuer {
            issuer: issuer.clone(),
            provider: LiveProvider::default(),
        });
        let reader = Reader::new(&aws, unread);
        futures::try_join!(
            reader.likely_roles(roles),
            reader.provider_listing(),
            reader.providers(issuers.clone())
        )?;
        reader
            .roles_trusting(&issuers, |_| roles.includes_others)
            .await?;
        reader.readable_workload_roles(&issuers).await?;
        reader.trusted_providers().await?;
        Ok(reader.finish())
    }

    /// Adds to a guest's inventory what these of its resources need.
    pub(super) async fn resources_in(&self, account: &str, resources: &[&Listed]) -> Result<()> {
        let (aws, known) = (
            self.aws.at(Some(account))?,
            self.so_far().at(Some(account)).cloned(),
        );
        let reader = Reader::new(
            &aws,
            known.map_or_else(|| self.so_far().unread_guest(account), Ok)?,
        );
        each(resources, async |listed| {
            reader.resource(&listed.resource, None).await
        })
        .await?;
        let mut inventory = self.record();
        let visit = inventory.visits.entry(account.into()).or_insert(Visit {
            entrance: None,
            guest: Fact::NOT_ASKED,
        });
        visit.guest = Fact::Present(reader.finish());
        Ok(())
    }
}
