//! Secrets: those in `manifests/`, and what is kept of a live one.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};

use super::STATIC_KEYS;
use crate::model::manifests::{PLACEHOLDER_START, role_in};
use crate::model::names::{RoleArn, SecretRef, is_account};
use crate::model::policy::Policy;
use crate::model::sha256_hex;
use crate::model::yaml::Node;

/// The annotation by which a live Secret remembers `convert --keep-static`. Users store it.
pub const KEEP_STATIC: &str = "credstrap/keep-static";
/// The cloud credential operator notes here what it has allowed a minted user.
const MINTED_POLICY: &str = "cloudcredential.openshift.io/aws-policy-last-applied";

type Texts = BTreeMap<String, String>;

/// A Secret without its values. Digests stand in for them, so that two can be compared.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SecretSummary {
    data: Texts,
    labels: Texts,
    /// kubectl keeps a copy of the data in one, so these are digests too.
    annotations: Texts,
    kind: Option<String>,
    /// The role that its credentials file names.
    pub role: Option<RoleArn>,
    /// The ID of its static key, if it has one.
    pub access_key: Option<String>,
    /// The AWS account of its role, or of the user that was minted for it.
    pub account: Option<String>,
}

/// A Secret that is to be applied.
#[derive(Clone, PartialEq)]
pub struct SecretManifest {
    pub name: SecretRef,
    pub summary: SecretSummary,
    /// As it is sent to the API server.
    pub object: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Fields {
    metadata: Metadata,
    data: Option<Texts>,
    string_data: Option<Texts>,
    #[serde(rename = "type")]
    kind: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    namespace: Option<String>,
    name: Option<String>,
    labels: Option<Texts>,
    annotations: Option<Texts>,
}

impl SecretSummary {
    /// From a Secret as the API server sends it. `None` if it is no valid one.
    pub fn of(object: &Value) -> Option<Self> {
        let fields = Fields::deserialize(object).ok()?;
        let mut data = BTreeMap::new();
        for (key, encoded) in fields.data.unwrap_or_default() {
            data.insert(key, STANDARD.decode(encoded).ok()?);
        }
        let text = |key: &str| data.get(key).map(|value| String::from_utf8_lossy(value));
        let role = text("credentials").as_deref().and_then(role_in);
        let annotations = fields.metadata.annotations.unwrap_or_default();
        let of_user = annotations
            .get(MINTED_POLICY)
            .and_then(|policy| account_of_user(policy));
        Some(Self {
            access_key: text(STATIC_KEYS[0]).map(|id| id.trim().into()),
            account: of_user.or(role.as_ref().map(|role| role.account().into())),
            role,
            data: digests(data),
            labels: fields.metadata.labels.unwrap_or_default(),
            annotations: digests(annotations),
            kind: fields.kind,
        })
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.data.keys()
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.data.contains_key(key)
    }

    pub fn keeps_static_keys(&self) -> bool {
        self.annotations.get(KEEP_STATIC) == Some(&sha256_hex("true"))
    }

    pub fn mark_as_keeping_static_keys(&mut self) {
        self.annotations
            .insert(KEEP_STATIC.into(), sha256_hex("true"));
    }

    /// Whether applying `wanted` would add or replace nothing.
    pub fn has_all_of(&self, wanted: &Self) -> bool {
        let contains = |live: &Texts, wanted: &Texts| {
            wanted
                .iter()
                .all(|(key, value)| live.get(key) == Some(value))
        };
        contains(&self.data, &wanted.data)
            && contains(&self.labels, &wanted.labels)
            && contains(&self.annotations, &wanted.annotations)
            && (wanted.kind.is_none() || wanted.kind == self.kind)
    }

    /// This Secret once `wanted` is merged into it, and the `dropped` keys are gone.
    pub fn merged_with(&self, wanted: &Self, dropped: &[String]) -> Self {
        let mut merged = wanted.clone();
        for (key, digest) in self.data.iter().filter(|(key, _)| !dropped.contains(key)) {
            merged.data.entry(key.clone()).or_insert(digest.clone());
        }
        merged.labels = self
            .labels
            .clone()
            .into_iter()
            .chain(merged.labels)
            .collect();
        merged.annotations = self
            .annotations
            .clone()
            .into_iter()
            .chain(merged.annotations)
            .collect();
        merged
    }
}

impl SecretManifest {
    /// Moves `stringData` into `data`, as the API server does, so that the manifest can be compared
    /// with a live Secret.
    pub fn parse(node: &Node) -> Result<Self, String> {
        // serde's own message would quote the value, which may be secret.
        const INVALID: &str = "not a valid v1 Secret";
        let mut object = node.to_json();
        let fields = Fields::deserialize(&object).map_err(|_| INVALID)?;
        let (Some(namespace), Some(name)) = (fields.metadata.namespace, fields.metadata.name)
        else {
            return Err("a Secret needs metadata.namespace and metadata.name".into());
        };
        for (key, text) in fields.string_data.unwrap_or_default() {
            if text.contains(PLACEHOLDER_START) {
                return Err("it still has a dry run's placeholder".into());
            }
            object["data"][key] = json!(STANDARD.encode(text));
        }
        remove(&mut object, &["stringData"]);
        remove(&mut object["metadata"], &["resourceVersion", "uid"]);
        Ok(Self {
            name: format!("{namespace}/{name}").parse()?,
            summary: SecretSummary::of(&object).ok_or(INVALID)?,
            object,
        })
    }
}

fn remove(object: &mut Value, keys: &[&str]) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

fn digests(values: BTreeMap<String, impl AsRef<[u8]>>) -> Texts {
    values
        .into_iter()
        .map(|(key, value)| (key, sha256_hex(value)))
        .collect()
}

/// The operator lets each minted user read itself, so that policy names the user's account.
fn account_of_user(policy: &str) -> Option<String> {
    let grants = Policy::parse(policy).grants();
    let users = grants
        .iter()
        .filter(|grant| grant.action.0 == "iam:GetUser")
        .filter_map(|grant| grant.resource.as_deref());
    users
        .filter_map(|arn| arn.split(':').nth(4))
        .find(|account| is_account(account))
        .map(String::from)
}
