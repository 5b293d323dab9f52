//! Processes, as `ps` shows them. macOS does not tell what a process is blocked on.

use std::process::Command;

use super::{Attention, Process};

pub(crate) fn all() -> Vec<Process> {
    let listing = Command::new("/bin/ps").args(["-axco", "pid=,ppid=,comm="]).output();
    let listing = listing.map(|output| output.stdout).unwrap_or_default();
    let process = |line: &str| {
        let mut words = line.split_whitespace();
        let (pid, parent) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        Some(Process { pid, parent, name: words.next()?.into() })
    };
    String::from_utf8_lossy(&listing).lines().filter_map(process).collect()
}

pub(crate) fn attention(_process: &Process, _terminal: u64) -> Attention {
    Attention::Unknown
}

pub(crate) fn bytes_read(_process: &Process) -> u64 {
    0
}
