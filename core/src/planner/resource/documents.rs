//! What the issuer's documents share, and the discovery document. Each is only ever written
//! conditionally.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Converge;
use crate::model::change::Detail;
use crate::model::documents::{self, Algorithms, DISCOVERY};
use crate::model::error::{Error, Result};
use crate::model::inventory::{Inventory, Object};
use crate::model::names::{Folder, ISSUER_URL_PLACEHOLDER, ProviderArn};
use crate::model::refusal::Refusal;
use crate::model::tags::{self, Owner, TagChange, Tagging, Tags};
use crate::model::{Fact, FailedRead};
use crate::planner::generated::fill;
use crate::planner::{Aspect, Diff, Edit, Generated, Phase, Upload, UploadCondition, Write};

pub const OBJECT_TAG_LIMIT: usize = 10;

/// Where and how an issuer's documents are written.
#[derive(Clone)]
pub struct Documents {
    pub folder: Folder,
    pub tagging: Tagging,
    /// No policy is known to serve them, so each may be public by its own ACL, which an overwrite
    /// resets.
    pub may_rely_on_acls: bool,
}

#[derive(Clone)]
pub struct Discovery {
    pub documents: Documents,
    pub provider: Option<ProviderArn>,
    pub algorithms: Algorithms,
}

/// What a document is to hold.
pub(super) struct Document {
    pub name: &'static str,
    pub body: String,
    pub metadata: BTreeMap<String, String>,
    /// How that differs from what it holds.
    pub changes: Vec<Detail>,
    /// It is written even if nothing differs.
    pub is_forced: bool,
}

impl Document {
    pub fn new(
        name: &'static str,
        body: String,
        changes: impl IntoIterator<Item = Detail>,
    ) -> Self {
        Self {
            name,
            body,
            metadata: BTreeMap::new(),
            changes: changes.into_iter().collect(),
            is_forced: false,
        }
    }
}

impl Documents {
    pub(super) fn diff(&self, inventory: &Inventory, content: Document) -> Diff {
        let live = match inventory.document(&self.folder, content.name) {
            Fact::Absent => return Diff::create(self.upload(&content, None)),
            Fact::Unknown(read) => return Diff::fault(read),
            Fact::Present(live) => live,
        };
        if let Err(refusal) = self.check_not_anothers(live) {
            return Diff::fault(refusal);
        }
        let key = self.folder.key(content.name);
        let tags = self.tags_for(Some(live));
        let fitting = Tagging {
            set: tags.clone(),
            ..self.tagging.clone()
        };
        let retagged = match &live.tags {
            Fact::Present(present) => fitting.diff(present),
            Fact::Absent | Fact::Unknown(_) => TagChange::default(),
        };
        if content.changes.is_empty() && !content.is_forced {
            let edit = Edit::TagObject {
                bucket: self.folder.bucket.clone(),
                key,
                tags,
            };
            return Diff::default().updating(Write::tags(edit, &retagged));
        }
        let put = self
            .upload(&content, Some(live))
            .details(content.changes.into_iter().chain(retagged.details()));
        match live.public_acl.unknown().filter(|_| self.may_rely_on_acls) {
            Some(read) => Diff::default()
                .with(put)
                .refusing(Aspect::Login, unseen_acl(&key, read)),
            None => Diff::default().with(put),
        }
    }

    fn check_not_anothers(&self, live: &Object) -> Result<()> {
        match live.tags.as_ref().map(|tags| self.tagging.owner_of(tags)) {
            Fact::Present(Owner::Other(other)) if !self.folder.bucket.is_own => {
                let problem = format!(
                    "the documents in {} are tagged for the stack {other}",
                    self.folder
                );
                Err(Refusal::NotOurs
                    .because(problem)
                    .hint("choose another prefix"))
            }
            _ => Ok(()),
        }
    }

    fn upload(&self, content: &Document, live: Option<&Object>) -> Write {
        Write::new(Edit::PutObject(Box::new(Upload {
            bucket: self.folder.bucket.clone(),
            key: self.folder.key(content.name),
            body: content.body.clone(),
            metadata: content.metadata.clone(),
            tags: self.tags_for(live),
            has_public_acl: self.may_rely_on_acls
                && live.is_some_and(|object| object.public_acl.is_present()),
            condition: live.map_or(UploadCondition::Absent, |object| {
                UploadCondition::Etag(object.etag.clone())
            }),
        })))
    }

    /// An object takes only ten tags: the owner's come first, then the ones it has, then as many as
    /// fit.
    pub fn tags_for(&self, live: Option<&Object>) -> Tags {
        let present = match live.map(|object| &object.tags) {
            Some(Fact::Present(tags)) => Some(tags),
            _ => None,
        };
        let all = present.map_or_else(
            || self.tagging.for_new(),
            |tags| self.tagging.diff(tags).applied_to(tags),
        );
        let mut ranked: Vec<_> = all.into_iter().collect();
        ranked.sort_by_key(|(key, _)| {
            (
                !tags::is_reserved(key),
                !present.is_some_and(|tags| tags.contains_key(key)),
            )
        });
        ranked.into_iter().take(OBJECT_TAG_LIMIT).collect()
    }
}

fn unseen_acl(key: &str, read: &FailedRead) -> Error {
    let hint = "allow `s3:GetObjectAcl` and `s3:PutObjectAcl`; or, with `s3:GetBucketPolicy`, \
        have `create-all --keep-keys` give the bucket a policy";
    Error::from(read)
        .reworded(|why| format!("{key} may be public by an ACL, which a write would drop: {why}"))
        .hint(hint)
}

impl Discovery {
    pub fn issuer(&self) -> String {
        self.provider
            .as_ref()
            .map_or(ISSUER_URL_PLACEHOLDER.into(), |provider| {
                provider.issuer.to_string()
            })
    }
}

impl Converge for Discovery {
    fn phase(&self) -> Phase {
        Phase::Documents
    }

    fn label(&self) -> String {
        "discovery document".into()
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        let body = match inventory
            .document(&self.documents.folder, DISCOVERY)
            .known()
        {
            Ok(live) => live.map_or(&[][..], |object| &object.body),
            Err(read) => return Diff::fault(read),
        };
        let issuer = self.issuer();
        let corrections = documents::discovery_faults(body, &issuer, &self.algorithms);
        let gained = corrections
            .iter()
            .map(|(field, value)| Detail::gain(format!("{field}: {value}")));
        let other = documents::issuer_in(body).filter(|named| named.to_string() != issuer);
        let changes: Vec<_> = gained
            .chain(other.map(|named| Detail::loss(format!("issuer: \"{named}\""))))
            .collect();

        let mut fields = documents::parse_discovery(body)
            .as_object()
            .cloned()
            .unwrap_or_default();
        fields.extend(corrections);
        self.documents.diff(
            inventory,
            Document::new(DISCOVERY, format!("{:#}\n", Value::Object(fields)), changes),
        )
    }

    fn is_waiting(&self) -> bool {
        self.provider.is_none()
    }

    fn fill(&mut self, generated: &Generated) {
        fill(&mut self.provider, generated.provider());
    }
}
