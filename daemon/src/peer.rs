//! The process at the other end of a connection, as the kernel names it.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicU64, Ordering},
};

use approvald_base::process::{Process, ProcessId};
use approvald_proto::{Channel, Owner};
use parking_lot::Mutex;

use crate::text::shown;

/// How far a connection has got in showing that it is the person's.
#[derive(Clone, Default)]
pub(crate) enum Admission {
    #[default]
    None,
    /// This code is on the desktop for it, until this time.
    CodeShown(String, u64),
    /// It gave the passphrase with this hash. A new passphrase ends the admission.
    Passphrase(String),
    /// It is this channel.
    Held(Channel),
}

pub(crate) struct Peer {
    /// A number that no other connection to this daemon has.
    pub(crate) connection: u64,
    pub(crate) is_same_user: bool,
    pub(crate) process: Process,
    pub(crate) admission: Mutex<Admission>,
    parent: OnceLock<ProcessId>,
    agent: OnceLock<ProcessId>,
}

impl Peer {
    pub(crate) fn new(is_same_user: bool, pid: u32, admission: Admission) -> Arc<Self> {
        static CONNECTIONS: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            connection: CONNECTIONS.fetch_add(1, Ordering::Relaxed),
            is_same_user,
            process: Process::find(pid).unwrap_or_default(),
            admission: Mutex::new(admission),
            parent: OnceLock::new(),
            agent: OnceLock::new(),
        })
    }

    /// The process that `owner` means, seen from this peer.
    pub(crate) fn owner(&self, owner: Owner) -> ProcessId {
        let id = |found: Option<Process>| found.unwrap_or_default().id;
        match owner {
            Owner::Caller => self.process.id,
            Owner::Parent => *self.parent.get_or_init(|| id(self.process.ancestors().next())),
            Owner::Agent => *self.agent.get_or_init(|| id(self.process.agent())),
        }
    }

    /// Its process as it goes into a card's digest. Waiting cards are stored with their digests, so
    /// this text must never change.
    pub(crate) fn digest_text(&self) -> String {
        let ProcessId { pid, start } = self.process.id;
        format!("Process {{ pid: {pid}, start: {start} }}")
    }

    pub(crate) fn describe(&self) -> String {
        format!("{} (pid {})", shown(&self.process.name), self.process.id.pid)
    }
}
