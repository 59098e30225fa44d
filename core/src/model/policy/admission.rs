//! Evaluates a trust policy for one token, as STS does, and says what keeps the token out.

use std::collections::BTreeSet;

use super::condition::{KeyValue, is_match};
use super::trust::{self, ACTION, web_identity_grants};
use super::{Grant, Policy};
use crate::model::join;
use crate::model::names::ProviderArn;

/// A login with a token is unsigned, and comes from no AWS principal or service. So it has none of
/// the keys that start like these.
const KEYS_OF_OTHER_CALLERS: [&str; 7] = [
    "aws:multifactorauth",
    "aws:principalorg",
    "aws:sourceaccount",
    "aws:sourcearn",
    "aws:sourceorg",
    "sts:externalid",
    "sts:roleauthorizedbyidp",
];

#[derive(Clone, Copy)]
struct Token<'a> {
    provider: &'a ProviderArn,
    subject: &'a str,
    audience: &'a str,
}

impl<'a> Token<'a> {
    fn value_of(self, key: &str) -> KeyValue<'a> {
        let key = key.to_lowercase();
        let host = self.provider.issuer.without_scheme().to_lowercase();
        match key.strip_prefix(&host) {
            Some(":sub") => KeyValue::Is(self.subject),
            Some(":aud" | ":oaud") => KeyValue::Is(self.audience),
            _ if KEYS_OF_OTHER_CALLERS
                .iter()
                .any(|start| key.starts_with(start)) =>
            {
                KeyValue::Absent
            }
            _ if key.starts_with("aws:") || key.starts_with("sts:") => KeyValue::OfTheCall,
            _ => KeyValue::Absent,
        }
    }

    /// `None` if that depends on the call.
    fn passes(self, (operator, key, values): (&str, &str, &BTreeSet<String>)) -> Option<bool> {
        self.value_of(key).passes(operator, values)
    }

    /// A test of the call gets the benefit of the doubt: it meets an `Allow`, and not a `Deny`.
    fn meets(self, grant: &Grant) -> bool {
        grant
            .tests()
            .all(|test| self.passes(test).unwrap_or(grant.allows()))
    }
}

/// Whether STS would let `subject` in.
pub fn admits(trust: &Policy, provider: &ProviderArn, subject: &str, audience: &str) -> bool {
    let token = Token {
        provider,
        subject,
        audience,
    };
    let mut applying = web_identity_grants(trust, provider);
    applying.retain(|grant| token.meets(grant));
    !applying.is_empty() && applying.iter().all(Grant::allows)
}

/// Whether a login also depends on something other than the token, such as where it comes from.
pub fn has_other_conditions(trust: &Policy, provider: &ProviderArn) -> bool {
    let token = Token {
        provider,
        subject: "",
        audience: "",
    };
    let grants = web_identity_grants(trust, provider);
    grants
        .iter()
        .flat_map(Grant::tests)
        .any(|(_, key, _)| token.value_of(key) == KeyValue::OfTheCall)
}

/// What keeps a token out that the policy does not admit, by the statement that comes nearest.
pub fn obstacle(trust: &Policy, provider: &ProviderArn, subject: &str, audience: &str) -> String {
    let token = Token {
        provider,
        subject,
        audience,
    };
    let grants = web_identity_grants(trust, provider);
    if let Some(denial) = grants
        .iter()
        .find(|grant| !grant.allows() && token.meets(grant))
    {
        return format!("this statement applies: {denial}");
    }
    let failing = |grant| {
        Vec::from_iter(Grant::tests(grant).filter(|test| token.passes(*test) == Some(false)))
    };
    // A statement that lists this very subject is nearer than one for another account.
    let distance = |tests: &Vec<(&str, &str, &BTreeSet<String>)>| {
        let is_for_another = tests
            .iter()
            .any(|(_, key, _)| token.value_of(key) == KeyValue::Is(subject));
        (is_for_another, tests.len())
    };
    let nearest = grants
        .iter()
        .filter(|grant| grant.allows())
        .map(failing)
        .min_by_key(distance);
    match nearest.and_then(|tests| tests.into_iter().next()) {
        Some(test) => failed_test(trust, token, test),
        None => without_a_statement(trust, provider),
    }
}

fn failed_test(
    trust: &Policy,
    token: Token<'_>,
    (operator, key, values): (&str, &str, &BTreeSet<String>),
) -> String {
    let host = token.provider.issuer.without_scheme();
    let KeyValue::Is(claim) = token.value_of(key) else {
        return format!(
            "its condition tests {key}, which no pod's login has. \
             A token has the keys {host}:sub and {host}:aud"
        );
    };
    if operator.contains("Not") || operator == "Null" {
        return format!("its condition {operator} on {key} rules out {claim}");
    }
    if let Some(pattern) = values
        .iter()
        .find(|value| is_match("StringLike", value, claim))
    {
        return format!(
            "{operator} takes the wildcard in {pattern} literally. It needs StringLike"
        );
    }
    let listed = trust::listed(
        trust,
        token.provider,
        key.rsplit(':').next().unwrap_or_default(),
    );
    format!(
        "its condition {operator} on {key} wants {}, and the token has {claim}",
        join(listed)
    )
}

/// No statement allows a login through this provider, on any condition.
fn without_a_statement(trust: &Policy, provider: &ProviderArn) -> String {
    let arn = provider.to_string();
    let grants = trust.grants();
    let for_it = grants
        .iter()
        .filter(|grant| grant.allows() && grant.principal.as_ref() == Some(&arn));
    let actions = join(BTreeSet::from_iter(for_it.map(|grant| &grant.action.0)));
    if !actions.is_empty() {
        return format!("its statement for this provider allows {actions}, and not {ACTION}");
    }
    let others = trust::providers(trust);
    match others.iter().find(|other| other.issuer == provider.issuer) {
        Some(other) => format!(
            "it names the provider in the account {}, and a role can trust only one in its own, {}",
            other.account, provider.account
        ),
        None if others.is_empty() => "it trusts no issuer".into(),
        None => format!(
            "it trusts {}, and not {}",
            join(others.iter().map(|it| &it.issuer)),
            provider.issuer
        ),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const PROVIDER: &str = "arn:aws:iam::123456789012:oidc-provider/id.example";

    #[test]
    fn the_obstacle_names_what_is_wrong() {
        let equals = |key: &str, value: &str| json!({"Condition": {"StringEquals": {key: value}}});
        let cases: [(Value, &str); 8] = [
            (
                equals("id.example:subject", "shop:cart"),
                "tests id.example:subject, which no pod's login has",
            ),
            (
                equals("other.example:sub", "shop:cart"),
                "tests other.example:sub",
            ),
            (equals("sts:ExternalId", "7"), "tests sts:ExternalId"),
            (equals("id.example:sub", "shop:*"), "It needs StringLike"),
            (
                equals("id.example:sub", "shop:till"),
                "wants shop:till, and the token has shop:cart",
            ),
            (
                equals("id.example:aud", "vault"),
                "wants vault, and the token has openshift",
            ),
            (
                json!({"Action": "sts:AssumeRole"}),
                "allows sts:AssumeRole, and not",
            ),
            (
                json!({"Principal": {"Federated": PROVIDER.replace("12345", "99999")}}),
                "in the account 999996789012",
            ),
        ];
        let provider = PROVIDER.parse().unwrap();
        for (changes, expected) in cases {
            let mut statement =
                json!({"Effect": "Allow", "Principal": {"Federated": PROVIDER}, "Action": ACTION});
            statement
                .as_object_mut()
                .unwrap()
                .extend(changes.as_object().unwrap().clone());
            let trust = Policy::of([statement]);
            assert!(
                !admits(&trust, &provider, "shop:cart", "openshift")
                    && !has_other_conditions(&trust, &provider)
            );
            let found = obstacle(&trust, &provider, "shop:cart", "openshift");
            assert!(found.contains(expected), "{found}");
        }
    }
}
