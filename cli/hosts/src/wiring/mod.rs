//! Putting the hooks into the hosts' settings, checking them, and taking them out.
//!
//! Changes are made to a [`Draft`] first, so that they can be shown, and so that a host with one
//! unreadable file is left wholly alone. A [`Ledger`] then writes them, and remembers what was
//! there.

mod draft;
mod hook_file;
mod host_config;
mod ledger;
pub mod service;

use std::{
    fmt::Display,
    io,
    path::{Path, PathBuf},
};

use serde::Serialize;

pub use self::{
    draft::{Change, Draft},
    host_config::{HostConfig, Installation},
    ledger::Ledger,
};
pub(crate) use self::{
    hook_file::{HookFile, setting, switched},
    host_config::Wiring,
};

/// How long hosts are told to wait for the hook: a day, which is longer than any card should wait,
/// and fits Gemini CLI's 32 bits of milliseconds.
pub(crate) const TIMEOUT_SECS: u64 = 86_400;

/// Why settings could not be read or changed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A file is not what its host expects.
    #[error("{} cannot be parsed: {why}", path.display())]
    Unparsed {
        /// The file.
        path: PathBuf,
        /// What is wrong, and where.
        why: String,
    },
    /// A file changed between being read and being written.
    #[error("{} changed in the meantime; run the command again", .0.display())]
    Changed(PathBuf),
    /// A path cannot be written into settings.
    #[error("{0:?} is not valid UTF-8 or holds a control character; choose another path")]
    OddPath(PathBuf),
    /// The hook's executable is not beside `approvalctl`.
    #[error("{} is missing; install it beside approvalctl", .0.display())]
    NoHook(PathBuf),
    /// A service's template was edited, and no longer has the text that stands for a path.
    #[error("this build's service template does not hold `{0}` exactly once")]
    Template(&'static str),
    /// The service manager refused.
    #[error("`{command}` failed: {why}")]
    Service {
        /// What was run.
        command: String,
        /// What it said.
        why: String,
    },
}

impl Error {
    pub(crate) fn unparsed(path: &Path, why: impl Display) -> Self {
        Self::Unparsed { path: path.into(), why: why.to_string() }
    }

    fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::File { path: path.into(), cause }
    }
}

/// A reason why a hook would not guard a session.
#[derive(Debug, Serialize)]
pub struct Fault {
    /// What is wrong.
    pub problem: String,
    /// What to do about it.
    pub fix: String,
}

impl Fault {
    /// A problem and its fix.
    pub fn new(problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { problem: problem.into(), fix: fix.into() }
    }

    /// A problem that `setup` mends.
    pub fn mended_by_setup(problem: impl Into<String>) -> Self {
        Self::new(problem, "run `approvalctl setup`")
    }

    pub(crate) fn unwired() -> Self {
        Self::mended_by_setup("the hook is not installed")
    }

    pub(crate) fn switched_off(file: &Path, key: &str) -> Self {
        Self::new(
            format!("the hook is switched off by `{key}` in {}", file.display()),
            "remove that setting",
        )
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::new(error.to_string(), "mend that file, then run `approvalctl setup`")
    }
}
