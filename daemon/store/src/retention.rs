//! Decides what has expired.

use std::time::Duration;

use approvald_base::clock::now_millis;
use prost::Message;

use crate::{
    Error,
    directory::{self, DAMAGED, Directory},
    layout::{Anchor, Key, Kind, State, StoredBudget},
    summary::{BLOCK, Summary},
    view::View,
};

const MIN_INTERVAL: Duration = Duration::from_secs(600);
const MAX_INTERVAL: Duration = Duration::from_secs(86_400);
const INTERVAL_PER_RECORD: Duration = Duration::from_millis(100);

/// How long to wait before looking for expired records again. Dropping any means copying all the
/// others, so a larger store does it less often.
pub(crate) fn interval(state: &State) -> Duration {
    let records = u32::try_from(state.seq - state.anchor.seq).unwrap_or(u32::MAX);
    (INTERVAL_PER_RECORD * records).clamp(MIN_INTERVAL, MAX_INTERVAL)
}

/// What a copy of the store leaves out.
pub(crate) struct Expiry {
    /// What was written before this time has expired.
    cutoff: i64,
    anchor: Anchor,
}

impl Expiry {
    /// One that leaves out nothing.
    pub(crate) fn none(state: &State) -> Self {
        Self { cutoff: i64::MIN, anchor: state.anchor.clone() }
    }

    /// `None` if nothing is older than `retention`.
    pub(crate) fn find(view: &View<'_>, retention: Duration) -> Result<Option<Self>, Error> {
        let now = now_millis();
        let cutoff = now.saturating_sub(i64::try_from(retention.as_millis()).unwrap_or(i64::MAX));
        let state = view.state();
        let seq = last_expired(view, cutoff, now)?;
        let anchor = match view.record(seq)? {
            Some(record) => Anchor { seq, hash: record.head().to_owned() },
            None => state.anchor.clone(),
        };
        let expiry = Self { cutoff, anchor };

        let mut any = expiry.state_after(state) != *state;
        view.for_each(Kind::Budget, |key, budget| any |= !expiry.keeps(key, budget))?;
        Ok(any.then_some(expiry))
    }

    pub(crate) fn keeps(&self, key: &Key, value: &[u8]) -> bool {
        match key.kind() {
            Some(Kind::Record | Kind::Exit) => key.number() > self.anchor.seq,
            Some(Kind::Summary) => (key.number() + 1) * BLOCK > self.anchor.seq + 1,
            Some(Kind::Budget) => StoredBudget::decode(value).is_ok_and(|it| it.at >= self.cutoff),
            _ => true,
        }
    }

    pub(crate) fn state_after(&self, before: &State) -> State {
        let mut state = State { anchor: self.anchor.clone(), ..before.clone() };
        state.gaps.retain(|gap| gap.last > self.anchor.seq);
        // All that a repair lost was older than the repair.
        state.losses.retain(|loss| loss.at >= self.cutoff);
        state
    }

    /// Deletes the damaged files that repairs have set aside, which hold the expired records too.
    /// Their directory stays until its loss expires, so that `status` goes on reporting the loss.
    pub(crate) fn erase_damaged(&self, dir: &Directory, state: &State) -> Result<(), Error> {
        for loss in &state.losses {
            let aside = directory::aside(&dir.path, DAMAGED, loss.at);
            // Files of format 1 may hold unexpired records that could not be brought back.
            let was_searched = !aside.join("ready").exists();
            if loss.at < self.cutoff {
                directory::remove(&aside)?;
            } else if was_searched {
                for path in directory::names_starting(&aside, "") {
                    directory::remove(&path)?;
                }
            }
        }
        Ok(())
    }
}

/// The `seq` of the last record before the first one that is still within the retention.
///
/// A record from the future was written under a wrong clock. It does not hold back those after it.
fn last_expired(view: &View<'_>, cutoff: i64, now: i64) -> Result<u64, Error> {
    let state = view.state();
    let mut last = state.anchor.seq;
    let mut seq = last + 1;
    while seq <= state.seq {
        let summary: Option<Summary> = view.message(&Key::numbered(Kind::Summary, seq / BLOCK))?;
        let block_end = seq / BLOCK * BLOCK + BLOCK - 1;
        if summary.is_some_and(|block| block.last_at() < cutoff) && !state.is_gone(block_end) {
            last = block_end;
            seq = block_end + 1;
            continue;
        }
        for seq in seq..=block_end.min(state.seq) {
            let Some(record) = view.record(seq)? else { continue };
            let at = record.entry()?.at;
            if at < cutoff {
                last = seq;
            } else if at <= now {
                return Ok(last);
            }
        }
        seq = block_end + 1;
    }
    Ok(last)
}
