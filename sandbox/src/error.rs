//! Why a command could not be confined.

use std::{
    io,
    path::{Path, PathBuf},
};

/// Why a command could not be confined. It has not run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The daemon did not accept the ticket, and says why.
    #[error("{0}")]
    Ticket(String),
    /// The daemon could not be asked, or could not prepare the run.
    #[error(transparent)]
    Daemon(approvald_sdk::Error),
    /// The daemon's description of the sandbox cannot be read.
    #[error("the running daemon is of another version ({0}); `approvalctl stop` replaces it")]
    Spec(#[from] serde_json::Error),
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
    /// The workspace has more files that need a rule than this backend can give one.
    #[error("{count} secret or protected files need a rule, and the sandbox takes {max}")]
    TooManyRules {
        /// How many it has.
        count: usize,
        /// The limit.
        max: usize,
    },
    /// Git's hooks could not be redirected into the sandbox.
    #[error("git's hooks could not be confined: {0}")]
    Hooks(Box<Self>),
    /// The guard could not take up its work.
    #[error("the sandbox's files cannot be guarded: {0}")]
    Guard(io::Error),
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

impl Error {
    /// The backend printed `complaint` and gave up.
    pub(crate) fn not_started(complaint: &[u8]) -> Self {
        let complaint = String::from_utf8_lossy(complaint);
        Self::NotStarted(complaint.trim().lines().next().unwrap_or("it gave no reason").into())
    }
}

impl From<approvald_sdk::Error> for Error {
    fn from(error: approvald_sdk::Error) -> Self {
        match error {
            approvald_sdk::Error::NotFound(why) => Self::Ticket(why),
            approvald_sdk::Error::NotRunning => Self::Ticket(
                "its ticket ended when approvald stopped. Run the command itself again".into(),
            ),
            error => Self::Daemon(error),
        }
    }
}

/// Names the file behind an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { path: path.as_ref().to_owned(), cause: cause.into() })
    }
}
