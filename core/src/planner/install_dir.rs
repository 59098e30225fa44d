//! The installer's directory. It gets copies of the manifests and of the key, and keeps all its own files.

use super::resource::{Content, Resources, TextFile};
use super::{Desired, Phase, Removal, Wanted};
use crate::model::error::Result;
use crate::model::inventory::Inventory;
use crate::model::keys::PublicKey;
use crate::model::keys::local::{INSTALLER_FILE, PRIVATE_FILE, SigningKey};
use crate::model::manifests::{self, Manifest};
use crate::model::names::SecretRef;
use crate::model::refusal::Refusal;
use std::path::PathBuf;

#[derive(Clone)]
pub struct InstallDir {
    pub path: PathBuf,
    /// The public half of the signing key that it has.
    pub key: Option<PublicKey>,
    /// The output directory has no key, so the run has taken this one.
    pub gives_the_key: bool,
    /// It is the output directory too, and needs no copies.
    pub is_the_output: bool,
}

impl InstallDir {
    pub fn key_path(&self) -> PathBuf {
        self.path.join(INSTALLER_FILE)
    }

    /// The manifests that a run has to read there.
    pub fn manifest_paths(&self, wanted: &Wanted) -> Vec<PathBuf> {
        let secrets = wanted
            .requests
            .iter()
            .flat_map(|requests| requests.secrets());
        let of_secrets = secrets.map(|secret| manifests::secret_path(&self.path, secret));
        of_secrets
            .chain([manifests::authentication_path(&self.path)])
            .collect()
    }

    /// The Secrets there whose requests are left out. Their namespaces would never come.
    pub fn surplus<'a>(
        &self,
        wanted: &'a Wanted,
        inventory: &Inventory,
    ) -> Vec<(&'a SecretRef, PathBuf)> {
        let left_out = wanted
            .requests
            .iter()
            .flat_map(|requests| requests.left_out.keys());
        let paths = left_out.map(|secret| (secret, manifests::secret_path(&self.path, secret)));
        paths
            .filter(|(_, path)| inventory.file(path).is_present())
            .collect()
    }

    /// Refuses a directory that was prepared for another stack, and a run that has no key for it.
    pub(super) fn check(&self, desired: &Desired, inventory: &Inventory) -> Result<()> {
        if !desired.is_for_a_cluster() {
            return Ok(());
        }
        let key_path = self.key_path();
        let issuer = Manifest::at(inventory, &manifests::authentication_path(&self.path))?
            .map(|it| it.issuer());
        let is_anothers = |named: &String| {
            desired
                .issuer()
                .is_none_or(|ours| ours.to_string() != *named)
        };
        if let Some(named) = issuer.filter(|it| self.gives_the_key && is_anothers(it)) {
            let problem = format!(
                "{} was prepared for the issuer {named}, with that one's key",
                self.path.display()
            );
            let hint = "make the manifests again in a new directory, \
                 or use that stack's --name and --output-dir";
            return Err(Refusal::NotOurs.because(problem).hint(hint));
        }
        match &self.key {
            Some(key) if !desired.key.all_public().contains(key) || desired.key_is_retired => {
                let problem = format!(
                    "{} is not the key that this stack publishes",
                    key_path.display()
                );
                Err(Refusal::KeyConflict
                    .because(problem)
                    .hint("move it away, or use the --output-dir that it is from"))
            }
            None if !desired.has_key_pair() => {
                let problem = format!(
                    "there is no private key for {}, and without one the install hangs",
                    key_path.display()
                );
                let hint = match desired.key {
                    SigningKey::PublicOnly(_) if !desired.key_is_retired => {
                        "put the published key's private half there".into()
                    }
                    _ => format!(
                        "put the stack's {PRIVATE_FILE} into the output \
                         directory, or run `credstrap create-key-pair`"
                    ),
                };
                Err(Refusal::Missing.because(problem).hint(hint))
            }
            _ => Ok(()),
        }
    }

    /// `manifests` are those of the output directory.
    pub(super) fn add_files(
        &self,
        list: &mut Resources,
        manifests: &[TextFile],
        desired: &Desired,
        wanted: &Wanted,
        inventory: &Inventory,
    ) {
        let label = |path: &PathBuf| format!("file {}", path.display());
        for (_, path) in self.surplus(wanted, inventory) {
            list.add(Removal::File {
                label: label(&path),
                path,
            });
        }
        if self.is_the_output {
            return;
        }
        let copies = manifests.iter().map(|file| {
            let name = file.path.file_name().unwrap_or_default();
            (
                manifests::directory(&self.path).join(name),
                file.content.clone(),
            )
        });
        let key = desired.has_key_pair().then(|| {
            (
                self.key_path(),
                Content::PrivateKey(desired.key.private().cloned()),
            )
        });
        for (path, content) in copies.chain(key) {
            list.add(TextFile {
                label: label(&path),
                path,
                content,
                phase: Phase::Manifests,
            });
        }
    }
}
