//! Reading, locking and saving a state file.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::system::{Journal, files};
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::names::{Stack, StackName};
use credstrap_core::model::spec::{FORMAT_VERSION, State};
use credstrap_core::model::{decode, short_digest};

/// One stack's state file.
pub struct Store {
    path: PathBuf,
    state: RefCell<Option<State>>,
    /// The OS drops the lock with the process, so a kill leaves nothing to clean up.
    lock: Option<File>,
}

impl Store {
    /// Every stack with a state file in `output`.
    pub fn names_in(output: &Path) -> Vec<StackName> {
        let files = fs::read_dir(output)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name());
        let name = |file: std::ffi::OsString| {
            file.to_str()?
                .strip_prefix("credstrap-")?
                .strip_suffix(".json")?
                .parse()
                .ok()
        };
        files
            .filter_map(name)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    /// The state of every stack in `output`, but for the files that cannot be used.
    pub fn all_in(output: &Path) -> Vec<State> {
        let silent = Journal::new(|_| ());
        let read = |name: &StackName| Self::read(output, name, &silent).ok()?.recorded();
        Self::names_in(output).iter().filter_map(read).collect()
    }

    /// For commands that change no state: no lock, nothing is saved, and a damaged file stays where
    /// it is.
    pub fn read(output: &Path, name: &StackName, journal: &Journal) -> Result<Self> {
        Self::open(output, name, None, journal)
    }

    pub fn lock(output: &Path, name: &StackName, journal: &Journal) -> Result<Self> {
        let path = output.join(format!(".credstrap-{name}.lock"));
        files::create_dir(output)
            .map_err(|cause| Error::io("create the directory", output, cause))?;
        let lock = File::options()
            .create(true)
            .append(true)
            .open(&path)
            .map_err(|cause| Error::io("open", &path, cause))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                return Err(Error::refused(format!(
                    "another credstrap run holds the lock {}",
                    path.display()
                ))
                .hint("wait for it to end, then run the same command again"));
            }
            Err(TryLockError::Error(cause)) => {
                journal.warn(format!("cannot lock {}: {cause}", path.display()))
            }
        }
        Self::open(output, name, Some(lock), journal)
    }

    fn open(
        output: &Path,
        name: &StackName,
        lock: Option<File>,
        journal: &Journal,
    ) -> Result<Self> {
        let path = output.join(format!("credstrap-{name}.json"));
        let mut state = None;
        if files::exists(&path)? {
            let bytes = fs::read(&path).map_err(|cause| Error::io("read", &path, cause))?;
            state = parse(&path, &bytes)?.filter(|state| state.name == *name);
            if state.is_none() && lock.is_some() {
                let aside = path.with_extension(format!("json.damaged-{}", short_digest(&bytes)));
                fs::rename(&path, &aside).map_err(|cause| Error::io("move", &path, cause))?;
                journal.warn(format!(
                    "{} is damaged: moved to {}, and rebuilt from AWS",
                    path.display(),
                    aside.display()
                ));
            } else if state.is_none() {
                journal.warn(format!("{} is damaged, and is ignored", path.display()));
            }
        }
        Ok(Self {
            path,
            state: state.into(),
            lock,
        })
    }

    pub fn recorded(&self) -> Option<State> {
        self.state.borrow().clone()
    }

    /// The recorded state, or an empty one. State of another account is a refusal.
    pub fn for_account(&self, stack: &Stack, account: &str) -> Result<State> {
        let fresh = State::new(stack, account);
        match self.recorded() {
            Some(state)
                if (&state.account, &state.partition) != (&fresh.account, &fresh.partition) =>
            {
                Err(Error::refused(format!(
                    "{} belongs to account {} ({}), but this run is in account {account} ({})",
                    self.path.display(),
                    state.account,
                    state.partition,
                    fresh.partition
                ))
                .hint("use that account's credentials, or another --output-dir"))
            }
            recorded => Ok(recorded.unwrap_or(fresh)),
        }
    }

    pub fn save(&self, state: State) -> Result<()> {
        let state = State {
            version: FORMAT_VERSION,
            ..state
        };
        if self.state.borrow().as_ref() != Some(&state) {
            if self.lock.is_some() {
                files::write(&self.path, &format!("{:#}\n", json!(state)))?;
            }
            self.state.replace(Some(state));
        }
        Ok(())
    }

    pub fn remove(self) -> Result<()> {
        files::remove(&self.path)
    }
}

/// `None` for a damaged file.
fn parse(path: &Path, bytes: &[u8]) -> Result<Option<State>> {
    let value: Value = decode(bytes)
        .ok()
        .and_then(|text| serde_json::from_str(&text).ok())
        .unwrap_or_default();
    match value["version"].as_u64() {
        Some(version) if version > FORMAT_VERSION => Err(Error::refused(format!(
            "{} has format version {version}, newer than this credstrap's {FORMAT_VERSION}",
            path.display()
        ))
        .hint("upgrade credstrap")),
        _ => Ok(serde_json::from_value(value).ok().and_then(State::usable)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_format_version_opens_whole() {
        for version in 1..=FORMAT_VERSION {
            let path = format!(
                "{}/testdata/state/version-{version}.json",
                env!("CARGO_MANIFEST_DIR")
            );
            let bytes = fs::read(&path).unwrap();
            let state = parse(Path::new(&path), &bytes).unwrap().unwrap();
            assert!(
                holds(&json!(state), &serde_json::from_slice(&bytes).unwrap()),
                "{path}"
            );
        }
    }

    /// A later version may have more fields.
    fn holds(opened: &Value, stored: &Value) -> bool {
        match stored.as_object() {
            Some(fields) => fields
                .iter()
                .all(|(name, field)| holds(&opened[name], field)),
            None => opened == stored,
        }
    }
}
