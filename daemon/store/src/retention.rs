//! Drops what is older than the retention, a few records at a time: sled's memory grows with the
//! number of deletions in one batch.

use std::ops::Bound;

use prost::Message;
use sled::IVec;

use crate::{
    Error,
    database::Database,
    layout::{self, Anchor, Batch, Key, Record, StoredBudget},
    summary::BLOCK,
};

const PER_BATCH: usize = 40;

/// Where the sweep of the budgets stands.
#[derive(Default)]
pub(crate) struct Sweep {
    after: Option<IVec>,
}

impl Sweep {
    /// Adds to `batch` the next deletions of what was written before `cutoff`. Returns whether
    /// another step is due at once.
    pub(crate) fn step(
        &mut self,
        database: &Database,
        cutoff: i64,
        batch: &mut Batch,
    ) -> Result<bool, Error> {
        let mut anchor = database.anchor()?;
        let mut dropped = 0;
        for value in
            database.scan(Key::Record(anchor.seq + 1), Key::Record(u64::MAX)).take(PER_BATCH)
        {
            let value = value?;
            if value.entry().is_ok_and(|entry| entry.at >= cutoff) {
                break;
            }
            let hash =
                value.decode::<Record>().map(|record| record.head().to_owned()).unwrap_or_default();
            anchor = Anchor { seq: value.number(), hash };
            if (anchor.seq + 1) % BLOCK == 0 {
                batch.remove(Key::Summary(anchor.seq / BLOCK).piece(0));
            }
            value.remove(batch);
            dropped += 1;
        }
        if dropped > 0 {
            Key::Anchor.put(&anchor.encode_to_vec(), batch);
            return Ok(true);
        }

        let start = self
            .after
            .take()
            .map_or(Bound::Included(IVec::from(&[layout::BUDGETS])), Bound::Excluded);
        let end = Bound::Excluded(IVec::from(&[layout::BUDGETS + 1]));
        for value in database.values(database.tree.range((start, end))).take(PER_BATCH) {
            let value = value?;
            self.after = value.keys.last().cloned();
            if !value.decode::<StoredBudget>().is_ok_and(|budget| budget.at >= cutoff) {
                value.remove(batch);
            }
        }
        Ok(self.after.is_some())
    }
}
