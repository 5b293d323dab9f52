//! The processes of a job, and what they are waiting for.

#[cfg_attr(target_os = "linux", path = "process/linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "process/macos.rs")]
mod system;

use std::{collections::HashMap, ops::RangeBounds};

pub(crate) use approvald_base::process::Process;
use rustix::process::{Pid, Signal};
pub(crate) use system::{attention, bytes_read};

/// How a process attends to the terminal. A later one says more.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux can tell"))]
pub(crate) enum Attention {
    /// It runs, or waits for something else.
    Elsewhere,
    /// The system does not say, as for `sudo`.
    Unknown,
    /// It waits for any of several things, perhaps the terminal among them.
    Several,
    /// It waits for the terminal and for no connection, in a loop that may have timers too.
    Watching,
    /// It waits for the terminal alone.
    Reading,
}

/// `root` and its descendants, of those generations only. `root` is generation 0.
pub(crate) fn family(root: Pid, generations: impl RangeBounds<usize>) -> Vec<Process> {
    let root = root.as_raw_nonzero().get().cast_unsigned();
    let mut level = Vec::new();
    let mut children: HashMap<u32, Vec<Process>> = HashMap::new();
    for process in Process::all() {
        if process.id.pid == root {
            level.push(process);
        } else {
            children.entry(process.parent).or_default().push(process);
        }
    }
    let mut found = Vec::new();
    let mut generation = 0;
    while !level.is_empty() {
        let next = level.iter().filter_map(|it| children.remove(&it.id.pid)).flatten().collect();
        if generations.contains(&generation) {
            found.append(&mut level);
        }
        level = next;
        generation += 1;
    }
    found
}

/// Signals each process that is still there.
pub(crate) fn signal(processes: &[Process], signal: Signal) {
    for pid in processes.iter().filter_map(|process| Pid::from_raw(process.id.pid.cast_signed())) {
        let _ = rustix::process::kill_process(pid, signal);
    }
}
