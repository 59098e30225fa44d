//! Trust policies: which service accounts may assume a role through which provider.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::{Grant, Policy};
use crate::base::json::texts;
use crate::base::names::{AUDIENCE, ProviderArn};

const ACTION: &str = "sts:AssumeRoleWithWebIdentity";

/// IAM's default quota for a trust policy's size.
pub const DEFAULT_LIMIT: usize = 2048;

/// `before`, with exactly these subjects trusted through `provider`. Its statements keep the conditions that
/// people added, and a new subject joins the strictest. Statements for `dead` providers pass to this one.
pub fn with_subjects(before: &Policy, provider: &ProviderArn, dead: &[ProviderArn], subjects: &[String]) -> Policy {
    let sources = if providers(before).contains(provider) { std::slice::from_ref(provider) } else { dead };
    let mut ours: Vec<_> = sources.iter().flat_map(|source| restated(before, source, provider)).collect();
    if ours.is_empty() {
        ours.push(json!({"Effect": "Allow", "Principal": {"Federated": provider}, "Action": ACTION}));
    }
    let key = format!("{}:sub", provider.issuer.without_scheme());
    let mut lists: Vec<_> = ours.iter_mut().map(|statement| take_subjects(statement, &key, subjects)).collect();
    let added: Vec<_> = subjects.iter().filter(|it| !lists.iter().any(|list| list.contains(it))).cloned().collect();
    let tests = |statement: &Value| Grant::all_in(statement).first().map_or(0, |grant| grant.tests().count());
    lists[(0..ours.len()).rev().max_by_key(|index| tests(&ours[*index])).unwrap_or_default()].extend(added);
    let ours = ours.into_iter().zip(lists).filter(|(_, list)| !list.is_empty()).map(|(mut statement, list)| {
        statement["Condition"]["StringEquals"][&key] = json!(list);
        statement
    });
    let is_ours = |statement: &Value, principal: &str| {
        is_for_web_identity(statement) && sources.iter().any(|source| source.to_string() == principal)
    };
    before.with_ours(is_ours, ours)
}

/// The statements that let tokens in through `from`, as they would read for `to`.
fn restated(trust: &Policy, from: &ProviderArn, to: &ProviderArn) -> Vec<Value> {
    let names_it = |statement: &&Value| providers(&Policy::of([(*statement).clone()])).contains(from);
    let restate = |mut statement: Value| {
        // A Sid is unique in a policy, and the statement may stay for other principals.
        if statement["Principal"] != json!({"Federated": to}) {
            statement.as_object_mut().map(|fields| fields.shift_remove("Sid"));
        }
        statement["Principal"] = json!({"Federated": to});
        let operators = statement.get_mut("Condition").and_then(Value::as_object_mut).into_iter().flatten();
        for tests in operators.filter_map(|(_, tests)| tests.as_object_mut()) {
            let renamed = |(key, values): (String, Value)| match key.rsplit_once(':') {
                Some((issuer, claim)) if issuer.eq_ignore_ascii_case(from.issuer.without_scheme()) => {
                    (format!("{}:{}", to.issuer.without_scheme(), claim.to_lowercase()), values)
                }
                _ => (key, values),
            };
            *tests = std::mem::take(tests).into_iter().map(renamed).collect();
        }
        statement
    };
    trust.statements().iter().filter(names_it).filter(|it| is_for_web_identity(it)).cloned().map(restate).collect()
}

fn is_for_web_identity(statement: &Value) -> bool {
    texts(&statement["Action"]).any(|action| WildMatch::new_case_insensitive(&action).matches(ACTION))
}

/// Removes the test that says whom a statement lets in, and returns those of `subjects` that passed it.
fn take_subjects(statement: &mut Value, key: &str, subjects: &[String]) -> Vec<String> {
    for operator in ["StringEquals", "ForAnyValue:StringEquals", "StringLike", "ForAnyValue:StringLike"] {
        let Some(operators) = statement.get_mut("Condition").and_then(Value::as_object_mut) else { break };
        let Some(values) = operators.get_mut(operator).and_then(|it| it.as_object_mut()?.shift_remove(key)) else {
            continue;
        };
        operators.retain(|_, tests| *tests != json!({}));
        let passes = |subject: &&String| texts(&values).any(|value| is_match(operator, &value, subject));
        return subjects.iter().filter(passes).cloned().collect();
    }
    subjects.to_vec()
}

fn is_match(operator: &str, value: &str, claim: &str) -> bool {
    if operator.contains("Like") { WildMatch::new(value).matches(claim) } else { value == claim }
}

/// Whether a login also depends on something other than the token, such as where it comes from.
pub fn has_other_conditions(trust: &Policy, provider: &ProviderArn) -> bool {
    let grants = web_identity_grants(trust, provider);
    grants.iter().flat_map(Grant::tests).any(|(_, key, _)| !key.ends_with(":sub") && !key.ends_with(":aud"))
}

pub fn providers(trust: &Policy) -> Vec<ProviderArn> {
    let principals: BTreeSet<_> =
        trust.grants().into_iter().filter(Grant::allows).map(|grant| grant.principal).collect();
    principals.into_iter().filter_map(|principal| principal?.parse().ok()).collect()
}

/// The subjects that the policy names one by one.
pub fn subjects(trust: &Policy, provider: &ProviderArn) -> Vec<String> {
    let grants = web_identity_grants(trust, provider);
    let named = grants.iter().filter(|grant| grant.allows()).flat_map(Grant::tests);
    let named = named.filter(|(operator, key, _)| key.ends_with(":sub") && !operator.contains("Not"));
    named.flat_map(|(.., values)| values).filter(|subject| !subject.contains(['*', '?'])).cloned().collect()
}

/// Whether STS would let `subject` in. Tests of anything but the token's claims get the benefit of the doubt.
pub fn admits(trust: &Policy, provider: &ProviderArn, subject: &str) -> bool {
    let outcome = |operator: &str, key: &str, values: &BTreeSet<String>| {
        let (issuer, claim) = key.rsplit_once(':')?;
        let claim = [("sub", subject), ("aud", AUDIENCE)].into_iter().find(|(name, _)| *name == claim)?.1;
        let is_ours = issuer.eq_ignore_ascii_case(provider.issuer.without_scheme());
        let matches = |value: &String| is_match(operator, value, claim);
        operator.contains("String").then(|| (is_ours && values.iter().any(matches)) != operator.contains("Not"))
    };
    let applies = |grant: &&Grant| {
        grant.tests().all(|(operator, key, values)| outcome(operator, key, values).unwrap_or(grant.allows()))
    };
    let grants = web_identity_grants(trust, provider);
    let applying: Vec<_> = grants.iter().filter(applies).collect();
    !applying.is_empty() && applying.into_iter().all(Grant::allows)
}

/// Like [`Policy::changes_to`], with the usual statement shortened to the account that it trusts.
pub fn changes(before: &Policy, after: &Policy) -> Vec<String> {
    let describe = |grant: &Grant| match grant.tests().collect::<Vec<_>>()[..] {
        [("StringEquals", key, subjects)] if grant.allows() && grant.action.0 == ACTION && key.ends_with(":sub") => {
            format!("trust {} from {}", crate::base::join(subjects), key.trim_end_matches(":sub"))
        }
        _ => format!("trust {grant}"),
    };
    before.changes_described(after, describe)
}

fn web_identity_grants(trust: &Policy, provider: &ProviderArn) -> Vec<Grant> {
    let arn = provider.to_string();
    let concerns = |grant: &Grant| {
        grant.principal.as_deref().is_some_and(|principal| principal == arn || principal == "*")
            && WildMatch::new_case_insensitive(&grant.action.0).matches(ACTION)
    };
    trust.grants().into_iter().filter(concerns).collect()
}
