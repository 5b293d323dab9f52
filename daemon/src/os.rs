//! What the kernel says of processes and time, and how memory goes back to it. Linux and macOS
//! differ here, and nowhere else.

use rustix::time::clock_gettime;

/// One process, for good: a process id is reused, but not with the same start time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Process {
    /// Zero for a peer that the kernel cannot name, such as one outside the daemon's container.
    pub(crate) pid: u32,
    pub(crate) start: u64,
}

/// A live process.
#[derive(Clone, Debug, Default)]
pub(crate) struct Found {
    pub(crate) process: Process,
    pub(crate) parent: u32,
    pub(crate) name: String,
}

impl Process {
    pub(crate) fn is_known(self) -> bool {
        self.pid != 0
    }

    pub(crate) fn is_alive(self) -> bool {
        find(self.pid).is_some_and(|found| found.process == self)
    }
}

impl Found {
    /// Its parent, that one's parent, and so on.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        let mut next = self.parent;
        std::iter::from_fn(move || find(next).inspect(|found| next = found.parent)).take(32)
    }
}

/// Milliseconds on a clock that nobody can set, and that runs on while the machine sleeps.
pub(crate) fn uptime_millis() -> u64 {
    let time = clock_gettime(platform::UPTIME);
    time.tv_sec.unsigned_abs() * 1000 + time.tv_nsec.unsigned_abs() / 1_000_000
}

/// Returns freed memory to the system. glibc would keep what the largest request ever took.
pub(crate) fn release_memory() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "it takes no pointer, and locks what it touches")]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Keeps large blocks out of the heaps, whose ends [`release_memory`] cannot reach. Call it before
/// any thread starts.
pub(crate) fn map_large_blocks() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "it takes no pointer, and no other thread runs yet")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

pub(crate) use platform::find;

#[cfg(not(target_os = "macos"))]
mod platform {
    use std::{fs::File, io::Read};

    use rustix::time::ClockId;

    use super::{Found, Process};

    pub(super) const UPTIME: ClockId = ClockId::Boottime;

    pub(crate) fn find(pid: u32) -> Option<Found> {
        let mut stat = [0; 1024];
        let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut stat).ok()?;
        let stat = String::from_utf8_lossy(&stat[..length]);
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let mut fields = rest.split(' ');
        fields.next().filter(|state| !matches!(*state, "Z" | "X"))?;
        let (parent, start) = (fields.next()?.parse().ok()?, fields.nth(17)?.parse().ok()?);
        Some(Found { process: Process { pid, start }, parent, name: name.into() })
    }
}

#[cfg(target_os = "macos")]
mod platform {
    use rustix::time::ClockId;

    use super::{Found, Process};

    pub(super) const UPTIME: ClockId = ClockId::Monotonic;

    pub(crate) fn find(pid: u32) -> Option<Found> {
        let (id, size) = (i32::try_from(pid).ok()?, size_of::<libc::proc_bsdinfo>() as i32);
        #[expect(
            unsafe_code,
            reason = "all zeroes are a valid proc_bsdinfo, and the kernel is given its size"
        )]
        let info = unsafe {
            let mut info: libc::proc_bsdinfo = std::mem::zeroed();
            (libc::proc_pidinfo(id, libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), size)
                == size)
                .then_some(info)
        };
        let info = info.filter(|info| info.pbi_status != libc::SZOMB)?;
        let name = info
            .pbi_comm
            .iter()
            .take_while(|byte| **byte != 0)
            .map(|byte| char::from(*byte as u8))
            .collect();
        let start = info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec;
        Some(Found { process: Process { pid, start }, parent: info.pbi_ppid, name })
    }
}
