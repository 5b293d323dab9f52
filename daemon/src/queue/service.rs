//! The queue as the rest of the daemon uses it: looking at cards, and answering them.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use approvald_base::clock::uptime_millis;
use approvald_proto::{Card, Channel, Line, Outcome, Reach, Settled, Word, queue_change::Change};
use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast, oneshot, watch};

use super::{
    missed::Missed,
    state::{Authority, Event, Exit, Refusal, Slot, State},
    undelivered::Undelivered,
};
use crate::{
    channels::Channels,
    config::Settings,
    error::{Error, Result},
    installation::Installation,
    journal::Journal,
    resolution::Resolution,
    sessions::SessionKey,
    text::shown,
};

/// What is kept with each card in the queue.
pub(super) struct Waiter {
    pub(super) card: Arc<Card>,
    pub(super) details: Vec<Line>,
    pub(super) wake: oneshot::Sender<Exit<Resolution>>,
    /// It was found on disk, and its asker has not come back yet.
    pub(super) is_restored: bool,
}

pub(crate) struct Queue {
    pub(super) installation: Arc<Installation>,
    pub(super) settings: Arc<Settings>,
    pub(super) channels: Arc<Channels>,
    pub(super) journal: Arc<Journal>,
    pub(super) state: Mutex<State<Waiter>>,
    pub(super) undelivered: Undelivered,
    pub(super) missed: Missed,
    /// How many restored cards still lack their asker, in the first moments after a start.
    pub(super) returning: watch::Sender<usize>,
    /// Wakes the timer when a card is raised.
    pub(super) raised: Notify,
    inboxes: AtomicUsize,
}

/// Counts as an open inbox for as long as it is held.
pub(crate) struct OpenInbox(Arc<Queue>);

impl Drop for OpenInbox {
    fn drop(&mut self) {
        self.0.inboxes.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Queue {
    pub(crate) fn new(
        installation: Arc<Installation>,
        settings: Arc<Settings>,
        channels: Arc<Channels>,
        journal: Arc<Journal>,
    ) -> Self {
        Self {
            installation,
            settings,
            channels,
            journal,
            state: Mutex::default(),
            undelivered: Undelivered::default(),
            missed: Missed::default(),
            returning: watch::Sender::new(0),
            raised: Notify::new(),
            inboxes: AtomicUsize::new(0),
        }
    }

    /// Tells the queue what has happened, and wakes the requests whose cards leave. An event about
    /// a card that has left already changes nothing.
    pub(crate) fn tell(&self, event: Event<'_, Resolution>) {
        let _ = self.apply(event);
    }

    fn apply(&self, event: Event<'_, Resolution>) -> Result<()> {
        for (waiter, exit) in self.state.lock().apply(event, uptime_millis())? {
            let _ = waiter.wake.send(exit);
        }
        Ok(())
    }

    /// Answers the card with this id or code. An answer with a reach allows, and one without
    /// refuses. Resolves once the decision is on disk.
    pub(crate) async fn answer(
        &self,
        name: &str,
        digest: &str,
        by: Authority,
        answer: Resolution,
    ) -> Result<Settled> {
        self.askers_are_back().await;
        if let Some(card) = self.only_missed(name) {
            return self.answer_missed(card, digest, by, answer).await;
        }
        let card = self.state.lock().find(name)?.1.card.clone();
        let allows = answer.reach != Reach::Unspecified;
        if allows && card.offer(answer.reach).is_none() {
            return Err(not_offered(&card));
        }
        let (acknowledge, acknowledged) = oneshot::channel();
        let answer = Resolution {
            outcome: if allows { Outcome::Allowed } else { Outcome::Denied },
            acknowledge: Some(acknowledge),
            ..answer
        };
        self.apply(Event::Answer { id: &card.id, digest, by, allows, answer })?;
        acknowledged
            .await
            .map_err(|_| Error::failed("the request failed before the answer was recorded"))?
    }

    /// The waiting cards, and every change from that moment.
    pub(crate) async fn cards(&self) -> (Vec<Card>, broadcast::Receiver<Arc<Change>>) {
        self.askers_are_back().await;
        let state = self.state.lock();
        let placed = |(position, (_, waiter)): (u32, &(Slot, Waiter))| Card {
            position,
            total: state.len() as u32,
            ..Card::clone(&waiter.card)
        };
        ((1..).zip(state.iter()).map(placed).collect(), self.journal.feed.subscribe())
    }

    /// The card with this id or code, with its details.
    pub(crate) async fn card(&self, name: &str) -> Result<Card> {
        self.askers_are_back().await;
        if let Some(card) = self.only_missed(name) {
            return Ok(card);
        }
        let state = self.state.lock();
        let (slot, Waiter { card, details, .. }) = state.find(name)?;
        Ok(Card {
            position: state.position(&slot.id) as u32,
            total: state.len() as u32,
            details: details.clone(),
            ..Card::clone(card)
        })
    }

    /// The missed card with this id or code, unless a waiting one has that too.
    fn only_missed(&self, name: &str) -> Option<Card> {
        let is_waiting = !matches!(self.state.lock().find(name), Err(Refusal::NotWaiting));
        if is_waiting { None } else { self.missed.find(name) }
    }

    pub(crate) fn len(&self) -> usize {
        self.state.lock().len()
    }

    pub(crate) fn waiting_in(&self, session: &SessionKey) -> usize {
        self.state.lock().waiting_in(session)
    }

    pub(crate) fn has_code(&self, code: &str) -> bool {
        self.state.lock().has_code(code)
    }

    pub(crate) fn open_inbox(self: &Arc<Self>) -> OpenInbox {
        self.inboxes.fetch_add(1, Ordering::Relaxed);
        OpenInbox(self.clone())
    }

    pub(super) fn has_inbox(&self) -> bool {
        self.inboxes.load(Ordering::Relaxed) > 0
    }

    /// Just after a start, waits for askers to come back, so that their cards are seen whole.
    async fn askers_are_back(&self) {
        let _ = self.returning.subscribe().wait_for(|returning| *returning == 0).await;
    }
}

fn not_offered(card: &Card) -> Error {
    let offered: Vec<_> = card.offers.iter().map(|offer| offer.reach().word()).collect();
    let offered = if offered.is_empty() {
        "nothing until its asker is back".into()
    } else {
        offered.join(", ")
    };
    Error::Failed(format!("this card does not offer that; it offers {offered}"))
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotWaiting => Self::NotFound(refusal.to_string()),
            Refusal::NotAllowed => Self::NotAdmitted(refusal.to_string()),
            _ => Self::Failed(refusal.to_string()),
        }
    }
}

impl From<Exit<Self>> for Resolution {
    fn from(exit: Exit<Self>) -> Self {
        match exit {
            Exit::Answered(answer) => answer,
            Exit::Delegated => Self::new(Outcome::Delegated, Channel::Host),
            Exit::Lapsed => Self::unanswered(Outcome::Lapsed, ""),
            Exit::Unattended(why) => Self::unanswered(Outcome::Unattended, shown(&why)),
            Exit::Covered | Exit::Withdrawn => Self::unanswered(Outcome::Withdrawn, ""),
        }
    }
}
