//! Why the daemon could not do what a client asked.

/// A failure, by what it means for the client. Its text is masked, escaped and meant for people.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The request is malformed.
    #[error("{0}")]
    Invalid(String),
    /// The request is past one of the daemon's limits.
    #[error("{0}")]
    OverLimit(String),
    /// It needs a channel of the person's.
    #[error("{0}")]
    NotAdmitted(String),
    /// No card, grant, session or device has that name.
    #[error("{0}")]
    NotFound(String),
    /// The request is sound, but cannot be carried out.
    #[error("{0}")]
    Failed(String),
    /// The client stopped waiting.
    #[error("the caller left")]
    Cancelled,
    /// Some work panicked.
    #[error("approvald hit a bug; its log has more")]
    Bug,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn invalid(why: impl Into<String>) -> Self {
        Self::Invalid(why.into())
    }

    pub(crate) fn not_admitted(why: impl Into<String>) -> Self {
        Self::NotAdmitted(why.into())
    }

    pub(crate) fn not_found(why: impl Into<String>) -> Self {
        Self::NotFound(why.into())
    }

    pub(crate) fn failed(why: impl Into<String>) -> Self {
        Self::Failed(why.into())
    }
}

impl From<approvald_store::Error> for Error {
    fn from(cause: approvald_store::Error) -> Self {
        Self::Failed(cause.to_string())
    }
}
