//! What a guard has seen and done while a command ran.

use std::{
    io,
    path::{Path, PathBuf},
};

use crate::quarantine::Quarantined;

const MAX_REFUSALS: usize = 100;

/// All of it is empty where the backend has no guard.
#[derive(Debug, Default)]
pub struct Findings {
    /// What the command was not allowed to make, because it would configure programs outside.
    pub refused: Vec<PathBuf>,
    /// Such files that appeared all the same.
    pub set_aside: Vec<Quarantined>,
    /// The secrets that were saved from outside while it ran.
    pub late_secrets: Vec<PathBuf>,
    /// The secrets that it tried to open, and that no gate leads to.
    pub(crate) beyond_gates: Vec<PathBuf>,
    /// It has been given a secret at a gate.
    pub(crate) had_secret: bool,
    /// Why the guard failed, and so stopped the command.
    pub failure: Option<io::Error>,
    /// The configuring files that were made from outside while it ran, or from an allowed draft.
    pub(crate) config_from_outside: Vec<PathBuf>,
    /// What it made itself.
    pub(crate) created: Vec<PathBuf>,
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has a guard"))]
impl Findings {
    pub(crate) fn note_beyond_gates(&mut self, secret: PathBuf) {
        if self.beyond_gates.len() < MAX_REFUSALS && !self.beyond_gates.contains(&secret) {
            self.beyond_gates.push(secret);
        }
    }

    pub(crate) fn note_refused(&mut self, path: &Path) {
        if self.refused.len() < MAX_REFUSALS && !self.refused.iter().any(|known| known == path) {
            self.refused.push(path.into());
        }
    }
}
