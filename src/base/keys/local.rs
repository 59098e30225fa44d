//! The key files in the output directory.

use std::path::Path;

use super::{PrivateKey, PublicKey};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::names::Platform;

pub const PRIVATE_FILE: &str = "serviceaccount-signer.private";
pub const PUBLIC_FILE: &str = "serviceaccount-signer.public";
pub const INSTALLER_FILE: &str = "tls/bound-service-account-signing-key.key";

/// Only OpenShift has an installer.
pub fn files_for(platform: Platform) -> &'static [&'static str] {
    if platform == Platform::OpenShift {
        &[PRIVATE_FILE, PUBLIC_FILE, INSTALLER_FILE]
    } else {
        &[PRIVATE_FILE, PUBLIC_FILE]
    }
}

#[derive(Clone, Debug, Default)]
pub enum SigningKey {
    Pair(PrivateKey),
    /// One or more.
    PublicOnly(Vec<PublicKey>),
    #[default]
    NotMade,
    /// The issuer has its key, and this run does not.
    Elsewhere,
}

impl SigningKey {
    /// The key to publish: `--public-key-file` if given, else the output directory's.
    pub fn load(output: &Path, public_key_file: Option<&Path>) -> Result<Self> {
        let Some(path) = public_key_file else { return Self::in_directory(output) };
        let given = read_public(path)?;
        // The directory may be shared, so its files matter only if they hold this very key.
        Ok(match Self::in_directory(output) {
            Ok(Self::Pair(private)) if given == [private.public.clone()] => Self::Pair(private),
            _ => Self::PublicOnly(given),
        })
    }

    fn in_directory(output: &Path) -> Result<Self> {
        let [private_path, installer_path, public_path] =
            [PRIVATE_FILE, INSTALLER_FILE, PUBLIC_FILE].map(|name| output.join(name));
        let private = read(&private_path, PrivateKey::from_pem)?;
        let installer = read(&installer_path, PrivateKey::from_pem)?;
        let public = read(&public_path, PublicKey::from_pem)?;
        let found = [
            (&private_path, private.as_ref().map(|key| &key.public)),
            (&installer_path, installer.as_ref().map(|key| &key.public)),
            (&public_path, public.as_ref()),
        ];
        let found: Vec<_> = found.into_iter().filter_map(|(path, key)| Some((path, key?))).collect();
        if let Some((first_path, first)) = found.first()
            && let Some((other_path, _)) = found.iter().find(|(_, other)| other != first)
        {
            return Err(Error::input(format!("{} does not match {}", other_path.display(), first_path.display()))
                .hint(
                    "move away the file that is not this cluster's; a missing one is made again from the private key",
                ));
        }
        Ok(private.or(installer).map(Self::Pair).or(public.map(|key| Self::PublicOnly(vec![key]))).unwrap_or_default())
    }

    pub fn public(&self) -> Option<&PublicKey> {
        self.all_public().first()
    }

    pub fn all_public(&self) -> &[PublicKey] {
        match self {
            Self::Pair(private) => std::slice::from_ref(&private.public),
            Self::PublicOnly(keys) => keys,
            Self::NotMade | Self::Elsewhere => &[],
        }
    }

    pub fn private(&self) -> Option<&PrivateKey> {
        if let Self::Pair(private) = self { Some(private) } else { None }
    }
}

pub fn read_public(path: &Path) -> Result<Vec<PublicKey>> {
    parse_file(path, PublicKey::all_in)
}

pub fn no_public_key(output: &Path) -> Error {
    Error::input(format!("there is no public key at {}", output.join(PUBLIC_FILE).display()))
        .hint("run create-key-pair first, or pass --public-key-file")
}

pub fn missing_files(output: &Path, platform: Platform) -> Vec<&'static str> {
    files_for(platform).iter().copied().filter(|name| !output.join(name).exists()).collect()
}

/// Writes the files that are missing, the private key first, and never replaces one.
pub fn save(output: &Path, key: &PrivateKey, platform: Platform) -> Result<()> {
    let missing = missing_files(output, platform);
    // Another run may have made a key here since this one looked.
    if SigningKey::in_directory(output)?.public().is_some_and(|present| *present != key.public) {
        return Err(Error::refused(format!("{} holds another signing key", output.display()))
            .hint("run the same command again to use that key, or choose another --output-dir"));
    }
    for name in missing {
        files::write_new(&output.join(name), &if name == PUBLIC_FILE { key.public.to_pem() } else { key.to_pem() })?;
    }
    Ok(())
}

fn read<T>(path: &Path, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>> {
    files::exists(path)?.then(|| parse_file(path, parse)).transpose()
}

fn parse_file<T>(path: &Path, parse: fn(&str) -> Result<T, String>) -> Result<T> {
    let (bytes, unusable) = (files::read(path)?, |reason: &str| Error::input(format!("{}: {reason}", path.display())));
    // A SEQUENCE whose length takes one or two bytes, or a shorter one that starts with an algorithm.
    if matches!(bytes[..], [0x30, 0x81 | 0x82, ..] | [0x30, _, 0x30, _, 0x06, ..]) {
        let hint = "convert it with `openssl pkey -inform DER -in FILE`, adding -pubin for a public key";
        return Err(unusable("the key is in DER, and has to be PEM").hint(hint));
    }
    parse(&files::decode(&bytes).ok_or_else(|| unusable("not a key in PEM"))?).map_err(|reason| unusable(&reason))
}
