//! Processes, from `libproc`.

use super::{Process, ProcessId};

pub(super) fn find(pid: u32) -> Option<Process> {
    let id = i32::try_from(pid).ok()?;
    let size = size_of::<libc::proc_bsdinfo>() as i32;
    #[expect(
        unsafe_code,
        reason = "all zeroes are a valid proc_bsdinfo, and the kernel is given its size"
    )]
    let (filled, info) = unsafe {
        let mut info: libc::proc_bsdinfo = std::mem::zeroed();
        (libc::proc_pidinfo(id, libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), size), info)
    };
    if filled != size || info.pbi_status == libc::SZOMB {
        return None;
    }
    let name = info.pbi_comm.iter().take_while(|byte| **byte != 0);
    Some(Process {
        id: ProcessId { pid, start: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec },
        parent: info.pbi_ppid,
        name: name.map(|byte| char::from(*byte as u8)).collect(),
    })
}
