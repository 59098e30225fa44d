//! Reading text as people save it, and writing files that a kill cannot leave half done.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Component, Path, PathBuf};

use tempfile::NamedTempFile;

use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::{check_is_no_web_page, decode, short_digest};

const SIZE_LIMIT: u64 = 4 << 20;
const STAGED: &str = ".credstrap-staged-";

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(SIZE_LIMIT + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| Error::io("read", path, cause))? as u64 > SIZE_LIMIT {
        return Err(Error::input(format!(
            "{}: larger than the limit of 4 MiB",
            path.display()
        )));
    }
    Ok(bytes)
}

pub fn read_text(path: &Path) -> Result<String> {
    text_of(path, &read(path)?)
}

/// The content of the file at `path`, which is no web page.
pub fn text_of(path: &Path, bytes: &[u8]) -> Result<String> {
    let text = decode(bytes).and_then(|text| check_is_no_web_page(&text).map(|()| text));
    text.map_err(|reason| Error::input(format!("{}: {reason}", path.display())))
}

pub fn yaml_in(directory: &Path) -> io::Result<Vec<PathBuf>> {
    with_extensions(directory, &["yaml", "yml"])
}

/// Such files directly in a directory, in order, without editors' and macOS's side files.
pub fn with_extensions(directory: &Path, extensions: &[&str]) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        let is_wanted = name
            .rsplit_once('.')
            .is_some_and(|(_, extension)| extensions.contains(&extension));
        // A dangling link stays in, so that reading it reports it.
        let is_file = entry
            .path()
            .metadata()
            .map_or(true, |metadata| metadata.is_file());
        if is_wanted && is_file && !name.starts_with("._") && !name.starts_with(".#") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

pub fn exists(path: &Path) -> Result<bool> {
    path.try_exists()
        .map_err(|cause| Error::io("read", path, cause))
}

/// Replaces the file in one step, with mode 0600. A file that is already right is not touched.
pub fn write(path: &Path, content: &str) -> Result<()> {
    if fs::read(path).is_ok_and(|present| present == content.as_bytes()) {
        return Ok(());
    }
    stage(path, content, |staged| staged.persist(path))
}

/// Like [`write()`], but fails if the file exists.
pub fn write_new(path: &Path, content: &str) -> Result<()> {
    stage(path, content, |staged| staged.persist_noclobber(path))
}

/// Fails unless files can be made in `directory`, which need not exist yet. It leaves no trace.
pub fn check_writable(directory: &Path) -> Result<()> {
    let nearest = directory
        .ancestors()
        .find(|path| path.symlink_metadata().is_ok())
        .unwrap_or(Path::new("."));
    tempfile::tempfile_in(nearest)
        .map(drop)
        .map_err(|cause| Error::io("write to the directory", directory, cause))
}

pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Error::io("remove", path, cause)),
        _ => Ok(()),
    }
}

/// New directories are private; an existing one keeps its mode.
pub fn create_dir(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

fn stage(
    path: &Path,
    content: &str,
    persist: impl FnOnce(NamedTempFile) -> Result<File, tempfile::PersistError>,
) -> Result<()> {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let prefix = format!("{STAGED}{}-", short_digest(name));
    let folder = path.parent().unwrap_or(Path::new("."));
    let attempt = || -> io::Result<()> {
        create_dir(folder)?;
        let mut staged = tempfile::Builder::new()
            .prefix(&prefix)
            .tempfile_in(folder)?;
        staged.write_all(content.as_bytes())?;
        staged.as_file().sync_all()?;
        persist(staged)?;
        remove_leftovers(folder, &prefix);
        // Not every file system can sync a directory; the file itself is safe by now.
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
        Ok(())
    };
    attempt().map_err(|cause| Error::io("write", path, cause))
}

/// A kill can leave a staged file, and `manifests/` and `tls/` go to the installer whole. Only an
/// earlier process can have left one, so each folder is listed once.
fn remove_leftovers(folder: &Path, prefix: &str) {
    thread_local! {
    static STAGED_EARLIER: RefCell<BTreeMap<PathBuf, Vec<String>>> = RefCell::default();
    }
    let list = || {
        let names = fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        names.filter(|name| name.starts_with(STAGED)).collect()
    };
    STAGED_EARLIER.with_borrow_mut(|folders| {
        let staged = folders.entry(folder.into()).or_insert_with(list);
        for name in staged.extract_if(.., |name| name.starts_with(prefix)) {
            let _ = fs::remove_file(folder.join(name));
        }
    });
}

/// One spelling for a directory that need not exist yet.
pub fn resolved(path: &Path) -> PathBuf {
    std::path::absolute(path)
        .unwrap_or(path.into())
        .components()
        .fold(PathBuf::new(), |mut so_far, part| {
            if part == Component::ParentDir {
                so_far.pop();
            } else {
                so_far.push(part);
            }
            so_far.canonicalize().unwrap_or(so_far)
        })
}

/// What leads to the same place from `directory`. An absolute path stays so.
pub fn path_from(directory: &Path, path: &Path) -> PathBuf {
    let relative =
        pathdiff::diff_paths(resolved(path), resolved(directory)).filter(|_| path.is_relative());
    relative.map_or_else(
        || path.into(),
        |steps| {
            if steps.as_os_str().is_empty() {
                ".".into()
            } else {
                steps
            }
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_was_cut_off_leaves_nothing_after_the_next() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key");

        let leftover = format!(
            ".credstrap-staged-{}-abcdef",
            credstrap_core::model::short_digest("key")
        );
        fs::write(folder.path().join(leftover), "cut off").unwrap();
        write_new(&path, "first").unwrap();
        assert!(write_new(&path, "second").is_err());
        assert_eq!(
            (
                fs::read_dir(&folder).unwrap().count(),
                read_text(&path).unwrap()
            ),
            (1, "first".into())
        );
    }
}
