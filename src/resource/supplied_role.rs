//! Asks IAM's simulation what a role that someone else provides allows.

use std::collections::BTreeMap;

use aws_sdk_iam::types::{ContextEntry, ContextKeyTypeEnum};
use futures::future::{join_all, try_join_all};

use super::simulation::Question;
use super::{Describe, Permission, Scope, allow, simulation};
use crate::aws::{Aws, AwsResult};
use credstrap_core::model::error::Result;
use credstrap_core::model::inventory::Simulation;
use credstrap_core::model::names::RoleArn;
use credstrap_core::model::policy::gaps::without_variables;
use credstrap_core::model::policy::{Grant, Policy};
use credstrap_core::planner::resource::SuppliedRole;

/// Simulation takes no wildcards. Only a role with as wide a pattern allows an action of this name.
const ANY_ACTION: &str = "AnyAction";

impl Describe for SuppliedRole {
    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        let permission = allow("SuppliedRoles", "iam", "GetRole", [self.arn.to_string()]);
        vec![permission.and_if(!self.skips_check, "SimulatePrincipalPolicy")]
    }
}

pub async fn simulate_all(aws: &Aws, role: &SuppliedRole) -> Result<Simulation> {
    let groups = role
        .policy
        .as_ref()
        .filter(|_| !role.skips_check)
        .map(groups)
        .unwrap_or_default();
    let mut live = Simulation::default();
    for result in join_all(groups.iter().map(|group| simulate(aws, &role.arn, group))).await {
        match result {
            Ok(missing) => live.missing.extend(missing.iter().map(Grant::to_string)),
            Err(error) if error.is_denied() || error.is("InvalidInput") => {
                live.unchecked = Some(error.to_string())
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(live)
}

/// Those of these actions that the role may not take on this resource.
pub async fn denied_actions(
    aws: &Aws,
    role: &RoleArn,
    actions: &[String],
    resource: &str,
) -> AwsResult<Vec<String>> {
    let policy = Policy::of([
        serde_json::json!({"Effect": "Allow", "Action": actions, "Resource": resource}),
    ]);
    let groups = groups(&policy);
    let missing = try_join_all(groups.iter().map(|group| simulate(aws, role, group))).await?;
    Ok(missing
        .into_iter()
        .flatten()
        .map(|grant| grant.action.0)
        .collect())
}

/// The allowed grants, by resource and condition: each group is one simulation. IAM refuses one that
/// mixes patterns with plain actions.
fn groups(policy: &Policy) -> Vec<Vec<Grant>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for grant in policy
        .grants()
        .into_iter()
        .filter(|grant| grant.allows() && !grant.is_negated())
    {
        let is_pattern = grant.action.0.contains(['*', '?']);
        groups
            .entry((grant.resource.clone(), grant.condition.clone(), is_pattern))
            .or_default()
            .push(grant);
    }
    groups.into_values().collect()
}

/// The grants of one group that the role lacks.
async fn simulate(aws: &Aws, role: &RoleArn, group: &[Grant]) -> AwsResult<Vec<Grant>> {
    let Some(first) = group.first() else {
        return Ok(Vec::new());
    };
    let probe = |grant: &Grant| match grant.action.0.as_str() {
        "*" => format!("any:{ANY_ACTION}"),
        action => action.replace('*', ANY_ACTION).replace('?', "X"),
    };
    let question = Question {
        principal: role,
        actions: &Vec::from_iter(group.iter().map(probe)),
        resource: &without_variables(first.resource.as_deref().unwrap_or("*")),
        context: &implied_context(first, &aws.region),
    };
    let denied = simulation::denials(aws, question).await?;
    let is_denied = |grant: &&Grant| {
        denied
            .iter()
            .any(|(action, _)| action.eq_ignore_ascii_case(&probe(grant)))
    };
    Ok(group.iter().filter(is_denied).cloned().collect())
}

/// A request context that meets the grant's own condition, in the stack's region. Without it,
/// conditions on the role and region-limiting SCPs would deny everything.
fn implied_context(grant: &Grant, region: &str) -> Vec<ContextEntry> {
    let entry =
        |key: &str, kind, value: &str| simulation::context_entry(key, kind, &[value.into()]);
    let mut entries = BTreeMap::from([(
        "aws:requestedregion".to_string(),
        entry("aws:RequestedRegion", ContextKeyTypeEnum::String, region),
    )]);
    // `Null` tests come last, so that a test with a real value wins.
    let (null_tests, value_tests): (Vec<_>, Vec<_>) = grant
        .tests()
        .partition(|(operator, ..)| *operator == "Null");
    for (operator, key, values) in value_tests
        .into_iter()
        .filter(|(operator, ..)| !operator.contains("Not"))
    {
        let kinds = [
            ("Bool", ContextKeyTypeEnum::Boolean),
            ("Numeric", ContextKeyTypeEnum::Numeric),
            ("Date", ContextKeyTypeEnum::Date),
            ("IpAddress", ContextKeyTypeEnum::Ip),
            ("For", ContextKeyTypeEnum::StringList),
        ];
        let kind = kinds
            .into_iter()
            .find(|(word, _)| operator.contains(word))
            .map_or(ContextKeyTypeEnum::String, |(_, kind)| kind);
        entries.extend(
            values
                .first()
                .map(|value| (key.to_lowercase(), entry(key, kind, value))),
        );
    }
    for (_, key, _) in null_tests
        .into_iter()
        .filter(|(.., values)| values.contains("false"))
    {
        entries
            .entry(key.to_lowercase())
            .or_insert_with(|| entry(key, ContextKeyTypeEnum::String, "present"));
    }
    entries.into_values().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_context_meets_the_requests_condition() {
        let statement = json!({"Effect": "Allow", "Action": "kms:CreateGrant", "Resource": "*", "Condition": {
            "Bool": {"kms:GrantIsForAWSResource": true},
            "Null": {"aws:ResourceTag/a": "false", "aws:ResourceTag/b": "true"},
            "StringNotEquals": {"aws:ResourceTag/c": "x"},
        }});
        let context = implied_context(&Grant::all_in(&statement)[0], "eu-west-1");
        let context: Vec<_> = context
            .iter()
            .map(|entry| {
                format!(
                    "{} {} {}",
                    entry.context_key_name().unwrap(),
                    entry.context_key_type().unwrap(),
                    entry.context_key_values()[0]
                )
            })
            .collect();
        assert_eq!(
            context,
            [
                "aws:RequestedRegion string eu-west-1",
                "aws:ResourceTag/a string present",
                "kms:GrantIsForAWSResource boolean true"
            ]
        );
    }

    #[test]
    fn policy_variables_in_a_resource_become_wildcards() {
        assert_eq!(
            without_variables("arn:aws:iam::*:user/${aws:username}/x"),
            "arn:aws:iam::*:user/*/x"
        );
    }
}
