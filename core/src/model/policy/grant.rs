//! The unit of a policy's meaning: one effect, principal, action and resource.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};
use wildmatch::WildMatch;

use crate::model::join;
use crate::model::json::{many, texts};

/// Actions and condition keys ignore case, but people should see them as written.
#[derive(Clone, Debug, Eq)]
pub struct Caseless(pub String);

impl Ord for Caseless {
    fn cmp(&self, other: &Self) -> Ordering {
        let lower = |byte: u8| byte.to_ascii_lowercase();
        self.0.bytes().map(lower).cmp(other.0.bytes().map(lower))
    }
}

impl PartialOrd for Caseless {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Caseless {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl Serialize for Caseless {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.to_ascii_lowercase())
    }
}

/// Operator, then key, then the values that may match.
pub type Condition = BTreeMap<String, BTreeMap<Caseless, BTreeSet<String>>>;

/// Starts the single entry that stands for a `NotAction`, `NotResource` or `NotPrincipal` list.
const ALL_BUT: &str = "all but ";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Grant {
    pub effect: String,
    pub principal: Option<String>,
    pub action: Caseless,
    pub resource: Option<String>,
    pub condition: Condition,
}

impl Grant {
    pub fn all_in(statement: &Value) -> Vec<Self> {
        let effect = statement["Effect"].as_str().unwrap_or_default();
        let principals = entries(
            principals(&statement["Principal"]),
            principals(&statement["NotPrincipal"]),
        );
        let listed = |key: &str| {
            entries(
                texts(&statement[key]).collect(),
                texts(&statement[format!("Not{key}")]),
            )
        };
        let actions = listed("Action");
        let resources = listed("Resource");
        let mut grants = Vec::new();
        for condition in per_subject(condition(&statement["Condition"])) {
            for principal in &principals {
                for action in actions.iter().flatten() {
                    grants.extend(resources.iter().map(|resource| Self {
                        effect: effect.into(),
                        principal: principal.clone(),
                        action: Caseless(action.clone()),
                        resource: resource.clone(),
                        condition: condition.clone(),
                    }));
                }
            }
        }
        grants
    }

    pub fn allows(&self) -> bool {
        self.effect == "Allow"
    }

    /// Whether it came from `NotAction` or `NotResource`, which a request cannot express.
    pub fn is_negated(&self) -> bool {
        self.action.0.starts_with(ALL_BUT)
            || self
                .resource
                .as_ref()
                .is_some_and(|text| text.starts_with(ALL_BUT))
    }

    pub fn covers_action(&self, action: &str) -> bool {
        covers(&self.action.0, |pattern| {
            match pattern.contains(['*', '?']) {
                true => WildMatch::new_case_insensitive(pattern).matches(action),
                false => pattern.eq_ignore_ascii_case(action),
            }
        })
    }

    pub fn covers_resource(&self, arn: &str) -> bool {
        // An audit tries many resources, and most differ before the pattern's first wildcard.
        let matches = |pattern: &str| {
            let start = pattern.split(['*', '?']).next().unwrap_or_default();
            arn.starts_with(start) && WildMatch::new(pattern).matches(arn)
        };
        self.resource
            .as_ref()
            .is_some_and(|entry| covers(entry, matches))
    }

    /// `*` stands for an anonymous caller.
    pub fn covers_principal(&self, principal: &str) -> bool {
        self.principal
            .as_ref()
            .is_some_and(|entry| covers(entry, |named| named == "*" || named == principal))
    }

    /// Each test of the condition: operator, key and values.
    pub fn tests(&self) -> impl Iterator<Item = (&str, &str, &BTreeSet<String>)> {
        let operators = self.condition.iter();
        operators.flat_map(|(operator, keys)| {
            keys.iter()
                .map(|(key, values)| (operator.as_str(), &*key.0, values))
        })
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{}{}",
            if self.allows() { "" } else { "deny " },
            self.action.0
        )?;
        if let Some(resource) = &self.resource {
            write!(formatter, " on {resource}")?;
        }
        if let Some(principal) = &self.principal {
            write!(formatter, " for {principal}")?;
        }
        for (index, (operator, key, values)) in self.tests().enumerate() {
            write!(
                formatter,
                " {} {key} {operator} {}",
                if index == 0 { "if" } else { "and" },
                join(values)
            )?;
        }
        Ok(())
    }
}

/// Whether an entry, which may be a negated list, takes in what `matches` looks for.
fn covers(entry: &str, matches: impl Fn(&str) -> bool) -> bool {
    entry.strip_prefix(ALL_BUT).map_or_else(
        || matches(entry),
        |excluded| !excluded.split(", ").any(&matches),
    )
}

fn entries(listed: Vec<String>, excluded: impl IntoIterator<Item = String>) -> Vec<Option<String>> {
    let excluded: BTreeSet<String> = excluded.into_iter().collect();
    match (listed.is_empty(), excluded.is_empty()) {
        (false, _) => listed.into_iter().map(Some).collect(),
        (true, false) => vec![Some(format!("{ALL_BUT}{}", join(excluded)))],
        (true, true) => vec![None],
    }
}

fn condition(value: &Value) -> Condition {
    let keys = |tests: &Value| {
        let tests = tests.as_object().into_iter().flatten();
        tests
            .map(|(key, values)| (Caseless(key.clone()), texts(values).collect()))
            .collect()
    };
    value
        .as_object()
        .into_iter()
        .flatten()
        .map(|(operator, tests)| (operator.clone(), keys(tests)))
        .collect()
}

/// Splits a list of trusted subjects, so that each account is gained or lost by itself.
fn per_subject(condition: Condition) -> Vec<Condition> {
    let subjects = condition
        .get("StringEquals")
        .and_then(|keys| keys.iter().find(|(key, _)| key.0.ends_with(":sub")));
    let Some((key, subjects)) = subjects else {
        return vec![condition];
    };
    let narrowed = |subject: &String| {
        let mut narrowed = condition.clone();
        narrowed
            .entry("StringEquals".into())
            .or_default()
            .insert(key.clone(), [subject.clone()].into());
        narrowed
    };
    subjects.iter().map(narrowed).collect()
}

/// The principals of a `Principal` element, each in one spelling.
fn principals(element: &Value) -> Vec<String> {
    match element.as_object() {
        Some(kinds) => kinds
            .values()
            .flat_map(texts)
            .map(|text| canonical(&text))
            .collect(),
        None => texts(element).collect(),
    }
}

fn canonical(principal: &str) -> String {
    if principal.contains(":cloudfront:user/") {
        return principal.replace('_', " ");
    }
    principal
        .strip_suffix(":root")
        .and_then(|arn| arn.rsplit(':').next())
        .unwrap_or(principal)
        .into()
}

/// The statement without the matching principals, or `None` if it names no others.
pub fn without_principals(statement: &Value, matches: impl Fn(&str) -> bool) -> Option<Value> {
    let element = &statement["Principal"];
    if !principals(element)
        .iter()
        .any(|principal| matches(principal))
    {
        return Some(statement.clone());
    }
    let mut kept = Map::new();
    for (kind, names) in element.as_object()? {
        let stays = |name: &&Value| !matches(&canonical(name.as_str().unwrap_or_default()));
        let names: Vec<Value> = many(names).iter().filter(stays).cloned().collect();
        if !names.is_empty() {
            kept.insert(kind.clone(), names.into());
        }
    }
    (!kept.is_empty()).then(|| {
        let mut statement = statement.clone();
        statement["Principal"] = kept.into();
        statement
    })
}
