//! Which work trees have confined code running in them.

use std::{collections::HashMap, path::PathBuf};

use parking_lot::Mutex;

/// The work trees that each running command may change, by the run's name.
#[derive(Default)]
pub(crate) struct LiveCode(Mutex<HashMap<String, Vec<PathBuf>>>);

impl LiveCode {
    pub(crate) fn started(&self, run: &str, work_trees: &[PathBuf]) {
        self.0.lock().insert(run.into(), work_trees.into());
    }

    pub(crate) fn ended(&self, run: &str) {
        self.0.lock().remove(run);
    }

    /// Whether any of it can change a file at or below one of `roots`.
    pub(super) fn reaches(&self, roots: &[PathBuf]) -> bool {
        let overlaps =
            |tree: &PathBuf| roots.iter().any(|it| it.starts_with(tree) || tree.starts_with(it));
        self.0.lock().values().flatten().any(overlaps)
    }
}
