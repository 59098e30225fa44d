//! The requests and the feature gates among a release's manifests.

use super::document::{KIND, has_kind};
use crate::platform::registry::ReleaseFiles;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::release::{GateManifest, Image, ReleaseVersion};
use credstrap_core::model::yaml;
use std::path::PathBuf;

pub struct Release {
    pub version: ReleaseVersion,
    pub gates: Vec<GateManifest>,
    /// Each file's name, and a text that has only its requests.
    pub(super) request_files: Vec<(PathBuf, String)>,
}

impl Release {
    pub fn of(image: &Image, files: &ReleaseFiles) -> Result<Self> {
        let metadata: serde_json::Value =
            serde_json::from_str(files.metadata.as_deref().unwrap_or_default()).unwrap_or_default();
        let version = metadata["version"]
            .as_str()
            .and_then(|text| text.parse().ok());
        let version = version.ok_or_else(|| {
            Error::input(format!(
                "the release-metadata of {image} has no version such as 4.20.2"
            ))
        })?;
        let mut release = Self {
            version,
            gates: Vec::new(),
            request_files: Vec::new(),
        };
        for (name, text) in &files.manifests {
            // Other documents may be templates that are no valid YAML, so each stands alone.
            let mut requests = String::new();
            for document in documents(text) {
                if document.contains(GateManifest::MARKER) {
                    release.gates.extend(
                        yaml::parse(document)
                            .unwrap_or_default()
                            .iter()
                            .filter_map(GateManifest::of),
                    );
                }
                if is_a_request(document) {
                    requests.push_str(document);
                } else {
                    // Messages have to give the file's own line numbers.
                    requests.extend(document.matches('\n'));
                }
            }
            release
                .request_files
                .push((format!("release-manifests/{name}").into(), requests));
        }
        Ok(release)
    }
}

/// Each with the `---` that begins it.
fn documents(text: &str) -> Vec<&str> {
    let starts: Vec<_> = text
        .match_indices("\n---")
        .map(|(position, _)| position + 1)
        .collect();
    let ends = starts.iter().copied().chain([text.len()]);
    [0].into_iter()
        .chain(starts.iter().copied())
        .zip(ends)
        .map(|(start, end)| &text[start..end])
        .collect()
}

/// A request that is damaged counts too, so that it is reported.
fn is_a_request(document: &str) -> bool {
    if !document.contains(ReleaseFiles::REQUEST_SIGN) {
        return false;
    }
    match yaml::parse(document) {
        Ok(parsed) => parsed
            .iter()
            .flat_map(yaml::objects)
            .any(|object| has_kind(object, KIND)),
        Err(_) => document
            .lines()
            .any(|line| line.starts_with("kind:") && line.contains(KIND)),
    }
}
