//! Collects what a command asks for, side by side. A read that is denied is recorded, and the rest
//! goes on.

mod account;
mod buckets;
mod cloudfront;
pub mod cluster;
mod exposure;
mod guests;
mod issuer;
pub mod live_cluster;
pub mod logins;
pub mod neighbours;
pub mod output;
pub mod preflight;
mod reachable;
mod resources;
mod roles;
mod served;
pub mod trials;

use std::cell::{Ref, RefCell, RefMut};

use futures::{StreamExt, TryStreamExt, stream, try_join};

use crate::aws::Aws;
use crate::resource::{escrow, sts};
use crate::system::clock;
use credstrap_core::model::Fact;
use credstrap_core::model::error::Result;
use credstrap_core::model::host::Located;
use credstrap_core::model::inventory::Inventory;
use credstrap_core::model::names::ProviderArn;
use credstrap_core::planner::deletion::{EscrowSigns, escrow_signs};

pub use account::{Depth, SurveyQuery, survey};
pub use issuer::{Search, may_be_a_stacks};
pub use roles::RoleQuery;

/// Reads in progress at once, for one list of things. How many calls are in flight is up to the
/// rate gates.
const SIDE_BY_SIDE: usize = 32;

/// An inventory in the making. Each method adds to it what it lacks.
pub struct Reader<'a> {
    aws: &'a Aws,
    found: RefCell<Inventory>,
}

impl<'a> Reader<'a> {
    /// Goes on from what `inventory` has.
    pub fn new(aws: &'a Aws, inventory: Inventory) -> Self {
        Self {
            aws,
            found: RefCell::new(inventory),
        }
    }

    pub fn finish(self) -> Inventory {
        // Only the replies have shown what time it is at AWS.
        Inventory {
            time: clock::now(),
            ..self.found.into_inner()
        }
    }

    /// Never to be held across an `await`.
    fn so_far(&self) -> Ref<'_, Inventory> {
        self.found.borrow()
    }

    fn record(&self) -> RefMut<'_, Inventory> {
        self.found.borrow_mut()
    }

    /// Asks what the facts so far say of the issuer, to know where to look next.
    pub fn ask<T>(&self, question: impl FnOnce(&Located<'_>) -> T) -> T {
        question(&self.so_far().located())
    }

    /// The stack's issuer and roles. It takes rounds: roles name a provider, which names a bucket.
    pub async fn stack(&self, roles: &RoleQuery, search: Search) -> Result<()> {
        try_join!(self.parts_of_its_name(), self.likely_roles(roles))?;
        self.follow_hints(search).await?;
        let issuers = self.ask(|located| located.issuers());
        self.roles_trusting(&issuers, |role| {
            roles.includes_others || role.may_be_a_workloads()
        })
        .await?;
        self.trusted_providers().await?;
        self.issuers_without_a_distribution().await;
        self.ask(|located| located.problem.clone().map_or(Ok(()), Err))
    }

    /// For a run that is given its provider.
    pub async fn roles_of(&self, provider: &ProviderArn, roles: &RoleQuery) -> Result<()> {
        let issuer = std::slice::from_ref(&provider.issuer);
        try_join!(self.likely_roles(roles), self.providers(issuer.to_vec()))?;
        self.readable_workload_roles(issuer).await?;
        self.trusted_providers().await
    }

    /// The stack, and all that could be the stack's although nothing names it.
    pub async fn for_deletion(&self) -> Result<()> {
        self.stack(&RoleQuery::default(), Search::Always).await?;
        let issuers = self.ask(|located| {
            located
                .known_issuers()
                .own()
                .into_iter()
                .filter(|it| located.owns(it))
                .collect::<Vec<_>>()
        });
        let escrow = async {
            if self.ask(escrow_signs) != EscrowSigns::RuledOut {
                self.escrow_if_in_reach(false).await;
            }
            Ok(())
        };
        let roles = RoleQuery::default();
        try_join!(
            self.guests(&roles),
            self.roles_trusting(&issuers, |_| true),
            self.other_objects(),
            escrow
        )
        .map(drop)
    }

    /// Every role that trusts the stack's issuers, whoever's it is, in all the stack's accounts.
    pub async fn all_trusting_roles(&self) -> Result<()> {
        self.roles_trusting(&self.ask(|located| located.issuers()), |_| true)
            .await?;
        self.guests(&RoleQuery {
            includes_others: true,
            ..RoleQuery::default()
        })
        .await
    }

    pub async fn account_of_key(&self, access_key: &str) {
        let account = sts::account_of_key(self.aws, access_key).await;
        self.record().account_of_key =
            account.map_or_else(|error| Fact::Unknown(error.failed_read()), Fact::from);
    }

    pub async fn escrow(&self, with_key: bool) -> Result<()> {
        let name = self.so_far().stack.name.clone();
        let secret = if with_key {
            escrow::read(self.aws, &name).await?
        } else {
            escrow::describe(self.aws, &name).await?
        };
        self.record().escrow = secret;
        Ok(())
    }

    /// Secrets Manager may be out of reach where it was never used.
    pub async fn escrow_if_in_reach(&self, with_key: bool) {
        if let Err(error) = self.escrow(with_key).await {
            self.record().escrow = Fact::failed(error);
        }
    }
}

/// Reads each item, some at a time, so that memory does not grow with their number.
async fn each<T>(
    items: impl IntoIterator<Item = T>,
    read: impl AsyncFn(T) -> Result<()>,
) -> Result<()> {
    stream::iter(items)
        .map(|item| Box::pin(read(item)))
        .buffer_unordered(SIDE_BY_SIDE)
        .try_collect()
        .await
}
