//! The manifests that are in the output directory.

use std::path::Path;

use crate::model::error::{Error, Result};
use crate::model::manifests::{authentication_path, secret_path};
use crate::model::names::SecretRef;
use crate::model::yaml::{self, Node};
use crate::system::files;

/// The issuer in the Authentication manifest, if there is such a file.
pub fn issuer_in(output: &Path) -> Result<Option<String>> {
    let manifest = read(&authentication_path(output))?;
    Ok(manifest.map(|manifest| manifest.get("spec").get("serviceAccountIssuer").text().unwrap_or_default()))
}

/// The credentials file in a Secret's manifest, if there is such a manifest.
pub fn credentials_in(output: &Path, secret: &SecretRef) -> Result<Option<String>> {
    let manifest = read(&secret_path(output, secret))?;
    Ok(manifest.map(|manifest| manifest.get("stringData").get("credentials").text().unwrap_or_default()))
}

/// `a-b/c` and `a/b-c` share a file name, and an earlier run may have written the other's manifest.
pub fn check_not_anothers(output: &Path, secret: &SecretRef) -> Result<()> {
    let path = secret_path(output, secret);
    let Ok(Some(manifest)) = read(&path) else { return Ok(()) };
    let part = |key| manifest.get("metadata").get(key).text().unwrap_or_default();
    let present = SecretRef { namespace: part("namespace"), name: part("name") };
    if present != *secret && present.manifest_name() == secret.manifest_name() {
        return Err(Error::refused(format!("{} is the manifest of {present}, not of {secret}", path.display()))
            .hint("use another --output-dir for this request"));
    }
    Ok(())
}

fn read(path: &Path) -> Result<Option<Node>> {
    let Some(text) = files::read_text_if_present(path)? else { return Ok(None) };
    let documents = yaml::parse(&text).map_err(|reason| Error::input(format!("{}: {reason}", path.display())))?;
    Ok(Some(documents.into_iter().next().unwrap_or_default()))
}
