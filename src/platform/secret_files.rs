//! Reading the Secrets in `manifests/`.

use std::collections::BTreeMap;
use std::path::Path;

use crate::system::files;
use credstrap_core::model::cluster::SecretManifest;
use credstrap_core::model::error::{Error, Result, keep};
use credstrap_core::model::manifests::UNFILLED_LINE;
use credstrap_core::model::yaml;

/// Parses every file before anything is applied, and fails with all their problems.
pub fn read(directory: &Path) -> Result<Vec<SecretManifest>> {
    let paths = files::yaml_in(directory).map_err(|cause| {
        Error::io("read the directory", directory, cause).hint("check --output-dir")
    })?;
    let mut secrets = BTreeMap::new();
    let mut problems = Vec::new();
    for path in paths {
        let bad = |reason: String| Error::input(format!("{}: {reason}", path.display()));
        let documents = files::read_text(&path).and_then(|text| {
            if text.contains(UNFILLED_LINE.trim_end()) {
                return Err(bad(
                    "it still has a dry run's placeholder, or the line that says to fill that in"
                        .into(),
                ));
            }
            yaml::parse(&text).map_err(bad)
        });
        for object in keep(&mut problems, documents)
            .iter()
            .flat_map(yaml::objects)
        {
            if object.get("kind").text().as_deref() != Some("Secret") {
                continue;
            }
            match SecretManifest::parse(object) {
                Ok(secret)
                    if secrets
                        .get(&secret.name)
                        .is_some_and(|other: &SecretManifest| other.summary != secret.summary) =>
                {
                    problems.push(bad(format!(
                        "another manifest has a different Secret {}",
                        secret.name
                    )));
                }
                Ok(secret) => drop(secrets.insert(secret.name.clone(), secret)),
                Err(reason) => problems.push(bad(reason)),
            }
        }
    }
    Error::all(problems)?;
    if secrets.is_empty() {
        return Err(
            Error::input(format!("no Secret in {}", directory.display()))
                .hint("check --output-dir"),
        );
    }
    Ok(secrets.into_values().collect())
}
