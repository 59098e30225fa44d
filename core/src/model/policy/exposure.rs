//! What a policy lays open, judged by its meaning.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Grant, Policy, trust};
use crate::model::names::ProviderArn;

const WRITES: [&str; 3] = ["s3:PutObject", "s3:ReplicateObject", "s3:DeleteObject"];
const WAYS_IN: [&str; 3] = [
    "sts:AssumeRole",
    "sts:AssumeRoleWithWebIdentity",
    "sts:AssumeRoleWithSAML",
];
/// No policy names this, so only a wildcard or a negation takes it in.
pub(super) const UNHEARD_OF: &str = "q7zx0unheard";
const CALLER_KEYS: [&str; 2] = ["aws:PrincipalAccount", "aws:PrincipalArn"];
/// They say on whose behalf a service or an access point acts.
const SOURCE_KEYS: [&str; 4] = [
    "aws:SourceAccount",
    "aws:SourceOwner",
    "aws:SourceArn",
    "s3:DataAccessPointAccount",
];

const PLACE_KEYS: [&str; 5] = [
    "aws:PrincipalOrgID",
    "aws:SourceIp",
    "aws:SourceVpc",
    "aws:SourceVpce",
    "aws:userid",
];

/// The principals outside `account` that a bucket policy lets write any of these objects.
pub fn outside_writers(policy: &Policy, account: &str, objects: &[String]) -> BTreeSet<String> {
    let (allows, denies): (Vec<_>, Vec<_>) = policy.grants().into_iter().partition(Grant::allows);
    let can_write = |grant: &Grant| {
        let mut attempts = WRITES
            .iter()
            .flat_map(|action| objects.iter().map(move |object| (action, object)));
        attempts.any(|(action, object)| {
            let covers = |it: &Grant| it.covers_action(action) && it.covers_resource(object);
            covers(grant)
                && !denies
                    .iter()
                    .any(|deny| covers(deny) && shuts_out(deny, grant, account))
        })
    };
    let is_pinned = |grant: &Grant| {
        grant.tests().any(|(operator, key, values)| {
            is_strict(operator)
                && (is_among(key, &CALLER_KEYS) || is_among(key, &SOURCE_KEYS))
                && values.iter().all(|it| is_inside(it, account))
        })
    };
    let writers = allows
        .into_iter()
        .filter(|grant| can_write(grant) && !is_pinned(grant));
    writers
        .filter_map(|grant| grant.principal)
        .filter(|it| !is_inside(it, account) && !is_deleted(it))
        .collect()
}

/// As S3 judges a bucket policy: by any statement for everyone that no condition ties to certain
/// callers or networks.
pub fn is_public(policy: &Policy) -> bool {
    let is_tied = |grant: &Grant| {
        let is_telling = |key| {
            [&CALLER_KEYS[..], &SOURCE_KEYS, &PLACE_KEYS]
                .iter()
                .any(|keys| is_among(key, keys))
        };
        grant
            .tests()
            .any(|(operator, key, _)| is_strict(operator) && is_telling(key))
    };
    policy
        .grants()
        .iter()
        .any(|grant| grant.allows() && grant.principal.as_deref() == Some("*") && !is_tied(grant))
}

/// A statement that ends what [`outside_writers`] finds, and takes nothing from any reader.
pub fn deny_outside_writers(account: &str, objects: &[String]) -> Value {
    let condition = json!({"StringNotEquals": {CALLER_KEYS[0]: account}});
    json!({"Effect": "Deny", "Principal": "*", "Action": WRITES, "Resource": objects, "Condition": condition})
}

/// Whether `deny` applies to each outside caller that `allow` lets in.
fn shuts_out(deny: &Grant, allow: &Grant, account: &str) -> bool {
    let spares_only_insiders = |(operator, key, values): (&str, &str, &BTreeSet<String>)| {
        operator.contains("Not")
            && is_among(key, &CALLER_KEYS)
            && values.iter().all(|it| is_inside(it, account))
    };
    let names_them = |principal: &String| {
        principal == "*"
            || allow
                .principal
                .as_ref()
                .is_some_and(|allowed| allowed == principal || is_inside(allowed, principal))
    };
    deny.principal.as_ref().is_some_and(names_them) && deny.tests().all(spares_only_insiders)
}

fn is_among(key: &str, keys: &[&str]) -> bool {
    keys.iter().any(|known| known.eq_ignore_ascii_case(key))
}

fn is_inside(account_or_arn: &str, account: &str) -> bool {
    account_or_arn == account
        || account_or_arn.starts_with("arn:") && account_or_arn.split(':').nth(4) == Some(account)
}

/// A deleted role or user reads back as its unique ID, which nobody can have again.
pub(super) fn is_deleted(principal: &str) -> bool {
    principal.starts_with("AROA") || principal.starts_with("AIDA")
}

/// Whom a trust lets in through `provider`, if that is anyone at all who can make a namespace: any
/// service account, or one of a certain name in any namespace.
pub fn open_to(policy: &Policy, provider: &ProviderArn, audiences: &[&str]) -> Option<String> {
    let admits = |name: &str| {
        let subject = format!(
            "system:serviceaccount:{UNHEARD_OF}:{}",
            name.replace(['*', '?'], "x")
        );
        audiences
            .iter()
            .any(|audience| trust::admits(policy, provider, &subject, audience))
    };
    if admits(UNHEARD_OF) {
        return Some("any service account".into());
    }
    let patterns = trust::listed(policy, provider, "sub")
        .into_iter()
        .filter(|it| it.contains(['*', '?']));
    let name = patterns
        .filter_map(|it| Some(it.rsplit(':').next()?.to_string()))
        .find(|name| admits(name))?;
    Some(format!("a service account named {name}, in any namespace,"))
}

/// The principals that a trust policy lets assume `role`, but for the role itself.
pub fn principals_let_in(trust: &Policy, role: &str) -> BTreeSet<String> {
    let is_only_itself = |grant: &Grant| {
        let pins_it = |(operator, key, values): (&str, &str, &BTreeSet<String>)| {
            is_strict(operator)
                && key.eq_ignore_ascii_case("aws:PrincipalArn")
                && values.iter().all(|arn| arn == role)
        };
        grant.principal.as_deref() == Some(role) || grant.tests().any(pins_it)
    };
    let lets_in =
        |grant: &Grant| grant.allows() && WAYS_IN.iter().any(|action| grant.covers_action(action));
    let grants = trust
        .grants()
        .into_iter()
        .filter(|grant| lets_in(grant) && !is_only_itself(grant));
    grants.filter_map(|grant| grant.principal).collect()
}

/// Whether a test fails for a caller who lacks the key or has another value.
fn is_strict(operator: &str) -> bool {
    !["Not", "IfExists", "ForAllValues", "Null"]
        .iter()
        .any(|word| operator.contains(word))
}

/// Whether it allows actions of every service, or lets the role give itself more.
pub fn is_administrators(policy: &Policy) -> bool {
    let any_action = format!("{UNHEARD_OF}:{UNHEARD_OF}");
    let is_enough = |it: &Grant| {
        [&*any_action, "iam:PutRolePolicy", "iam:AttachRolePolicy"]
            .iter()
            .any(|action| it.covers_action(action))
    };
    let grants = policy.grants();
    grants
        .iter()
        .any(|it| it.allows() && is_enough(it) && it.covers_resource(UNHEARD_OF))
}

#[cfg(test)]
mod tests {
    use super::*;

    const OURS: &str = "123456789012";

    fn statement(fields: Value) -> Value {
        let mut all = json!({"Effect": "Allow", "Principal": "*", "Action": "s3:Put*", "Resource": "arn:aws:s3:::b/*"});
        all.as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        all
    }

    #[test]
    fn outside_writers_are_found_by_meaning() {
        let objects = ["arn:aws:s3:::b/keys.json".to_string()];
        let when = |operator: &str, key: &str| json!({"Condition": {operator: {key: OURS}}});
        for (fields, is_exposed) in [
            (json!({}), true),
            (json!({"Action": "s3:GetObject"}), false),
            (json!({"Action": null, "NotAction": "s3:Delete*"}), true),
            (json!({"Action": null, "NotAction": "s3:*Object"}), false),
            (json!({"Resource": "arn:aws:s3:::b/logs/*"}), false),
            (
                json!({"Resource": null, "NotResource": "arn:aws:s3:::b/logs/*"}),
                true,
            ),
            (
                json!({"Principal": {"AWS": format!("arn:aws:iam::{OURS}:role/ci")}}),
                false,
            ),
            (
                json!({"Principal": {"AWS": [OURS, "arn:aws:iam::111111111111:root"]}}),
                true,
            ),
            (
                json!({"Principal": null, "NotPrincipal": {"AWS": OURS}}),
                true,
            ),
            (
                json!({"Principal": {"Service": "logging.s3.amazonaws.com"}}),
                true,
            ),
            (when("StringEquals", "aws:SourceAccount"), false),
            (when("StringEquals", "AWS:principalaccount"), false),
            (when("StringEqualsIfExists", "aws:SourceAccount"), true),
            (when("StringNotEquals", "aws:PrincipalAccount"), true),
            (when("StringEquals", "aws:PrincipalOrgID"), true),
        ] {
            let allow = statement(fields);
            let writers = |statements: &[Value]| {
                outside_writers(&Policy::of(statements.to_vec()), OURS, &objects)
            };
            assert_eq!(
                !writers(std::slice::from_ref(&allow)).is_empty(),
                is_exposed,
                "{allow}"
            );
            let tls_only = statement(
                json!({"Effect": "Deny", "Action": "*", "Condition": {"Bool": {"aws:SecureTransport": false}}}),
            );
            assert_eq!(
                !writers(&[allow.clone(), tls_only]).is_empty(),
                is_exposed,
                "{allow}"
            );
            assert!(writers(&[allow, deny_outside_writers(OURS, &objects)]).is_empty());
        }
    }

    #[test]
    fn open_trust_is_found_by_meaning() {
        let provider: ProviderArn = format!("arn:aws:iam::{OURS}:oidc-provider/id")
            .parse()
            .unwrap();
        for (condition, expected) in [
            (json!({}), true),
            (json!({"StringEquals": {"id:aud": "openshift"}}), true),
            (
                json!({"StringLike": {"id:sub": "system:serviceaccount:*"}}),
                true,
            ),
            (
                json!({"StringNotEquals": {"id:sub": "system:serviceaccount:a:b"}}),
                true,
            ),
            (
                json!({"ForAllValues:StringEquals": {"other:sub": "system:serviceaccount:a:b"}}),
                true,
            ),
            (
                json!({"StringEquals": {"id:sub": "system:serviceaccount:*"}}),
                false,
            ),
            (
                json!({"StringLike": {"id:sub": "system:serviceaccount:shop:*"}}),
                false,
            ),
        ] {
            let fields = json!({"Principal": {"Federated": provider}, "Action": "sts:*",
                "Resource": null, "Condition": condition});
            assert_eq!(
                open_to(&Policy::of([statement(fields)]), &provider, &["openshift"]).is_some(),
                expected,
                "{condition}"
            );
        }
    }

    #[test]
    fn only_what_lets_another_in_counts_as_trust() {
        let role = format!("arn:aws:iam::{OURS}:role/cart");
        let when = |operator: &str, arn: &str| {
            json!({"Action": "sts:AssumeRole",
            "Condition": {operator: {"aws:PrincipalArn": arn}}})
        };
        for (fields, expected) in [
            (json!({"Action": "sts:AssumeRole"}), true),
            (json!({"Action": "sts:*", "Principal": {"AWS": OURS}}), true),
            (json!({"Action": "sts:TagSession"}), false),
            (json!({"Action": "sts:AssumeRole", "Effect": "Deny"}), false),
            (
                json!({"Action": "sts:AssumeRole", "Principal": {"AWS": role}}),
                false,
            ),
            (when("ArnLike", &role), false),
            (when("ArnLike", &format!("{role}*")), true),
            (when("ArnNotLike", &role), true),
        ] {
            assert_eq!(
                !principals_let_in(&Policy::of([statement(fields.clone())]), &role).is_empty(),
                expected,
                "{fields}"
            );
        }
    }

    #[test]
    fn an_administrator_is_found_by_meaning() {
        for (fields, expected) in [
            (json!({"Action": "*", "Resource": "*"}), true),
            (
                json!({"Action": null, "NotAction": "ec2:*", "Resource": "*"}),
                true,
            ),
            (json!({"Action": "iam:*", "Resource": "*"}), true),
            (
                json!({"Action": ["iam:PassRole", "s3:*"], "Resource": "*"}),
                false,
            ),
            (json!({"Action": "*"}), false),
        ] {
            assert_eq!(
                is_administrators(&Policy::of([statement(fields.clone())])),
                expected,
                "{fields}"
            );
        }
    }
}
