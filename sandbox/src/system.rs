//! The backend of this system.

#[cfg(target_os = "linux")]
mod bubblewrap;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", allow(dead_code, reason = "only its profile is tested here"))]
mod seatbelt;

#[cfg(not(target_os = "linux"))]
pub(crate) use seatbelt::*;
#[cfg(target_os = "linux")]
pub(crate) use {bubblewrap::*, linux::*};
