//! Processes, from `/proc`.

use std::{
    fs::{self, File},
    io::Read,
};

use super::{Process, ProcessId, State};

pub(super) fn find(pid: u32) -> Option<Process> {
    let mut stat = [0; 1024];
    let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut stat).ok()?;
    let stat = String::from_utf8_lossy(&stat[..length]);
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let mut fields = rest.split(' ');
    let state = match fields.next()? {
        "Z" | "X" => State::Zombie,
        "T" | "t" => State::Stopped,
        _ => State::Live,
    };
    let parent = fields.next()?.parse().ok()?;
    let start = fields.nth(17)?.parse().ok()?;
    Some(Process { id: ProcessId { pid, start }, parent, name: name.into(), state })
}

pub(super) fn pids() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub(super) fn args(pid: u32) -> Option<Vec<String>> {
    let line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    Some(String::from_utf8_lossy(&line).split_terminator('\0').map(String::from).collect())
}

pub(super) fn raw_environment(pid: u32) -> Option<Vec<u8>> {
    fs::read(format!("/proc/{pid}/environ")).ok()
}

/// Whether its standard input and output are both a terminal.
pub(super) fn is_on_terminal(pid: u32) -> bool {
    [0, 1].into_iter().all(|fd| {
        let file = fs::read_link(format!("/proc/{pid}/fd/{fd}")).unwrap_or_default();
        file.starts_with("/dev/pts") || file.to_string_lossy().starts_with("/dev/tty")
    })
}
