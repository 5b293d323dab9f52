//! Where a session works.

use std::path::{Path, PathBuf};

/// Where a session works. Its paths hold no symbolic links.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Workspace {
    /// The directory or work tree in which the session started, then the repository's other work
    /// trees. Empty for a session that started in the home or above it.
    pub roots: Vec<PathBuf>,
    /// The repository's git directories: the work tree's own, then the common one if it differs.
    pub git_dirs: Vec<PathBuf>,
    /// The directory in which the session started, which may lie below a root.
    pub start: Option<PathBuf>,
}

impl Workspace {
    /// The directory or work tree in which the session started.
    pub fn root(&self) -> Option<&Path> {
        self.roots.first().map(PathBuf::as_path)
    }
}
