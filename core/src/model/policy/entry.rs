//! A policy statement as CredentialsRequests spell it: an item of `statementEntries`.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{INLINE_LIMIT, gaps};
use crate::model::json::{many, texts};
use crate::model::names::made_of;
use crate::model::policy::{Grant, Policy};
use crate::model::source::{Field, Source};
use crate::model::yaml::Node;

const COMBINATION_LIMIT: usize = 20_000;
const OPERATORS: &str = "StringEquals StringNotEquals StringEqualsIgnoreCase StringNotEqualsIgnoreCase StringLike \
    StringNotLike NumericEquals NumericNotEquals NumericLessThan NumericLessThanEquals NumericGreaterThan \
    NumericGreaterThanEquals DateEquals DateNotEquals DateLessThan DateLessThanEquals DateGreaterThan \
    DateGreaterThanEquals Bool BinaryEquals IpAddress NotIpAddress ArnEquals ArnLike ArnNotEquals ArnNotLike Null";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    pub effect: String,
    pub action: Vec<String>,
    pub resource: Vec<String>,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub policy_condition: Map<String, Value>,
}

impl Statement {
    /// `None` for a grant that a request cannot express.
    pub fn from_grant(grant: &Grant) -> Option<Self> {
        let mut condition = Map::new();
        for (operator, key, values) in grant.tests() {
            condition.entry(operator).or_insert(json!({}))[key] = json!(values);
        }
        Some(Self {
            effect: grant.effect.clone(),
            action: vec![grant.action.0.clone()],
            resource: vec![grant.resource.clone().filter(|_| !grant.is_negated())?],
            policy_condition: condition,
        })
    }

    /// `None` for a statement that a request cannot express.
    pub fn from_iam(statement: &Value) -> Option<Self> {
        let listed = |key: &str| {
            Some(texts(&statement[key]).collect::<Vec<_>>()).filter(|items| !items.is_empty())
        };
        Some(Self {
            effect: statement["Effect"].as_str()?.into(),
            action: listed("Action")?,
            resource: listed("Resource")?,
            policy_condition: statement["Condition"]
                .as_object()
                .cloned()
                .unwrap_or_default(),
        })
    }

    fn to_iam(&self) -> Value {
        let resource = if let [only] = &self.resource[..] {
            json!(only)
        } else {
            json!(self.resource)
        };
        let mut statement =
            json!({"Effect": self.effect, "Action": self.action, "Resource": resource});
        if !self.policy_condition.is_empty() {
            statement["Condition"] = json!(self.policy_condition);
        }
        statement
    }
}

pub fn policy(statements: &[Statement]) -> Policy {
    Policy::of(statements.iter().map(Statement::to_iam))
}

/// About how many permissions the statements spell out. Policies are compared one such permission
/// at a time.
pub fn combinations(statements: &[Statement]) -> usize {
    let count = |statement: &Statement| {
        let tests = || {
            statement
                .policy_condition
                .values()
                .filter_map(Value::as_object)
                .flatten()
        };
        let values: usize = tests().map(|(_, values)| many(values).len()).sum();
        let subjects = tests()
            .filter(|(key, _)| key.ends_with(":sub"))
            .map(|(_, values)| many(values).len())
            .max();
        let factors = [
            statement.action.len(),
            statement.resource.len(),
            values.max(1),
            subjects.unwrap_or(1),
        ];
        factors.into_iter().fold(1, usize::saturating_mul)
    };
    statements.iter().map(count).fold(0, usize::saturating_add)
}

/// The statements for one role.
pub fn read_all(source: &mut Source<'_>, field: &Field<'_>) -> Option<Vec<Statement>> {
    if field.node.items().iter().any(is_in_iams_spelling) {
        let reason = "this is IAM's spelling, and the keys here are effect, action, resource and policyCondition; \
            `credstrap workloads add --policy-file` takes an IAM policy as it is";
        return source.reject(field, reason);
    }
    let statements = source.each(field, read)?;
    check_combinations(source, field, &statements)?;
    match policy(&statements).size() {
        ..=INLINE_LIMIT => Some(statements),
        size => source.reject(
            field,
            format!("the policy has {size} characters, and IAM allows a role {INLINE_LIMIT}"),
        ),
    }
}

pub fn check_combinations(
    source: &mut Source<'_>,
    field: &Field<'_>,
    statements: &[Statement],
) -> Option<()> {
    if combinations(statements) > COMBINATION_LIMIT {
        let reason = format!(
            "more than the limit of {COMBINATION_LIMIT} combinations \
             of action, resource and condition value"
        );
        return source.reject(field, reason);
    }
    Some(())
}

fn is_in_iams_spelling(statement: &Node) -> bool {
    let has = |key: &&str| !statement.get(key).is_null();
    !["effect", "action"].iter().any(has)
        && ["Statement", "Effect", "Action", "NotAction"]
            .iter()
            .any(has)
}

fn read(source: &mut Source<'_>, field: &Field<'_>) -> Option<Statement> {
    let known_keys = source.only_keys(field, &["effect", "action", "resource", "policyCondition"]);
    if !field.node.is_map() {
        return None;
    }
    let effect = source.text(&field.get("effect"), "Allow or Deny", |text| {
        text == "Allow" || text == "Deny"
    });
    let action = source.texts(
        &field.get("action"),
        "an action such as ec2:DescribeInstances",
        is_action,
    );
    let resource = resources(source, &field.get("resource"));
    let condition = condition(source, &field.get("policyCondition"));
    known_keys?;
    Some(Statement {
        effect: effect?,
        action: action?,
        resource: resource?,
        policy_condition: condition?,
    })
}

pub fn condition(source: &mut Source<'_>, field: &Field<'_>) -> Option<Map<String, Value>> {
    let problems_before = source.problems.len();
    if !field.node.is_null() && !field.node.is_map() {
        return source.reject(
            field,
            "expected a mapping of operators, such as StringEquals",
        );
    }
    for (operator, tests) in field.entries() {
        if !is_operator(operator) {
            source.reject::<()>(&tests, "not one of IAM's condition operators");
        } else if tests.node.entries().is_empty() {
            source.reject::<()>(&tests, "expected a mapping of condition keys to values");
        }
        for (key, values) in tests.entries() {
            if source.at_most(&values, COMBINATION_LIMIT).is_none() {
                continue;
            }
            if key.len() > INLINE_LIMIT {
                source.reject::<()>(
                    &values,
                    format!(
                        "this key is longer than the {INLINE_LIMIT} \
                         characters that IAM allows a role"
                    ),
                );
                continue;
            }
            source.filled(&values, key);
            source.texts(
                &values,
                "a value in Latin-1, as IAM demands",
                is_policy_text,
            );
            check_no_gap(source, &values, |value| gaps::in_condition(key, value));
        }
    }
    let operators = field
        .node
        .entries()
        .iter()
        .map(|(operator, tests)| (operator.clone(), tests.to_json()));
    (source.problems.len() == problems_before).then(|| operators.collect())
}

pub fn is_action(text: &str) -> bool {
    let is_part = |part: &str| !part.is_empty() && made_of(part, "-_*?");
    text == "*"
        || text
            .split_once(':')
            .is_some_and(|(service, name)| is_part(service) && is_part(name))
}

pub fn resources(source: &mut Source<'_>, field: &Field<'_>) -> Option<Vec<String>> {
    let all = source.texts(field, "an ARN or \"*\"", is_resource)?;
    check_no_gap(source, field, gaps::in_arn).map(|()| all)
}

/// In an `Allow` a gap grants nothing, and in a `Deny` it forbids nothing.
fn check_no_gap(
    source: &mut Source<'_>,
    field: &Field<'_>,
    gap_in: impl Fn(&str) -> Option<&'static str>,
) -> Option<()> {
    let check = |source: &mut Source<'_>, item: &Field<'_>| {
        let text = item
            .node
            .text()
            .filter(|text| !gaps::has_unfilled_parameter(text))?;
        match gap_in(&text) {
            Some(part) => source.reject(
                item,
                format!("`{text}` can never match: fill in the {part}"),
            ),
            None => Some(()),
        }
    };
    source.each(field, check).map(drop)
}

fn is_resource(text: &str) -> bool {
    let is_whole =
        gaps::filled_for_any_stack(text).splitn(6, ':').count() == 6 || text.ends_with('*');
    text == "*"
        || text.starts_with("arn:") && is_whole && text.trim() == text && is_policy_text(text)
}

/// The characters that IAM takes in a policy.
fn is_policy_text(text: &str) -> bool {
    text.chars()
        .all(|character| matches!(character, '\t' | '\n' | '\r' | ' '..='\u{ff}'))
}

fn is_operator(text: &str) -> bool {
    let name = text
        .strip_prefix("ForAnyValue:")
        .or(text.strip_prefix("ForAllValues:"))
        .unwrap_or(text);
    OPERATORS
        .split(' ')
        .any(|known| known == name.strip_suffix("IfExists").unwrap_or(name))
}
