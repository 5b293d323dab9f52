//! macOS does not tell what a process is blocked on.

use super::{Attention, Process};

pub(crate) fn attention(_process: &Process, _terminal: u64) -> Attention {
    Attention::Unknown
}

pub(crate) fn bytes_read(_process: &Process) -> u64 {
    0
}
