//! Confines a command to its workspace, with bubblewrap and Landlock or with Seatbelt.
//!
//! A [`Supervisor`] owns one running command. It redeems the command's ticket with the daemon, and
//! gets a [`SandboxSpec`]. That becomes a layout, a plain map from paths to what confined code may
//! do there, which each system's backend renders in its own terms. The backend starts `approvalctl`
//! once more, as [`Inside`], which starts the command. On Linux a guard then keeps the layout true
//! while files come and go.
//!
//! Whatever comes out of the sandbox (output, the report, names of files) is confined code's word.
//! It is used to explain, never to grant.

mod backend;
mod blocks;
mod caches;
mod classifier;
mod descriptors;
mod environment;
mod error;
mod findings;
mod front;
mod gates;
mod git;
pub mod handover;
mod inside;
mod layout;
mod leftovers;
pub mod listings;
mod probe;
mod profile;
pub mod quarantine;
mod raw_paths;
mod report;
mod sandbox;
pub mod shell;
mod spec;
mod stand_ins;
mod supervisor;
mod survey;
mod system;
mod toolchains;
mod user_dirs;

pub use backend::{Backend, Capabilities};
pub use blocks::Block;
pub use error::Error;
pub use findings::Findings;
pub use front::Front;
pub use gates::{Refusal, call_outs::CallOut};
pub use inside::Inside;
pub use probe::{Finding, Probe};
pub use sandbox::Obstacles;
pub use spec::{FileLists, Opened, SandboxSpec, Task, runs_dir};
pub use supervisor::{LeftRunning, Outcome, Supervisor};
pub use survey::Survey;
pub use user_dirs::prune;

/// `approvalctl cover-files`, the helper that adds mounts to a running sandbox.
pub fn cover_files() -> std::io::Result<()> {
    system::serve_mounts()
}

/// Whether this process is within an agent's sandbox that forbids sockets, approvald's too.
pub fn is_cut_off() -> bool {
    system::network_is_forbidden()
}
