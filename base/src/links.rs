//! Finds the secrets that have a second name.
//!
//! A file does not know its other names, so the places where secrets are kept are searched for
//! files with more than one.

use std::{
    collections::{HashSet, VecDeque},
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::places::{
    Area, DEPENDENCY_FOLDERS, Places, SECRET_HOME_PATHS, SECRET_SYSTEM_PATHS, Secrecy,
};

/// The most directory entries that are looked at in each kind of place.
const MAX_ENTRIES: usize = 20_000;

/// Identifies a file whatever its name.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct FileId {
    /// The file system.
    pub device: u64,
    /// The file within it.
    pub inode: u64,
}

impl FileId {
    /// The id of a regular file that has more than one name.
    pub fn if_linked(file: &Metadata) -> Option<Self> {
        let is_linked = file.is_file() && file.nlink() > 1;
        is_linked.then(|| Self { device: file.dev(), inode: file.ino() })
    }
}

/// The files with more than one name that are secrets by their name or place, or private files at
/// the top of the home. It walks the workspace, so call it only for a file that has a second name.
pub fn linked_secrets(places: &Places<'_>) -> HashSet<FileId> {
    let mut found = HashSet::new();
    let mut note = |file: &Path| {
        found.extend(fs::symlink_metadata(file).ok().as_ref().and_then(FileId::if_linked));
    };
    let in_homes = SECRET_HOME_PATHS.iter().flat_map(|place| places.homes_of(place));
    let listed: Vec<_> = in_homes.chain(SECRET_SYSTEM_PATHS.iter().map(PathBuf::from)).collect();
    for place in &listed {
        note(place);
    }
    walk(listed, &mut note);
    for entry in fs::read_dir(places.home).into_iter().flatten().flatten().take(MAX_ENTRIES) {
        if places.area(&entry.path()) == Area::Private {
            note(&entry.path());
        }
    }
    walk(places.workspace.roots.clone(), |file| {
        if places.secrecy(file) == Secrecy::Always || file.extension().is_some_and(|it| it == "key")
        {
            note(file);
        }
    });
    found
}

/// Visits the files below `roots`, those nearest to the top first.
fn walk(roots: Vec<PathBuf>, mut visit: impl FnMut(&Path)) {
    let mut dirs = VecDeque::from(roots);
    let mut entries_left = MAX_ENTRIES;
    while entries_left > 0
        && let Some(dir) = dirs.pop_front()
    {
        for entry in fs::read_dir(dir).into_iter().flatten().flatten().take(entries_left) {
            entries_left -= 1;
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                visit(&entry.path());
            } else if !DEPENDENCY_FOLDERS.iter().any(|name| entry.file_name() == *name) {
                dirs.push_back(entry.path());
            }
        }
    }
}
