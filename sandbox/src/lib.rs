//! Confines a command to its workspace, with bubblewrap and Landlock or with Seatbelt.
//!
//! The daemon describes a sandbox as a [`Setup`], which travels as the flags of `approvalctl
//! confine`. [`Sandbox::new`] turns that into a layout, a plain map from paths to what confined code
//! may do there, and each system's backend renders the layout in its own terms. The backend starts
//! `approvalctl` once more, as [`Inside`], which starts the command.
//!
//! Whatever comes out of the sandbox (output, the report, names of files) is confined code's word.
//! It is used to explain, never to grant.

mod blocks;
mod environment;
pub mod git;
mod inside;
mod layout;
mod ports;
mod probe;
mod profile;
mod quarantine;
mod report;
mod sandbox;
mod setup;
pub mod shell;
mod system;
mod toolchains;
mod user_dirs;

use std::{
    io,
    path::{Path, PathBuf},
};

pub use blocks::Block;
pub use inside::Inside;
pub use probe::{Finding, probe};
pub use quarantine::Quarantined;
pub use report::{Report, ReportPipe};
pub use sandbox::{Run, Sandbox};
pub use setup::{Backend, Opened, Setup};
pub use user_dirs::{UserDirs, prune};

/// Why a command could not be confined. It has not run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file that the sandbox needs could not be used.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A program is not installed where it can be trusted.
    #[error("{0} is not installed in a system directory")]
    Missing(&'static str),
    /// The command's directory would be hidden.
    #[error("the sandbox hides {}, where the command would run", .0.display())]
    HiddenDirectory(PathBuf),
    /// The workspace has more secret or unsaved files than mounts can cover.
    #[error("the workspace has {0} secret or unsaved files, and the sandbox can cover {max}", max = profile::MAX_COVERED)]
    TooManyCovered(usize),
    /// The backend failed before it started the command.
    #[error("the sandbox did not start: {0}")]
    NotStarted(String),
    /// The probe got through.
    #[error("the sandbox failed its test: {0}")]
    Leaks(&'static str),
    /// The backend could not be run.
    #[error(transparent)]
    Job(#[from] approvald_terminal::Error),
}

/// Names the file behind an I/O error.
trait At<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { path: path.as_ref().to_owned(), cause })
    }
}
