//! Which card gets the dialog, and when. Times are Unix milliseconds.

use std::{collections::VecDeque, time::Duration};

use approvald_sdk::Card;

/// How long dialogs stay away after one has caught a keystroke. It doubles each time.
const TYPING_PAUSE_MS: i64 = 2_000;

/// The waiting cards, oldest first.
#[derive(Default)]
pub struct Schedule {
    entries: VecDeque<Scheduled>,
    remind_secs: u32,
    /// The card that keeps the dialog until it is answered or put off.
    current: Option<String>,
    quiet_until: i64,
}

struct Scheduled {
    card: Card,
    due_at: i64,
    page: usize,
    interruptions: u32,
}

/// A card whose dialog is due.
pub struct Due {
    /// The card, with its present place in the queue.
    pub card: Card,
    /// The page that the person has turned to.
    pub page: usize,
    /// An earlier dialog for it caught a stray key.
    pub interrupted: bool,
}

impl Schedule {
    pub fn remind_every(&mut self, seconds: u32) {
        self.remind_secs = seconds;
    }

    /// The time between reminders. Without reminders, a dialog stays until its card goes.
    pub fn reminder(&self) -> Duration {
        let seconds = if self.remind_secs == 0 { u32::MAX } else { self.remind_secs };
        Duration::from_secs(seconds.into())
    }

    /// Adds a card, or replaces the one with its id.
    pub fn add(&mut self, card: Card) {
        if let Some(known) = self.entry(&card.id) {
            known.card = card;
            known.page = 0;
            return;
        }
        let due_at = if card.shown_elsewhere { card.created_at + self.reminder_ms() } else { 0 };
        self.entries.push_back(Scheduled { card, due_at, page: 0, interruptions: 0 });
    }

    pub fn remove(&mut self, id: &str) {
        if let Some(at) = self.entries.iter().position(|entry| entry.card.id == id) {
            self.entries.remove(at);
        }
    }

    /// How long until a dialog is due, if any card waits.
    pub fn wait(&self, now: i64) -> Option<Duration> {
        if self.entries.is_empty() {
            return None;
        }
        let mut due_at = i64::MAX;
        for entry in &self.entries {
            due_at = due_at.min(entry.due_at);
            if due_at <= now {
                break;
            }
        }
        let wait = u64::try_from(due_at.max(self.quiet_until) - now).unwrap_or(0);
        Some(Duration::from_millis(wait))
    }

    /// The card to show now: the one that was last shown, or else the oldest that is due.
    pub fn next(&mut self, now: i64) -> Option<Due> {
        if now < self.quiet_until {
            return None;
        }
        let due = || self.entries.iter().zip(1..).filter(|(entry, _)| entry.due_at <= now);
        let (entry, position) = due()
            .find(|(entry, _)| Some(&entry.card.id) == self.current.as_ref())
            .or_else(|| due().next())?;
        let total = u32::try_from(self.entries.len()).unwrap_or(u32::MAX);
        let shown = Due {
            card: Card { position, total, ..entry.card.clone() },
            page: entry.page,
            interrupted: entry.interruptions > 0,
        };
        self.current = Some(shown.card.id.clone());
        Some(shown)
    }

    pub fn turn_to(&mut self, id: &str, page: usize) {
        if let Some(entry) = self.entry(id) {
            entry.page = page;
        }
    }

    /// Leaves a card until its reminder.
    pub fn put_off(&mut self, id: &str, now: i64) {
        let due_at = now + self.reminder_ms();
        if let Some(entry) = self.entry(id) {
            entry.due_at = due_at;
            entry.page = 0;
        }
    }

    /// The person is typing: keeps every dialog away for a while.
    pub fn pause_for_typing(&mut self, id: &str, now: i64) {
        let longest = self.reminder_ms();
        if let Some(entry) = self.entry(id) {
            let pause = TYPING_PAUSE_MS << entry.interruptions.min(4);
            entry.interruptions += 1;
            self.quiet_until = now + pause.min(longest);
        }
    }

    fn reminder_ms(&self) -> i64 {
        i64::try_from(self.reminder().as_millis()).unwrap_or(0)
    }

    fn entry(&mut self, id: &str) -> Option<&mut Scheduled> {
        self.entries.iter_mut().find(|entry| entry.card.id == id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(cards: &[(&str, bool)]) -> Schedule {
        let mut schedule = Schedule::default();
        schedule.remind_every(45);
        for &(id, shown_elsewhere) in cards {
            schedule.add(Card { id: id.into(), shown_elsewhere, ..Card::default() });
        }
        schedule
    }

    fn next(schedule: &mut Schedule, now: i64) -> Option<(String, u32, u32)> {
        schedule.next(now).map(|Due { card, .. }| (card.id, card.position, card.total))
    }

    #[test]
    fn an_empty_schedule_sets_no_timer() {
        assert_eq!(schedule(&[]).wait(0), None);
    }

    #[test]
    fn a_card_shown_elsewhere_waits_for_its_reminder() {
        let mut schedule = schedule(&[("a", true)]);
        assert_eq!(schedule.wait(5_000), Some(Duration::from_secs(40)));
        assert_eq!(next(&mut schedule, 44_999), None);
        assert_eq!(next(&mut schedule, 45_000), Some(("a".into(), 1, 1)));
    }

    #[test]
    fn a_reminder_brings_back_the_same_card_though_an_older_one_is_due() {
        let mut schedule = schedule(&[("a", true), ("b", false)]);
        assert_eq!(next(&mut schedule, 0), Some(("b".into(), 2, 2)));
        assert_eq!(next(&mut schedule, 45_000), Some(("b".into(), 2, 2)));
        schedule.remove("b");
        assert_eq!(next(&mut schedule, 45_000), Some(("a".into(), 1, 1)));
    }

    #[test]
    fn a_card_that_is_put_off_makes_way_for_the_next() {
        let mut schedule = schedule(&[("a", false), ("b", false)]);
        assert_eq!(next(&mut schedule, 0), Some(("a".into(), 1, 2)));
        schedule.put_off("a", 0);
        assert_eq!(next(&mut schedule, 0), Some(("b".into(), 2, 2)));
    }

    #[test]
    fn typing_keeps_every_dialog_away_for_longer_each_time() {
        let mut schedule = schedule(&[("a", false), ("b", false)]);
        schedule.pause_for_typing("a", 0);
        assert_eq!(next(&mut schedule, 1_999), None);
        assert!(schedule.next(2_000).unwrap().interrupted);
        schedule.pause_for_typing("a", 2_000);
        assert_eq!(schedule.wait(2_000), Some(Duration::from_secs(4)));
    }
}
