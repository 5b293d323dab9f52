//! The store as of its last commit: sled, under the commits that only the log holds so far.

use std::sync::{Mutex, MutexGuard, PoisonError};

use approvald_proto::{Entry, Outcome};
use prost::Message;

use crate::{
    Error,
    layout::{Changes, Key, Kind, Record, State},
    tree::Tree,
};

/// The changes of the commits since the last checkpoint.
#[derive(Default)]
pub(crate) struct Pending(Mutex<Changes>);

impl Pending {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Changes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct View<'a> {
    pub(crate) tree: &'a Tree,
    pub(crate) pending: &'a Pending,
}

impl View<'_> {
    /// The state as of the last checkpoint.
    pub(crate) fn state(&self) -> &State {
        &self.tree.state
    }

    /// The value under `key`. Empty if there is none.
    fn get(&self, key: &Key) -> Result<Vec<u8>, Error> {
        let pending = self.pending.lock().get(key).cloned();
        pending.map_or_else(|| self.tree.get(key), Ok)
    }

    pub(crate) fn message<M: Message + Default>(&self, key: &Key) -> Result<Option<M>, Error> {
        let value = self.get(key)?;
        if value.is_empty() {
            return Ok(None);
        }
        Ok(Some(M::decode(value.as_slice())?))
    }

    /// The record `seq`, which must have been committed. `None` if it is known to be gone.
    pub(crate) fn record(&self, seq: u64) -> Result<Option<Record>, Error> {
        if self.state().is_gone(seq) {
            return Ok(None);
        }
        match self.message(&Key::numbered(Kind::Record, seq))? {
            None => Err(Error::Damaged(format!("sled has dropped entry {seq}"))),
            record => Ok(record),
        }
    }

    /// The journal entry of the record `seq`, with its exit status.
    pub(crate) fn entry(&self, seq: u64) -> Result<Option<Entry>, Error> {
        let Some(record) = self.record(seq)? else { return Ok(None) };
        let exit = self.get(&Key::numbered(Kind::Exit, seq))?;
        let exit_status = exit.first_chunk().map(|status| i32::from_be_bytes(*status));
        let entry = record.entry()?;
        let ran = !exit.is_empty() && entry.outcome() == Outcome::Delegated;
        Ok(Some(Entry { exit_status, ran, ..entry }))
    }

    /// Calls `visit` with each value of `kind`, in no particular order.
    pub(crate) fn for_each(
        &self,
        kind: Kind,
        mut visit: impl FnMut(&Key, &[u8]),
    ) -> Result<(), Error> {
        let mut pending = self.pending.lock().clone();
        pending.retain(|key, _| key.kind() == Some(kind));
        // Most cards in sled are removals, so it saves time to know that there is no other.
        let is_empty = kind == Kind::Card && self.state().sums.cards == 0;
        let mut cursor = Key::start_of(kind);
        while !is_empty
            && let Some(key) = self.tree.next_key(&cursor)?.filter(|key| key.kind() == Some(kind))
        {
            let value = self.tree.get(&key)?;
            if !value.is_empty() && !pending.contains_key(&key) {
                visit(&key, &value);
            }
            cursor = key;
        }
        for (key, value) in pending.iter().filter(|(_, value)| !value.is_empty()) {
            visit(key, value);
        }
        Ok(())
    }
}
