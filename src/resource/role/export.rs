//! Roles for a team that makes them itself: what every language shares, and CloudFormation.

use std::collections::BTreeMap;

use serde_json::{Map, json};

use crate::system::Journal;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::names::role;
use credstrap_core::model::short_digest;
use credstrap_core::model::tags::{MARK_PREFIX, Tags};
use credstrap_core::planner::resource::Role;
use credstrap_core::planner::resource::role::RoleFacts;

const DYNAMIC_REFERENCE: &str = "{{resolve:";

/// JSON, and no `Fn::Sub`, so that policy variables stay text.
pub fn cloudformation(roles: &[Role], journal: &Journal) -> Result<String> {
    let mut resources = Map::new();
    let mut outputs = Map::new();
    let capitalised = |word: &str| format!("{}{}", word[..1].to_uppercase(), &word[1..]);
    for (role, id) in roles.iter().zip(identifiers(roles, journal, |words| {
        words.iter().map(|word| capitalised(word)).collect()
    })) {
        let mut properties =
            super::properties(role, role.trust(&RoleFacts::NONE).to_json(), &tags(role));
        let inline = role
            .inline_policies()
            .map(|(name, policy)| json!({"PolicyName": name, "PolicyDocument": policy.to_json()}));
        properties["Policies"] = inline.collect();
        if !role.managed_policies().is_empty() {
            properties["ManagedPolicyArns"] = json!(role.managed_policies());
        }
        if properties.to_string().contains(DYNAMIC_REFERENCE) {
            let problem = format!(
                "{}: CloudFormation would fill in the role's text \
                 `{DYNAMIC_REFERENCE}…`, and has no way to escape it",
                role.origin
            );
            return Err(Error::input(problem).hint("change that text, or use --format terraform"));
        }
        outputs.insert(
            format!("{id}Arn"),
            json!({"Value": {"Fn::GetAtt": [id, "Arn"]}}),
        );
        resources.insert(
            id,
            json!({"Type": "AWS::IAM::Role", "Properties": properties}),
        );
    }
    let issuer = roles
        .first()
        .map(|role| role.provider().issuer.to_string())
        .unwrap_or_default();
    let template = json!({
        "AWSTemplateFormatVersion": "2010-09-09",
        "Description": format!("IAM roles for the operators of the OpenShift \
         cluster with the issuer {issuer}"),
        "Resources": resources,
        "Outputs": outputs,
    });
    Ok(format!("{template:#}\n"))
}

/// Without the owner tag, credstrap never writes or deletes these roles.
pub fn tags(role: &Role) -> Tags {
    let mut tags = role.tagging.for_new();
    tags.retain(|key, _| *key != role.stack.owner_key() && !key.starts_with(MARK_PREFIX));
    tags
}

/// A name for each role that stays the same when requests come and go, so that upgrades update in
/// place.
pub fn identifiers(
    roles: &[Role],
    journal: &Journal,
    spell: impl Fn(&[&str]) -> String,
) -> Vec<String> {
    let mut identifiers = BTreeMap::new();
    let mut names = BTreeMap::new();
    let mut all = Vec::new();
    for role in roles {
        let secret = role::purpose(&role.description);
        let words = secret[..secret.len().min(200)]
            .split(['-', '.', '/'])
            .filter(|word| !word.is_empty());
        let mut words: Vec<_> = [if role.workload.is_some() {
            "workload"
        } else {
            "role"
        }]
        .into_iter()
        .chain(words)
        .collect();
        let hash = short_digest(secret);
        let usual = spell(&words);
        let warn = |rival: &str, what: String| {
            journal.warn(format!(
                "{rival} and {secret} compete for {what}. If an earlier export had \
                 only one of them, check that it keeps its role"
            ));
        };
        match *identifiers.entry(usual.clone()).or_insert(secret) {
            first if first == secret => {}
            rival => {
                warn(rival, format!("the identifier {usual}"));
                words.push(&hash);
            }
        }
        if let Ok([cut, _]) = secret
            .parse()
            .map(|secret| role::spellings(&role.stack, &secret))
            && let Some(rival) = names.insert(cut.clone(), secret)
        {
            warn(rival, format!("the role name {cut}"));
        }
        all.push(spell(&words));
    }
    all
}
