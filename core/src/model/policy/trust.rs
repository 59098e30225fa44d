//! Trust policies: which service accounts may assume a role through which provider.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::condition::is_match;
use super::exposure::is_deleted;
use super::grant::without_principals;
use super::{Grant, Policy};
use crate::model::change::Detail;
use crate::model::json::texts;
use crate::model::names::{AUDIENCES, ProviderArn};

pub(super) const ACTION: &str = "sts:AssumeRoleWithWebIdentity";
const ANY_SUBJECT: &str = "system:serviceaccount:any-namespace:any-account";

/// IAM's default quota for a trust policy's size.
pub const DEFAULT_LIMIT: usize = 2048;

pub use super::admission::{admits, has_other_conditions};

/// `before`, with exactly these subjects trusted through `provider`. Its statements keep the
/// conditions that people added, and a new subject joins the strictest. Statements for `dead`
/// providers pass to this one.
pub fn with_subjects(
    before: &Policy,
    provider: &ProviderArn,
    dead: &[ProviderArn],
    subjects: &[String],
) -> Policy {
    let sources = if providers(before).contains(provider) {
        std::slice::from_ref(provider)
    } else {
        dead
    };
    let mut ours: Vec<_> = sources
        .iter()
        .flat_map(|source| restated(before, source, provider))
        .filter(|it| it["Effect"] == "Allow")
        .collect();
    if ours.is_empty() {
        ours.push(
            json!({"Effect": "Allow", "Principal": {"Federated": provider}, "Action": ACTION}),
        );
    }
    let key = format!("{}:sub", provider.issuer.without_scheme());
    let mut lists: Vec<_> = ours
        .iter_mut()
        .map(|statement| take_subjects(statement, &key, subjects))
        .collect();
    let added: Vec<_> = subjects
        .iter()
        .filter(|it| !lists.iter().any(|list| list.contains(it)))
        .cloned()
        .collect();
    let tests = |statement: &Value| {
        Grant::all_in(statement)
            .first()
            .map_or(0, |grant| grant.tests().count())
    };
    lists[(0..ours.len())
        .rev()
        .max_by_key(|index| tests(&ours[*index]))
        .unwrap_or_default()]
    .extend(added);
    let ours = ours
        .into_iter()
        .zip(lists)
        .filter(|(_, list)| !list.is_empty())
        .map(|(mut statement, list)| {
            let has_pattern = list.iter().any(|subject| subject.contains('*'));
            statement["Condition"][if has_pattern {
                "StringLike"
            } else {
                "StringEquals"
            }][&key] = json!(list);
            statement
        });
    let is_ours = |statement: &Value, principal: &str| {
        is_for_web_identity(statement)
            && sources.iter().any(|source| source.to_string() == principal)
    };
    before.with_ours(is_ours, ours)
}

/// `trust`, in which a statement for `provider` that takes any audience takes only the usual two.
pub fn with_audiences(trust: &Policy, provider: &ProviderArn) -> Policy {
    trust.with_statements(trust.statements().iter().cloned().map(|mut statement| {
        let is_ours = statement["Effect"] == "Allow"
            && statement["Principal"] == json!({"Federated": provider});
        if is_ours
            && !Grant::all_in(&statement)
                .iter()
                .flat_map(Grant::tests)
                .any(|(_, key, _)| key.ends_with(":aud"))
        {
            statement["Condition"]["StringEquals"]
                [format!("{}:aud", provider.issuer.without_scheme())] = json!(AUDIENCES);
        }
        statement
    }))
}

/// One that lets in just this subject, with this audience.
pub fn statement(provider: &ProviderArn, subject: &str, audience: &str) -> Value {
    let claim = |name| format!("{}:{name}", provider.issuer.without_scheme());
    let condition = json!({"StringEquals": {claim("sub"): subject, claim("aud"): audience}});
    json!({"Effect": "Allow", "Principal": {"Federated": provider}, "Action": ACTION, "Condition": condition})
}

/// Whether it has the test that [`with_audiences`] adds, which other tools do not write.
pub fn names_both_audiences(trust: &Policy) -> bool {
    let is_it = |(_, key, values): (&str, &str, &BTreeSet<String>)| {
        key.ends_with(":aud") && values.iter().eq(AUDIENCES)
    };
    trust.grants().iter().flat_map(Grant::tests).any(is_it)
}

/// `trust`, with whatever it takes for tokens through `to` to count as those through `from` do.
pub fn beside(trust: &Policy, from: &ProviderArn, to: &ProviderArn) -> Policy {
    trust.with_ours(|_, _| false, lacking(trust, from, to))
}

/// The statements that [`beside`] adds. A policy that lets the same accounts in through `to` needs
/// none.
pub fn lacking(trust: &Policy, from: &ProviderArn, to: &ProviderArn) -> Vec<Value> {
    let mut audiences = listed(trust, from, "aud");
    audiences.extend(AUDIENCES.map(String::from));
    let is_kept_in = |subject: &String| {
        audiences.iter().all(|audience| {
            admits(trust, to, subject, audience) || !admits(trust, from, subject, audience)
        })
    };
    if providers(trust).contains(to) && example_subjects(trust, from).iter().all(is_kept_in) {
        return Vec::new();
    }
    let mut statements = restated(trust, from, to);
    let grants = trust.grants();
    statements.retain(|statement| {
        !Grant::all_in(statement)
            .iter()
            .all(|grant| grants.contains(grant))
    });
    statements
}

/// Whether a statement tests the claims of `provider`'s tokens without naming it. Another issuer's
/// tokens lack those claims, so no copy of such a statement means the same.
pub fn tests_claims_of_unnamed(trust: &Policy, provider: &ProviderArn) -> bool {
    let start = format!("{}:", provider.issuer.without_scheme().to_lowercase());
    let tests_it = |grant: &Grant| {
        grant
            .tests()
            .any(|(_, key, _)| key.to_lowercase().starts_with(&start))
    };
    trust
        .grants()
        .iter()
        .any(|grant| grant.principal.as_deref() == Some("*") && tests_it(grant))
}

pub fn without(trust: &Policy, provider: &ProviderArn) -> Policy {
    let arn = provider.to_string();
    trust.with_statements(
        trust
            .statements()
            .iter()
            .filter_map(|it| without_principals(it, |named| named == arn)),
    )
}

/// Without the users and roles that have been deleted. They let nobody in, and IAM refuses to
/// store a policy that names one.
pub fn without_deleted(trust: &Policy) -> Policy {
    trust.with_statements(
        trust
            .statements()
            .iter()
            .filter_map(|it| without_principals(it, is_deleted)),
    )
}

/// The statements about tokens through `from`, as they would read for `to`.
fn restated(trust: &Policy, from: &ProviderArn, to: &ProviderArn) -> Vec<Value> {
    let names_it = |statement: &&Value| {
        Grant::all_in(statement)
            .iter()
            .any(|it| it.principal == Some(from.to_string()))
    };
    let restate = |mut statement: Value| {
        // A Sid is unique in a policy, and the statement may stay for other principals.
        if statement["Principal"] != json!({"Federated": to}) {
            statement
                .as_object_mut()
                .map(|fields| fields.shift_remove("Sid"));
        }
        statement["Principal"] = json!({"Federated": to});
        let operators = statement
            .get_mut("Condition")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten();
        for tests in operators.filter_map(|(_, tests)| tests.as_object_mut()) {
            let renamed = |(key, values): (String, Value)| match key.rsplit_once(':') {
                Some((issuer, claim))
                    if issuer.eq_ignore_ascii_case(from.issuer.without_scheme()) =>
                {
                    (
                        format!("{}:{}", to.issuer.without_scheme(), claim.to_lowercase()),
                        values,
                    )
                }
                _ => (key, values),
            };
            *tests = std::mem::take(tests).into_iter().map(renamed).collect();
        }
        statement
    };
    trust
        .statements()
        .iter()
        .filter(names_it)
        .filter(|it| is_for_web_identity(it))
        .cloned()
        .map(restate)
        .collect()
}

fn is_for_web_identity(statement: &Value) -> bool {
    Grant::all_in(statement)
        .iter()
        .any(|grant| grant.covers_action(ACTION))
}

/// Removes the test that says whom a statement lets in, and returns those of `subjects` that passed
/// it.
fn take_subjects(statement: &mut Value, key: &str, subjects: &[String]) -> Vec<String> {
    for operator in [
        "StringEquals",
        "ForAnyValue:StringEquals",
        "StringLike",
        "ForAnyValue:StringLike",
    ] {
        let Some(operators) = statement
            .get_mut("Condition")
            .and_then(Value::as_object_mut)
        else {
            break;
        };
        let Some(values) = operators
            .get_mut(operator)
            .and_then(|it| it.as_object_mut()?.shift_remove(key))
        else {
            continue;
        };
        operators.retain(|_, tests| *tests != json!({}));
        let passes =
            |subject: &&String| texts(&values).any(|value| is_match(operator, &value, subject));
        return subjects.iter().filter(passes).cloned().collect();
    }
    subjects.to_vec()
}

pub fn providers(trust: &Policy) -> Vec<ProviderArn> {
    let principals: BTreeSet<_> = trust
        .grants()
        .into_iter()
        .filter(Grant::allows)
        .map(|grant| grant.principal)
        .collect();
    principals
        .into_iter()
        .filter_map(|principal| ProviderArn::from_aws(&principal?))
        .collect()
}

/// The subjects that the policy names one by one.
pub fn subjects(trust: &Policy, provider: &ProviderArn) -> Vec<String> {
    let grants = web_identity_grants(trust, provider);
    let named = grants
        .iter()
        .filter(|grant| grant.allows())
        .flat_map(Grant::tests);
    let named =
        named.filter(|(operator, key, _)| key.ends_with(":sub") && !operator.contains("Not"));
    named
        .flat_map(|(.., values)| values)
        .filter(|subject| !subject.contains(['*', '?']))
        .cloned()
        .collect()
}

/// A subject for each name or pattern that an `Allow` lists. If none lists any, one that stands for
/// all.
pub fn example_subjects(trust: &Policy, provider: &ProviderArn) -> Vec<String> {
    let examples: Vec<_> = listed(trust, provider, "sub")
        .iter()
        .map(|it| it.replace(['*', '?'], "x"))
        .collect();
    if examples.is_empty() {
        vec![ANY_SUBJECT.into()]
    } else {
        examples
    }
}

/// The names and patterns that the policy's `Allow` statements list for a claim.
pub fn listed(trust: &Policy, provider: &ProviderArn, claim: &str) -> BTreeSet<String> {
    let grants = web_identity_grants(trust, provider);
    let tests = grants
        .iter()
        .filter(|grant| grant.allows())
        .flat_map(Grant::tests);
    let is_about_it = |key: &str| {
        key.rsplit_once(':')
            .is_some_and(|(_, name)| name.eq_ignore_ascii_case(claim))
    };
    let lists = tests.filter(|(operator, key, _)| {
        is_about_it(key) && operator.contains("String") && !operator.contains("Not")
    });
    lists.flat_map(|(.., values)| values).cloned().collect()
}

/// Like [`Policy::changes_to`], with the usual statement shortened to the account that it trusts.
pub fn changes(before: &Policy, after: &Policy) -> Vec<Detail> {
    let describe = |grant: &Grant| match grant.tests().collect::<Vec<_>>()[..] {
        [("StringEquals", key, subjects)]
            if grant.allows() && grant.action.0 == ACTION && key.ends_with(":sub") =>
        {
            format!(
                "trust {} from {}",
                crate::model::join(subjects),
                key.trim_end_matches(":sub")
            )
        }
        [
            ("StringEquals", audience, audiences),
            ("StringEquals", key, subjects),
        ] if grant.allows()
            && grant.action.0 == ACTION
            && audience.ends_with(":aud")
            && key.ends_with(":sub") =>
        {
            let [subjects, audiences] = [subjects, audiences].map(crate::model::join);
            format!(
                "trust {subjects} from {} for {audiences}",
                key.trim_end_matches(":sub")
            )
        }
        _ => format!("trust {grant}"),
    };
    let pending = ProviderArn::pending().issuer;
    before.changes_described(after, |grant| {
        describe(grant).replace(pending.without_scheme(), "the new issuer")
    })
}

pub(super) fn web_identity_grants(trust: &Policy, provider: &ProviderArn) -> Vec<Grant> {
    let arn = provider.to_string();
    let concerns = |grant: &Grant| {
        grant
            .principal
            .as_deref()
            .is_some_and(|principal| principal == arn || principal == "*")
            && grant.covers_action(ACTION)
    };
    trust.grants().into_iter().filter(concerns).collect()
}
