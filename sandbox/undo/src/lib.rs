//! Snapshots of a workspace from before a command, and the means to bring them back.
//!
//! [`Store::begin`] saves the files before a command and [`Store::finish`] notes what it left.
//! [`Store::plan`] compares both with the present, so that [`Store::undo`] restores what that
//! command changed and nothing that was edited since.
//!
//! No program runs, git included: a repository's filters and hooks are code. Files are copied once
//! into a store addressed by content, and one whose size, inode and times are as before is not read.

mod capture;
mod coverage;
mod manifest;
mod objects;
mod plan;
mod prune;
mod record;
mod restore;
mod store;
mod walk;

use std::{
    io,
    path::{Path, PathBuf},
};

pub use coverage::{Gap, Limits, gap};
pub use plan::{Change, Obstacle, Options, Plan, Step};
pub use prune::Retention;
pub use record::{Label, Record, Scope, Tally};
pub use store::{Inventory, Store};

/// Why a snapshot could not be taken or brought back.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file of the store or the workspace could not be used.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The workspace is past [`Limits::entries`].
    #[error("the workspace holds more than {0} files and folders, which is too many to save")]
    TooManyFiles(usize),
    /// The copies would take more than half of the free space.
    #[error("saving {megabytes} MiB would take over half the free space at {}", dir.display())]
    NoRoom {
        /// Their size.
        megabytes: u64,
        /// Where they would go.
        dir: PathBuf,
    },
    /// A file of the store is not what was written.
    #[error("the saved copy {} is damaged", .0.display())]
    Damaged(PathBuf),
    /// No record has this name.
    #[error("no snapshot is called {0:?}; `approvalctl undo --list` shows them")]
    Unknown(String),
    /// Several records start with this name.
    #[error("several snapshots match {0:?}; give more of the id")]
    Ambiguous(String),
    /// The id cannot name a record.
    #[error("{0:?} is not a request id")]
    BadId(String),
}

/// Names the file behind an I/O error.
trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { path: path.to_owned(), cause: cause.into() })
    }
}
