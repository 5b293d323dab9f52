//! What every command shares: its home, its output and its exit codes.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use anyhow::Result;
use approvald_base::text::escape;
use approvald_sdk::{Answerer, Asker, Error, Home, Outcome, args::EXIT_USAGE};
use approvald_view::{Row, Terminal, Tone};
use serde::Serialize;
use serde_json::json;

pub(crate) const DONE: Result<ExitCode> = Ok(ExitCode::SUCCESS);
const EXIT_PAUSED: u8 = 2;
const EXIT_NO_DAEMON: u8 = 69;
/// As for a program that SIGPIPE ended. Never 0, which would read as an allow.
const EXIT_BROKEN_PIPE: u8 = 141;

/// A command line that clap accepts, and that makes no sense.
#[derive(Debug)]
pub(crate) struct Usage(pub(crate) String);

impl Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

pub(crate) struct Ui {
    pub(crate) home: Home,
    pub(crate) json: bool,
}

impl Ui {
    pub(crate) async fn asker(&self) -> Result<Asker> {
        Ok(Asker::connect(&self.home).await?)
    }

    /// A connection that is not admitted.
    pub(crate) async fn answerer(&self) -> Result<Answerer> {
        Ok(Answerer::connect(&self.home).await?)
    }

    /// Prints a command's result: `value` as a line of JSON, or else `text`.
    pub(crate) fn result(
        &self,
        value: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> Result<ExitCode> {
        if self.json {
            print(serde_json::to_string(value)?)?;
        } else {
            print(text().trim_end())?;
        }
        DONE
    }
}

/// Prints a line.
pub(crate) fn print(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

/// Tells the person something that is not the command's result.
pub(crate) fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// As [`note`], for sentences: on a terminal, lines break between words.
pub(crate) fn say(text: &str) {
    if io::stderr().is_terminal() {
        note(Terminal::of(io::stderr()).rows(&[Row::ours(text, Tone::Plain)]).trim_end());
    } else {
        note(text);
    }
}

/// `rows`, laid out for standard output.
pub(crate) fn rows(rows: &[Row]) -> String {
    Terminal::of(io::stdout()).rows(rows)
}

pub(crate) fn exit_code(outcome: Outcome) -> ExitCode {
    match outcome {
        Outcome::Allowed | Outcome::Confined => ExitCode::SUCCESS,
        Outcome::Paused => EXIT_PAUSED.into(),
        _ => ExitCode::FAILURE,
    }
}

pub(crate) fn fail(error: &anyhow::Error, as_json: bool) -> ExitCode {
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return EXIT_BROKEN_PIPE.into();
    }
    let message = format!("{error:#}");
    note(format_args!("approvalctl: {}", escape(&message)));
    if as_json {
        let _ = print(json!({"type": "error", "message": message}));
    }
    match error.downcast_ref::<Error>() {
        Some(error) if error.is_no_daemon() => EXIT_NO_DAEMON.into(),
        Some(Error::Invalid(_) | Error::NoHome) => EXIT_USAGE.into(),
        _ if error.is::<Usage>() => EXIT_USAGE.into(),
        _ => ExitCode::FAILURE,
    }
}
