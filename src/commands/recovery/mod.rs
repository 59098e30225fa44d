//! Saves what a run is about to overwrite or give up, before its first write.

mod manifests;
mod permissions;

use std::path::Path;

use super::Job;
use super::converge::Prepared;
use crate::model::error::Result;
use crate::model::{shell_word, short_digest};
use crate::resource::Phase;
use crate::system::files;

pub async fn save_what_would_be_lost(job: &Job, prepared: &Prepared) -> Result<()> {
    let (desired, inventory) = (&prepared.desired, &prepared.view.inventory);
    let located = inventory.located();
    if let Some(body) = desired.location.as_ref().and_then(|location| located.damaged_keys(&location.host)) {
        let path = save(&job.output, "recovered-keys", "txt", &String::from_utf8_lossy(body))?;
        job.journal.warn(format!("keys.json is no key set, and is replaced; its content is saved as {path}"));
    }
    let escrowed = inventory.escrow.present().and_then(|secret| secret.key.as_ref());
    let on_disk = job.key.private().or(desired.key.private().filter(|_| desired.has_key_pair()));
    if let Some(key) = escrowed.filter(|key| on_disk.is_none_or(|local| local.public != key.public))
        && prepared.plan.has_writes(&[Phase::EscrowEnd])
    {
        let path = save(&job.output, "recovered-signing-key", "private", &key.to_pem())?;
        job.journal.warn(format!(
            "the escrowed key {} is not the output directory's, and is saved as {path}",
            key.public.kid()
        ));
    }
    permissions::save_removed(job, prepared)?;
    manifests::save_other_stacks(job, prepared).await
}

/// Named by content, so that no later run overwrites it.
fn save(output: &Path, stem: &str, extension: &str, content: &str) -> Result<String> {
    let path = output.join(format!("{stem}-{}.{extension}", short_digest(content)));
    files::write(&path, content).map(|()| shell_word(path))
}
