//! The public keys whose tokens STS accepts, and the lists of those that are never published again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::documents::Document;
use super::{Converge, Documents};
use crate::model::change::{Detail, Place};
use crate::model::documents::{self, KEYS, PUBLISHED, RETIRED_KEYS};
use crate::model::error::Result;
use crate::model::inventory::{Inventory, Object};
use crate::model::keys::{Jwks, KeyChange, no_key_left};
use crate::model::{Fact, short_digest};
use crate::planner::{Aspect, Diff, Edit, Generated, Phase, Write};

/// `keys.json`.
#[derive(Clone)]
pub struct KeySet {
    pub documents: Documents,
    pub change: KeyChange,
}

/// `retired-keys.json`. A kid is listed here before it leaves `keys.json`, so that neither a kill
/// nor a stale directory can bring it back.
#[derive(Clone)]
pub struct RetiredKeys {
    pub documents: Documents,
    pub kids: Vec<String>,
    /// Those that the same run publishes here.
    pub coming: Vec<String>,
    pub may_leave_none: bool,
}

/// The output directory's own list of retired keys, which outlives the stack.
#[derive(Clone)]
pub struct RetiredRecord {
    pub path: PathBuf,
    names: Vec<String>,
}

impl KeySet {
    fn after(&self, inventory: &Inventory, before: &Jwks) -> Result<Jwks> {
        let retired = if self.change.adds_to(before) {
            documents::retired_in(inventory.document(&self.documents.folder, RETIRED_KEYS))?
        } else {
            Jwks::default()
        };
        self.change.applied_to(before, &retired)
    }

    /// The object's own time will be that of the write, so older keys keep their ages in its
    /// metadata.
    fn ages(&self, live: &Fact<Object>, before: &Jwks, after: &Jwks) -> BTreeMap<String, String> {
        let mut stamps = Vec::new();
        for kid in after.kids() {
            let here = documents::published_since(live, &kid).filter(|_| before.has_kid(&kid));
            let since = self.change.copied.since.get(&kid).copied().or(here);
            stamps.extend(since.map(|since| format!("{}{since}", short_digest(&kid))));
        }
        BTreeMap::from_iter((!stamps.is_empty()).then(|| (PUBLISHED.into(), stamps.join(" "))))
    }
}

impl Converge for KeySet {
    fn phase(&self) -> Phase {
        Phase::Documents
    }

    fn label(&self) -> String {
        "key set".into()
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        let live = inventory.document(&self.documents.folder, KEYS);
        let before = documents::keys_in(live);
        let (after, fault) = match self.after(inventory, &before) {
            Ok(after) => (after, None),
            Err(fault) => (before.clone(), Some((Aspect::Login, fault))),
        };
        let document = Document {
            metadata: self.ages(live, &before, &after),
            is_forced: self.change.rewrites,
            ..Document::new(KEYS, after.to_text(), self.change.details(&before))
        };
        let mut diff = self.documents.diff(inventory, document);
        diff.faults
            .extend(fault.filter(|_| live.unknown().is_none()));
        diff
    }

    fn is_waiting(&self) -> bool {
        self.change.awaits_key
    }

    fn fill(&mut self, generated: &Generated) {
        self.change.fill(generated.key.as_ref());
    }
}

impl RetiredKeys {
    fn document(&self, inventory: &Inventory) -> Result<Document> {
        let folder = &self.documents.folder;
        let mut retired = documents::retired_in(inventory.document(folder, RETIRED_KEYS))?;
        let gained = self.kids.iter().filter(|kid| !retired.has_kid(kid));
        let gained: Vec<_> = gained
            .map(|kid| Detail::gain(format!("key {kid}")))
            .collect();
        self.kids.iter().for_each(|kid| retired.add_kid(kid));
        if !self.kids.is_empty() && !self.may_leave_none {
            let keys = inventory.document(folder, KEYS);
            keys.known()?;
            // Two removals both write this list conditionally, so one of them sees the other here.
            if documents::keys_in(keys)
                .without(&retired.kids())
                .kids()
                .iter()
                .chain(&self.coming)
                .all(|kid| retired.has_kid(kid))
            {
                return Err(no_key_left(&self.kids));
            }
        }
        Ok(Document::new(RETIRED_KEYS, retired.to_text(), gained))
    }
}

impl Converge for RetiredKeys {
    fn phase(&self) -> Phase {
        Phase::RetiredKeys
    }

    fn label(&self) -> String {
        "list of retired keys".into()
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        if self.kids.is_empty()
            && inventory
                .document(&self.documents.folder, RETIRED_KEYS)
                .is_absent()
        {
            return Diff::hidden();
        }
        self.document(inventory)
            .map_or_else(Diff::fault, |document| {
                self.documents.diff(inventory, document)
            })
    }
}

impl RetiredRecord {
    /// `None` without a directory, and if its list is seen to have all these names.
    pub fn lacking(
        inventory: &Inventory,
        output: Option<&Path>,
        names: Vec<String>,
    ) -> Option<Self> {
        let path = output?.join(RETIRED_KEYS);
        let listed = inventory.retired_record(&path).unwrap_or_default();
        names
            .iter()
            .any(|name| !listed.has_kid(name))
            .then_some(Self { path, names })
    }
}

impl Converge for RetiredRecord {
    fn phase(&self) -> Phase {
        Phase::Provider
    }

    fn label(&self) -> String {
        format!("file {RETIRED_KEYS}")
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        let mut listed = match inventory.retired_record(&self.path) {
            Ok(listed) => listed,
            // The key's removal must not wait for this file.
            Err(problem) => {
                let warnings = vec![format!(
                    "the output directory does not record the retired key: {problem}"
                )];
                return Diff {
                    warnings,
                    ..Diff::hidden()
                };
            }
        };
        let gained = self.names.iter().filter(|name| !listed.has_kid(name));
        let details: Vec<_> = gained
            .map(|name| Detail::gain(format!("key {name}")))
            .collect();
        self.names.iter().for_each(|name| listed.add_kid(name));
        let edit = Edit::WriteFile {
            path: self.path.clone(),
            content: listed.to_text(),
        };
        let write = Write::new(edit).about(Aspect::Marks).details(details);
        if inventory.file(&self.path).is_absent() {
            Diff::create(write)
        } else {
            Diff::default().updating(write)
        }
    }

    fn place(&self) -> Place {
        Place::File
    }
}
