//! What a self-test needs that no ordinary command has: a directory that shows whether its run is
//! alive, and damage to repair.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::{Job, observe};
use crate::resource::{object, role};
use credstrap_core::model::documents::DISCOVERY;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::names::{Region, Stack, StackName};
use credstrap_core::planner::throwaway;

/// It holds the stack's account and region, and is locked for as long as the run lives.
const OWNER_FILE: &str = "owner";

/// A temporary directory of the stack's name, for its state and manifests. It never holds a key.
pub struct Workspace {
    pub stack: Stack,
    pub path: PathBuf,
    _lock: File,
}

impl Workspace {
    pub fn create(stack: Stack, account: &str) -> Result<Self> {
        let path = std::env::temp_dir().join(&*stack.name);
        let make = || {
            fs::DirBuilder::new().mode(0o700).create(&path)?;
            let mut owner = File::create(path.join(OWNER_FILE))?;
            owner.lock()?;
            write!(owner, "{account} {}", stack.region).map(|()| owner)
        };
        let _lock = make().map_err(|cause| Error::io("create the directory", &path, cause))?;
        Ok(Self { stack, path, _lock })
    }

    /// Those of this account's self-tests that were killed on this machine.
    pub fn abandoned(account: &str) -> Vec<Self> {
        let entries = fs::read_dir(std::env::temp_dir())
            .into_iter()
            .flatten()
            .flatten();
        entries
            .filter_map(|entry| Self::take_over(&entry.path(), account))
            .collect()
    }

    fn take_over(path: &Path, account: &str) -> Option<Self> {
        let name: StackName = path
            .file_name()?
            .to_str()?
            .parse()
            .ok()
            .filter(throwaway::is_throwaway)?;
        let owner = fs::read_to_string(path.join(OWNER_FILE)).ok()?;
        let region: Region = owner.strip_prefix(account)?.trim().parse().ok()?;
        let _lock = File::open(path.join(OWNER_FILE))
            .ok()
            .filter(|file| file.try_lock().is_ok())?;
        Some(Self {
            stack: Stack { name, region },
            path: path.into(),
            _lock,
        })
    }

    /// For when the stack is gone.
    pub fn remove(self) -> Result<()> {
        fs::remove_dir_all(&self.path).map_err(|cause| Error::io("remove", &self.path, cause))
    }
}

/// Deletes the stack's first role and its discovery document, as a careless person might.
pub async fn damage(job: &Job) -> Result<()> {
    let view = observe::open(job, &job.read_state()?).await?;
    let located = view.inventory.located();
    let folder = located
        .location()
        .and_then(|location| location.host.folder().cloned());
    let (folder, role) = folder
        .zip(view.inventory.our_roles().next())
        .ok_or_else(Error::undescribed)?;
    role::delete(&view.aws, role.summary.name()).await?;
    object::delete_all(&view.aws, &folder.bucket, &[folder.key(DISCOVERY)]).await
}
