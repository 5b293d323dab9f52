//! One project's part of the store, and what this process remembers of it.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use super::{
    inventory::Inventory,
    pauses::Pauses,
    temp::{Listing, Owned},
    work_trees::WorkTrees,
};
use crate::{
    error::{At, Error},
    index::Effort,
    record::{Part, PartKind},
    scope::{Gap, Scope, Settings},
    storage::{Packs, files},
    tree::Node,
};

/// A lock on a project's folder.
#[derive(Debug)]
pub(crate) struct DirLock(pub(super) File);

impl Drop for DirLock {
    fn drop(&mut self) {
        // Closing the file is not enough while a child that another thread has forked still has it.
        let _ = self.0.unlock();
    }
}

/// Keeps the project in `dir` from being pruned, for as long as the lock is held.
pub(crate) fn share(dir: &Path) -> Result<DirLock, Error> {
    let lock = File::open(dir).at(dir)?;
    lock.lock_shared().at(dir)?;
    Ok(DirLock(lock))
}

#[derive(Debug)]
pub(crate) struct Project {
    pub(super) settings: Arc<Settings>,
    pub(super) packs: Packs,
    pub(super) work_trees: WorkTrees,
    /// The commands that have begun and not ended, by the ids of their records.
    pub(super) running: HashMap<String, Running>,
    pub(super) owned_temp: Owned,
    /// The last state of each entry of a temp folder that was listed. `None` if it is too large.
    pub(super) temp_trees: HashMap<PathBuf, Option<Node>>,
    pub(super) last_used: Instant,
    /// It has been used since it was last tended.
    pub(super) needs_tending: bool,
}

/// A command between its two snapshots.
#[derive(Debug)]
pub(super) struct Running {
    pub scope: Scope,
    pub parts: Vec<Part<Node>>,
    pub pauses: Pauses,
    pub temp: Listing,
    pub temp_read_only: Vec<(PathBuf, Gap)>,
}

impl Project {
    pub fn new(dir: &Path, settings: Arc<Settings>) -> Self {
        Self {
            settings,
            packs: Packs::new(dir),
            work_trees: WorkTrees::default(),
            running: HashMap::new(),
            owned_temp: Owned::load(dir),
            temp_trees: HashMap::new(),
            last_used: Instant::now(),
            needs_tending: true,
        }
    }

    pub(super) fn dir(&self) -> &Path {
        self.packs.dir()
    }

    /// Does `work` on the project as it is on the disk.
    pub(super) fn with_store<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        files::create_dir(self.dir())?;
        let _lock = share(self.dir())?;
        self.last_used = Instant::now();
        self.needs_tending = true;
        self.refresh_packs();
        // The trees may name chunks that were never written.
        work(self).inspect_err(|_| self.forget_trees())
    }

    pub(super) fn refresh_packs(&mut self) {
        if self.packs.refresh() {
            self.work_trees.distrust_packs();
            self.temp_trees.clear();
        }
    }

    pub(super) fn forget_trees(&mut self) {
        self.work_trees = WorkTrees::default();
        self.temp_trees.clear();
    }

    /// The lists for the running command whose record has this id, as they are now.
    pub fn inventory(&mut self, id: &str) -> Result<Inventory, Error> {
        let running = self.running.get(id).ok_or_else(|| Error::Unknown(id.into()))?;
        self.last_used = Instant::now();
        let looked = running.indexed_roots().try_for_each(|root| {
            self.work_trees
                .capture(root, Effort::Glance, &self.packs, None, &self.settings)
                .map(drop)
        });
        let inventory = looked.map(|()| running.inventory(&mut self.work_trees, &self.settings));
        inventory.inspect_err(|_| self.forget_trees())
    }

    /// Those of `names` that the code in that command's work trees holds.
    pub fn mentioned(&mut self, id: &str, names: &[String]) -> Vec<String> {
        let roots = self.running.get(id).into_iter().flat_map(Running::indexed_roots);
        let found: BTreeSet<_> =
            roots.flat_map(|root| self.work_trees.mentioned(root, names)).collect();
        found.into_iter().collect()
    }
}

impl Running {
    fn indexed_roots(&self) -> impl Iterator<Item = &Path> {
        let parts = self.parts.iter().filter(|part| part.kind == PartKind::WorkTree);
        parts.map(|part| Path::new(&part.root))
    }

    /// The lists, from the last captured trees.
    pub fn inventory(&self, work_trees: &mut WorkTrees, settings: &Settings) -> Inventory {
        let Scope { written, deleted, .. } = &self.scope;
        let is_named = |path: &Path| written.iter().chain(deleted).any(|it| path.starts_with(it));
        let is_indexed = |path: &Path| self.indexed_roots().any(|root| root == path);
        let mut inventory = Inventory::default();
        for root in self.indexed_roots() {
            work_trees
                .list(root, &mut inventory, settings, |path| is_named(path) || is_indexed(path));
        }
        inventory.read_only.extend(self.temp_read_only.iter().cloned());
        inventory
    }
}
