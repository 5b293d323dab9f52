//! What a process waits for, as `/proc` shows it to its ancestors.

use std::{
    fs::{self, File},
    os::unix::fs::{FileExt, FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
};

use super::{Attention, Process};

/// `/dev/tty`, which stands for a process's own terminal.
const OWN_TERMINAL: u64 = libc::makedev(5, 0);

/// How `process` attends to the terminal whose device number is `terminal`.
pub(crate) fn attention(process: &Process, terminal: u64) -> Attention {
    let threads = entries(format!("/proc/{}/task", process.id.pid));
    threads.map(|dir| Thread { dir, terminal }.attention()).max().unwrap_or(Attention::Elsewhere)
}

/// A count that rises whenever `process` reads.
pub(crate) fn bytes_read(process: &Process) -> u64 {
    let text = fs::read_to_string(format!("/proc/{}/io", process.id.pid)).unwrap_or_default();
    text.split_whitespace().nth(1).and_then(|count| count.parse().ok()).unwrap_or_default()
}

fn entries(dir: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

struct Thread {
    dir: PathBuf,
    terminal: u64,
}

impl Thread {
    fn attention(&self) -> Attention {
        let Ok(call) = fs::read_to_string(self.dir.join("syscall")) else {
            return Attention::Unknown;
        };
        let mut words = call.split_whitespace();
        let number = words.next().and_then(|word| word.parse().ok());
        let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        let (Some(number), Some(first), Some(second)) = (number, argument(), argument()) else {
            return Attention::Elsewhere;
        };
        let alone = |fd: Option<u64>| match fd {
            Some(fd) if self.is_terminal(fd) => Attention::Reading,
            _ => Attention::Elsewhere,
        };
        let select = || match first {
            0 => Attention::Elsewhere,
            1 => alone((second != 0).then_some(0)),
            _ => Attention::Several,
        };
        let poll = || match second {
            0 => Attention::Elsewhere,
            1 => alone(self.descriptor_at(first)),
            _ => Attention::Several,
        };
        match number {
            libc::SYS_read | libc::SYS_readv | libc::SYS_splice => alone(Some(first)),
            libc::SYS_pselect6 => select(),
            libc::SYS_ppoll => poll(),
            libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => self.epoll(first),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_select => select(),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_poll => poll(),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_epoll_wait => self.epoll(first),
            _ => Attention::Elsewhere,
        }
    }

    fn epoll(&self, fd: u64) -> Attention {
        let info = fs::read_to_string(self.dir.join(format!("fdinfo/{fd}"))).unwrap_or_default();
        let watched = info.lines().filter_map(|line| line.strip_prefix("tfd:"));
        let watched: Vec<u64> =
            watched.filter_map(|line| line.split_whitespace().next()?.parse().ok()).collect();
        let is_socket = |fd: &u64| self.file(*fd).is_some_and(|it| it.file_type().is_socket());
        if !watched.iter().any(|fd| self.is_terminal(*fd)) {
            Attention::Elsewhere
        } else if watched.iter().any(is_socket) {
            Attention::Several
        } else {
            Attention::Watching
        }
    }

    /// The descriptor of the `pollfd` at `address`.
    fn descriptor_at(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 4];
        File::open(self.dir.join("mem")).ok()?.read_exact_at(&mut bytes, address).ok()?;
        i32::from_ne_bytes(bytes).try_into().ok()
    }

    fn is_terminal(&self, fd: u64) -> bool {
        self.file(fd).is_some_and(|file| [self.terminal, OWN_TERMINAL].contains(&file.rdev()))
    }

    fn file(&self, fd: u64) -> Option<fs::Metadata> {
        fs::metadata(self.dir.join(format!("fd/{fd}"))).ok()
    }
}
