//! Lets a command end for its caller while its supervisor goes on, to attend a job.
//!
//! A caller waits for the process that it started. So that process stays in front, and does nothing
//! but pass signals to its child, the supervisor, and a status back.

use std::{
    fs::{self, File},
    io::{self, PipeReader, PipeWriter, Read, Write},
    os::{
        fd::{AsRawFd, RawFd},
        unix::process::ExitStatusExt,
    },
    process::{self, ExitStatus},
    sync::atomic::{AtomicI32, Ordering},
};

use nix::{
    libc,
    sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction},
    unistd::{ForkResult, fork},
};
use rustix::process::{Pid, WaitOptions};

const PASSED_ON: [Signal; 5] =
    [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGWINCH];
static SUPERVISOR: AtomicI32 = AtomicI32::new(0);

/// The supervisor's hold on the process in front of it.
pub struct Front {
    status: PipeWriter,
    /// The descriptors that came from the caller.
    inherited: Vec<RawFd>,
}

impl Front {
    /// Forks, and returns only in the child. This process must have started no thread.
    pub fn split() -> io::Result<Self> {
        let inherited = open_descriptors()?;
        let (reader, status) = io::pipe()?;
        let front = rustix::process::getpid();
        let passed_on = SigSet::from_iter(PASSED_ON);
        passed_on.thread_block()?;
        #[expect(unsafe_code, reason = "there is only one thread")]
        let forked = unsafe { fork() }?;
        if let ForkResult::Parent { child } = forked {
            drop(status);
            let status = attend(child.as_raw(), reader, passed_on)?;
            process::exit(status.into());
        }
        passed_on.thread_unblock()?;
        end_with_parent(true)?;
        if rustix::process::getppid() != Some(front) {
            return Err(io::Error::other("it was killed"));
        }
        Ok(Self { status, inherited })
    }

    /// Has the process in front exit with `status`, and leaves the caller's session and streams.
    pub fn release(&self, status: u8) {
        // Whichever of these fails, the job at worst ends early or keeps its caller waiting.
        let _ = end_with_parent(false);
        let _ = rustix::process::setsid();
        if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
            for descriptor in &self.inherited {
                #[expect(unsafe_code, reason = "nothing here owns an inherited descriptor")]
                unsafe {
                    libc::dup2(null.as_raw_fd(), *descriptor)
                };
            }
        }
        let _ = (&self.status).write_all(&[status]);
    }
}

fn open_descriptors() -> io::Result<Vec<RawFd>> {
    let paths: Vec<_> = fs::read_dir("/dev/fd")?.flatten().map(|entry| entry.path()).collect();
    // The listing's own descriptor has been closed by now.
    let open = paths.iter().filter(|path| path.symlink_metadata().is_ok());
    Ok(open.filter_map(|path| path.file_name()?.to_str()?.parse().ok()).collect())
}

#[cfg(target_os = "linux")]
fn end_with_parent(ends: bool) -> io::Result<()> {
    let signal = ends.then_some(rustix::process::Signal::KILL);
    Ok(rustix::process::set_parent_process_death_signal(signal)?)
}

/// The supervisor ends with its session all the same.
#[cfg(not(target_os = "linux"))]
fn end_with_parent(_ends: bool) -> io::Result<()> {
    Ok(())
}

/// Waits until the supervisor gives a status, or ends.
fn attend(supervisor: i32, mut given: PipeReader, blocked: SigSet) -> io::Result<u8> {
    SUPERVISOR.store(supervisor, Ordering::SeqCst);
    let flags = SaFlags::SA_RESTART | SaFlags::SA_SIGINFO;
    let action = SigAction::new(SigHandler::SigAction(pass_on), flags, SigSet::empty());
    for signal in PASSED_ON {
        #[expect(unsafe_code, reason = "the handler only loads an atomic, and calls `kill`")]
        unsafe { sigaction(signal, &action) }?;
    }
    blocked.thread_unblock()?;
    let mut status = [0];
    if given.read_exact(&mut status).is_ok() {
        return Ok(status[0]);
    }
    let ended = rustix::process::waitpid(Pid::from_raw(supervisor), WaitOptions::empty())?;
    let status = ended.map(|(_, status)| ExitStatus::from_raw(status.as_raw()));
    Ok(status.map_or(u8::MAX, approvald_terminal::exit_code))
}

extern "C" fn pass_on(signal: libc::c_int, about: *mut libc::siginfo_t, _: *mut libc::c_void) {
    #[expect(unsafe_code, reason = "the kernel passes a valid description of the signal")]
    unsafe {
        // The keyboard's signals have no sender, and have reached the supervisor too.
        if (*about).si_pid() != 0 || signal == libc::SIGHUP {
            libc::kill(SUPERVISOR.load(Ordering::SeqCst), signal);
        }
    }
}
