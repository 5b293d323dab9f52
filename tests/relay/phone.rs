//! What an allow from a phone must carry, with a phone in software that can sign anything.

use std::net::{TcpListener, TcpStream};

use approvald_harness::{Relay, Runs, TestHome, eventually};
use approvald_phone::passkey::{Allow, Assertion};
use approvald_relay::protocol::{
    Answer, AnswerExtra, Choice, Code, Greeting, Hello, HelloExtra, Holding, Keys, Message, Opened,
    PhoneReport, PublicKeys, Role, now, open, seal,
};
use approvald_sdk::{
    Answerer, Outcome, Reach, Request,
    proto::{CardAnswer, OwnPrompt, change},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use ring::{
    digest::{SHA256, digest},
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_ASN1_SIGNING as ES256, EcdsaKeyPair, KeyPair},
};
use serde_json::json;

use crate::{PUSH, Slot, block_on, outcome};

/// What stands before a P-256 point in a SubjectPublicKeyInfo.
const P256_HEADER: &str = "MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgA";
const PRESENT: u8 = 1;
const VERIFIED: u8 = 4;
const IRRECOVERABLE: &str = "mkfs.ext4 /dev/sdz1";
const VERIFY: &str = "[approval]\nverify = ['credentials', 'irrecoverable']\n";

pub struct SoftPhone {
    keys: Keys,
    theirs: PublicKeys,
    passkey: EcdsaKeyPair,
    page: String,
    incoming: Slot,
    outgoing: Slot,
}

/// A request that the phone holds.
#[derive(Clone)]
pub struct Held {
    id: String,
    hash: String,
}

/// What a passkey signs.
struct Signed<'a> {
    kind: &'a str,
    card: Held,
    reach: &'a str,
    origin: String,
    is_framed: bool,
    host: &'a str,
    flags: u8,
}

fn new_passkey() -> EcdsaKeyPair {
    let key = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new()).unwrap();
    EcdsaKeyPair::from_pkcs8(&ES256, key.as_ref(), &SystemRandom::new()).unwrap()
}

impl Signed<'_> {
    fn by(&self, passkey: &EcdsaKeyPair) -> Assertion {
        let allow = Allow { id: &self.card.id, request: &self.card.hash, reach: self.reach };
        let client = json!({
            "type": self.kind, "challenge": allow.challenge(), "origin": self.origin,
            "crossOrigin": self.is_framed,
        });
        let hash = |text: &str| digest(&SHA256, text.as_bytes()).as_ref().to_vec();
        let data = [hash(self.host), vec![self.flags, 0, 0, 0, 0]].concat();
        let message = [data.clone(), hash(&client.to_string())].concat();
        Assertion {
            authenticator_data: BASE64.encode(data),
            client_data: BASE64.encode(client.to_string()),
            signature: BASE64.encode(passkey.sign(&SystemRandom::new(), &message).unwrap()),
        }
    }
}

impl SoftPhone {
    pub fn pair(user: &TestHome, relay: &Relay, name: &str) -> Self {
        let (pair, link) = user.invite_phone(&["--relay", &relay.url]);
        let (page, code) = link.split_once("/#").unwrap();
        let boxes = code.parse::<Code>().unwrap().rendezvous();
        let mut incoming = Slot::new(relay, &boxes.to_approver);
        let outgoing = Slot::new(relay, &boxes.to_requester);
        let Greeting::Hello(theirs) = incoming.find(|text| boxes.read(text)) else { panic!() };

        let (keys, passkey) =
            (Keys::from_secret(&rand::random::<[u8; 64]>()).unwrap(), new_passkey());
        let public_key =
            [&BASE64.decode(P256_HEADER).unwrap(), passkey.public_key().as_ref()].concat();
        let extra = HelloExtra { passkey: BASE64.encode(public_key), ..HelloExtra::default() };
        outgoing.post(&boxes.write(&Greeting::Hello(Hello {
            peer: Some(theirs.spk.clone()),
            approvald: Some(extra),
            ..Hello::new(Role::Approver, name, keys.public())
        })));
        pair.finish().ok();
        Self {
            keys,
            theirs: theirs.keys().unwrap(),
            passkey,
            page: page.into(),
            incoming,
            outgoing,
        }
    }

    fn send(&self, message: &Message) {
        self.outgoing.post(&seal(message, &self.keys, &self.theirs).unwrap());
    }

    fn receive<T>(&mut self, pick: impl Fn(Opened) -> Option<T>) -> T {
        self.incoming.find(|text| open(text, &self.keys, &self.theirs).and_then(&pick))
    }

    /// Wakes, and waits for the request with this code.
    pub fn fetch(&mut self, code: &str) -> Held {
        let phone = Some(PhoneReport { woke: true, push: None });
        self.send(&Message::Holding(Holding { at: now(), requests: Default::default(), phone }));
        self.receive(|Opened { message, hash }| match message {
            Message::Request(request) if request.code == code => {
                Some(Held { id: request.id, hash })
            }
            _ => None,
        })
    }

    /// What an honest passkey signs to allow `card` once.
    fn honest(&self, card: &Held) -> Signed<'static> {
        Signed {
            kind: "webauthn.get",
            card: card.clone(),
            reach: "once",
            origin: self.page.clone(),
            is_framed: false,
            host: "localhost",
            flags: PRESENT | VERIFIED,
        }
    }

    /// Sends an answer, and returns the time on it.
    fn answer(
        &self,
        card: &Held,
        decision: Choice,
        reach: &str,
        passkey: Option<Assertion>,
    ) -> i64 {
        let answered_at = rand::random_range(1..i64::from(i32::MAX));
        self.send(&Message::Answer(Answer {
            id: card.id.clone(),
            request: card.hash.clone(),
            decision,
            via: "biometry".into(),
            answered_at,
            approvald: Some(AnswerExtra { reach: reach.into(), note: String::new(), passkey }),
        }));
        answered_at
    }

    pub fn allow(&self, card: &Held) {
        self.answer(card, Choice::Once, "once", Some(self.honest(card).by(&self.passkey)));
    }

    /// Sends an allow that must not count, and returns the reason that the phone is given.
    fn rejection(&mut self, card: &Held, reach: &str, passkey: Option<Assertion>) -> String {
        let decision = if reach == "timed" { Choice::Session } else { Choice::Once };
        let at = self.answer(card, decision, reach, passkey);
        self.receive(|opened| {
            let Message::Waiting(waiting) = opened.message else { return None };
            let rejected = waiting.phone?.rejected.remove(&card.id)?;
            (rejected.answered_at == at).then_some(rejected.why)
        })
    }
}

fn paired() -> (Relay, TestHome, SoftPhone) {
    let (relay, user) = (Relay::start(), TestHome::with_passphrase());
    let phone = SoftPhone::pair(&user, &relay, "phone");
    (relay, user, phone)
}

#[test]
fn only_a_verified_signature_for_this_card_reach_and_origin_allows() {
    let (_relay, user, mut phone) = paired();
    let (asker, code) = user.queued(["--session", "s", "--", "git fetch"]);
    let card = phone.fetch(&code);
    let (_other_asker, other_code) = user.queued(["--", PUSH]);
    let other = phone.fetch(&other_code);

    let page = phone.page.clone();
    let honest = || phone.honest(&card);
    let wrong = [
        (Signed { flags: PRESENT, ..honest() }, "did not verify you"),
        (Signed { flags: VERIFIED, ..honest() }, "did not verify you"),
        (Signed { card: other.clone(), ..honest() }, "another card"),
        (Signed { card: Held { id: other.id, ..card.clone() }, ..honest() }, "another card"),
        (Signed { card: Held { hash: other.hash, ..card.clone() }, ..honest() }, "another card"),
        (Signed { reach: "session", ..honest() }, "another card or offer"),
        (Signed { kind: "webauthn.create", ..honest() }, "another card"),
        (Signed { origin: "http://localhost".into(), ..honest() }, "another site"),
        (Signed { origin: page.replace("http:", "https:"), ..honest() }, "another site"),
        (Signed { origin: format!("{page}.example"), ..honest() }, "another site"),
        (Signed { host: "example", ..honest() }, "another site"),
        (Signed { is_framed: true, ..honest() }, "another site"),
    ];
    let good = honest().by(&phone.passkey);
    let unverified = Signed { flags: PRESENT, ..honest() }.by(&phone.passkey);
    let mut tries = Vec::from(wrong.map(|(it, why)| ("once", Some(it.by(&phone.passkey)), why)));
    tries.extend([
        ("once", None, "no passkey"),
        ("once", Some(Assertion::default()), "malformed"),
        ("once", Some(honest().by(&new_passkey())), "not that of the paired passkey"),
        // The flag is set after the signing.
        (
            "once",
            Some(Assertion { signature: unverified.signature, ..good.clone() }),
            "not that of",
        ),
        ("timed", Some(good.clone()), "another card or offer"),
        ("session", Some(good), "another card or offer"),
    ]);
    for (reach, passkey, why) in tries {
        let given = phone.rejection(&card, reach, passkey);
        assert!(given.contains(why), "{why}: {given}");
    }
    user.cards(2);

    phone.allow(&card);
    assert_eq!(outcome(asker), "allowed");
    user.cards(1);
    assert_eq!(user.log().pop().unwrap()["answered_by"], "phone");
}

#[test]
fn a_replayed_allow_does_not_pass_the_same_command_again_even_after_a_restart() {
    let (_relay, user, mut phone) = paired();
    let (asker, code) = user.queued(["--", PUSH]);
    let first = phone.fetch(&code);
    let signed = phone.honest(&first).by(&phone.passkey);
    phone.answer(&first, Choice::Once, "once", Some(signed.clone()));
    assert_eq!(outcome(asker), "allowed");

    user.ctl(["stop"]).run().ok();
    let (asker, code) = user.queued(["--", PUSH]);
    let second = phone.fetch(&code);
    phone.answer(&first, Choice::Once, "once", Some(signed.clone()));
    assert!(phone.rejection(&second, "once", Some(signed)).contains("another card"));
    phone.answer(&second, Choice::Deny, "", None);
    assert_eq!(outcome(asker), "denied");
}

#[test]
fn a_removed_phone_allows_nothing_and_cannot_lend_its_signature_to_another() {
    let (relay, user, mut phone) = paired();
    let mut tablet = SoftPhone::pair(&user, &relay, "tablet");
    let (asker, code) = user.queued(["--", PUSH]);
    let (on_phone, on_tablet) = (phone.fetch(&code), tablet.fetch(&code));
    user.ctl(["devices"]).run().ok().says(&phone.page).says("tablet");
    user.ctl(["devices", "remove", "phone"]).run().ok();

    phone.allow(&on_phone);
    let lent = tablet.honest(&on_tablet).by(&phone.passkey);
    assert!(tablet.rejection(&on_tablet, "once", Some(lent)).contains("not that of"));
    tablet.answer(&on_tablet, Choice::Deny, "", None);
    assert_eq!(outcome(asker), "denied");
}

#[test]
fn with_verify_the_passphrase_can_only_deny_such_a_card_and_says_why() {
    let (_relay, user, mut phone) = paired();
    user.config(VERIFY);
    for ask in [&["--", IRRECOVERABLE][..], &["--kind", "reveal", "--", "deploy"]] {
        let (asker, code) = user.queued(ask.iter().copied());
        user.ctl(["show", &code]).run().ok().says("Only a passkey on a paired phone");
        user.as_person(["approve", &code]).exits(1).says("only a passkey can allow");
        let card = phone.fetch(&code);
        phone.allow(&card);
        assert_eq!(outcome(asker), "allowed");

        let (asker, code) = user.queued(ask.iter().copied());
        user.as_person(["deny", &code]).ok();
        assert_eq!(outcome(asker), "denied");
    }
    let (asker, code) = user.queued(["--", PUSH]);
    user.as_person(["approve", &code]).ok();
    assert_eq!(outcome(asker), "allowed");
}

#[tokio::test]
async fn with_verify_a_claim_of_verification_from_another_channel_counts_for_nothing() {
    let (_relay, user, _phone) = tokio::task::spawn_blocking(paired).await.unwrap();
    user.config(VERIFY);
    let (_asker, code) = user.queued(["--", IRRECOVERABLE]);
    let person = user.person().await;
    let claim = CardAnswer {
        reach: Reach::Once.into(),
        device: "phone".into(),
        verified: true,
        ..CardAnswer::to(&person.card(&code).await.unwrap())
    };
    assert!(person.answer(claim).await.unwrap_err().to_string().contains("only a passkey"));
}

#[test]
fn with_verify_and_no_phone_such_a_call_is_refused_with_the_fix_and_never_left_to_the_host() {
    let (relay, user) = (Relay::start(), TestHome::new());
    let _laptop = user.pair_laptop(&relay.url, &relay.url);
    let request = Request {
        own_prompt: OwnPrompt::Offered.into(),
        ..Request::shell(IRRECOVERABLE, &user.project)
    };
    let outcome =
        || block_on(async { user.asker().await.ask(request.clone()).await.unwrap().outcome() });
    assert_eq!(outcome(), Outcome::Delegated);
    user.config(VERIFY);
    assert_eq!(outcome(), Outcome::Unattended);
    user.ctl(["ask", "--", IRRECOVERABLE]).run().exits(1).says("approvalctl pair --phone");
    user.ctl(["status"]).run().says("approvalctl pair --phone");
}

#[test]
fn a_card_that_needs_a_passkey_ends_when_its_last_phone_is_removed() {
    let (relay, user) = (Relay::start(), TestHome::with_passphrase());
    let _phone = SoftPhone::pair(&user, &relay, "phone");
    user.config(VERIFY);
    let (asker, _) = user.queued(["--", IRRECOVERABLE]);
    user.ctl(["devices", "remove", "phone"]).run().ok();
    assert_eq!(outcome(asker), "unattended");
}

#[test]
fn pairing_without_https_names_it_and_how_to_get_it() {
    let (user, port) = (TestHome::new(), Relay::free_port().to_string());
    let pair = |args: &[&str]| {
        user.ctl(["pair", "--phone", "--timeout", "1", "--port", &port]).args(args).run()
    };
    let shown = pair(&[]).exits(1).says(&format!("http://localhost:{port}/#hushpair1:")).says("█");
    shown.says("What is missing is HTTPS").says(&format!("tailscale serve --bg {port}"));
    pair(&["--url", "http://box.example"]).exits(64).says("needs HTTPS");
    pair(&["--url", "http://127.0.0.1:1"]).exits(64).says("needs a host name");

    let _taken = TcpListener::bind(format!("127.0.0.1:{port}")).unwrap();
    pair(&[]).exits(1).says("another --port");
}

#[test]
fn a_plain_relay_does_not_serve_the_page_and_pairing_warns_of_that() {
    let (relay, user) = (Relay::start(), TestHome::new());
    let url = format!("http://localhost:{}", relay.port);
    let pair = ["pair", "--phone", "--timeout", "1", "--port", "0", "--url", &url];
    user.ctl(pair).run().exits(1).says("cannot open").says("404");
}

#[test]
fn a_phones_code_is_refused_to_a_machine_that_has_no_passkey() {
    let (user, laptop) = (TestHome::new(), TestHome::new());
    let (pair, link) = user.invite_phone(&[]);
    laptop.ctl(["accept", link.split_once('#').unwrap().1]).run().ok();
    pair.finish().exits(1).says("made no passkey");
    assert_eq!(user.ctl(["--json", "devices"]).run().json(), json!([]));
}

#[test]
fn when_the_pages_port_is_taken_a_card_is_refused_with_that_cause() {
    let (relay, user, port) = (Relay::start(), TestHome::new(), Relay::free_port());
    let _phone = SoftPhone::pair(&user, &relay, "phone");
    let mut device = block_on(async {
        Answerer::connect(&user.home).await.unwrap().devices().await.unwrap().remove(0)
    });
    user.ctl(["devices", "remove", "phone"]).run().ok();
    let taken = TcpListener::bind(("127.0.0.1", port)).unwrap();
    device.relay = format!("http://127.0.0.1:{port}");
    device.phone.as_mut().unwrap().port = port.into();
    block_on(async {
        let daemon = Answerer::connect(&user.home).await.unwrap();
        daemon.propose(change::Kind::Pair(device)).decision(|_| {}).await.unwrap();
    });
    user.ctl(["ask", "--", PUSH]).run().exits(1).says(&format!("cannot be served on port {port}"));

    drop(taken);
    eventually("the link to take the port", || TcpStream::connect(("127.0.0.1", port)).ok());
}
