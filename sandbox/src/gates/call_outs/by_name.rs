//! `pkill` and `killall`, which end the session's own jobs with no card.

use std::{
    os::unix::net::UnixStream,
    path::Path,
    process::{Command, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::gates::{Gates, job_processes};

/// The kernel keeps no more of a process's name.
const MAX_NAME_BYTES: usize = 15;

/// A call that only picks processes by their names or arguments.
#[derive(Debug, Eq, PartialEq)]
pub(super) struct ByName {
    signal: Signal,
    /// The arguments with which `pgrep` lists the same processes.
    search: Vec<String>,
}

/// The processes that such a call means.
pub(super) struct Matches {
    signal: Signal,
    of_jobs: Vec<u32>,
    /// Some other process is among them.
    pub has_stranger: bool,
}

impl ByName {
    /// `None` for another program, and for a call with any other flag.
    pub fn parse(argv: &[String]) -> Option<Self> {
        let (program, words) = argv.split_first()?;
        let (name, flags) = words.split_last().filter(|(name, _)| !name.starts_with('-'))?;
        let mut this = Self { signal: Signal::SIGTERM, search: Vec::new() };
        for flag in flags {
            match (program.as_str(), flag.as_str()) {
                ("pkill", "-f" | "-i" | "-x" | "--full" | "--exact") => {
                    this.search.push(flag.clone());
                }
                ("pkill", "--") | ("killall", "-q") => {}
                _ => this.signal = signal_named(flag.strip_prefix('-')?)?,
            }
        }
        match program.as_str() {
            "pkill" => this.search.extend(["--".into(), name.clone()]),
            "killall" if is_plain_name(name) => this.search.extend(["-x".into(), name.clone()]),
            _ => return None,
        }
        Some(this)
    }

    /// Asks the real `pgrep` which processes are meant. `None` if that fails. The stand-in at the other
    /// end of `caller` is left out, as `pkill` leaves out itself, and so are the shells above it.
    pub fn matches(&self, pgrep: &Path, gates: &Gates, caller: &UnixStream) -> Option<Matches> {
        let stand_in = rustix::net::sockopt::socket_peercred(caller).ok()?.pid;
        let callers = job_processes::with_ancestors(stand_in.as_raw_pid().cast_unsigned());
        let mut command = Command::new(pgrep);
        command.args(&self.search).env_clear().env("LC_ALL", "C.UTF-8");
        let listed = command.stdin(Stdio::null()).output().ok()?;
        // It exits with 1 if nothing matches.
        listed.status.code().filter(|code| *code <= 1)?;
        let pids = String::from_utf8_lossy(&listed.stdout);
        let pids = pids.lines().filter_map(|line| line.parse().ok());
        let jobs = job_processes::of_session(gates);
        let (of_jobs, others): (Vec<u32>, Vec<u32>) = pids
            .filter(|pid| !callers.contains(pid))
            .partition(|pid| jobs.iter().any(|job| job.confined.contains(pid)));
        let is_stranger = |pid: &u32| !jobs.iter().any(|job| job.wrappers.contains(pid));
        Some(Matches { signal: self.signal, of_jobs, has_stranger: others.iter().any(is_stranger) })
    }
}

impl Matches {
    /// Signals those of the session's jobs, and returns the status that the program would.
    pub fn send_signal(&self) -> u8 {
        let sent =
            self.of_jobs.iter().map(|pid| kill(Pid::from_raw(pid.cast_signed()), self.signal));
        u8::from(sent.filter(Result::is_ok).count() == 0)
    }
}

/// Whether `pgrep -x` takes `name` as `killall` does, which knows no patterns but longer names.
fn is_plain_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
}

/// The signal that `9`, `KILL` or `SIGKILL` names.
fn signal_named(word: &str) -> Option<Signal> {
    match word.parse::<i32>() {
        Ok(number) => Signal::try_from(number).ok(),
        Err(_) => format!("SIG{}", word.trim_start_matches("SIG")).parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<(Signal, String)> {
        let call = ByName::parse(&shlex::split(line).unwrap())?;
        Some((call.signal, call.search.join(" ")))
    }

    #[test]
    fn only_a_signal_and_a_name_are_understood() {
        assert_eq!(parse("pkill -f 'a b'"), Some((Signal::SIGTERM, "-f -- a b".into())));
        assert_eq!(parse("pkill -9 -x a"), Some((Signal::SIGKILL, "-x -- a".into())));
        assert_eq!(parse("killall -q -HUP a"), Some((Signal::SIGHUP, "-x a".into())));
        assert_eq!(parse("killall a-very-long-program"), None);
        for line in ["pkill", "pkill -f", "pkill -F pids", "pkill -u me a", "killall a.*", "ps a"] {
            assert_eq!(parse(line), None, "{line}");
        }
    }
}
