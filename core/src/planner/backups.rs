//! What a run is about to overwrite or give up, as files to save before its first write.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::resource::Role;
use super::{Desired, Phase, Plan, Wanted};
use crate::model::added::Addition;
use crate::model::error::{Error, Kind, Result};
use crate::model::host::Located;
use crate::model::inventory::{Inventory, Secret};
use crate::model::names::role;
use crate::model::policy::entry::Statement;
use crate::model::policy::{Grant, Policy};
use crate::model::spec::extra::{Extra, Extras};
use crate::model::{Fact, Message, join, shell_word, short_digest};
use crate::planner::resource::role::{RoleFacts, SECOND_POLICY};

#[derive(Default)]
pub struct Backups {
    pub files: Vec<(PathBuf, String)>,
    pub warnings: Vec<Message>,
    output: PathBuf,
}

impl Backups {
    pub fn of(
        wanted: &Wanted,
        desired: &Desired,
        inventory: &Inventory,
        plan: &Plan,
    ) -> Result<Self> {
        let mut backups = Self {
            output: wanted.output.clone(),
            ..Self::default()
        };
        backups.damaged_keys(desired, &inventory.located());
        if plan.has_writes(&[Phase::EscrowEnd]) {
            backups.escrowed_key(wanted, desired, inventory.escrow.known()?);
        }
        for (desired, inventory) in desired.in_each_account().zip(inventory.in_each_account()) {
            backups.unseen_policies(desired, inventory);
            for role in desired.own_roles().filter(|role| role.workload.is_some()) {
                backups.workloads_policy(role, &RoleFacts::of(inventory, role.name())?);
            }
        }
        backups.removed_permissions(desired, inventory)?;
        Ok(backups)
    }

    /// Named by content, so that no later run overwrites it. Returns the path, as a shell takes it.
    fn add(&mut self, stem: &str, extension: &str, content: String) -> String {
        let path = self
            .output
            .join(format!("{stem}-{}.{extension}", short_digest(&content)));
        self.files.push((path.clone(), content));
        shell_word(path)
    }

    fn warn(&mut self, warning: impl Into<Message>) {
        self.warnings.push(warning.into());
    }

    fn damaged_keys(&mut self, desired: &Desired, located: &Located<'_>) {
        if let Some(body) = desired
            .location
            .as_ref()
            .and_then(|location| located.damaged_keys(&location.host))
        {
            let path = self.add(
                "recovered-keys",
                "txt",
                String::from_utf8_lossy(body).into(),
            );
            self.warn(format!(
                "keys.json is no key set, and is replaced; its content is saved as {path}"
            ));
        }
    }

    fn escrowed_key(&mut self, wanted: &Wanted, desired: &Desired, secret: Option<&Secret>) {
        let escrowed = secret.and_then(|secret| secret.key.as_ref());
        let on_disk = wanted
            .key
            .private()
            .or(desired.key.private().filter(|_| desired.has_key_pair()));
        if let Some(key) =
            escrowed.filter(|key| on_disk.is_none_or(|local| local.public != key.public))
        {
            let kid = key.public.kid();
            let path = self.add("recovered-signing-key", "private", key.to_pem());
            self.warn(format!(
                "the escrowed key {kid} is not the output directory's, and is saved as {path}"
            ));
        }
    }

    fn unseen_policies(&mut self, desired: &Desired, inventory: &Inventory) {
        let is_unseen = |role: &&Role| {
            RoleFacts::of(inventory, role.name()).is_ok_and(|live| role.writes_beside(&live))
        };
        let names = join(desired.own_roles().filter(is_unseen).map(Role::name));
        if !names.is_empty() {
            self.warn(format!(
                "iam:GetRolePolicy is denied, so these roles' own policies, which may hold hand \
                 edits, stay as they are. \
                 The requested permissions go into a second policy, {SECOND_POLICY}: {names}"
            ));
        }
    }

    fn workloads_policy(&mut self, role: &Role, live: &RoleFacts<'_>) {
        let (Fact::Present(policy), Some(_)) = (live.policy, &role.policy) else {
            return;
        };
        if !live.added().has(Addition::WorkloadPolicy, &policy.digest())
            && !lost_grants(role, &[policy]).is_empty()
        {
            let name = role.name();
            let path = self.add(
                "recovered-policy",
                "json",
                format!("{:#}\n", policy.to_json()),
            );
            self.warn(format!(
                "the policy of {name} was changed by hand, and is replaced; \
                 it is saved as {path}, for --policy-file"
            ));
        }
    }

    /// Those that leave a request's role, unless a record shows that credstrap wrote them.
    fn removed_permissions(&mut self, desired: &Desired, inventory: &Inventory) -> Result<()> {
        let mut extras = Extras::new();
        let mut notes = String::new();
        let mut losses = Vec::new();
        for role in desired.own_roles().filter(|role| role.workload.is_none()) {
            let live = RoleFacts::of(inventory, role.name())?;
            let replaced: Vec<_> = not_known_as_ours(role, &live).collect();
            let lost = lost_grants(role, &replaced);
            if lost.is_empty() {
                continue;
            }
            losses.extend(lost.iter().map(|grant| format!("{}: {grant}", role.name())));
            if lost.iter().any(Grant::is_negated) {
                notes += &format!(
                    "# NotAction and NotResource do not fit this format. {} had:\n",
                    role.name()
                );
                notes.extend(replaced.iter().map(|policy| format!("# {policy}\n")));
            }
            let key = role::purpose(&role.description).to_string();
            let mut extra = kept_extras(role, &live, desired.settings.extra_permissions.get(&key));
            extra
                .statement_entries
                .extend(lost.iter().filter_map(Statement::from_grant));
            extras.insert(key, extra);
        }
        if !extras.is_empty() {
            let text = serde_saphyr::to_string(&extras)
                .map_err(|cause| Error::new(Kind::Io, cause.to_string()))?;
            let path = self.add("recovered-permissions", "yaml", notes + &text);
            let warning =
                Message::new("these permissions are removed, and may be hand edits:").items(losses);
            self.warn(warning.line(format!(
                "To keep them, run again with --extra-permissions {path}"
            )));
        }
        Ok(())
    }
}

/// The live policies that the run replaces, and that are not what a record says was last written.
fn not_known_as_ours<'a>(role: &'a Role, live: &RoleFacts<'a>) -> impl Iterator<Item = &'a Policy> {
    // One that cannot be read is replaced only if a record shows that credstrap wrote it.
    let own = match live.policy {
        Fact::Present(policy)
            if role.policy.is_some() && role.written.policy_digest != Some(policy.digest()) =>
        {
            Some(policy)
        }
        _ => None,
    };
    let extra = live
        .extra_policy()
        .filter(|policy| !role.leaves_extra_alone(live) && !role.wrote_extra(live, policy));
    let second = live.second_policy().filter(|policy| {
        role.policy.is_some() && !live.added().has(Addition::SecondPolicy, &policy.digest())
    });
    own.into_iter().chain(second).chain(extra)
}

fn lost_grants(role: &Role, replaced: &[&Policy]) -> BTreeSet<Grant> {
    if replaced.is_empty() {
        return BTreeSet::new();
    }
    let after: BTreeSet<_> = role
        .inline_policies()
        .flat_map(|(_, policy)| policy.grants())
        .collect();
    replaced
        .iter()
        .flat_map(|policy| policy.grants())
        .filter(|grant| !after.contains(grant))
        .collect()
}

/// A key in the recovered file replaces that key's extras, so it has to repeat them.
fn kept_extras(role: &Role, live: &RoleFacts<'_>, recorded: Option<&Extra>) -> Extra {
    let mut extra = recorded.cloned().unwrap_or_default();
    if role.leaves_extra_alone(live) {
        let grants = live.extra_policy().map(Policy::grants).unwrap_or_default();
        extra.statement_entries = grants.iter().filter_map(Statement::from_grant).collect();
    }
    extra
}
