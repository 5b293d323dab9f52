//! What the writer and the readers share.

use std::sync::{
    Mutex, PoisonError, RwLock, RwLockWriteGuard,
    atomic::{AtomicU64, Ordering},
};

use tokio::sync::watch;

use crate::{
    Error,
    layout::Loss,
    tree::Tree,
    view::{Pending, View},
};

pub(crate) struct Shared {
    pub(crate) salt: Vec<u8>,
    pub(crate) pending: Pending,
    /// The `seq` of the last acknowledged entry.
    pub(crate) tip: watch::Sender<u64>,
    /// `None` from a failure of sled's until it has been opened again.
    tree: RwLock<Option<Tree>>,
    /// Counts the trees that there have been, so that one damage is repaired once.
    epoch: AtomicU64,
    /// A copy of the tree's, which can be read while the tree is being repaired.
    losses: Mutex<Vec<Loss>>,
}

impl Shared {
    pub(crate) fn new(tree: Tree) -> Self {
        Self {
            salt: tree.state.salt.clone(),
            pending: Pending::default(),
            tip: watch::Sender::new(tree.state.seq),
            epoch: AtomicU64::new(0),
            losses: Mutex::new(tree.state.losses.clone()),
            tree: RwLock::new(Some(tree)),
        }
    }

    /// Runs `read` while no checkpoint can happen, so keep it short.
    pub(crate) fn view<T>(
        &self,
        read: impl FnOnce(&View<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let tree = self.tree.read().unwrap_or_else(PoisonError::into_inner);
        read(&View { tree: tree.as_ref().ok_or(Error::Closed)?, pending: &self.pending })
    }

    pub(crate) fn tree_mut(&self) -> RwLockWriteGuard<'_, Option<Tree>> {
        self.tree.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Switches to a tree that holds every commit.
    pub(crate) fn replace_tree(&self, tree: Tree) {
        *self.losses.lock().unwrap_or_else(PoisonError::into_inner) = tree.state.losses.clone();
        let mut slot = self.tree_mut();
        let old = slot.replace(tree);
        self.pending.lock().clear();
        self.epoch.fetch_add(1, Ordering::SeqCst);
        // Closing a large file that has been deleted is slow, so readers are let in first.
        drop(slot);
        drop(old);
    }

    pub(crate) fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::SeqCst)
    }

    pub(crate) fn losses(&self) -> Vec<Loss> {
        self.losses.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
