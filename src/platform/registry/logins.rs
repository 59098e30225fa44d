//! The files in which podman, Docker and `oc` keep their logins.

use crate::system::files;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::release::PullSecret;
use std::env;
use std::path::{Path, PathBuf};

/// In the order in which they count. A file that the user has named has to exist.
pub fn in_files() -> Result<Vec<PullSecret>> {
    if let Some(path) = variable("REGISTRY_AUTH_FILE") {
        return Ok(vec![
            read(&path).map_err(|error| error.hint("check REGISTRY_AUTH_FILE"))?,
        ]);
    }
    let in_home = |folder: &str| env::home_dir().map(|home| home.join(folder));
    let of_podman = [
        variable("XDG_RUNTIME_DIR"),
        variable("XDG_CONFIG_HOME").or(in_home(".config")),
    ];
    let of_podman = of_podman
        .into_iter()
        .flatten()
        .map(|folder| folder.join("containers/auth.json"));
    let of_docker = variable("DOCKER_CONFIG")
        .or(in_home(".docker"))
        .map(|folder| folder.join("config.json"));
    of_podman
        .chain(of_docker)
        .filter(|path| path.exists())
        .map(|path| read(&path))
        .collect()
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

fn read(path: &Path) -> Result<PullSecret> {
    PullSecret::parse(&files::read_text(path)?)
        .map_err(|reason| Error::input(format!("{}: {reason}", path.display())))
}
