//! The last gate before an install: does the installer's directory have this stack's files?

use super::{Verdict, Verifier, failed, passed, skipped};
use crate::model::keys::Jwks;
use crate::model::manifests;
use crate::planner::InstallDir;
use std::path::Path;

const REMEDY: &str = "run create-all with --install-dir";

impl Verifier<'_> {
    /// `published` is `None` if the issuer's keys could not be read.
    pub(super) fn install_dir(&self, directory: &InstallDir, published: Option<&Jwks>) {
        if let Some(issuer) = self
            .desired
            .issuer()
            .filter(|_| self.desired.is_for_a_cluster())
        {
            self.check("installer's key", installers_key(directory, published));
            let path = manifests::authentication_path(&directory.path);
            self.check(
                "installer's issuer",
                self.file_names(&path, &issuer.to_string(), |it| Some(it.issuer())),
            );
        }
        for role in &self.desired.roles {
            if let Some(secret) = &role.secret {
                let path = manifests::secret_path(&directory.path, secret);
                let role_in = |it: &manifests::Manifest| {
                    Some(manifests::role_in(&it.credentials())?.to_string())
                };
                self.check(
                    format!("installer's Secret {secret}"),
                    self.file_names(&path, role.arn(), role_in),
                );
            }
        }
        for (secret, path) in directory.surplus(self.wanted, self.home) {
            let problem = format!(
                "{} is for a request that is left out, and would hang the install",
                path.display()
            );
            self.check(
                format!("installer's Secret {secret}"),
                failed(problem, REMEDY),
            );
        }
    }

    fn file_names(
        &self,
        path: &Path,
        expected: &str,
        named_in: impl Fn(&manifests::Manifest) -> Option<String>,
    ) -> Verdict {
        match self.manifest_at(path) {
            Err(problem) => problem.into(),
            Ok(None) => failed(format!("{} is missing", path.display()), REMEDY),
            Ok(Some(manifest)) if named_in(&manifest).as_deref() == Some(expected) => {
                passed(format!("names {expected}"))
            }
            Ok(Some(_)) => failed(
                format!("{} does not name {expected}", path.display()),
                REMEDY,
            ),
        }
    }
}

fn installers_key(directory: &InstallDir, published: Option<&Jwks>) -> Verdict {
    let path = directory.key_path();
    match (&directory.key, published) {
        (None, _) => failed(format!("{} is missing", path.display()), REMEDY),
        (Some(_), None) => skipped("the published keys could not be read"),
        (Some(key), Some(keys)) if keys.has(key) => passed(format!("{} is published", key.kid())),
        (Some(_), Some(_)) => failed(
            format!("the issuer does not publish {}", path.display()),
            &format!("move it away, and {REMEDY}"),
        ),
    }
}
