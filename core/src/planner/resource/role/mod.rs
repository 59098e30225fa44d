//! An IAM role that service accounts assume through the stack's provider.

mod cutoff;
mod diff;
mod join;
mod own_policy;
mod release;
mod supplied;
mod trust_edit;
mod wanted_trust;

use std::collections::{BTreeMap, BTreeSet};

use super::Converge;
use crate::model::added::{Added, Addition};
use crate::model::inventory::{Inventory, LiveRole, RolePolicies};
use crate::model::names::{AUDIENCES, PolicyArn, ProviderArn, RoleArn, ServiceAccount, StackName};
use crate::model::policy::{Policy, trust};
use crate::model::tags::Tagging;
use crate::model::{Fact, FailedRead, Setting};
use crate::planner::generated::fill;
use crate::planner::{Diff, Generated, Phase};

pub use cutoff::{Cutoff, POLICY as CUTOFF_POLICY};
pub use join::Join;
pub use own_policy::SECOND_POLICY;
pub use release::Release;
pub use supplied::{ManagedPolicy, SuppliedRole};
pub use trust_edit::{TrustChange, TrustEdit};
pub use wanted_trust::{SecondProvider, WantedTrust};

/// The inline policy that holds `--extra-permissions`.
pub const EXTRA_POLICY: &str = "credstrap-extra";

#[derive(Clone)]
pub struct Role {
    pub stack: StackName,
    pub arn: RoleArn,
    /// Ties the role to what it is for.
    pub description: String,
    /// File and line of what asks for it, for messages.
    pub origin: String,
    /// What the names of its files in a dry run have in common.
    pub file_stem: String,
    pub provider: Option<ProviderArn>,
    pub second: Option<SecondProvider>,
    /// Providers that it trusts and that no longer exist. Ours takes their place.
    pub dead_providers: Vec<ProviderArn>,
    pub subjects: Vec<String>,
    /// Nothing asks for exactly these subjects, so a trust policy that lets them in stays as it is.
    pub keeps_trust: bool,
    pub workload: Option<ServiceAccount>,
    /// The inline policy of the role's name. `None` leaves it unread, and one with no statement
    /// removes it.
    pub policy: Option<Policy>,
    pub boundary: Setting<PolicyArn>,
    pub extra: Setting<ExtraPolicies>,
    pub tagging: Tagging,
    pub written: Written,
}

#[derive(Clone, Debug, Default)]
pub struct ExtraPolicies {
    pub policy: Option<Policy>,
    pub managed: BTreeSet<PolicyArn>,
    /// Only state asks for it, and that may be older than the role.
    pub is_recalled: bool,
}

/// What credstrap last put on the role, as far as that is known.
#[derive(Clone, Debug, Default)]
pub struct Written {
    pub policy_digest: Option<String>,
    pub extra_digest: Option<String>,
    pub attached: BTreeSet<PolicyArn>,
}

/// What the inventory has of one role. Its policies are read only where the diff needs them.
pub struct RoleFacts<'a> {
    /// `None` if it does not exist. There are no facts of a role that could not be read.
    pub role: Option<&'a LiveRole>,
    pub policy: &'a Fact<Policy>,
    pub other_policies: &'a Fact<BTreeMap<String, Policy>>,
    pub attached: &'a Fact<BTreeSet<PolicyArn>>,
    pub trust_limit: usize,
}

impl<'a> RoleFacts<'a> {
    /// Of a role that does not exist.
    pub const NONE: Self = Self {
        role: None,
        policy: &Fact::Absent,
        other_policies: &Fact::Absent,
        attached: &Fact::Absent,
        trust_limit: trust::DEFAULT_LIMIT,
    };

    pub fn of(inventory: &'a Inventory, name: &str) -> Result<Self, FailedRead> {
        let RolePolicies {
            own,
            others,
            attached,
        } = inventory.policies_of(name);
        Ok(Self {
            role: inventory.role(name).known()?,
            policy: own,
            other_policies: others,
            attached,
            trust_limit: inventory.trust_limit(),
        })
    }

    /// The other inline policies that were seen. The diffs ask `other_policies` itself before they
    /// rely on one being absent.
    pub fn seen_policies(&self) -> impl Iterator<Item = (&'a str, &'a Policy)> + use<'a> {
        let all = self.other_policies.known().unwrap_or_default();
        all.into_iter()
            .flatten()
            .map(|(name, policy)| (name.as_str(), policy))
    }

    pub fn extra_policy(&self) -> Option<&'a Policy> {
        self.seen_policies()
            .find(|(name, _)| *name == EXTRA_POLICY)
            .map(|(_, policy)| policy)
    }

    pub fn second_policy(&self) -> Option<&'a Policy> {
        self.seen_policies()
            .find(|(name, _)| *name == SECOND_POLICY)
            .map(|(_, policy)| policy)
    }

    pub fn added(&self) -> Added {
        self.role
            .map(|role| Added::read(&role.tags))
            .unwrap_or_default()
    }

    fn trust(&self) -> Policy {
        self.role
            .map(|role| role.summary.trust.clone())
            .unwrap_or_default()
    }
}

impl Converge for Role {
    fn phase(&self) -> Phase {
        Phase::Roles
    }

    fn label(&self) -> String {
        label(self.name())
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        RoleFacts::of(inventory, self.name()).map_or_else(Diff::fault, |live| self.compare(&live))
    }

    fn is_waiting(&self) -> bool {
        self.provider.is_none() && !self.subjects.is_empty()
    }

    fn fill(&mut self, generated: &Generated) {
        fill(&mut self.provider, generated.provider());
    }
}

impl Role {
    /// One of which nothing is asked but its tags.
    pub fn new(stack: StackName, arn: RoleArn, tagging: Tagging) -> Self {
        let (description, origin, file_stem, provider, second, dead_providers) = Default::default();
        let (subjects, keeps_trust, workload, policy, boundary, extra, written) =
            Default::default();
        Self {
            stack,
            arn,
            description,
            origin,
            file_stem,
            provider,
            second,
            dead_providers,
            subjects,
            keeps_trust,
            workload,
            policy,
            boundary,
            extra,
            tagging,
            written,
        }
    }

    pub fn name(&self) -> &str {
        self.arn.name()
    }

    /// They count towards the size of a policy that is about to change.
    pub fn needs_other_policies(&self, live: &RoleFacts<'_>) -> bool {
        !self.extra.is_kept()
            || self.ends_second_policy(live)
            || live.policy.unknown().is_none() && !self.policy_changes(live).is_empty()
    }

    /// Listing them is beyond the documented permissions, so it takes a sign of one.
    pub fn needs_attachments(&self, live: &RoleFacts<'_>) -> bool {
        let is_marked = !live.added().only(Addition::ManagedPolicy).is_empty();
        !self.extra.is_kept()
            && (is_marked
                || !self.written.attached.is_empty()
                || !self.managed_policies().is_empty())
    }

    pub fn needs_trust_limit(&self, live: &RoleFacts<'_>) -> bool {
        self.new_trust(live)
            .is_some_and(|trust| trust.size() > trust::DEFAULT_LIMIT)
    }

    pub fn provider(&self) -> ProviderArn {
        self.provider
            .as_ref()
            .cloned()
            .unwrap_or_else(ProviderArn::pending)
    }

    /// Whether its statements for this provider are to admit exactly its subjects.
    pub fn has_say_over(&self, provider: &ProviderArn) -> bool {
        let is_second = self
            .second
            .as_ref()
            .is_some_and(|second| second.arn == *provider);
        self.provider.as_ref() == Some(provider)
            || is_second
            || self.dead_providers.contains(provider)
    }

    fn wanted_trust(&self) -> WantedTrust<'_> {
        WantedTrust {
            main: self.provider(),
            second: self.second.as_ref(),
            dead: &self.dead_providers,
            subjects: &self.subjects,
            names_audiences: self.workload.is_some(),
        }
    }

    pub fn trust(&self, live: &RoleFacts<'_>) -> Policy {
        self.wanted_trust().applied_to(&live.trust())
    }

    /// The trust policy to write, if the live one does not mean the same.
    pub fn new_trust(&self, live: &RoleFacts<'_>) -> Option<Policy> {
        let admits = |provider, subject| {
            AUDIENCES
                .iter()
                .any(|it| trust::admits(&live.trust(), provider, subject, it))
        };
        let providers: Vec<_> = self.wanted_trust().providers().collect();
        if self.keeps_trust
            && providers
                .iter()
                .all(|provider| self.subjects.iter().all(|it| admits(provider, it)))
        {
            return None;
        }
        let after = Some(self.trust(live))
            .filter(|after| !self.subjects.is_empty() && !after.means(&live.trust()))?;
        Some(trust::without_deleted(&after))
    }

    /// Name and content of each inline policy.
    pub fn inline_policies(&self) -> impl Iterator<Item = (&str, &Policy)> {
        let extra = self.extra.value().and_then(|extra| extra.policy.as_ref());
        self.policy
            .iter()
            .filter(|it| !it.statements().is_empty())
            .map(|policy| (self.name(), policy))
            .chain(extra.map(|policy| (EXTRA_POLICY, policy)))
    }

    pub fn managed_policies(&self) -> BTreeSet<PolicyArn> {
        self.extra
            .value()
            .map(|extra| extra.managed.clone())
            .unwrap_or_default()
    }

    /// With the mark as it is once the role's writes are done.
    pub fn final_tagging(&self, live: &RoleFacts<'_>) -> Tagging {
        let before = live.added();
        let extra = self.extra.value().and_then(|extra| extra.policy.as_ref());
        let added = self.tagging.added.clone().unwrap_or_default();
        let added = added.and(self.policy_marks(live));
        self.tagging
            .clone()
            .listing(if self.leaves_extra_alone(live) {
                added
                    .and(before.only(Addition::ManagedPolicy))
                    .and(before.only(Addition::ExtraPolicy))
            } else {
                // Attachments that cannot be listed cannot be detached either.
                let unseen = live
                    .attached
                    .unknown()
                    .map(|_| before.only(Addition::ManagedPolicy))
                    .unwrap_or_default();
                added
                    .with(Addition::ManagedPolicy, self.managed_policies())
                    .with(Addition::ExtraPolicy, extra.map(Policy::digest))
                    .and(unseen)
            })
    }

    /// Whether state or the mark shows that credstrap wrote this as the extra policy.
    pub fn wrote_extra(&self, live: &RoleFacts<'_>, policy: &Policy) -> bool {
        self.written.extra_digest == Some(policy.digest())
            || live.added().has(Addition::ExtraPolicy, &policy.digest())
    }

    /// The attachments that state or the mark shows as credstrap's.
    pub fn attached_by_us(&self, live: &RoleFacts<'_>) -> BTreeSet<PolicyArn> {
        let mut ours = self.written.attached.clone();
        if let Fact::Present(attached) = live.attached {
            let added = live.added();
            ours.extend(
                attached
                    .iter()
                    .filter(|arn| added.has(Addition::ManagedPolicy, arn))
                    .cloned(),
            );
        }
        ours
    }

    /// What the role holds of ours once its writes are done.
    pub fn written_after(&self, live: &RoleFacts<'_>) -> Written {
        let policy_digest = self
            .policy
            .as_ref()
            .filter(|_| !self.writes_beside(live))
            .map(Policy::digest);
        if self.leaves_extra_alone(live) {
            return Written {
                policy_digest,
                ..self.written.clone()
            };
        }
        let extra_digest = self
            .extra
            .value()
            .and_then(|extra| extra.policy.as_ref())
            .map(Policy::digest);
        Written {
            policy_digest,
            extra_digest,
            attached: self.managed_policies(),
        }
    }
}

pub fn label(name: &str) -> String {
    format!("role {name}")
}
