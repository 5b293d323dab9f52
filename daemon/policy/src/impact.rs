//! What a call may destroy, for a card to measure.

use std::path::PathBuf;

/// Something that a call may destroy. Paths are absolute, with links resolved.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Impact {
    /// Paths are deleted. They need not exist.
    Delete {
        /// The paths.
        paths: Vec<PathBuf>,
        /// Directories go too, with all that they hold.
        recursive: bool,
    },
    /// A path is deleted that is computed, or that an earlier part of the line may have filled.
    DeleteUnknown,
    /// An existing file's content is replaced.
    Overwrite {
        /// The file.
        path: PathBuf,
    },
    /// Uncommitted changes to tracked files are discarded.
    DiscardChanges {
        /// The directory in which git runs.
        dir: PathBuf,
        /// Which files, relative to `dir`. Empty: the whole work tree.
        pathspecs: Vec<String>,
        /// Staged changes go too.
        staged: bool,
    },
    /// `git clean` deletes untracked files.
    Clean {
        /// The directory in which git runs.
        dir: PathBuf,
        /// Those of `-d`, `-x` and `-X` that were given.
        flags: Vec<&'static str>,
        /// Which files, relative to `dir`. Empty: all below it.
        pathspecs: Vec<String>,
    },
    /// Stashes are dropped.
    DropStash {
        /// The directory in which git runs.
        dir: PathBuf,
        /// Which one, such as `stash@{0}`. `None`: all of them.
        stash: Option<String>,
    },
    /// A branch is deleted or moved, perhaps off commits that nothing else holds.
    DropBranch {
        /// The directory in which git runs.
        dir: PathBuf,
        /// The branch.
        branch: String,
    },
    /// A push may replace commits on the remote.
    ForcePush {
        /// The directory in which git runs.
        dir: PathBuf,
        /// The remote. `None`: the current branch's.
        remote: Option<String>,
        /// The refspecs, without a leading `+`. Empty: the current branch.
        refspecs: Vec<String>,
    },
    /// A path that seems to lie in the workspace leads out of it through a link.
    ThroughLink {
        /// The path as it was written.
        written: String,
        /// Where it leads.
        target: PathBuf,
    },
}
