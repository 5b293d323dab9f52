//! Finds the repository and the workspace around a directory.

use std::fs;
use std::path::{Path, PathBuf};

use approvald_policy::Workspace;

/// The workspace of a session that starts in `start`: its repository with every work tree, or else
/// the directory itself. It is never `home` or a directory above it.
///
/// It takes a few `stat` calls. Call it for each request, since work trees come and go.
pub fn workspace(start: &Path, home: &Path) -> Workspace {
    let Ok(start) = start.canonicalize() else { return Workspace::default() };
    let eligible = |dir: &Path| !home.starts_with(dir);
    let Some(layout) = Layout::around(&start).filter(|layout| eligible(&layout.work_tree)) else {
        let roots = eligible(&start).then_some(start).into_iter().collect();
        return Workspace { roots, git_dirs: Vec::new() };
    };
    let mut roots = vec![layout.work_tree.clone()];
    roots.extend(layout.work_trees().filter(|tree| *tree != layout.work_tree && eligible(tree)));
    let mut git_dirs = vec![layout.git_dir, layout.common_dir];
    git_dirs.dedup();
    Workspace { roots, git_dirs }
}

/// Where one repository keeps its files.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) struct Layout {
    pub work_tree: PathBuf,
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
}

impl Layout {
    /// The repository whose work tree holds `dir`.
    pub fn around(dir: &Path) -> Option<Self> {
        dir.ancestors().find_map(Self::at)
    }

    /// The repository whose work tree is `dir`.
    pub fn at(dir: &Path) -> Option<Self> {
        let dot_git = dir.join(".git");
        let kind = fs::symlink_metadata(&dot_git).ok()?;
        let git_dir = if kind.is_dir() {
            dot_git
        } else if dot_git.is_dir() {
            dot_git.canonicalize().ok()?
        } else {
            pointer(&dot_git, "gitdir: ")?
        };
        fs::symlink_metadata(git_dir.join("HEAD")).ok()?;
        let common_dir = pointer(&git_dir.join("commondir"), "").unwrap_or_else(|| git_dir.clone());
        Some(Self { work_tree: dir.to_owned(), git_dir, common_dir })
    }

    /// The work trees that the repository lists and that point back at it.
    fn work_trees(&self) -> impl Iterator<Item = PathBuf> {
        let linked = fs::read_dir(self.common_dir.join("worktrees")).into_iter().flatten();
        let linked = linked.filter_map(|entry| pointer(&entry.ok()?.path().join("gitdir"), ""));
        let main = (self.git_dir != self.common_dir).then(|| self.common_dir.clone());
        main.into_iter()
            .chain(linked)
            .filter_map(|dot_git| Self::at(dot_git.parent()?))
            .filter(|other| other.common_dir == self.common_dir)
            .map(|other| other.work_tree)
    }
}

/// Follows one of git's one-line files that name another path.
fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    fs::metadata(file).ok().filter(|meta| meta.is_file() && meta.len() < 4096)?;
    let text = fs::read_to_string(file).ok()?;
    file.parent()?.join(text.strip_prefix(prefix)?.trim_end()).canonicalize().ok()
}
