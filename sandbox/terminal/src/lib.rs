//! Runs a command in the foreground: live prompts, masked output and a limit on waiting for input.
//!
//! A [`Job`] behaves as if the caller had started the command itself. At a terminal it gets a
//! pseudo-terminal of its own, so that its output can be read on the way; elsewhere it inherits the
//! caller's streams, or gets pipes where its output has to be masked or observed.

mod job;
mod mask;
mod process;
mod prompt;
mod screen;
mod signals;
mod source;
mod streams;
mod turn;
mod waiting;

use std::io;

pub use job::{Ending, Job, Kind, Observer, Release, exit_code};
pub use mask::{LaterSecrets, Masker, Secret};
pub use prompt::{Prompt, Question};
pub use source::{SourceError, fetch};
pub use turn::Turn;
pub use waiting::Wait;

/// Why a job could not be run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The program did not start.
    #[error("cannot start {program}: {cause}")]
    Start {
        /// The program.
        program: String,
        /// What the system said.
        cause: io::Error,
    },
    /// No pseudo-terminal could be had.
    #[error("cannot give the command a terminal: {0}")]
    Terminal(#[from] pty_process::Error),
    /// A stream or a signal could not be set up or read.
    #[error("cannot attend to the command: {0}")]
    Io(#[from] io::Error),
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::Io(errno.into())
    }
}
