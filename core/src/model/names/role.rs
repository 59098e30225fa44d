//! One role per request, under ccoctl's name wherever that is free.

use std::collections::{BTreeMap, BTreeSet};

use super::{SecretRef, StackName};
use crate::model::names::ServiceAccount;
use crate::model::short_digest;

const NAME_LIMIT: usize = 64;
const HASHED_STEM: usize = 55;
const DESCRIPTION_PREFIX: &str = "OpenShift role for ";

pub fn description(secret: &SecretRef) -> String {
    format!("{DESCRIPTION_PREFIX}{secret}")
}

/// What a description says that the role is for.
pub fn purpose(description: &str) -> &str {
    description.rsplit(' ').next().unwrap_or_default()
}

pub fn described_secret(description: &str) -> Option<SecretRef> {
    description.strip_prefix(DESCRIPTION_PREFIX)?.parse().ok()
}

pub fn workload_description(stack: &StackName, account: &ServiceAccount) -> String {
    format!("Role of {stack} for the service account {account}")
}

pub fn described_workload(description: &str) -> Option<(StackName, ServiceAccount)> {
    let (stack, account) = description
        .strip_prefix("Role of ")?
        .split_once(" for the service account ")?;
    Some((stack.parse().ok()?, account.parse().ok()?))
}

/// A workload's role is named as a request's is.
pub fn workload_spellings(stack: &StackName, account: &ServiceAccount) -> [String; 2] {
    let home = stack.home().map(|(name, _)| name);
    spellings(home.as_ref().unwrap_or(stack), &account.as_secret())
}

pub fn uncut(stack: &StackName, secret: &SecretRef) -> String {
    format!("{stack}-{}-{}", secret.namespace, secret.name)
}

/// ccoctl's name, and the one for when that is taken.
pub fn spellings(stack: &StackName, secret: &SecretRef) -> [String; 2] {
    let uncut = uncut(stack, secret);
    let hash = short_digest(format!("{stack}/{secret}"));
    [
        cut(&uncut, NAME_LIMIT).into(),
        format!("{}-{hash}", cut(&uncut, HASHED_STEM)),
    ]
}

/// The stack that would give this name to the role of this request.
pub fn stack_of(name: &str, secret: &SecretRef) -> Option<StackName> {
    let mut stacks = name
        .match_indices('-')
        .filter_map(|(end, _)| name[..end].parse().ok());
    stacks.find(|stack| {
        spellings(stack, secret)
            .iter()
            .any(|spelling| spelling == name)
    })
}

/// What all of a stack's role names start with.
pub fn prefix(stack: &StackName) -> String {
    cut(&format!("{stack}-"), HASHED_STEM).into()
}

fn cut(name: &str, limit: usize) -> &str {
    &name[..name.len().min(limit)]
}

/// A name for each Secret. `holder` gives the request that the role of a name serves, if one is
/// known. The result does not depend on the order of `secrets`.
pub fn assign<'a>(
    stack: &StackName,
    secrets: impl IntoIterator<Item = &'a SecretRef>,
    holder: impl Fn(&str) -> Option<SecretRef>,
    is_a_workloads: impl Fn(&str) -> bool,
) -> BTreeMap<SecretRef, String> {
    let mut secrets: Vec<_> = secrets.into_iter().collect();
    secrets.sort();
    let mut names = BTreeMap::new();
    for secret in &secrets {
        let held = spellings(stack, secret)
            .into_iter()
            .find(|name| holder(name).as_ref() == Some(*secret));
        names.extend(held.map(|name| ((*secret).clone(), name)));
    }
    let mut given: BTreeSet<String> = names.values().cloned().collect();
    for secret in secrets {
        if !names.contains_key(secret) {
            let [cut, hashed] = spellings(stack, secret);
            let is_taken = holder(&cut).is_some() || is_a_workloads(&cut) || given.contains(&cut);
            let name = if is_taken { hashed } else { cut };
            given.insert(name.clone());
            names.insert(secret.clone(), name);
        }
    }
    names
}

#[cfg(test)]
mod tests {

    use proptest::prelude::*;

    use super::*;
    use crate::model::testing::seeded;

    #[test]
    fn a_taken_name_gets_the_documented_hash() {
        let stack: StackName = "x".repeat(60).parse().unwrap();
        let secrets: [SecretRef; 2] =
            ["openshift-a/creds", "openshift-b/creds"].map(|text| text.parse().unwrap());
        let names = assign(&stack, &secrets, |_| None, |_| false);
        assert_eq!(names[&secrets[0]], format!("{stack}-ope"));
        assert_eq!(names[&secrets[1]], format!("{}-9a6e9ff2", "x".repeat(55)));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn names_are_distinct_valid_and_survive_new_requests(
            stack in "[a-z]{1,70}",
            secrets in prop::collection::btree_set("(openshift-)?[ab]{1,2}(-[ab])?/[ab](-[ab]{1,9})?", 1..12),
            existing in 0..12_usize,
        ) {
            let stack: StackName = stack.parse().unwrap();
            let secrets: Vec<SecretRef> = secrets.iter().rev().map(|text| text.parse().unwrap()).collect();
            let before = assign(&stack, secrets.iter().take(existing), |_| None, |_| false);
            let holder = |name: &str| before.iter().find(|(_, held)| *held == name).map(|(secret, _)| secret.clone());
            let after = assign(&stack, &secrets, holder, |_| false);
            prop_assert_eq!(after.values().collect::<BTreeSet<_>>().len(), secrets.len());
            prop_assert!(after.values().all(|name| name.len() <= 64 && name.starts_with(&prefix(&stack))));
            prop_assert!(before.iter().all(|(secret, name)| after[secret] == *name));
            prop_assert_eq!(assign(&stack, secrets.iter().rev(), holder, |_| false), after);
        }
    }
}
