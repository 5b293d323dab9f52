//! Decisions that their askers may not have heard, because the daemon restarted.

use std::collections::HashMap;

use approvald_base::clock::now_millis;
use approvald_proto::{Entry, Outcome};
use parking_lot::Mutex;

use crate::resolution::Resolution;

/// An allow that its asker has not fetched by now is asked for again.
const ALLOW_KEEPS_MILLIS: i64 = 60_000;

/// By request id.
#[derive(Default)]
pub(super) struct Undelivered(Mutex<HashMap<String, Entry>>);

impl Undelivered {
    /// Keeps the end of a card, if its asker would want to hear it.
    pub(super) fn keep(&self, entry: &Entry) {
        if !is_worth_delivering(entry) {
            return;
        }
        let Entry { seq, at, outcome, channel, reach, .. } = *entry;
        let (code, digest, note) = (entry.code.clone(), entry.digest.clone(), entry.note.clone());
        let brief =
            Entry { seq, at, outcome, channel, reach, code, digest, note, ..Entry::default() };
        self.0.lock().insert(entry.id.clone(), brief);
    }

    /// How this very request ended before. It is given once.
    pub(super) fn take(&self, request: &Entry) -> Option<Resolution> {
        let mut kept = self.0.lock();
        if kept.get(&request.id)?.digest != request.digest {
            return None;
        }
        kept.remove(&request.id).filter(is_worth_delivering).map(|old| Resolution::recalled(&old))
    }
}

fn is_worth_delivering(entry: &Entry) -> bool {
    match entry.outcome() {
        Outcome::Allowed => (0..ALLOW_KEEPS_MILLIS).contains(&(now_millis() - entry.at)),
        outcome => matches!(outcome, Outcome::Denied | Outcome::Lapsed),
    }
}
