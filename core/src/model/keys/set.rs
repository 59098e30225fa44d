//! A JSON Web Key Set. Edits keep the entries and fields that credstrap does not know.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::PublicKey;
use crate::model::decode;
use crate::model::error::Result;
use crate::model::refusal::Refusal;

/// With one more RSA key, STS rejects every RSA token of the issuer.
pub const KEY_LIMIT: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Jwks {
    keys: Vec<Value>,
    #[serde(flatten)]
    other_fields: Map<String, Value>,
}

impl Jwks {
    pub fn parse(body: &[u8]) -> Option<Self> {
        serde_json::from_str(&decode(body).ok()?).ok()
    }

    pub fn to_text(&self) -> String {
        format!("{:#}\n", json!(self))
    }

    pub fn kids(&self) -> Vec<String> {
        self.keys
            .iter()
            .filter_map(|key| key["kid"].as_str())
            .map(String::from)
            .collect()
    }

    /// A key's type and its size in bits.
    pub fn describe(&self, kid: &str) -> (Option<String>, Option<usize>) {
        let entry = self
            .keys
            .iter()
            .rfind(|key| key["kid"] == kid)
            .unwrap_or(&Value::Null);
        let modulus = entry["n"]
            .as_str()
            .and_then(|text| URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok());
        let of_modulus = modulus.and_then(|bytes| {
            let first = bytes.iter().position(|byte| *byte != 0)?;
            Some((bytes.len() - first) * 8 - bytes[first].leading_zeros() as usize)
        });
        let of_curve = entry["crv"]
            .as_str()
            .and_then(|curve| curve.strip_prefix("P-")?.parse().ok());
        (
            entry["kty"].as_str().map(String::from),
            of_modulus.or(of_curve),
        )
    }

    /// What the discovery document has to list. With no key yet, that of the keys that credstrap
    /// makes.
    pub fn algorithms(&self) -> BTreeSet<&'static str> {
        self.keys
            .iter()
            .map(super::public::algorithm_of)
            .chain(self.keys.is_empty().then_some("RS256"))
            .collect()
    }

    pub fn has_kid(&self, kid: &str) -> bool {
        self.keys.iter().any(|key| key["kid"] == kid)
    }

    /// STS counts RSA keys and EC keys apart.
    pub fn most_of_one_type(&self) -> usize {
        let count = |kind: &str| self.keys.iter().filter(|key| key["kty"] == kind).count();
        count("RSA").max(count("EC"))
    }

    /// Whether STS would find this very key: of two entries with one kid, it takes the last.
    pub fn has(&self, key: &PublicKey) -> bool {
        let wanted = key.jwk();
        let entry = self
            .keys
            .iter()
            .rfind(|entry| entry["kid"] == wanted["kid"]);
        entry.is_some_and(|entry| {
            ["kty", "n", "e", "crv", "x", "y"]
                .iter()
                .all(|field| entry[field] == wanted[field])
        })
    }

    pub fn add(&mut self, key: &PublicKey) -> Result<()> {
        if !self.has(key) {
            self.keys.retain(|entry| entry["kid"] != key.kid());
            self.check_room()?;
            self.keys.push(key.jwk());
        }
        Ok(())
    }

    /// Takes the entries whose kids this set lacks.
    pub fn merge(&mut self, other: Self) {
        let new: Vec<_> = other
            .keys
            .into_iter()
            .filter(|key| !self.keys.iter().any(|it| it["kid"] == key["kid"]))
            .collect();
        self.keys.extend(new);
    }

    pub fn check_room(&self) -> Result<()> {
        if self.keys.len() < KEY_LIMIT {
            return Ok(());
        }
        Err(Refusal::Impossible
            .because(format!(
                "keys.json has {} keys, and STS reads at most {KEY_LIMIT}",
                self.keys.len()
            ))
            .hint("remove an unused one with `credstrap keys remove`"))
    }

    /// Lists a kid without its key, as the record of retired keys does.
    pub fn add_kid(&mut self, kid: &str) {
        if !self.has_kid(kid) {
            self.keys.push(json!({"kid": kid}));
        }
    }

    /// Removes the key of this kid or fingerprint, under every kid that it has here.
    pub fn remove(&mut self, name: &str) {
        self.keys
            .retain(|entry| !names_of(entry).any(|its| its == name));
    }

    /// Every kid, and the fingerprint of every key.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.keys.iter().flat_map(names_of)
    }

    pub fn fingerprints(&self) -> impl Iterator<Item = String> {
        self.keys.iter().filter_map(fingerprint_of)
    }

    /// The names to retire for the key of this kid: that kid, and the key's fingerprint.
    pub fn names_for(&self, kid: &str) -> BTreeSet<String> {
        let entries = self.keys.iter().filter(|entry| entry["kid"] == kid);
        entries
            .filter_map(fingerprint_of)
            .chain([kid.into()])
            .collect()
    }

    /// The kids under which the keys of these names are here. An entry without a kid goes by its
    /// fingerprint.
    pub fn kids_named(&self, names: &[String]) -> Vec<String> {
        let is_named =
            |entry: &&Value| !names.is_empty() && names_of(entry).any(|name| names.contains(&name));
        self.keys
            .iter()
            .filter(is_named)
            .filter_map(|entry| names_of(entry).next())
            .collect()
    }

    pub fn without(mut self, names: &[String]) -> Self {
        names.iter().for_each(|name| self.remove(name));
        self
    }
}

fn fingerprint_of(entry: &Value) -> Option<String> {
    PublicKey::from_jwk(entry).ok().map(|key| key.fingerprint())
}

/// An entry's kid, and then its fingerprint.
fn names_of(entry: &Value) -> impl Iterator<Item = String> {
    let kid = entry["kid"].as_str().map(String::from);
    kid.into_iter()
        .chain(std::iter::once_with(|| fingerprint_of(entry)).flatten())
}
