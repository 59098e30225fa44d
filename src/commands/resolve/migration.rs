//! Where a migration goes, and whose trust it extends.

use std::collections::BTreeSet;

use super::Resolver;
use crate::commands::{Goal, Job, Move};
use crate::model::Fact;
use crate::model::error::{Error, Result};
use crate::model::host::{Direction, HostOptions, Located, Migration};
use crate::model::inventory::LiveRole;
use crate::model::spec::Key;
use crate::resource::role::TrustEdit;

/// The migration that the flags ask for, or else the one that has begun. `None` if the issuer is there already.
pub fn target(job: &Job, located: &Located<'_>) -> Result<Option<Migration>> {
    let (spec, given) = (&job.spec, HostOptions::from_settings(&job.spec.settings));
    let old = located.migration.as_ref().map(|it| it.old.location.clone()).or(located.location());
    let mut asked = old.as_ref().map(HostOptions::of).unwrap_or_default();
    let removes = |key| spec.unsets_by_name(key) || spec.switched_off.contains(&key);
    let keeps_namespace = spec.settings.namespace.is_none() && !removes(Key::Namespace);
    let is_regional =
        given.is_regional || asked.is_regional && keeps_namespace && given.existing.is_none() && !given.is_elsewhere();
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
            job.stack.name
        ))
        .hint("pass --create-private-s3-bucket, --existing-bucket, --issuer-url or --bucket-namespace"));
    }
    let is_hardened = spec.settings.harden || located.has_mark(Key::Harden.mark()) && !removes(Key::Harden);
    located.migration_to(&HostOptions {
        is_regional,
        is_hardened,
        access: spec.settings.origin_access.or(asked.access),
        ..asked
    })
}

impl Resolver<'_> {
    /// The migration as this run sees it.
    pub(super) fn migration(&self) -> Result<Option<Migration>> {
        let located = self.located;
        Ok(match self.job.goal {
            Goal::Migrate(Move::Settle) => None,
            Goal::Migrate(Move::Steer(Direction::Forward)) => {
                target(self.job, located)?.map(|it| Migration { direction: Direction::Forward, is_ending: false, ..it })
            }
            Goal::Migrate(Move::Steer(direction)) => Some(Migration {
                direction,
                ..located.migration.clone().ok_or_else(|| Error::overtaken("the migration"))?
            }),
            _ => located.migration.clone(),
        })
    }

    pub(super) fn trust_edits(&mut self) {
        let (job, inventory, desired) = (self.job, self.inventory, &mut self.desired);
        let Some(from) = desired.other_provider() else { return };
        let is_concerned = |role: &LiveRole| {
            role.summary.trusts(&from) || desired.provider.get().is_some_and(|it| role.summary.trusts(it))
        };
        let mut names: BTreeSet<_> =
            inventory.our_roles().filter(|role| is_concerned(role)).map(|role| role.summary.name()).collect();
        let mut problems = Vec::new();
        for name in &job.included_roles {
            match inventory.role(name) {
                Fact::Present(role) if is_concerned(role) => drop(names.insert(role.summary.name())),
                Fact::Present(_) => problems
                    .push(Error::input(format!("--include-role: the role {name} does not trust {}", from.issuer))),
                Fact::Absent => problems.push(Error::input(format!("--include-role: there is no role {name}"))),
                Fact::Unknown(denial) => problems.push(denial.clone().into()),
            }
        }
        let edit = |name: &str| TrustEdit { role: name.into(), from: from.clone(), to: Some(desired.provider.clone()) };
        desired.trust_edits = names.into_iter().map(edit).collect();
        desired.problems.extend(problems);
    }
}
