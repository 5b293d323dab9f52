//! What the kernel says about a process, and about those above it.

#[cfg_attr(target_os = "macos", path = "process/macos.rs")]
#[cfg_attr(not(target_os = "macos"), path = "process/linux.rs")]
mod platform;

use std::iter;

/// The programs that may stand between an agent and its hook.
const LAUNCHERS: [&str; 9] = ["sh", "bash", "dash", "zsh", "ksh", "fish", "ash", "env", "timeout"];
const MAX_ANCESTORS: usize = 32;

/// Names one process for good: a process id is reused, but never with the same start time.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub struct ProcessId {
    /// Zero for a process that the kernel cannot name, such as one outside this container.
    pub pid: u32,
    /// When it started, in the system's own unit.
    pub start: u64,
}

impl ProcessId {
    /// Whether the kernel could name it.
    pub fn is_known(self) -> bool {
        self.pid != 0
    }

    /// Whether it still runs.
    pub fn is_alive(self) -> bool {
        Process::find(self.pid).is_some_and(|found| found.id == self)
    }
}

/// Whether a process can do any work.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum State {
    /// It runs, or waits for something.
    #[default]
    Live,
    /// A signal or a debugger has suspended it.
    Stopped,
    /// Its main thread has exited, and its parent has not yet collected it.
    Zombie,
}

/// A process, as it was when it was looked up.
#[derive(Clone, Debug, Default)]
pub struct Process {
    /// Which one it is.
    pub id: ProcessId,
    /// The process id of its parent.
    pub parent: u32,
    /// The name of its program, cut to the kernel's limit.
    pub name: String,
    /// Whether it can do any work.
    pub state: State,
}

/// Bytes that hold the variables of the process `pid`, if the system hands them out.
pub fn raw_environment(pid: u32) -> Option<Vec<u8>> {
    platform::raw_environment(pid)
}

impl Process {
    /// The running process with this id.
    pub fn find(pid: u32) -> Option<Self> {
        platform::find(pid).filter(|found| found.state != State::Zombie)
    }

    /// Every process that this one can see, zombies included.
    pub fn all() -> impl Iterator<Item = Self> {
        platform::pids().into_iter().filter_map(platform::find)
    }

    /// Its command line, if the system shows it.
    pub fn args(&self) -> Option<Vec<String>> {
        platform::args(self.id.pid)
    }

    /// Whether it runs in a terminal.
    pub fn is_on_terminal(&self) -> bool {
        platform::is_on_terminal(self.id.pid)
    }

    /// This process.
    pub fn current() -> Option<Self> {
        Self::find(std::process::id())
    }

    /// Its parent, that one's parent, and so on.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        let mut next = self.parent;
        iter::from_fn(move || Self::find(next).inspect(|found| next = found.parent))
            .take(MAX_ANCESTORS)
    }

    /// For a hook, the agent that started it: its nearest ancestor that is not a shell or the like.
    pub fn agent(&self) -> Option<Self> {
        self.ancestors().find(|found| !LAUNCHERS.contains(&&*found.name) || found.parent <= 1)
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_child_is_found_with_its_parent_and_arguments_until_it_ends() {
        let mut child = Command::new("cat").arg("-").stdin(Stdio::piped()).spawn().unwrap();
        let found = Process::all().find(|found| found.id.pid == child.id()).unwrap();
        assert_eq!(found.ancestors().next().unwrap().id, Process::current().unwrap().id);
        assert!(found.id.is_alive() && !found.is_on_terminal());
        assert_eq!(
            Process::current().unwrap().args().unwrap()[0],
            std::env::args().next().unwrap()
        );
        child.wait().unwrap();
        assert!(!found.id.is_alive());
    }
}
