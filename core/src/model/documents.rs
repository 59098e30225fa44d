//! The documents that an issuer serves.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::error::Result;
use super::inventory::Object;
use super::json::many;
use super::keys::Jwks;
use super::names::{BucketRef, Folder, Issuer};
use super::refusal::Refusal;
use super::{Fact, short_digest};

pub const DISCOVERY: &str = ".well-known/openid-configuration";

pub const KEYS: &str = "keys.json";

pub const RETIRED_KEYS: &str = "retired-keys.json";

pub const DOCUMENTS: [&str; 3] = [DISCOVERY, KEYS, RETIRED_KEYS];

/// Two issuers in one bucket need two discovery documents, so a distribution's go into this folder
/// meanwhile.
pub const ASIDE: &str = "migration";

/// Metadata that keeps the ages of the keys that are older than the object: for each, a digest of
/// its kid and a Unix time. A hundred fit S3's 2 KB.
pub const PUBLISHED: &str = "credstrap-published";

/// For how many seconds a reader may keep a document. With none, STS has failed under load.
pub const MAX_AGE: i64 = 300;
pub const ALGORITHMS: &str = "id_token_signing_alg_values_supported";

/// Those of the issuer's keys.
pub type Algorithms = BTreeSet<&'static str>;

/// The header with which every document is written.
pub fn cache_control() -> String {
    format!("max-age={MAX_AGE}")
}

pub fn discovery(issuer: &str, algorithms: &Algorithms) -> Value {
    json!({
        "issuer": issuer,
        "jwks_uri": format!("{issuer}/{KEYS}"),
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        ALGORITHMS: algorithms,
        "claims_supported": ["aud", "exp", "sub", "iat", "iss", "sub"],
    })
}

pub fn issuer_in(body: &[u8]) -> Option<Issuer> {
    parse_discovery(body)["issuer"].as_str()?.parse().ok()
}

/// The issuer that a discovery document was seen to name.
pub fn issuer_named_by(object: &Fact<Object>) -> Option<Issuer> {
    let Fact::Present(object) = object else {
        return None;
    };
    issuer_in(&object.body)
}

/// The fields that are missing or wrong, with their right values. Other people's fields and values
/// are fine.
pub fn discovery_faults(
    body: &[u8],
    issuer: &str,
    algorithms: &Algorithms,
) -> Vec<(String, Value)> {
    let live = parse_discovery(body);
    let is_right = |field: &str, wanted: &Value| match wanted.as_array() {
        Some(items) => {
            live[field].is_array() && items.iter().all(|item| many(&live[field]).contains(item))
        }
        None => live[field] == *wanted,
    };
    let mut wanted = discovery(issuer, algorithms);
    // A key that another run has just added needs its algorithm still.
    let listed = many(&live[ALGORITHMS]).iter().filter_map(Value::as_str);
    wanted[ALGORITHMS] = listed
        .chain(algorithms.iter().copied())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    let fields = wanted.as_object().cloned().unwrap_or_default();
    fields
        .into_iter()
        .filter(|(field, value)| !is_right(field, value))
        .collect()
}

pub fn parse_discovery(body: &[u8]) -> Value {
    serde_json::from_slice(body).unwrap_or_default()
}

/// The keys that a key set was seen to hold. A write to a set that could not be read is refused by
/// its own diff.
pub fn keys_in(object: &Fact<Object>) -> Jwks {
    match object {
        Fact::Present(object) => Jwks::parse(&object.body).unwrap_or_default(),
        Fact::Absent | Fact::Unknown(_) => Jwks::default(),
    }
}

/// The Unix time at which, or before which, a key was published.
pub fn published_since(object: &Fact<Object>, kid: &str) -> Option<i64> {
    let Fact::Present(object) = object else {
        return None;
    };
    let mut stamps = object
        .metadata
        .get(PUBLISHED)
        .into_iter()
        .flat_map(|stamps| stamps.split(' '));
    let stamped = stamps.find_map(|stamp| stamp.strip_prefix(&short_digest(kid))?.parse().ok());
    stamped.or(object.modified)
}

/// Read as empty, a damaged list would let retired keys return.
pub fn retired_in(object: &Fact<Object>) -> Result<Jwks> {
    object
        .known()?
        .map_or(Some(Jwks::default()), |object| Jwks::parse(&object.body))
        .ok_or_else(|| {
            Refusal::Damaged
                .because(format!("{RETIRED_KEYS} in the bucket is damaged"))
                .hint(r#"restore it as {"keys": [{"kid": "…"}]}, or delete it"#)
        })
}

/// The folder whose discovery document has this key, if it is one's.
pub fn folder_of(bucket: &BucketRef, key: &str) -> Option<Folder> {
    let path = key.strip_suffix(DISCOVERY)?;
    (path.is_empty() || path.ends_with('/')).then(|| bucket.folder(path))
}
