//! Permissions that a run removes from a role, unless a record shows that credstrap wrote them.

use std::collections::BTreeSet;

use super::{Job, Prepared, save};
use crate::model::added::Addition;
use crate::model::error::{Error, Kind, Result};
use crate::model::join;
use crate::model::names::role;
use crate::model::policy::entry::Statement;
use crate::model::policy::{Grant, Policy};
use crate::model::spec::extra::{Extra, Extras};
use crate::resource::role::{Live, Role};

pub fn save_removed(job: &Job, Prepared { desired, live_roles, .. }: &Prepared) -> Result<()> {
    let (mut extras, mut notes, mut losses, mut unread) = (Extras::new(), String::new(), String::new(), Vec::new());
    for (wanted, live) in desired.own_roles().zip(live_roles) {
        if live.policy.unknown().is_some() && wanted.written.policy_digest.is_none() {
            unread.push(wanted.name());
        }
        if wanted.workload.is_some() {
            save_workloads_policy(job, wanted, live)?;
            continue;
        }
        let replaced: Vec<_> = not_known_as_ours(wanted, live).collect();
        let lost = lost_grants(wanted, &replaced);
        if lost.is_empty() {
            continue;
        }
        losses.extend(lost.iter().map(|grant| format!("\n  {}: {grant}", wanted.name())));
        if lost.iter().any(Grant::is_negated) {
            notes += &format!("# NotAction and NotResource do not fit this format. {} had:\n", wanted.name());
            notes.extend(replaced.iter().map(|policy| format!("# {policy}\n")));
        }
        let key = role::purpose(&wanted.description).to_string();
        let mut extra = kept_extras(wanted, live, desired.settings.extra_permissions.get(&key));
        extra.statement_entries.extend(lost.iter().filter_map(Statement::from_grant));
        extras.insert(key, extra);
    }
    if !unread.is_empty() {
        job.journal.warn(format!(
            "iam:GetRolePolicy is denied, so whatever was added by hand to these roles' own policies is replaced with no copy: {}",
            join(unread)
        ));
    }
    if !extras.is_empty() {
        let text = serde_saphyr::to_string(&extras).map_err(|cause| Error::new(Kind::Io, cause.to_string()))?;
        let path = save(&job.output, "recovered-permissions", "yaml", &(notes + &text))?;
        job.journal.warn(format!(
            "these permissions are removed, and may be hand edits:{losses}\nTo keep them, run again with --extra-permissions {path}"
        ));
    }
    Ok(())
}

/// The live policies that the run replaces, and that are not what a record says was last written.
fn not_known_as_ours<'a>(wanted: &'a Role, live: &'a Live) -> impl Iterator<Item = &'a Policy> {
    let own = live.policy.present().filter(|policy| wanted.written.policy_digest != Some(policy.digest()));
    let extra =
        live.extra_policy().filter(|policy| !wanted.leaves_extra_alone(live) && !wanted.wrote_extra(live, policy));
    own.into_iter().chain(extra)
}

fn lost_grants(wanted: &Role, replaced: &[&Policy]) -> BTreeSet<Grant> {
    if replaced.is_empty() {
        return BTreeSet::new();
    }
    let after: BTreeSet<_> = wanted.inline_policies().flat_map(|(_, policy)| policy.grants()).collect();
    replaced.iter().flat_map(|policy| policy.grants()).filter(|grant| !after.contains(grant)).collect()
}

/// A key in the recovered file replaces that key's extras, so it has to repeat them.
fn kept_extras(wanted: &Role, live: &Live, recorded: Option<&Extra>) -> Extra {
    let mut extra = recorded.cloned().unwrap_or_default();
    if wanted.leaves_extra_alone(live) {
        let grants = live.extra_policy().map(Policy::grants).unwrap_or_default();
        extra.statement_entries = grants.iter().filter_map(Statement::from_grant).collect();
    }
    extra
}

fn save_workloads_policy(job: &Job, wanted: &Role, live: &Live) -> Result<()> {
    let is_ours = |policy: &Policy| live.added().has(Addition::WorkloadPolicy, &policy.digest());
    if let Some(policy) = live.policy.present().filter(|it| !is_ours(it) && !lost_grants(wanted, &[it]).is_empty()) {
        let path = save(&job.output, "recovered-policy", "json", &format!("{:#}\n", policy.to_json()))?;
        job.journal.warn(format!(
            "the policy of {} was changed by hand, and is replaced; it is saved as {path}, for --policy-file",
            wanted.name()
        ));
    }
    Ok(())
}
