//! What the judge may ask about the machine.

use std::collections::HashSet;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use approvald_base::links::FileId;
use approvald_base::places::path::{below, text};
use approvald_base::places::{Content, Places, is_secret_file_name};
pub use approvald_git::Setting as GitSetting;

/// Bounded look-ups in the file system. None may run a program that a project names. One may
/// block, as on a dead mount.
pub trait Facts {
    /// What lies at `path`, whose parent holds no link. A link is not followed.
    fn node(&self, path: &Path) -> Node;

    /// The entries of a directory. `None`: it is too large, or cannot be read.
    fn list(&self, dir: &Path) -> Option<Arc<Listing>>;

    /// The content of a small regular file. `None`: it is too large, or cannot be read.
    fn text(&self, file: &Path) -> Option<Arc<str>>;

    /// What a regular file holds.
    fn content(&self, file: &Path) -> Content;

    /// The secrets that have more than one name. `None`: they cannot be looked for.
    fn linked_secrets(&self, places: &Places<'_>) -> Option<HashSet<FileId>>;

    /// The files that a diff or a log would show. `None`: git refuses the query.
    fn changed_paths(&self, query: &GitQuery<'_>) -> Option<ChangedPaths>;

    /// The repository that git would use in `dir`, for the user whose home is `home`.
    fn repository(&self, dir: &Path, home: &Path) -> Discovery;
}

/// What lies at a path.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Node {
    /// Nothing.
    Missing,
    /// A regular file.
    File(File),
    /// A directory.
    Directory,
    /// A symbolic link, with its content.
    Link(String),
    /// A device, socket or pipe.
    Special,
    /// This user may not enter a directory on the way to it.
    Denied,
    /// The look-up failed for another reason.
    Unknown,
}

impl Node {
    pub(crate) fn is_unknown(&self) -> bool {
        matches!(self, Self::Denied | Self::Unknown)
    }
}

/// What its metadata says of a regular file.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct File {
    /// It can be run.
    pub executable: bool,
    /// This user may read it, and some others may not.
    pub restricted: bool,
    /// Its identity, if it has more than one name.
    pub linked: Option<FileId>,
}

/// The entries of one directory.
#[derive(Debug, Default)]
pub struct Listing {
    pub(crate) entries: Vec<Entry>,
    /// For each entry: its kind or its name matters to a search for secrets, even if git tracks it.
    pub(crate) notable: Vec<bool>,
    /// Some name would be split, expanded or taken for an option if it were passed on unquoted.
    pub(crate) odd_names: bool,
}

/// One name in a directory.
#[derive(Debug)]
pub struct Entry {
    /// The name.
    pub name: String,
    /// What it is.
    pub kind: EntryKind,
}

/// What a directory's entry is.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum EntryKind {
    /// A directory.
    Directory,
    /// A symbolic link.
    Link,
    /// Anything else.
    Other,
}

impl Listing {
    /// Sorts and indexes a directory's entries.
    pub fn new(mut entries: Vec<Entry>) -> Self {
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let is_notable = |entry: &Entry| {
            entry.kind != EntryKind::Other
                || entry.name.starts_with('.')
                || is_secret_file_name(&entry.name)
        };
        let is_odd = |name: &str| {
            name.starts_with('-') || name.contains(|c: char| c <= ' ' || "'\"\\*?[".contains(c))
        };
        Self {
            notable: entries.iter().map(is_notable).collect(),
            odd_names: entries.iter().any(|entry| is_odd(&entry.name)),
            entries,
        }
    }

    /// How many entries it holds.
    pub fn size(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.entries.binary_search_by(|entry| entry.name.as_str().cmp(name)).is_ok()
    }
}

/// The result of looking for a repository.
#[derive(Clone, Debug)]
pub enum Discovery {
    /// There is none.
    Absent,
    /// There is one, and all its settings were read.
    Found(Arc<Repository>),
    /// There may be one whose settings could not be read in full.
    Unknown,
}

/// What decides which programs git starts in one repository, and which files it shows.
#[derive(Clone, Debug, Default)]
pub struct Repository {
    /// Its work tree.
    pub work_tree: PathBuf,
    /// The directory that holds its `HEAD`.
    pub git_dir: PathBuf,
    /// The directory that holds its objects and its config.
    pub common_dir: PathBuf,
    /// Every setting that may apply, those of conditional includes too.
    pub settings: Vec<GitSetting>,
    /// The files that the settings come from, or would if they existed.
    pub sources: Vec<PathBuf>,
    /// The directories in which git may look for hooks.
    pub hook_dirs: Vec<PathBuf>,
    /// The paths of the repositories that its index holds.
    pub nested: Vec<PathBuf>,
    /// What its index holds. `None`: nothing.
    pub tracked: Option<Arc<dyn Tracked>>,
    /// The tracked files that have a secret's name, relative to the work tree.
    pub secret_named: Vec<String>,
}

/// The files that a repository tracks. Paths are relative to its work tree.
pub trait Tracked: Debug + Send + Sync {
    /// Whether it tracks the file at `path`.
    fn has_file(&self, path: &str) -> bool;

    /// Whether it tracks any file below `dir`.
    fn has_files_below(&self, dir: &str) -> bool;
}

impl Repository {
    /// The value that counts for `key`: the last one.
    pub(crate) fn setting(&self, key: &str) -> Option<&str> {
        self.settings.iter().rfind(|setting| setting.key == key).map(|it| it.value.as_str())
    }

    /// Whether it tracks the file at the absolute `path`.
    pub(crate) fn tracks(&self, path: &str) -> bool {
        let name = below(path, text(&self.work_tree));
        self.tracked.as_ref().zip(name).is_some_and(|(tracked, name)| tracked.has_file(name))
    }

    /// Whether it tracks any file below the absolute `dir`.
    pub(crate) fn tracks_below(&self, dir: &str) -> bool {
        let name = below(dir, text(&self.work_tree));
        self.tracked.as_ref().zip(name).is_some_and(|(tracked, name)| tracked.has_files_below(name))
    }
}

/// A git command that shows changes, to be asked only for the names of the files.
#[derive(Clone, Copy, Debug)]
pub struct GitQuery<'a> {
    /// The repository.
    pub repository: &'a Repository,
    /// The directory in which git runs.
    pub dir: &'a Path,
    /// The user's home.
    pub home: &'a Path,
    /// `diff`, `log`, `show` or one of their kin.
    pub verb: &'a str,
    /// The words after it. None of them writes, or changes how names are printed.
    pub args: &'a [&'a str],
}

/// The files that a [`GitQuery`] would show.
#[derive(Clone, Debug, Default)]
pub struct ChangedPaths {
    /// Their paths, relative to the work tree.
    pub paths: Vec<String>,
    /// Git listed them all in time.
    pub complete: bool,
}
