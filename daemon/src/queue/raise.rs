//! Puts a card into the queue and on disk.

use std::{iter, sync::Arc};

use approvald_base::{
    clock::{now_millis, uptime_millis},
    process::ProcessId,
};
use approvald_proto::{Card, Entry, Outcome, queue_change::Change};
use approvald_store::{WaitingCard, Write};
use tokio::sync::oneshot;

use super::{
    service::{Queue, Waiter},
    state::{Event, Exit, Kind, Prompt, Refusal, Slot, State},
};
use crate::{
    error::Result, journal::draft::new_code, reply::Reply, resolution::Resolution,
    sessions::SessionKey, user_hooks,
};

/// How long a command is held for a card that nothing shows.
const UNSEEN_GATE_SECS: u32 = 10;
const HOW_TO_BE_REACHED: &str = "Do not work around it. Ask the user to run `approvalctl \
                                 passphrase` once, and then answer with `approvalctl watch`.";
const HOW_TO_PAIR: &str = "Only a passkey may allow it, and no phone is paired. Do not work \
                           around it. Ask the user to run `approvalctl pair --phone`.";

/// Who waits for a card, and how.
pub(crate) struct CardRequest {
    pub(crate) kind: Kind,
    pub(crate) session: SessionKey,
    pub(crate) asker: ProcessId,
    pub(crate) prompt: Prompt,
    /// Zero: the setting.
    pub(crate) timeout_secs: u32,
    pub(crate) is_remote: bool,
    /// A running command is held for it, so no host's prompt can show it.
    pub(crate) holds_command: bool,
}

impl CardRequest {
    /// For a card that only the person's own channels show, and that waits for the usual time.
    pub(crate) fn new(kind: Kind, session: SessionKey, asker: ProcessId) -> Self {
        Self {
            kind,
            session,
            asker,
            prompt: Prompt::None,
            timeout_secs: 0,
            is_remote: false,
            holds_command: false,
        }
    }
}

/// What came of raising a card.
pub(crate) enum Raised {
    Waiting(Waiting),
    /// No card waits: nobody could answer, a limit is reached, or it was decided before a restart.
    Resolved(Resolution),
}

/// A card that waits, as its request sees it.
pub(crate) struct Waiting {
    pub(crate) card: Arc<Card>,
    queue: Arc<Queue>,
    left: oneshot::Receiver<Exit<Resolution>>,
}

impl Waiting {
    /// How the card left the queue. Safe to cancel.
    pub(crate) async fn exit(&mut self) -> Exit<Resolution> {
        (&mut self.left).await.unwrap_or(Exit::Withdrawn)
    }

    /// Like [`Self::exit`], but the card is withdrawn if the asker behind `reply` goes first.
    pub(crate) async fn exit_for(&mut self, reply: &Reply) -> Exit<Resolution> {
        tokio::select! {
            biased;
            exit = self.exit() => return exit,
            () = reply.gone() => {}
        }
        self.queue.tell(Event::Withdraw(&self.card.id));
        self.left.try_recv().unwrap_or(Exit::Withdrawn)
    }

    /// Takes the card out of the queue, because a grant or a setting now answers it.
    pub(crate) fn cover(&self) {
        self.queue.tell(Event::Cover(&self.card.id));
    }
}

impl Queue {
    /// Raises the card that `build` makes for `entry`. `build` runs only if someone could answer.
    pub(crate) async fn raise(
        self: &Arc<Self>,
        entry: &Entry,
        request: CardRequest,
        build: impl Future<Output = Result<Card>>,
    ) -> Result<Raised> {
        let CardRequest { kind, session, asker, prompt, timeout_secs, is_remote, holds_command } =
            request;
        let has_own_prompt = prompt != Prompt::None && kind == Kind::ToolCall;
        let routes = if kind == Kind::PasskeyCall {
            self.channels.passkey_routes()
        } else {
            self.channels.routes(is_remote, has_own_prompt).await
        };
        let (id, code, digest) = (entry.id.clone(), entry.code.clone(), entry.digest.clone());
        let mut slot = Slot { id, code, digest, kind, session, deadline: 0, prompt, routes };
        if let Some(resolution) = self.obstacle(entry, &slot) {
            return Ok(Raised::Resolved(resolution));
        }
        let mut card = build.await?;
        // A route that failed while the card was built has been taken only from cards in the queue.
        slot.routes = self.channels.still_open(routes);
        if let Some(resolution) = self.obstacle(entry, &slot) {
            return Ok(Raised::Resolved(resolution));
        }

        let config = self.settings.current();
        let mut seconds =
            if timeout_secs == 0 { config.approval.timeout_secs.get() } else { timeout_secs };
        if holds_command && !(slot.routes.desktop || slot.routes.device || self.has_inbox()) {
            seconds = seconds.min(UNSEEN_GATE_SECS);
        }
        let timeout_millis = 1000 * u64::from(seconds);
        slot.deadline = uptime_millis() + timeout_millis;
        card.needs_passkey = kind == Kind::PasskeyCall;
        card.created_at = entry.asked_at;
        card.expires_at = now_millis() + timeout_millis.cast_signed();
        card.shown_elsewhere = has_own_prompt || self.has_inbox();

        let deadline = slot.deadline;
        let is_stored = restored(&self.state.lock(), &slot).is_some();
        let waiting = match self.insert(slot, card) {
            Ok(waiting) => waiting,
            Err(refusal) => return Ok(Raised::Resolved(Resolution::blocked(refusal))),
        };
        if is_stored {
            return Ok(Raised::Waiting(waiting));
        }
        let stored = WaitingCard {
            entry: Entry { code: waiting.card.code.clone(), carded: true, ..entry.clone() },
            expires_at: waiting.card.expires_at,
            deadline,
            asker_pid: asker.pid,
            asker_start: asker.start,
        };
        if let Err(cause) = self.journal.store.commit(vec![Write::Waiting(stored.into())]).await {
            self.tell(Event::Withdraw(&entry.id));
            let blocked = Resolution::blocked(format!("The card could not be recorded: {cause}"));
            return Ok(Raised::Resolved(blocked.of_card(&waiting.card)));
        }
        let (queue, id) = (self.clone(), entry.id.clone());
        let still_waits = move || queue.state.lock().find(&id).is_ok();
        user_hooks::notify(&self.installation, &config, &waiting.card, &entry.input, still_waits);
        Ok(Raised::Waiting(waiting))
    }

    /// The resolution that comes in place of a card, if there is one.
    fn obstacle(&self, entry: &Entry, slot: &Slot) -> Option<Resolution> {
        if let Some(earlier) = self.undelivered.take(entry, None) {
            return Some(earlier);
        }
        let state = self.state.lock();
        if restored(&state, slot).is_some() {
            None
        } else if !slot.is_attended() {
            let fix = if slot.kind == Kind::PasskeyCall { HOW_TO_PAIR } else { HOW_TO_BE_REACHED };
            Some(Resolution::unanswered(Outcome::Unattended, fix))
        } else {
            state.room_for(&slot.session).err().map(Resolution::blocked)
        }
    }

    /// Adds the card at the end, or in the place that was kept for it over a restart.
    fn insert(
        self: &Arc<Self>,
        mut slot: Slot,
        mut card: Card,
    ) -> std::result::Result<Waiting, Refusal> {
        let mut state = self.state.lock();
        let old = restored(&state, &slot);
        if let Some((deadline, old)) = &old {
            slot.deadline = *deadline;
            card.code.clone_from(&old.code);
            card.created_at = old.created_at;
            card.expires_at = old.expires_at;
            card.position = state.position(&slot.id) as u32;
            card.total = state.len() as u32;
        } else {
            if card.code.is_empty() {
                let mut codes = iter::repeat_with(new_code).take(1000);
                let is_free =
                    |code: &String| !state.has_code(code) && self.missed.find(code).is_none();
                card.code = codes.find(is_free).unwrap_or(slot.code);
            }
            card.total = state.len() as u32 + 1;
            card.position = card.total;
        }
        slot.code = card.code.clone();
        card.id.clone_from(&slot.id);
        card.digest.clone_from(&slot.digest);

        let details = std::mem::take(&mut card.details);
        let card = Arc::new(card);
        let (wake, left) = oneshot::channel();
        let waiter = Waiter { card: card.clone(), details, wake, is_restored: false };
        if old.is_some() {
            state.replace(slot, waiter)?;
        } else {
            state.raise(slot, waiter)?;
        }
        self.journal.feed.publish(Change::Raised(Card::clone(&card)));
        self.raised.notify_one();
        Ok(Waiting { card, queue: self.clone(), left })
    }
}

/// The deadline and the card that this very request had before the daemon restarted.
fn restored(state: &State<Waiter>, slot: &Slot) -> Option<(u64, Arc<Card>)> {
    let (old, waiter) = state.find(&slot.id).ok()?;
    (waiter.is_restored && old.digest == slot.digest).then(|| (old.deadline, waiter.card.clone()))
}
