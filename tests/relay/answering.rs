//! Cards and answers, while everything works.

use approvald_harness::{Relay, Runs, TestHome};
use approvald_sdk::{Outcome, Reach, Request, Session};
use futures_util::future::join_all;

use crate::{Machines, PUSH, news, outcome, shown};

#[test]
fn the_laptop_shows_the_servers_card_and_its_allow_counts() {
    let machines = Machines::new();
    let (asker, code) = machines.ask(["--", "ls && rm -rf sub\ngit push --force"]);
    let (there, here) = (shown(&machines.server, &code), shown(&machines.laptop, &code));
    assert_eq!(here["remote_host"], "server");
    for member in ["code", "risk", "cwd", "preview", "details", "reasons", "consequences", "offers"]
    {
        assert_eq!(here[member], there[member], "{member}");
    }
    machines.laptop.as_person(["approve", &code]).ok();
    assert_eq!(outcome(asker), "allowed");
    let entry = machines.server.log().pop().unwrap();
    assert_eq!((&entry["channel"], &entry["answered_by"]), (&"device".into(), &"laptop".into()));
}

#[test]
fn a_timed_or_wider_allow_becomes_a_grant_on_the_server_alone() {
    let machines = Machines::new();
    let Machines { server, laptop, .. } = &machines;
    for (reach, first, second) in
        [("timed", PUSH, PUSH), ("session", "git fetch", "git fetch origin")]
    {
        let (asker, code) = machines.ask(["--session", "s", "--", first]);
        laptop.as_person(["approve", &code, "--for", reach]).ok();
        assert_eq!(outcome(asker), "allowed");
        server.ctl(["ask", "--session", "s", "--", second]).run().ok();
        assert_eq!(server.log().pop().unwrap()["channel"], "grant");
        let _other_session_still_asks = machines.ask(["--session", "other", "--", first]);
    }
    assert_eq!(laptop.ctl(["--json", "grants"]).run().json(), serde_json::json!([]));
}

#[test]
fn a_denial_brings_its_note_and_silence_is_a_lapse() {
    let machines = Machines::new();
    let (asker, code) = machines.ask(["--", PUSH]);
    machines.laptop.as_person(["deny", &code, "--note", "use a branch, s’il te plaît"]).ok();
    let decision = asker.finish().exits(1).json();
    assert_eq!(
        (&decision["outcome"], &decision["note"]),
        (&"denied".into(), &"use a branch, s’il te plaît".into())
    );

    assert_eq!(outcome(machines.server.queued(["--timeout", "3", "--", PUSH]).0), "lapsed");
    machines.laptop.cards(0);
}

#[test]
fn a_card_leaves_the_laptop_when_its_asker_goes_or_another_channel_answers() {
    let machines = Machines::new();
    let ((first, _), (second, code)) = (machines.ask(["--", PUSH]), machines.ask(["--", PUSH]));
    drop(first);
    assert_eq!(machines.laptop.cards(1)[0]["code"], code);
    machines.server.ctl(["deny", &code]).run().ok();
    assert_eq!(outcome(second), "denied");
    machines.laptop.cards(0);
}

#[test]
fn the_laptops_mode_rules_and_trust_keys_never_answer_a_remote_card() {
    let machines = Machines::new();
    for action in ["allow", "deny"] {
        machines.laptop.config(&format!(
            "[shell]\napproval_mode = 'always'\ntrusted_commands = ['{PUSH}']\n\
             [[rule]]\naction = '{action}'\ncommand = 'git push *'"
        ));
        let (asker, code) = machines.ask(["--", PUSH]);
        machines.laptop.ctl(["deny", &code]).run().ok();
        assert_eq!(outcome(asker), "denied");
    }
}

#[test]
fn a_card_too_large_for_the_relay_says_that_it_was_cut_and_shows_its_risky_part() {
    let machines = Machines::new();
    let line = format!("{}rm -rf sub", "echo a line that is harmless\n".repeat(2000));
    let (asker, code) = machines.ask(["--", &line]);
    machines.laptop.ctl(["show", &code]).run().ok().says("was cut to fit");
    let card = shown(&machines.laptop, &code);
    assert!(card["excerpt"].to_string().contains("rm -rf sub"), "{}", card["excerpt"]);
    machines.laptop.as_person(["approve", &code]).ok();
    assert_eq!(outcome(asker), "allowed");
}

#[tokio::test]
async fn more_cards_than_a_box_holds_all_arrive_and_each_gets_its_own_answer() {
    let mut machines = Machines::new();
    machines.listener = None;
    let (asker, mut calls) = (machines.server.asker().await, Vec::new());
    for n in 0..100 {
        let request = Request::shell(format!("git push origin {n}"), &machines.server.project);
        let request = request.in_session(Session::new("test", n.to_string()));
        let mut call = asker.start(Request { timeout_secs: 600, ..request });
        call.next().await.unwrap();
        calls.push(call.decision(|_| {}));
    }
    let _listener = machines.laptop.listen();
    machines.laptop.cards(100);
    let person = machines.laptop.person().await;
    for card in person.cards().await.unwrap() {
        match card.session.parse::<usize>().unwrap() % 2 {
            0 => person.allow(&card, Reach::Once).await.unwrap(),
            _ => person.deny(&card, "").await.unwrap(),
        };
    }
    for (n, decision) in join_all(calls).await.into_iter().enumerate() {
        assert_eq!(decision.unwrap().outcome(), [Outcome::Allowed, Outcome::Denied][n % 2]);
    }
}

#[test]
fn of_two_laptops_the_first_to_answer_wins_and_a_removed_one_cannot() {
    let machines = Machines::new();
    let Machines { server, laptop, relay, .. } = &machines;
    let (phone, (pair, code)) = (TestHome::with_passphrase(), server.invite(&relay.url));
    phone.as_person(["accept", "--name", "phone", &code]).ok();
    let card = laptop.cards(1).remove(0);
    assert_eq!(card["kind"], "policy_change");
    laptop.as_person(["approve", card["id"].as_str().unwrap()]).ok();
    pair.finish().ok();
    let mut listener = phone.listen();

    let (asker, code) = machines.ask(["--", PUSH]);
    shown(&phone, &code);
    phone.as_person(["approve", &code]).ok();
    assert_eq!(outcome(asker), "allowed");
    assert_eq!(news(&mut listener, "settled")["outcome"], "allowed");
    laptop.cards(0);

    let (asker, code) = machines.ask(["--", PUSH]);
    shown(&phone, &code);
    server.ctl(["devices", "remove", "phone"]).run().ok();
    phone.as_person(["approve", &code]).ok();
    assert_eq!(news(&mut listener, "settled")["outcome"], "allowed");
    laptop.as_person(["deny", &code]).ok();
    assert_eq!(outcome(asker), "denied");
}

#[test]
fn a_card_from_another_machine_is_not_passed_on() {
    let machines = Machines::new();
    let (phone, (pair, code)) =
        (TestHome::with_passphrase(), machines.laptop.invite(&machines.relay.url));
    phone.as_person(["accept", &code]).ok();
    machines
        .laptop
        .as_person(["approve", machines.laptop.cards(1)[0]["id"].as_str().unwrap()])
        .ok();
    pair.finish().ok();
    let mut listener = phone.listen();
    let _remote = machines.ask(["--", PUSH]);
    let (_own, code) = machines.laptop.queued(["--", PUSH]);
    assert_eq!(news(&mut listener, "queued")["code"], code);
    phone.cards(1);
}

#[test]
fn a_laptop_where_nobody_can_answer_makes_the_server_refuse_with_the_fix() {
    let (relay, server, laptop) = (Relay::start(), TestHome::new(), TestHome::new());
    let (pair, code) = server.invite(&relay.url);
    laptop.ctl(["accept", "--name", "laptop", &code]).run().ok();
    pair.finish().ok();
    let _listener = laptop.listen();
    let refused = server.queued(["--", PUSH]).0.finish().says("nobody can answer on `laptop`");
    assert_eq!(refused.json()["outcome"], "unattended");
}
