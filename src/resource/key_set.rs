//! `keys.json`: the public keys whose tokens STS accepts.

use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::object::{self, Documents, Edit, KEYS, Object, RETIRED_KEYS};
use super::{Aspect, Attempt, Diff, Permission, Phase, Resource, Scope, Write};
use crate::aws::Aws;
use crate::model::error::{Error, Result};
use crate::model::keys::{Jwks, KeyChange};
use crate::model::{Fact, short_digest};

/// Metadata that keeps the ages of the keys that are older than the object: for each, a digest of its kid and a
/// Unix time. A hundred fit S3's 2 KB.
const PUBLISHED: &str = "credstrap-published";

pub struct KeySet {
    pub documents: Documents,
    pub change: KeyChange,
}

pub struct Live {
    pub keys: Fact<Object>,
    /// Read only if a key is to be added.
    pub retired: Jwks,
}

/// Empty if the document is missing or damaged: either way STS finds no key in it.
pub fn keys_in(object: &Fact<Object>) -> Jwks {
    object.present().and_then(|object| Jwks::parse(&object.body)).unwrap_or_default()
}

/// The Unix time at which, or before which, a key was published.
pub fn published_since(object: &Object, kid: &str) -> Option<i64> {
    let mut stamps = object.metadata.get(PUBLISHED).into_iter().flat_map(|stamps| stamps.split(' '));
    let stamped = stamps.find_map(|stamp| stamp.strip_prefix(&short_digest(kid))?.parse().ok());
    stamped.or_else(|| Some(object.modified?.duration_since(UNIX_EPOCH).ok()?.as_secs().cast_signed()))
}

/// Read as empty, a damaged list would let retired keys return.
pub fn retired_in(object: &Fact<Object>) -> Result<Jwks> {
    object.clone().known()?.map_or(Some(Jwks::default()), |object| Jwks::parse(&object.body)).ok_or_else(|| {
        Error::refused(format!("{RETIRED_KEYS} in the bucket is damaged"))
            .hint(r#"restore it as {"keys": [{"kid": "…"}]}, or delete it"#)
    })
}

impl Resource for KeySet {
    type Live = Live;
    type Edit = Edit;
    const PHASE: Phase = Phase::Documents;

    fn label(&self) -> String {
        "key set".into()
    }

    async fn observe(&self, aws: &Aws) -> Result<Live> {
        let mut live = Live { keys: object::read(aws, &self.documents.folder, KEYS).await?, retired: Jwks::default() };
        // Only after keys.json: a removal writes this list first, so it cannot slip in between.
        if self.change.adds_to(&keys_in(&live.keys)) {
            live.retired = retired_in(&object::read(aws, &self.documents.folder, RETIRED_KEYS).await?)?;
        }
        Ok(live)
    }

    fn diff(&self, live: &Live) -> Diff<Edit> {
        let before = keys_in(&live.keys);
        let mut diff = self.documents.diff(&live.keys, self.change.details(&before));
        if self.change.rewrites {
            diff = diff.with(Write::new("s3:PutObject", Edit::Content));
        }
        diff.faults.extend(self.change.applied_to(&before, &live.retired).err().map(|fault| (Aspect::Login, fault)));
        diff
    }

    async fn write(&self, attempt: Attempt<'_, Self>) -> Result<()> {
        let Live { keys, retired } = attempt.live;
        let after = self.change.applied_to(&keys_in(keys), retired)?;
        let before = keys_in(keys);
        let here = |kid: &String| published_since(keys.present().filter(|_| before.has_kid(kid))?, kid);
        let since = |kid: &String| self.change.copied.since.get(kid).copied().or_else(|| here(kid));
        let stamp = |kid: &String| Some(format!("{}{}", short_digest(kid), since(kid)?));
        let stamps: Vec<_> = after.kids().iter().filter_map(stamp).collect();
        let metadata = (!stamps.is_empty()).then(|| [(PUBLISHED.into(), stamps.join(" "))].into());
        self.documents.write(&attempt, KEYS, keys.present(), after.to_text(), metadata).await
    }

    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        self.documents.permissions(KEYS)
    }

    fn render(&self) -> Vec<(String, Value)> {
        let keys = self.change.applied_to(&Jwks::default(), &Jwks::default()).unwrap_or_default();
        vec![("03-keys.json".into(), json!(keys))]
    }

    fn check(&self) -> Option<(&'static str, String)> {
        Some((KEYS, "is in the bucket".into()))
    }
}
