//! Processes, from `libproc` and `sysctl`.

use std::{ffi::c_int, ptr};

use super::{Process, ProcessId, State};

/// One more than the largest process id.
const MAX_PROCESSES: usize = 100_000;

/// The most that a process's arguments and variables take.
const MAX_START_BYTES: usize = 1 << 20;
/// The flavour of `proc_pidfdinfo` that gives a [`FileInfo`].
const PROC_PIDFDVNODEPATHINFO: c_int = 2;

/// `vnode_fdinfowithpath` of `<sys/proc_info.h>`.
#[repr(C)]
struct FileInfo {
    _open_file: [u64; 3],
    vnode: libc::vnode_info_path,
}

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

/// The number of arguments, then the program's path, the arguments and the variables.
fn start_data(pid: u32) -> Option<Vec<u8>> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, c_int::try_from(pid).ok()?];
    let mut data = vec![0_u8; MAX_START_BYTES];
    let mut size = data.len();
    #[expect(unsafe_code, reason = "the kernel is given the size of each buffer")]
    let status = unsafe {
        libc::sysctl(
            name.as_mut_ptr(),
            3,
            data.as_mut_ptr().cast(),
            &raw mut size,
            ptr::null_mut(),
            0,
        )
    };
    data.truncate(size);
    (status == 0).then_some(data)
}

pub(super) fn args(pid: u32) -> Option<Vec<String>> {
    let data = start_data(pid)?;
    let (count, strings) = data.split_first_chunk()?;
    let strings = String::from_utf8_lossy(strings);
    let (_program, padded) = strings.split_once('\0')?;
    let args = padded.trim_start_matches('\0').split('\0');
    Some(args.take(u32::from_ne_bytes(*count) as usize).map(String::from).collect())
}

pub(super) fn raw_environment(pid: u32) -> Option<Vec<u8>> {
    start_data(pid)
}

/// Whether its standard input and output are both a terminal.
pub(super) fn is_on_terminal(pid: u32) -> bool {
    let Ok(pid) = c_int::try_from(pid) else { return false };
    let size = size_of::<FileInfo>() as c_int;
    [0, 1].into_iter().all(|fd| {
        #[expect(
            unsafe_code,
            reason = "all zeroes are a valid value, and the kernel gets its size"
        )]
        let (filled, info) = unsafe {
            let mut info: FileInfo = std::mem::zeroed();
            let buffer = (&raw mut info).cast();
            (libc::proc_pidfdinfo(pid, fd, PROC_PIDFDVNODEPATHINFO, buffer, size), info)
        };
        let path = info.vnode.vip_path.as_flattened().iter().map(|byte| *byte as u8);
        filled == size && path.take(8).eq(*b"/dev/tty")
    })
}
