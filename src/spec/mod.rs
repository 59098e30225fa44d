//! What is asked of a stack, and what is remembered of it: options and state.

pub mod extra;
mod options;
mod state;
mod store;
mod unset;
mod value;

use std::collections::BTreeSet;
use std::ffi::OsString;

pub use options::{Inputs, Key, Settings, group};
pub use state::{RoleRecord, Rotation, State};
pub use store::Store;
pub use unset::Unset;
pub use value::Shape;

use crate::base::error::{Error, Result};
use crate::base::names::IamPath;

/// The options on a command line, as they were typed.
#[derive(Clone, Default)]
pub struct Arguments {
    pub values: Vec<(Key, OsString)>,
    pub unsets: Vec<Unset>,
}

#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub inputs: Inputs,
    /// Only those that were given.
    pub settings: Settings,
    pub unsets: Vec<Unset>,
    /// Switches that were given as `false`, which is no way to remove a recorded one.
    pub switched_off: BTreeSet<Key>,
}

impl Spec {
    /// Reads the files that settings name too, and fails with all their problems.
    pub fn read(arguments: &Arguments) -> Result<Self> {
        let mut spec = Self { unsets: arguments.unsets.clone(), ..Self::default() };
        let problems: Vec<_> =
            arguments.values.iter().filter_map(|(key, text)| spec.value(*key).read(text).err()).collect();
        Error::all(problems)?;
        spec.switched_off = arguments.values.iter().map(|(key, _)| *key).filter(|key| !spec.has(*key)).collect();
        spec.check().map(|()| spec)
    }

    fn check(&self) -> Result<()> {
        let tags = || self.settings.tags.keys();
        if let Some(key) = tags().find(|key| tags().any(|other| other != *key && other.eq_ignore_ascii_case(key))) {
            return Err(Error::usage(format!("--tag {key} is given in two spellings, and IAM ignores their case")));
        }
        // Clearing a list and giving a new one is fine.
        let singles = self.unsets.iter().filter(|unset| unset.item.is_some() || !unset.key.shape().is_list());
        if singles.clone().any(|unset| self.settings.clone().without(std::slice::from_ref(unset)) != self.settings) {
            return Err(Error::usage("--unset removes a setting that another flag of this command sets"));
        }
        Ok(())
    }

    pub fn has(&self, key: Key) -> bool {
        !self.clone().value(key).texts().is_empty()
    }

    /// Whether the setting, or an item of it, is to be removed.
    pub fn unsets(&self, key: Key) -> bool {
        self.unsets.iter().any(|unset| unset.key == key)
    }

    /// The settings in force once this has been applied.
    pub fn applied_to(&self, recorded: &Settings) -> Settings {
        let mut settings = recorded.clone().without(&self.unsets);
        if self.unsets(Key::IamPath) {
            // Recorded, or the next run would learn the old path again from the roles that keep it.
            settings.iam_path = Some(IamPath::default());
        }
        settings.with(&self.settings)
    }
}

impl Settings {
    fn without(self, unsets: &[Unset]) -> Self {
        let mut spec = Spec { settings: self, ..Spec::default() };
        for unset in unsets {
            spec.value(unset.key).clear(unset.item.as_deref());
            if unset.key == Key::EscrowKey {
                spec.settings.kms_key_id = None;
            }
        }
        spec.settings
    }

    /// One setting's values, as its flag takes them.
    pub fn texts(&self, key: Key) -> Vec<String> {
        Spec { settings: self.clone(), ..Spec::default() }.value(key).texts()
    }

    /// Spelt as flags.
    pub fn as_flags(&self) -> Vec<String> {
        let spell = |key: &Key, text: String| match key.shape() {
            Shape::Switch => format!("--{}", key.flag()),
            Shape::Files => format!("--{} for {text}", key.flag()),
            _ => format!("--{} {text}", key.flag()),
        };
        Key::SETTINGS.iter().flat_map(|key| self.texts(*key).into_iter().map(move |text| spell(key, text))).collect()
    }

    /// Whether someone else provides the role for this Secret.
    pub fn supplies(&self, secret: &crate::base::names::SecretRef) -> bool {
        self.existing_roles || self.role_arns.contains_key(secret)
    }
}
