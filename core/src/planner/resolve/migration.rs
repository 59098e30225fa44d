//! Where a migration goes, and whose trust it extends.

use std::collections::BTreeSet;

use super::Resolver;
use crate::model::Fact;
use crate::model::error::{Error, Result};
use crate::model::host::{Direction, Migration};
use crate::model::inventory::LiveRole;
use crate::planner::migration::target;
use crate::planner::resource::role::TrustChange;
use crate::planner::resource::{Resource, TrustEdit};
use crate::planner::{Goal, Move};

impl Resolver<'_> {
    /// The migration as this run sees it.
    pub(super) fn migration(&self) -> Result<Option<Migration>> {
        let located = self.located;
        Ok(match self.wanted.goal {
            Goal::Migrate(Move::Settle) => None,
            Goal::Migrate(Move::Steer(Direction::Forward)) => {
                target(self.wanted, located)?.map(|it| Migration {
                    direction: Direction::Forward,
                    is_ending: false,
                    ..it
                })
            }
            Goal::Migrate(Move::Steer(direction)) => Some(Migration {
                direction,
                ..located
                    .migration
                    .clone()
                    .ok_or_else(|| Error::overtaken("the migration"))?
            }),
            _ => located.migration.clone(),
        })
    }

    pub(super) fn trust_edits(&mut self) {
        let joins: Vec<_> = self
            .inventory
            .joined()
            .values()
            .filter_map(|role| self.join_as_it_is(role))
            .collect();
        let wanted = self.wanted;
        let inventory = self.inventory;
        let desired = &mut self.desired;
        let Some(from) = desired.other_provider() else {
            return;
        };
        let is_concerned = |role: &LiveRole| {
            role.summary.trusts(&from)
                || desired
                    .provider
                    .as_ref()
                    .is_some_and(|it| role.summary.trusts(it))
        };
        let mut names: BTreeSet<_> = inventory
            .our_roles()
            .filter(|role| is_concerned(role))
            .map(|role| role.summary.name())
            .collect();
        let mut problems = Vec::new();
        for name in &wanted.included_roles {
            match inventory.role(name) {
                Fact::Present(role) if is_concerned(role) => {
                    names.insert(role.summary.name());
                }
                Fact::Present(_) => problems.push(Error::input(format!(
                    "--include-role: the role {name} does not trust {}",
                    from.issuer
                ))),
                Fact::Absent => problems.push(Error::input(format!(
                    "--include-role: there is no role {name}"
                ))),
                Fact::Unknown(denial) => problems.push(denial.clone().into()),
            }
        }
        // A second write to the same trust would race with the first, and a whole copy covers our
        // part.
        let joins = joins
            .into_iter()
            .filter(|join| !names.contains(join.arn.name()))
            .map(Resource::from);
        let edit = |name: &&str| TrustEdit {
            role: name.to_string(),
            from: from.clone(),
            change: TrustChange::AlsoTrust(desired.provider.clone()),
        };
        desired.trust_edits = names
            .iter()
            .map(edit)
            .map(Resource::from)
            .chain(joins)
            .collect();
        desired.problems.extend(problems);
    }
}
