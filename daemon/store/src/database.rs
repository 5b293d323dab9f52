//! The writing side of an open store: commits go to the log, and checkpoints move them into sled.

use std::{path::Path, sync::Arc, time::Duration};

use crate::{
    Error,
    directory::{Directory, Inode},
    layout::Changes,
    pass::Pass,
    recovery::{self, Opened},
    retention::Expiry,
    shared::Shared,
    tip::Tip,
    tree::Tree,
    wal::{Commit, Wal},
};

pub(crate) struct Database {
    pub(crate) shared: Arc<Shared>,
    pub(crate) dir: Directory,
    pub(crate) tip: Tip,
    pub(crate) wal: Wal,
    /// The number of the last commit or checkpoint.
    commit: u64,
    /// Whether `shared` has a tree.
    is_open: bool,
    pass: Option<Pass>,
    log_inode: Inode,
    data_inode: Inode,
}

impl Database {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let dir = Directory::open(path)?;
        let Opened { tree, wal, tip, pass } = recovery::open(&dir, None)?;
        Ok(Self {
            commit: tree.state.commit,
            is_open: true,
            log_inode: Inode::of(&wal.log)?,
            data_inode: Inode::of(&tree.file)?,
            shared: Arc::new(Shared::new(tree)),
            dir,
            tip,
            wal,
            pass,
        })
    }

    fn adopt(&mut self, Opened { tree, wal, tip, pass }: Opened) -> Result<(), Error> {
        self.log_inode = Inode::of(&wal.log)?;
        self.data_inode = Inode::of(&tree.file)?;
        self.commit = tree.state.commit;
        self.is_open = true;
        self.wal = wal;
        self.tip = tip;
        self.pass = pass;
        self.shared.replace_tree(tree);
        Ok(())
    }

    /// Whether a commit can be appended with no other work first.
    pub(crate) fn is_ready(&self) -> bool {
        self.is_open && !self.wal.is_full() && self.is_in_place()
    }

    /// Whether the open files are the ones that the next daemon would find.
    fn is_in_place(&self) -> bool {
        Inode::at(&self.dir.log_file) == Some(self.log_inode)
            && Inode::at(&self.dir.data_file) == Some(self.data_inode)
    }

    /// Does whatever stands in the way of a commit.
    pub(crate) fn make_ready(&mut self) -> Result<(), Error> {
        if !self.is_open {
            self.reopen(None)
        } else if !self.is_in_place() {
            self.repairing(Self::restore)
        } else if self.wal.is_full() {
            self.repairing(Self::checkpoint)
        } else {
            Ok(())
        }
    }

    /// Makes `changes` durable, and then shows them to readers. It must be [ready](Self::is_ready).
    pub(crate) fn append(&mut self, changes: Changes, tip: Tip) -> Result<(), Error> {
        let bytes = changes.values().map(Vec::len).sum();
        self.dir.check_room(&self.wal.log, bytes)?;
        let commit = Commit::new(self.commit + 1, tip.seq, changes);
        self.wal.append(&commit)?;
        self.commit += 1;
        self.shared.pending.lock().extend(commit.into_changes());
        self.shared.tip.send_replace(tip.seq);
        self.tip = tip;
        Ok(())
    }

    /// Does `work`. If that meets damage, repairs the store instead, which also empties the log.
    pub(crate) fn repairing(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        match work(self) {
            Err(Error::Damaged(cause)) => self.reopen(Some(&cause)),
            done => done,
        }
    }

    /// Moves the log's commits into sled, if it has any.
    pub(crate) fn checkpoint(&mut self) -> Result<(), Error> {
        let changes = self.shared.pending.lock().clone();
        if changes.is_empty() {
            return Ok(());
        }
        self.dir.check_room(&self.wal.log, changes.values().map(Vec::len).sum())?;
        self.write_checkpoint(&changes, true)
    }

    fn write_checkpoint(&mut self, changes: &Changes, stays_open: bool) -> Result<(), Error> {
        let written = self.apply(changes, stays_open).and_then(|()| {
            self.shared.view(|view| {
                view.tree.sync()?;
                Ok(self.wal.restart(view.state())?)
            })
        });
        if written.is_err() {
            self.close_tree();
        }
        written
    }

    fn apply(&mut self, changes: &Changes, stays_open: bool) -> Result<(), Error> {
        let mut slot = self.shared.tree_mut();
        let tree = slot.as_mut().ok_or(Error::Closed)?;
        self.commit += 1;
        tree.state.commit = self.commit;
        tree.state.seq = self.tip.seq;
        tree.state.is_open = stays_open;
        if let Some(pass) = &mut self.pass {
            pass.follow(tree, changes)?;
        }
        tree.apply(changes)?;
        self.shared.pending.lock().clear();
        Ok(())
    }

    /// sled repeats an error for ever, so after one it has to be opened anew.
    fn close_tree(&mut self) {
        self.is_open = false;
        self.pass = None;
        self.shared.tree_mut().take();
    }

    /// Opens the store again from its files. With a `damage`, sled is not asked to read them.
    pub(crate) fn reopen(&mut self, damage: Option<&str>) -> Result<(), Error> {
        self.close_tree();
        let mut logged = self.wal.read_back()?;
        // A commit whose sync failed was refused, though its frame may be there.
        logged.commits.retain(|number, _| *number <= self.commit);
        // A rebuild that failed halfway has changed the data file, but never the log.
        let is_ours = Inode::at(&self.dir.log_file) == Some(self.log_inode);
        self.dir.reclaim(is_ours || !self.has_foreign_data())?;
        let opened = match damage {
            Some(cause) => recovery::repair(&self.dir, logged, cause)?,
            None => recovery::open(&self.dir, Some(logged))?,
        };
        self.adopt(opened)
    }

    fn has_foreign_data(&self) -> bool {
        Inode::at(&self.dir.data_file).is_some_and(|found| found != self.data_inode)
    }

    /// Writes the whole store again, from its open files, after they were deleted or replaced.
    fn restore(&mut self) -> Result<(), Error> {
        self.pass = None;
        self.dir.reclaim(!self.has_foreign_data())?;
        tracing::warn!("the store was deleted or replaced while in use, and is written again");
        self.checkpoint()?;
        let copy = self.shared.view(|view| {
            let mut pass = Pass::copy(&self.dir, view.tree, Expiry::none(view.state()))?;
            while !pass.is_done() {
                pass.step(&self.dir, view.tree)?;
            }
            Ok(pass.into_copy())
        })?;
        copy.map_or(Ok(()), |tree| self.install(tree))
    }

    /// Switches to a copy of the tree. The log must be empty.
    fn install(&mut self, tree: Tree) -> Result<(), Error> {
        let installed = self.dir.install(&tree, None);
        let started = installed.and_then(|()| recovery::start(&self.dir, tree, None));
        if started.is_err() {
            // The copy may already count in place of the open tree, which must then take no more.
            self.close_tree();
        }
        self.adopt(started?)
    }

    /// Starts a copy without what is older than `retention`, if anything is.
    pub(crate) fn expire(&mut self, retention: Duration) -> Result<(), Error> {
        self.checkpoint()?;
        self.shared.view(|view| {
            if let Some(expiry) = Expiry::find(view, retention)? {
                // An earlier copy holds the directory that the new one needs.
                self.pass = None;
                expiry.erase_damaged(&self.dir, view.state())?;
                self.pass = Some(Pass::copy(&self.dir, view.tree, expiry)?);
            }
            Ok(())
        })
    }

    pub(crate) fn has_pass(&self) -> bool {
        self.pass.is_some()
    }

    /// Takes the pass one step further. A pass that fails is given up.
    pub(crate) fn step(&mut self) -> Result<(), Error> {
        let stepped = self.try_step();
        if stepped.is_err() {
            self.pass = None;
            self.dir.discard_new()?;
        }
        stepped
    }

    fn try_step(&mut self) -> Result<(), Error> {
        let Some(pass) = &mut self.pass else { return Ok(()) };
        self.shared.view(|view| pass.step(&self.dir, view.tree))?;
        if !pass.is_done() {
            return Ok(());
        }
        if pass.is_copy() {
            self.checkpoint()?;
        }
        match self.pass.take().and_then(Pass::into_copy) {
            Some(tree) => self.install(tree),
            None => Ok(self.dir.discard_saved()?),
        }
    }

    /// Leaves everything in sled, and closes it. If that fails, the log still has it all.
    pub(crate) fn close(&mut self) -> Result<(), Error> {
        let closed = self.make_ready().and_then(|()| {
            self.pass = None;
            self.dir.discard_new()?;
            let changes = self.shared.pending.lock().clone();
            self.dir.check_room(&self.wal.log, changes.values().map(Vec::len).sum())?;
            self.write_checkpoint(&changes, false)
        });
        self.close_tree();
        closed
    }
}
