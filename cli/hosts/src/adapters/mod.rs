//! One file for each host, and the dialect that several of them share.

mod claude;
mod codex;
mod copilot;
mod dialect;
mod gemini;
mod guests;
mod opencode;
mod pi;
mod plugin;
mod surroundings;

use approvald_base::hosts;

use crate::{hook::Adapter, wiring::Wiring};

/// Makes two arrays of one list. `approvald-hook` uses only the first, so it holds no code that
/// edits settings. A host in `hosts::ALL` that has no adapter here does not compile.
macro_rules! adapters {
    ($($adapter:path),+) => {
        pub(crate) static HOOK_SIDES: [&dyn Adapter; hosts::ALL.len()] = [$(&$adapter),+];
        pub(crate) static WIRING_SIDES: [&dyn Wiring; hosts::ALL.len()] = [$(&$adapter),+];
    };
}

adapters!(
    claude::Claude,
    codex::Codex,
    gemini::Gemini,
    copilot::Copilot,
    opencode::Opencode,
    pi::Pi
);

/// What a host shows while a hook runs, which is only long enough to read while a card waits.
const WAITING: &str = "approvald (answer cards with `approvalctl watch`)";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_has_its_own_adapter() {
        assert_eq!(HOOK_SIDES.map(Adapter::host), hosts::ALL);
    }
}
