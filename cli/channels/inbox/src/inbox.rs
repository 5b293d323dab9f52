//! The inbox's state, and what the daemon's news does to it. Times are Unix milliseconds.

use std::collections::VecDeque;

use approvald_sdk::{
    Error, Outcome, Reach, Word,
    proto::{CardAnswer, Settled, Status, queue_change::Change},
};
use approvald_view::{Row, Span, Tone};

use crate::{
    Exit,
    link::{News, Rpc},
    listing::{Listing, decider},
    queue::Queue,
    reader::Reader,
};

/// How long answering keys are ignored after the card changes, since they were meant for the card
/// before. It is longer than the delay after which a held key starts to repeat.
pub const KEY_GUARD_MS: i64 = 700;
const MESSAGE_MS: i64 = 6_000;
const BELL_GAP_MS: i64 = 1_000;
const MAX_MISSED: usize = 8;

/// What the screen shows.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum View {
    #[default]
    Queue,
    Sessions,
    Grants,
    History,
}

impl View {
    pub const ALL: [Self; 4] = [Self::Queue, Self::Sessions, Self::Grants, Self::History];
}

/// An answer whose note is being typed.
pub struct Draft {
    pub code: String,
    pub answer: CardAnswer,
}

/// All that the screen shows.
#[derive(Default)]
pub struct Inbox {
    pub view: View,
    pub help: bool,
    pub colour: bool,
    pub admitted: bool,
    pub connected: bool,
    pub status: Status,
    pub queue: Queue,
    /// The cards that nobody answered, and whose next try can still be allowed.
    pub missed_cards: Queue,
    /// The queue's view shows those.
    pub shows_missed: bool,
    /// The allow that a key has chosen, and when that choice ends.
    pub chosen_reach: Option<(Reach, i64)>,
    pub reader: Reader,
    /// The rows of any view but the queue.
    pub listing: Listing,
    pub draft: Option<Draft>,
    /// Notices and lapsed cards, newest first, for a person who was away.
    pub missed: VecDeque<Row>,
    pub exit: Option<Exit>,
    /// Keys that answer or revoke are ignored until then.
    pub ignore_keys_until: i64,
    message: Option<(Span, i64)>,
    bell_due: bool,
    rang_at: i64,
}

impl Inbox {
    pub fn new(admitted: bool, colour: bool) -> Self {
        Self { admitted, colour, connected: true, ..Self::default() }
    }

    pub fn hear(&mut self, news: News, now: i64) -> Option<Rpc> {
        match news {
            News::Connected { admitted } => {
                self.connected = true;
                self.admitted = admitted;
                self.queue.begin_watch();
            }
            News::Lost => self.connected = false,
            News::Change(change) => return self.apply(*change, now),
            News::Details(card) if self.reader.has_id(&card.id) => {
                self.reader.set_details(Some(card))
            }
            News::Revoked => {
                self.say("Revoked.", Tone::Strong, now);
                return self.refresh();
            }
            News::Missed(cards) => {
                self.missed_cards.replace(cards);
                self.follow_choice(now);
            }
            News::MissedAnswered(settled) => {
                let result = match settled.outcome() {
                    Outcome::Allowed => "runs once, if its agent tries again within 15 minutes",
                    _ => "is dismissed",
                };
                self.say(format!("{} {result}.", settled.code), Tone::Strong, now);
                self.missed_cards.remove(&settled.id);
                self.follow_choice(now);
            }
            News::Status(status) => self.status = status,
            News::Sessions(sessions) if self.view == View::Sessions => {
                self.listing.set_sessions(&sessions, now);
            }
            News::Grants(grants) if self.view == View::Grants => {
                if self.listing.set_grants(&grants, now) {
                    self.ignore_keys_until = now + KEY_GUARD_MS;
                }
            }
            News::History(entries) if self.view == View::History => {
                self.listing.set_history(&entries, now);
            }
            News::Failed(Error::Disconnected) if !self.connected => {}
            News::Failed(error) => self.say(error.to_string(), Tone::Danger, now),
            News::Details(_) | News::Sessions(_) | News::Grants(_) | News::History(_) => {}
        }
        None
    }

    fn apply(&mut self, change: Change, now: i64) -> Option<Rpc> {
        let may_miss = match &change {
            Change::Settled(settled) => settled.outcome() == Outcome::Lapsed,
            change => matches!(change, Change::CaughtUp(_)),
        };
        match change {
            Change::Raised(card) => self.bell_due |= self.queue.add(card),
            Change::CaughtUp(_) => self.bell_due |= self.queue.catch_up(),
            Change::Settled(settled) => {
                let card = self.queue.remove(&settled.id);
                if let Some(card) = card.filter(|_| settled.outcome() == Outcome::Lapsed) {
                    let code = Row::labelled("Lapsed", format!("{}  ", card.code), Tone::Faint);
                    self.keep(code.and(card.preview, Tone::Plain));
                }
                self.report(&settled, now);
            }
            Change::Notice(text) => {
                self.say(format!("Notice: {text}"), Tone::Caution, now);
                self.keep(Row::labelled("Notice", text, Tone::Caution));
            }
            Change::Settings(_) => return Some(Rpc::Status),
            Change::AdmissionCode(_) => {}
        }
        self.follow_choice(now);
        may_miss.then_some(Rpc::Missed)
    }

    /// The cards that the queue's view shows.
    pub fn shown(&self) -> &Queue {
        if self.shows_missed { &self.missed_cards } else { &self.queue }
    }

    fn keep(&mut self, row: Row) {
        self.missed.push_front(row);
        self.missed.truncate(MAX_MISSED);
    }

    fn report(&mut self, settled: &Settled, now: i64) {
        let outcome = settled.outcome();
        let by = decider(settled.channel()).map(|by| format!(" by {by}")).unwrap_or_default();
        let tone = if outcome == Outcome::Lapsed { Tone::Caution } else { Tone::Strong };
        self.say(format!("{} {}{by}.", settled.code, outcome.word()), tone, now);
    }

    /// Starts reading afresh if another card is now the chosen one, or it says something else.
    pub fn follow_choice(&mut self, now: i64) {
        self.shows_missed &= !self.missed_cards.cards().is_empty();
        let chosen = self.shown().chosen();
        if !self.reader.is_of(chosen) {
            self.reader = Reader::of(chosen);
            self.chosen_reach = None;
            self.ignore_keys_until = now + KEY_GUARD_MS;
        }
    }

    /// The call that brings the open view up to date. The queue needs none, because it is watched.
    pub fn refresh(&self) -> Option<Rpc> {
        match self.view {
            _ if !self.connected => None,
            View::Queue => self.shows_missed.then_some(Rpc::Missed),
            View::Sessions => Some(Rpc::Sessions),
            View::Grants => Some(Rpc::Grants),
            View::History => Some(Rpc::History),
        }
    }

    /// Whether anything on the screen changes with time alone.
    pub fn is_ticking(&self, now: i64) -> bool {
        self.view != View::Queue || self.shown().chosen().is_some() || self.message(now).is_some()
    }

    /// The allow that Ctrl+Y would give now.
    pub fn reach(&self, now: i64) -> Reach {
        self.chosen_reach.filter(|(_, until)| now < *until).map_or(Reach::Once, |(reach, _)| reach)
    }

    pub fn say(&mut self, text: impl AsRef<str>, tone: Tone, now: i64) {
        self.message = Some((Span::new(text, tone), now + MESSAGE_MS));
    }

    pub fn message(&self, now: i64) -> Option<&Span> {
        self.message.as_ref().filter(|(_, until)| now < *until).map(|(message, _)| message)
    }

    /// Whether to ring now. A burst of cards rings once.
    pub fn take_bell(&mut self, now: i64) -> bool {
        let ring = std::mem::take(&mut self.bell_due) && now - self.rang_at >= BELL_GAP_MS;
        if ring {
            self.rang_at = now;
        }
        ring
    }
}
