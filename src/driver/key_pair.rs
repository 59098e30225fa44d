//! Makes the key files that an output directory lacks, without AWS.

use std::path::Path;

use crate::system::Journal;
use crate::system::key_files::{self, Generator};
use credstrap_core::model::change::{Change, Place};
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::keys::PublicKey;
use credstrap_core::model::keys::local::{self, SigningKey};
use credstrap_core::model::names::Platform;
use credstrap_core::planner::Phase;
use credstrap_core::planner::resource::{KeyFiles, file};

pub async fn run(output: &Path, journal: &Journal) -> Result<()> {
    journal.expect_changes();
    let key = key_files::load(output, None)?;
    if let SigningKey::PublicOnly(_) = key {
        return Err(Error::refused(format!(
            "{} has no private key beside it",
            output.join(local::PUBLIC_FILE).display()
        ))
        .hint("put the private key back; or, for a new pair, move the public key away"));
    }
    let public = complete_key_files(output, &key, Platform::OpenShift, journal).await?;
    journal.note(format!(
        "The signing key {} is in {}",
        public[0].kid(),
        output.join(local::PRIVATE_FILE).display()
    ));
    Ok(())
}

/// For the commands that do not talk to AWS.
pub(super) async fn complete_key_files(
    output: &Path,
    key: &SigningKey,
    platform: Platform,
    journal: &Journal,
) -> Result<Vec<PublicKey>> {
    let key = match key {
        SigningKey::PublicOnly(public) => return Ok(public.clone()),
        SigningKey::Pair(private) => private.clone(),
        SigningKey::NotMade | SigningKey::Elsewhere => {
            journal
                .stage("Signing key", Generator::start().finish())
                .await?
        }
    };
    let files = KeyFiles {
        output: output.into(),
        key: Some(key.clone()),
        platform,
        phase: Phase::Key,
    };
    let diff = files.diff_for(&key_files::missing_files(output, platform));
    key_files::save(output, &key, platform)?;
    journal.did(Change {
        details: diff.details().cloned().collect(),
        ..Change::new(diff.action(), file::KEY_LABEL).at(Place::File)
    });
    Ok(vec![key.public])
}
