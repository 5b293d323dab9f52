//! Decisions that their askers may not have heard, because the daemon restarted.
//!
//! Such an asker sends its request again. A request is decided once, so it gets no second entry.

use std::collections::HashMap;

use approvald_base::clock::now_millis;
use approvald_proto::{Entry, Outcome};
use parking_lot::Mutex;

use crate::resolution::Resolution;

/// An allow that its asker has not fetched by now is no longer given.
const ALLOW_KEEPS_MILLIS: i64 = 60_000;

const NO_LONGER_HOLDS: &str =
    "It was decided just before approvald restarted, and that decision no longer holds; ask again.";

/// By request id.
#[derive(Default)]
pub(super) struct Undelivered(Mutex<HashMap<String, Entry>>);

impl Undelivered {
    pub(super) fn keep(&self, entry: &Entry) {
        let Entry { seq, at, outcome, channel, reach, .. } = *entry;
        let (code, digest, note) = (entry.code.clone(), entry.digest.clone(), entry.note.clone());
        let reasons = if is_refusal(entry.outcome()) { entry.reasons.clone() } else { Vec::new() };
        let brief = Entry {
            seq,
            at,
            outcome,
            channel,
            reach,
            code,
            digest,
            note,
            reasons,
            ..Entry::default()
        };
        self.0.lock().insert(entry.id.clone(), brief);
    }

    /// What to tell the asker, if this very request was decided before. It is given once.
    ///
    /// `now` is how it would end now. `None` means that it would get a card.
    pub(super) fn take(&self, request: &Entry, now: Option<&Resolution>) -> Option<Resolution> {
        let mut kept = self.0.lock();
        if kept.get(&request.id)?.digest != request.digest {
            return None;
        }
        let old = kept.remove(&request.id)?;
        let recalled = Resolution::recalled(&old);
        let is_recent = (0..ALLOW_KEEPS_MILLIS).contains(&(now_millis() - old.at));
        Some(match now {
            Some(now) if now.outcome == old.outcome() => {
                Resolution { why: now.why.clone(), ..recalled }
            }
            _ if is_refusal(old.outcome()) => Resolution { why: old.reasons.join(" "), ..recalled },
            None if old.outcome() == Outcome::Allowed && is_recent => recalled,
            // The journal says that it was let through. As when an asker dies, it does not run.
            _ => recalled.overruled_by(Resolution::blocked(NO_LONGER_HOLDS)),
        })
    }
}

fn is_refusal(outcome: Outcome) -> bool {
    !outcome.goes_ahead() && outcome != Outcome::Delegated
}
