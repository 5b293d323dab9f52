//! What a phone adds to an approver: it is mostly asleep, and is woken by a push. Pure: the caller
//! gives the time.
//!
//! Nothing is posted to a phone that sleeps. It reports when it wakes, and is then sent what waits.

use std::collections::{HashSet, VecDeque};

use approvald_sdk::{
    Outcome,
    proto::{Channel, Settled},
};

use super::outbox::Outbox;
use crate::protocol::{PhoneStatus, Rejected};

/// An open page reports three times in this time.
const ASLEEP_AFTER_MS: u64 = 60_000;
/// How long the person at the desk has to answer before the phone is woken.
const PUSH_DELAY_MS: i64 = 5000;
/// The least time between two pushes, so that a burst of cards makes one.
const PUSH_GAP_MS: u64 = 10_000;
/// How many endings and rejections the page is told of.
const MAX_RECEIPTS: usize = 32;

/// What is known of one phone.
#[derive(Default)]
pub struct Phone {
    /// When its last report came.
    heard_at: Option<i64>,
    /// The time that the phone wrote on that report.
    last_report: i64,
    /// The cards that have had their push.
    announced: HashSet<String>,
    pushed_at: Option<i64>,
    /// How the latest requests ended, by id.
    ended: VecDeque<(String, &'static str)>,
}

impl Phone {
    pub fn is_awake(&self, now: i64) -> bool {
        self.heard_at.is_some_and(|at| now.abs_diff(at) < ASLEEP_AFTER_MS)
    }

    /// Takes in a report, on which the phone wrote the time `at`.
    pub fn reported(&mut self, at: i64, now: i64) {
        self.heard_at = Some(now);
        self.last_report = at;
    }

    /// Notes how the card of the request `id` left the queue.
    pub fn settled(&mut self, id: &str, settled: &Settled, by_this_phone: bool) {
        self.announced.remove(&settled.id);
        if self.ended.len() == MAX_RECEIPTS {
            self.ended.pop_front();
        }
        self.ended.push_back((id.into(), ending(settled, by_this_phone)));
    }

    /// The seconds for which a push should be kept, if one is due. It then counts as sent.
    pub fn take_push(&mut self, outbox: &Outbox, now: i64) -> Option<u64> {
        if self.pushed_at.is_some_and(|at| now.abs_diff(at) < PUSH_GAP_MS) {
            return None;
        }
        let unseen = || outbox.waiting().filter(|entry| !entry.held).map(|entry| &entry.card);
        let is_due = unseen().any(|card| {
            now - card.created_at >= PUSH_DELAY_MS && !self.announced.contains(&card.id)
        });
        if !is_due {
            return None;
        }
        self.announced = outbox.waiting().map(|entry| entry.card.id.clone()).collect();
        self.pushed_at = Some(now);
        let deadline = unseen().map(|card| card.expires_at).max()?;
        Some(u64::try_from(deadline - now).unwrap_or(0).div_ceil(1000))
    }

    /// The last push did not arrive, so another is due after the usual gap.
    pub fn push_again(&mut self) {
        self.announced.clear();
    }

    /// What the page is told with each list of requests, apart from the state of pushes.
    pub fn status(&self, outbox: &Outbox, now: i64) -> PhoneStatus {
        let rejected = outbox.entries().filter_map(|entry| {
            let rejected =
                Rejected { answered_at: entry.answered_at, why: entry.rejection.clone()? };
            Some((entry.request.id.clone(), rejected))
        });
        PhoneStatus {
            at: now,
            heard: self.last_report,
            page: approvald_phone::page::version().into(),
            ended: self.ended.iter().map(|(id, how)| (id.clone(), (*how).into())).collect(),
            rejected: rejected.take(MAX_RECEIPTS).collect(),
            ..PhoneStatus::default()
        }
    }
}

fn ending(settled: &Settled, by_this_phone: bool) -> &'static str {
    let is_allowed = settled.outcome().goes_ahead();
    match settled.outcome() {
        Outcome::Allowed if by_this_phone => "Allowed",
        Outcome::Denied if by_this_phone => "Denied",
        Outcome::Denied => "Denied elsewhere",
        _ if is_allowed && settled.channel() == Channel::Grant => "Allowed by a grant",
        _ if is_allowed => "Allowed elsewhere",
        Outcome::Lapsed => "Lapsed, as nobody answered in time",
        Outcome::Delegated => "Answered in the agent's own prompt",
        Outcome::Withdrawn => "Withdrawn by its asker",
        _ => "Refused by approvald",
    }
}

#[cfg(test)]
mod tests {
    use approvald_sdk::{Card, proto::Device};

    use super::*;
    use crate::protocol::{Held, Holding, Message, Opened};

    fn outbox_with(cards: &[(&str, i64)]) -> Outbox {
        let device =
            Device { extended: true, phone: Some(Default::default()), ..Device::default() };
        let mut outbox = Outbox::new(device, "key".into(), "host".into(), 0);
        for &(id, created_at) in cards {
            let expires_at = created_at + 120_000;
            outbox.raise(&Card { id: id.into(), created_at, expires_at, ..Card::default() });
        }
        outbox
    }

    #[test]
    fn a_push_waits_for_the_desk_is_sent_once_and_lasts_as_long_as_its_card() {
        let (outbox, mut phone) = (outbox_with(&[("a", 0)]), Phone::default());
        let pushes = [4999, 5000, 60_000].map(|now| phone.take_push(&outbox, now));
        assert_eq!(pushes, [None, Some(115), None]);
    }

    #[test]
    fn a_burst_of_cards_makes_one_push_and_a_later_card_another() {
        let mut phone = Phone::default();
        let burst = [("a", 0), ("b", 3000)];
        assert!(phone.take_push(&outbox_with(&burst), 5000).is_some());
        assert!(phone.take_push(&outbox_with(&burst), 20_000).is_none());
        let later = outbox_with(&[burst[0], burst[1], ("c", 6000)]);
        assert!(phone.take_push(&later, 11_000).is_none());
        assert!(phone.take_push(&later, 15_000).is_some());
    }

    #[test]
    fn a_card_that_the_open_page_shows_gets_no_push() {
        let mut outbox = outbox_with(&[("a", 0)]);
        let requests = outbox.entries().map(|it| (it.request.id.clone(), Held::Shown)).collect();
        let message = Message::Holding(Holding { at: 0, requests, phone: None });
        outbox.read(Ok(vec![Opened { message, hash: String::new() }]), 100);
        assert_eq!(Phone::default().take_push(&outbox, 30_000), None);
    }

    #[test]
    fn a_post_that_failed_just_before_the_phone_slept_refuses_no_later_card() {
        let mut outbox = outbox_with(&[("a", 70_000)]);
        outbox.posted(Err("it restarted".into()), 0);
        assert_eq!(outbox.undeliverable(80_000).count(), 1);
        outbox.pause(60_000);
        assert_eq!(outbox.undeliverable(80_000).count(), 0);
    }

    #[test]
    fn a_push_that_failed_is_tried_again() {
        let (outbox, mut phone) = (outbox_with(&[("a", 0)]), Phone::default());
        phone.take_push(&outbox, 5000);
        phone.push_again();
        assert_eq!([6000, 15_000].map(|now| phone.take_push(&outbox, now)), [None, Some(105)]);
    }
}
