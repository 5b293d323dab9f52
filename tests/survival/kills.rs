//! SIGKILL and SIGSTOP at the worst moments.

use std::{thread::sleep, time::Duration};

use approvald_harness::{Load, Runs, TestHome, program, rounds, seeded};
use approvald_sdk::{Error, Outcome, Reach, Request, Session, Step};
use rand::RngExt;
use rustix::process::{Pid, Signal, kill_process};

#[test]
fn kills_under_load_lose_no_decision_and_allow_nothing_that_waited() {
    let (user, mut random) = (TestHome::with_passphrase(), seeded(0));
    user.ctl(["stop"]).run().ok();
    let load = Load::on(&user);
    for _ in 0..rounds(20) {
        let mut daemon = user.command(program("approvald")).args(user.home.flags()).start();
        // The other kills land while it starts, recovers, or takes its askers back.
        if random.random_ratio(2, 3) {
            load.await_answer();
        }
        sleep(Duration::from_micros(random.random_range(0..80_000)));
        assert!(daemon.is_running(), "{:#?}", daemon.finish());
    }
    let _daemon = user.daemon([]);
    println!("{}", load.check(&user));
}

#[test]
fn a_kill_while_the_store_is_first_made_leaves_one_that_opens() {
    let mut random = seeded(0);
    for _ in 0..rounds(20) {
        let user = TestHome::new();
        let daemon = user.command(program("approvald")).args(user.home.flags()).start();
        while !user.home.state_dir().join("store").exists() {
            sleep(Duration::from_micros(200));
        }
        sleep(Duration::from_micros(random.random_range(0..20_000)));
        drop(daemon);
        user.ctl(["ask", "--", "ls"]).run().ok();
        assert_eq!(user.ctl(["--json", "status"]).run().json()["problems"], serde_json::json!([]));
    }
}

#[tokio::test]
async fn a_daemon_that_was_frozen_past_a_deadline_honours_neither_card_nor_grant() {
    let user = TestHome::with_passphrase();
    user.config("[approval]\nttl_secs = 5");
    let (asker, person) = (user.asker().await, user.person().await);
    let daemon = Pid::from_raw(user.daemon_pid().cast_signed()).unwrap();
    let raise = async |line: &str| {
        let request = Request::shell(line, &user.project).in_session(Session::new("test", "s"));
        let mut call = asker.start(Request { timeout_secs: 5, ..request });
        let Step::Queued(card) = call.next().await.unwrap() else { panic!("no card for {line}") };
        (call, card)
    };
    let (_granted, card) = raise("git push origin granted").await;
    person.allow(&card, Reach::Timed).await.unwrap();
    let (waiting, card) = raise("git push origin waiting").await;

    kill_process(daemon, Signal::STOP).unwrap();
    // On a busy machine it runs on for a moment after the signal, so nothing is sent yet.
    tokio::time::sleep(Duration::from_millis(5100)).await;
    let thaw = async {
        tokio::time::sleep(Duration::from_millis(200)).await;
        kill_process(daemon, Signal::CONT).unwrap();
    };
    // Both are in the socket when it wakes, before any timer of its own has fired.
    let (late, _asks_again, ()) =
        tokio::join!(person.allow(&card, Reach::Once), raise("git push origin granted"), thaw);
    assert!(matches!(late, Err(Error::NotFound(_))), "{late:?}");
    assert_eq!(waiting.decision(|_| {}).await.unwrap().outcome(), Outcome::Lapsed);
}
