//! One file for each host, and the dialect that several of them share.

pub(crate) mod claude;
pub(crate) mod codex;
pub(crate) mod copilot;
mod dialect;
pub(crate) mod gemini;
mod guests;
pub(crate) mod opencode;

/// What a host shows while a hook runs, which is only long enough to read while a card waits.
const WAITING: &str = "approvald (answer cards with `approvalctl watch`)";
