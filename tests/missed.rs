//! Allowing a card that nobody answered in time.
#![cfg(test)]

use approvald_harness::{Runs, TestHome};
use approvald_sdk::{Error, Reach};

const PUSH: &str = "git push origin main";

/// Lets the card of `command` lapse in session `s`, and returns its code.
fn missed(user: &TestHome, command: &str) -> String {
    let (asker, code) = user.queued(["--session", "s", "--timeout", "1", "--", command]);
    asker.finish().exits(1).says("lapsed");
    code
}

fn outcome(user: &TestHome, session: &str, command: &str) -> serde_json::Value {
    let mut ask =
        user.ctl(["--json", "ask", "--session", session, "--timeout", "1", "--", command]);
    ask.run().lines().pop().unwrap()["outcome"].take()
}

#[test]
fn an_allow_lets_that_exact_call_of_that_session_through_once() {
    let user = TestHome::with_passphrase();
    let code = missed(&user, PUSH);
    user.ctl(["queue", "--missed"]).run().ok().says(&format!("for {code}"));
    user.as_person(["approve", &code]).ok().says("tries again within 15 minutes");
    user.as_person(["approve", &code]).exits(1);

    assert_eq!(outcome(&user, "other", PUSH), "lapsed");
    assert_eq!(outcome(&user, "s", "git push origin master"), "lapsed");
    assert_eq!(outcome(&user, "s", PUSH), "allowed");
    assert_eq!(outcome(&user, "s", PUSH), "lapsed");
    let allow =
        user.log().into_iter().find(|it| it["input"] == format!("Allow the next try of: {PUSH}"));
    assert_eq!(allow.unwrap()["channel"], "passphrase");
}

#[test]
fn a_call_that_found_nobody_to_ask_can_be_allowed_later() {
    let user = TestHome::new();
    let refusal = user.ctl(["--json", "ask", "--session", "s", "--", PUSH]).run().exits(1).json();
    user.as_person(["passphrase"]).ok();
    user.as_person(["approve", refusal["code"].as_str().unwrap()]).ok();
    assert_eq!(outcome(&user, "s", PUSH), "allowed");
}

#[test]
fn the_next_try_asks_again_if_it_has_a_new_reason_to() {
    let user = TestHome::with_passphrase();
    let code = missed(&user, PUSH);
    user.as_person(["approve", &code]).ok();
    user.config("[[rule]]\naction = \"ask\"\ncommand = \"git push *\"\n");
    assert_eq!(outcome(&user, "s", PUSH), "lapsed");
}

#[tokio::test]
async fn only_the_person_can_allow_it_and_only_as_a_missed_card() {
    let user = TestHome::with_passphrase();
    let person = user.person().await;
    let (asker, code) = user.queued(["--session", "s", "--timeout", "2", "--", PUSH]);
    let waiting = person.card(&code).await.unwrap();
    asker.finish().exits(1);
    let late = person.allow(&waiting, Reach::Once).await;
    assert!(matches!(late, Err(Error::NotFound(_))), "{late:?}");

    let card = person.missed_cards().await.unwrap().remove(0);
    let stranger = approvald_sdk::Answerer::connect(&user.home).await.unwrap();
    assert!(stranger.allow(&card, Reach::Once).await.is_err());
    stranger.refuse(&code).await.unwrap();
    assert!(person.missed_cards().await.unwrap().is_empty());
}
