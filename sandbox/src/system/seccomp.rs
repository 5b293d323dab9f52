//! Has the kernel hold each system call by which confined code names or changes a file, until the
//! supervisor lets it go on. Where a secret lies behind a gate, opening a file to read it is held too.
//! Reading or writing an open file never is.
//!
//! A path is read from the caller's memory, which another of its threads can change afterwards. So
//! what is learnt here serves ordinary programs. Hostile ones are caught by watching the workspace.

mod file_calls;

use std::{
    fs, io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
};

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, sock_filter};

use self::file_calls::{CALLS, Kind};
pub(super) use self::file_calls::{CallersPath, FileCall, Intent};
use crate::gates::OutwardCall;

/// The kernel's name for this processor's own kind of system call.
const ARCH: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xc000_003e)
} else if cfg!(target_arch = "aarch64") {
    Some(0xc000_00b7)
} else {
    None
};
/// Calls of the x32 kind have numbers from here on.
const X32: u32 = 0x4000_0000;
/// Where `seccomp_data` has the call's number, its kind and its arguments.
const NUMBER_AT: u32 = 0;
const ARCH_AT: u32 = 4;
const ARGUMENTS_AT: u32 = 16;
/// Makes the caller and the supervisor hand the processor straight to each other (Linux 6.6).
const SET_FLAGS: libc::Ioctl = 0x4008_2104;
const SYNC_WAKE_UP: libc::c_ulong = 1;
/// Puts a descriptor into the caller's table (Linux 5.9).
const ADD_DESCRIPTOR: libc::Ioctl = 0x4018_2103;

/// Holds the calls of this thread and of all that it starts.
pub(super) fn install(holds_opens: bool) -> io::Result<OwnedFd> {
    let mut code = filter(ARCH.ok_or(io::ErrorKind::Unsupported)?, holds_opens);
    let program = libc::sock_fprog { len: code.len() as u16, filter: code.as_mut_ptr() };
    // Otherwise some kernels would slow confined code down, with mitigations that it had no need of.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    let mut refusal = io::ErrorKind::Unsupported.into();
    // Since Linux 5.19, a signal need not interrupt a call that the supervisor is looking at.
    for flags in [flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, flags] {
        #[expect(unsafe_code, reason = "`program` and its code outlive the call")]
        let listener = unsafe {
            libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                flags,
                &raw const program,
            )
        };
        if listener >= 0 {
            #[expect(unsafe_code, reason = "the kernel has just made this descriptor")]
            return Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) });
        }
        refusal = io::Error::last_os_error();
    }
    Err(refusal)
}

fn filter(arch: u32, holds_opens: bool) -> Vec<sock_filter> {
    let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |at| step(BPF_LD | BPF_W | BPF_ABS, at, 0, 0);
    // Unless the test holds, that many steps are skipped.
    let only_if = |test, k, steps| step(BPF_JMP | test, k, 0, steps);
    let hold = step(BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0, 0);
    let allow = step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);
    let absent = step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0, 0);

    // Calls of another kind, as from a 32-bit program, have other numbers. All of them are held.
    let mut code = vec![load(ARCH_AT), step(BPF_JMP | BPF_JEQ, arch, 1, 0), hold];
    code.extend([load(NUMBER_AT), only_if(BPF_JGE, X32, 1), hold]);
    // io_uring makes files with no system call. Programs fall back on the ordinary ones.
    code.extend([only_if(BPF_JEQ, libc::SYS_io_uring_setup as u32, 1), absent]);
    let writing = (libc::O_CREAT | libc::O_WRONLY | libc::O_RDWR) as u32;
    let not_reading = (libc::O_DIRECTORY | libc::O_PATH) as u32;
    for call in CALLS {
        let (argument, bits, if_set, if_clear) = match call.kind {
            Kind::Open { flags } if holds_opens => (flags, not_reading, allow, hold),
            Kind::Open { flags } => (flags, writing, hold, allow),
            Kind::Check { mode } if holds_opens => (mode, libc::R_OK as u32, hold, allow),
            Kind::Check { .. } => continue,
            _ => {
                code.extend([only_if(BPF_JEQ, call.number as u32, 1), hold]);
                continue;
            }
        };
        code.extend([
            only_if(BPF_JEQ, call.number as u32, 4),
            load(ARGUMENTS_AT + 8 * argument as u32),
            only_if(BPF_JSET, bits, 1),
            if_set,
            if_clear,
        ]);
    }
    for number in OutwardCall::NUMBERS {
        code.extend([only_if(BPF_JEQ, number as u32, 1), hold]);
    }
    code.push(allow);
    code
}

/// The supervisor's end of the filter.
pub(super) struct Listener(OwnedFd);

/// A call that waits for its answer.
pub(super) struct Held {
    id: u64,
    pub thread: u32,
    /// What it would do to a file, if that can be told.
    pub file: Option<FileCall>,
    /// What else it reaches for.
    pub outward: Option<OutwardCall>,
}

impl Listener {
    pub fn new(listener: OwnedFd) -> Self {
        #[expect(unsafe_code, reason = "it takes no pointer; an older kernel is only slower")]
        unsafe {
            libc::ioctl(listener.as_raw_fd(), SET_FLAGS, SYNC_WAKE_UP)
        };
        Self(listener)
    }

    /// The next held call. `None` if its caller has been interrupted meanwhile.
    pub fn next(&self) -> Option<Held> {
        #[expect(unsafe_code, reason = "zeroes are a valid notice, and the kernel fills it in")]
        let (status, notice) = unsafe {
            let mut notice: libc::seccomp_notif = std::mem::zeroed();
            let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
            (libc::ioctl(self.0.as_raw_fd(), request, &raw mut notice), notice)
        };
        if status != 0 {
            return None;
        }
        let (thread, data) = (notice.pid, notice.data);
        let is_native = Some(data.arch) == ARCH;
        let file = is_native.then(|| FileCall::read(thread, data.nr.into(), &data.args)).flatten();
        let outward = OutwardCall::read(thread, data.nr.into(), &data.args).filter(|_| is_native);
        Some(Held { id: notice.id, thread, file, outward })
    }

    pub fn allow(&self, held: &Held) {
        self.answer(held, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    /// Makes the call fail with "Permission denied".
    pub fn refuse(&self, held: &Held) {
        self.answer(held, -libc::EACCES, 0);
    }

    /// Makes the call fail with this error number.
    pub fn fail(&self, held: &Held, errno: i32) {
        self.answer(held, -errno, 0);
    }

    /// Makes the call return zero, although the kernel never carries it out.
    pub fn succeed(&self, held: &Held) {
        self.answer(held, 0, 0);
    }

    /// Makes the call end as the same work has, which the supervisor did for it.
    pub fn finish(&self, held: &Held, done: io::Result<()>) {
        match done {
            Ok(()) => self.succeed(held),
            Err(cause) => self.fail(held, cause.raw_os_error().unwrap_or(libc::EIO)),
        }
    }

    /// Makes an `open` return a copy of `file`. If the kernel cannot do that, the call is refused.
    pub fn give_file(&self, held: &Held, file: BorrowedFd<'_>, closes_on_exec: bool) {
        let mut order = libc::seccomp_notif_addfd {
            id: held.id,
            flags: 0,
            srcfd: file.as_raw_fd().cast_unsigned(),
            newfd: 0,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        #[expect(unsafe_code, reason = "`order` outlives the call")]
        let descriptor = unsafe { libc::ioctl(self.0.as_raw_fd(), ADD_DESCRIPTOR, &raw mut order) };
        if descriptor < 0 {
            return self.refuse(held);
        }
        self.send(libc::seccomp_notif_resp {
            id: held.id,
            val: descriptor.into(),
            error: 0,
            flags: 0,
        });
    }

    fn answer(&self, held: &Held, error: i32, flags: u32) {
        self.send(libc::seccomp_notif_resp { id: held.id, val: 0, error, flags });
    }

    /// It fails only if the caller has gone.
    fn send(&self, mut answer: libc::seccomp_notif_resp) {
        #[expect(unsafe_code, reason = "`answer` outlives the call")]
        unsafe {
            libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut answer)
        };
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Whether `thread` is known to have left the last call that it was allowed: it has ended, or it
/// sleeps in a call of another kind.
pub(super) fn has_returned(thread: u32) -> bool {
    match fs::read_to_string(format!("/proc/{thread}/syscall")) {
        Ok(state) => {
            let number = state.split_whitespace().next().and_then(|word| word.parse().ok());
            number.is_some_and(|number| !file_calls::can_name(number))
        }
        Err(cause) => cause.kind() == io::ErrorKind::NotFound,
    }
}
