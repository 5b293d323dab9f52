//! Pairing, and each way in which it can go wrong.

use std::{fs, path::Path};

use approvald_harness::{Relay, Runs, TestHome};

use crate::{Machines, PUSH, outcome};

#[test]
fn both_sides_show_the_same_safety_number_and_list_each_other() {
    let (relay, server, laptop) = (Relay::start(), TestHome::new(), TestHome::with_passphrase());
    let mut pair = server.ctl(["pair", "--name", "build\x1b[2Jbox", "--relay", &relay.url]).start();
    assert!(pair.line().contains('█'), "a QR code comes first");
    let code = std::iter::repeat_with(|| pair.line()).find(|line| line.starts_with("hushpair1:"));
    let accepted = laptop.as_person(["accept", &code.unwrap()]).ok();

    let listed = |user: &TestHome| user.ctl(["--json", "devices"]).run().ok().json()[0].take();
    let requester = listed(&laptop);
    let number = requester["safety_number"].as_str().unwrap();
    accepted.says(number);
    pair.finish().ok().says(number);
    let approver = listed(&server);
    assert_eq!((&approver["role"], &requester["role"]), (&"approver".into(), &"requester".into()));
    assert_eq!(requester["name"], "build⟨U+001B⟩[2Jbox");
    assert!(approver["to_approver"].is_null());
    server.ctl(["devices"]).run().ok().says(number);
}

#[test]
fn where_a_channel_exists_a_pairing_is_a_card_with_the_safety_number() {
    let (relay, server, laptop) = (Relay::start(), TestHome::with_passphrase(), TestHome::new());
    let (mut pair, code) = server.invite(&relay.url);
    laptop.ctl(["accept", &code]).run().ok();
    let (met, queued) = (pair.json(), pair.json());
    let card = queued["code"].as_str().unwrap();
    let details = server.ctl(["--json", "show", card]).run().ok();
    details.says(met["safety_number"].as_str().unwrap());
    server.ctl(["deny", card]).run().ok();
    assert_eq!(outcome(pair), "denied");
    server.ctl(["devices"]).run().ok().says("No machine is paired");
}

#[test]
fn a_pairing_outlasts_a_restart_of_the_relay_and_of_the_daemon() {
    let (mut relay, server, laptop) = (Relay::start(), TestHome::new(), TestHome::new());
    let (pair, code) = server.invite(&relay.url);
    server.kill_daemon();
    relay.restart();
    approvald_harness::eventually("the hello to be posted again", || {
        (laptop.ctl(["accept", &code]).run().code == 0).then_some(())
    });
    assert_eq!(outcome(pair), "allowed");
}

#[test]
fn a_code_that_is_mistyped_expired_used_or_its_makers_own_is_named_as_such() {
    let (relay, server, laptop) = (Relay::start(), TestHome::new(), TestHome::new());
    let (pair, code) = server.invite(&relay.url);
    let accept = |user: &TestHome, code: &str| user.ctl(["accept", "--name", "first", code]).run();
    accept(&laptop, &code.replacen(':', ":x", 1)).exits(64).says("mistyped: it has 44 characters");
    // The second piece must not look like a flag.
    let (head, tail) = code.split_at(20 + code[20..].find(|next| next != '-').unwrap());
    laptop.ctl(["accept", head, tail]).run().exits(64).says("line break");
    let other = if &code[10..11] == "A" { "B" } else { "A" };
    accept(&laptop, &[&code[..10], other, &code[11..]].concat())
        .exits(1)
        .says("mistyped or has expired");
    accept(&server, &code).exits(1).says("was made here");
    accept(&laptop, &code).ok();
    pair.finish().ok();
    accept(&TestHome::new(), &code).exits(1).says("already been used, by `first`");

    let unused = server.ctl(["--json", "pair", "--timeout", "1", "--relay", &relay.url]).run();
    let unused = unused.exits(1).says("nobody accepted it").lines().remove(0);
    accept(&laptop, unused["code"].as_str().unwrap()).exits(1).says("the pairing code has expired");
}

#[test]
fn a_relay_that_is_remote_and_plain_or_absent_or_something_else_is_named_as_such() {
    let (mut relay, user) = (Relay::start(), TestHome::new());
    let pair = |url: &str| user.ctl(["pair", "--relay", url]).run();
    pair("http://relay.invalid:8787").exits(64).says("plain HTTP");
    pair(&format!("{}/elsewhere", relay.url)).exits(1).says("no mailbox there");
    user.ctl(["relay", "serve", "--port", &relay.port.to_string()]).run().exits(1).says("in use");
    relay.process = None;
    pair(&relay.url).exits(1).says("is unreachable: Connection refused");
}

#[test]
fn removing_the_only_device_refuses_its_cards_at_once() {
    let machines = Machines::new();
    let (asker, code) = machines.ask(["--", PUSH]);
    machines.server.ctl(["devices", "remove", "laptop"]).run().ok();
    machines.laptop.as_person(["approve", &code]);
    assert_eq!(outcome(asker), "unattended");
    assert_eq!(outcome(machines.server.ctl(["--json", "ask", "--", PUSH]).start()), "unattended");
    machines.server.ctl(["devices", "remove", "laptop"]).run().exits(1);
}

#[test]
fn a_pairing_that_release_0_1_0_stored_still_carries_cards() {
    /// The relay through which the stored homes were paired. Any other port of five digits fits.
    const STORED_RELAY: &[u8] = b"http://127.0.0.1:18787";
    let relay = Relay::start();
    let [server, laptop] = ["server", "laptop"].map(|name| {
        let stored =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores/pairing-0.1.0").join(name);
        let mut channels = fs::read(stored.join("channels")).unwrap();
        let at = channels.windows(STORED_RELAY.len()).position(|it| it == STORED_RELAY).unwrap();
        channels[at..][..STORED_RELAY.len()].copy_from_slice(relay.url.as_bytes());
        let user = TestHome::new();
        user.home.create().unwrap();
        user.write(user.home.state_dir().join("channels"), channels);
        user.write(
            user.home.state_dir().join("relay/keys"),
            fs::read(stored.join("relay/keys")).unwrap(),
        );
        user
    });
    server.ctl(["devices"]).run().ok().says("approver").says("91654 08310 08624");
    let machines = Machines { listener: Some(laptop.listen()), server, laptop, relay };
    let (asker, code) = machines.ask(["--", PUSH]);
    machines.laptop.as_person(["approve", &code]).ok();
    assert_eq!(outcome(asker), "allowed");
}
