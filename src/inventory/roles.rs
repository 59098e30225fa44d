//! Finding a stack's roles among all of the account's.

use std::collections::{BTreeMap, BTreeSet};

use futures::try_join;

use super::{Reader, each};
use crate::aws::Reply;
use crate::resource::role::read;
use credstrap_core::model::Fact;
use credstrap_core::model::error::Result;
use credstrap_core::model::inventory::{Inventory, RoleSummary};
use credstrap_core::model::names::Issuer;

/// The roles to look at, beyond those whose names and descriptions fit the stack.
#[derive(Default)]
pub struct RoleQuery {
    /// Looked up if the listing has them, or cannot be read.
    pub usual: BTreeSet<String>,
    pub exact: Vec<String>,
    /// The own policies of the usual ones are read at once, which saves a round trip later.
    pub reads_policies: bool,
    /// Every role that trusts the stack's issuer is looked up, whoever's it is.
    pub includes_others: bool,
}

impl Reader<'_> {
    pub(super) async fn role_listing(&self) -> Result<()> {
        let listing = read::list(self.aws).await.fact()?;
        self.record().role_listing = listing;
        Ok(())
    }

    pub(super) async fn likely_roles(&self, query: &RoleQuery) -> Result<()> {
        let read = async |name: String| {
            let reads_policy = query.reads_policies && query.usual.contains(&name);
            let policy = async {
                if reads_policy {
                    self.own_policy(&name).await
                } else {
                    Ok(())
                }
            };
            try_join!(self.role(&name), policy).map(drop)
        };
        // Those that state names need not wait for the listing.
        let recorded: BTreeSet<String> = self
            .so_far()
            .state
            .resources
            .roles
            .values()
            .map(|record| record.arn.name().into())
            .collect();
        try_join!(self.role_listing(), each(recorded.clone(), &read))?;
        let mut others = likely_names(&self.so_far(), query);
        others.retain(|name| !recorded.contains(name));
        each(others, &read).await
    }

    /// A role of any name may be the stack's. This looks up the chosen ones that trust these
    /// issuers.
    pub async fn roles_trusting(
        &self,
        issuers: &[Issuer],
        is_chosen: impl Fn(&RoleSummary) -> bool,
    ) -> Result<()> {
        each(
            self.unread_roles_trusting(issuers, is_chosen),
            async |name| self.role(&name).await,
        )
        .await
    }

    /// A least policy cannot read other people's roles, which is what these most likely are.
    pub(super) async fn readable_workload_roles(&self, issuers: &[Issuer]) -> Result<()> {
        let read = async |name: String| {
            if let Fact::Present(role) = read::look_up(self.aws, &name).await? {
                self.record()
                    .roles
                    .insert(name.to_lowercase(), Fact::Present(role));
            }
            Ok(())
        };
        each(
            self.unread_roles_trusting(issuers, RoleSummary::may_be_a_workloads),
            read,
        )
        .await
    }

    fn unread_roles_trusting(
        &self,
        issuers: &[Issuer],
        is_chosen: impl Fn(&RoleSummary) -> bool,
    ) -> BTreeSet<String> {
        let inventory = self.so_far();
        let trusting = issuers
            .iter()
            .flat_map(|issuer| inventory.roles_trusting(issuer));
        let unread =
            trusting.filter(|role| inventory.role(role.name()).is_unasked() && is_chosen(role));
        unread.map(|role| role.name().into()).collect()
    }

    /// It finds a role that is too new for the listing too.
    pub async fn role(&self, name: &str) -> Result<()> {
        let live = read::look_up(self.aws, name).await?;
        self.record().roles.insert(name.to_lowercase(), live);
        Ok(())
    }

    pub(super) async fn role_if_unread(&self, name: &str) -> Result<()> {
        if !self.so_far().role(name).is_unasked() {
            return Ok(());
        }
        let spelt = match self.so_far().role_summary(name) {
            Fact::Present(listed) => listed.name().to_string(),
            Fact::Absent | Fact::Unknown(_) => name.into(),
        };
        self.role(&spelt).await
    }

    pub(super) async fn own_policy(&self, role: &str) -> Result<()> {
        let mut policy = read::inline_policy(self.aws, role, role).await.fact()?;
        // Credentials that may not read it may still list it.
        if policy.unknown().is_some()
            && read::inline_policy_names(self.aws, role)
                .await
                .is_ok_and(|all| !all.iter().any(|name| name == role))
        {
            policy = Fact::Absent;
        }
        self.record().policies_mut(role).own = policy;
        Ok(())
    }

    pub(super) async fn other_policies(&self, role: &str) -> Result<()> {
        let policies = read::other_policies(self.aws, role).await.fact()?;
        self.record().policies_mut(role).others = policies;
        Ok(())
    }

    pub(super) async fn attachments(&self, role: &str) -> Result<()> {
        let attached = read::attached(self.aws, role).await.fact()?;
        self.record().policies_mut(role).attached = attached;
        Ok(())
    }
}

/// Each role once, as the listing spells it if it has it.
fn likely_names(inventory: &Inventory, query: &RoleQuery) -> Vec<String> {
    let listing = inventory.listed_roles().next();
    let recorded = inventory
        .state
        .resources
        .roles
        .values()
        .map(|record| record.arn.name());
    let mut names: Vec<&str> = recorded
        .chain(query.exact.iter().map(String::as_str))
        .collect();
    names.extend(
        query
            .usual
            .iter()
            .map(String::as_str)
            .filter(|name| listing.is_none_or(|it| it.get(name).is_some())),
    );
    names.extend(
        listing
            .into_iter()
            .flat_map(|it| it.likely_of(&inventory.stack.name))
            .map(RoleSummary::name),
    );
    let spelt = |name| {
        listing
            .and_then(|listing| listing.get(name))
            .map_or(name, RoleSummary::name)
    };
    let distinct: BTreeMap<_, _> = names
        .into_iter()
        .map(|name| (name.to_lowercase(), spelt(name)))
        .collect();
    distinct.into_values().map(String::from).collect()
}
