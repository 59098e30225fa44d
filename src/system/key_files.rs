//! Reading, making and saving the key files in the output directory.

use std::path::Path;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use tokio::sync::mpsc;

use super::files;
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::keys::local::{
    INSTALLER_FILE, PRIVATE_FILE, PUBLIC_FILE, SigningKey, files_for,
};
use credstrap_core::model::keys::{PrivateKey, PublicKey};
use credstrap_core::model::names::Platform;

const RACERS: usize = 4;

/// The key to publish: `--public-key-file` if given, else the output directory's.
pub fn load(output: &Path, public_key_file: Option<&Path>) -> Result<SigningKey> {
    let Some(path) = public_key_file else {
        return in_directory(output);
    };
    let given = read_public(path)?;
    // The directory may be shared, so its files matter only if they hold this very key.
    Ok(match in_directory(output) {
        Ok(SigningKey::Pair(private)) if given == [private.public.clone()] => {
            SigningKey::Pair(private)
        }
        _ => SigningKey::PublicOnly(given),
    })
}

fn in_directory(output: &Path) -> Result<SigningKey> {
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
    let found: Vec<_> = found
        .into_iter()
        .filter_map(|(path, key)| Some((path, key?)))
        .collect();
    if let Some((first_path, first)) = found.first()
        && let Some((other_path, _)) = found.iter().find(|(_, other)| other != first)
    {
        return Err(Error::input(format!(
            "{} does not match {}",
            other_path.display(),
            first_path.display()
        ))
        .hint(
            "move away the file that is not this cluster's; \
             a missing one is made again from the private key",
        ));
    }
    Ok(private
        .or(installer)
        .map(SigningKey::Pair)
        .or(public.map(|key| SigningKey::PublicOnly(vec![key])))
        .unwrap_or_default())
}

/// The one that an installer's directory has.
pub fn installers_key(directory: &Path) -> Result<Option<PrivateKey>> {
    read(&directory.join(INSTALLER_FILE), PrivateKey::from_pem)
}

pub fn read_public(path: &Path) -> Result<Vec<PublicKey>> {
    parse_file(path, PublicKey::all_in)
}

pub fn missing_files(output: &Path, platform: Platform) -> Vec<&'static str> {
    files_for(platform)
        .iter()
        .copied()
        .filter(|name| !output.join(name).exists())
        .collect()
}

/// Writes the files that are missing, the private key first, and never replaces one.
pub fn save(output: &Path, key: &PrivateKey, platform: Platform) -> Result<()> {
    let missing = missing_files(output, platform);
    // Another run may have made a key here since this one looked.
    if in_directory(output)?
        .public()
        .is_some_and(|present| *present != key.public)
    {
        return Err(
            Error::refused(format!("{} holds another signing key", output.display()))
                .hint("run the same command again to use that key, or choose another --output-dir"),
        );
    }
    for name in missing {
        files::write_new(
            &output.join(name),
            &if name == PUBLIC_FILE {
                key.public.to_pem()
            } else {
                key.to_pem()
            },
        )?;
    }
    Ok(())
}

fn read<T>(path: &Path, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>> {
    files::exists(path)?
        .then(|| parse_file(path, parse))
        .transpose()
}

fn parse_file<T>(path: &Path, parse: fn(&str) -> Result<T, String>) -> Result<T> {
    let bytes = files::read(path)?;
    let unusable = |reason: &str| Error::input(format!("{}: {reason}", path.display()));
    // A SEQUENCE whose length takes one or two bytes, or a shorter one that starts with an
    // algorithm.
    if matches!(
        bytes[..],
        [0x30, 0x81 | 0x82, ..] | [0x30, _, 0x30, _, 0x06, ..]
    ) {
        let hint =
            "convert it with `openssl pkey -inform DER -in FILE`, adding -pubin for a public key";
        return Err(unusable("the key is in DER, and has to be PEM").hint(hint));
    }
    parse(&files::text_of(path, &bytes)?).map_err(|reason| unusable(&reason))
}

/// A 4096-bit key being made in the background.
pub struct Generator(mpsc::UnboundedReceiver<PrivateKey>);

impl Generator {
    /// The search for primes is a matter of luck, so several cores race. The threads are detached:
    /// a run that ends without the key does not wait for it.
    pub fn start() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        for _ in 0..std::thread::available_parallelism().map_or(1, |cores| cores.get().min(RACERS))
        {
            let sender = sender.clone();
            std::thread::spawn(move || {
                let der = KeyPair::generate(KeySize::Rsa4096)
                    .and_then(|pair| pair.as_der())
                    .ok()?;
                sender.send(PrivateKey::from_der(der.as_ref()).ok()?).ok()
            });
        }
        Self(receiver)
    }

    pub async fn finish(mut self) -> Result<PrivateKey> {
        self.0
            .recv()
            .await
            .ok_or_else(|| Error::new(Kind::Io, "cannot generate an RSA key"))
    }
}
