//! Where a migration goes, and whether it may go on.

mod end;
mod other_accounts;

use std::collections::BTreeSet;

use super::resource::{Marked, Marks};
use super::{Blueprint, Phase, Wanted};
use crate::model::error::{Error, Result};
use crate::model::host::{Direction, HostOptions, Located, Migration, Side};
use crate::model::inventory::Inventory;
use crate::model::names::{Issuer, ProviderArn};
use crate::model::policy::trust;
use crate::model::refusal::Refusal;
use crate::model::spec::Key;
use crate::model::tags::{self, Tagging, mark};
use crate::model::{Fact, Message, join, time};

pub use end::{Remains, cut_trust, remains};
pub use other_accounts::OtherAccounts;

/// The migration that the flags ask for, or else the one that has begun. `None` if the issuer is
/// there already.
pub fn target(wanted: &Wanted, located: &Located<'_>) -> Result<Option<Migration>> {
    located.doubts().check_issuers_are_seen()?;
    located.check_is_not_exported(
        "to move its issuer, hand the stack over to credstrap first: \
         take it out of Terraform's state, and replace each tag credstrap/exported/NAME \
         by the owner tag",
    )?;
    let spec = &wanted.spec;
    let given = HostOptions::from_settings(&wanted.spec.settings);
    let old = located
        .migration
        .as_ref()
        .map(|it| it.old.location.clone())
        .or(located.location());
    let mut asked = old.as_ref().map(HostOptions::of).unwrap_or_default();
    let removes = |key| spec.unsets_by_name(key) || spec.switched_off.contains(&key);
    let keeps_namespace = spec.settings.namespace.is_none() && !removes(Key::Namespace);
    let is_regional = given.is_regional
        || asked.is_regional
            && keeps_namespace
            && given.existing.is_none()
            && !given.is_elsewhere();
    if given.names_host() {
        asked = given;
    } else if [Key::Private, Key::ExistingBucket].into_iter().any(removes) {
        asked = HostOptions::default();
    } else if [Key::IssuerUrl, Key::Certificate].into_iter().any(removes) {
        asked.url = None;
    } else if keeps_namespace && let Some(begun) = &located.migration {
        return located.migration_to(&begun.new.options());
    } else if keeps_namespace && located.in_service().is_some() {
        return Err(Error::usage(format!(
            "no migration of {} has begun, and no flag names a new host",
            wanted.stack.name
        ))
        .hint(
            "pass --create-private-s3-bucket, --existing-bucket, \
             --issuer-url or --bucket-namespace",
        ));
    }
    let is_hardened =
        spec.settings.harden || located.has_mark(Key::Harden.mark()) && !removes(Key::Harden);
    located.migration_to(&HostOptions {
        is_regional,
        is_hardened,
        access: spec.settings.origin_access.or(asked.access),
        ..asked
    })
}

/// The migration that `--finish` or `--abort` is to end. `None` if there is none.
pub fn ending(located: &Located<'_>, direction: Direction) -> Result<Option<Migration>> {
    located.doubts().check_issuers_are_seen()?;
    let Some(found) = &located.migration else {
        let nothing =
            Refusal::Missing.because(format!("{} has no issuer in service", located.stack.name));
        return located
            .in_service()
            .map(|_| None)
            .ok_or(nothing.hint("check --name and --region"));
    };
    let migration = Migration {
        direction,
        ..found.clone()
    };
    let (kept, _) = migration.kept_and_left();
    if found.is_ending && found.direction != direction {
        let flag = if direction == Direction::Aborting {
            "--finish"
        } else {
            "--abort"
        };
        return Err(Refusal::OutOfOrder
            .because(format!("{flag} has begun to remove {}", kept.name()))
            .hint(format!(
                "run {flag} to its end; another migration can follow"
            )));
    }
    if !kept.is_registered {
        return Err(Refusal::OutOfOrder
            .because(format!("the new issuer, {}, is not ready", kept.name()))
            .hint("run migrate-issuer without --finish"));
    }
    kept.location
        .issuer
        .iter()
        .try_for_each(|issuer| located.check_is_not_lost(issuer))?;
    located.doubts().check_roles_are_seen()?;
    end::check_readers_are_seen(located, &migration)?;
    end::check_guests_let_go(located.inventory, &migration)?;
    Ok(Some(migration))
}

/// The two providers of a migration.
pub struct Providers {
    pub kept: ProviderArn,
    pub left: ProviderArn,
}

impl Providers {
    /// `None` if one of the two has no distribution, and so no name.
    pub fn of(inventory: &Inventory, migration: &Migration) -> Option<Self> {
        let (kept, left) = migration.kept_and_left();
        let arn = |side: &Side| Some(inventory.provider_arn(side.location.issuer.as_ref()?));
        Some(Self {
            kept: arn(kept)?,
            left: arn(left)?,
        })
    }

    /// A problem for each role, but the `excused`, that would lose logins without the provider that
    /// is to go.
    pub fn roles_behind(&self, inventory: &Inventory, excused: &[String]) -> Vec<Error> {
        let excused: BTreeSet<_> = excused.iter().map(|name| name.to_lowercase()).collect();
        let mut problems = Vec::new();
        for role in inventory.roles_trusting(&self.left.issuer) {
            let name = role.name();
            let needed = trust::lacking(&role.trust, &self.left, &self.kept);
            if needed.is_empty() || excused.contains(&name.to_lowercase()) {
                continue;
            }
            problems.push(
                if inventory.is_our_role(name)
                    || role
                        .join_of(&inventory.stack.name)
                        .is_some_and(|_| !role.trusts(&self.kept))
                {
                    Refusal::OutOfOrder
                        .because(format!(
                            "the role {name} does not trust {} yet",
                            self.kept.issuer
                        ))
                        .hint("run migrate-issuer without --finish")
                } else {
                    let issuer = &self.left.issuer;
                    let needed = join(needed);
                    let problem = format!(
                        "the role {name} is not the stack's, and trusts only {issuer}. It needs"
                    );
                    Refusal::EndsLogin
                        .because(Message::new(problem).item(needed))
                        .hint(match inventory.stack.name.home() {
                            Some(_) => format!(
                                "have its owners add that, in the account {}",
                                inventory.account
                            ),
                            None => {
                                format!("have its owners add that, or pass --include-role {name}")
                            }
                        })
                },
            );
        }
        for guest in inventory.guests() {
            let [kept, left] =
                [&self.kept, &self.left].map(|provider| guest.provider_arn(&provider.issuer));
            problems.extend(
                Self { kept, left }.roles_behind(
                    guest,
                    &Vec::from_iter(
                        excused
                            .iter()
                            .filter(|name| {
                                guest
                                    .roles_in_use()
                                    .any(|it| it.name().eq_ignore_ascii_case(name))
                            })
                            .cloned(),
                    ),
                ),
            );
        }
        problems
    }
}

/// Records when the cluster began to sign as this provider's issuer.
pub fn mark_switch(provider: &ProviderArn, time: i64) -> Blueprint {
    let mut blueprint = Blueprint::default();
    let tagging = Tagging::default().noting(mark::SWITCHED, Some(time::rfc3339(time)));
    blueprint.resources.add(Marks {
        on: Marked::Provider(provider.clone()),
        tagging,
    });
    blueprint.stages.then_writes("", &[Phase::Provider]);
    blueprint
}

/// A mark from before the cluster's issuer was last changed is of an earlier switch.
pub fn marked_switch(
    inventory: &Inventory,
    issuer: &Issuer,
    last_change: Option<i64>,
) -> Option<i64> {
    let Fact::Present(provider) = inventory.provider(issuer) else {
        return None;
    };
    let marked = time::parse(tags::value(&provider.tags, mark::SWITCHED)?);
    marked.filter(|_| marked >= last_change)
}
