//! The mark that says which release a stack's roles are made for. It never says more than is so:
//! it rises after the roles have changed, and falls or goes before they do.

use super::resource::{Converge, Marked, Marks, Resource, Resources, Role};
use super::{Aspect, Desired, Diff, Goal, Phase, Plan, Wanted};
use crate::model::error::Result;
use crate::model::host::Located;
use crate::model::inventory::Inventory;
use crate::model::names::ProviderArn;
use crate::model::refusal::Refusal;
use crate::model::release::ReleaseVersion;
use crate::model::tags::{Tagging, mark};

#[derive(Clone)]
pub struct ReleaseMark {
    provider: ProviderArn,
    change: MarkChange,
}

#[derive(Clone)]
enum MarkChange {
    Raise(ReleaseVersion),
    Lower(ReleaseVersion),
    Clear,
    /// Requests from a directory say nothing of their release.
    ClearIfAnyChanges(Vec<Role>),
}

impl Plan {
    /// The stack's release, once the plan is carried out.
    pub fn release_after(&self, wanted: &Wanted, inventory: &Inventory) -> Option<ReleaseVersion> {
        let changes_the_mark = self
            .shown()
            .any(|step| matches!(step.resource(), Resource::ReleaseMark(_)));
        wanted
            .release()
            .cloned()
            .or(inventory.located().release().filter(|_| !changes_the_mark))
    }
}

impl Converge for ReleaseMark {
    fn phase(&self) -> Phase {
        match self.change {
            MarkChange::Raise(_) => Phase::Release,
            _ => Phase::Announcement,
        }
    }

    fn label(&self) -> String {
        "mark of the release".into()
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        let changes = |role: &Role| {
            role.diff(inventory)
                .needed()
                .any(|write| [Aspect::Login, Aspect::Permissions].contains(&write.aspect))
        };
        // An empty mark counts as absent, and takes no permission to remove a tag.
        let value = match &self.change {
            MarkChange::Raise(version) | MarkChange::Lower(version) => version.to_string(),
            MarkChange::ClearIfAnyChanges(roles) if !roles.iter().any(changes) => {
                return Diff::hidden();
            }
            MarkChange::Clear | MarkChange::ClearIfAnyChanges(_) => String::new(),
        };
        let tagging = Tagging::default().noting(mark::RELEASE, Some(value));
        Marks {
            on: Marked::Provider(self.provider.clone()),
            tagging,
        }
        .diff(inventory)
    }
}

impl Desired {
    /// What a provider that is yet to be made is marked with.
    pub(super) fn first_release(
        &self,
        wanted: &Wanted,
        located: &Located<'_>,
    ) -> Option<ReleaseVersion> {
        located.release().or(wanted.release().cloned())
    }

    pub(super) fn add_release_marks(
        &self,
        list: &mut Resources,
        wanted: &Wanted,
        located: &Located<'_>,
    ) {
        if wanted.requests.is_none() || wanted.goal == Goal::Verify {
            return;
        }
        for provider in self
            .providers()
            .into_iter()
            .filter(|it| located.is_tagged(&it.issuer))
        {
            let change = match (wanted.release().cloned(), located.release()) {
                (Some(release), Some(marked)) if release < marked => MarkChange::Lower(release),
                (Some(release), _) => MarkChange::Raise(release),
                (None, None) => continue,
                (None, Some(_)) if self.stale_roles.iter().any(|role| !role.is_a_workloads()) => {
                    MarkChange::Clear
                }
                (None, Some(_)) => MarkChange::ClearIfAnyChanges(
                    self.own_roles()
                        .filter(|it| it.workload.is_none())
                        .cloned()
                        .collect(),
                ),
            };
            list.add(ReleaseMark { provider, change });
        }
    }
}

/// An older release's requests would take permissions from a running cluster.
pub(super) fn check_is_not_older(wanted: &Wanted, located: &Located<'_>) -> Result<()> {
    let may_go_back = wanted.spec.inputs.allow_older_release || wanted.goal == Goal::Verify;
    match wanted.release().zip(located.release()) {
        Some((release, marked)) if *release < marked && !may_go_back => {
            let problem = format!(
                "the roles of {} are made for {marked}, and the older \
                 {release} may take permissions from its cluster",
                wanted.stack.name
            );
            Err(Refusal::OutOfOrder
                .because(problem)
                .hint("check the release; if it is meant, pass --allow-older-release"))
        }
        _ => Ok(()),
    }
}
