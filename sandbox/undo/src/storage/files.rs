//! The store's own files and folders.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use approvald_base::file::write_atomically;
use serde::{Serialize, de::DeserializeOwned};

use crate::error::{At, Error};

/// Tells tar, borg, restic and others to skip a folder, by the Cache Directory Tagging rules.
const CACHE_TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n\
    # approvald keeps short-lived copies here, of secret files too. Do not back them up.\n";

/// The folder of the whole store.
pub(crate) fn store_dir(state_dir: &Path) -> PathBuf {
    state_dir.join("undo")
}

/// The folder that holds one folder for each project.
pub(crate) fn projects_dir(state_dir: &Path) -> PathBuf {
    store_dir(state_dir).join("projects")
}

/// Creates the folder of the whole store, private and marked so that backups skip it.
pub(crate) fn create_store(dir: &Path) -> Result<(), Error> {
    let tag = dir.join("CACHEDIR.TAG");
    if tag.exists() {
        return Ok(());
    }
    create_dir(dir)?;
    #[cfg(target_os = "macos")]
    exclude_from_time_machine(dir)?;
    write_atomically(&tag, CACHE_TAG.as_bytes()).at(&tag)
}

/// Sets what `tmutil addexclusion` sets.
#[cfg(target_os = "macos")]
fn exclude_from_time_machine(dir: &Path) -> Result<(), Error> {
    let name = "com.apple.metadata:com_apple_backup_excludeItem";
    let value = b"<plist version=\"1.0\"><string>com.apple.backupd</string></plist>";
    rustix::fs::setxattr(dir, name, value, rustix::fs::XattrFlags::empty()).at(dir)
}

pub(crate) fn create_dir(dir: &Path) -> Result<(), Error> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir).at(dir)
}

/// Makes the names in `dir` last through a power cut.
pub(crate) fn sync_dir(dir: &Path) -> Result<(), Error> {
    File::open(dir).and_then(|dir| dir.sync_all()).at(dir)
}

/// What `dir` holds. A missing folder holds nothing.
pub(crate) fn list(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The files of `dir` with this extension.
pub(crate) fn list_of(
    dir: &Path,
    extension: &'static str,
) -> impl Iterator<Item = PathBuf> + use<> {
    list(dir).filter(move |path| path.extension().is_some_and(|it| it == extension))
}

/// Removes a file, or a folder with all that it holds. It need not exist.
pub(crate) fn remove(path: &Path) -> Result<(), Error> {
    let removed = match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        _ => fs::remove_file(path),
    };
    match removed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.at(path),
    }
}

/// How many bytes a snapshot may write in `dir`. It must not be what fills the disk.
pub(crate) fn room(dir: &Path) -> u64 {
    match rustix::fs::statvfs(dir) {
        Ok(disk) if disk.f_blocks > 0 => disk.f_bavail.saturating_mul(disk.f_frsize) / 2,
        // Some file systems give no figures.
        _ => u64::MAX,
    }
}

/// A file name that stands for `path`.
pub(crate) fn name_for(path: &Path) -> String {
    hex::encode(&blake3::hash(path.as_os_str().as_encoded_bytes()).as_bytes()[..12])
}

/// The bytes of `value`, which is meant for the file at `path`.
pub(crate) fn encode(value: &impl Serialize, path: &Path) -> Result<Vec<u8>, Error> {
    postcard::to_stdvec(value).map_err(io::Error::other).at(path)
}

/// The value in `bytes`, which come from the file at `path`.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8], path: &Path) -> Result<T, Error> {
    postcard::from_bytes(bytes).map_err(|_| Error::Damaged(path.to_owned()))
}

pub(crate) fn read_value<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    decode(&fs::read(path).at(path)?, path)
}

/// Writes a value that only saves work later, so it is not synced and a failure does not matter.
pub(crate) fn write_hint(path: &Path, value: &impl Serialize) {
    if let Ok(bytes) = encode(value, path) {
        let _ = fs::write(path, bytes);
    }
}
