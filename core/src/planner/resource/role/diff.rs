//! The writes that turn a live role into the wanted one.

use super::{EXTRA_POLICY, Role, RoleFacts, SECOND_POLICY};
use crate::model::added::{Added, Addition};
use crate::model::change::Detail;
use crate::model::error::{Error, Result};
use crate::model::inventory::{LiveRole, RoleSummary};
use crate::model::names::{Issuer, PolicyArn, role};
use crate::model::policy::{INLINE_LIMIT, Policy, trust};
use crate::model::refusal::Refusal;
use crate::model::tags::{self, Owner, Tagging};
use crate::model::{Fact, join};
use crate::planner::{Aspect, Diff, Edit, Phase, RoleEdit, Write};

impl Role {
    fn edit(&self, edit: RoleEdit) -> Edit {
        Edit::Role(self.name().into(), edit)
    }

    pub(super) fn write(&self, edit: RoleEdit) -> Write {
        Write::new(self.edit(edit))
    }

    fn creation(&self, live: &RoleFacts<'_>) -> RoleEdit {
        RoleEdit::Create {
            arn: self.arn.clone(),
            description: self.description.clone(),
            trust: self.trust(live),
            boundary: self.boundary.value().cloned(),
            tags: self.final_tagging(live).for_new(),
        }
    }

    /// What the mark lists is marked before it is added, and until it is removed.
    pub(super) fn compare(&self, live: &RoleFacts<'_>) -> Diff {
        let last = self.final_tagging(live);
        let tags = live.role.map(|found| &found.tags);
        // Tags and the boundary leave before the first write of the mark, and policies after it.
        let lingering = [
            Addition::ManagedPolicy,
            Addition::ExtraPolicy,
            Addition::WorkloadPolicy,
            Addition::SecondPolicy,
        ]
        .map(|kind| live.added().only(kind));
        let first = last.clone().listing(
            lingering
                .into_iter()
                .fold(last.added.clone().unwrap_or_default(), Added::and),
        );
        let mut diff = self.compare_with(live, &first);
        diff.warnings
            .extend(last.check_room(tags, &super::label(self.name())));
        if live.role.is_none() {
            for write in diff.writes.iter_mut().skip(1) {
                write.phase = Some(Phase::NewPermissions);
            }
        }
        let Some(tags) = tags.filter(|_| diff.faults.is_empty()) else {
            return diff;
        };
        let change = last.diff(&first.diff(tags).applied_to(tags));
        diff.updating(Write::tags(
            self.edit(RoleEdit::Tags(change.clone())),
            &change,
        ))
    }

    fn compare_with(&self, live: &RoleFacts<'_>, tagging: &Tagging) -> Diff {
        let new_trust = self.new_trust(live).unwrap_or_else(|| live.trust());
        let trust = trust::changes(&live.trust(), &new_trust).into_iter();
        let mut diff = match live.role {
            None => {
                let boundary = self
                    .boundary
                    .value()
                    .map(|arn| Detail::gain(format!("permissions boundary {arn}")));
                Diff::create(
                    self.write(self.creation(live))
                        .details(trust.chain(boundary)),
                )
            }
            Some(found) => match self.check_is_for_us(found) {
                Err(fault) => return Diff::fault(fault),
                // The boundary comes first, so that new permissions are never without it.
                Ok(()) => Diff::default()
                    .updating(self.description(found))
                    .updating(self.boundary(found))
                    .updating(
                        self.write(RoleEdit::Trust(new_trust))
                            .details(trust)
                            .rereading(),
                    )
                    .retagging(tagging.diff(&found.tags), |change| {
                        self.edit(RoleEdit::Tags(change))
                    }),
            },
        };
        diff.faults.extend(
            self.check_trust_size(live)
                .err()
                .map(|fault| (Aspect::Login, fault)),
        );
        diff.faults.extend(
            self.check_policy_size(live)
                .err()
                .map(|fault| (Aspect::Permissions, fault)),
        );
        if self.leaves_extra_alone(live) {
            diff.warnings.extend(self.extra.value().map(|_| {
                format!(
                    "the extra permissions of {} differ from the recorded ones, \
                     and are left alone; --extra-permissions replaces them",
                    self.name()
                )
            }));
            return self.own_policy(diff, live);
        }
        // IAM limits their sum, so the policy that shrinks goes first.
        let size = |policy: Option<&Policy>| policy.map_or(0, Policy::size);
        let diff = if size(self.extra.value().and_then(|extra| extra.policy.as_ref()))
            < size(live.extra_policy())
        {
            self.own_policy(self.extra_policy(diff, live), live)
        } else {
            self.extra_policy(self.own_policy(diff, live), live)
        };
        self.attachments(diff, live)
    }

    fn check_is_for_us(&self, found: &LiveRole) -> Result<()> {
        let summary = &found.summary;
        let purpose = role::purpose(&self.description);
        let reason = match (tags::owner(&found.tags, &self.stack), &summary.secret) {
            (Owner::Nobody, _) => "has no owner tag".into(),
            (Owner::Other(other), _) => format!("is tagged for the stack {other}"),
            (Owner::Us, Some(other))
                if role::description(other) != self.description && found.inherited().is_none() =>
            {
                format!("is the role of {other}")
            }
            (Owner::Us, _) if found.workload() != self.workload => {
                found.workload().map_or("is no workload's".into(), |other| {
                    format!("is the role of the workload {other}")
                })
            }
            (Owner::Us, _) => return self.check_not_repointed(summary),
        };
        let hint = match self.workload {
            Some(_) => "choose another --role-name",
            None => {
                "choose another --name; or, if the role was made for \
                 this cluster, pass --existing-roles"
            }
        };
        Err(Refusal::NotOurs
            .because(format!(
                "the role {}, needed for {purpose}, exists and {reason}",
                summary.name()
            ))
            .hint(hint))
    }

    fn check_not_repointed(&self, summary: &RoleSummary) -> Result<()> {
        let others = summary.providers.iter().filter(|other| {
            !self.dead_providers.contains(other)
                && self.second.as_ref().is_none_or(|it| it.arn != **other)
        });
        let others = join(others.map(|other| &other.issuer));
        if others.is_empty() || summary.providers.contains(&self.provider()) {
            return Ok(());
        }
        let ours = Issuer::describe(self.provider.as_ref().map(|provider| &provider.issuer));
        Err(Refusal::IssuerWouldChange
            .because(format!(
                "the roles of {} serve the issuer {others}, not {ours}",
                self.stack
            ))
            .hint("changing them would lock that cluster out: choose another --name"))
    }

    fn check_trust_size(&self, live: &RoleFacts<'_>) -> Result<()> {
        match self.new_trust(live).map(|trust| trust.size()) {
            Some(size) if size > live.trust_limit => Err(Error::input(format!(
                "{}: spec.serviceAccountNames: the trust policy has \
                 {size} characters, and IAM allows {}",
                self.origin, live.trust_limit
            ))
            .hint("split the request; or have the quota raised, and allow iam:GetAccountSummary")),
            _ => Ok(()),
        }
    }

    /// IAM's limit is on all inline policies together, other people's too.
    pub fn check_policy_size(&self, live: &RoleFacts<'_>) -> Result<()> {
        let keeps_extra = self.leaves_extra_alone(live);
        let theirs = live
            .seen_policies()
            .filter(|(name, _)| *name != SECOND_POLICY && (*name != EXTRA_POLICY || keeps_extra));
        let ours = self
            .inline_policies()
            .filter(|(name, _)| *name != EXTRA_POLICY || !keeps_extra);
        match theirs.chain(ours).map(|(_, policy)| policy.size()).sum() {
            ..=INLINE_LIMIT => Ok(()),
            size => Err(Error::input(format!(
                "{}: with its other inline policies, the role {} would have {size} \
                 characters of policy, and IAM allows {INLINE_LIMIT}",
                self.origin,
                self.name()
            ))
            .hint("move some permissions into a managed policy")),
        }
    }

    /// State puts back a missing extra policy, but only the flag replaces one that someone else has
    /// changed.
    pub fn leaves_extra_alone(&self, live: &RoleFacts<'_>) -> bool {
        let (Some(extra), Some(present)) = (self.extra.value(), live.extra_policy()) else {
            return self.extra.is_kept();
        };
        extra.is_recalled
            && !present.means(&extra.policy.clone().unwrap_or_default())
            && self.written.extra_digest != Some(present.digest())
    }

    pub fn policy_changes(&self, live: &RoleFacts<'_>) -> Vec<Detail> {
        let before = match live.policy {
            Fact::Present(policy) => policy.clone(),
            // `under_its_name` says that an unknown one is put without being compared.
            Fact::Absent | Fact::Unknown(_) => Policy::default(),
        };
        self.policy
            .as_ref()
            .map(|after| before.changes_to(after))
            .unwrap_or_default()
    }

    /// A role that has passed to this stack is still described as its first owner's.
    fn description(&self, found: &LiveRole) -> Write {
        let is_stale = found.inherited().is_some()
            && !self.subjects.is_empty()
            && found
                .summary
                .workload
                .as_ref()
                .is_none_or(|(stack, _)| *stack != self.stack);
        let write = self
            .write(RoleEdit::Description(self.description.clone()))
            .about(Aspect::Marks);
        write.details(is_stale.then(|| Detail::gain(format!("description: {}", self.description))))
    }

    fn boundary(&self, found: &LiveRole) -> Write {
        let after = self.boundary.value();

        let gained = after.map(|arn| Detail::gain(format!("permissions boundary {arn}")));
        let lost = found
            .boundary
            .as_ref()
            .map(|arn| Detail::loss(format!("permissions boundary {arn}")));
        let differs = !self.boundary.is_kept() && after != found.boundary.as_ref();
        let write = self
            .write(RoleEdit::Boundary(after.cloned()))
            .about(Aspect::Settings);
        write.details(gained.into_iter().chain(lost).filter(|_| differs))
    }

    fn extra_policy(&self, diff: Diff, live: &RoleFacts<'_>) -> Diff {
        let after = self.extra.value().and_then(|extra| extra.policy.clone());
        let write = match after.clone() {
            Some(policy) => self.write(RoleEdit::PutPolicy(EXTRA_POLICY.into(), policy)),
            None => self.write(RoleEdit::DeletePolicy(EXTRA_POLICY.into())),
        };
        let write = write.about(Aspect::Settings);
        let before = live.extra_policy().cloned().unwrap_or_default();
        match live.other_policies.unknown() {
            Some(denial) => diff.blindly(write, "its extra policy", denial),
            None => diff.updating(write.details(before.changes_to(&after.unwrap_or_default()))),
        }
    }

    fn attachments(&self, mut diff: Diff, live: &RoleFacts<'_>) -> Diff {
        let after = self.managed_policies();
        let denial = live.attached.unknown();
        let has = |arn: &PolicyArn| live.attached.shows(|attached| attached.contains(arn));
        for arn in after.iter().filter(|arn| !has(arn)) {
            let write = self
                .write(RoleEdit::Attach(arn.clone()))
                .about(Aspect::Settings);
            diff = match denial.filter(|_| {
                self.written.attached.contains(arn)
                    || live.added().has(Addition::ManagedPolicy, arn)
            }) {
                Some(denial) => diff.blindly(write, &format!("the attachment of {arn}"), denial),
                None => diff.with(write.details([Detail::gain(format!("managed policy {arn}"))])),
            };
        }
        for arn in self
            .attached_by_us(live)
            .difference(&after)
            .filter(|arn| denial.is_some() || has(arn))
        {
            let write = self
                .write(RoleEdit::Detach(arn.clone()))
                .about(Aspect::Settings);
            diff = diff.with(write.details([Detail::loss(format!("managed policy {arn}"))]));
        }
        diff
    }
}
