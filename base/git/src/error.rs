//! Why a repository could not be read.

use std::{io, path::PathBuf};

/// A repository could not be read in full, so nothing may be assumed about it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file could not be read.
    #[error("cannot read {}: {source}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// A file is damaged, or uses a feature of git that is not supported.
    #[error("{} is not understood: {reason}", path.display())]
    NotUnderstood {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
}

impl Error {
    pub(crate) fn not_understood(path: impl Into<PathBuf>, reason: impl ToString) -> Self {
        Self::NotUnderstood { path: path.into(), reason: reason.to_string() }
    }
}
