//! A means of confinement, and what it can guarantee.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// A means of confinement. Every backend keeps writes in, and secrets and the network out.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Backend {
    /// The program that confines.
    pub launcher: PathBuf,
    /// What else it guarantees.
    pub capabilities: Capabilities,
}

/// What only some backends guarantee. A backend claims these, and the probe keeps the claims that
/// it has seen to hold.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Capabilities {
    /// Package caches take writes and keep none. Otherwise they are read-only.
    pub discards_cache_writes: bool,
    /// Every Unix socket outside is blocked, even one that opens after the command has started.
    /// Otherwise those that exist at the start are covered one by one.
    pub blocks_new_sockets: bool,
    /// It can start within another sandbox, such as an agent's own.
    pub nests: bool,
    /// Its rules keep up with the workspace while a command runs, and can be many. Otherwise they
    /// are fixed at the start.
    pub guards_files: bool,
    /// Confined code can connect to a server that it has started. Otherwise its port has to be opened.
    #[serde(default)]
    pub reaches_own_servers: bool,
}

impl Capabilities {
    /// Those that both have.
    pub(crate) fn shared_with(self, other: Self) -> Self {
        Self {
            discards_cache_writes: self.discards_cache_writes && other.discards_cache_writes,
            blocks_new_sockets: self.blocks_new_sockets && other.blocks_new_sockets,
            nests: self.nests && other.nests,
            guards_files: self.guards_files && other.guards_files,
            reaches_own_servers: self.reaches_own_servers && other.reaches_own_servers,
        }
    }
}
