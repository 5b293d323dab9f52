//! What the judge may ask about the machine.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use approvald_base::places::is_secret_file_name;
pub use approvald_git::Setting as GitSetting;

/// Bounded look-ups in the file system. None may run a program. One may block, as on a dead mount.
pub trait Facts {
    /// What lies at `path`, whose parent holds no link. A link is not followed.
    fn node(&self, path: &Path) -> Node;

    /// The entries of a directory. `None`: it is too large, or cannot be read.
    fn list(&self, dir: &Path) -> Option<Arc<Listing>>;

    /// The content of a small regular file. `None`: it is too large, or cannot be read.
    fn text(&self, file: &Path) -> Option<Arc<str>>;

    /// The repository that git would use in `dir`, for the user whose home is `home`.
    fn repository(&self, dir: &Path, home: &Path) -> Discovery;
}

/// What lies at a path.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Node {
    /// Nothing.
    Missing,
    /// A regular file.
    File {
        /// It can be run.
        executable: bool,
    },
    /// A directory.
    Directory,
    /// A symbolic link, with its content.
    Link(String),
    /// A device, socket or pipe.
    Special,
    /// The look-up failed.
    Unknown,
}

/// The entries of one directory.
#[derive(Debug, Default)]
pub struct Listing {
    pub(crate) entries: Vec<Entry>,
    /// Indices of the entries that a search for secrets has to look at.
    pub(crate) notable: Vec<usize>,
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
            notable: (0..entries.len()).filter(|&index| is_notable(&entries[index])).collect(),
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

/// What decides which programs git starts in one repository.
#[derive(Clone, Debug, Default)]
pub struct Repository {
    /// Its work tree.
    pub work_tree: PathBuf,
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
}
/// Whether a setting holds a token, or an address with a password.
pub(crate) fn holds_secret(GitSetting { key, value, .. }: &GitSetting) -> bool {
    let has_password = |text: &str| {
        let authority = text.split_once("://").and_then(|it| it.1.split('/').next());
        authority
            .and_then(|it| it.split_once('@'))
            .is_some_and(|(user, _)| user.contains(':') || user.len() > 30)
    };
    has_password(key)
        || has_password(value)
        || [".extraheader", ".token", ".password", ".smtppass"].iter().any(|end| key.ends_with(end))
}
