//! Picks up after a restart: the cards that waited, and decisions that may not have been heard.

use std::{sync::Arc, time::Duration};

use approvald_base::{
    clock::{now_millis, uptime_millis},
    process::ProcessId,
};
use approvald_proto::{Entry, JournalQuery};
use approvald_store::{Error, WaitingCard};
use futures_util::future::join_all;
use tokio::sync::oneshot;

use super::{
    service::{Queue, Waiter},
    state::{Event, Exit, Kind, Prompt, Slot},
};
use crate::{
    cards,
    channels::Routes,
    resolution::{History, Resolution},
    sessions::SessionKey,
};

/// How long the queue is kept from view while askers come back.
const RETURN_WITHIN: Duration = Duration::from_millis(1500);
/// Decisions that were on disk but not yet sent are among the last so many.
const LAST_ENTRIES: u32 = 1000;

impl Queue {
    /// Call it once, before the first request.
    pub(crate) async fn restore(self: &Arc<Self>) -> Result<(), Error> {
        self.restore_undelivered()?;

        let mut cards = self.journal.store.waiting_cards()?;
        cards.sort_by_key(|card| (card.entry.asked_at, card.deadline));
        let mut over = Vec::new();
        for card in cards {
            let asker = ProcessId { pid: card.asker_pid, start: card.asker_start };
            // The uptime means nothing after a reboot, nor the date after a change of the clock.
            if card.deadline <= uptime_millis() || card.expires_at <= now_millis() {
                over.push(self.end_restored(card.entry, Exit::Lapsed));
            } else if asker.is_known() && !asker.is_alive() {
                over.push(self.end_restored(card.entry, Exit::Withdrawn));
            } else {
                self.hold_place(card, asker);
            }
        }
        join_all(over).await;

        let this = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(RETURN_WITHIN).await;
            this.returning.send_replace(0);
        });
        Ok(())
    }

    /// Joins a resolution that needed no card to what the same request had before the restart: its
    /// decision, which stands, or its waiting card, which this ends.
    pub(crate) fn rejoin(&self, entry: &Entry, resolution: Resolution) -> Resolution {
        if !matches!(resolution.history, History::None) {
            return resolution;
        }
        if let Some(earlier) = self.undelivered.take(entry, Some(&resolution)) {
            return earlier;
        }
        let mut state = self.state.lock();
        let (slot, card) = match state.find(&entry.id) {
            Ok((slot, waiter)) if waiter.is_restored && slot.digest == entry.digest => {
                (slot.clone(), waiter.card.clone())
            }
            _ => return resolution,
        };
        // Take the card back as its asker, so that its withdrawal is not recorded as well.
        let (wake, _) = oneshot::channel();
        let waiter = Waiter { card: card.clone(), details: Vec::new(), wake, is_restored: false };
        let _ = state.replace(slot, waiter);
        drop(state);
        self.tell(Event::Withdraw(&entry.id));
        resolution.of_card(&card)
    }

    fn restore_undelivered(&self) -> Result<(), Error> {
        let store = &self.journal.store;
        let query = JournalQuery { limit: LAST_ENTRIES, ..JournalQuery::default() };
        let last = *store.tip().borrow();
        let mut next = last.saturating_sub(LAST_ENTRIES.into());
        while next <= last {
            let page = store.journal_page(&query, next..=last)?;
            for entry in &page.items {
                self.undelivered.keep(entry);
            }
            next = page.next.max(next + 1);
        }
        Ok(())
    }

    /// Keeps the card in the queue, where it can be refused or lapse, until its asker takes it back.
    fn hold_place(self: &Arc<Self>, stored: WaitingCard, asker: ProcessId) {
        let WaitingCard { entry, expires_at, deadline, .. } = stored;
        let slot = Slot {
            id: entry.id.clone(),
            code: entry.code.clone(),
            digest: entry.digest.clone(),
            kind: Kind::GuardedCall,
            session: SessionKey { id: entry.id.as_str().into(), owner: asker },
            deadline: deadline.min(uptime_millis() + (expires_at - now_millis()).unsigned_abs()),
            prompt: Prompt::None,
            routes: Routes { passphrase: true, ..Routes::default() },
        };
        let mut card = cards::restored(&entry, expires_at);
        let details = std::mem::take(&mut card.details);
        let (wake, left) = oneshot::channel();
        let waiter = Waiter { card: card.into(), details, wake, is_restored: true };
        if self.state.lock().raise(slot, waiter).is_ok() {
            self.returning.send_modify(|returning| *returning += 1);
        }
        let this = self.clone();
        tokio::spawn(async move {
            // It is an error if the asker has taken the card back.
            let exit = left.await;
            this.returning.send_modify(|returning| *returning = returning.saturating_sub(1));
            if let Ok(exit) = exit {
                this.end_restored(entry, exit).await;
            }
        });
    }

    async fn end_restored(&self, entry: Entry, exit: Exit<Resolution>) {
        let resolution = Resolution::from(exit);
        self.undelivered.keep(&Entry {
            outcome: resolution.outcome.into(),
            channel: resolution.channel.into(),
            note: resolution.note.clone(),
            ..entry.clone()
        });
        self.journal.record(entry, resolution, || None).await.announce();
    }
}
