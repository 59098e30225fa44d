//! What a stack has in other accounts. In each it is a *guest*: a stack named `NAME@ACCOUNT`, whose
//! issuer is published elsewhere, with an inventory of its own.

use super::Inventory;
use crate::model::error::{Error, Result};
use crate::model::host::Located;
use crate::model::names::{AccountAccess, AccountId, ExternalId, Stack, WayIn, is_account};
use crate::model::refusal::Refusal;
use crate::model::spec::{Spec, State};
use crate::model::tags::mark;
use crate::model::{Fact, FailedRead};
use std::collections::{BTreeMap, BTreeSet};

/// The ways into other accounts that the options give.
#[derive(Clone, Debug, Default)]
pub struct AccountAccesses {
    /// Workloads' own. Their accounts are entered whether a mark names them or not.
    pub asked: Vec<AccountAccess>,
    /// For the accounts that marks name.
    pub offered: Vec<WayIn>,
    /// For any role that has none of its own.
    pub external_id: Option<ExternalId>,
    pub forgotten: Vec<AccountId>,
}

#[derive(Clone, Debug)]
pub struct GuestAccount {
    /// `None` if no way in is known.
    pub account_access: Option<AccountAccess>,
    pub guest: Fact<Inventory>,
}

impl Spec {
    pub fn account_accesses(&self) -> AccountAccesses {
        let inputs = &self.inputs;
        AccountAccesses {
            asked: self
                .workloads
                .values()
                .filter_map(|workload| workload.account_access.clone())
                .collect(),
            offered: inputs.in_account.clone(),
            external_id: inputs.external_id.clone(),
            forgotten: inputs.forget_account.clone(),
        }
    }
}

impl AccountAccesses {
    pub fn ways(&self) -> impl Iterator<Item = &WayIn> {
        self.asked
            .iter()
            .map(|account_access| &account_access.way)
            .chain(&self.offered)
    }

    pub fn forgets(&self, account: &str) -> bool {
        self.forgotten.iter().any(|id| **id == *account)
    }
}

impl Inventory {
    /// The guest's in that account; for `None`, the stack's own.
    pub fn at(&self, account: Option<&str>) -> Option<&Self> {
        account.map_or(Some(self), |account| {
            self.guests().find(|guest| guest.account == account)
        })
    }

    pub fn guest_mut(&mut self, account: &str) -> Option<&mut Self> {
        match &mut self.guest_accounts.get_mut(account)?.guest {
            Fact::Present(guest) => Some(guest),
            _ => None,
        }
    }

    /// Those that could be read. [`Self::unentered`] has the others.
    pub fn guests(&self) -> impl Iterator<Item = &Self> {
        self.guest_accounts
            .values()
            .filter_map(|guest_account| match &guest_account.guest {
                Fact::Present(guest) => Some(guest),
                Fact::Absent | Fact::Unknown(_) => None,
            })
    }

    /// The stack's own account first.
    pub fn in_each_account(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.guests())
    }

    /// Before any read.
    pub fn unread_guest(&self, account: &str) -> Result<Self> {
        let name = self
            .stack
            .name
            .as_guest_from(&self.account)
            .ok_or_else(|| {
                Refusal::Impossible.because(format!(
                    "the name {} is too long for a tag in another account",
                    self.stack.name
                ))
            })?;
        let stack = Stack {
            name,
            region: self.stack.region.clone(),
        };
        Ok(Self::unread(&stack, State::new(&stack, account), self.time))
    }

    pub fn account_behind(&self, way: &WayIn) -> Result<String, FailedRead> {
        match way.account() {
            Some(account) => Ok(account.into()),
            None => self
                .profiles
                .get(&way.to_string())
                .map_or(Ok(None), Fact::known)?
                .cloned()
                .ok_or(FailedRead::NotAsked),
        }
    }

    /// Why each account that the run could not enter is out of sight.
    pub fn unentered(&self) -> impl Iterator<Item = (&String, Error)> {
        self.guest_accounts
            .iter()
            .filter_map(|(account, guest_account)| {
                let error = Refusal::cannot_tell(
                    &format!("what {} has in the account {account}", self.stack.name),
                    guest_account.guest.unknown()?,
                );
                let hint = error
                    .hint
                    .clone()
                    .map(|hint| format!("{hint}. "))
                    .unwrap_or_default();
                Some((
                    account,
                    error.hint(format!(
                        "{hint}If that account is closed, pass --forget-account {account}"
                    )),
                ))
            })
    }
}

impl Located<'_> {
    /// By ID, with the mark's value. The provider's marks outweigh their copies on the bucket or a
    /// role, which outlive a lost provider.
    pub fn marked_accounts(&self) -> BTreeMap<String, String> {
        let copies = self
            .inventory
            .our_roles()
            .map(|role| &role.tags)
            .chain(self.own.tags());
        let tags = copies.chain(self.provider_tags()).flatten();
        let marks = tags.filter_map(|(key, value)| Some((key.strip_prefix(mark::ACCOUNT)?, value)));
        marks
            .filter(|(account, value)| is_account(account) && !value.is_empty())
            .map(|(account, value)| (account.into(), value.clone()))
            .collect()
    }

    /// State stands in for the marks while the provider that had them is gone.
    pub fn accounts_to_enter(&self) -> BTreeSet<String> {
        let inventory = self.inventory;
        let account_accesses = &self.inventory.hints.account_accesses;
        let mut accounts: BTreeSet<_> = self.marked_accounts().into_keys().collect();
        let account_of = |way| inventory.account_behind(way).ok();
        accounts.extend(
            account_accesses
                .asked
                .iter()
                .filter_map(|account_access| account_of(&account_access.way)),
        );
        if self.tagged_providers().next().is_none() {
            accounts.extend(
                inventory
                    .state
                    .accounts
                    .keys()
                    .cloned()
                    .chain(account_accesses.offered.iter().filter_map(account_of)),
            );
        }
        accounts
            .retain(|account| *account != inventory.account && !account_accesses.forgets(account));
        accounts
    }

    /// From the options, else from state, else from the mark.
    pub fn access_to(&self, account: &str) -> Option<AccountAccess> {
        let inventory = self.inventory;
        let account_accesses = &self.inventory.hints.account_accesses;
        let recorded = inventory.state.accounts.get(account);
        let mark = self.marked_accounts().remove(account);
        let marked = mark.and_then(|text| text.parse().ok()).map(WayIn::Role);
        // A role that another machine has marked since is newer than the recorded one.
        let is_current = |way: &&WayIn| marked.is_none() || matches!(way, WayIn::Profile(_));
        let known = account_accesses
            .ways()
            .chain(recorded.map(|it| &it.way).filter(is_current))
            .chain(&marked);
        let way = known
            .filter(|way| {
                inventory.account_behind(way).is_ok_and(|id| id == account)
                    || Some(*way) == recorded.map(|it| &it.way)
            })
            .min_by_key(|way| way.is_bare_account())?;
        let of_workload = account_accesses
            .asked
            .iter()
            .filter(|it| it.way == *way)
            .find_map(|it| it.external_id.clone());
        let external_id = of_workload
            .or(account_accesses.external_id.clone())
            .or(recorded.and_then(|it| it.external_id.clone()));
        Some(AccountAccess {
            way: way.clone(),
            external_id,
        })
    }
}
