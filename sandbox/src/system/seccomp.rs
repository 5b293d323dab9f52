//! Has the kernel hold each system call by which confined code gives a file a name, until the
//! supervisor lets it go on. Reading a file, or writing to an open one, is never held.
//!
//! A path is read from the caller's memory, which another of its threads can change afterwards. So
//! what is learnt here serves ordinary programs. Hostile ones are caught by watching the workspace.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::FileExt},
    },
    path::{Component, Path, PathBuf},
};

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, sock_filter};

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

/// Which arguments of a call make up a path: the directory's descriptor, if any, and the text.
type PathArguments = (Option<usize>, usize);

/// A system call that can give a file a name.
struct Creating {
    number: libc::c_long,
    new: PathArguments,
    /// For a rename, the name that goes.
    old: Option<PathArguments>,
    /// For an `open`, the argument that has to hold `O_CREAT`.
    flags: Option<u32>,
}

const fn call(number: libc::c_long, new: PathArguments) -> Creating {
    Creating { number, new, old: None, flags: None }
}

const CALLS: &[Creating] = &[
    Creating { flags: Some(2), ..call(libc::SYS_openat, (Some(0), 1)) },
    call(libc::SYS_openat2, (Some(0), 1)),
    call(libc::SYS_mkdirat, (Some(0), 1)),
    call(libc::SYS_mknodat, (Some(0), 1)),
    call(libc::SYS_linkat, (Some(2), 3)),
    call(libc::SYS_symlinkat, (Some(1), 2)),
    Creating { old: Some((Some(0), 1)), ..call(libc::SYS_renameat2, (Some(2), 3)) },
    Creating { old: Some((Some(0), 1)), ..call(RENAMEAT, (Some(2), 3)) },
    #[cfg(target_arch = "x86_64")]
    Creating { flags: Some(1), ..call(libc::SYS_open, (None, 0)) },
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_creat, (None, 0)),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_mkdir, (None, 0)),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_mknod, (None, 0)),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_link, (None, 1)),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_symlink, (None, 1)),
    #[cfg(target_arch = "x86_64")]
    Creating { old: Some((None, 0)), ..call(libc::SYS_rename, (None, 1)) },
];
/// The libc crate lacks it for Arm.
const RENAMEAT: libc::c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

/// Holds the creating calls of this thread and of all that it starts.
pub(super) fn install() -> io::Result<OwnedFd> {
    let mut code = filter(ARCH.ok_or(io::ErrorKind::Unsupported)?);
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

fn filter(arch: u32) -> Vec<sock_filter> {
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
    for call in CALLS {
        match call.flags {
            None => code.extend([only_if(BPF_JEQ, call.number as u32, 1), hold]),
            Some(argument) => code.extend([
                only_if(BPF_JEQ, call.number as u32, 4),
                load(ARGUMENTS_AT + 8 * argument),
                only_if(BPF_JSET, libc::O_CREAT as u32, 1),
                hold,
                allow,
            ]),
        }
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
    /// The name that it would make, if that can be told.
    pub new: Option<PathBuf>,
    /// For a rename, the name that would go.
    pub old: Option<PathBuf>,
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
        let call = find(data.nr.into()).filter(|_| Some(data.arch) == ARCH);
        let path = |arguments| read_path(thread, &data.args, arguments);
        Some(Held {
            id: notice.id,
            thread,
            new: call.and_then(|call| path(call.new)),
            old: call.and_then(|call| path(call.old?)),
        })
    }

    pub fn allow(&self, held: &Held) {
        self.answer(held, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    /// Makes the call fail with "Permission denied".
    pub fn refuse(&self, held: &Held) {
        self.answer(held, -libc::EACCES, 0);
    }

    /// It fails only if the caller has gone.
    fn answer(&self, held: &Held, error: i32, flags: u32) {
        let mut answer = libc::seccomp_notif_resp { id: held.id, val: 0, error, flags };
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
            number.is_some_and(|number| find(number).is_none())
        }
        Err(cause) => cause.kind() == io::ErrorKind::NotFound,
    }
}

fn find(number: libc::c_long) -> Option<&'static Creating> {
    CALLS.iter().find(|call| call.number == number)
}

fn read_path(thread: u32, arguments: &[u64; 6], (dir, text): PathArguments) -> Option<PathBuf> {
    let mut bytes = [0; libc::PATH_MAX as usize];
    let memory = File::open(format!("/proc/{thread}/mem")).ok()?;
    let length = memory.read_at(&mut bytes, arguments[text]).ok()?;
    let written = Path::new(OsStr::from_bytes(&bytes[..memchr::memchr(0, &bytes[..length])?]));
    let start = match dir.map(|at| arguments[at] as i32) {
        _ if written.is_absolute() => PathBuf::new(),
        None | Some(libc::AT_FDCWD) => fs::read_link(format!("/proc/{thread}/cwd")).ok()?,
        Some(descriptor) => fs::read_link(format!("/proc/{thread}/fd/{descriptor}")).ok()?,
    };
    // Links on the way are not followed, which would cost a look-up for each name.
    let mut path = PathBuf::new();
    for part in start.join(written).components() {
        if part == Component::ParentDir {
            path.pop();
        } else {
            path.push(part);
        }
    }
    Some(path)
}
