//! The backend of this system.

#[cfg(target_os = "linux")]
mod bubblewrap;
#[cfg(target_os = "linux")]
mod guard;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod remedy;
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", allow(dead_code, reason = "only its profile is tested here"))]
mod seatbelt;
#[cfg(target_os = "linux")]
mod seccomp;

#[cfg(target_os = "linux")]
pub use remedy::remedy;
#[cfg(not(target_os = "linux"))]
pub use seatbelt::remedy;
#[cfg(not(target_os = "linux"))]
pub(crate) use seatbelt::*;
#[cfg(target_os = "linux")]
pub(crate) use {
    bubblewrap::*,
    guard::{Guard, submit_to_guard},
    linux::*,
    mounts::{MOUNT_HELPER, serve_mounts},
    remedy::diagnose,
};
