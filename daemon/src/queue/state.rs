//! The queue of waiting cards: who may settle one, and that it is settled exactly once.
//!
//! It is pure. It takes an event and the time, and returns the cards that have left it. `T` is
//! whatever the caller keeps with a card, and `A` whatever it keeps with an answer.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::{
    channels::{Route, Routes},
    sessions::SessionKey,
};

pub(crate) const MAX_IN_A_SESSION: usize = 1000;
pub(crate) const MAX_IN_ALL: usize = 10_000;

/// What a card decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    ToolCall,
    /// A tool call that uses a credential, or that another machine sent.
    GuardedCall,
    /// A tool call that only a passkey may allow.
    PasskeyCall,
    PolicyChange,
    Budget,
}

/// Where the asker shows the card itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Prompt {
    None,
    /// In the host's prompt, for the call with this key.
    Host(String),
    /// In the terminal of the connection with this number.
    Terminal(u64),
}

/// A waiting card, as far as the queue cares.
#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub(crate) id: String,
    pub(crate) code: String,
    pub(crate) digest: String,
    pub(crate) kind: Kind,
    pub(crate) session: SessionKey,
    pub(crate) deadline: u64,
    pub(crate) prompt: Prompt,
    pub(crate) routes: Routes,
}

impl Slot {
    /// Whether anyone could answer it.
    pub(crate) fn is_attended(&self) -> bool {
        let Routes { desktop, device, passphrase } = self.routes;
        if self.kind == Kind::PasskeyCall {
            return device;
        }
        desktop
            || device
            || passphrase
            || (self.prompt != Prompt::None && self.kind == Kind::ToolCall)
    }
}

/// Who answers.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Authority {
    /// Any process of the user's.
    Anyone,
    /// The connection with this number, for a card of its own.
    Asker(u64),
    /// A channel that the person holds.
    Person,
    /// The person, by a passkey that verified them.
    Passkey,
}

pub(crate) enum Event<'a, A> {
    Answer {
        id: &'a str,
        digest: &'a str,
        by: Authority,
        allows: bool,
        answer: A,
    },
    /// The asker has gone.
    Withdraw(&'a str),
    /// A grant or a setting now answers the card.
    Cover(&'a str),
    /// The session has gone past the call with this key, or past all its calls.
    MovedOn(&'a SessionKey, Option<&'a str>),
    /// A route to the person has opened or failed, for one card or for all.
    Route {
        id: Option<&'a str>,
        route: Route,
        open: bool,
        why: &'a str,
    },
    Tick,
}

/// How a card left the queue.
#[derive(Debug, PartialEq)]
pub(crate) enum Exit<A> {
    Answered(A),
    Covered,
    Delegated,
    Lapsed,
    Unattended(String),
    Withdrawn,
}

/// Why the queue took no card, or no answer.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("this session already has {MAX_IN_A_SESSION} waiting cards, which is the limit")]
    SessionFull,
    #[error("{MAX_IN_ALL} cards are waiting, which is the limit")]
    Full,
    #[error("a card with this id is waiting already")]
    Duplicate,
    #[error("no such card is waiting: it has been answered, has lapsed or was withdrawn")]
    NotWaiting,
    #[error("more than one waiting card has this code; use the id")]
    Ambiguous,
    #[error("the answer is for another version of this card; look at it again")]
    WrongDigest,
    #[error("only a channel of the person's can allow this")]
    NotAllowed,
    #[error("only a passkey can allow this card; answer it on a paired phone")]
    NeedsPasskey,
}

/// The cards that left, each with what was kept with it.
pub(crate) type Effects<T, A> = Vec<(T, Exit<A>)>;

pub(crate) struct State<T> {
    /// By order of arrival.
    cards: BTreeMap<u64, (Slot, T)>,
    ids: HashMap<String, u64>,
    codes: BTreeSet<(String, u64)>,
    deadlines: BTreeSet<(u64, u64)>,
    sessions: HashMap<SessionKey, BTreeSet<u64>>,
    arrivals: u64,
}

impl<T> Default for State<T> {
    fn default() -> Self {
        Self {
            cards: BTreeMap::new(),
            ids: HashMap::new(),
            codes: BTreeSet::new(),
            deadlines: BTreeSet::new(),
            sessions: HashMap::new(),
            arrivals: 0,
        }
    }
}

impl<T> State<T> {
    /// Whether one more card of `session` would fit.
    pub(crate) fn room_for(&self, session: &SessionKey) -> Result<(), Refusal> {
        match (self.waiting_in(session), self.len()) {
            (MAX_IN_A_SESSION.., _) => Err(Refusal::SessionFull),
            (_, MAX_IN_ALL..) => Err(Refusal::Full),
            _ => Ok(()),
        }
    }

    /// Adds a card at the end.
    pub(crate) fn raise(&mut self, slot: Slot, kept: T) -> Result<(), Refusal> {
        self.room_for(&slot.session)?;
        if self.ids.contains_key(&slot.id) {
            return Err(Refusal::Duplicate);
        }
        self.arrivals += 1;
        self.insert(self.arrivals, slot, kept);
        Ok(())
    }

    /// Puts a card in the place of the one with its id.
    pub(crate) fn replace(&mut self, slot: Slot, kept: T) -> Result<(), Refusal> {
        let place = *self.ids.get(&slot.id).ok_or(Refusal::NotWaiting)?;
        self.remove(place);
        self.insert(place, slot, kept);
        Ok(())
    }

    pub(crate) fn apply<A>(
        &mut self,
        event: Event<'_, A>,
        now: u64,
    ) -> Result<Effects<T, A>, Refusal> {
        let place = |id: &str| self.ids.get(id).copied().ok_or(Refusal::NotWaiting);
        let exits = match event {
            Event::Answer { id, digest, by, allows, answer } => {
                let place = place(id)?;
                let slot = &self.cards[&place].0;
                let may_allow = match by {
                    Authority::Anyone => false,
                    Authority::Asker(own) => {
                        slot.prompt == Prompt::Terminal(own) && slot.kind == Kind::ToolCall
                    }
                    Authority::Person | Authority::Passkey => true,
                };
                let lacks_passkey =
                    slot.kind == Kind::PasskeyCall && !matches!(by, Authority::Passkey);
                if now >= slot.deadline {
                    return Err(Refusal::NotWaiting);
                } else if allows && lacks_passkey {
                    return Err(Refusal::NeedsPasskey);
                } else if allows && !may_allow {
                    return Err(Refusal::NotAllowed);
                } else if allows && digest != slot.digest {
                    return Err(Refusal::WrongDigest);
                }
                vec![(place, Exit::Answered(answer))]
            }
            Event::Withdraw(id) => vec![(place(id)?, Exit::Withdrawn)],
            Event::Cover(id) => {
                let place = place(id)?;
                vec![(
                    place,
                    if now < self.cards[&place].0.deadline { Exit::Covered } else { Exit::Lapsed },
                )]
            }
            Event::MovedOn(session, call) => {
                let passed = |place: &&u64| match &self.cards[place].0.prompt {
                    Prompt::Host(key) => call.is_none_or(|call| call == key),
                    Prompt::None | Prompt::Terminal(_) => false,
                };
                self.sessions
                    .get(session)
                    .into_iter()
                    .flatten()
                    .filter(passed)
                    .map(|place| (*place, Exit::Delegated))
                    .collect()
            }
            Event::Route { id, route, open, why } => {
                let places = match id {
                    Some(id) => place(id)?..=place(id)?,
                    None => 0..=u64::MAX,
                };
                let cut_off = self.cards.range_mut(places).filter_map(|(place, (slot, _))| {
                    match route {
                        Route::Desktop => slot.routes.desktop = open,
                        Route::Device => slot.routes.device = open,
                    }
                    (!slot.is_attended()).then(|| (*place, Exit::Unattended(why.into())))
                });
                cut_off.collect()
            }
            Event::Tick => self
                .deadlines
                .range(..=(now, u64::MAX))
                .map(|(_, place)| (*place, Exit::Lapsed))
                .collect(),
        };
        Ok(exits
            .into_iter()
            .filter_map(|(place, exit)| Some((self.remove(place)?, exit)))
            .collect())
    }

    /// The card with this id or code.
    pub(crate) fn find(&self, name: &str) -> Result<&(Slot, T), Refusal> {
        let mut places = self.with_code(name);
        match (self.ids.get(name).copied(), places.next(), places.next()) {
            (Some(place), ..) | (None, Some(place), None) => Ok(&self.cards[&place]),
            (None, Some(_), Some(_)) => Err(Refusal::Ambiguous),
            (None, None, _) => Err(Refusal::NotWaiting),
        }
    }

    pub(crate) fn has_code(&self, code: &str) -> bool {
        self.with_code(code).next().is_some()
    }

    /// The place of the card with this id, from 1.
    pub(crate) fn position(&self, id: &str) -> usize {
        self.ids.get(id).map_or(0, |place| self.len() - self.cards.range(place + 1..).count())
    }

    /// The cards, oldest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &(Slot, T)> {
        self.cards.values()
    }

    pub(crate) fn len(&self) -> usize {
        self.cards.len()
    }

    pub(crate) fn waiting_in(&self, session: &SessionKey) -> usize {
        self.sessions.get(session).map_or(0, BTreeSet::len)
    }

    pub(crate) fn next_deadline(&self) -> Option<u64> {
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }

    fn with_code(&self, code: &str) -> impl Iterator<Item = u64> {
        self.codes
            .range((code.to_owned(), 0)..=(code.to_owned(), u64::MAX))
            .map(|(_, place)| *place)
    }

    fn insert(&mut self, place: u64, slot: Slot, kept: T) {
        self.ids.insert(slot.id.clone(), place);
        self.codes.insert((slot.code.clone(), place));
        self.deadlines.insert((slot.deadline, place));
        self.sessions.entry(slot.session.clone()).or_default().insert(place);
        self.cards.insert(place, (slot, kept));
    }

    fn remove(&mut self, place: u64) -> Option<T> {
        let (slot, kept) = self.cards.remove(&place)?;
        self.ids.remove(&slot.id);
        self.codes.remove(&(slot.code, place));
        self.deadlines.remove(&(slot.deadline, place));
        if self
            .sessions
            .get_mut(&slot.session)
            .is_some_and(|places| places.remove(&place) && places.is_empty())
        {
            self.sessions.remove(&slot.session);
        }
        Some(kept)
    }
}
