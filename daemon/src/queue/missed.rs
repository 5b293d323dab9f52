//! The cards whose calls were refused because nobody answered, and the allows given to them since.

use std::collections::VecDeque;

use approvald_base::clock::uptime_millis;
use approvald_proto::Card;
use parking_lot::Mutex;

use crate::sessions::{ExactCall, SessionKey};

const MAX_CARDS: usize = 64;

/// One try of a call that asks.
#[derive(Clone)]
pub(crate) struct Attempt {
    pub(crate) session: SessionKey,
    pub(crate) call: ExactCall,
    /// The reasons for which it asks.
    pub(crate) reasons: Vec<String>,
}

impl Attempt {
    pub(super) fn is_of_same_call(&self, other: &Self) -> bool {
        self.session == other.session && self.call == other.call
    }

    /// Whether `retry` is this call again, and asks for nothing that this did not.
    pub(super) fn covers(&self, retry: &Self) -> bool {
        self.is_of_same_call(retry)
            && !retry.reasons.is_empty()
            && retry.reasons.iter().all(|reason| self.reasons.contains(reason))
    }
}

pub(super) struct Kept {
    pub(super) attempt: Attempt,
    /// With its details. `None`: the person has allowed it.
    pub(super) card: Option<Card>,
    /// In [`uptime_millis`].
    pub(super) deadline: u64,
}

/// The missed cards and their allows, oldest first.
#[derive(Default)]
pub(super) struct Missed(Mutex<VecDeque<Kept>>);

impl Missed {
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut VecDeque<Kept>) -> T) -> T {
        let mut kept = self.0.lock();
        let now = uptime_millis();
        kept.retain(|it| now < it.deadline);
        work(&mut kept)
    }

    /// The card with this id or code.
    pub(super) fn find(&self, name: &str) -> Option<Card> {
        self.with(|kept| {
            let mut cards = kept.iter().rev().filter_map(|it| it.card.as_ref());
            cards.find(|card| card.id == name || card.code == name).cloned()
        })
    }

    /// Takes the card with this id out, so that it is answered only once.
    pub(super) fn take(&self, id: &str) -> Option<Attempt> {
        self.with(|kept| {
            let at = kept.iter().position(|it| it.card.as_ref().is_some_and(|it| it.id == id))?;
            kept.remove(at).map(|it| it.attempt)
        })
    }

    pub(super) fn push(&self, new: Kept) {
        self.with(|kept| {
            kept.retain(|old| !old.attempt.is_of_same_call(&new.attempt));
            if kept.len() == MAX_CARDS {
                kept.pop_front();
            }
            kept.push_back(new);
        });
    }
}
