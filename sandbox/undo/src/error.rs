//! Why a snapshot could not be taken or brought back.

use std::{
    io,
    path::{Path, PathBuf},
};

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
    /// The workspace is past [`Limits::entries`](crate::Limits::entries).
    #[error("the workspace holds more than {0} files and folders, which is too many to save")]
    TooManyFiles(usize),
    /// The copies would take more than half of the free space at this path.
    #[error("the disk that holds {} is too full for the copies", .0.display())]
    NoRoom(PathBuf),
    /// A file of the store is missing, or is not what was written.
    #[error("the saved copy in {} is missing or damaged", .0.display())]
    Damaged(PathBuf),
    /// git could not read or change a repository.
    #[error("git failed in {}: {message}", work_tree.display())]
    Git {
        /// The repository's work tree.
        work_tree: PathBuf,
        /// What went wrong.
        message: String,
    },
    /// No record has this name.
    #[error("no snapshot is called {0:?}; `approvalctl undo --list` shows them")]
    Unknown(String),
    /// No record belongs to a session of this name.
    #[error(
        "no saved command belongs to a session called {0:?}; `approvalctl undo --list` shows them"
    )]
    UnknownSession(String),
    /// Several records, or several sessions, start with this name.
    #[error("several snapshots match {0:?}; give more of the id")]
    Ambiguous(String),
    /// The id cannot name a record.
    #[error("{0:?} is not a request id")]
    BadId(String),
}

impl Error {
    /// Whether more free space would have avoided it.
    pub(crate) fn is_lack_of_room(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        match self {
            Self::NoRoom(_) => true,
            Self::Io { cause, .. } => matches!(cause.kind(), StorageFull | QuotaExceeded),
            _ => false,
        }
    }
}

/// Names the file behind an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { path: path.to_owned(), cause: cause.into() })
    }
}
