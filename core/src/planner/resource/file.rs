//! Files in the output directory.

use std::path::{Path, PathBuf};

use super::Converge;
use crate::model::change::{Detail, Place};
use crate::model::error::Result;
use crate::model::inventory::Inventory;
use crate::model::keys::{Jwks, KeyChange, PrivateKey, local};
use crate::model::manifests;
use crate::model::names::{Issuer, Platform};
use crate::planner::generated::fill;
use crate::planner::{Diff, Edit, Generated, Phase, Write};

pub const KEY_LABEL: &str = "signing key files";

/// A manifest, or a document that someone else publishes.
#[derive(Clone)]
pub struct TextFile {
    pub label: String,
    pub path: PathBuf,
    pub content: Content,
    pub phase: Phase,
}

#[derive(Clone)]
pub enum Content {
    Text(String),
    /// The installer's Authentication. `None` while the issuer's distribution is yet to be made.
    Authentication(Option<Issuer>),
    /// The installer's copy. `None` while the key is yet to be made.
    PrivateKey(Option<PrivateKey>),
    KeySet {
        before: Jwks,
        retired: Jwks,
        change: Box<KeyChange>,
    },
}

/// The private key, its public half, and the installer's copy.
#[derive(Clone)]
pub struct KeyFiles {
    pub output: PathBuf,
    /// `None` to make one.
    pub key: Option<PrivateKey>,
    pub platform: Platform,
    pub phase: Phase,
}

pub fn manifest_label(path: &Path) -> String {
    format!(
        "manifest {}",
        path.file_name().unwrap_or_default().display()
    )
}

impl TextFile {
    pub fn manifest(path: PathBuf, content: Content) -> Self {
        Self {
            label: manifest_label(&path),
            path,
            content,
            phase: Phase::Manifests,
        }
    }

    /// `None` while it depends on something that is yet to be made.
    pub fn text(&self) -> Result<Option<String>> {
        Ok(match &self.content {
            Content::Text(text) => Some(text.clone()),
            Content::PrivateKey(key) => key.as_ref().map(PrivateKey::to_pem),
            Content::Authentication(issuer) => issuer
                .as_ref()
                .map(|it| manifests::authentication(&it.to_string())),
            Content::KeySet {
                before,
                retired,
                change,
            } => Some(change.applied_to(before, retired)?.to_text()).filter(|_| !change.awaits_key),
        })
    }

    fn compare(&self, inventory: &Inventory) -> Result<Diff> {
        let live = inventory.file(&self.path).known()?;
        let text = self.text()?;
        let is_right = live
            .zip(text.as_ref())
            .is_some_and(|(live, text)| live == text.as_bytes());
        let write = Write::new(Edit::WriteFile {
            path: self.path.clone(),
            content: text.unwrap_or_default(),
        });
        Ok(match live {
            None => Diff::create(write),
            // A key is never replaced, and another one is refused before this.
            Some(_) if is_right || matches!(self.content, Content::PrivateKey(_)) => {
                Diff::default()
            }
            Some(_) => Diff::default().with(write),
        })
    }
}

impl Converge for TextFile {
    fn phase(&self) -> Phase {
        self.phase
    }

    fn label(&self) -> String {
        self.label.clone()
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        self.compare(inventory).unwrap_or_else(Diff::fault)
    }

    fn place(&self) -> Place {
        Place::File
    }

    fn is_waiting(&self) -> bool {
        matches!(self.text(), Ok(None))
    }

    fn fill(&mut self, generated: &Generated) {
        match &mut self.content {
            Content::Text(_) => {}
            Content::PrivateKey(key) => fill(key, generated.key.clone()),
            Content::Authentication(issuer) => {
                fill(issuer, generated.provider().map(|provider| provider.issuer))
            }
            Content::KeySet { change, .. } => change.fill(generated.key.as_ref()),
        }
    }
}

impl KeyFiles {
    pub fn diff_for(&self, missing: &[&str]) -> Diff {
        let edit = Edit::SaveKeyFiles {
            output: self.output.clone(),
            platform: self.platform,
            key: self.key.clone(),
        };
        if missing == local::files_for(self.platform) {
            return Diff::create(Write::new(edit));
        }
        Diff::default().updating(Write::new(edit).details(missing.iter().map(Detail::gain)))
    }
}

impl Converge for KeyFiles {
    fn phase(&self) -> Phase {
        self.phase
    }

    fn label(&self) -> String {
        KEY_LABEL.into()
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        let names = local::files_for(self.platform).iter().copied();
        let missing: Vec<_> = names
            .filter(|name| !inventory.file(&self.output.join(name)).is_present())
            .collect();
        self.diff_for(&missing)
    }

    fn place(&self) -> Place {
        Place::File
    }
}
