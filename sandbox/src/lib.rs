//! Confines a command to its workspace, with bubblewrap and Landlock or with Seatbelt.
//!
//! A [`Supervisor`] owns one running command. It redeems the command's ticket with the daemon, and
//! gets a [`SandboxSpec`]. That becomes a layout, a plain map from paths to what confined code may
//! do there, which each system's backend renders in its own terms. The backend starts `approvalctl`
//! once more, as the sandbox's first process, which starts the command. On Linux a guard then keeps the layout true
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
mod own_temp_dir;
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

use std::io::Write;

use clap::Parser;

pub use backend::{Backend, Capabilities};
pub use blocks::Block;
pub use error::Error;
pub use findings::Findings;
pub use front::Front;
pub use gates::{Refusal, call_outs::CallOut};
pub use probe::{Finding, Probe};
pub use sandbox::Obstacles;
pub use spec::{FileLists, Opened, SandboxSpec, Task, runs_dir};
pub use supervisor::{LeftRunning, Outcome, Supervisor};
pub use survey::Survey;
pub use system::remedy;
pub use user_dirs::{prune, remove_tree};

/// Runs the helper that `words`, the arguments of `approvalctl`, name, and returns its status. `None`
/// if they name none. Each confined command waits for these, so they do without the usual parser.
pub fn run_helper(mut words: impl Iterator<Item = std::ffi::OsString>) -> Option<u8> {
    let name = words.next()?;
    let ran = match name.to_str()? {
        inside::SUBCOMMAND => inside::Inside::parse_from([name].into_iter().chain(words)).run(),
        // It joins namespaces, and so must have started no thread.
        system::MOUNT_HELPER => system::serve_mounts().map(|()| 0),
        _ => return None,
    };
    Some(ran.unwrap_or_else(|cause| {
        let _ = writeln!(std::io::stderr(), "approvalctl: {cause}");
        1
    }))
}

/// Whether this process is within an agent's sandbox that forbids sockets, approvald's too.
pub fn is_cut_off() -> bool {
    system::network_is_forbidden()
}
