//! What a role may do, by all its policies and its boundary together.

use super::condition::KeyValue;
use super::{Grant, Policy};
use crate::model::names::RoleArn;
use crate::model::tags::Tags;

pub struct Effective<'a> {
    pub role: &'a RoleArn,
    allows: Vec<Grant>,
    /// The boundary's too.
    denies: Vec<Grant>,
    /// What the boundary allows, if there is one.
    limit: Option<Vec<Grant>>,
}

/// What an action is tried on.
#[derive(Clone, Default)]
pub struct Target {
    pub arn: String,
    pub tags: Tags,
    /// The grants of its own policy, such as a bucket's.
    pub grants: Vec<Grant>,
}

/// Those of a role's grants that concern one action.
pub struct Ability<'a> {
    role: &'a RoleArn,
    action: &'a str,
    /// The service that a role is passed to.
    service: Option<&'a str>,
    allows: Vec<&'a Grant>,
    denies: Vec<&'a Grant>,
    limit: Option<Vec<&'a Grant>>,
}

impl<'a> Effective<'a> {
    pub fn of<'p>(
        role: &'a RoleArn,
        policies: impl IntoIterator<Item = &'p Policy>,
        boundary: Option<&Policy>,
    ) -> Self {
        let (allows, mut denies): (Vec<_>, Vec<_>) = policies
            .into_iter()
            .flat_map(Policy::grants)
            .partition(Grant::allows);
        let limit = boundary.map(|boundary| {
            let (limit, further): (Vec<_>, Vec<_>) =
                boundary.grants().into_iter().partition(Grant::allows);
            denies.extend(further);
            limit
        });
        Self {
            role,
            allows,
            denies,
            limit,
        }
    }

    /// With only what these policies deny.
    pub fn also_denied_by<'p>(mut self, policies: impl IntoIterator<Item = &'p Policy>) -> Self {
        self.denies.extend(
            policies
                .into_iter()
                .flat_map(Policy::grants)
                .filter(|grant| !grant.allows()),
        );
        self
    }

    /// The role after it has rewritten its own policies. `None` without a boundary.
    pub fn within_its_boundary(&self) -> Option<Self> {
        Some(Self {
            role: self.role,
            allows: self.limit.clone()?,
            denies: Vec::new(),
            limit: None,
        })
    }

    pub fn ability<'s>(&'s self, action: &'s str, service: Option<&'s str>) -> Ability<'s> {
        let concerning = |grants: &'s Vec<Grant>| {
            grants
                .iter()
                .filter(|it| it.covers_action(action))
                .collect()
        };
        Ability {
            role: self.role,
            action,
            service,
            allows: concerning(&self.allows),
            denies: concerning(&self.denies),
            limit: self.limit.as_ref().map(concerning),
        }
    }
}

impl Ability<'_> {
    /// The resources that its policies name, patterns too.
    pub fn resources(&self) -> impl Iterator<Item = &String> {
        self.allows
            .iter()
            .filter_map(|grant| grant.resource.as_ref())
    }

    pub fn reaches(&self, target: &Target) -> bool {
        let applies =
            |grant: &Grant| grant.covers_resource(&target.arn) && self.meets(grant, &target.tags);
        let of_target = || {
            target
                .grants
                .iter()
                .filter(|it| it.covers_action(self.action) && applies(it))
        };
        let is_named = |grant: &Grant| grant.principal.as_deref() == Some(&**self.role);
        let is_shut_out = |grant: &Grant| {
            !grant.allows()
                && (grant.covers_principal(self.role)
                    || grant.principal.as_deref() == Some(self.role.account()))
        };
        (self.allows.iter().any(|it| applies(it))
            || of_target().any(|it| it.allows() && is_named(it)))
            && self
                .limit
                .as_ref()
                .is_none_or(|limit| limit.iter().any(|it| applies(it)))
            && !self.denies.iter().any(|it| applies(it))
            && !of_target().any(is_shut_out)
    }

    /// For an action that makes something new, whose name is the caller's choice.
    pub fn reaches_anything(&self) -> bool {
        let is_total =
            |deny: &&Grant| deny.resource.as_deref() == Some("*") && deny.condition.is_empty();
        !self.allows.is_empty()
            && self.limit.as_ref().is_none_or(|it| !it.is_empty())
            && !self.denies.iter().any(is_total)
    }

    /// A test that depends on the call meets an `Allow`, and not a `Deny`: an attacker chooses the call.
    fn meets(&self, grant: &Grant, tags: &Tags) -> bool {
        grant.tests().all(|(operator, key, values)| {
            let has_variable = values.iter().any(|value| value.contains("${"));
            let value = if has_variable {
                KeyValue::OfTheCall
            } else {
                self.value_of(key, tags)
            };
            value.passes(operator, values).unwrap_or(grant.allows())
        })
    }

    fn value_of<'s>(&'s self, key: &str, tags: &'s Tags) -> KeyValue<'s> {
        let key = key.to_lowercase();
        if let Some((_, wanted)) = key.split_once(":resourcetag/") {
            let tag = tags
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            return tag.map_or(KeyValue::Absent, |(_, value)| KeyValue::Is(value));
        }
        match key.as_str() {
            "aws:principalarn" => KeyValue::Is(self.role),
            "aws:principalaccount" | "aws:resourceaccount" | "s3:resourceaccount" => {
                KeyValue::Is(self.role.account())
            }
            "iam:passedtoservice" => self.service.map_or(KeyValue::Absent, KeyValue::Is),
            // An escalation attaches this policy, and does without a boundary.
            "iam:policyarn" => KeyValue::Is("arn:aws:iam::aws:policy/AdministratorAccess"),
            "iam:permissionsboundary" => KeyValue::Absent,
            _ => KeyValue::OfTheCall,
        }
    }
}
