//! One test of a condition, for one value of its key.

use std::collections::BTreeSet;
use wildmatch::WildMatch;

/// What a request has for one condition key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum KeyValue<'a> {
    Is(&'a str),
    Absent,
    /// It depends on the call: the caller's address, say.
    OfTheCall,
}

impl KeyValue<'_> {
    /// `None` if that depends on the call.
    pub fn passes(self, operator: &str, values: &BTreeSet<String>) -> Option<bool> {
        match self {
            Self::OfTheCall => None,
            value if operator == "Null" => {
                Some(values.contains(&(value == Self::Absent).to_string()))
            }
            Self::Is(_) if !operator.contains("String") && !operator.contains("Arn") => None,
            Self::Is(text) => Some(
                values.iter().any(|it| is_match(operator, it, text)) != operator.contains("Not"),
            ),
            Self::Absent if operator.starts_with("ForAnyValue") => {
                Some(operator.ends_with("IfExists"))
            }
            Self::Absent => Some(
                ["Not", "IfExists", "ForAllValues"]
                    .iter()
                    .any(|word| operator.contains(word)),
            ),
        }
    }
}

pub(super) fn is_match(operator: &str, value: &str, text: &str) -> bool {
    if operator.contains("Like") || operator.contains("Arn") {
        WildMatch::new(value).matches(text)
    } else if operator.contains("IgnoreCase") {
        value.eq_ignore_ascii_case(text)
    } else {
        value == text
    }
}
