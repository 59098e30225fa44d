//! Where settings come from: the command line, stack files, the files that those name, and state.

pub mod accept_file;
mod extra_file;
pub mod file;
pub mod installer;
mod policy_file;
pub mod schema;
mod store;
pub mod workload;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::system::files;
use credstrap_core::model::error::{Error, Result, keep};
use credstrap_core::model::spec::{Access, Key, Shape, Spec, Unset};
use credstrap_core::model::tags::{USER_TAG_LIMIT, too_many_tags};
use credstrap_core::model::{join, shell_word};

pub use store::Store;

/// For one option in a stack file, and for all flags together. Each request can have a
/// `--role-arn`.
const VALUE_LIMIT: usize = 1100;

/// The options on a command line, as they were typed.
#[derive(Clone, Default)]
pub struct Arguments {
    /// Stack files, and directories of them.
    pub files: Vec<PathBuf>,
    pub values: Vec<(Key, OsString)>,
    pub unsets: Vec<Unset>,
    /// The command has the flags for the installer's files, and so always reads those.
    pub reads_install: bool,
}
impl Arguments {
    /// Each occurrence of a flag that most commands take once.
    pub fn all_of(&self, key: Key) -> impl Iterator<Item = String> {
        let given = self.values.iter().filter(move |(flag, _)| *flag == key);
        given.map(|(_, text)| text.to_string_lossy().into())
    }

    /// For a command on several accounts: one for each that the flags name.
    pub fn accesses(&self) -> Result<Vec<Access>> {
        let profiles: Vec<_> = self.all_of(Key::Profile).collect();
        let roles: Vec<_> = self
            .all_of(Key::AssumeRole)
            .filter_map(|text| text.parse().ok())
            .collect();
        let external_id = self
            .all_of(Key::ExternalId)
            .last()
            .and_then(|text| text.parse().ok());
        Access::for_each_account(&profiles, &roles, external_id.as_ref())
    }

    /// Fails if a subdirectory holds a stack file that is not among those that were `read`.
    pub fn check_all_are_read(&self, read: &[Spec]) -> Result<()> {
        let read: Vec<_> = read
            .iter()
            .filter_map(|spec| spec.file.as_deref())
            .map(files::resolved)
            .collect();
        let below = self.files.iter().flat_map(|path| file::below(path));
        let unread = join(
            below
                .filter(|path| !read.contains(&files::resolved(path)))
                .map(shell_word),
        );
        if unread.is_empty() {
            return Ok(());
        }
        Err(Error::input(format!(
            "subdirectories are not read, and they hold these stack files: {unread}"
        ))
        .hint("name their directories with -f too, or name only the files that you mean"))
    }

    /// Whether the result is one for each stack, even if that is only one.
    pub fn name_many(&self) -> bool {
        self.files.len() > 1 || self.files.iter().any(|path| path.is_dir())
    }
}

/// For a command on one stack.
pub fn read(arguments: &Arguments) -> Result<Spec> {
    if arguments.name_many() {
        return Err(Error::usage("this command takes one stack file").hint(
            "only create-all, plan, verify, apply secrets, \
             set-upgradeable-to, audit and permissions take several",
        ));
    }
    read_all(arguments).map(|mut all| all.remove(0))
}

/// For a command on whole accounts: the same options with each way in that the flags name.
pub fn read_for_each_account(arguments: &Arguments) -> Result<Vec<Spec>> {
    let spec = read(arguments)?;
    let accesses = arguments.accesses()?;
    if accesses.is_empty() {
        return Ok(vec![spec]);
    }
    Ok(accesses
        .into_iter()
        .map(|access| spec.clone().with_access(access))
        .collect())
}

/// Reads the files that settings name too, and fails with all their problems.
pub fn read_all(arguments: &Arguments) -> Result<Vec<Spec>> {
    let flags = with_flags(Spec::default(), arguments)?;
    if arguments.files.is_empty() {
        return Ok(vec![with_install_config(flags, arguments)?]);
    }
    let mut problems = Vec::new();
    let paths: Vec<_> = arguments
        .files
        .iter()
        .flat_map(|path| keep(&mut problems, file::expand(path)))
        .collect();
    let read = |path: &PathBuf| {
        let in_file = |error: Error| Error::input(format!("{}: {error}", path.display()));
        let spec = with_flags(file::read(path)?, arguments).map_err(in_file)?;
        with_install_config(spec, arguments)
            .map_err(|error| error.reworded(|why| format!("{}: {why}", path.display())))
    };
    let specs = paths
        .iter()
        .map(|path| keep(&mut problems, read(path)))
        .collect();
    Error::all(problems).map(|()| specs)
}

/// A flag beats the file: in a mapping key by key, and otherwise whole.
fn with_flags(mut spec: Spec, Arguments { values, unsets, .. }: &Arguments) -> Result<Spec> {
    if values.len() > VALUE_LIMIT {
        return Err(Error::usage(format!(
            "more than the limit of {VALUE_LIMIT} flags"
        )));
    }
    spec.settings = spec.settings.without(unsets);
    spec.unsets.clone_from(unsets);
    for (key, text) in values {
        match key.shape() {
            Shape::Pairs => spec
                .value(*key)
                .clear(text.to_string_lossy().split('=').next()),
            Shape::Texts | Shape::Paths => spec.value(*key).clear(None),
            _ => {}
        }
    }
    let in_file = std::mem::take(&mut spec.switched_off);
    Error::all(
        values
            .iter()
            .filter_map(|(key, text)| take_option(&mut spec, *key, text.clone()).err())
            .collect::<Vec<_>>(),
    )?;
    // In a file, `false` removes a setting. On the command line it only keeps the file from
    // setting it.
    let is_removed =
        |key: &Key| Key::SETTINGS.contains(key) && !values.iter().any(|(given, _)| given == key);
    spec.unsets.extend(
        in_file
            .into_iter()
            .filter(is_removed)
            .map(|key| Unset { key, item: None }),
    );
    check(&spec).map(|()| spec)
}

/// An install consumes the installer's files, so other commands read them only to name the stack.
fn with_install_config(mut spec: Spec, arguments: &Arguments) -> Result<Spec> {
    let inputs = &spec.inputs;
    if !arguments.reads_install && inputs.name.is_some() && inputs.region.is_some() {
        return Ok(spec);
    }
    let config = match (&inputs.install_dir, &inputs.install_config) {
        (Some(_), Some(_)) => {
            return Err(Error::usage(
                "--install-dir cannot be used with --install-config",
            ));
        }
        (Some(directory), None) => installer::config_in_directory(directory)?,
        (None, Some(file)) => installer::config_in_file(file)?,
        (None, None) => return Ok(spec),
    };
    spec.take_install_config(config)?;
    if spec.settings.tags.len() > USER_TAG_LIMIT {
        return Err(too_many_tags());
    }
    Ok(spec)
}

/// Takes one occurrence of an option.
fn take_option(spec: &mut Spec, key: Key, text: OsString) -> Result<()> {
    if key.shape() == Shape::Files {
        spec.settings
            .extra_permissions
            .extend(extra_file::read(Path::new(&text))?);
    } else {
        spec.value(key).read(&text)?;
    }
    if key.shape() == Shape::Switch && spec.value(key).texts().is_empty() {
        spec.switched_off.insert(key);
    }
    Ok(())
}

fn check(spec: &Spec) -> Result<()> {
    if spec.settings.tags.len() > USER_TAG_LIMIT {
        return Err(too_many_tags());
    }
    let tags = || spec.settings.tags.keys();
    if let Some(key) =
        tags().find(|key| tags().any(|other| other != *key && other.eq_ignore_ascii_case(key)))
    {
        return Err(Error::usage(format!(
            "--tag {key} is given in two spellings, and IAM ignores their case"
        )));
    }
    if spec.inputs.keys_from_cluster && spec.inputs.public_key_file.is_some() {
        return Err(Error::usage(
            "--keys-from-cluster cannot be used with --public-key-file",
        ));
    }
    // Clearing a list and giving a new one is fine.
    let singles = spec
        .unsets
        .iter()
        .filter(|unset| unset.item.is_some() || !unset.key.shape().is_list());
    if singles
        .clone()
        .any(|unset| spec.settings.clone().without(std::slice::from_ref(unset)) != spec.settings)
    {
        return Err(Error::usage(
            "--unset removes a setting that another flag of this command sets",
        ));
    }
    Ok(())
}
