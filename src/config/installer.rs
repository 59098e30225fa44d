//! What `openshift-install` and its directory can tell.

use crate::system::files;
use base64::prelude::{BASE64_STANDARD, Engine};
use credstrap_core::model::Message;
use credstrap_core::model::decode;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::manifests::Manifest;
use credstrap_core::model::release::{Image, InstallConfig, PullSecret};
use credstrap_core::shell;
use std::path::Path;
use std::process::Stdio;

const CONFIG: &str = "manifests/cluster-config.yaml";
const PULL_SECRET: &str = "manifests/openshift-config-secret-pull-secret.yaml";
/// The installer writes this once it has consumed the manifests.
const METADATA: &str = "metadata.json";
const OVERRIDE: &str = "OPENSHIFT_INSTALL_RELEASE_IMAGE_OVERRIDE";

pub fn config_in_file(path: &Path) -> Result<InstallConfig> {
    InstallConfig::parse(path, &files::read_text(path)?)
}

/// `create manifests` consumes the install-config, and leaves a copy with the pull secret apart.
pub fn config_in_directory(directory: &Path) -> Result<InstallConfig> {
    let path = directory.join(CONFIG);
    if !files::exists(&path)? {
        return Err(without_manifests(directory));
    }
    let mut config = InstallConfig::parse(&path, &data_of(&path, "install-config")?)?;
    let path = directory.join(PULL_SECRET);
    if files::exists(&path)? {
        let unusable = |reason: String| Error::input(format!("{}: {reason}", path.display()));
        let encoded: String = data_of(&path, ".dockerconfigjson")?
            .split_whitespace()
            .collect();
        let bytes = BASE64_STANDARD
            .decode(encoded)
            .map_err(|_| unusable("the pull secret is not base64".into()))?;
        config.access.pull_secrets.push(
            decode(&bytes)
                .and_then(|it| PullSecret::parse(&it))
                .map_err(unusable)?,
        );
    }
    Ok(config)
}

/// One value of a ConfigMap or a Secret.
fn data_of(path: &Path, key: &str) -> Result<String> {
    let manifest = Manifest::parse(path, &files::read(path)?)?;
    let missing = || Error::input(format!("{}: has no data.{key}", path.display()));
    manifest
        .node()
        .get("data")
        .get(key)
        .text()
        .ok_or_else(missing)
}

fn without_manifests(directory: &Path) -> Error {
    if directory.join(METADATA).exists() {
        let problem = format!(
            "the installer has consumed the manifests in {}",
            directory.display()
        );
        let hint = "for another install, run `openshift-install create manifests` in a new directory; \
                    for a running cluster, use --release-image with --kubeconfig";
        return Error::refused(problem).hint(hint);
    }
    let problem = format!(
        "{} has no {CONFIG}, so the installer would ignore any files put there",
        directory.display()
    );
    let command = shell!(
        "openshift-install create manifests --dir {}",
        directory.display()
    );
    Error::refused(problem).hint(Message::new("first run").item(command))
}

/// The release that the installer would install.
pub async fn release_image() -> Result<Image> {
    if let Some(text) = std::env::var(OVERRIDE).ok().filter(|text| !text.is_empty()) {
        return text
            .parse()
            .map_err(|reason| Error::input(format!("{OVERRIDE}: {reason}")));
    }
    let unknown = |why: String| {
        Error::input(format!(
            "`openshift-install version` does not name the release: {why}"
        ))
        .hint("put the installer on the PATH, or pass --release-image")
    };
    let mut command = tokio::process::Command::new("openshift-install");
    let output = command
        .arg("version")
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await;
    let output = output.map_err(|cause| unknown(cause.to_string()))?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let named = printed
        .lines()
        .find_map(|line| line.strip_prefix("release image "));
    let named =
        named.ok_or_else(|| unknown(format!("it printed no release image ({})", output.status)))?;
    named.parse().map_err(unknown)
}
