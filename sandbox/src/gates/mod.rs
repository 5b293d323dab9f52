//! The gates of one running command: where confined code asks for what lies beyond the sandbox.
//!
//! Each gate is a request like any other, so rules, modes, grants and the journal apply to it.

pub(crate) mod call_outs;
pub(crate) mod drafts;
pub(crate) mod files;
pub(crate) mod gateway;
#[cfg(target_os = "linux")]
mod job_processes;
mod keeper;
pub(crate) mod network;
#[cfg(target_os = "linux")]
mod outward;
pub(crate) mod ports;
mod secrets;
mod variables;

pub(crate) use self::keeper::Gates;
pub use self::keeper::Refusal;
#[cfg(target_os = "linux")]
pub(crate) use self::outward::{Outward, OutwardCall};

/// Only Linux can hold a system call.
#[cfg(not(target_os = "linux"))]
pub(crate) struct Outward;

#[cfg(not(target_os = "linux"))]
impl Outward {
    pub fn new(
        _: std::sync::Arc<network::Network>,
        _: std::sync::Arc<Gates>,
        _: &crate::SandboxSpec,
    ) -> Self {
        Self
    }

    pub fn prepare(&self) {}
}
