//! What is asked of a stack, and what is remembered of it: options and state.

pub mod extra;
pub mod file;
mod options;
mod state;
mod store;
mod unset;
mod value;
mod workload;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::base::error::{Error, Result, keep};
use crate::base::names::{IamPath, Platform};
use crate::base::tags::{self, Tags};

pub use options::{Inputs, Key, Settings, group};
pub use state::{RoleRecord, Rotation, State};
pub use store::Store;
pub use unset::Unset;
pub use value::Shape;
pub use workload::{Workload, Workloads};

/// The options on a command line, as they were typed.
#[derive(Clone, Default)]
pub struct Arguments {
    /// Stack files, and directories of them.
    pub files: Vec<PathBuf>,
    pub values: Vec<(Key, OsString)>,
    pub unsets: Vec<Unset>,
}

impl Arguments {
    /// Whether the result is one for each stack, even if that is only one.
    pub fn name_many(&self) -> bool {
        self.files.len() > 1 || self.files.iter().any(|path| path.is_dir())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Spec {
    /// A stack file is complete: what credstrap added, and the file lacks, is removed.
    pub file: Option<PathBuf>,
    pub inputs: Inputs,
    /// Only those that were given.
    pub settings: Settings,
    pub workloads: Workloads,
    pub unsets: Vec<Unset>,
    /// Switches that were given as `false`, which is no way to remove a recorded one.
    pub switched_off: BTreeSet<Key>,
}

impl Spec {
    /// For a command on one stack.
    pub fn read(arguments: &Arguments) -> Result<Self> {
        if arguments.name_many() {
            return Err(Error::usage("this command takes one stack file")
                .hint("only create-all, plan and verify take several, or a directory"));
        }
        Self::read_all(arguments).map(|mut all| all.remove(0))
    }

    /// Reads the files that settings name too, and fails with all their problems.
    pub fn read_all(arguments: &Arguments) -> Result<Vec<Self>> {
        let flags = Self::default().with(arguments)?;
        if arguments.files.is_empty() {
            return Ok(vec![flags]);
        }
        let mut problems = Vec::new();
        let paths: Vec<_> = arguments.files.iter().flat_map(|path| keep(&mut problems, file::expand(path))).collect();
        let read = |path: &PathBuf| {
            let in_file = |error: Error| Error::input(format!("{}: {error}", path.display()));
            file::read(path)?.with(arguments).map_err(in_file)
        };
        let specs = paths.iter().map(|path| keep(&mut problems, read(path))).collect();
        Error::all(problems).map(|()| specs)
    }

    /// A flag beats the file: in a mapping key by key, and otherwise whole.
    fn with(mut self, Arguments { values, unsets, .. }: &Arguments) -> Result<Self> {
        self.settings = self.settings.without(unsets);
        self.unsets.clone_from(unsets);
        for (key, text) in values {
            match key.shape() {
                Shape::Pairs => self.value(*key).clear(text.to_string_lossy().split('=').next()),
                Shape::Paths => self.value(*key).clear(None),
                _ => {}
            }
        }
        let in_file = std::mem::take(&mut self.switched_off);
        Error::all(values.iter().filter_map(|(key, text)| self.take(*key, text.clone()).err()).collect::<Vec<_>>())?;
        // In a file, `false` removes a setting. On the command line it only keeps the file from setting it.
        let is_removed = |key: &Key| Key::SETTINGS.contains(key) && !values.iter().any(|(given, _)| given == key);
        self.unsets.extend(in_file.into_iter().filter(is_removed).map(|key| Unset { key, item: None }));
        self.check().map(|()| self)
    }

    /// Takes one occurrence of an option.
    fn take(&mut self, key: Key, text: OsString) -> Result<()> {
        self.value(key).read(&text)?;
        if self.value(key).texts().is_empty() {
            self.switched_off.insert(key);
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        let tags = || self.settings.tags.keys();
        if let Some(key) = tags().find(|key| tags().any(|other| other != *key && other.eq_ignore_ascii_case(key))) {
            return Err(Error::usage(format!("--tag {key} is given in two spellings, and IAM ignores their case")));
        }
        if self.inputs.keys_from_cluster && self.inputs.public_key_file.is_some() {
            return Err(Error::usage("--keys-from-cluster cannot be used with --public-key-file"));
        }
        // Clearing a list and giving a new one is fine.
        let singles = self.unsets.iter().filter(|unset| unset.item.is_some() || !unset.key.shape().is_list());
        if singles.clone().any(|unset| self.settings.clone().without(std::slice::from_ref(unset)) != self.settings) {
            return Err(Error::usage("--unset removes a setting that another flag of this command sets"));
        }
        Ok(())
    }

    /// For a command that changes only the settings of these groups, and takes nothing away by leaving it out.
    pub fn only(mut self, groups: u8) -> Self {
        Key::SETTINGS.iter().filter(|key| !key.is_in(groups)).for_each(|key| self.value(*key).clear(None));
        if self.file.take().is_some() {
            self.unsets.retain(|unset| unset.key.is_in(groups));
        }
        self.switched_off.retain(|key| key.is_in(groups));
        self
    }

    /// An OpenShift cluster cannot do without requests. An add-on may be workloads alone.
    pub fn needs_requests(&self, platform: Platform) -> bool {
        platform == Platform::OpenShift && (self.inputs.provider.is_none() || self.workloads.is_empty())
    }

    pub fn has(&self, key: Key) -> bool {
        !self.clone().value(key).texts().is_empty()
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
        let left_out =
            Key::SETTINGS.iter().filter(|key| self.leaves_out(**key)).map(|key| Unset { key: *key, item: None });
        let mut settings = recorded.clone().without(&left_out.chain(self.unsets.clone()).collect::<Vec<_>>());
        if self.unsets_by_name(Key::IamPath) {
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
        Spec { settings: self.clone(), ..Spec::default() }.value(key).texts()
    }

    /// With what the marks among these tags say on top.
    pub fn with_marks(self, marks: &[(Key, &str)], tags: &Tags) -> Self {
        let mut spec = Spec { settings: self, ..Spec::default() };
        for (key, text) in marks.iter().filter_map(|(key, mark)| Some((key, tags::value(tags, mark)?))) {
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
        Key::SETTINGS.iter().flat_map(|key| self.texts(*key).into_iter().map(move |text| spell(key, text))).collect()
    }

    pub fn platform(&self) -> Platform {
        self.platform.unwrap_or_default()
    }

    /// Whether someone else provides the role for this Secret.
    pub fn supplies(&self, secret: &crate::base::names::SecretRef) -> bool {
        self.existing_roles || self.role_arns.contains_key(secret)
    }
}
