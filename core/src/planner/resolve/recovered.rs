//! The roles of a recovery. One that exists keeps its permissions, and none is made from a guess.

use super::Resolver;
use super::roles::RoleSpec;
use crate::model::added::Added;
use crate::model::error::{Error, Result};
use crate::model::inventory::LiveRole;
use crate::model::names::{Issuer, ProviderArn, SecretRef, StackName};
use crate::model::policy::trust;
use crate::model::refusal::Refusal;
use crate::model::tags::Tagging;
use crate::model::{Fact, Setting, join};
use crate::planner::recovery::RequestedRole;
use crate::planner::resource::role::{Role, TrustChange, TrustEdit};
use crate::planner::{AnyRole, Assigned};
use std::collections::BTreeSet;

impl Resolver<'_> {
    pub(super) fn check_keeps_the_clusters_issuer(&mut self) {
        let Some(recovery) = self.wanted.recovery.as_ref().filter(|it| it.lost.is_none()) else {
            return;
        };
        let desired = &mut self.desired;
        if desired.problems.is_empty()
            && desired
                .providers()
                .iter()
                .all(|it| it.issuer != recovery.issuer)
        {
            let problem = format!(
                "the cluster's issuer is {}, but this run would make {}",
                recovery.issuer,
                Issuer::describe(desired.issuer())
            );
            desired.problems.push(
                Refusal::IssuerWouldChange
                    .because(problem)
                    .hint("check --region, and the flags for the issuer's host"),
            );
        }
    }

    pub(super) fn recovered_roles(&mut self) {
        let (Some(recovery), inventory) = (&self.wanted.recovery, self.inventory) else {
            return;
        };
        for request in recovery
            .requests
            .iter()
            .filter(|it| it.role.account() == inventory.account)
        {
            if let Some(owner) = self
                .owner_of(request)
                .filter(|_| !self.index.is_assigned(request.role.name()))
            {
                self.add_requested(request, owner);
            }
        }
        // Those that the cluster does not name have to follow the issuer too.
        for live in inventory.request_roles() {
            if !self.index.is_assigned(live.summary.name()) {
                let spec = RoleSpec {
                    name: live.summary.name().into(),
                    secret: live.summary.secret.clone(),
                    subjects: self.subjects_of(live),
                    policy: None,
                    origin: live.summary.name().into(),
                    is_supplied: false,
                };
                let role = self.own(spec, self.desired.roles.len());
                self.add_recovered(live.summary.secret.clone(), role);
            }
        }
        for role in &self.wanted.included_roles {
            match self.dead_provider_of(role) {
                Ok(Some(from)) => {
                    let change = TrustChange::AlsoTrust(self.desired.provider.clone());
                    self.desired.trust_edits.push(
                        TrustEdit {
                            role: role.clone(),
                            from,
                            change,
                        }
                        .into(),
                    );
                }
                Ok(None) => {}
                Err(problem) => self.desired.problems.push(problem),
            }
        }
    }

    /// The provider whose statements an included role is to have for the stack's too. Once the recovery
    /// is over, that is the one provider that the role names and IAM lacks.
    fn dead_provider_of(&self, name: &str) -> Result<Option<ProviderArn>> {
        let inventory = self.inventory;
        if let Some(lost) = inventory.lost_issuer() {
            return Ok(Some(inventory.provider_arn(lost)));
        }
        let no_role = || Error::input(format!("--include-role: there is no role {name}"));
        let role = inventory
            .role_summary(name)
            .into_known()?
            .ok_or_else(no_role)?;
        let ours = self.desired.providers();
        if ours.iter().any(|provider| role.trusts(provider)) {
            return Ok(None);
        }
        let mut dead = Vec::new();
        for provider in role
            .providers
            .iter()
            .filter(|it| it.account == inventory.account)
        {
            if inventory.provider(&provider.issuer).known()?.is_none() {
                dead.push(provider.clone());
            }
        }
        match &dead[..] {
            [provider] => Ok(Some(provider.clone())),
            [] => Err(Error::input(format!(
                "--include-role: the role {name} trusts no lost issuer"
            ))),
            several => {
                let problem = format!(
                    "the role {name} trusts several lost issuers: {}",
                    join(several)
                );
                let hint =
                    "have its owners remove the statements for those that were not this cluster's";
                Err(Refusal::Unknown.because(problem).hint(hint))
            }
        }
    }

    /// This stack, or the add-on whose name the role has. `None` for a role that is not credstrap's
    /// to write.
    fn owner_of(&self, request: &RequestedRole) -> Option<StackName> {
        let wanted = self.wanted;
        let by_name = request.stack_by_name();
        let stack = &wanted.stack.name;
        let is_a_workloads = || {
            wanted
                .spec
                .workloads
                .keys()
                .any(|account| request.subjects.contains(&account.subject()))
        };
        match self.inventory.role(request.role.name()) {
            Fact::Present(live) if live.is_a_workloads() => None,
            Fact::Present(live) => [Some(stack.clone()), by_name]
                .into_iter()
                .flatten()
                .find(|owner| live.is_ours(owner)),
            Fact::Unknown(_) => by_name.filter(|owner| owner == stack),
            Fact::Absent
                if request.policy.is_none()
                    || request.subjects.is_empty()
                    || self.desired.settings.supplies(&request.secret) =>
            {
                None
            }
            // Someone gave an operator this role, and chose its policy.
            Fact::Absent if by_name.is_none() && (request.names_its_role || is_a_workloads()) => {
                None
            }
            Fact::Absent => by_name.or(Some(stack.clone())),
        }
    }

    fn add_requested(&mut self, request: &RequestedRole, owner: StackName) {
        let name = request.role.name();
        let inventory = self.inventory;
        // A role that cannot be read is refused by its own diff.
        let live = inventory.role(name).known().unwrap_or_default();
        let mut subjects = live.map(|live| self.subjects_of(live)).unwrap_or_default();
        subjects.extend(request.subjects.clone());
        subjects.sort();
        subjects.dedup();
        let spec = RoleSpec {
            name: name.into(),
            secret: Some(request.secret.clone()),
            subjects,
            policy: request
                .policy
                .clone()
                .filter(|_| inventory.policies_of(name).own.is_absent()),
            origin: format!("the cluster's request for {}", request.secret),
            is_supplied: false,
        };
        let mut role = self.own(spec, self.desired.roles.len());
        if owner != role.stack {
            // An add-on has settings of its own.
            role.tagging = match live {
                Some(live) => Tagging::default().listing(Added::read(&live.tags)),
                None => Tagging::new(&owner, &self.desired.settings.tags),
            };
            if live.is_some() {
                role.boundary = Setting::Keep;
                role.extra = Setting::Keep;
            }
            role.stack = owner;
        }
        self.add_recovered(Some(request.secret.clone()), role);
    }

    fn add_recovered(&mut self, secret: Option<SecretRef>, role: Role) {
        let role = AnyRole::Own(Box::new(Role {
            keeps_trust: true,
            ..role
        }));
        self.add_role(Assigned {
            secret,
            workload: None,
            role,
        });
    }

    /// Those that it lets in through the stack's providers, or through one that is gone.
    fn subjects_of(&self, live: &LiveRole) -> Vec<String> {
        let ours = self.desired.providers();
        let providers = live.summary.providers_for(&self.wanted.stack.name);
        let own = providers
            .filter(|it| ours.contains(it) || self.located.provider(&it.issuer).is_absent());
        let all: BTreeSet<_> = own
            .flat_map(|provider| trust::listed(&live.summary.trust, provider, "sub"))
            .collect();
        all.into_iter().collect()
    }
}
