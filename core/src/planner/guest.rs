//! How the stack should be in another account, and the marks that lead there.

use super::resource::{Marked, Marks, Provider, Resources};
use super::{Desired, Phase, Removal};
use crate::model::error::Result;
use crate::model::host::Located;
use crate::model::inventory::Inventory;
use crate::model::names::Issuer;
use crate::model::refusal::Refusal;
use crate::model::tags;
use crate::model::tags::{Tagging, Tags, mark};
use std::collections::BTreeSet;

pub struct Guest {
    /// Its roles.
    pub desired: Desired,
    pub providers: Vec<Provider>,
    /// Of our providers there that no role needs any more.
    pub removals: Vec<Removal>,
    /// `None` once nothing there trusts the stack's issuer.
    pub mark: Option<String>,
}

impl Guest {
    pub fn account(&self) -> &str {
        &self.desired.state.account
    }

    fn resources(&self) -> Resources {
        let mut list = Resources::default();
        let mut roles = Resources::default();
        for (index, provider) in self.providers.iter().enumerate() {
            let mut one = Resources::default();
            one.add_during(Phase::GuestProviders, provider.clone());
            list.add_with_suffix(
                one,
                if index == 0 {
                    ""
                } else {
                    "of the other issuer"
                },
            );
        }
        self.desired.add_roles(&mut roles);
        for listed in roles.0 {
            let goes = listed.resource.phase() >= Phase::Leaving;
            list.add_during(
                if goes {
                    Phase::RemoveGuestRoles
                } else {
                    Phase::GuestRoles
                },
                listed.resource,
            );
        }
        self.removals
            .iter()
            .for_each(|removal| list.add_during(Phase::RemoveGuestProviders, removal.clone()));
        list
    }
}

fn mark_key(account: &str) -> String {
    format!("{}{account}", mark::ACCOUNT)
}

impl Desired {
    /// Key and value, for each account that stays.
    pub(super) fn account_marks(&self) -> impl Iterator<Item = (String, String)> {
        self.guests
            .iter()
            .filter_map(|guest| Some((mark_key(guest.account()), guest.mark.clone()?)))
            .chain(
                self.unentered
                    .iter()
                    .map(|(account, mark)| (mark_key(account), mark.clone())),
            )
    }

    /// Copies the marks to the stack's bucket, or without one to a role, so that a lost provider
    /// does not take them along. The copies of the `gone` marks are removed wherever they are.
    fn add_copies_of_marks(
        &self,
        list: &mut Resources,
        located: &Located<'_>,
        gone: &BTreeSet<String>,
    ) {
        let bucket = located
            .own
            .tags()
            .map(|tags| (Marked::Bucket(located.own.bucket.clone()), tags));
        let departing: Vec<_> = self.departing().collect();
        let staying = located
            .inventory
            .our_roles()
            .filter(|role| !departing.contains(&&role.summary.arn));
        let roles = staying.map(|role| (Marked::Role(role.summary.name().into()), &role.tags));
        let holders: Vec<_> = bucket.into_iter().chain(roles).collect();

        // A run that converges the bucket sets them along with its other tags.
        let converges_bucket = self
            .location
            .as_ref()
            .is_some_and(|location| location.host.is_own());
        let has_no_copy =
            |(key, _): &(String, String)| holders.iter().all(|(_, tags)| !tags.contains_key(key));
        let notes: Tags = self.account_marks().filter(has_no_copy).collect();
        if !notes.is_empty() && !converges_bucket {
            let tagging = Tagging {
                notes,
                ..Tagging::default()
            };
            // A role that the run makes takes them at once, so that a rerun has nothing to add.
            match (holders.first(), list.first_role()) {
                (Some((on, _)), _) => list.add(Marks {
                    on: on.clone(),
                    tagging,
                }),
                (None, Some(role)) => role.tagging.notes.extend(tagging.notes),
                (None, None) => {}
            }
        }

        for (on, _) in holders
            .into_iter()
            .filter(|(_, tags)| gone.iter().any(|key| tags.contains_key(key)))
        {
            let tagging = Tagging {
                remove: gone.clone(),
                ..Tagging::default()
            };
            list.add_during(Phase::ForgetAccounts, Marks { on, tagging });
        }
    }

    pub(super) fn add_guests(&self, list: &mut Resources, located: &Located<'_>) {
        self.guests
            .iter()
            .for_each(|guest| list.add_all_in(guest.account(), guest.resources()));
        let emptied = self
            .guests
            .iter()
            .filter(|guest| guest.mark.is_none())
            .map(Guest::account);
        let gone: BTreeSet<_> = emptied
            .chain(self.forgotten.iter().map(String::as_str))
            .map(mark_key)
            .collect();
        self.add_copies_of_marks(list, located, &gone);
        // A run that converges the issuer sets the marks along with the provider's other tags.
        let set: Tags = self
            .account_marks()
            .filter(|_| self.location.is_none())
            .collect();
        for provider in self.providers() {
            let marks = |tagging| Marks {
                on: Marked::Provider(provider.clone()),
                tagging,
            };
            if !set.is_empty() {
                list.add(marks(Tagging {
                    set: set.clone(),
                    ..Tagging::default()
                }));
            }
            if !gone.is_empty() {
                list.add_during(
                    Phase::ForgetAccounts,
                    marks(Tagging {
                        remove: gone.clone(),
                        ..Tagging::default()
                    }),
                );
            }
        }
    }
}

impl Inventory {
    /// For a guest. Fails if its account keeps a provider for an issuer whose name is about to be
    /// freed.
    pub(super) fn check_lets_go_of(&self, issuer: &Issuer) -> Result<()> {
        if self
            .provider(issuer)
            .known()?
            .is_none_or(|live| tags::is_ours(&live.tags, &self.stack.name))
        {
            return Ok(());
        }
        let problem = format!(
            "credstrap did not make the identity provider {}, so that stays",
            self.provider_arn(issuer)
        );
        Err(Refusal::NotOurs.because(problem).hint(
            "have it deleted first: while it exists, whoever takes the \
             issuer's name could log in to that account",
        ))
    }
}
