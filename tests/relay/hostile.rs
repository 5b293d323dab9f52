//! A relay that cheats. Each machine has a mailbox of its own, and the test carries between the two
//! whatever it likes. It opens messages only to choose among them, and to forge better than a relay could.

use std::fs;

use approvald_harness::{PASSPHRASE, Relay, Running, Runs, TestHome};
use approvald_relay::protocol::{Choice, Code, Keys, Message, open, seal};
use serde_json::Value;

use crate::{PUSH, Slot, news, outcome, shown};

/// One direction: the box that a machine posts to, and the one that the other reads.
struct Way {
    from: Slot,
    to: Slot,
}

struct Cheat {
    listener: Running,
    server: TestHome,
    laptop: TestHome,
    out: Way,
    back: Way,
    /// Everything that either machine has posted, as far as it has been read.
    seen: Vec<String>,
    _relays: [Relay; 2],
}

fn keys(user: &TestHome) -> Keys {
    Keys::from_secret(&fs::read(user.home.state_dir().join("relay/keys")).unwrap()).unwrap()
}

fn own_keys() -> Keys {
    Keys::from_secret(&[7; 64]).unwrap()
}

/// `hello` with the relay's keys in place of its sender's, one at a time and together.
fn substitutes(hello: &str) -> [String; 3] {
    let (json, own) = (serde_json::from_str::<Value>(hello).unwrap(), *own_keys().public());
    let sealing = |text: &str| text.replace(json["x"].as_str().unwrap(), &own.sealing_text());
    let signing = hello.replace(json["spk"].as_str().unwrap(), &own.signing_text());
    [sealing(hello), sealing(&signing), signing]
}

/// `sealed` with one character of each part changed, and cut short.
fn alterations(sealed: &str) -> Vec<String> {
    let flip = |member: &str| {
        let at = sealed.find(&format!("\"{member}\":\"")).unwrap() + member.len() + 8;
        [&sealed[..at], if &sealed[at..=at] == "A" { "B" } else { "A" }, &sealed[at + 1..]].concat()
    };
    ["epk", "iv", "ct", "tag"]
        .map(flip)
        .into_iter()
        .chain([sealed[..sealed.len() / 2].into()])
        .collect()
}

impl Cheat {
    /// Pairs two machines, offering each the relay's own keys first.
    fn new() -> Self {
        let (relays, server, laptop) =
            ([Relay::start(), Relay::start()], TestHome::new(), TestHome::with_passphrase());
        let (pair, code) = server.invite(&relays[0].url);
        let boxes = code.parse::<Code>().unwrap().rendezvous();
        let way = |id, from, to| Way { from: Slot::new(from, id), to: Slot::new(to, id) };
        let mut out = way(&boxes.to_approver, &relays[0], &relays[1]);
        let mut back = way(&boxes.to_requester, &relays[1], &relays[0]);
        let carry = |way: &mut Way| {
            let hello = way.from.find(|text| Some(text.to_owned()));
            substitutes(&hello).iter().chain([&hello]).for_each(|text| way.to.post(text));
        };
        carry(&mut out);
        let mut accept =
            laptop.ctl(["accept", "--passphrase-stdin", "--relay", &relays[1].url, &code]);
        accept.run_with(PASSPHRASE).ok();
        carry(&mut back);
        pair.finish().ok();
        Self {
            listener: laptop.listen(),
            server,
            laptop,
            out,
            back,
            seen: Vec::new(),
            _relays: relays,
        }
    }

    /// The server's next message of which `wanted` holds. The relay drops those before it.
    fn sent(&mut self, wanted: impl Fn(&Message) -> bool) -> String {
        let (to, from) = (keys(&self.laptop), *keys(&self.server).public());
        self.out.from.find(|text| {
            self.seen.push(text.into());
            open(text, &to, &from).filter(|opened| wanted(&opened.message)).map(|_| text.into())
        })
    }

    fn request(&mut self, code: &str) -> String {
        self.sent(|message| matches!(message, Message::Request(request) if request.code == code))
    }

    /// The laptop's next message of which `wanted` holds.
    fn replied(&mut self, wanted: impl Fn(&Message) -> bool) -> (String, Message) {
        let (to, from) = (keys(&self.server), *keys(&self.laptop).public());
        self.back.from.find(|text| {
            self.seen.push(text.into());
            let opened = open(text, &to, &from).filter(|opened| wanted(&opened.message));
            opened.map(|opened| (text.into(), opened.message))
        })
    }

    /// Delivers the request with this code, and keeps back the person's answer to it.
    fn answer(&mut self, code: &str, command: &[&str]) -> (String, String, Message) {
        let request = self.request(code);
        self.out.to.post(&request);
        shown(&self.laptop, code);
        self.laptop.as_person(command.iter().copied().chain([code])).ok();
        let (text, answer) = self.replied(|message| matches!(message, Message::Answer(_)));
        (request, text, answer)
    }

    /// Shows that nothing posted so far has allowed the card: a later denial still decides it.
    fn ends_denied(&mut self, (asker, code): (Running, String)) {
        let (_, denial, _) = self.answer(&code, &["deny"]);
        self.back.to.post(&denial);
        assert_eq!(outcome(asker), "denied");
    }
}

#[test]
fn keys_that_the_relay_puts_into_a_pairing_are_passed_over() {
    let Cheat { server, laptop, .. } = &Cheat::new();
    for (user, other) in [(server, laptop), (laptop, server)] {
        let (device, real) =
            (user.ctl(["--json", "devices"]).run().json()[0].take(), *keys(other).public());
        assert_eq!(device["signing_key"], real.signing_text());
        assert_eq!(device["sealing_key"], real.sealing_text());
    }
}

#[test]
fn an_altered_forged_or_reflected_answer_allows_nothing() {
    let mut cheat = Cheat::new();
    let (asker, code) = cheat.server.queued(["--", PUSH]);
    let (request, denial, Message::Answer(mut answer)) = cheat.answer(&code, &["deny"]) else {
        unreachable!()
    };
    answer.decision = Choice::Once;
    let (allow, server) = (Message::Answer(answer), keys(&cheat.server));
    let forged = [own_keys(), keys(&cheat.server)]
        .map(|signer| seal(&allow, &signer, server.public()).unwrap());
    for text in alterations(&denial).iter().chain(&forged).chain([&request, &denial]) {
        cheat.back.to.post(text);
    }
    assert_eq!(outcome(asker), "denied");
}

#[test]
fn an_allow_counts_for_its_own_card_alone_and_once() {
    let mut cheat = Cheat::new();
    let (first, code) = cheat.server.queued(["--", PUSH]);
    let twin = cheat.server.queued(["--", PUSH]);
    let (_, allow, _) = cheat.answer(&code, &["approve"]);
    (0..2).for_each(|_| cheat.back.to.post(&allow));
    assert_eq!(outcome(first), "allowed");
    cheat.ends_denied(twin);

    let again = cheat.server.queued(["--", PUSH]);
    cheat.server.kill_daemon();
    cheat.back.to.post(&allow);
    cheat.ends_denied(again);
}

#[test]
fn an_allow_that_is_held_back_until_its_card_has_gone_allows_nothing() {
    let mut cheat = Cheat::new();
    let (asker, code) = cheat.server.queued(["--", PUSH]);
    let (_, allow, _) = cheat.answer(&code, &["approve"]);
    drop(asker);
    cheat.server.cards(0);
    let next = cheat.server.queued(["--", PUSH]);
    cheat.back.to.post(&allow);
    cheat.ends_denied(next);
    assert_eq!(outcome(cheat.server.queued(["--timeout", "2", "--", PUSH]).0), "lapsed");
}

#[test]
fn an_altered_forged_or_replayed_request_raises_no_card() {
    let mut cheat = Cheat::new();
    let (_asker, code) = cheat.server.queued(["--", PUSH]);
    let (request, ..) = cheat.answer(&code, &["approve"]);
    news(&mut cheat.listener, "settled");
    let laptop = keys(&cheat.laptop);
    let opened = open(&request, &laptop, keys(&cheat.server).public()).unwrap();
    let Message::Request(mut forged) = opened.message else { unreachable!() };
    forged.id = "another id, sixteen or longer".into();
    let forged = seal(&Message::Request(forged), &own_keys(), laptop.public()).unwrap();
    alterations(&request)
        .iter()
        .chain([&forged, &request])
        .for_each(|text| cheat.out.to.post(text));

    let (_next, code) = cheat.server.queued(["--", PUSH]);
    let next = cheat.request(&code);
    cheat.out.to.post(&next);
    assert_eq!(news(&mut cheat.listener, "queued")["code"], code);
    cheat.laptop.cards(1);
}

#[test]
fn a_dropped_request_and_a_dropped_answer_are_both_sent_again() {
    let mut cheat = Cheat::new();
    let (asker, code) = cheat.server.queued(["--", PUSH]);
    let is_list =
        |message: &Message| matches!(message, Message::Waiting(list) if !list.ids.is_empty());
    let _dropped = cheat.request(&code);
    let list = cheat.sent(is_list);
    cheat.out.to.post(&list);
    let (holding, _) = cheat.replied(|message| matches!(message, Message::Holding(_)));
    cheat.back.to.post(&holding);
    let _dropped = cheat.answer(&code, &["approve"]);
    for _ in 0..2 {
        let list = cheat.sent(is_list);
        cheat.out.to.post(&list);
    }
    let (allow, _) = cheat.replied(|message| matches!(message, Message::Answer(_)));
    cheat.back.to.post(&allow);
    assert_eq!(outcome(asker), "allowed");
}

#[test]
fn the_relay_sees_no_command_and_no_note() {
    let mut cheat = Cheat::new();
    let (asker, code) = cheat.server.queued(["--", "git push origin MARKMARKMARKMARKMARKMARK"]);
    let (_, denial, _) = cheat.answer(&code, &["deny", "--note", "MARKMARKMARKMARKMARKMARK"]);
    cheat.back.to.post(&denial);
    asker.finish().says("MARKMARK");
    // As it stands, and in base64 at any alignment: twelve bytes of a longer run hold them all.
    for trace in ["MARKMARK", "TUFSS01BUktNQVJL"] {
        assert!(cheat.seen.len() >= 2 && cheat.seen.iter().all(|text| !text.contains(trace)));
    }
}
