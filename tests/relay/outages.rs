//! Restarts, and a relay that stays away.

use std::fs;

use approvald_harness::Runs;

use crate::{Machines, PUSH, news, outcome, shown};

#[test]
fn a_card_survives_a_restart_of_each_part_in_turn() {
    let mut machines = Machines::new();
    let (asker, code) = machines.ask(["--timeout", "600", "--", PUSH]);
    let id = shown(&machines.laptop, &code)["id"].take();
    machines.relay.restart();
    machines.server.kill_daemon();
    machines.laptop.kill_daemon();
    let _proves_that_all_are_back = machines.ask(["--", PUSH]);
    assert_eq!(shown(&machines.laptop, &code)["id"], id);

    machines.listener = None;
    machines.laptop.cards(0);
    machines.relay.restart();
    machines.listener = Some(machines.laptop.listen());
    shown(&machines.laptop, &code);
    machines.laptop.as_person(["approve", &code]).ok();
    assert_eq!(outcome(asker), "allowed");
}

#[test]
fn an_answer_given_while_the_relay_is_down_outlives_every_restart_and_is_not_asked_for_again() {
    let mut machines = Machines::new();
    let (asker, code) = machines.ask(["--timeout", "600", "--", PUSH]);
    machines.relay.process = None;
    machines.laptop.as_person(["approve", &code]).ok();
    let answers = machines.laptop.home.state_dir().join("relay/answers");
    approvald_harness::eventually("the answer to be kept", || {
        fs::read_dir(&answers).unwrap().flatten().find(|file| file.metadata().unwrap().len() > 0)
    });
    machines.listener = None;
    machines.server.kill_daemon();
    machines.relay.restart();
    machines.listener = Some(machines.laptop.listen());
    assert_eq!(outcome(asker), "allowed");
    let (_next, code) = machines.ask(["--", PUSH]);
    assert_eq!(news(machines.listener.as_mut().unwrap(), "queued")["code"], code);
}

#[test]
fn a_relay_that_stays_down_ends_in_a_refusal_that_names_it() {
    let mut machines = Machines::new();
    let (waiting, _) = machines.ask(["--timeout", "15", "--", PUSH]);
    machines.relay.process = None;
    let (new, _) = machines.server.queued(["--timeout", "600", "--", PUSH]);
    let cause = format!("the relay at {} is unreachable", machines.relay.url);
    for asker in [new, waiting] {
        assert_eq!(asker.finish().exits(1).says(&cause).json()["outcome"], "unattended");
    }
    let problem = news(machines.listener.as_mut().unwrap(), "problem");
    assert!(problem["message"].as_str().unwrap().contains(&cause));

    machines.relay.restart();
    machines.ask(["--", PUSH]);
}

#[test]
fn lost_keys_end_in_a_refusal_that_names_them() {
    let Machines { server, .. } = &Machines::new();
    fs::remove_file(server.home.state_dir().join("relay/keys")).unwrap();
    server.ctl(["stop"]).run().ok();
    server.ctl(["ask", "--", PUSH]).run().exits(1).says("are lost or damaged");
}

#[test]
fn one_listener_runs_at_a_time_and_only_while_it_has_a_machine_to_listen_to() {
    let mut machines = Machines::new();
    machines.laptop.ctl(["listen"]).run().exits(1).says("already running");
    let _waits = machines.ask(["--", PUSH]);
    machines.laptop.ctl(["devices", "remove", "server"]).run().ok();
    machines.listener.take().unwrap().finish().exits(1).says("no machine sends its cards here");
    machines.laptop.cards(0);
}
