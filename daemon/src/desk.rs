//! Carries out what the queue decides: keeps cards on disk, shows them to watchers, and wakes the
//! request whose card has left.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use approvald_proto::{
    Card, Entry, Line, Outcome, Progress, Reach, Settled, progress::Step, queue_change::Change,
};
use approvald_store::{WaitingCard, Write};
use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast, mpsc, oneshot, watch};
use tonic::Status;

use crate::{
    Daemon,
    ending::Ending,
    hooks,
    journal::new_code,
    now_millis,
    os::{Process, uptime_millis},
    queue::{Authority, Event, Exit, Kind, Prompt, Queue, Refusal, Ticket},
    sessions::SessionKey,
};

/// A watcher further behind than this is cut off.
const FEED_LENGTH: usize = 4096;
/// Timers stand still while the machine sleeps, so deadlines are looked at this often.
const MAX_NAP: Duration = Duration::from_millis(500);

/// The stream back to one asker.
pub(crate) struct Reply(pub(crate) mpsc::Sender<Result<Progress, Status>>);

impl Reply {
    pub(crate) async fn queued(&self, card: &Card) {
        let _ = self.0.send(Ok(Progress { step: Some(Step::Queued(card.clone())) })).await;
    }

    pub(crate) async fn gone(&self) {
        self.0.closed().await;
    }
}

/// Who waits for a card, and how.
pub(crate) struct Seat {
    pub(crate) kind: Kind,
    pub(crate) session: SessionKey,
    pub(crate) asker: Process,
    pub(crate) prompt: Prompt,
    /// Zero: the setting.
    pub(crate) timeout_secs: u32,
    pub(crate) is_remote: bool,
}

/// What the desk keeps with each card in the queue.
pub(crate) struct Waiter {
    pub(crate) card: Arc<Card>,
    pub(crate) details: Vec<Line>,
    pub(crate) wake: oneshot::Sender<Exit<Ending>>,
    /// It was found on disk, and its asker has not come back yet.
    pub(crate) is_restored: bool,
}

/// A card that waits, as its request sees it.
pub(crate) struct Waiting {
    pub(crate) card: Arc<Card>,
    pub(crate) left: oneshot::Receiver<Exit<Ending>>,
}

impl Waiting {
    /// How the card left the queue. It is withdrawn if the asker goes first. Safe to cancel.
    pub(crate) async fn exit(&mut self, daemon: &Daemon, reply: &Reply) -> Exit<Ending> {
        tokio::select! {
            biased;
            exit = &mut self.left => return exit.unwrap_or(Exit::Withdrawn),
            () = reply.gone() => drop(daemon.desk.apply(Event::Withdraw(&self.card.id))),
        }
        self.left.try_recv().unwrap_or(Exit::Withdrawn)
    }
}

pub(crate) struct Desk {
    pub(crate) queue: Mutex<Queue<Waiter>>,
    /// Cards settled just before the daemon's last stop, or since with nobody to tell, by id.
    pub(crate) undelivered: Mutex<HashMap<String, Entry>>,
    /// How many restored cards still lack their asker, in the first moments after a start.
    pub(crate) returning: watch::Sender<usize>,
    pub(crate) inboxes: AtomicUsize,
    pub(crate) raised: Notify,
    feed: broadcast::Sender<Arc<Change>>,
}

impl Default for Desk {
    fn default() -> Self {
        let (queue, undelivered, returning, inboxes, raised) = Default::default();
        Self {
            queue,
            undelivered,
            returning,
            inboxes,
            raised,
            feed: broadcast::Sender::new(FEED_LENGTH),
        }
    }
}

/// Raises the card that `build` makes for `entry`, or gives the ending that comes in its place.
/// `build` runs only if someone could answer.
pub(crate) async fn raise(
    daemon: &Arc<Daemon>,
    entry: &mut Entry,
    seat: Seat,
    build: impl Future<Output = Result<Card, Status>>,
) -> Result<Result<Waiting, Ending>, Status> {
    let desk = &daemon.desk;
    let Seat { kind, session, asker, prompt, timeout_secs, is_remote } = seat;
    let has_own_prompt = prompt != Prompt::None && kind == Kind::ToolCall;
    let routes = daemon.channels.routes(is_remote, has_own_prompt).await;
    let (id, digest) = (entry.id.clone(), entry.digest.clone());
    let mut ticket =
        Ticket { id, code: entry.code.clone(), digest, kind, session, deadline: 0, prompt, routes };
    if let Some(ending) = desk.recall(entry) {
        return Ok(Err(ending));
    }
    let unattended = || Ending::new(Outcome::Unattended, daemon.channels.how_to_be_reached());
    let is_back = |queue: &Queue<Waiter>, ticket: &Ticket| {
        let restored = queue
            .find(&ticket.id)
            .ok()
            .filter(|(old, waiter)| waiter.is_restored && old.digest == ticket.digest);
        restored.map(|(old, waiter)| (old.deadline, waiter.card.clone()))
    };
    if is_back(&desk.queue.lock(), &ticket).is_none() {
        if !ticket.is_attended() {
            return Ok(Err(unattended()));
        } else if let Err(limit) = desk.queue.lock().room_for(&ticket.session) {
            return Ok(Err(Ending::blocked(limit)));
        }
    }
    let mut card = build.await?;
    if let Some(ending) = desk.recall(entry) {
        return Ok(Err(ending));
    }
    // A route that failed while the card was built has been taken only from cards in the queue.
    ticket.routes = daemon.channels.still_open(routes);
    if !ticket.is_attended() && is_back(&desk.queue.lock(), &ticket).is_none() {
        return Ok(Err(unattended()));
    }
    let config = daemon.config();
    let timeout = 1000
        * u64::from(if timeout_secs == 0 {
            config.approval.timeout_secs.get()
        } else {
            timeout_secs
        });

    let (waiting, stored) = {
        let mut queue = desk.queue.lock();
        let back = is_back(&queue, &ticket);
        (ticket.deadline, card.expires_at) =
            (uptime_millis() + timeout, now_millis() + timeout.cast_signed());
        if let Some((deadline, old)) = &back {
            (ticket.code, ticket.deadline, card.expires_at, entry.asked_at) =
                (old.code.clone(), *deadline, old.expires_at, old.created_at);
        } else if !card.code.is_empty() {
            ticket.code.clone_from(&card.code);
        } else if let Some(code) =
            std::iter::repeat_with(new_code).take(1000).find(|code| !queue.has_code(code))
        {
            ticket.code = code;
        }
        let (wake, left) = oneshot::channel();
        let details = std::mem::take(&mut card.details);
        let total = queue.len() + usize::from(back.is_none());
        let card = Arc::new(Card {
            id: ticket.id.clone(),
            code: ticket.code.clone(),
            digest: ticket.digest.clone(),
            created_at: entry.asked_at,
            position: if back.is_some() { queue.position(&ticket.id) } else { total } as u32,
            total: total as u32,
            shown_elsewhere: has_own_prompt || desk.inboxes.load(Ordering::Relaxed) > 0,
            ..card
        });
        let (deadline, waiter) =
            (ticket.deadline, Waiter { card: card.clone(), details, wake, is_restored: false });
        if let Err(refusal) =
            if back.is_some() { queue.replace(ticket, waiter) } else { queue.raise(ticket, waiter) }
        {
            return Ok(Err(Ending::blocked(refusal)));
        }
        (entry.code, entry.carded) = (card.code.clone(), true);
        let stored = back.is_none().then(|| {
            let (entry, expires_at) = (entry.clone(), card.expires_at);
            let kept = WaitingCard {
                entry,
                expires_at,
                deadline,
                asker_pid: asker.pid,
                asker_start: asker.start,
            };
            daemon.store.commit(vec![Write::Waiting(kept.into())])
        });
        desk.publish(Change::Raised(Card::clone(&card)));
        (Waiting { card, left }, stored)
    };
    desk.raised.notify_one();
    if let Some(stored) = stored {
        if let Err(cause) = stored.await {
            let _ = desk.apply(Event::Withdraw(&entry.id));
            return Ok(Err(Ending::blocked(format!("The card could not be recorded: {cause}"))));
        }
        hooks::notify(daemon, &config, &waiting.card, &entry.input);
    }
    Ok(Ok(waiting))
}

impl Desk {
    /// Gives the queue an event, and wakes the requests whose cards leave.
    pub(crate) fn apply(&self, event: Event<'_, Ending>) -> Result<(), Refusal> {
        for (waiter, exit) in self.queue.lock().apply(event, uptime_millis())? {
            let _ = waiter.wake.send(exit);
        }
        Ok(())
    }

    pub(crate) fn cover(&self, id: &str) {
        let _ = self.apply(Event::Cover(id));
    }

    /// Answers the card with this id or code. Resolves once the decision is on disk.
    pub(crate) async fn answer(
        &self,
        name: &str,
        digest: &str,
        by: Authority,
        mut answer: Ending,
    ) -> Result<Settled, Status> {
        self.settled_in().await;
        let card = self.queue.lock().find(name)?.1.card.clone();
        let allows = answer.reach != Reach::Unspecified;
        if allows && card.offer(answer.reach).is_none() {
            let offered: Vec<_> = card
                .offers
                .iter()
                .map(|offer| approvald_proto::Word::word(offer.reach()))
                .collect();
            let offered = if offered.is_empty() {
                "nothing until its asker is back".into()
            } else {
                offered.join(", ")
            };
            return Err(Status::failed_precondition(format!(
                "this card does not offer that; it offers {offered}"
            )));
        }
        let (acknowledge, acknowledged) = oneshot::channel();
        (answer.outcome, answer.acknowledge) =
            (if allows { Outcome::Allowed } else { Outcome::Denied }, Some(acknowledge));
        self.apply(Event::Answer { id: &card.id, digest, by, allows, answer })?;
        acknowledged.await.map_err(|_| {
            Status::failed_precondition("the request failed before the answer was recorded")
        })?
    }

    /// The waiting cards, and a feed of every change from that moment.
    pub(crate) async fn cards(&self) -> (Vec<Card>, broadcast::Receiver<Arc<Change>>) {
        self.settled_in().await;
        let queue = self.queue.lock();
        let placed = |(position, (_, waiter)): (u32, &(Ticket, Waiter))| Card {
            position,
            total: queue.len() as u32,
            ..Card::clone(&waiter.card)
        };
        ((1..).zip(queue.iter()).map(placed).collect(), self.feed.subscribe())
    }

    /// The card with this id or code, with its details.
    pub(crate) async fn card(&self, name: &str) -> Result<Card, Refusal> {
        self.settled_in().await;
        let queue = self.queue.lock();
        let (ticket, Waiter { card, details, .. }) = queue.find(name)?;
        Ok(Card {
            position: queue.position(&ticket.id) as u32,
            total: queue.len() as u32,
            details: details.clone(),
            ..Card::clone(card)
        })
    }

    pub(crate) fn announce_settled(&self, settled: Settled) {
        self.publish(Change::Settled(settled));
    }

    pub(crate) fn publish(&self, change: Change) {
        let _ = self.feed.send(Arc::new(change));
    }

    /// Just after a start, waits for askers to come back, so that their cards are seen whole.
    async fn settled_in(&self) {
        let _ = self.returning.subscribe().wait_for(|returning| *returning == 0).await;
    }

    /// The ending that this very request had before the daemon restarted. It is given once.
    fn recall(&self, entry: &mut Entry) -> Option<Ending> {
        let mut undelivered = self.undelivered.lock();
        undelivered.get(&entry.id).filter(|old| old.digest == entry.digest)?;
        let old = undelivered.remove(&entry.id).filter(crate::restore::is_worth_delivering)?;
        entry.code.clone_from(&old.code);
        Some(Ending::recalled(&old))
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotWaiting => Self::not_found(refusal.to_string()),
            Refusal::NotAllowed => Self::permission_denied(refusal.to_string()),
            _ => Self::failed_precondition(refusal.to_string()),
        }
    }
}

/// While cards wait: lapses them, withdraws those of sessions whose owner has died, and looks for
/// edits to the config. With none waiting it sleeps.
pub(crate) async fn keep_time(daemon: Arc<Daemon>) {
    let desk = &daemon.desk;
    let mut swept = 0;
    loop {
        let Some(deadline) = desk.queue.lock().next_deadline() else {
            desk.raised.notified().await;
            continue;
        };
        tokio::time::sleep(
            MAX_NAP.min(Duration::from_millis(deadline.saturating_sub(uptime_millis()))),
        )
        .await;
        let _ = desk.apply(Event::Tick);
        if uptime_millis() - swept < MAX_NAP.as_millis() as u64 {
            continue;
        }
        swept = uptime_millis();
        daemon.config();
        let abandoned: Vec<_> = {
            let queue = desk.queue.lock();
            let mut dead: HashSet<_> =
                queue.iter().map(|(ticket, _)| ticket.session.owner).collect();
            dead.retain(|owner| owner.is_known() && !owner.is_alive());
            queue
                .iter()
                .filter(|(ticket, _)| dead.contains(&ticket.session.owner))
                .map(|(ticket, _)| ticket.id.clone())
                .collect()
        };
        abandoned.iter().for_each(|id| drop(desk.apply(Event::Withdraw(id))));
    }
}
