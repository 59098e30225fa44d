//! Saves what a run is about to overwrite: hand edits of role policies, and a keys.json that is no key set.

use std::path::Path;

use super::Job;
use super::converge::Prepared;
use crate::base::error::{Error, Kind, Result};
use crate::base::policy::entry::Statement;
use crate::base::policy::{Grant, Policy};
use crate::base::{files, shell_word, short_digest};
use crate::resource::role::{Live, Role};
use crate::spec::extra::{Extra, Extras};

pub fn save_what_would_be_lost(job: &Job, prepared: &Prepared) -> Result<()> {
    let (desired, located) = (&prepared.desired, &prepared.view.observed.located);
    if let Some(body) = desired.home.as_ref().and_then(|home| located.damaged_keys(&home.host)) {
        let path = save(&job.output, "recovered-keys", "txt", &String::from_utf8_lossy(body))?;
        job.journal.warn(format!("keys.json is no key set, and is replaced; its content is saved as {path}"));
    }
    let (mut extras, mut notes, mut losses) = (Extras::new(), String::new(), String::new());
    for (wanted, live) in desired.own_roles().zip(&prepared.live_roles) {
        let Some(edited) = hand_edit(wanted, live) else { continue };
        let lost: Vec<_> =
            edited.grants().difference(&wanted.policy.clone().unwrap_or_default().grants()).cloned().collect();
        if lost.is_empty() {
            continue;
        }
        losses.extend(lost.iter().map(|grant| format!("\n  {}: {grant}", wanted.name())));
        if lost.iter().any(Grant::is_negated) {
            notes += &format!(
                "# NotAction and NotResource do not fit this format. The policy of {} was:\n# {edited}\n",
                wanted.name()
            );
        }
        let key = crate::base::names::role::purpose(&wanted.description).to_string();
        let mut extra = present_extras(wanted, live, desired.settings.extra_permissions.get(&key));
        extra.statement_entries.extend(lost.iter().filter_map(Statement::from_grant));
        extras.insert(key, extra);
    }
    if !extras.is_empty() {
        let text = serde_saphyr::to_string(&extras).map_err(|cause| Error::new(Kind::Io, cause.to_string()))?;
        let path = save(&job.output, "recovered-permissions", "yaml", &(notes + &text))?;
        job.journal.warn(format!("these hand edits of role policies are overwritten:{losses}\nTo keep them, run again with --extra-permissions {path}"));
    }
    Ok(())
}

/// The live policy, if it is not what state says was last written.
fn hand_edit<'a>(wanted: &Role, live: &'a Live) -> Option<&'a Policy> {
    live.policy
        .present()
        .filter(|policy| wanted.written.policy_digest.as_ref().is_some_and(|digest| *digest != policy.digest()))
}

/// A key in the recovered file replaces that key's extras, so it has to repeat them.
fn present_extras(wanted: &Role, live: &Live, recorded: Option<&Extra>) -> Extra {
    let mut extra = recorded.cloned().unwrap_or_default();
    if wanted.extra.value().is_none() {
        let grants = live.extra_policy().map(Policy::grants).unwrap_or_default();
        extra.statement_entries = grants.iter().filter_map(Statement::from_grant).collect();
    }
    extra
}

/// Named by content, so that no later run overwrites it.
fn save(output: &Path, stem: &str, extension: &str, content: &str) -> Result<String> {
    let path = output.join(format!("{stem}-{}.{extension}", short_digest(content)));
    files::write(&path, content).map(|()| shell_word(path))
}
