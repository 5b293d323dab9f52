//! The inbox from keys and news to the screen, on a clock that the test moves.

use approvald_sdk::{
    Card, Reach,
    proto::{CardAnswer, Done, Line, Offer, Segment, Settled, queue_change::Change},
};
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::{Terminal, backend::TestBackend};

use crate::{
    inbox::Inbox,
    keys::ALLOWS,
    link::{News, Rpc},
    screen,
};

struct Fixture {
    inbox: Inbox,
    size: (u16, u16),
    now: i64,
}

impl Fixture {
    /// An inbox whose cards have been on the screen for a second.
    fn with(cards: impl IntoIterator<Item = Card>) -> Self {
        let mut fixture = Self { inbox: Inbox::new(true, true), size: (80, 24), now: 10_000 };
        cards.into_iter().for_each(|card| fixture.change(Change::Raised(card)));
        fixture.now += 1_000;
        fixture
    }

    fn change(&mut self, change: Change) {
        self.inbox.hear(News::Change(change.into()), self.now);
        self.screen();
    }

    fn settle(&mut self, id: &str) {
        self.change(Change::Settled(Settled { id: id.into(), ..Settled::default() }));
    }

    fn press_after(&mut self, pause_ms: i64, key: impl Into<KeyEvent>) -> Option<Rpc> {
        self.now += pause_ms;
        let call = self.inbox.press(key.into(), self.now);
        self.screen();
        call
    }

    fn type_text(&mut self, text: &str) -> Vec<Rpc> {
        text.chars().filter_map(|key| self.press_after(120, KeyCode::Char(key))).collect()
    }

    fn screen(&mut self) -> String {
        let mut terminal = Terminal::new(TestBackend::new(self.size.0, self.size.1)).unwrap();
        terminal.draw(|frame| screen::draw(frame, &mut self.inbox, self.now)).unwrap();
        terminal.backend().to_string()
    }
}

fn card(id: &str) -> Card {
    let segments = vec![Segment { text: format!("rm -rf {id}"), risky: true }];
    let offer =
        |reach: Reach| Offer { reach: reach.into(), covers: "it".into(), ..Offer::default() };
    Card {
        id: id.into(),
        digest: format!("digest of {id}"),
        excerpt: vec![Line { segments, ..Line::default() }],
        offers: [Reach::Once, Reach::Timed, Reach::Session].map(offer).into(),
        ..Card::default()
    }
}

fn answer(id: &str, reach: Reach, note: &str) -> Option<Rpc> {
    let answer = CardAnswer { reach: reach.into(), note: note.into(), ..CardAnswer::to(&card(id)) };
    Some(Rpc::Answer(answer))
}

const Y: KeyEvent = KeyEvent::new(KeyCode::Char('y'), KeyModifiers::CONTROL);

#[test]
fn a_key_meant_for_a_card_that_just_went_does_not_answer_the_next() {
    let mut fixture = Fixture::with([card("a"), card("b")]);
    fixture.settle("a");
    assert_eq!(fixture.press_after(200, Y), None);
    assert_eq!(fixture.press_after(1_000, Y), answer("b", Reach::Once, ""));
}

#[test]
fn a_held_key_answers_one_card() {
    let mut fixture = Fixture::with([card("a"), card("b")]);
    assert!(fixture.press_after(0, Y).is_some());
    fixture.settle("a");
    assert_eq!(fixture.press_after(660, Y), None);
    assert!((0..100).all(|_| fixture.press_after(40, Y).is_none()));
}

#[test]
fn a_command_typed_into_the_wrong_window_answers_nothing() {
    for command in ["ls -l", "git status", "python test.py", "cargo test"] {
        assert_eq!(Fixture::with([card("a")]).type_text(command), [], "{command}");
    }
}

#[test]
fn no_sentence_allows_anything_at_any_speed_with_or_without_enter() {
    const STARTS: [&str; 20] = [
        "y", "Y", "yes", "Yes,", "Add", "Please", "Explain", "Say", "so", "stop", "try", "test",
        "you", "Also", "Push", "s", "ok", "my", "1", "",
    ];
    const ENDS: [&str; 10] = [
        "",
        " a test",
        " yes",
        " the tests, please.",
        " it's Yours?",
        "\tt",
        " try anyway",
        " PASTE",
        " y\ny",
        "\n\nyes sir",
    ];
    let reaches = ALLOWS.map(|(_, reach)| Offer { reach: reach.into(), ..Offer::default() });
    let sentences = STARTS.iter().flat_map(|start| ENDS.map(|end| format!("{start}{end}")));
    for (number, sentence) in sentences.enumerate() {
        for (pause, enter) in [60, 140, 220, 300].into_iter().flat_map(|it| [(it, ""), (it, "\n")])
        {
            let card = Card { offers: reaches.to_vec(), ..card("a") };
            let mut fixture = Fixture::with([card]);
            for (at, character) in format!("{sentence}{enter}").chars().enumerate() {
                let key = match character {
                    '\n' => KeyCode::Enter,
                    '\t' => KeyCode::Tab,
                    _ => KeyCode::Char(character),
                };
                // Nobody types evenly.
                fixture.now += 300.min(pause + i64::try_from((number + at) % 3).unwrap() * 40);
                let call = fixture.inbox.press(key.into(), fixture.now);
                if let Some(Rpc::Answer(answer) | Rpc::AnswerMissed(answer)) = call {
                    assert_eq!(answer.reach(), Reach::Unspecified, "{sentence:?}");
                }
            }
        }
    }
}

#[test]
fn a_wider_allow_is_chosen_by_its_key_and_given_by_ctrl_y() {
    let mut fixture = Fixture::with([card("a")]);
    assert_eq!(fixture.type_text("s"), []);
    assert_eq!(fixture.press_after(100, Y), answer("a", Reach::Session, ""));
}

#[test]
fn a_choice_ends_with_time_or_with_any_other_key() {
    for (typed, pause) in [("s", 7_000), ("sb", 1_000), ("cats", 1_000)] {
        let mut fixture = Fixture::with([card("a")]);
        fixture.type_text(typed);
        assert_eq!(fixture.press_after(pause, Y), answer("a", Reach::Once, ""), "{typed}");
    }
}

#[test]
fn a_missed_card_is_shown_apart_and_its_next_try_can_be_allowed() {
    let mut fixture = Fixture::with([card("a")]);
    fixture.inbox.hear(News::Missed(vec![Card { missed: true, ..card("old") }]), fixture.now);
    assert!(fixture.screen().contains("m missed (1)"));
    fixture.type_text("m");
    assert!(fixture.screen().contains("rm -rf old"));
    let Some(Rpc::AnswerMissed(sent)) = fixture.press_after(1_000, Y) else { panic!("no allow") };
    assert_eq!((sent.id.as_str(), sent.reach()), ("old", Reach::Once));
}

#[test]
fn pasted_text_is_never_taken_for_keys() {
    let mut fixture = Fixture::with([card("a")]);
    fixture.inbox.paste("yes");
    fixture.type_text("N");
    fixture.inbox.paste("use\nmake clean");
    let sent = fixture.press_after(0, KeyCode::Enter);
    assert_eq!(sent, answer("a", Reach::Unspecified, "use make clean"));
}

#[test]
fn a_note_whose_card_goes_cannot_answer_another() {
    let mut fixture = Fixture::with([card("a"), card("b")]);
    fixture.type_text("Nno");
    fixture.settle("a");
    fixture.now += 5_000;
    assert_eq!(fixture.type_text("t yet"), []);
    assert!(fixture.screen().contains("That card has left the queue"));
    assert_eq!(fixture.press_after(0, KeyCode::Enter), answer("a", Reach::Unspecified, "not yet"));
}

#[test]
fn an_allow_waits_until_all_that_it_rests_on_has_been_on_the_screen() {
    let mut warnings = vec!["padding".to_owned(); 20];
    warnings.push("the last warning".into());
    let mut fixture = Fixture::with([Card { warnings, ..card("a") }]);
    assert!(!fixture.screen().contains("the last warning"));
    assert_eq!(fixture.press_after(0, Y), None);
    assert!(fixture.screen().contains("the last warning"));
    assert_eq!(fixture.press_after(500, Y), answer("a", Reach::Once, ""));
}

#[test]
fn only_a_cards_own_offers_can_be_given() {
    let mut fixture = Fixture::with([card("a")]);
    fixture.type_text("A");
    assert!(fixture.screen().contains("does not offer that"));
}

#[test]
fn a_locked_inbox_can_only_refuse() {
    let mut fixture = Fixture::with([card("a")]);
    fixture.inbox.admitted = false;
    assert_eq!(fixture.press_after(0, Y), None);
    assert_eq!(fixture.type_text("Nn"), [Rpc::Refuse("a".into())]);
}

#[test]
fn the_choice_stays_on_its_card_through_news_and_a_restart() {
    let mut fixture = Fixture::with([card("a"), card("b"), card("c")]);
    fixture.type_text("jj");
    fixture.change(Change::Raised(card("d")));
    fixture.settle("a");
    assert!(fixture.inbox.take_bell(fixture.now));

    fixture.inbox.hear(News::Connected { admitted: true }, fixture.now);
    [card("c"), card("d")].into_iter().for_each(|card| fixture.change(Change::Raised(card)));
    fixture.change(Change::CaughtUp(Done {}));
    assert_eq!(fixture.press_after(2_000, Y), answer("c", Reach::Once, ""));
    assert!(!fixture.inbox.take_bell(fixture.now), "no card is new");
}

#[test]
fn every_view_draws_at_any_size_and_a_tiny_one_allows_nothing() {
    for width in [1, 20, 39, 40, 41, 72, 200] {
        for height in [1, 5, 11, 12, 13, 60] {
            let mut fixture = Fixture::with([]);
            fixture.size = (width, height);
            fixture.change(Change::Raised(Card { preview: "日本語".repeat(40), ..card("a") }));
            let allowed = (0..12).any(|_| fixture.press_after(1_000, Y).is_some());
            assert_eq!(allowed, width >= 40 && height >= 12, "{width}x{height}");
            fixture.type_text("2341?xN日本");
        }
    }
}
