//! An account's roles, indexed once so that each stack finds its own without a pass over all.

use std::collections::BTreeMap;

use super::RoleSummary;
use crate::model::names::{Issuer, StackName, role};
use crate::model::policy::joined;
use crate::model::tags::{self, Tags};

#[derive(Clone, Debug, Default)]
pub struct RoleListing {
    /// By name in lower case.
    roles: BTreeMap<String, RoleSummary>,
    by_issuer: BTreeMap<Issuer, Vec<String>>,
    /// By the stack that a role's description or its owner tag names.
    by_stack: BTreeMap<StackName, Vec<String>>,
    /// By the digest of each stack that has joined a role.
    by_joiner: BTreeMap<String, Vec<String>>,
    /// It leaves out the roles that can be no stack's concern.
    is_partial: bool,
}

impl RoleListing {
    pub fn of_all(roles: impl IntoIterator<Item = RoleSummary>) -> Self {
        let mut listing = Self::default();
        for role in roles {
            let described = role.workload.clone().map(|(stack, _)| stack);
            listing.add(role, described);
        }
        listing
    }

    /// For a listing that has tags.
    pub fn of_some<'a>(roles: impl IntoIterator<Item = (&'a RoleSummary, &'a Tags)>) -> Self {
        let mut listing = Self {
            is_partial: true,
            ..Self::default()
        };
        for (role, tags) in roles {
            listing.add(role.clone(), tags::owners(tags));
        }
        listing
    }

    fn add(&mut self, role: RoleSummary, stacks: impl IntoIterator<Item = StackName>) {
        let key = role.name().to_lowercase();
        for provider in role
            .providers
            .iter()
            .filter(|provider| provider.account == role.arn.account())
        {
            self.by_issuer
                .entry(provider.issuer.clone())
                .or_default()
                .push(key.clone());
        }
        for joined in &role.joins {
            self.by_joiner
                .entry(joined.joiner.clone())
                .or_default()
                .push(key.clone());
        }
        for stack in stacks {
            self.by_stack.entry(stack).or_default().push(key.clone());
        }
        self.roles.insert(key, role);
    }

    pub fn all(&self) -> impl Iterator<Item = &RoleSummary> {
        self.roles.values()
    }

    pub fn get(&self, name: &str) -> Option<&RoleSummary> {
        self.roles.get(&name.to_lowercase())
    }

    /// Those whose ARNs fit any of these patterns.
    pub fn matching(&self, patterns: &[String]) -> impl Iterator<Item = &RoleSummary> {
        let patterns: Vec<_> = patterns
            .iter()
            .map(|it| wildmatch::WildMatch::new(it))
            .collect();
        self.all()
            .filter(move |role| patterns.iter().any(|pattern| pattern.matches(&role.arn)))
    }

    /// Whether it shows that there is no such role.
    pub fn rules_out(&self, name: &str) -> bool {
        !self.is_partial && self.get(name).is_none()
    }

    pub fn trusting(&self, issuer: &Issuer) -> impl Iterator<Item = &RoleSummary> + use<'_> {
        self.by_issuer
            .get(issuer)
            .into_iter()
            .flatten()
            .map(|key| &self.roles[key])
    }

    /// Those whose name, description or tags say that they may be this stack's. Some may come
    /// twice.
    pub fn likely_of(&self, stack: &StackName) -> Vec<&RoleSummary> {
        let prefix = role::prefix(stack).to_lowercase();
        let by_prefix = self
            .roles
            .range(prefix.clone()..)
            .take_while(|(key, _)| key.starts_with(&prefix));
        let by_name = by_prefix
            .map(|(_, role)| role)
            .filter(|role| role.may_belong_to(stack));
        let named = self
            .by_stack
            .get(stack)
            .into_iter()
            .flatten()
            .map(|key| &self.roles[key]);
        by_name.chain(named).chain(self.joined_by(stack)).collect()
    }

    pub fn joined_by(&self, stack: &StackName) -> impl Iterator<Item = &RoleSummary> + use<'_> {
        self.by_joiner
            .get(&joined::digest_of(stack))
            .into_iter()
            .flatten()
            .map(|key| &self.roles[key])
    }
}
