//! Fetches a credential's value from the command that prints it.

use std::{
    io::{self, IsTerminal, Read},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal};

use crate::{Masker, Secret, exit_code, process};

/// Half of what Linux lets one variable hold.
const MAX_VALUE_BYTES: usize = 64 << 10;
/// How long a source's complaint is waited for, since an agent that it started may hold the pipe.
const COMPLAINT_WAIT: Duration = Duration::from_millis(500);

/// Why a source gave no value. It never holds any of one.
#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    /// It did not start, or could not be read.
    #[error("could not be run: {0}")]
    Io(#[from] io::Error),
    /// It failed.
    #[error("ended with status {status}{}{complaint}", if complaint.is_empty() { "" } else { ": " })]
    Failed {
        /// Its status.
        status: u8,
        /// The last line of its standard error.
        complaint: String,
    },
    /// It was ended, with all that it had started.
    #[error("did not finish within {} s", .0.as_secs())]
    TimedOut(Duration),
    /// What it printed cannot be a variable's value.
    #[error("printed {0}")]
    Unusable(&'static str),
}

/// What `source` prints, without its last line break. It may prompt at the terminal.
pub fn fetch(mut source: Command, limit: Duration) -> Result<Secret, SourceError> {
    let deadline = Instant::now() + limit;
    let input = if io::stdin().is_terminal() { Stdio::inherit() } else { Stdio::null() };
    let mut child = source.stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let pid = Pid::from_child(&child);
    let (output, errors) = (read_apart(child.stdout.take()), read_apart(child.stderr.take()));
    let (tell, ended) = mpsc::channel();
    thread::spawn(move || tell.send(child.wait()));

    let left = || deadline.saturating_duration_since(Instant::now());
    let Ok(status) = ended.recv_timeout(left()) else {
        process::signal(&process::family(pid, ..), Signal::KILL);
        return Err(SourceError::TimedOut(limit));
    };
    let mut value = output.recv_timeout(left()).map_err(|_| SourceError::TimedOut(limit))??;
    if value.len() > MAX_VALUE_BYTES {
        return Err(SourceError::Unusable("more than 64 KiB"));
    }
    let line = value.strip_suffix(b"\n").map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    let length = line.map_or(value.len(), <[u8]>::len);
    value.truncate(length);
    match exit_code(status?) {
        0 if value.is_empty() => Err(SourceError::Unusable("nothing")),
        0 if value.contains(&0) => Err(SourceError::Unusable("a NUL byte")),
        0 => Ok(value),
        status => {
            let errors = errors.recv_timeout(COMPLAINT_WAIT).ok().and_then(Result::ok);
            let mut masker = Masker::new(&[value]);
            let shown = [masker.push(&errors.unwrap_or_default()), masker.finish()].concat();
            let shown = String::from_utf8_lossy(&shown);
            let complaint = shown.trim().lines().last().unwrap_or_default().into();
            Err(SourceError::Failed { status, complaint })
        }
    }
}

/// Reads on a thread of its own, up to one byte past the limit.
fn read_apart(stream: Option<impl Read + Send + 'static>) -> mpsc::Receiver<io::Result<Secret>> {
    let (tell, told) = mpsc::channel();
    if let Some(stream) = stream {
        thread::spawn(move || {
            let mut bytes = Secret::new(Vec::with_capacity(MAX_VALUE_BYTES + 1));
            let read = stream.take(MAX_VALUE_BYTES as u64 + 1).read_to_end(&mut bytes);
            tell.send(read.map(|_| bytes))
        });
    }
    told
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from(script: &str) -> Result<String, String> {
        let mut source = Command::new("sh");
        source.args(["-c", script]);
        let value = fetch(source, Duration::from_secs(60)).map_err(|error| error.to_string())?;
        Ok(String::from_utf8(value.to_vec()).unwrap())
    }

    #[test]
    fn a_value_loses_its_last_line_break_and_nothing_else() {
        assert_eq!(from(r"printf ' a\nb \r\n'").unwrap(), " a\nb ");
    }

    #[test]
    fn a_failure_is_named_without_the_value() {
        let error = from("echo hunter2; echo bad hunter2 >&2; exit 3").unwrap_err();
        assert_eq!(error, "ended with status 3: bad [masked]");
    }

    #[test]
    fn what_no_variable_can_hold_is_refused() {
        assert_eq!(from("echo").unwrap_err(), "printed nothing");
        assert_eq!(from(r"printf 'a\0'").unwrap_err(), "printed a NUL byte");
        assert_eq!(from("yes").unwrap_err(), "printed more than 64 KiB");
    }
}
