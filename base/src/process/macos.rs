//! Processes, from `libproc` and `ps`.

use std::{ffi::c_int, process::Command};

use super::{Process, ProcessId, State};

/// One more than the largest process id.
const MAX_PROCESSES: usize = 100_000;

/// Calls `proc_pidinfo` with a flavour and the plain C struct that goes with it.
macro_rules! pid_info {
    ($pid:expr, $flavour:ident, $info:ident) => {{
        let size = size_of::<libc::$info>() as c_int;
        #[expect(
            unsafe_code,
            reason = "all zeroes are a valid value, and the kernel gets its size"
        )]
        let (filled, info) = unsafe {
            let mut info: libc::$info = std::mem::zeroed();
            (libc::proc_pidinfo($pid, libc::$flavour, 0, (&raw mut info).cast(), size), info)
        };
        (filled == size).then_some(info)
    }};
}

pub(super) fn find(pid: u32) -> Option<Process> {
    let id = c_int::try_from(pid).ok()?;
    let info = pid_info!(id, PROC_PIDT_SHORTBSDINFO, proc_bsdshortinfo)?;
    // Only the short form is given for another user's process, such as `sudo`.
    let start = pid_info!(id, PROC_PIDTBSDINFO, proc_bsdinfo)
        .map_or(0, |full| full.pbi_start_tvsec * 1_000_000 + full.pbi_start_tvusec);
    let name = info.pbsi_comm.iter().take_while(|byte| **byte != 0);
    Some(Process {
        id: ProcessId { pid, start },
        parent: info.pbsi_ppid,
        name: name.map(|byte| char::from(*byte as u8)).collect(),
        state: match info.pbsi_status {
            libc::SZOMB => State::Zombie,
            libc::SSTOP => State::Stopped,
            _ => State::Live,
        },
    })
}

pub(super) fn pids() -> Vec<u32> {
    let mut pids = vec![0_u32; MAX_PROCESSES];
    let size = size_of_val(pids.as_slice()) as c_int;
    #[expect(unsafe_code, reason = "the kernel is given the size of the buffer")]
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size) };
    pids.truncate(usize::try_from(count).unwrap_or(0));
    pids
}

/// `ps` joins the arguments with spaces, so one that holds a space comes back as several.
pub(super) fn args(pid: u32) -> Option<Vec<String>> {
    Some(ps(pid, "args=")?.split_whitespace().map(String::from).collect())
}

/// Whether it has a controlling terminal.
pub(super) fn is_on_terminal(pid: u32) -> bool {
    ps(pid, "tty=").is_some_and(|terminal| terminal.trim_start().starts_with("tty"))
}

fn ps(pid: u32, column: &str) -> Option<String> {
    let args = ["-ww", "-o", column, "-p", &pid.to_string()];
    let listing = Command::new("/bin/ps").args(args).output().ok()?;
    listing.status.success().then(|| String::from_utf8_lossy(&listing.stdout).into())
}
