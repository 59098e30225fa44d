//! Files in the output directory. Their writes name no IAM action.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use super::{Attempt, Diff, Phase, Removal, Resource, Write};
use crate::aws::Aws;
use crate::model::Late;
use crate::model::change::Place;
use crate::model::error::Result;
use crate::model::keys::{PrivateKey, local};
use crate::model::names::Platform;
use crate::system::files;
use crate::system::key_files::{self, Generator};

/// A manifest, or a document that someone else publishes.
pub struct TextFile {
    pub label: String,
    pub path: PathBuf,
    /// `None` while it depends on a resource that does not exist yet.
    pub content: Box<dyn Fn() -> Result<Option<String>>>,
    pub phase: Phase,
}

pub fn manifest(path: PathBuf, content: impl Fn() -> Option<String> + 'static) -> TextFile {
    TextFile { label: label(&path), path, content: Box::new(move || Ok(content())), phase: Phase::Manifests }
}

pub fn label(path: &Path) -> String {
    format!("manifest {}", path.file_name().unwrap_or_default().display())
}

impl Resource for TextFile {
    type Live = Option<Vec<u8>>;
    type Edit = ();
    const PHASE: Phase = Phase::Manifests;
    const PLACE: Place = Place::File;

    fn label(&self) -> String {
        self.label.clone()
    }

    async fn observe(&self, _: &Aws) -> Result<Self::Live> {
        files::exists(&self.path)?.then(|| files::read(&self.path)).transpose()
    }

    fn diff(&self, live: &Self::Live) -> Diff<()> {
        let write = Write::new("", ()).during(self.phase);
        match (live, (self.content)()) {
            (_, Err(fault)) => Diff::fault(fault),
            (None, _) => Diff::create(write),
            (Some(live), Ok(Some(content))) if *live == content.as_bytes() => Diff::default(),
            _ => Diff::default().with(write),
        }
    }

    async fn write(&self, _: Attempt<'_, Self>) -> Result<()> {
        files::write(&self.path, Late::new((self.content)()?).need()?)
    }
}

pub fn removal(path: PathBuf) -> Removal {
    Removal::new(label(&path), "", async move |_| files::remove(&path))
}

/// The private key, its public half, and the installer's copy.
pub struct KeyFiles {
    pub output: PathBuf,
    pub key: Late<PrivateKey>,
    pub platform: Platform,
    /// Already at work, if the command saw early that it might need a key.
    pub generator: Cell<Option<Generator>>,
    pub phase: Phase,
}

pub const KEY_LABEL: &str = "signing key files";

pub fn key_files_diff(missing: &[&str], platform: Platform, phase: Phase) -> Diff<()> {
    let write = Write::new("", ()).during(phase);
    if missing == local::files_for(platform) {
        return Diff::create(write);
    }
    Diff::default().updating(write.details(missing.iter().map(|name| format!("+ {name}"))))
}

impl Resource for KeyFiles {
    /// The files that are missing.
    type Live = Vec<&'static str>;
    type Edit = ();
    const PHASE: Phase = Phase::Key;
    const PLACE: Place = Place::File;

    fn label(&self) -> String {
        KEY_LABEL.into()
    }

    async fn observe(&self, _: &Aws) -> Result<Self::Live> {
        Ok(key_files::missing_files(&self.output, self.platform))
    }

    fn diff(&self, missing: &Self::Live) -> Diff<()> {
        key_files_diff(missing, self.platform, self.phase)
    }

    async fn write(&self, _: Attempt<'_, Self>) -> Result<()> {
        if self.key.get().is_none() {
            self.key.set(self.generator.take().unwrap_or_else(Generator::start).finish().await?);
        }
        key_files::save(&self.output, self.key.need()?, self.platform)
    }
}
