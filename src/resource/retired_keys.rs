//! `retired-keys.json`: the kids that are never published again. A kid is listed here before it leaves
//! `keys.json`, so that neither a kill nor a stale directory can bring it back.

use super::object::{self, Documents, Edit};
use super::{Attempt, Diff, Permission, Phase, Resource, Scope};
use crate::aws::Aws;
use crate::model::Fact;
use crate::model::documents::{KEYS, RETIRED_KEYS, keys_in, retired_in};
use crate::model::error::Result;
use crate::model::inventory::Object;
use crate::model::keys::{Jwks, no_key_left};

pub struct RetiredKeys {
    pub documents: Documents,
    pub kids: Vec<String>,
    /// Those that the same run publishes here.
    pub coming: Vec<String>,
}

pub struct Live {
    pub list: Fact<Object>,
    /// Read only if a key is to be retired.
    pub published: Jwks,
}

impl RetiredKeys {
    fn after(&self, live: &Live) -> Result<Jwks> {
        let mut retired = retired_in(&live.list)?;
        self.kids.iter().for_each(|kid| retired.add_kid(kid));
        // Two removals both write this list conditionally, so one of them sees the other here.
        if !self.kids.is_empty() && live.published.kids().iter().chain(&self.coming).all(|kid| retired.has_kid(kid)) {
            return Err(no_key_left(&self.kids));
        }
        Ok(retired)
    }
}

impl Resource for RetiredKeys {
    type Live = Live;
    type Edit = Edit;
    const PHASE: Phase = Phase::RetiredKeys;

    fn label(&self) -> String {
        "list of retired keys".into()
    }

    async fn observe(&self, aws: &Aws) -> Result<Live> {
        let folder = &self.documents.folder;
        let list = object::read(aws, folder, RETIRED_KEYS).await?;
        let keys = if self.kids.is_empty() { Fact::Absent } else { object::read(aws, folder, KEYS).await? };
        Ok(Live { list, published: keys_in(&keys) })
    }

    fn diff(&self, live: &Live) -> Diff<Edit> {
        match (retired_in(&live.list), self.after(live)) {
            _ if live.list.is_absent() && self.kids.is_empty() => Diff::hidden(),
            (Ok(before), Ok(_)) => {
                let gained = self.kids.iter().filter(|kid| !before.has_kid(kid)).map(|kid| format!("+ key {kid}"));
                self.documents.diff(&live.list, gained.collect())
            }
            (Err(fault), _) | (_, Err(fault)) => Diff::fault(fault),
        }
    }

    async fn write(&self, attempt: Attempt<'_, Self>) -> Result<()> {
        self.documents
            .write(&attempt, RETIRED_KEYS, attempt.live.list.present(), self.after(attempt.live)?.to_text(), None)
            .await
    }

    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        self.documents.permissions(RETIRED_KEYS)
    }
}
