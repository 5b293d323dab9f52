//! The gate to variables that look secret.
//!
//! Nothing shows when a program looks for a variable, and a test that finds none tends to skip
//! itself. So the daemon searches the project's code for the withheld names, and each that it finds
//! is asked for before the command starts.

use std::{collections::BTreeMap, ffi::OsString};

use approvald_base::gates::Need;
use approvald_redact::is_worth_masking;
use approvald_terminal::LaterSecrets;

use super::keeper::Gates;
use crate::{spec::SandboxSpec, user_dirs::UserDirs};

/// Asks for each variable that the project's code names, and returns those that are allowed. Their
/// values, and those of the variables that a card has opened already, are added to `masks`.
pub(crate) fn ask(
    spec: &SandboxSpec,
    dirs: &UserDirs,
    gates: &Gates,
    masks: &LaterSecrets,
) -> BTreeMap<OsString, OsString> {
    let is_allowed =
        |name: &&String| !gates.has_unanswered() && gates.ask(&Need::Variable((*name).clone()));
    let mut allowed = BTreeMap::new();
    for name in spec.wanted_variables.iter().filter(is_allowed) {
        let Some(value) = dirs.variable(name) else { continue };
        let text = value.to_string_lossy();
        // A password within an address can also be printed on its own.
        for part in approvald_redact::secret_values(&text).into_iter().chain([&*text]) {
            if is_worth_masking(part) {
                masks.add(part.as_bytes().to_vec().into());
            }
        }
        allowed.insert(name.into(), value.into());
    }
    allowed
}
