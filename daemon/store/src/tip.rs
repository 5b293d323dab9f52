//! The end of the journal, and how a [`Write`] becomes changes to the store.

use approvald_base::clock::now_millis;
use approvald_proto::Entry;
use prost::Message;

use crate::{
    Error, Write, audit,
    layout::{Changes, Key, Kind, Record, StoredBudget},
    summary::{BLOCK, Summary},
    view::View,
};

/// All that is needed to write the next record, so that a commit never has to read sled.
#[derive(Clone)]
pub(crate) struct Tip {
    pub(crate) seq: u64,
    /// The hash of the audit timeline's last link.
    hash: String,
    /// Of the records in the block that is being filled.
    summary: Summary,
    /// The last `seq` that has expired.
    expired: u64,
}

impl Tip {
    /// Reads it from a store that has no commit after its checkpoint.
    pub(crate) fn read(view: &View<'_>) -> Result<Self, Error> {
        let state = view.state();
        let hash = match view.record(state.seq)? {
            Some(record) => record.head().to_owned(),
            None => state.anchor.hash.clone(),
        };
        let mut summary = Summary::default();
        for seq in (state.seq + 1) / BLOCK * BLOCK..=state.seq {
            if let Some(record) = view.record(seq)? {
                summary.add(&record.entry()?);
            }
        }
        Ok(Self { seq: state.seq, hash, summary, expired: state.anchor.seq })
    }

    /// Adds `write` to `changes`. A decision gets an audit link if there is a `salt` for one.
    pub(crate) fn add(&mut self, write: Write, salt: Option<&[u8]>, changes: &mut Changes) {
        match write {
            Write::Decided(entry) => self.append(*entry, salt, changes),
            Write::Waiting(card) => {
                changes.insert(Key::named(Kind::Card, &card.entry.id), card.encode_to_vec());
            }
            Write::Budget(session, state) => {
                let budget = StoredBudget { at: now_millis(), state };
                changes.insert(Key::named(Kind::Budget, &session), budget.encode_to_vec());
            }
            Write::Exited(seq, status) if self.expired < seq && seq <= self.seq => {
                changes.insert(Key::numbered(Kind::Exit, seq), status.to_be_bytes().into());
            }
            // A value too short to be a status.
            Write::Ran(seq) if self.expired < seq && seq <= self.seq => {
                changes.insert(Key::numbered(Kind::Exit, seq), vec![1]);
            }
            Write::Exited(..) | Write::Ran(_) => {}
            Write::NoLongerWaiting(id) => {
                changes.insert(Key::named(Kind::Card, &id), Vec::new());
            }
        }
    }

    fn append(&mut self, mut entry: Entry, salt: Option<&[u8]>, changes: &mut Changes) {
        if entry.carded {
            changes.insert(Key::named(Kind::Card, &entry.id), Vec::new());
        }
        self.seq += 1;
        entry.seq = self.seq;
        let mut record = Record { entry: entry.encode_to_vec(), ..Record::default() };
        if let Some(salt) = salt {
            record.link = audit::link(salt, &entry, &record.entry, &self.hash);
            record.head().clone_into(&mut self.hash);
        } else {
            record.last_hash.clone_from(&self.hash);
        }
        changes.insert(Key::numbered(Kind::Record, self.seq), record.encode_to_vec());
        self.summary.add(&entry);
        self.summary.write_if_full(self.seq, changes);
    }
}
