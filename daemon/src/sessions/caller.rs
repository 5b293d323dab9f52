//! What a running command keeps of its session, to ask in its name.

use std::{path::PathBuf, sync::Arc};

use approvald_base::process::ProcessId;
use serde::{Deserialize, Serialize};

use super::session::{Session, SessionKey};

/// Enough to find a session, or to start it again under the next daemon.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Caller {
    pub(crate) id: String,
    owner_pid: u32,
    owner_start: u64,
    pub(crate) agent: String,
    pub(super) start_dir: Option<PathBuf>,
}

impl Caller {
    pub(crate) fn of(session: &Session) -> Self {
        let state = session.state.lock();
        Self {
            id: session.key.id.to_string(),
            owner_pid: session.key.owner.pid,
            owner_start: session.key.owner.start,
            agent: state.agent.clone(),
            start_dir: state.start_dir.clone(),
        }
    }

    pub(crate) fn key(&self) -> SessionKey {
        let owner = ProcessId { pid: self.owner_pid, start: self.owner_start };
        SessionKey { id: Arc::from(self.id.as_str()), owner }
    }
}
