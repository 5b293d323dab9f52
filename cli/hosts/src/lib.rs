//! approvald inside the agents that host it.
//!
//! [`command`] is the hook, which answers one event. [`wiring`] puts the hooks into the hosts'
//! settings, checks them and takes them out again. How one host speaks is in one file under
//! `adapters/`, and what the rest of approvald must know of it is in `approvald_base::hosts`.

mod adapters;
pub mod command;
mod hook;
mod past;
pub mod wiring;

use std::path::PathBuf;

use approvald_sdk::Home;

pub use self::past::past_action;

/// The running `approvalctl` and the hook beside it, for the person whose home is `user_home`.
pub fn installation(
    home: &Home,
    user_home: PathBuf,
) -> Result<wiring::Installation, wiring::Error> {
    wiring::Installation::running(home, user_home, &adapters::WIRING_SIDES)
}
