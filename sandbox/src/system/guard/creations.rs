//! Tells what confined code has made from what others have.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

use super::watch::Change;
use crate::system::seccomp;

/// Past this many, a new file is taken for another's.
const MAX_PATHS: usize = 500_000;

pub(super) struct Creations {
    /// The paths that confined code has made or opened for writing, each with the number of those
    /// writes whose end has not been seen yet.
    paths: BTreeMap<PathBuf, u32>,
    /// The threads whose last allowed call may not have returned.
    under_way: HashSet<u32>,
}

impl Creations {
    /// `earlier` are the files that earlier commands have made.
    pub fn new(earlier: &[PathBuf]) -> Self {
        let paths = earlier.iter().map(|path| (path.clone(), 0)).collect();
        Self { paths, under_way: HashSet::new() }
    }

    /// Notes a call that makes `new`, perhaps by renaming `old`.
    pub fn allowed(&mut self, thread: u32, new: Option<&Path>, old: Option<&Path>) {
        self.under_way.insert(thread);
        let Some(new) = new.filter(|_| self.paths.len() < MAX_PATHS) else {
            return;
        };
        *self.paths.entry(new.into()).or_default() += 1;
        if let Some(old) = old {
            let from_old = self.paths.range(old.to_owned()..).map(|(path, _)| path);
            let inside = from_old.map_while(|path| path.strip_prefix(old).ok());
            let moved: Vec<_> = inside.map(|rest| new.iter().chain(rest).collect()).collect();
            for path in moved {
                self.paths.entry(path).or_default();
            }
        }
    }

    /// Whether this change at `path` is confined code's. If not, the file is no longer its own.
    pub fn accounts_for(&mut self, path: &Path, change: Change) -> bool {
        let any_under_way = self.any_under_way();
        let Some(open_writes) = self.paths.get_mut(path) else { return false };
        if change == Change::Found || *open_writes > 0 || any_under_way {
            if change == Change::Written {
                *open_writes = open_writes.saturating_sub(1);
            }
            return true;
        }
        self.paths.remove(path);
        false
    }

    pub fn holds(&self, path: &Path) -> bool {
        self.paths.contains_key(path)
    }

    /// While this is false, whatever gets a name in the workspace gets it from outside.
    pub fn any_under_way(&self) -> bool {
        !self.under_way.is_empty()
    }

    /// The threads whose calls have returned.
    pub fn returned(&self) -> Vec<u32> {
        self.under_way.iter().copied().filter(|thread| seccomp::has_returned(*thread)).collect()
    }

    pub fn forget(&mut self, threads: &[u32]) {
        for thread in threads {
            self.under_way.remove(thread);
        }
    }

    pub fn into_paths(self) -> Vec<PathBuf> {
        self.paths.into_keys().collect()
    }
}
