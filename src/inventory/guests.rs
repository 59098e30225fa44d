//! What the stack has in other accounts. An account that cannot be entered stays unknown.

use super::{Reader, RoleQuery, each};
use credstrap_core::model::Fact;
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::inventory::{GuestAccount, Inventory, LiveProvider, LostIssuer};
use credstrap_core::model::names::{AccountAccess, WayIn};
use credstrap_core::planner::resource::Listed;
use std::collections::BTreeSet;

impl Reader<'_> {
    pub async fn guests(&self, roles: &RoleQuery) -> Result<()> {
        let profiles: BTreeSet<_> = self
            .so_far()
            .hints
            .account_accesses
            .ways()
            .filter(|way| way.account().is_none())
            .cloned()
            .collect();
        each(profiles, async |way| self.profile(way).await).await?;
        each(
            self.ask(|located| located.accounts_to_enter()),
            async |account| {
                let account_access = self.ask(|located| located.access_to(&account));
                let guest = self
                    .guest(&account, account_access.as_ref(), roles)
                    .await
                    .map_or_else(Fact::failed, Fact::Present);
                self.record().guest_accounts.insert(
                    account,
                    GuestAccount {
                        account_access,
                        guest,
                    },
                );
                Ok(())
            },
        )
        .await
    }

    async fn profile(&self, way: WayIn) -> Result<()> {
        let name = way.to_string();
        let entered = self
            .aws
            .enter(&AccountAccess {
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
        account_access: Option<&AccountAccess>,
        roles: &RoleQuery,
    ) -> Result<Inventory> {
        let no_way = |problem: String| {
            Error::new(Kind::Credentials, problem)
                .hint("pass --in-account, with a profile or a role of that account")
        };
        let account_access = account_access.ok_or_else(|| {
            no_way("it is entered through a profile, whose name AWS does not hold".into())
        })?;
        let aws = self.aws.enter(account_access).await?;
        if aws.account != account {
            return Err(no_way(format!(
                "{} leads to the account {}",
                account_access.way, aws.account
            )));
        }
        let mut unread = self.so_far().unread_guest(account)?;
        let issuers = self.ask(|located| located.known_issuers().for_guests());
        unread.hints.issuers_at_home.clone_from(&issuers);
        unread.hints.lost = self.so_far().lost_issuer().map(|issuer| LostIssuer {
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
        let aws = self.aws.at(Some(account))?;
        let known = self.so_far().at(Some(account)).cloned();
        let reader = Reader::new(
            &aws,
            known.map_or_else(|| self.so_far().unread_guest(account), Ok)?,
        );
        each(resources, async |listed| {
            reader.resource(&listed.resource, None).await
        })
        .await?;
        let mut inventory = self.record();
        let guest_account =
            inventory
                .guest_accounts
                .entry(account.into())
                .or_insert(GuestAccount {
                    account_access: None,
                    guest: Fact::NOT_ASKED,
                });
        guest_account.guest = Fact::Present(reader.finish());
        Ok(())
    }
}
