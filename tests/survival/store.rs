//! What the commands say and do when the store is damaged or deleted, or a request is sent twice.
//! The seeded trials of damage are in `daemon/store`.

use std::{fs, path::PathBuf};

use approvald_harness::{Runs, TestHome};
use approvald_sdk::{Outcome, Request, Step, new_id};

const PUSH: &str = "git push origin main";

fn store(user: &TestHome) -> PathBuf {
    user.home.state_dir().join("store")
}

fn inputs(user: &TestHome) -> Vec<String> {
    user.log().iter().map(|entry| entry["input"].as_str().unwrap().into()).collect()
}

#[test]
fn status_doctor_log_and_verify_name_the_entry_that_damage_took_and_the_rest_is_kept() {
    let user = TestHome::new();
    for command in ["echo first", "echo second", "echo third"] {
        user.ctl(["ask", "--", command]).run().ok();
    }
    user.ctl(["stop"]).run().ok();
    for file in ["sled/db", "wal", "wal.mirror"].map(|name| store(&user).join(name)) {
        let mut bytes = fs::read(&file).unwrap();
        while let Some(at) = bytes.windows(6).position(|window| window == b"second") {
            bytes[at] ^= 1;
        }
        fs::write(file, bytes).unwrap();
    }

    let says_so = |args: &[&str]| {
        let output = user.ctl(args).run();
        let text = format!("{} {}", output.stdout, output.stderr);
        let unwrapped = text.split_whitespace().collect::<Vec<_>>().join(" ");
        unwrapped.contains("Lost: journal entry 2.")
    };
    for args in [&["status"][..], &["doctor"], &["log"], &["audit", "verify"], &["audit", "show"]] {
        assert!(says_so(args), "{args:?}");
    }
    assert_eq!(inputs(&user), ["echo first", "echo third"]);
    let report = user.ctl(["--json", "audit", "verify"]).run().exits(1).json();
    assert_eq!((&report["first_fault"], &report["entries"]), (&2.into(), &2.into()));

    let mut beside = fs::read_dir(user.home.state_dir()).unwrap().map(|it| it.unwrap().path());
    let aside = beside.find(|path| path.to_str().unwrap().contains("store.damaged-")).unwrap();
    fs::remove_dir_all(aside).unwrap();
    assert!(!says_so(&["status"]) && says_so(&["log"]));
}

#[test]
fn a_decision_after_the_store_was_deleted_is_on_disk_with_all_before_it() {
    let user = TestHome::new();
    user.ctl(["ask", "--", "echo before"]).run().ok();
    fs::remove_dir_all(store(&user)).unwrap();
    user.ctl(["ask", "--", "echo after"]).run().ok();
    user.kill_daemon();
    assert_eq!(inputs(&user), ["echo before", "echo after"]);
    user.ctl(["audit", "verify"]).run().ok();
}

/// An asker cannot tell whether a daemon that died had recorded its request, so it sends it again.
#[tokio::test]
async fn a_request_that_is_sent_again_after_a_kill_keeps_its_one_entry() {
    let user = TestHome::new();
    let request = |line| Request { id: new_id(), ..Request::shell(line, &user.project) };
    let requests = [request("ls"), request(PUSH), request("pwd")];
    let ask_all = async || {
        let asker = user.asker().await;
        let mut decisions = Vec::new();
        for request in &requests {
            decisions.push(asker.ask(request.clone()).await.unwrap());
        }
        decisions
    };
    let first = ask_all().await;
    user.kill_daemon();
    user.config("[[rule]]\ncommand = 'pwd'\naction = 'deny'");
    let second = ask_all().await;

    assert_eq!(inputs(&user), ["ls", PUSH, "pwd"]);
    assert!(first.iter().zip(&second).all(|(first, second)| first.code == second.code));
    let outcomes: Vec<_> = second.iter().map(|decision| decision.outcome()).collect();
    assert_eq!(outcomes, [Outcome::Allowed, Outcome::Unattended, Outcome::Blocked]);
    assert!(second[2].message.contains("no longer holds"), "{}", second[2].message);
}

#[tokio::test]
async fn a_card_that_a_rule_answers_after_a_kill_ends_once() {
    let user = TestHome::with_passphrase();
    let request = Request { id: new_id(), ..Request::shell(PUSH, &user.project) };
    let mut before = user.asker().await.start(request.clone());
    let Step::Queued(card) = before.next().await.unwrap() else { panic!("no card") };
    user.kill_daemon();
    drop(before);
    user.config("[[rule]]\ncommand = 'git push *'\naction = 'deny'");

    let decision = user.asker().await.ask(request).await.unwrap();
    assert_eq!((decision.outcome(), decision.code), (Outcome::Blocked, card.code));
    assert!(user.person().await.cards().await.unwrap().is_empty());
    user.kill_daemon();
    assert!(user.person().await.cards().await.unwrap().is_empty());
    assert_eq!(inputs(&user)[1..], [PUSH]);
}
