//! An outbox and a tracker, joined by a relay that is as unkind as a test likes, on a made-up clock.

use std::collections::{BTreeMap, VecDeque};

use approvald_sdk::{
    Card, Outcome, Reach,
    proto::{self, CardAnswer, Device, Offer},
};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::{
    link::outbox::Outbox,
    listen::tracker::{Effect, Post, Tracker},
    mailbox::BOX_MESSAGES,
    protocol::{Message, Opened},
};

const START: i64 = 1_800_000_000_000;
const STEP_MS: i64 = 250;

struct World {
    now: i64,
    /// How far the approver's clock is ahead.
    skew: i64,
    extended: bool,
    relay_up: bool,
    listening: bool,
    /// The share of messages that the relay loses, and of steps in which it repeats an old one.
    unkindness: f64,
    rng: StdRng,
    /// Unread messages, and all that ever were: to the approver, and to the requester.
    boxes: [(VecDeque<Message>, Vec<Message>); 2],
    outbox: Outbox,
    waiting: BTreeMap<String, Card>,
    answers: Vec<CardAnswer>,
    tracker: Tracker,
    /// The card ids in the approver's queue, by request id.
    shown: BTreeMap<String, String>,
    raised: Vec<String>,
    disk: Vec<(String, String, i64)>,
    told: Vec<String>,
}

fn device(extended: bool) -> Device {
    Device { name: "other".into(), signing_key: "key".into(), extended, ..Device::default() }
}

impl World {
    fn new(extended: bool) -> Self {
        Self {
            now: START,
            skew: 0,
            extended,
            relay_up: true,
            listening: true,
            unkindness: 0.0,
            rng: StdRng::seed_from_u64(0),
            boxes: Default::default(),
            outbox: Outbox::new(device(extended), "key".into(), "host".into(), START),
            waiting: BTreeMap::new(),
            answers: Vec::new(),
            tracker: Tracker::new(device(extended)),
            shown: BTreeMap::new(),
            raised: Vec::new(),
            disk: Vec::new(),
            told: Vec::new(),
        }
    }

    fn ask(&mut self, id: &str, seconds: i64) {
        let offers = [Reach::Once, Reach::Session]
            .map(|reach| Offer { reach: reach.into(), ..Offer::default() });
        let (created_at, expires_at) = (self.now, self.now + seconds * 1000);
        let card = Card {
            id: id.into(),
            offers: offers.into(),
            created_at,
            expires_at,
            ..Card::default()
        };
        assert_eq!(self.outbox.raise(&card), None);
        self.waiting.insert(id.into(), card);
    }

    fn settle(&mut self, id: &str) -> bool {
        self.outbox.keep(|other| other.card.id != id);
        self.waiting.remove(id).is_some()
    }

    fn end(&mut self, card: &str, outcome: Outcome, reach: Reach) {
        let id = self.shown.iter().find(|(_, shown)| *shown == card).unwrap().0.clone();
        self.shown.remove(&id);
        let decision =
            proto::Decision { outcome: outcome.into(), reach: reach.into(), ..Default::default() };
        let effect = self.tracker.decided(&id, Some(&decision), self.now + self.skew);
        self.perform(effect);
    }

    fn perform(&mut self, effects: impl IntoIterator<Item = Effect>) {
        for effect in effects {
            match effect {
                Effect::Raise { id, card, .. } => {
                    self.raised.push(card.id.clone());
                    assert_eq!(self.shown.insert(id, card.id), None);
                }
                Effect::Withdraw(id) => assert!(self.shown.remove(&id).is_some()),
                Effect::Answer(answer, forget_at) => {
                    let (id, text) = (
                        answer.id.clone(),
                        serde_json::to_string(&Message::Answer(answer)).unwrap(),
                    );
                    self.disk.push((id.clone(), text.clone(), forget_at));
                    self.tracker.keep(id, text, forget_at, true);
                }
                Effect::Tell(text) => self.told.push(text),
            }
        }
    }

    fn take(&mut self, answers: Vec<CardAnswer>) {
        for answer in answers {
            if self.settle(&answer.id) {
                self.answers.push(answer);
            }
        }
    }

    fn rewind(&mut self, side: usize) {
        let (unread, all) = &mut self.boxes[side];
        *unread = all.iter().rev().take(BOX_MESSAGES).rev().cloned().collect();
    }

    fn restart_link(&mut self) {
        self.now += 1;
        self.outbox = Outbox::new(device(self.extended), "key".into(), "host".into(), self.now);
        self.rewind(1);
        let unread = self.read(1);
        assert_eq!(self.outbox.read(Ok(unread), self.now), []);
        let answers = self.waiting.values().filter_map(|card| self.outbox.raise(card)).collect();
        self.take(answers);
    }

    fn restart_listener(&mut self) {
        (self.tracker, self.shown) = (Tracker::new(device(self.extended)), BTreeMap::new());
        self.disk
            .iter()
            .cloned()
            .for_each(|(id, text, forget_at)| self.tracker.keep(id, text, forget_at, false));
        self.rewind(0);
    }

    fn post(&mut self, side: usize, message: Message) {
        let (unread, all) = &mut self.boxes[side];
        all.push(message.clone());
        if !self.rng.random_bool(self.unkindness) {
            unread.push_back(message);
            unread.drain(..unread.len().saturating_sub(BOX_MESSAGES));
        }
    }

    fn read(&mut self, side: usize) -> Vec<Opened> {
        let (unread, all) = &mut self.boxes[side];
        if self.rng.random_bool(self.unkindness) {
            unread.extend(all.choose(&mut self.rng).cloned());
        }
        unread.drain(..).map(|message| Opened { hash: message.hash(), message }).collect()
    }

    fn run(&mut self, seconds: i64) {
        for _ in 0..seconds * 1000 / STEP_MS {
            self.now += STEP_MS;
            if !self.relay_up {
                self.boxes = Default::default();
                self.outbox
                    .next(self.now)
                    .inspect(|_| self.outbox.posted(Err("it is down".into()), self.now));
                self.outbox.read(Err("it is down".into()), self.now);
                let posting = self.tracker.next(self.now + self.skew).is_some();
                self.tracker.disrupted(posting);
                continue;
            }
            while let Some(message) = self.outbox.next(self.now) {
                self.post(0, message);
                self.outbox.posted(Ok(()), self.now);
            }
            if self.listening {
                let unread = self.read(0);
                let effects = self.tracker.read(unread, self.now + self.skew);
                self.perform(effects);
                while let Some(post) = self.tracker.next(self.now + self.skew) {
                    let message = match post {
                        Post::Sealed(text) => serde_json::from_str(&text).unwrap(),
                        Post::Holding(holding) => Message::Holding(holding),
                    };
                    self.post(1, message);
                }
            }
            let unread = self.read(1);
            let answers = self.outbox.read(Ok(unread), self.now);
            self.take(answers);
        }
    }

    fn refusal(&self) -> Option<String> {
        self.outbox.undeliverable(self.now).next().map(|(_, why)| why)
    }
}

#[test]
fn far_more_cards_than_a_box_holds_all_reach_a_listener_that_starts_late() {
    let mut world = World { listening: false, ..World::new(true) };
    (0..300).for_each(|n| world.ask(&n.to_string(), 500));
    world.run(100);
    world.listening = true;
    world.run(5);
    assert_eq!((world.shown.len(), world.raised.len()), (300, 300));
    (0..300).for_each(|n| world.end(&n.to_string(), Outcome::Allowed, Reach::Once));
    world.run(45);
    assert_eq!(world.answers.len(), 300);
}

#[test]
fn an_approver_without_the_additions_gets_cards_as_it_answers_them_and_nothing_else() {
    let mut world = World::new(false);
    (0..100).for_each(|n| world.ask(&n.to_string(), 500));
    for n in 0..100 {
        world.run(1);
        world.end(&n.to_string(), Outcome::Allowed, Reach::Once);
    }
    world.run(1);
    assert_eq!((world.answers.len(), world.raised.len()), (100, 100));
    assert!(world.boxes[0].1.iter().all(|message| matches!(message, Message::Request(_))));
    assert!(world.boxes[1].1.iter().all(|message| matches!(message, Message::Answer(_))));
}

#[test]
fn a_card_that_outlasts_a_request_is_shown_once_and_answered_even_after_a_restart() {
    let mut world = World::new(true);
    world.ask("early", 3600);
    world.run(1500);
    world.restart_link();
    world.end("early", Outcome::Allowed, Reach::Session);
    world.run(1);
    assert_eq!((world.raised.len(), world.answers[0].reach()), (1, Reach::Session));

    world.listening = false;
    world.ask("late", 3600);
    world.run(3500);
    world.listening = true;
    world.run(1);
    assert_eq!(world.raised, ["early", "late"]);
    assert!(world.told.is_empty());
}

#[test]
fn a_card_withdrawn_while_nobody_listened_is_never_shown() {
    let mut world = World { listening: false, ..World::new(true) };
    world.ask("gone", 120);
    world.run(1);
    world.settle("gone");
    world.run(1);
    world.listening = true;
    world.run(10);
    assert!(world.raised.is_empty());
}

#[test]
fn a_new_card_gives_up_on_a_relay_that_is_down_but_a_waiting_one_only_at_its_end() {
    let mut world = World::new(true);
    world.ask("waiting", 120);
    world.run(1);
    world.relay_up = false;
    world.run(60);
    world.ask("new", 120);
    world.run(4);
    assert_eq!(world.refusal(), None);
    world.run(2);
    assert_eq!(
        world.outbox.undeliverable(world.now).map(|(id, _)| id).collect::<Vec<_>>(),
        ["new"]
    );
    world.settle("new");
    world.run(52);
    assert!(world.refusal().unwrap().contains("it is down"));
}

#[test]
fn an_answer_given_during_an_outage_arrives_after_it() {
    for extended in [true, false] {
        let mut world = World::new(extended);
        world.ask("card", 120);
        world.run(1);
        world.relay_up = false;
        world.end("card", Outcome::Denied, Reach::Unspecified);
        world.run(30);
        world.relay_up = true;
        world.run(1);
        assert_eq!((world.answers.len(), world.raised.len()), (1, 1));
    }
}

#[test]
fn a_skewed_clock_is_named_on_both_sides() {
    for (skew, cause) in [(3_600_000, "1 h ahead of"), (-3_600_000, "1 h behind")] {
        let mut world = World { skew, ..World::new(true) };
        world.ask("card", 120);
        world.run(40);
        assert!(world.refusal().unwrap().contains(cause), "{:?}", world.refusal());
        assert!(
            world.raised.is_empty() && world.told.len() == 1 && world.told[0].contains("clock")
        );
    }
}

#[test]
fn only_a_person_denies_between_two_approvalds() {
    for (outcome, refusal) in [(Outcome::Lapsed, None), (Outcome::Unattended, Some(true))] {
        let mut world = World::new(true);
        world.ask("card", 2);
        world.run(1);
        world.end("card", outcome, Reach::Unspecified);
        world.run(1);
        assert!(world.answers.is_empty());
        assert_eq!(world.refusal().map(|why| why.contains("nobody can answer")), refusal);
    }
}

#[test]
fn an_allow_that_the_card_did_not_offer_does_not_count() {
    for reach in [Reach::Timed, Reach::Always] {
        let mut world = World::new(true);
        world.ask("card", 120);
        world.run(1);
        world.end("card", Outcome::Allowed, reach);
        world.run(1);
        assert!(world.answers.is_empty());
    }
}

#[test]
fn through_losses_replays_and_restarts_each_answer_arrives_as_given_and_is_asked_for_once() {
    for seed in 0..20 {
        let mut world =
            World { unkindness: 0.3, rng: StdRng::seed_from_u64(seed), ..World::new(true) };
        let mut given = BTreeMap::new();
        for step in 0..150 {
            let shown = world.shown.values().nth(world.rng.random_range(0..3)).cloned();
            match (world.rng.random_range(0..10), shown) {
                (0..3, _) => world.ask(&step.to_string(), 3600),
                (3..6, Some(card)) => {
                    let allowed = world.rng.random();
                    assert_eq!(
                        given.insert(card.clone(), allowed),
                        None,
                        "seed {seed}: asked twice"
                    );
                    world.end(
                        &card,
                        if allowed { Outcome::Allowed } else { Outcome::Denied },
                        Reach::Once,
                    );
                }
                (6, Some(card)) => drop(world.settle(&card)),
                (7, _) => world.restart_link(),
                (8, _) => world.restart_listener(),
                _ => world.relay_up = !world.relay_up,
            }
            world.run(1);
        }
        (world.unkindness, world.relay_up) = (0.0, true);
        world.ask("last", 3600);
        world.run(15);
        let mut shown: Vec<_> = world.shown.values().collect();
        shown.sort();
        assert_eq!(shown, world.waiting.keys().collect::<Vec<_>>(), "seed {seed}");
        assert!(world.waiting.keys().all(|card| !given.contains_key(card)), "seed {seed}");
        assert!(
            world.answers.iter().all(|answer| given[&answer.id] == (answer.reach() == Reach::Once))
        );
    }
}
