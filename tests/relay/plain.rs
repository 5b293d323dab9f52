//! With a machine that speaks the protocol alone, and knows none of approvald's additions.

use approvald_harness::{Relay, Running, Runs, TestHome};
use approvald_relay::protocol::{
    Answer, Choice, Code, Greeting, Hello, Keys, Message, Opened, PublicKeys, Request, Role, now,
    open, seal,
};

use crate::{PUSH, Slot, news, outcome, phone::SoftPhone, shown};

struct Plain {
    keys: Keys,
    theirs: PublicKeys,
    incoming: Slot,
    outgoing: Slot,
}

impl Plain {
    /// Exchanges hellos under `code`. A requester calls `accept` once its own is posted.
    fn meet(relay: &Relay, code: &Code, role: Role, accept: impl FnOnce()) -> Self {
        let (keys, boxes) = (Keys::from_secret(&[9; 64]).unwrap(), code.rendezvous());
        let (mut incoming, mut outgoing) =
            (Slot::new(relay, &boxes.to_approver), Slot::new(relay, &boxes.to_requester));
        let hello = |peer| {
            boxes
                .write(&Greeting::Hello(Hello { peer, ..Hello::new(role, "plain", keys.public()) }))
        };
        if role == Role::Requester {
            (incoming, outgoing) = (outgoing, incoming);
            outgoing.post(&hello(None));
            accept();
        }
        let Greeting::Hello(theirs) = incoming.find(|text| boxes.read(text)) else {
            panic!("no hello")
        };
        if role == Role::Approver {
            outgoing.post(&hello(Some(theirs.spk.clone())));
        }
        Self { theirs: theirs.keys().unwrap(), keys, incoming, outgoing }
    }

    fn requester(relay: &Relay, laptop: &TestHome) -> (Self, Running) {
        let code = Code::random(relay.url.parse().unwrap());
        let accept = || drop(laptop.as_person(["accept", &code.to_string()]).ok());
        (Self::meet(relay, &code, Role::Requester, accept), laptop.listen())
    }

    fn send(&self, message: &Message) {
        self.outgoing.post(&seal(message, &self.keys, &self.theirs).unwrap());
    }

    fn receive(&mut self) -> Opened {
        self.incoming.find(|text| open(text, &self.keys, &self.theirs))
    }

    /// Sends a request with this code, as `change` leaves it, and returns its hash.
    fn ask(&self, code: &str, change: impl FnOnce(&mut Request)) -> String {
        let created = now();
        let mut request = Request {
            id: code.repeat(4),
            from: self.keys.public().signing_text(),
            created,
            expires: created + 120_000,
            host: "a name that proves nothing".into(),
            action: "run".into(),
            summary: "Run: ./deploy\x1b[2K\nforged line".into(),
            detail: vec!["with DEPLOY_TOKEN".into()],
            code: code.into(),
            ttl_seconds: Some(300),
            ..Request::default()
        };
        change(&mut request);
        let message = Message::Request(request);
        self.send(&message);
        message.hash()
    }

    fn answer(&mut self) -> Answer {
        let Message::Answer(answer) = self.receive().message else { panic!("not an answer") };
        answer
    }
}

#[test]
fn a_plain_approver_can_read_a_card_and_only_its_valid_answer_counts() {
    let (relay, server) = (Relay::start(), TestHome::new());
    let (pair, code) = server.invite(&relay.url);
    let mut plain = Plain::meet(&relay, &code.parse().unwrap(), Role::Approver, || {});
    pair.finish().ok();
    for (decision, ending) in [(Choice::Deny, "denied"), (Choice::Once, "allowed")] {
        let (asker, code) = server.queued(["--", PUSH]);
        let Opened { message: Message::Request(request), hash } = plain.receive() else {
            panic!("not a request")
        };
        assert_eq!((&*request.summary, &request.code, request.ttl_seconds), (PUSH, &code, None));
        assert!(request.detail[1].starts_with("Risk ") && !request.biometry, "{request:?}");

        let valid = Answer {
            id: request.id,
            request: hash,
            decision,
            via: "dialog".into(),
            answered_at: 0,
            approvald: None,
        };
        let allow = Answer { decision: Choice::Once, ..valid.clone() };
        for answer in [
            Answer { request: "0".repeat(64), ..allow.clone() },
            Answer { id: "some other request".into(), ..allow.clone() },
            Answer { decision: Choice::Session, ..allow },
            valid,
        ] {
            plain.send(&Message::Answer(answer));
        }
        assert_eq!(outcome(asker), ending);
    }
}

#[test]
fn a_plain_request_becomes_an_inert_card_and_gets_a_timed_allow_or_a_denial_when_it_lapses() {
    let (relay, laptop) = (Relay::start(), TestHome::with_passphrase());
    let (mut plain, _listener) = Plain::requester(&relay, &laptop);
    let hash = plain.ask("1234", |_| {});
    let card = shown(&laptop, "1234");
    assert_eq!(card["remote_host"], "plain");
    assert_eq!(card["details"][0]["segments"][0]["text"], "Run: ./deploy⟨U+001B⟩[2K⏎forged line");
    laptop.as_person(["approve", "1234", "--for", "timed"]).ok();
    let answer = plain.answer();
    assert_eq!((answer.request, answer.decision, &*answer.via), (hash, Choice::Session, "dialog"));

    plain.ask("5678", |request| request.expires = request.created + 6000);
    assert_eq!(plain.answer().decision, Choice::Deny);
}

#[test]
fn a_request_that_demands_a_fingerprint_is_refused_until_a_passkey_can_give_one() {
    let (relay, laptop) = (Relay::start(), TestHome::with_passphrase());
    let (mut plain, mut listener) = Plain::requester(&relay, &laptop);
    plain.ask("1234", |request| request.biometry = true);
    let answer = plain.answer();
    assert_eq!((answer.decision, &*answer.via), (Choice::Deny, "none"));
    assert!(answer.approvald.unwrap().note.contains("fingerprint"));
    assert!(listener.line().contains("approvalctl pair --phone"));
    laptop.ctl(["show", "1234"]).run().exits(1);

    let mut page = SoftPhone::pair(&laptop, &relay, "browser");
    plain.ask("5678", |request| request.biometry = true);
    let card = page.fetch("5678");
    laptop.as_person(["approve", "5678"]).exits(1).says("only a passkey");
    page.allow(&card);
    let answer = plain.answer();
    assert_eq!((answer.decision, &*answer.via), (Choice::Once, "biometry"));
}

#[test]
fn an_invalid_request_gets_no_card_and_a_skewed_one_names_the_clock() {
    let (relay, laptop) = (Relay::start(), TestHome::with_passphrase());
    let (plain, mut listener) = Plain::requester(&relay, &laptop);
    plain.ask("1001", |request| request.id.truncate(15));
    plain.ask("1002", |request| request.from = plain.theirs.signing_text());
    plain.ask("1003", |request| request.expires = request.created + 600_001);
    plain.ask("1004", |request| request.ttl_seconds = Some(0));
    for (code, skew) in [("1005", 3_600_000), ("1006", -3_600_000)] {
        plain.ask(code, |request| {
            (request.created, request.expires) = (request.created + skew, request.expires + skew)
        });
        let problem = listener.json()["message"].to_string();
        assert!(problem.contains(code) && problem.contains("clock"), "{problem}");
    }
    plain.ask("1007", |_| {});
    assert_eq!(news(&mut listener, "queued")["code"], "1007");
    laptop.cards(1);
}
