//! Finds the repository and the workspace around a directory.

use std::{
    fs,
    path::{Path, PathBuf},
};

use approvald_base::places::Workspace;

use crate::file;

/// The limit for `HEAD` and for the files that hold one path.
const MAX_LINE_BYTES: u64 = 4096;

/// The workspace of a session that starts in `start`: its repository with every work tree, or else
/// the directory itself. It is never `home` or a directory above it.
///
/// It takes a few `stat` calls. Call it for each request, since work trees come and go.
pub fn workspace(start: &Path, home: &Path) -> Workspace {
    let Ok(start) = start.canonicalize() else { return Workspace::default() };
    let is_eligible = |dir: &Path| !home.starts_with(dir);
    if !is_eligible(&start) {
        return Workspace { start: Some(start), ..Workspace::default() };
    }
    let Some(layout) = Layout::around(&start).filter(|it| is_eligible(&it.work_tree)) else {
        return Workspace { roots: vec![start.clone()], git_dirs: Vec::new(), start: Some(start) };
    };
    let mut roots = vec![layout.work_tree.clone()];
    roots.extend(layout.work_trees().filter(|tree| *tree != layout.work_tree && is_eligible(tree)));
    let mut git_dirs = vec![layout.git_dir, layout.common_dir];
    git_dirs.dedup();
    Workspace { roots, git_dirs, start: Some(start) }
}

/// Where one repository keeps its files.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Layout {
    /// The top of the checked-out files.
    pub work_tree: PathBuf,
    /// The directory that holds this work tree's `HEAD` and index.
    pub git_dir: PathBuf,
    /// The directory that holds the objects, refs and config, which all work trees share.
    pub common_dir: PathBuf,
}

impl Layout {
    /// The repository whose work tree holds `path`.
    pub fn around(path: &Path) -> Option<Self> {
        path.ancestors().find_map(Self::at)
    }

    /// The repository whose work tree is `dir`.
    pub fn at(dir: &Path) -> Option<Self> {
        let dot_git = dir.join(".git");
        let git_dir = if fs::symlink_metadata(&dot_git).ok()?.is_dir() {
            dot_git
        } else if dot_git.is_dir() {
            dot_git.canonicalize().ok()?
        } else {
            follow_pointer(&dot_git, "gitdir: ")?
        };
        fs::symlink_metadata(git_dir.join("HEAD")).ok()?;
        let common_dir =
            follow_pointer(&git_dir.join("commondir"), "").unwrap_or_else(|| git_dir.clone());
        Some(Self { work_tree: dir.to_owned(), git_dir, common_dir })
    }

    /// The nearest directory at or above `path` that holds a `.git`, valid or not.
    pub fn top_of(path: &Path) -> Option<&Path> {
        path.ancestors().find(|dir| dir.join(".git").symlink_metadata().is_ok())
    }

    /// Whether git accepts this as a repository. It passes over one that it does not accept, and
    /// uses one further up.
    pub fn is_valid(&self) -> bool {
        let Ok(head) = file::read(&self.git_dir.join("HEAD"), MAX_LINE_BYTES) else { return false };
        let is_detached = head.len() > 40 && head.trim_ascii().iter().all(u8::is_ascii_hexdigit);
        (head.starts_with(b"ref: refs/") || is_detached)
            && self.common_dir.join("objects").is_dir()
            && self.common_dir.join("refs").is_dir()
    }

    /// The path of the work tree's index, which need not exist.
    pub fn index_file(&self) -> PathBuf {
        self.git_dir.join("index")
    }

    /// The work trees that the repository lists and that point back at it. Where this one is the
    /// main work tree, it is left out.
    pub fn work_trees(&self) -> impl Iterator<Item = PathBuf> {
        let main = (self.git_dir != self.common_dir).then(|| self.common_dir.clone());
        let listed = fs::read_dir(self.common_dir.join("worktrees")).into_iter().flatten();
        let linked =
            listed.filter_map(|entry| follow_pointer(&entry.ok()?.path().join("gitdir"), ""));
        main.into_iter()
            .chain(linked)
            .filter_map(|dot_git| Self::at(dot_git.parent()?))
            .filter(|other| other.common_dir == self.common_dir)
            .map(|other| other.work_tree)
    }
}

/// Follows one of git's one-line files that name another path.
fn follow_pointer(pointer: &Path, prefix: &str) -> Option<PathBuf> {
    let text = String::from_utf8(file::read(pointer, MAX_LINE_BYTES).ok()?).ok()?;
    let target = text.strip_prefix(prefix)?.trim_end();
    if target.is_empty() {
        return None;
    }
    pointer.parent()?.join(target).canonicalize().ok()
}
