//! An IAM role that service accounts assume through the stack's provider.

mod diff;
pub mod export;
pub mod read;
mod snapshot;
mod trust_edit;
mod write;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Attempt, Diff, Permission, Phase, Resource, Scope, allow};
use crate::aws::{Aws, Reply};
use crate::model::added::{Added, Addition};
use crate::model::error::Result;
use crate::model::inventory::LiveRole;
use crate::model::names::{AUDIENCES, IamPath, PolicyArn, ProviderArn, RoleArn, ServiceAccount, StackName, role};
use crate::model::policy::{Policy, trust};
use crate::model::tags::{self, Tagging, Tags};
use crate::model::{Fact, Late, Setting};

pub use diff::Edit;

pub use trust_edit::TrustEdit;
pub use write::removal;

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
    pub provider: Late<ProviderArn>,
    pub second: Option<SecondProvider>,
    /// Providers that it trusts and that no longer exist. Ours takes their place.
    pub dead_providers: Vec<ProviderArn>,
    pub subjects: Vec<String>,
    /// Nothing asks for exactly these subjects, so a trust policy that lets them in stays as it is.
    pub keeps_trust: bool,
    pub workload: Option<ServiceAccount>,
    /// The inline policy of the role's name. `None` leaves it unread, and one with no statement removes it.
    pub policy: Option<Policy>,
    pub boundary: Setting<PolicyArn>,
    pub extra: Setting<ExtraPolicies>,
    pub tagging: Tagging,
    pub written: Written,
}

/// The other provider of a stack that moves to another issuer.
#[derive(Clone)]
pub struct SecondProvider {
    pub arn: ProviderArn,
    /// It is on its way out, so a role that does not trust it stays so.
    pub is_leaving: bool,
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

#[derive(Clone)]
pub struct Live {
    pub role: Fact<LiveRole>,
    /// The policies are absent unless the diff needs them.
    pub policy: Fact<Policy>,
    pub other_policies: Fact<std::collections::BTreeMap<String, Policy>>,
    pub attached: Fact<BTreeSet<PolicyArn>>,
    pub trust_limit: usize,
}

impl Default for Live {
    fn default() -> Self {
        let (role, policy, other_policies, attached) = (Fact::Absent, Fact::Absent, Fact::Absent, Fact::Absent);
        Self { role, policy, other_policies, attached, trust_limit: trust::DEFAULT_LIMIT }
    }
}

impl Live {
    pub fn extra_policy(&self) -> Option<&Policy> {
        self.other_policies.present()?.get(EXTRA_POLICY)
    }

    pub fn added(&self) -> Added {
        self.role.present().map(|role| Added::read(&role.tags)).unwrap_or_default()
    }

    fn trust(&self) -> Policy {
        self.role.present().map(|role| role.summary.trust.clone()).unwrap_or_default()
    }
}

impl Resource for Role {
    type Live = Live;
    type Edit = Edit;
    const PHASE: Phase = Phase::Roles;

    fn label(&self) -> String {
        label(self.name())
    }

    async fn observe(&self, aws: &Aws) -> Result<Live> {
        let name = self.name();
        let mut live = Live { role: read::role(aws, name).await?, ..Live::default() };
        if live.role.present().is_some_and(|role| role.is_ours(&self.stack)) {
            if self.policy.is_some() {
                live.policy = read::inline_policy(aws, name, name).await.fact()?;
            }
            // The others count towards the size of a policy that is about to change.
            if !self.extra.is_kept() || live.policy.unknown().is_none() && !self.policy_changes(&live).is_empty() {
                live.other_policies = read::other_policies(aws, name).await.fact()?;
            }
            let is_marked = !live.added().only(Addition::ManagedPolicy).is_empty();
            if !self.extra.is_kept() && (is_marked || !(&self.written.attached | &self.managed_policies()).is_empty()) {
                live.attached = read::attached(aws, name).await.fact()?;
            }
        }
        if self.new_trust(&live).is_some_and(|trust| trust.size() > live.trust_limit) {
            live.trust_limit = read::trust_limit(aws).await;
        }
        Ok(live)
    }

    fn diff(&self, live: &Live) -> Diff<Edit> {
        self.compare(live)
    }

    async fn write(&self, attempt: Attempt<'_, Self>) -> Result<()> {
        write::perform(self, attempt).await
    }

    /// For any role of the stack, so that a new request needs no new policy.
    fn permissions(&self, scope: &Scope) -> Vec<Permission> {
        // IAM checks a lookup of a role that does not exist against its name without a path.
        let prefix = role::prefix(&self.stack);
        let pattern = if self.name().starts_with(&prefix) { prefix + "*" } else { self.name().into() };
        let ours = ["/", self.arn.path()].map(|path| scope.arn("iam", &format!("role{path}{pattern}")));
        let actions = "GetRole TagRole UpdateAssumeRolePolicy DeleteRole ListRolePolicies GetRolePolicy \
            PutRolePolicy DeleteRolePolicy ListAttachedRolePolicies DetachRolePolicy ListInstanceProfilesForRole";
        let managed = self.managed_policies();
        vec![
            match self.boundary.value() {
                Some(arn) => allow("RolesWithBoundary", "iam", "CreateRole PutRolePermissionsBoundary", ours.clone())
                    .when(json!({"StringEquals": {"iam:PermissionsBoundary": arn}})),
                None => allow("Roles", "iam", "CreateRole", ours.clone()),
            },
            allow("Roles", "iam", actions, ours.clone())
                .and_if(matches!(self.boundary, Setting::Clear), "DeleteRolePermissionsBoundary")
                .and_if(scope.removes_tags, "UntagRole"),
            allow(
                "LeaveInstanceProfiles",
                "iam",
                "RemoveRoleFromInstanceProfile",
                [scope.arn("iam", "instance-profile/*")],
            ),
            allow("AttachExtraPolicies", "iam", "", ours)
                .and_if(!managed.is_empty(), "AttachRolePolicy")
                .when(json!({"ArnEquals": {"iam:PolicyARN": managed}})),
        ]
    }

    fn render(&self) -> Vec<(String, Value)> {
        let (name, stem, provider) = (self.name(), &self.file_stem, self.provider());
        let mut trust = self.trust(&Live::default()).to_string();
        if provider.account == ProviderArn::pending().account {
            trust = trust.replace(&provider.to_string(), "<enter_identity_provider_arn_here>");
        }
        let trust = trust.replace(ProviderArn::pending().issuer.without_scheme(), "<enter_issuer_url_here>");
        let mut files = vec![(
            format!("05-{stem}-role.json"),
            self.properties(json!(trust), &self.final_tagging(&Live::default()).for_new()),
        )];
        for ((policy_name, policy), (number, kind)) in self.inline_policies().zip([("06", "policy"), ("07", "extra")]) {
            let input = json!({"RoleName": name, "PolicyName": policy_name, "PolicyDocument": policy.to_string()});
            files.push((format!("{number}-{stem}-{kind}.json"), input));
        }
        for (count, arn) in self.managed_policies().iter().enumerate() {
            files.push((format!("08-{stem}-attach-{count}.json"), json!({"RoleName": name, "PolicyArn": arn})));
        }
        files
    }

    fn ccoctl_line(&self, is_new: bool) -> Option<String> {
        Some(if is_new { format!("Role {} created", self.arn) } else { format!("Existing role {} found", self.arn) })
    }
}

impl Role {
    /// One of which nothing is asked but its tags.
    pub fn new(stack: StackName, arn: RoleArn, tagging: Tagging) -> Self {
        let (description, origin, file_stem, provider, second, dead_providers) = Default::default();
        let (subjects, keeps_trust, workload, policy, boundary, extra, written) = Default::default();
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

    fn provider(&self) -> ProviderArn {
        self.provider.get().cloned().unwrap_or_else(ProviderArn::pending)
    }

    fn trust(&self, live: &Live) -> Policy {
        let providers = self.providers().filter(|_| self.workload.is_some());
        providers.fold(self.trust_for_any_audience(live), |policy, provider| trust::with_audiences(&policy, &provider))
    }

    /// Those that it has to trust.
    fn providers(&self) -> impl Iterator<Item = ProviderArn> {
        [self.provider()].into_iter().chain(self.second.iter().filter(|it| !it.is_leaving).map(|it| it.arn.clone()))
    }

    fn trust_for_any_audience(&self, live: &Live) -> Policy {
        let (mut policy, main) = (live.trust(), self.provider());
        let has = |policy: &Policy, provider| trust::providers(policy).contains(provider);
        if let Some(second) = self.second.as_ref().filter(|_| !has(&policy, &main)) {
            policy = trust::beside(&policy, &second.arn, &main);
        }
        policy = trust::with_subjects(&policy, &main, &self.dead_providers, &self.subjects);
        match &self.second {
            Some(second) if has(&policy, &second.arn) => {
                trust::with_subjects(&policy, &second.arn, &[], &self.subjects)
            }
            Some(second) if !second.is_leaving => trust::beside(&policy, &main, &second.arn),
            _ => policy,
        }
    }

    /// The trust policy to write, if the live one does not mean the same.
    fn new_trust(&self, live: &Live) -> Option<Policy> {
        let admits = |provider, subject| AUDIENCES.iter().any(|it| trust::admits(&live.trust(), provider, subject, it));
        let providers: Vec<_> = self.providers().collect();
        if self.keeps_trust && providers.iter().all(|provider| self.subjects.iter().all(|it| admits(provider, it))) {
            return None;
        }
        Some(self.trust(live)).filter(|after| !self.subjects.is_empty() && !after.means(&live.trust()))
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
        self.extra.value().map(|extra| extra.managed.clone()).unwrap_or_default()
    }

    /// With the mark as it is once the role's writes are done.
    fn final_tagging(&self, live: &Live) -> Tagging {
        let (before, extra) = (live.added(), self.extra.value().and_then(|extra| extra.policy.as_ref()));
        let added = self.tagging.added.clone().unwrap_or_default();
        // State holds the digests of the requests' policies alone.
        let added = match &self.policy {
            Some(policy) => added.with(Addition::WorkloadPolicy, self.workload.as_ref().map(|_| policy.digest())),
            None => added.and(before.only(Addition::WorkloadPolicy)),
        };
        self.tagging.clone().listing(if self.leaves_extra_alone(live) {
            added.and(before.only(Addition::ManagedPolicy)).and(before.only(Addition::ExtraPolicy))
        } else {
            // Attachments that cannot be listed cannot be detached either.
            let unseen = live.attached.unknown().map(|_| before.only(Addition::ManagedPolicy)).unwrap_or_default();
            added
                .with(Addition::ManagedPolicy, self.managed_policies())
                .with(Addition::ExtraPolicy, extra.map(Policy::digest))
                .and(unseen)
        })
    }

    /// Whether state or the mark shows that credstrap wrote this as the extra policy.
    pub fn wrote_extra(&self, live: &Live, policy: &Policy) -> bool {
        self.written.extra_digest == Some(policy.digest()) || live.added().has(Addition::ExtraPolicy, &policy.digest())
    }

    /// The attachments that state or the mark shows as credstrap's.
    pub fn attached_by_us(&self, live: &Live) -> BTreeSet<PolicyArn> {
        let (added, attached) = (live.added(), live.attached.present().into_iter().flatten());
        attached.filter(|arn| added.has(Addition::ManagedPolicy, arn)).chain(&self.written.attached).cloned().collect()
    }

    /// What the role holds of ours once its writes are done.
    pub fn written_after(&self, live: &Live) -> Written {
        let policy_digest = self.policy.as_ref().map(Policy::digest);
        if self.leaves_extra_alone(live) {
            return Written { policy_digest, ..self.written.clone() };
        }
        let extra_digest = self.extra.value().and_then(|extra| extra.policy.as_ref()).map(Policy::digest);
        Written { policy_digest, extra_digest, attached: self.managed_policies() }
    }

    /// Input for `create-role`; CloudFormation's properties have the same names.
    fn properties(&self, trust: Value, tags: &Tags) -> Value {
        let mut input = json!({
            "RoleName": self.name(),
            "Description": self.description,
            "AssumeRolePolicyDocument": trust,
            "Tags": tags::as_list(tags),
        });
        if self.arn.path() != &*IamPath::default() {
            input["Path"] = json!(self.arn.path());
        }
        if let Some(boundary) = self.boundary.value() {
            input["PermissionsBoundary"] = json!(boundary);
        }
        input
    }
}

pub fn label(name: &str) -> String {
    format!("role {name}")
}
