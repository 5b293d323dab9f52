//! Writes decisions down, and only then tells anyone of them.

pub(crate) mod draft;

use std::sync::Arc;

use approvald_base::clock::now_millis;
use approvald_proto::{Decision, Entry, Outcome, Settled, Verdict, queue_change::Change};
use approvald_redact::mask;
use approvald_store::{Store, Write};
use tokio::sync::oneshot;

use crate::{
    error::{Error, Result},
    feed::Feed,
    resolution::{History, Resolution},
};

pub(crate) struct Journal {
    pub(crate) store: Arc<Store>,
    pub(crate) feed: Feed,
}

/// A decision that is on disk, or the refusal that took its place. Watchers and whoever answered
/// its card have not been told yet, so that what an allow brings about can be done first.
#[must_use = "call `announce`"]
pub(crate) struct Recorded {
    decision: Decision,
    seq: u64,
    carded: bool,
    failure: Option<Error>,
    acknowledge: Option<oneshot::Sender<Result<Settled>>>,
    feed: Feed,
}

impl Journal {
    /// Puts `resolution` on disk. One that cannot be written becomes a refusal.
    ///
    /// `beside` gives another write for the same batch. It is called just as the batch is handed
    /// to the store, so an older state can never land on a newer one.
    pub(crate) async fn record(
        &self,
        mut entry: Entry,
        mut resolution: Resolution,
        beside: impl FnOnce() -> Option<Write>,
    ) -> Recorded {
        let mut earlier_seq = None;
        match &resolution.history {
            History::None => {}
            History::Carded { code, created_at } => {
                entry.code.clone_from(code);
                entry.asked_at = *created_at;
                entry.carded = true;
            }
            History::LeftToHost { code, seq } => {
                entry.code.clone_from(code);
                entry.carded = true;
                earlier_seq = Some(*seq);
            }
            History::Recorded { code, seq } => {
                entry.code.clone_from(code);
                earlier_seq = Some(*seq);
            }
        }
        let (id, code, carded) = (entry.id.clone(), entry.code.clone(), entry.carded);

        let mut writes = Vec::from_iter(beside());
        if earlier_seq.is_none() {
            writes.push(Write::Decided(decided(entry, &resolution).into()));
        } else if carded {
            writes.push(Write::NoLongerWaiting(id.clone()));
        }
        let written = if writes.is_empty() { Ok(0) } else { self.store.commit(writes).await };
        let mut failure = None;
        if let Err(cause) = &written {
            let why = format!("The decision could not be recorded: {cause}");
            resolution = resolution.overruled_by(Resolution::blocked(&why));
            failure = Some(Error::Failed(why));
        }
        let decision = Decision {
            id,
            message: resolution.message(&code),
            code,
            outcome: resolution.outcome.into(),
            note: resolution.note,
            channel: resolution.channel.into(),
            reach: resolution.reach.into(),
            ..Decision::default()
        };
        Recorded {
            decision,
            seq: earlier_seq.or(written.ok()).unwrap_or(0),
            carded,
            failure,
            acknowledge: resolution.acknowledge,
            feed: self.feed.clone(),
        }
    }
}

fn decided(draft: Entry, resolution: &Resolution) -> Entry {
    let mut entry = Entry {
        at: now_millis(),
        outcome: resolution.outcome.into(),
        channel: resolution.channel.into(),
        answered_by: mask(&resolution.by).into(),
        reach: resolution.reach.into(),
        note: mask(&resolution.note).into(),
        ..draft
    };
    // The policy's own reasons do not tell of a pause, a limit, or a change while a card waited.
    let is_overruled = resolution.outcome == Outcome::Blocked && entry.verdict() != Verdict::Deny;
    if resolution.outcome == Outcome::Paused || is_overruled {
        entry.reasons.insert(0, draft::cut(&mask(&resolution.why), draft::MAX_TEXT));
    }
    entry
}

impl Recorded {
    pub(crate) fn decision(&self) -> &Decision {
        &self.decision
    }

    /// The entry's place in the journal.
    pub(crate) fn seq(&self) -> u64 {
        self.seq
    }

    /// Runs `effect` if the decision allows. If that fails, whoever answered is told why.
    pub(crate) async fn if_allowed(&mut self, effect: impl Future<Output = Result<()>>) {
        if self.decision.outcome() == Outcome::Allowed
            && let Err(cause) = effect.await
        {
            self.failure = Some(Error::Failed(format!("It was allowed, but {cause}")));
        }
    }

    /// Why it could not be recorded, or why its effect failed.
    pub(crate) fn failure(&self) -> Option<Error> {
        self.failure.clone()
    }

    /// Tells watchers and whoever answered, and gives the decision for the asker.
    pub(crate) fn announce(self) -> Decision {
        if self.carded {
            let Decision { outcome, channel, .. } = self.decision;
            let (id, code) = (self.decision.id.clone(), self.decision.code.clone());
            let settled = Settled { id, code, outcome, channel };
            self.feed.publish(Change::Settled(settled.clone()));
            if let Some(answerer) = self.acknowledge {
                let _ = answerer.send(self.failure.map_or(Ok(settled), Err));
            }
        }
        self.decision
    }
}
