//! What is asked of a stack, and what is remembered of it: options and state.

mod access;
pub mod extra;
mod options;
mod state;
mod unset;
mod value;
mod workload;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::model::error::{Error, Result};
use crate::model::names::{IamPath, Platform};
use crate::model::release::InstallConfig;
use crate::model::tags::{self, Tags};

pub use access::Access;
pub use options::{Inputs, Key, Settings, group};
pub use state::{FORMAT_VERSION, RoleRecord, Rotation, State};
pub use unset::Unset;
pub use value::Shape;
pub use workload::{Workload, Workloads};

#[derive(Clone, Debug, Default)]
pub struct Spec {
    /// A stack file is complete: what credstrap added, and the file lacks, is removed.
    pub file: Option<PathBuf>,
    pub inputs: Inputs,
    /// Only those that were given.
    pub settings: Settings,
    pub workloads: Workloads,
    /// What `--install-config` or `--install-dir` says.
    pub install: Option<Box<InstallConfig>>,
    pub unsets: Vec<Unset>,
    /// Switches that were given as `false`, which is no way to remove a recorded one.
    pub switched_off: BTreeSet<Key>,
}

impl Spec {
    /// For a command that changes only the settings of these groups, and takes nothing away by
    /// leaving it out.
    pub fn only(mut self, groups: u8) -> Self {
        Key::SETTINGS
            .iter()
            .filter(|key| !key.is_in(groups))
            .for_each(|key| self.value(*key).clear(None));
        if self.file.take().is_some() {
            self.unsets.retain(|unset| unset.key.is_in(groups));
        }
        self.switched_off.retain(|key| key.is_in(groups));
        self
    }

    /// An OpenShift cluster cannot do without requests. An add-on may be workloads alone.
    pub fn needs_requests(&self, platform: Platform) -> bool {
        platform == Platform::OpenShift
            && (self.inputs.provider.is_none() || self.workloads.is_empty())
    }

    /// Whether anything names a source of requests.
    pub fn has_requests(&self) -> bool {
        let inputs = &self.inputs;
        !inputs.requests.is_empty()
            || inputs.release_image.is_some()
            || inputs.install_dir.is_some()
    }

    /// Takes the name, the region and the tags that are not given. Another region is refused.
    pub fn take_install_config(&mut self, config: InstallConfig) -> Result<()> {
        let region = self
            .inputs
            .region
            .get_or_insert_with(|| config.region.clone());
        if *region != config.region {
            let problem = format!(
                "the region {region} is given, but the install-config has {}",
                config.region
            );
            return Err(
                Error::input(problem).hint("leave the region out, or correct the install-config")
            );
        }
        if self.inputs.name.is_none() {
            let unfit = |reason| {
                let problem = format!(
                    "the install-config's metadata.name `{}` cannot name a stack: {reason}",
                    config.name
                );
                Error::input(problem).hint("pass --name")
            };
            self.inputs.name = Some(config.name.parse().map_err(unfit)?);
        }
        for (key, value) in &config.tags {
            let is_given = self
                .settings
                .tags
                .keys()
                .any(|given| given.eq_ignore_ascii_case(key));
            let is_unset = self
                .unsets
                .iter()
                .any(|it| it.key == Key::Tag && it.item.as_ref() == Some(key));
            if !is_given && !is_unset {
                self.settings.tags.insert(key.clone(), value.clone());
            }
        }
        self.install = Some(config.into());
        Ok(())
    }

    /// Takes a live stack's settings and workloads wherever these options say nothing. A stack file
    /// then removes nothing by leaving it out.
    pub fn take_from_live(&mut self, live: Self) {
        let mut recorded = live.settings.without(&self.unsets);
        if !self.settings.extra_permissions.is_empty() {
            recorded.clear(Key::ExtraPermissions);
        }
        self.settings = recorded.with(&self.settings);
        self.workloads = live
            .workloads
            .into_iter()
            .chain(std::mem::take(&mut self.workloads))
            .collect();
        self.file = None;
    }

    pub fn has(&self, key: Key) -> bool {
        !self.clone().value(key).texts().is_empty()
    }

    pub fn output(&self) -> &Path {
        self.inputs.output_dir.as_deref().unwrap_or(Path::new("."))
    }

    /// Whether the setting, or an item of it, is to be removed.
    pub fn unsets(&self, key: Key) -> bool {
        self.unsets_by_name(key) || self.leaves_out(key)
    }

    pub fn unsets_by_name(&self, key: Key) -> bool {
        self.unsets.iter().any(|unset| unset.key == key)
    }

    /// Whether a stack file removes the setting, or the items that it lacks, by leaving them out.
    fn leaves_out(&self, key: Key) -> bool {
        self.file.is_some()
            && match key {
                // The secret may hold the only copy of the key.
                Key::Escrow => false,
                Key::KmsKeyId => self.settings.escrow_key && !self.has(key),
                _ => key.shape().is_list() || !self.has(key),
            }
    }

    /// The settings in force once this has been applied.
    pub fn applied_to(&self, recorded: &Settings) -> Settings {
        let left_out = Key::SETTINGS
            .iter()
            .filter(|key| self.leaves_out(**key))
            .map(|key| Unset {
                key: *key,
                item: None,
            });
        let mut settings = recorded
            .clone()
            .without(&left_out.chain(self.unsets.clone()).collect::<Vec<_>>());
        if self.unsets_by_name(Key::IamPath) {
            // Recorded, or the next run would learn the old path again from the roles that keep it.
            settings.iam_path = Some(IamPath::default());
        }
        settings.with(&self.settings)
    }
}

impl Settings {
    pub fn without(self, unsets: &[Unset]) -> Self {
        let mut spec = Spec {
            settings: self,
            ..Spec::default()
        };
        for unset in unsets {
            spec.value(unset.key).clear(unset.item.as_deref());
            if unset.key == Key::Escrow {
                spec.settings.kms_key_id = None;
            }
        }
        spec.settings
    }

    pub fn clear(&mut self, key: Key) {
        *self = std::mem::take(self).without(&[Unset { key, item: None }]);
    }

    /// One setting's values, as its flag takes them.
    pub fn texts(&self, key: Key) -> Vec<String> {
        Spec {
            settings: self.clone(),
            ..Spec::default()
        }
        .value(key)
        .texts()
    }

    /// With what the marks among these tags say on top.
    pub fn with_marks(self, marks: &[(Key, &str)], tags: &Tags) -> Self {
        let mut spec = Spec {
            settings: self,
            ..Spec::default()
        };
        for (key, text) in marks
            .iter()
            .filter_map(|(key, mark)| Some((key, tags::value(tags, mark)?)))
        {
            // A mark that someone has spoilt says nothing.
            drop(spec.value(*key).read(text.as_ref()));
        }
        spec.settings
    }

    /// Spelt as flags.
    pub fn as_flags(&self) -> Vec<String> {
        let spell = |key: &Key, text: String| match key.shape() {
            Shape::Switch => format!("--{}", key.flag()),
            Shape::Files => format!("--{} for {text}", key.flag()),
            _ => format!("--{} {text}", key.flag()),
        };
        Key::SETTINGS
            .iter()
            .flat_map(|key| {
                self.texts(*key)
                    .into_iter()
                    .map(move |text| spell(key, text))
            })
            .collect()
    }

    pub fn platform(&self) -> Platform {
        self.platform.unwrap_or_default()
    }

    /// Whether someone else provides the role for this Secret.
    pub fn supplies(&self, secret: &crate::model::names::SecretRef) -> bool {
        self.existing_roles || self.role_arns.contains_key(secret)
    }
}

impl Spec {
    /// Refuses a run in another account than the one that `--account` names.
    pub fn check_account(&self, account: &str) -> Result<()> {
        let Some(named) = self
            .inputs
            .account
            .as_ref()
            .filter(|named| ***named != *account)
        else {
            return Ok(());
        };
        let problem =
            format!("the stack is meant for the account {named}, but this run is in {account}");
        Err(Error::refused(problem).hint("use that account's credentials or profile"))
    }
}
