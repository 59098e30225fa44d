//! `keys.json`: the public keys whose tokens STS accepts.

use serde_json::{Value, json};

use super::object::{self, Documents, Edit};
use super::{Aspect, Attempt, Diff, Permission, Phase, Resource, Scope, Write};
use crate::aws::Aws;
use crate::model::documents::{KEYS, PUBLISHED, RETIRED_KEYS, keys_in, published_since, retired_in};
use crate::model::error::Result;
use crate::model::inventory::Object;
use crate::model::keys::{Jwks, KeyChange};
use crate::model::{Fact, short_digest};

pub struct KeySet {
    pub documents: Documents,
    pub change: KeyChange,
}

pub struct Live {
    pub keys: Fact<Object>,
    /// Read only if a key is to be added.
    pub retired: Jwks,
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
