//! Giving up a role that another cluster logs in to as well. It loses the stack's trust and tags,
//! and keeps all else.

use crate::model::added::{Added, Addition};
use crate::model::error::Result;
use crate::model::host::Located;
use crate::model::inventory::{Inventory, LiveRole};
use crate::model::names::{Issuer, ProviderArn, StackName};
use crate::model::policy::joined::Joined;
use crate::model::policy::{Policy, trust};
use crate::model::refusal::Refusal;
use crate::model::tags::{self, MARK_PREFIX, TagChange, Tagging, Tags, mark};
use crate::model::{Fact, join, short_digest};
use crate::planner::resource::{Converge, Resource};
use crate::planner::{Aspect, Diff, Edit, Phase, Removal, RoleEdit, Write};

#[derive(Clone, Debug)]
pub struct Release {
    stack: StackName,
    pub role: String,
    /// The providers that it was made for.
    homes: Vec<ProviderArn>,
    /// The others that use it, for messages.
    users: Vec<String>,
    /// The stack that joined it first, with its statement. The role passes to that one.
    heir: Option<(StackName, Joined)>,
}

fn digest(provider: &ProviderArn) -> String {
    short_digest(provider.issuer.without_scheme())
}

impl Release {
    fn edit(&self, edit: RoleEdit) -> Edit {
        Edit::Role(self.role.clone(), edit)
    }

    /// Without it, a run that was cut off would leave a role of ours with one provider, which the
    /// next run deletes.
    fn mark(&self, live: &Tags) -> TagChange {
        let value = (!self.homes.is_empty()).then(|| self.homes.iter().map(digest).collect());
        Tagging::default().noting(mark::LEAVING, value).diff(live)
    }

    /// What makes the role the heir's, with the mark of the policies that credstrap gave it. Its
    /// boundary is no longer marked, so that the heir never takes that for a setting of its own.
    fn bequest(&self, live: &Tags) -> Tags {
        let Some((heir, joined)) = &self.heir else {
            return Tags::new();
        };
        let others = joined
            .service_accounts
            .iter()
            .filter(|it| **it != joined.workload);
        let added = Added::read(live)
            .without(Addition::Boundary)
            .without(Addition::Tag)
            .without(Addition::ServiceAccount)
            .with(Addition::ServiceAccount, others);
        let tagging =
            Tagging::new(heir, &Tags::new()).marked(mark::WORKLOAD.0, Some(mark::WORKLOAD.1));
        tagging.listing(added).for_new()
    }

    fn our_tags(&self, live: &Tags) -> Vec<String> {
        let added = Added::read(live);
        let is_ours = |key: &String, value: &String| {
            *key == self.stack.owner_key()
                || key == "Name" && **value == *self.stack
                || key.starts_with(MARK_PREFIX)
                || added.has(Addition::Tag, key)
        };
        live.iter()
            .filter(|(key, value)| is_ours(key, value))
            .map(|(key, _)| key.clone())
            .collect()
    }
}

impl Converge for Release {
    fn phase(&self) -> Phase {
        Phase::RemoveRoles
    }

    fn label(&self) -> String {
        super::label(&self.role)
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        let live = match inventory.role(&self.role) {
            Fact::Present(live) if live.is_ours(&self.stack) => live,
            Fact::Unknown(read) => return Diff::fault(read),
            _ => return Diff::hidden(),
        };
        let before = &live.summary.trust;
        let after = self
            .homes
            .iter()
            .fold(trust::without_deleted(before), |trust, home| {
                trust::without(&trust, home)
            });
        let mark = self.mark(&live.tags);
        let bequest = TagChange {
            set: self.bequest(&live.tags),
            ..TagChange::default()
        };
        let mut untag = TagChange {
            remove: self.our_tags(&mark.applied_to(&live.tags)),
            ..TagChange::default()
        };
        untag.remove.retain(|key| !bequest.set.contains_key(key));
        let mut diff = Diff::default();
        if !mark.set.is_empty() {
            diff = diff.with(
                Write::new(self.edit(RoleEdit::Tags(mark)))
                    .about(Aspect::Marks)
                    .during(Phase::Leaving),
            );
        }
        let distrust = Write::new(self.edit(RoleEdit::Trust(after.clone())));
        diff = diff.updating(distrust.details(trust::changes(before, &after)).rereading());
        let role = &self.role;
        let users = join(&self.users);
        diff.warnings.push(match &self.heir {
            Some((heir, _)) => {
                format!("the role {role} passes to the stack {heir}, which has joined it")
            }
            None => format!(
                "the role {role} is kept, without this stack's trust and \
                 tags, because it also trusts {users}"
            ),
        });
        // Before our tags go, so that the role is never nobody's.
        diff = diff.updating(Write::tags(
            self.edit(RoleEdit::Tags(bequest.clone())),
            &bequest,
        ));
        diff.with(Write::tags(
            self.edit(RoleEdit::Tags(untag.clone())),
            &untag,
        ))
    }
}

/// What becomes of the roles that a stack gives up.
#[derive(Clone, Copy)]
pub struct Departures<'l, 'a> {
    located: &'l Located<'a>,
}

impl<'a> Located<'a> {
    pub fn departures(&self) -> Departures<'_, 'a> {
        Departures { located: self }
    }
}

impl<'l, 'a> Departures<'l, 'a> {
    /// What becomes of a role that the stack no longer needs. An add-on may know its issuer.
    pub fn departure(self, role: &LiveRole, given: Option<&Issuer>) -> Result<Resource> {
        let name = role.summary.name().to_string();
        let homes = self.homes_of(role, given);
        let mut users = Vec::new();
        for other in self
            .providers_of(role)
            .filter(|provider| !homes.contains(provider))
        {
            let unclear = |read| {
                Refusal::cannot_tell(
                    &format!("whether another cluster uses the role {name}"),
                    &read,
                )
            };
            if let Some(live) = self
                .located
                .provider(&other.issuer)
                .known()
                .map_err(unclear)?
            {
                let owner = tags::owners(&live.tags)
                    .next()
                    .map(|stack| format!(" (the stack {stack})"));
                users.push(format!("{}{}", other.issuer, owner.unwrap_or_default()));
            }
        }
        if users.is_empty() {
            return Ok(Removal::Role(name).into());
        }
        Ok(Release {
            stack: self.located.stack.name.clone(),
            role: name,
            heir: self.heir_of(role),
            homes,
            users,
        }
        .into())
    }

    /// A statement has only a digest of its stack's name, and its provider has the name.
    fn heir_of(self, role: &LiveRole) -> Option<(StackName, Joined)> {
        role.summary.joins.iter().find_map(|joined| {
            let mut owners = self
                .located
                .inventory
                .seen_owners(&joined.provider.issuer)
                .into_iter();
            Some((
                owners.find(|owner| joined.is_of(owner) && *owner != self.located.stack.name)?,
                joined.clone(),
            ))
        })
    }

    /// Those in this account, in the order of the statements.
    fn providers_of(self, role: &LiveRole) -> impl Iterator<Item = ProviderArn> {
        let statements = role.summary.trust.statements().iter();
        let all =
            statements.flat_map(|statement| trust::providers(&Policy::of([statement.clone()])));
        all.filter(|provider| provider.account == self.located.inventory.account)
    }

    fn homes_of(self, role: &LiveRole, given: Option<&Issuer>) -> Vec<ProviderArn> {
        let trusted = || self.providers_of(role);
        if let Some(marked) = tags::value(&role.tags, mark::LEAVING) {
            return trusted()
                .filter(|provider| marked.contains(&digest(provider)))
                .collect();
        }
        let own: Vec<_> = trusted()
            .filter(|provider| {
                self.located.owns(&provider.issuer)
                    || self
                        .located
                        .inventory
                        .hints
                        .issuers_at_home
                        .contains(&provider.issuer)
            })
            .collect();
        if !own.is_empty() {
            return own;
        }
        // While the issuer's owner migrates, an add-on's roles trust a second one.
        let first = trusted()
            .find(|provider| Some(&provider.issuer) == given)
            .or_else(|| {
                trusted().find(|provider| !self.located.provider(&provider.issuer).is_absent())
            });
        let owner = |provider: &ProviderArn| {
            self.located
                .inventory
                .seen_owners(&provider.issuer)
                .into_iter()
                .next()
        };
        let is_home = |provider: &ProviderArn| {
            first.as_ref().is_some_and(|first| {
                first == provider || owner(first).is_some() && owner(first) == owner(provider)
            })
        };
        trusted().filter(is_home).collect()
    }
}
