//! The waiting cards, as the inbox knows them.

use approvald_sdk::Card;

/// The cards, oldest first, and which one is chosen.
#[derive(Default)]
pub struct Queue {
    cards: Vec<Card>,
    chosen: usize,
    /// The cards of a new watch, which replace the old ones once they have all come.
    incoming: Option<Vec<Card>>,
}

impl Queue {
    pub fn cards(&self) -> &[Card] {
        &self.cards
    }

    pub fn chosen_at(&self) -> usize {
        self.chosen
    }

    pub fn chosen(&self) -> Option<&Card> {
        self.cards.get(self.chosen)
    }

    pub fn step(&mut self, by: isize) {
        self.chosen = stepped(self.chosen, by, self.cards.len());
    }

    pub fn begin_watch(&mut self) {
        self.incoming = Some(Vec::new());
    }

    /// Adds a card, or replaces the one with its id. That never moves the choice. Returns whether a
    /// new card is on view.
    pub fn add(&mut self, card: Card) -> bool {
        let cards = self.incoming.as_mut().unwrap_or(&mut self.cards);
        if let Some(known) = cards.iter_mut().find(|known| known.id == card.id) {
            *known = card;
            return false;
        }
        cards.push(card);
        self.incoming.is_none()
    }

    /// Ends the start of a watch. Returns whether it brought a card that is new here.
    pub fn catch_up(&mut self) -> bool {
        let Some(cards) = self.incoming.take() else { return false };
        let place = |cards: &[Card], of: &Card| cards.iter().position(|card| card.id == of.id);
        let new = cards.last().is_some_and(|newest| place(&self.cards, newest).is_none());
        self.chosen = self.chosen().and_then(|chosen| place(&cards, chosen)).unwrap_or(0);
        self.cards = cards;
        new
    }

    /// Puts `cards` in the place of the present ones, keeping the choice.
    pub fn replace(&mut self, cards: Vec<Card>) {
        self.incoming = Some(cards);
        self.catch_up();
    }

    /// Removes a card. If it was the chosen one, the next is chosen.
    pub fn remove(&mut self, id: &str) -> Option<Card> {
        if let Some(incoming) = &mut self.incoming {
            incoming.retain(|card| card.id != id);
        }
        let at = self.cards.iter().position(|card| card.id == id)?;
        let card = self.cards.remove(at);
        self.step(if at < self.chosen { -1 } else { 0 });
        Some(card)
    }
}

/// `at`, moved `by` within a list of `length`.
pub fn stepped(at: usize, by: isize, length: usize) -> usize {
    at.saturating_add_signed(by).min(length.saturating_sub(1))
}
