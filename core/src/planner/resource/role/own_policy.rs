//! The policy that a request or a workload asks for. It has the role's name, unless a policy of
//! that name cannot be read and may hold hand edits: then it goes beside that one.

use super::{Role, RoleFacts};
use crate::model::FailedRead;
use crate::model::added::{ANY_CONTENT, Added, Addition};
use crate::model::change::Detail;
use crate::model::policy::{INLINE_LIMIT, Policy};
use crate::planner::{Aspect, Diff, RoleEdit, Write};

pub const SECOND_POLICY: &str = "credstrap-requested";

impl Role {
    pub fn writes_beside(&self, live: &RoleFacts<'_>) -> bool {
        let added = live.added();
        let is_marked = [Addition::RequestPolicy, Addition::WorkloadPolicy]
            .into_iter()
            .any(|kind| !added.only(kind).is_empty());
        let is_ours = is_marked || self.written.policy_digest.is_some();
        self.policy.is_some() && live.policy.failure().is_some() && !is_ours
    }

    /// Whether a mark says that a second policy is there, and this run can do without it.
    pub(super) fn ends_second_policy(&self, live: &RoleFacts<'_>) -> bool {
        let is_marked = !live.added().only(Addition::SecondPolicy).is_empty();
        is_marked && self.policy.is_some() && !self.writes_beside(live)
    }

    /// What the role's mark says of this policy once it is written.
    pub(super) fn policy_marks(&self, live: &RoleFacts<'_>) -> Added {
        let before = live.added();
        let none = Added::default();
        let Some(policy) = &self.policy else {
            let kinds = [
                Addition::WorkloadPolicy,
                Addition::RequestPolicy,
                Addition::SecondPolicy,
            ];
            return kinds
                .map(|kind| before.only(kind))
                .into_iter()
                .fold(none, Added::and);
        };
        if self.writes_beside(live) {
            none.with(Addition::SecondPolicy, [policy.digest()])
        } else if self.workload.is_some() {
            none.with(Addition::WorkloadPolicy, [policy.digest()])
        } else if live.policy.unknown().is_none() && !self.policy_changes(live).is_empty() {
            none.with(Addition::RequestPolicy, [ANY_CONTENT])
        } else {
            before.only(Addition::RequestPolicy)
        }
    }

    pub(super) fn own_policy(&self, diff: Diff, live: &RoleFacts<'_>) -> Diff {
        let Some(policy) = &self.policy else {
            return diff;
        };
        if let Some(denial) = live.policy.failure().filter(|_| self.writes_beside(live)) {
            return self.beside(diff, live, policy, denial);
        }
        // The second one serves until the first is right, if IAM has room for both.
        if policy.size() + live.second_policy().map_or(0, Policy::size) > INLINE_LIMIT {
            self.under_its_name(self.without_second(diff, live, policy), live, policy)
        } else {
            self.without_second(self.under_its_name(diff, live, policy), live, policy)
        }
    }

    fn put(&self, name: &str, policy: &Policy) -> Write {
        let edit = match policy.statements() {
            [] => RoleEdit::DeletePolicy(name.into()),
            _ => RoleEdit::PutPolicy(name.into(), policy.clone()),
        };
        self.write(edit).about(Aspect::Permissions)
    }

    fn under_its_name(&self, diff: Diff, live: &RoleFacts<'_>, policy: &Policy) -> Diff {
        let write = self.put(self.name(), policy);
        let Some(denial) = live.policy.unknown() else {
            return diff.updating(write.details(self.policy_changes(live)));
        };
        let may_differ = self.written.policy_digest != Some(policy.digest());
        let detail =
            may_differ.then(|| Detail::note("state does not show the request's policy as written"));
        diff.blindly(write.details(detail), "its policy", denial)
    }

    fn beside(
        &self,
        diff: Diff,
        live: &RoleFacts<'_>,
        policy: &Policy,
        denial: &FailedRead,
    ) -> Diff {
        let may_differ = !live.added().has(Addition::SecondPolicy, &policy.digest());
        let detail = may_differ.then(|| {
            Detail::gain(format!(
                "the requested permissions, as the policy {SECOND_POLICY}"
            ))
        });
        diff.unseen(
            Aspect::Permissions,
            denial,
            "its first policy stays as it is",
        )
        .with(self.put(SECOND_POLICY, policy).details(detail))
    }

    fn without_second(&self, diff: Diff, live: &RoleFacts<'_>, policy: &Policy) -> Diff {
        let may_be_unseen =
            live.other_policies.unknown().is_some() && self.ends_second_policy(live);
        if live.second_policy().is_none() && !may_be_unseen {
            return diff;
        }
        let grants_more = live
            .second_policy()
            .is_some_and(|second| !second.grants().is_subset(&policy.grants()));
        let write = self.put(SECOND_POLICY, &Policy::default());
        // As a mere copy of the first, it is no drift.
        let aspect = if grants_more {
            Aspect::Permissions
        } else {
            Aspect::Marks
        };
        diff.with(
            write
                .about(aspect)
                .details([Detail::loss(format!("the policy {SECOND_POLICY}"))]),
        )
    }
}
