//! The SDK's blocking client, against the real daemon.
#![cfg(test)]

use std::{
    thread,
    time::{Duration, Instant},
};

use approvald_harness::{TIMEOUT, TestHome};
use approvald_sdk::{
    Card, Error, Launch, Outcome, Request, Session, Step,
    blocking::{Asker, Pending},
    proto::{Access, FileAccess, Files, Stage, Verdict, action, event},
};

fn card_of(pending: &mut Pending) -> Card {
    match pending.next_within(TIMEOUT).unwrap() {
        Some(Step::Queued(card)) => card,
        other => panic!("no card: {other:?}"),
    }
}

#[test]
fn one_asker_makes_call_after_call_and_goes_on_after_an_error() {
    let user = TestHome::new();
    let asker = Asker::connect(&user.home).unwrap();
    let shell = |line: &str| Request::shell(line, &user.project);
    for _ in 0..30 {
        assert_eq!(asker.ask(shell("pwd")).unwrap().outcome(), Outcome::Allowed);
        assert_eq!(asker.check(shell("rm -rf sub"), None).unwrap().verdict(), Verdict::Ask);
        let refused = asker.ask(shell(" "));
        assert!(matches!(&refused, Err(Error::Invalid(why)) if why == "the command is empty"));
        let stage = event::Kind::Stage(Stage::Prompted.into());
        assert!(!asker.report(Some(Session::new("test", "s")), stage).unwrap().paused);
    }
}

#[test]
fn a_request_far_past_the_first_window_arrives_whole_and_one_past_the_limit_is_refused() {
    let user = TestHome::new();
    let asker = Asker::connect(&user.home).unwrap();
    let write = |bytes| {
        let path = "large.txt".into();
        let new_text = "a".repeat(bytes);
        let file =
            FileAccess { path, new_text, access: Access::Write.into(), ..Default::default() };
        asker.ask(Request::new(action::Kind::Files(Files { accesses: vec![file] }), &user.project))
    };
    for bytes in [65_500, 3 << 20, 10] {
        assert_eq!(write(bytes).unwrap().outcome(), Outcome::Allowed);
    }
    assert!(matches!(write(9 << 20), Err(Error::OverLimit(_))));
}

#[test]
fn a_waiting_request_keeps_its_card_through_a_restart_while_other_calls_go_on() {
    let user = TestHome::with_passphrase();
    let asker = Asker::connect(&user.home).unwrap();
    let mut pending = asker.start(Request::shell("rm -rf sub", &user.project));
    let card = card_of(&mut pending);
    assert!(pending.next_within(Duration::ZERO).unwrap().is_none());
    let pwd = || asker.check(Request::shell("pwd", &user.project), None).unwrap().verdict();
    assert_eq!(pwd(), Verdict::Allow);

    user.kill_daemon();
    assert_eq!(pwd(), Verdict::Allow);
    thread::scope(|scope| {
        let waiting = scope.spawn(|| pending.next_within(TIMEOUT));
        assert_eq!(user.cards(1)[0]["code"], card.code);
        user.as_person(["approve", &card.code]).ok();
        let step = waiting.join().unwrap().unwrap();
        assert!(matches!(&step, Some(Step::Decided(it)) if it.outcome().goes_ahead()), "{step:?}");
    });
}

#[test]
fn dropping_a_request_or_passing_the_deadline_withdraws_the_card() {
    let user = TestHome::with_passphrase();
    let risky = || Request::shell("rm -rf sub", &user.project);
    let asker = Asker::connect(&user.home).unwrap();
    card_of(&mut asker.start(risky()));
    user.cards(0);

    let asker = asker.with_deadline(Instant::now() + Duration::from_millis(500));
    assert!(matches!(asker.ask(risky()), Err(Error::TimedOut)));
    user.cards(0);
}

#[test]
fn a_new_asker_leaves_the_start_of_the_daemon_to_its_first_call() {
    let user = TestHome::new();
    let pwd = || Request::shell("pwd", &user.project);
    let never = Asker::new(&user.home.clone().launching(Launch::Never));
    assert!(matches!(never.ask(pwd()), Err(Error::NotRunning)));
    let asker = Asker::new(&user.home);
    assert!(!user.is_listening());
    assert_eq!(asker.ask(pwd()).unwrap().outcome(), Outcome::Allowed);
}
