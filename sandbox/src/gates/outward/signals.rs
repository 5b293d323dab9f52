//! Signals to processes that the sandbox cannot see.
//!
//! Each sandbox numbers its processes by itself. An id that is none of this one's is looked up among
//! the session's jobs. It means a stranger only where it cannot have come from a sandbox, and
//! signalling one is a call-out.

use std::{
    fs::{self, File},
    hash::{BuildHasher, RandomState},
    io,
    ops::Range,
    os::fd::{AsRawFd, OwnedFd},
    sync::{Arc, OnceLock},
};

use approvald_base::{gates::Need, process::Process};
use approvald_sdk::Request;
use nix::{
    errno::Errno,
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::gates::{
    Gates,
    job_processes::{self, ids_of, namespace_depth},
};

/// Asks a namespace for the user namespace that owns it.
const NS_GET_USERNS: libc::Ioctl = 0xb701;

/// One sandbox's way to other processes. Any thread may use it.
pub(super) struct Signals {
    gates: Arc<Gates>,
    /// The ids of this sandbox's processes, if they have been set apart.
    own_ids: OnceLock<Range<i32>>,
}

impl Signals {
    pub fn new(gates: Arc<Gates>) -> Self {
        Self { gates, own_ids: OnceLock::new() }
    }

    /// Has the sandbox number its processes from a high and random id on, so that no job's ids are
    /// taken for another's. Where the kernel does not let it, an id that two jobs have is refused.
    pub fn set_ids_apart(&self, namespace: &OwnedFd) -> io::Result<()> {
        let limit = fs::read_to_string("/proc/sys/kernel/pid_max")?;
        let limit: i32 = limit.trim().parse().map_err(io::Error::other)?;
        let random = RandomState::new().hash_one(()) % u64::from((limit / 4).cast_unsigned());
        let first = limit / 2 + random as i32;
        set_last_id(namespace, first)?;
        self.own_ids.get_or_init(|| first..limit);
        Ok(())
    }

    /// Sends `signal` to `target`, which is no process of this sandbox. As for `kill`, a negative
    /// target is a group. It blocks while a card waits.
    pub fn send(&self, target: i32, signal: i32) -> Result<(), Errno> {
        let kind = if signal == 0 { None } else { Some(Signal::try_from(signal)?) };
        let send = |pid: u32| kill(Pid::from_raw(pid.cast_signed()), kind);
        match &self.among_jobs(target)[..] {
            [] => {}
            [members] => {
                return members.iter().map(|pid| send(*pid)).fold(Err(Errno::ESRCH), Result::or);
            }
            _ => return Err(Errno::EPERM),
        }
        let comes_from_outside = self.own_ids.get().is_some_and(|own| !own.contains(&target))
            || self.gates.has_listed()
            || self.gates.line_names(&target.to_string());
        let stranger =
            u32::try_from(target).ok().filter(|_| comes_from_outside).and_then(Process::find);
        let stranger = stranger.ok_or(Errno::ESRCH)?;
        kill(Pid::from_raw(target), None)?;
        let Some(kind) = kind else { return Ok(()) };
        let line = format!("kill -{} {target}", kind.as_str().trim_start_matches("SIG"));
        let request = Request {
            warnings: vec![format!("Process {target} is {}.", stranger.name)],
            ..Request::shell(&line, self.gates.cwd())
        };
        self.gates.decide(&Need::CallOut(line), request).ok_or(Errno::EPERM)?;
        if stranger.id.is_alive() { send(stranger.id.pid) } else { Err(Errno::ESRCH) }
    }

    /// For each job of the session that has `target`, the machine's ids of the processes meant.
    fn among_jobs(&self, target: i32) -> Vec<Vec<u32>> {
        let field = if target < 0 { "NSpgid:" } else { "NSpid:" };
        let depth = namespace_depth();
        let is_meant = |pid: &u32| {
            let ids = ids_of(*pid, field);
            ids.iter().skip(depth.saturating_sub(1)).take(2).any(|id| *id == target.abs())
        };
        let members = job_processes::of_session(&self.gates).into_iter().map(|job| {
            // A listing names the supervisor as what listens on a job's port.
            if job.supervisor.cast_signed() == target && !job.is_own {
                return vec![job.supervisor];
            }
            job.confined.into_iter().filter(is_meant).collect()
        });
        members.filter(|members: &Vec<u32>| !members.is_empty()).collect()
    }
}

/// Only a process within `namespace` can do this, and only one without threads can get there.
fn set_last_id(namespace: &OwnedFd, id: i32) -> io::Result<()> {
    // A launcher that confines nothing leaves the command among the machine's own processes.
    if rustix::fs::fstat(namespace)?.st_ino == rustix::fs::stat("/proc/self/ns/pid")?.st_ino {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let setting = File::options().write(true).open("/proc/sys/kernel/ns_last_pid")?;
    let (text, namespace, setting) = (id.to_string(), namespace.as_raw_fd(), setting.as_raw_fd());
    #[expect(unsafe_code, reason = "the children make only system calls, on what is set up above")]
    let has_worked = unsafe {
        in_child(|| {
            libc::setns(libc::ioctl(namespace, NS_GET_USERNS), libc::CLONE_NEWUSER) == 0
                && libc::setns(namespace, libc::CLONE_NEWPID) == 0
                && in_child(|| libc::write(setting, text.as_ptr().cast(), text.len()) > 0)
        })
    };
    if has_worked { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

/// Runs `work` in a child process, and returns whether it has succeeded.
///
/// # Safety
///
/// `work` must neither allocate nor take a lock, which another thread may have held at the fork.
#[expect(unsafe_code, reason = "see above")]
unsafe fn in_child(work: impl FnOnce() -> bool) -> bool {
    let mut status = 1;
    unsafe {
        match libc::fork() {
            0 => libc::_exit(i32::from(!work())),
            child => child > 0 && libc::waitpid(child, &raw mut status, 0) == child && status == 0,
        }
    }
}
