//! Roles, as IAM has them.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::Fact;
use crate::model::added::{Added, Addition};
use crate::model::names::{
    PolicyArn, ProviderArn, RoleArn, SecretRef, ServiceAccount, StackName, role,
};
use crate::model::policy::joined::Joined;
use crate::model::policy::{Policy, joined, trust};
use crate::model::tags::{self, Tags, mark};

/// What a listing shows of a role.
#[derive(Clone, Debug)]
pub struct RoleSummary {
    pub arn: RoleArn,
    /// The Secret that its description names.
    pub secret: Option<SecretRef>,
    /// The workload that it names instead, and that one's stack.
    pub workload: Option<(StackName, ServiceAccount)>,
    pub trust: Policy,
    /// The OIDC providers that it trusts.
    pub providers: Vec<ProviderArn>,
    /// The statements with which stacks have joined it.
    pub joins: Vec<Joined>,
    /// Unix time.
    pub created: i64,
}

/// What a lookup shows.
#[derive(Clone, Debug)]
pub struct LiveRole {
    pub summary: RoleSummary,
    pub tags: Tags,
    pub boundary: Option<PolicyArn>,
    /// Unix time.
    pub last_used: Option<i64>,
}

impl RoleSummary {
    /// From IAM's texts.
    pub fn new(arn: &str, trust: &str, description: Option<&str>, created: i64) -> Option<Self> {
        Some(Self::described(
            arn.parse().ok()?,
            Policy::from_iam(trust),
            description,
            created,
        ))
    }

    pub fn described(arn: RoleArn, trust: Policy, description: Option<&str>, created: i64) -> Self {
        Self {
            arn,
            secret: description.and_then(role::described_secret),
            workload: description.and_then(role::described_workload),
            providers: trust::providers(&trust),
            joins: joined::all_in(&trust),
            trust,
            created,
        }
    }

    pub fn name(&self) -> &str {
        self.arn.name()
    }

    pub fn trusts(&self, provider: &ProviderArn) -> bool {
        self.providers.contains(provider)
    }

    pub fn join_of(&self, stack: &StackName) -> Option<&Joined> {
        self.joins.iter().find(|joined| joined.is_of(stack))
    }

    /// Those that it trusts, but for the ones that other stacks have brought by joining it.
    pub fn providers_for(&self, stack: &StackName) -> impl Iterator<Item = &ProviderArn> {
        let is_anothers = |provider: &ProviderArn| {
            self.joins
                .iter()
                .any(|it| it.provider == *provider && !it.is_of(stack))
        };
        self.providers
            .iter()
            .filter(move |provider| !is_anothers(provider))
    }

    /// The service accounts that it names, as `NAMESPACE/NAME`, patterns too.
    pub fn named_accounts(&self) -> BTreeSet<String> {
        let subjects = self
            .providers
            .iter()
            .flat_map(|provider| trust::listed(&self.trust, provider, "sub"));
        subjects
            .map(|it| {
                it.strip_prefix("system:serviceaccount:")
                    .map_or(it.clone(), |rest| rest.replacen(':', "/", 1))
            })
            .collect()
    }

    /// Whether it looks like a workload's role whose description someone has changed.
    pub fn may_be_a_workloads(&self) -> bool {
        self.secret.is_none() && self.workload.is_none() && trust::names_both_audiences(&self.trust)
    }

    /// Whether its tags are worth a call. `prod`'s prefix also fits `prod-2`, but the description
    /// tells them apart.
    pub fn may_belong_to(&self, stack: &StackName) -> bool {
        if let Some((named, _)) = &self.workload {
            return named == stack;
        }

        self.name()
            .to_lowercase()
            .starts_with(&role::prefix(stack).to_lowercase())
            && self.secret.as_ref().is_none_or(|secret| {
                role::spellings(stack, secret)
                    .iter()
                    .any(|it| it == self.name())
            })
    }
}

impl LiveRole {
    pub fn is_ours(&self, stack: &StackName) -> bool {
        tags::is_ours(&self.tags, stack)
    }

    /// Its boundary, if its mark says that credstrap set it.
    pub fn marked_boundary(&self) -> Option<&PolicyArn> {
        self.boundary
            .as_ref()
            .filter(|arn| Added::read(&self.tags).has(Addition::Boundary, arn))
    }

    /// The statement with which its present owner once joined it.
    pub fn inherited(&self) -> Option<&Joined> {
        if self.summary.joins.is_empty() {
            return None;
        }
        tags::owners(&self.tags).find_map(|owner| self.summary.join_of(&owner))
    }

    /// The workload's own, and those beside it that the role's mark vouches for.
    pub fn service_accounts(&self) -> Vec<ServiceAccount> {
        let main = self.workload();
        let added = Added::read(&self.tags).only(Addition::ServiceAccount);
        let providers = self.summary.providers.iter().filter(|_| !added.is_empty());
        let subjects =
            providers.flat_map(|provider| trust::listed(&self.summary.trust, provider, "sub"));
        let listed: BTreeSet<_> = subjects
            .filter_map(|subject| ServiceAccount::from_subject(&subject))
            .collect();
        let others = listed.into_iter().filter(|it| {
            Some(it) != main.as_ref() && added.has(Addition::ServiceAccount, &it.to_string())
        });
        main.clone().into_iter().chain(others).collect()
    }

    pub fn is_a_workloads(&self) -> bool {
        self.summary.workload.is_some()
            || self.inherited().is_some()
            || self.summary.secret.is_none() && tags::value(&self.tags, mark::WORKLOAD.0).is_some()
    }

    /// The workload whose role it is: by its description, or else by its mark and its trust.
    pub fn workload(&self) -> Option<ServiceAccount> {
        let RoleSummary {
            workload,
            trust,
            providers,
            ..
        } = &self.summary;
        if let Some(joined) = self.inherited() {
            return Some(joined.workload.clone());
        }
        if workload.is_some() || !self.is_a_workloads() {
            return workload.clone().map(|(_, account)| account);
        }
        let own = joined::without(trust, |_| true);
        let subjects: BTreeSet<_> = providers
            .iter()
            .flat_map(|it| trust::listed(&own, it, "sub"))
            .collect();
        let added = Added::read(&self.tags);
        let mut unmarked = subjects
            .iter()
            .map(|it| ServiceAccount::from_subject(it))
            .filter(|it| {
                it.as_ref()
                    .is_none_or(|it| !added.has(Addition::ServiceAccount, &it.to_string()))
            });
        unmarked.next()?.filter(|_| unmarked.next().is_none())
    }
}

#[derive(Clone, Debug)]
pub struct RolePolicies {
    /// The inline policy of the role's name.
    pub own: Fact<Policy>,
    /// The other inline ones, by name.
    pub others: Fact<BTreeMap<String, Policy>>,
    pub attached: Fact<BTreeSet<PolicyArn>>,
}

impl RolePolicies {
    pub const UNREAD: Self = Self {
        own: Fact::NOT_ASKED,
        others: Fact::NOT_ASKED,
        attached: Fact::NOT_ASKED,
    };
    pub const NONE: Self = Self {
        own: Fact::Absent,
        others: Fact::Absent,
        attached: Fact::Absent,
    };
}

/// What IAM's simulation says of the permissions that a role is to have.
#[derive(Clone, Debug, Default)]
pub struct Simulation {
    pub missing: Vec<String>,
    /// Why some of them could not be simulated.
    pub unchecked: Option<String>,
}
