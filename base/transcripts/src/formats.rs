//! One file for each host's transcript.

mod claude;
pub(crate) mod codex;
mod copilot;
mod gemini;
mod script;

use crate::format::Format;

/// Every format.
pub(crate) const ALL: &[&dyn Format] =
    &[&claude::Claude, &codex::Codex, &gemini::Gemini, &copilot::Copilot];

/// The format that the host of this name writes.
pub(crate) fn of_host(name: &str) -> Option<&'static dyn Format> {
    ALL.iter().copied().find(|format| format.host().name == name)
}
