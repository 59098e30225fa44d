//! The manifests that are in the output directory.

use std::path::Path;

use crate::system::files;
use credstrap_core::model::error::Result;
use credstrap_core::model::manifests::{self, Manifest};
use credstrap_core::model::names::SecretRef;

/// The issuer in the Authentication manifest, if there is such a file.
pub fn issuer_in(output: &Path) -> Result<Option<String>> {
    Ok(read(&manifests::authentication_path(output))?.map(|manifest| manifest.issuer()))
}

/// The credentials file in a Secret's manifest, if there is such a manifest.
pub fn credentials_in(output: &Path, secret: &SecretRef) -> Result<Option<String>> {
    Ok(read(&manifests::secret_path(output, secret))?.map(|manifest| manifest.credentials()))
}

pub fn check_not_anothers(output: &Path, secret: &SecretRef) -> Result<()> {
    let path = manifests::secret_path(output, secret);
    read(&path).ok().flatten().map_or(Ok(()), |manifest| {
        manifest.check_not_anothers(&path, secret)
    })
}

fn read(path: &Path) -> Result<Option<Manifest>> {
    files::exists(path)?
        .then(|| Manifest::parse(path, &files::read(path)?))
        .transpose()
}
