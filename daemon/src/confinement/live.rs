//! The confined code that is running: where, for whom, and on which ports.

use std::{collections::HashMap, path::PathBuf};

use approvald_policy::Jobs;
use parking_lot::Mutex;

use crate::sessions::SessionKey;

/// The running commands, by the run's name.
#[derive(Default)]
pub(crate) struct LiveCode(Mutex<HashMap<String, Running>>);

struct Running {
    session: SessionKey,
    /// The work trees that it may change.
    work_trees: Vec<PathBuf>,
    /// The loopback ports that it serves.
    ports: Vec<u16>,
}

impl Running {
    fn reaches(&self, roots: &[PathBuf]) -> bool {
        let overlaps =
            |tree: &PathBuf| roots.iter().any(|it| it.starts_with(tree) || tree.starts_with(it));
        self.work_trees.iter().any(overlaps)
    }
}

impl LiveCode {
    pub(crate) fn started(&self, run: &str, session: SessionKey, work_trees: &[PathBuf]) {
        let running = Running { session, work_trees: work_trees.into(), ports: Vec::new() };
        self.0.lock().insert(run.into(), running);
    }

    pub(crate) fn serves(&self, run: &str, ports: &[u16]) {
        if let Some(running) = self.0.lock().get_mut(run) {
            running.ports = ports.into();
        }
    }

    pub(crate) fn ended(&self, run: &str) {
        self.0.lock().remove(run);
    }

    /// Whether any of it can change a file at or below one of `roots`.
    pub(super) fn reaches(&self, roots: &[PathBuf]) -> bool {
        self.0.lock().values().any(|running| running.reaches(roots))
    }

    /// What a call of `session` in the workspace with these `roots` may reach with no card.
    pub(crate) fn jobs(&self, session: &SessionKey, roots: &[PathBuf]) -> Jobs {
        let all = self.0.lock();
        let near = || all.values().filter(|it| it.session == *session || it.reaches(roots));
        Jobs {
            any: near().next().is_some(),
            ports: near().flat_map(|running| running.ports.iter().copied()).collect(),
        }
    }
}
