//! What can go wrong for a client.

use std::{fmt, io, path::PathBuf};

use tonic::{Code, Status};

/// Why a call gave no result. For an asker, every error is a refusal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The user has no home directory under which to keep approvald's files.
    #[error("this user has no home directory; name one for approvald with --home")]
    NoHome,
    /// No daemon listens, and this client was told not to start one.
    #[error("approvald is not running; any request starts it, as does `approvald`")]
    NotRunning,
    /// The socket is there, but cannot be used.
    #[error("cannot reach approvald at {}: {cause}", socket.display())]
    Unreachable {
        /// The socket.
        socket: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// No daemon listened, and starting one failed.
    #[error("approvald could not start: {0}")]
    StartFailed(String),
    /// The daemon went away during the call.
    #[error("the connection to approvald was lost")]
    Disconnected,
    /// The daemon's process is there, but accepts no connection.
    #[error("{0}; {cure}", cure = .0.cure())]
    Unresponsive(Unresponsive),
    /// The caller's own deadline has passed.
    #[error("approvald did not answer in time")]
    TimedOut,
    /// The request is malformed.
    #[error("{0}")]
    Invalid(String),
    /// The request is past one of the daemon's limits.
    #[error("{0}")]
    OverLimit(String),
    /// The call needs an admitted connection, or the proof was wrong.
    #[error("{0}")]
    NotAdmitted(String),
    /// No such card, grant, session or device. A card that is already settled gives this too.
    #[error("{0}")]
    NotFound(String),
    /// The daemon could not do what was asked, and says why.
    #[error("{0}")]
    Failed(String),
}

/// A daemon that accepts no connection.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Unresponsive {
    /// A signal or a debugger has suspended the process with this id.
    Stopped(u32),
    /// The process with this id runs, but is stuck.
    Stuck(u32),
    /// Its process cannot be seen from here.
    Unknown,
}

impl fmt::Display for Unresponsive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stopped(pid) => {
                write!(f, "approvald (pid {pid}) is suspended, and cannot answer")
            }
            Self::Stuck(pid) => write!(f, "approvald (pid {pid}) does not answer"),
            Self::Unknown => f.write_str("approvald does not answer"),
        }
    }
}

impl Unresponsive {
    /// What the person can do about it.
    pub fn cure(self) -> String {
        match self {
            Self::Stopped(pid) => {
                format!("`kill -CONT {pid}` resumes it, and `kill -KILL {pid}` ends it")
            }
            Self::Stuck(pid) => format!(
                "if that lasts, end it with `kill -KILL {pid}`, and the next request starts a new one"
            ),
            Self::Unknown => "end its process, and the next request starts a new one".into(),
        }
    }
}

impl Error {
    /// Whether the cause is that there is no daemon to talk to.
    pub fn is_no_daemon(&self) -> bool {
        matches!(
            self,
            Self::NotRunning
                | Self::Unreachable { .. }
                | Self::StartFailed(_)
                | Self::Disconnected
                | Self::Unresponsive(_)
        )
    }

    /// The error for a gRPC status that the daemon sent.
    pub(crate) fn of_status(code: Code, message: String) -> Self {
        match code {
            Code::InvalidArgument | Code::AlreadyExists => Self::Invalid(message),
            Code::ResourceExhausted | Code::OutOfRange => Self::OverLimit(message),
            Code::PermissionDenied => Self::NotAdmitted(message),
            Code::NotFound => Self::NotFound(message),
            Code::Unavailable | Code::Unknown | Code::Cancelled | Code::Aborted => {
                Self::Disconnected
            }
            _ => Self::Failed(message),
        }
    }

    pub(crate) fn unknown_reply() -> Self {
        Self::Failed("approvald sent a reply that this client does not know".into())
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        // A status that the daemon sent has no source; one made here wraps the transport's error.
        if std::error::Error::source(&status).is_some() {
            return Self::Disconnected;
        }
        Self::of_status(status.code(), status.message().to_owned())
    }
}
