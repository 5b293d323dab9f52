//! Reads every value in sled, a few at a time, while commits go on in between.
//!
//! A pass checks what it reads against the state's sums, which is how damage that sled does not
//! report is found. It can also copy what it reads into a new tree, which is how what has expired
//! leaves the disk: sled never overwrites a value that is removed from it.

use crate::{
    Error,
    directory::Directory,
    layout::{Changes, Key, Kind, State, Sums},
    retention::Expiry,
    tree::Tree,
};

const VALUES_PER_STEP: usize = 256;
const BYTES_PER_STEP: usize = 256 << 10;

pub(crate) struct Pass {
    /// The last key that has been read. `None` once all have been.
    cursor: Option<Key>,
    /// The sums of the values up to the cursor.
    seen: Sums,
    copy: Option<(Tree, Expiry)>,
}

impl Pass {
    pub(crate) fn check() -> Self {
        Self { cursor: Some(Key::start_of(Kind::Record)), seen: Sums::default(), copy: None }
    }

    /// A pass that also copies all that `expiry` keeps.
    pub(crate) fn copy(dir: &Directory, tree: &Tree, expiry: Expiry) -> Result<Self, Error> {
        let target = dir.new_tree(expiry.state_after(&tree.state))?;
        Ok(Self { copy: Some((target, expiry)), ..Self::check() })
    }

    pub(crate) fn is_copy(&self) -> bool {
        self.copy.is_some()
    }

    pub(crate) fn is_done(&self) -> bool {
        self.cursor.is_none()
    }

    pub(crate) fn step(&mut self, dir: &Directory, tree: &Tree) -> Result<(), Error> {
        let mut read = Changes::new();
        let mut bytes = 0;
        while let Some(cursor) = &self.cursor
            && read.len() < VALUES_PER_STEP
            && bytes < BYTES_PER_STEP
        {
            self.cursor = next_key(tree, cursor)?;
            if let Some(key) = &self.cursor {
                let value = tree.get(key)?;
                self.seen.change(key, &[], &value);
                bytes += value.len();
                read.insert(key.clone(), value);
            }
        }
        if self.is_done() && self.seen != tree.state.sums {
            return Err(Error::Damaged("sled has dropped some of what was written".into()));
        }
        if let Some((target, _)) = &self.copy {
            dir.check_room(&target.file, bytes)?;
        }
        read.retain(|_, value| !value.is_empty());
        self.write_to_copy(read, &tree.state)
    }

    /// Call this before `changes` are applied to `tree`, whose state must already be the new one.
    pub(crate) fn follow(&mut self, tree: &Tree, changes: &Changes) -> Result<(), Error> {
        let mut behind = Changes::new();
        for (key, value) in changes {
            if self.cursor.as_ref().is_none_or(|cursor| key <= cursor) {
                self.seen.change(key, &tree.get(key)?, value);
                behind.insert(key.clone(), value.clone());
            }
        }
        self.write_to_copy(behind, &tree.state)
    }

    fn write_to_copy(&mut self, mut changes: Changes, state: &State) -> Result<(), Error> {
        let Some((target, expiry)) = &mut self.copy else { return Ok(()) };
        changes.retain(|key, value| expiry.keeps(key, value));
        target.state.commit = state.commit;
        target.state.seq = state.seq;
        target.apply(&changes)
    }

    /// The new tree, of a pass that is done.
    pub(crate) fn into_copy(self) -> Option<Tree> {
        self.copy.map(|(target, _)| target)
    }
}

/// The key after `cursor`, but for the state, which is not a value to copy.
fn next_key(tree: &Tree, cursor: &Key) -> Result<Option<Key>, Error> {
    Ok(tree.next_key(cursor)?.filter(|key| key.kind() != Some(Kind::State)))
}
