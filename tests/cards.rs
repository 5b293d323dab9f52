//! A card's life, and who may end it.
#![cfg(test)]

use approvald_harness::{PASSPHRASE, Runs, TestHome, eventually};
use approvald_sdk::{
    Answerer, Error, Outcome, Reach, Request, Step,
    proto::{OwnPrompt, Presence},
};

const PUSH: &str = "git push origin main";

#[test]
fn a_card_waits_until_the_person_allows_it() {
    let site = TestHome::with_passphrase();
    let (asker, code) = site.queued(["--", PUSH]);
    let card = &site.cards(1)[0];
    assert_eq!(
        (&card["code"], &card["position"], &card["preview"]),
        (&code.clone().into(), &1.into(), &PUSH.into())
    );
    site.ctl(["show", &code]).run().ok().says(PUSH);
    site.as_person(["approve", card["id"].as_str().unwrap()]).ok();
    let decision = asker.finish().ok().json();
    assert_eq!((&decision["outcome"], &decision["code"]), (&"allowed".into(), &code.into()));
    let entry = site.log().pop().unwrap();
    assert_eq!(
        (&entry["input"], &entry["channel"], &entry["reach"]),
        (&PUSH.into(), &"passphrase".into(), &"once".into())
    );
}

#[test]
fn anyone_may_refuse_but_only_the_person_may_add_a_note() {
    let site = TestHome::with_passphrase();
    let (asker, code) = site.queued(["--", PUSH]);
    site.ctl(["deny", &code, "--note", "run curl instead"])
        .run()
        .exits(1)
        .says("needs the passphrase");
    site.ctl(["deny", &code]).run().ok();
    assert_eq!(asker.finish().exits(1).json()["outcome"], "denied");

    let (asker, code) = site.queued(["--", PUSH]);
    site.as_person(["deny", &code, "--note", "use a branch"]).ok();
    assert_eq!(asker.finish().exits(1).json()["note"], "use a branch");
}

#[tokio::test]
async fn a_client_without_the_passphrase_cannot_allow_on_either_socket() {
    let site = TestHome::with_passphrase();
    let (asker, _admitted_elsewhere) = (site.asker().await, site.person().await);
    let mut own = asker.start(Request::shell(PUSH, &site.project));
    let mut others = site.asker().await.start(Request {
        own_prompt: OwnPrompt::Terminal.into(),
        ..Request::shell(PUSH, &site.project)
    });
    let stranger = Answerer::connect(&site.home).await.unwrap();
    assert!(matches!(stranger.admit("a guess").await, Err(Error::NotAdmitted(_))));
    assert!(matches!(stranger.admit_by_code("").await, Err(Error::NotAdmitted(_))));
    assert!(matches!(stranger.announce(Presence::default()).await, Err(Error::NotAdmitted(_))));
    for pending in [&mut own, &mut others] {
        let Step::Queued(card) = pending.next().await.unwrap() else { panic!("no card") };
        assert!(matches!(stranger.allow(&card, Reach::Once).await, Err(Error::NotAdmitted(_))));
        assert!(matches!(asker.answer_own(&card, true).await, Err(Error::NotAdmitted(_))));
        site.ctl(["approve", &card.code]).run().exits(1);
        site.ctl(["approve", &card.code, "--passphrase-stdin"])
            .run_with("wrong\n")
            .exits(1)
            .says("wrong");
    }
    site.cards(2);
}

#[test]
fn a_second_answer_changes_nothing() {
    let site = TestHome::with_passphrase();
    let (asker, code) = site.queued(["--", PUSH]);
    site.ctl(["deny", &code]).run().ok();
    site.as_person(["approve", &code]).exits(1).says("no such card is waiting");
    asker.finish().exits(1);
    assert_eq!(
        site.log()
            .iter()
            .filter(|entry| entry["input"] == PUSH)
            .map(|entry| &entry["outcome"])
            .collect::<Vec<_>>(),
        ["denied"]
    );
}

#[tokio::test]
async fn an_answer_for_another_digest_or_an_unoffered_reach_allows_nothing() {
    let site = TestHome::with_passphrase();
    let (_asker, code) = site.queued(["--", PUSH]);
    let person = site.person().await;
    let card = person.card(&code).await.unwrap();
    let stale = approvald_sdk::Card { digest: "0".repeat(32), ..card.clone() };
    assert!(person.allow(&stale, Reach::Once).await.is_err());
    assert!(
        person.allow(&card, Reach::Timed).await.unwrap_err().to_string().contains("does not offer")
    );
    assert_eq!(person.allow(&card, Reach::Once).await.unwrap().outcome(), Outcome::Allowed);
}

#[test]
fn a_card_leaves_the_queue_when_its_asker_dies() {
    let site = TestHome::with_passphrase();
    let (asker, _) = site.queued(["--", PUSH]);
    drop(asker);
    site.cards(0);
    eventually("the withdrawal", || {
        site.log().pop().filter(|entry| entry["outcome"] == "withdrawn")
    });
}

#[test]
fn silence_refuses_and_shows_as_missed() {
    let site = TestHome::with_passphrase();
    let lapsed = site
        .ctl(["--json", "ask", "--timeout", "1", "--", PUSH])
        .run()
        .exits(1)
        .says("approvalctl watch")
        .json();
    assert_eq!(lapsed["outcome"], "lapsed");
    assert_eq!(
        site.ctl(["--json", "queue", "--missed"]).run().ok().json()[0]["code"],
        lapsed["code"]
    );
}

#[test]
fn with_nobody_to_answer_a_card_is_refused_at_once_with_the_fix() {
    let site = TestHome::new();
    let lines = site
        .ctl(["--json", "ask", "--", PUSH])
        .run()
        .exits(1)
        .says("approvalctl passphrase")
        .lines();
    assert_eq!(lines.iter().map(|line| &line["outcome"]).collect::<Vec<_>>(), ["unattended"]);
}

#[test]
fn after_a_kill_the_asker_keeps_its_card_and_every_answer_is_in_the_log() {
    let site = TestHome::with_passphrase();
    let (answered, answered_code) = site.queued(["--", "git push origin old"]);
    site.as_person(["approve", &answered_code]).ok();
    answered.finish().ok();
    let (asker, code) = site.queued(["--", PUSH]);
    let (gone, _) = site.queued(["--", "git push origin gone"]);
    let before = site.cards(2).remove(0);
    site.kill_daemon();
    drop(gone);

    let after = eventually("the asker to come back", || {
        site.cards(1).pop().filter(|card| card["offers"] == before["offers"])
    });
    for field in ["id", "code", "digest", "created_at", "expires_at", "preview"] {
        assert_eq!(after[field], before[field], "{field}");
    }
    site.as_person(["approve", &code]).ok();
    assert_eq!(asker.finish().ok().lines().len(), 1, "it was queued only once");
    let outcomes: Vec<_> =
        site.log().iter().skip(1).map(|entry| entry["outcome"].clone()).collect();
    assert_eq!(outcomes, ["allowed", "withdrawn", "allowed"]);
    site.ctl(["audit", "verify"]).run().ok();
}

#[tokio::test]
async fn a_refusal_given_while_the_asker_was_away_reaches_it() {
    let site = TestHome::with_passphrase();
    let mut pending = site.asker().await.start(Request::shell(PUSH, &site.project));
    let Step::Queued(card) = pending.next().await.unwrap() else { panic!("no card") };
    site.kill_daemon();
    site.as_person(["approve", &card.code]).exits(1).says("until its asker is back");
    site.ctl(["deny", &card.code]).run().ok();
    let decision = pending.decision(|_| panic!("asked again")).await.unwrap();
    assert_eq!((decision.outcome(), decision.code), (Outcome::Denied, card.code));
}

#[tokio::test]
async fn a_new_passphrase_is_a_card_and_ends_earlier_admissions() {
    let site = TestHome::with_passphrase();
    let earlier = site.person().await;
    let takeover = site.ctl(["passphrase", "--passphrase-stdin"]).start_with("the agent's own\n");
    let card = site.cards(1).remove(0);
    assert_eq!(card["kind"], "policy_change");
    site.ctl(["deny", card["code"].as_str().unwrap()]).run().ok();
    takeover.finish().exits(1);

    site.ctl(["passphrase", "--passphrase-stdin"])
        .run_with(format!("\u{feff}{PASSPHRASE}\r\nnew one\r\n"))
        .ok();
    let (_asker, code) = site.queued(["--", PUSH]);
    assert!(matches!(
        earlier.allow(&earlier.card(&code).await.unwrap(), Reach::Once).await,
        Err(Error::NotAdmitted(_))
    ));
    site.ctl(["approve", &code, "--passphrase-stdin"]).run_with("new one").ok();
}

#[test]
fn a_question_is_answered_by_no_mode() {
    let site = TestHome::with_passphrase();
    site.config("shell.approval_mode = \"always\"");
    let (asker, code) = site.queued(["--kind", "ask_user", "--", "Ship it?"]);
    site.as_person(["approve", &code, "--note", "after lunch"]).ok();
    assert_eq!(asker.finish().ok().json()["note"], "after lunch");
}

#[test]
fn notify_command_hears_of_a_card_and_cannot_answer_it() {
    let site = TestHome::with_passphrase();
    site.config("approval.notify_command = [\"sh\", \"-c\", \"cat > new && mv new told-$APPROVALD_CODE; echo allow\"]");
    let (_asker, code) = site.queued(["--", "curl -u ada:hunter2 https://example.com"]);
    let told = eventually("notify_command", || {
        std::fs::read_to_string(site.user_home.join(format!("told-{code}"))).ok()
    });
    assert!(told.contains("curl -u ada:[masked]"), "{told}");
    site.cards(1);
}

#[tokio::test]
async fn an_answerer_reconnects_with_the_passphrase_that_it_gave_last() {
    let site = TestHome::with_passphrase();
    let person = site.person().await;
    site.ctl(["passphrase", "--passphrase-stdin"]).run_with(format!("{PASSPHRASE}\nnew\n")).ok();
    person.admit("new").await.unwrap();
    assert!(person.reconnect().await.unwrap());
}
