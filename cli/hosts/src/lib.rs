//! approvald inside the agents that host it.
//!
//! [`hook::run`] answers one hook event, and [`wiring`] puts the hooks into the hosts' settings,
//! checks them and takes them out again. All that is particular to one host is in one file under
//! `adapters/`.

mod adapters;
pub mod hook;
mod host;
pub mod wiring;

pub use host::Host;
