//! The files in the output directory.

use std::path::Path;

use crate::system::files;
use credstrap_core::model::documents::RETIRED_KEYS;
use credstrap_core::model::error::Result;
use credstrap_core::model::inventory::Inventory;
use credstrap_core::model::keys::local;
use credstrap_core::model::names::Platform;
use credstrap_core::model::{Fact, manifests};
use credstrap_core::planner::Wanted;

pub fn read_file(inventory: &mut Inventory, path: &Path) {
    let read = || files::exists(path)?.then(|| files::read(path)).transpose();
    let fact = read().map_or_else(Fact::failed, Fact::from);
    inventory.files.insert(path.into(), fact);
}

/// Only whether each is there: no private key goes into an inventory by this way.
pub fn find_key_files(inventory: &mut Inventory, output: &Path) -> Result<()> {
    for path in local::files_for(Platform::OpenShift)
        .iter()
        .map(|name| output.join(name))
    {
        let fact = files::exists(&path)?.then(Vec::new).into();
        inventory.files.insert(path, fact);
    }
    Ok(())
}

/// The Authentication, those of the requests, and those of the roles that a run may prune. Also
/// whether the directory has a key.
pub fn read_manifests(inventory: &mut Inventory, wanted: &Wanted) {
    let output = &wanted.output;
    let requests = wanted.active_requests().iter();
    let mut paths: Vec<_> = requests
        .map(|request| manifests::secret_path(output, &request.secret))
        .collect();
    paths.push(manifests::authentication_path(output));
    paths.push(output.join(local::PUBLIC_FILE));
    for role in inventory.our_roles().filter(|_| wanted.switches.prune) {
        paths.extend(
            role.summary
                .secret
                .as_ref()
                .map(|secret| manifests::secret_path(output, secret)),
        );
    }
    let others = inventory
        .service_accounts_with_roles()
        .into_iter()
        .filter(|(account, _)| !wanted.spec.workloads.contains_key(account));
    paths.extend(others.map(|(account, _)| output.join(manifests::service_account_file(&account))));
    if let Some(directory) = &wanted.install_dir {
        paths.extend(directory.manifest_paths(wanted));
        inventory.files.insert(
            directory.key_path(),
            directory.key.as_ref().map(|_| Vec::new()).into(),
        );
    }
    paths.iter().for_each(|path| read_file(inventory, path));
}

/// Reads the output directory's list of retired keys, which has a say in which keys an issuer has.
pub fn read_retired_keys(inventory: &mut Inventory) {
    if let Some(output) = inventory.hints.output.clone() {
        read_file(inventory, &output.join(RETIRED_KEYS));
    }
}
