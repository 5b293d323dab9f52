//! Sorts the entries of the temp folders, which confined code shares with every other program.
//!
//! An entry that a command of this project made is the project's, and stays writable. Any other is
//! saved or else read-only. One that is in use is never saved unasked, because its program's
//! changes would pass for the command's.

use std::{
    cmp::Reverse,
    collections::HashSet,
    ffi::OsString,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use crate::{
    scope::{Scope, Settings},
    storage::files,
};

/// So many entries are made read-only before any is saved. Each makes the sandbox slower to start.
const READ_ONLY_FIRST: usize = 24;
/// The same with a guard, whose mounts cost less than listing a folder twice.
const READ_ONLY_FIRST_GUARDED: usize = 300;
/// An entry that nothing has changed for so long is not in use.
pub(super) const IDLE: Duration = Duration::from_hours(1);
const OWNED_FILE: &str = "temp";

/// An entry's path and inode. Another file of the same name is not the project's.
pub(super) type EntryId = (OsString, u64);

/// The entries of the temp folders that are not the project's.
#[derive(Debug, Default)]
pub(super) struct Foreign {
    /// Those that the command names.
    pub mentioned: Vec<PathBuf>,
    /// Those to be made read-only.
    pub protected: Vec<PathBuf>,
    /// Those to be saved if they are small and idle.
    pub others: Vec<PathBuf>,
}

/// Which entries of the temp folders are one project's.
#[derive(Debug)]
pub(super) struct Owned {
    file: PathBuf,
    entries: HashSet<EntryId>,
}

impl Owned {
    pub fn load(project_dir: &Path) -> Self {
        let file = project_dir.join(OWNED_FILE);
        Self { entries: files::read_value(&file).unwrap_or_default(), file }
    }

    /// Takes in entries that a command has made, and forgets those that have gone.
    pub fn add(&mut self, made: Vec<EntryId>) {
        if made.is_empty() {
            return;
        }
        self.entries.extend(made);
        self.entries
            .retain(|(path, inode)| fs::symlink_metadata(path).is_ok_and(|it| it.ino() == *inode));
        files::write_hint(&self.file, &self.entries);
    }

    pub fn sort_out(&self, listing: &Listing, scope: &Scope) -> Foreign {
        let mut foreign = Foreign::default();
        let is_mentioned = |entry: &Entry| {
            let path = Path::new(&entry.id.0);
            mentions(&scope.mentions, path)
                || scope.written.iter().chain(&scope.deleted).any(|it| it.starts_with(path))
        };
        let mut pending: Vec<_> =
            listing.entries.iter().filter(|it| !self.entries.contains(&it.id)).cloned().collect();
        let mut unmentioned = Vec::new();
        while let Some(entry) = pending.pop() {
            if !is_mentioned(&entry) {
                unmentioned.push(entry);
                continue;
            }
            // Only the innermost folder that the command names is saved. Those around it can hold
            // the files of any number of programs.
            let inner =
                files::list(entry.id.0.as_ref()).filter(|_| !entry.is_link).filter_map(Entry::at);
            let inner: Vec<_> = inner.collect();
            if inner.iter().any(|it| it.is_folder && is_mentioned(it)) {
                pending.extend(inner);
            } else {
                foreign.mentioned.push(entry.id.0.into());
            }
        }
        unmentioned.sort_by_key(|entry| Reverse(entry.modified));
        let max_protected = if scope.guarded { READ_ONLY_FIRST_GUARDED } else { READ_ONLY_FIRST };
        for entry in unmentioned {
            let path = PathBuf::from(entry.id.0);
            if foreign.protected.len() < max_protected && !entry.is_link {
                foreign.protected.push(path);
            } else {
                foreign.others.push(path);
            }
        }
        foreign
    }
}

/// Whether `text` holds `path`, and not only a longer name that starts like it.
fn mentions(text: &str, path: &Path) -> bool {
    let Some(path) = path.to_str() else { return false };
    // On macOS `/tmp` is a link to `/private/tmp`.
    let path = path.strip_prefix("/private").unwrap_or(path);
    let goes_on = |next: char| next.is_alphanumeric() || "-_.".contains(next);
    text.match_indices(path).any(|(start, _)| !text[start + path.len()..].starts_with(goes_on))
}

/// The entries of the temp folders that confined code could change.
#[derive(Debug, Default)]
pub(super) struct Listing {
    entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
struct Entry {
    id: EntryId,
    modified: Option<SystemTime>,
    is_link: bool,
    is_folder: bool,
}

impl Entry {
    /// `None` if it holds nothing, as a socket does, or is not this user's to change.
    fn at(path: PathBuf) -> Option<Self> {
        let found = fs::symlink_metadata(&path).ok()?;
        let user = rustix::process::geteuid();
        let holds_anything = found.is_dir() || found.is_file() || found.is_symlink();
        let is_open = user.is_root() || found.uid() == user.as_raw() || found.mode() & 0o022 != 0;
        if !holds_anything || !is_open {
            return None;
        }
        Some(Self {
            id: (path.into(), found.ino()),
            modified: found.modified().ok(),
            is_link: found.is_symlink(),
            is_folder: found.is_dir(),
        })
    }
}

impl Listing {
    pub fn read(scope: &Scope, settings: &Settings) -> Self {
        // These have rules of their own. A folder on the way to one stands for its entries.
        let ruled = scope
            .work_trees
            .iter()
            .chain(&scope.temp_dirs)
            .chain([&settings.home, &settings.state_dir]);
        let ruled: Vec<&PathBuf> = ruled.collect();
        let mut listing = Self::default();
        let is_written = |dir: &PathBuf| scope.written.iter().any(|path| path.starts_with(dir));
        let mut pending = scope.temp_dirs.clone();
        pending.retain(|dir| scope.confined || is_written(dir));
        while let Some(dir) = pending.pop() {
            for path in files::list(&dir).filter(|path| !ruled.contains(&path)) {
                if ruled.iter().any(|it| it.starts_with(&path)) {
                    pending.push(path);
                } else {
                    listing.entries.extend(Entry::at(path));
                }
            }
        }
        listing
    }

    /// The entries that `earlier` lacks. Those of a command that ran outside the sandbox count only
    /// if it named them.
    pub fn made_since(self, earlier: &Self, scope: &Scope) -> Vec<EntryId> {
        let known: HashSet<&OsString> = earlier.entries.iter().map(|entry| &entry.id.0).collect();
        let is_named = |path: &OsString| scope.written.iter().any(|it| it.starts_with(path));
        let ids = self.entries.into_iter().map(|entry| entry.id);
        ids.filter(|(path, _)| !known.contains(path) && (scope.confined || is_named(path)))
            .collect()
    }
}
