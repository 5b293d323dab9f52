//! What the classifier is given.

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    homes::{MovedDir, in_any_home},
    path::{below, text},
    spelling::{fold, within},
    workspace::Workspace,
};

/// Classifies paths for one session. Its own paths are absolute, and hold no symbolic links.
#[derive(Clone, Copy, Debug)]
pub struct Places<'a> {
    /// The user's home.
    pub home: &'a Path,
    /// Where the session works.
    pub workspace: &'a Workspace,
    /// The scratch directories.
    pub temp_dirs: &'a [PathBuf],
    /// approvald's directories and programs.
    pub own_paths: &'a [PathBuf],
    /// The folders that variables have moved out of the home.
    pub moved: &'a [MovedDir],
    /// The session's `PATH`, whose folders count as toolchains.
    pub search_path: &'a str,
}

/// What the classifier may ask about the machine.
pub trait Lookups {
    /// What `file` holds.
    fn content(&mut self, file: &Path) -> Content;

    /// Whether git tracks `file`. In doubt, it does not.
    fn is_tracked(&mut self, file: &Path) -> bool;

    /// Whether `dir` is the top of a repository's work tree. In doubt, it is not.
    fn is_work_tree(&mut self, dir: &Path) -> bool;

    /// Whether `file` is a regular file that this user may read, and some others may not.
    fn is_restricted(&mut self, file: &Path) -> bool;

    /// Whether `file` is a hard link to one that is a secret or private under its other name.
    fn is_linked_to_secret(&mut self, file: &Path) -> bool;

    /// The text of a small file.
    fn text(&mut self, file: &Path) -> Option<Arc<str>>;
}

/// What a file holds.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Content {
    /// There is no such file.
    Missing,
    /// Nothing that is recognised, or it is no regular file.
    Plain,
    /// Certificates or public keys, and nothing else.
    Public,
    /// A key or a token of a known shape.
    Secret,
    /// It could not be read.
    Unknown,
}

impl<'a> Places<'a> {
    /// Places that know only of a home and a workspace. Fill in the rest with `..`.
    pub fn new(home: &'a Path, workspace: &'a Workspace) -> Self {
        Self { home, workspace, temp_dirs: &[], own_paths: &[], moved: &[], search_path: "" }
    }

    /// `path` relative to the innermost root of the workspace that holds it.
    pub fn in_workspace<'p>(&self, path: &'p str) -> Option<&'p str> {
        below_innermost(path, &self.workspace.roots)
    }

    /// `path` relative to the temp directory that holds it. A home that lies in a temp directory is
    /// no scratch space.
    pub fn in_temp<'p>(&self, path: &'p str) -> Option<&'p str> {
        let rest = below_innermost(path, self.temp_dirs)?;
        let in_home = below(path, text(self.home));
        in_home.is_none_or(|in_home| rest.len() < in_home.len()).then_some(rest)
    }

    /// Where `path`, as it is spelled, would lie in the user's home if no folder had been moved.
    pub(super) fn in_home_exactly<'p>(&self, path: &'p str) -> Option<Cow<'p, str>> {
        let in_moved = |moved: &MovedDir| Some(in_place_of(moved, below(path, text(&moved.dir))?));
        self.moved.iter().find_map(in_moved).or_else(|| below(path, text(self.home)).map(Cow::from))
    }

    /// Each place of the user's home that the folded `path` stands for.
    pub(super) fn in_home<'p>(&self, path: &'p str) -> impl Iterator<Item = Cow<'p, str>> {
        let in_moved =
            |moved: &MovedDir| Some(in_place_of(moved, within(path, &fold(&moved.dir))?));
        let direct = within(path, &fold(self.home)).map(Cow::from);
        direct.into_iter().chain(self.moved.iter().filter_map(in_moved))
    }

    /// The same for every user's home.
    pub(super) fn in_homes<'p>(&self, path: &'p str) -> impl Iterator<Item = Cow<'p, str>> {
        let is_own = within(path, &fold(self.home)).is_some();
        self.in_home(path).chain(in_any_home(path).filter(|_| !is_own).map(Cow::from))
    }
}

fn below_innermost<'p>(path: &'p str, dirs: &[PathBuf]) -> Option<&'p str> {
    dirs.iter().filter_map(|dir| below(path, text(dir))).min_by_key(|rest| rest.len())
}

fn in_place_of<'p>(moved: &MovedDir, rest: &str) -> Cow<'p, str> {
    if rest.is_empty() {
        moved.stands_for.into()
    } else {
        [moved.stands_for, rest].join("/").into()
    }
}
