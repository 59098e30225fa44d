//! The profiles that a container's SDK can read, and the login that each leads to.

use std::collections::BTreeMap;
use std::path::Path;

use super::content::Profile;
use super::pod::resolved;
use super::sources::{Answer, RoleSource};
use super::{ClusterFacts, Container, Mount, Pod, Store, Variable, Via};
use crate::model::FailedRead;
use crate::model::login::KeySource;

pub(super) const PROFILE_FILES: [&str; 2] = ["AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"];

/// Where a container's profiles may be.
#[derive(Default)]
pub(super) struct ProfileFiles<'a> {
    /// Each store, with the key that is the file, if that is known.
    pub stores: Vec<(&'a Store, Option<String>)>,
    /// The SDK reads them by itself. Otherwise only the program may be told of them.
    pub are_certain: bool,
    /// A file that is written while the pod runs, from no store that could be found.
    pub unseen: Option<String>,
}

/// The profiles of some files together, each with the store that has it.
#[derive(Default)]
pub(super) struct Profiles(BTreeMap<String, (Profile, Store)>);

impl Pod {
    pub(super) fn profile_files<'a>(&'a self, container: &'a Container) -> ProfileFiles<'a> {
        let named =
            PROFILE_FILES
                .iter()
                .filter_map(|name| match container.variables.get(*name)? {
                    Variable::Text(file) => Some(file),
                    Variable::Set | Variable::Key { .. } => None,
                });
        let mut files = ProfileFiles::default();
        for file in named {
            files.are_certain = true;
            self.add_file(container, file, &mut files);
        }
        if files.are_certain {
            return files;
        }
        let is_at_home = |mount: &&Mount| {
            Path::new(&mount.path)
                .components()
                .any(|part| part.as_os_str() == ".aws")
        };
        files.are_certain = container.mounts.iter().any(|mount| is_at_home(&mount));
        // Every pod mounts the cluster's CA as a ConfigMap, and few of them have a token for AWS.
        let may_hold_one = |mount: &&Mount| match files.are_certain {
            true => is_at_home(mount),
            false => {
                matches!(mount.store, Store::Secret(_))
                    || container.file_of_a_token_for_aws().is_some()
            }
        };
        let stores = container
            .mounts
            .iter()
            .filter(may_hold_one)
            .map(|mount| (&mount.store, mount.key.clone()));
        ProfileFiles {
            stores: stores.collect(),
            ..files
        }
    }

    fn add_file<'a>(&'a self, container: &'a Container, file: &str, files: &mut ProfileFiles<'a>) {
        let Some(scratch) = container.volume_at(file).filter(|volume| volume.is_opaque) else {
            for mount in &container.mounts {
                if let Ok(below) = resolved(file).strip_prefix(resolved(&mount.path)) {
                    files.stores.push((
                        &mount.store,
                        mount.key.clone().or(Some(below.display().to_string())),
                    ));
                }
            }
            return;
        };
        // OpenShift's storage drivers read a copy of their Secret, which an init container makes.
        let writers = self
            .containers
            .iter()
            .filter(|other| other.volumes.values().any(|it| it.name == scratch.name));
        let copied = writers
            .flat_map(|writer| &writer.mounts)
            .filter(|mount| matches!(mount.store, Store::Secret(_)));
        files
            .stores
            .extend(copied.map(|mount| (&mount.store, mount.key.clone())));
        files.unseen = Some(file.into());
    }
}

impl ClusterFacts {
    /// Fails only if nothing was found, and some store could not be read.
    pub(super) fn profiles_in(
        &self,
        namespace: &str,
        stores: &[(&Store, Option<String>)],
    ) -> Result<Profiles, FailedRead> {
        let mut profiles = Profiles::default();
        let mut unread = None;
        for (store, key) in stores {
            let content: Answer<_> = self.content(namespace, store);
            let Some(content) = content.map_err(|read| unread = Some(read)).ok().flatten() else {
                continue;
            };
            // OpenShift's operators prefer a Secret's bare keys to its file.
            let has_bare_keys = key.is_none() && content.has_static_keys();
            let entries = content
                .0
                .iter()
                .filter(|(name, _)| key.as_ref().is_none_or(|key| key == *name));
            for (name, profile) in entries.flat_map(|(_, entry)| &entry.profiles) {
                profiles.add(
                    name,
                    Profile {
                        has_keys: profile.has_keys || has_bare_keys,
                        ..profile.clone()
                    },
                    store,
                );
            }
        }
        unread
            .filter(|_| profiles.0.is_empty())
            .map_or(Ok(profiles), Err)
    }
}

impl Profiles {
    /// An SDK merges the profiles of one name in its two files.
    fn add(&mut self, name: &str, more: Profile, store: &Store) {
        let (profile, _) = self
            .0
            .entry(name.into())
            .or_insert((Profile::default(), store.clone()));
        profile.role = profile.role.take().or(more.role);
        profile.token_file = profile.token_file.take().or(more.token_file);
        profile.source_profile = profile.source_profile.take().or(more.source_profile);
        profile.has_keys |= more.has_keys;
        profile.has_other_source |= more.has_other_source;
    }

    /// The store whose profile of this name has static keys.
    pub(super) fn static_keys(&self, name: &str) -> Option<&Store> {
        self.0
            .get(name)
            .filter(|(profile, _)| profile.has_keys)
            .map(|(_, store)| store)
    }

    /// The login of the chosen profile. If there is no such profile, a program may pick any other.
    pub(super) fn logins(&self, chosen: Option<&str>) -> Vec<RoleSource> {
        match self.login(chosen.unwrap_or("default")) {
            None if chosen.is_none() => self.0.keys().filter_map(|name| self.login(name)).collect(),
            login => Vec::from_iter(login),
        }
    }

    /// Follows `source_profile` to the profile that shows a token.
    fn login(&self, name: &str) -> Option<RoleSource> {
        let mut current = name;
        // A chain that is longer than the list goes round in a circle.
        for _ in 0..self.0.len() {
            let (profile, store) = self.0.get(current)?;
            match &profile.source_profile {
                Some(source) if source != current => current = source,
                Some(_) => return None,
                None if profile.has_other_source => return None,
                None => {
                    return Some(RoleSource {
                        role: profile.role.clone()?,
                        via: Via::Store(store.clone()),
                        token_file: profile.token_file.clone(),
                        static_keys: profile.has_keys.then(|| KeySource::Store(store.clone())),
                        further_role: self.0[name].0.role.clone().filter(|_| current != name),
                    });
                }
            }
        }
        None
    }
}
