//! What a snapshot is asked to save, how much it takes on, and why it leaves something out.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};

/// What one command puts at risk. The paths are absolute and hold no links. They need not exist.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The work trees that the command works in. The record is kept under the first, and is listed
    /// in all of them.
    pub work_trees: Vec<PathBuf>,
    /// It may change any file of the work trees.
    pub whole: bool,
    /// What it deletes or moves away. That is saved whatever its size, by links where they will do.
    pub deleted: Vec<PathBuf>,
    /// What it writes. That is copied whatever its size.
    pub written: Vec<PathBuf>,
    /// It may change the index, the branches, the tags or the stashes.
    pub git: bool,
    /// It may delete the objects of git that nothing refers to any more, as `git gc` does.
    pub prunes: bool,
    /// It runs in the sandbox, which enforces the [`Inventory`](crate::Inventory).
    pub confined: bool,
    /// Its sandbox has a guard, which makes files read-only cheaply, and syncs
    /// [what is left to sync](crate::Snapshot::unsynced) before the command starts.
    pub guarded: bool,
    /// The temp folders that it shares with other programs.
    pub temp_dirs: Vec<PathBuf>,
    /// Its line and its directory. An entry of a temp folder that occurs in this text is saved and
    /// stays writable.
    pub mentions: String,
    /// What a card has promised of the files in the work trees.
    pub promise: Promise,
    /// It is not yet known whether the command will run.
    pub tentative: bool,
}

impl Scope {
    /// All of one work tree, for a confined command.
    pub fn confined(work_tree: &Path) -> Self {
        Self { work_trees: vec![work_tree.into()], whole: true, confined: true, ..Self::default() }
    }

    /// All of one work tree and its repository, for a command that runs outside the sandbox.
    pub fn unconfined(work_tree: &Path) -> Self {
        Self { work_trees: vec![work_tree.into()], whole: true, git: true, ..Self::default() }
    }

    /// Whether git's folder of objects at `dir` may lose any.
    pub(crate) fn drops_objects_in(&self, dir: &Path) -> bool {
        self.prunes || self.deleted.iter().any(|it| dir.starts_with(it) || it.starts_with(dir))
    }
}

/// Which files of the work trees are copied whatever their size, if they cannot be linked.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Promise {
    /// None.
    #[default]
    Nothing,
    /// Those that git tracks.
    Tracked,
    /// All that are not derived.
    Everything,
}

/// Why undo does not cover a path.
// Records of both formats store the position of the variant.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Gap {
    /// It lies outside the workspace, or in another work tree.
    Outside,
    /// It is build output or a fetched dependency, which a tool can make again.
    Derived,
    /// It is a repository's own data.
    Repository,
    /// It is a secret file in a snapshot of format 1, which left those out.
    Secret,
    /// It is past one of the [`Limits`].
    TooLarge,
    /// It cannot be read.
    Unreadable,
    /// It has another name elsewhere, which a write would change as well.
    Shared,
    /// The snapshot does not take it in.
    NotInScope,
}

impl Gap {
    /// The reason, as words that follow "it is".
    pub fn reason(self) -> &'static str {
        match self {
            Self::Outside => "outside the workspace",
            Self::Derived => "build output or a dependency",
            Self::Repository => "git's own data",
            Self::Secret => "a secret file",
            Self::TooLarge => "too large to save",
            Self::Unreadable => "unreadable",
            Self::Shared => "hard-linked from elsewhere",
            Self::NotInScope => "not saved first",
        }
    }
}

/// How many bytes of new copies one snapshot makes of one kind of file.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// A file that takes up more is not copied.
    pub file_bytes: u64,
    /// Past this sum, the heaviest folders are not copied.
    pub total_bytes: u64,
}

impl Allowance {
    pub(crate) const UNLIMITED: Self = Self { file_bytes: u64::MAX, total_bytes: u64::MAX };
}

/// Of what is about to be deleted, small files are copied, and the rest is linked.
pub(crate) const BEFORE_DELETION: Allowance =
    Allowance { file_bytes: 1 << 20, total_bytes: 64 << 20 };

/// How much the store takes on.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For tracked and secret files whose content git does not hold.
    pub tracked: Allowance,
    /// For all other files.
    pub untracked: Allowance,
    /// Past this many files and folders in a work tree, the snapshot fails.
    pub entries: usize,
    /// A work tree with no more entries is walked for every snapshot. That is quick, and sees even
    /// the changes that the kernel does not report.
    pub always_walked: usize,
    /// A work tree with more folders is walked in place of being watched.
    pub watches: usize,
    /// Past this many reported changes, the next snapshot walks the work tree.
    pub reported_changes: usize,
    /// The most bytes that one snapshot writes, besides the limit of half the free space.
    pub room: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            tracked: Allowance { file_bytes: 1 << 30, total_bytes: 2 << 30 },
            untracked: Allowance { file_bytes: 256 << 20, total_bytes: 512 << 20 },
            entries: 2_000_000,
            always_walked: 5_000,
            watches: 200_000,
            reported_changes: 100_000,
            room: u64::MAX,
        }
    }
}

/// How much history each project keeps. Its newest record is kept whatever its size.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// Older records go.
    pub age: Duration,
    /// Past this many, the oldest go.
    pub records: usize,
    /// Past this sum of copies that only records need, the oldest go.
    pub bytes: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { age: Duration::from_hours(7 * 24), records: 2000, bytes: 4 << 30 }
    }
}

/// Where the store lies, and what it takes on.
#[derive(Debug)]
pub(crate) struct Settings {
    /// approvald's state directory, which no snapshot enters.
    pub state_dir: PathBuf,
    /// The person's home, for git's settings.
    pub home: PathBuf,
    pub limits: Limits,
}
