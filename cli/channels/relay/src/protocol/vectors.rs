//! The protocol's test vectors, and what must not open.

use ring::hmac;
use serde_json::{Value, json};
use x25519_dalek::{PublicKey, StaticSecret};

use super::{encoding::*, envelope::*, *};

const TO_APPROVER: &str = "Tr662I3yShKajUcpmdHn3mCz2HCvNGGZrUQVEBVufbo";
const TO_REQUESTER: &str = "XeqwEKWAmhDwBBkg8U3pEE7ai4VaEPtGf1u4tWx90LE";
const MAC_KEY: &str = "40693e13d5492be475b1ac7b837a5912de1c868a26f061aa22deef0d9a2c62f5";
const SAFETY_NUMBER: &str =
    "80907 32858 49112 14891 54105 73430 09344 36990 67718 42421 14335 26613";
const REQUESTER_HELLO: &str = r#"{"name":"server","role":"requester","spk":"hush_spk_7UkoxijRwsbq6QM4kFmVYSlZJzpcY_k2NsFGFKyHN9E","t":"hello","v":"hush/relay/v1","x":"hush_pk_zo060cy2M-x7cMF4FKXHbs0CloUFDTRHRboFhw5YfVk"}"#;
const REQUESTER_MAC: &str = "fz9Dg0zWb8VUJX3gilZfb405w0RTICRAlLCcWDpYxrU";
const APPROVER_HELLO: &str = r#"{"name":"laptop","peer":"hush_spk_7UkoxijRwsbq6QM4kFmVYSlZJzpcY_k2NsFGFKyHN9E","role":"approver","spk":"hush_spk_bnoc3Smwt4_ROvTFWY_v9O8qlxZuPKby5Pv8zYBQW_E","t":"hello","v":"hush/relay/v1","x":"hush_pk_rAGyIJ6GNU-4UyN7XeD0-rE8f8v0M6YcAZNpYX_s8Qs"}"#;
const APPROVER_MAC: &str = "MqgYLmanOqbjaE-QBGLolNlI1QdkTsy3w1i96r279eM";
const REQUEST: &str = r#"{"action":"run","biometry":false,"code":"1234","created":1800000000000,"detail":["one"],"expires":1800000120000,"from":"hush_spk_7UkoxijRwsbq6QM4kFmVYSlZJzpcY_k2NsFGFKyHN9E","host":"server","id":"BgYGBgYGBgYGBgYGBgYGBg","summary":"Run:  ./a \"é\"\t\u001b","t":"request","ttlSeconds":900}"#;
const REQUEST_HASH: &str = "4cd2f15fcba4c9a45f545fb8b4f42174b57e88e26b41a22abcab6d039a403fc4";
const REQUEST_SIG: &str =
    "wDyBllb8Bh8Pq6A_kW5NwlUy3WQCoqm2vgL7YMwZldImHlVK5wI0_IbhcZDkLnZrj4iAs5xI7kG24lr04f98Cg";
const ANSWER: &str = r#"{"answeredAt":1800000005000,"decision":"once","id":"BgYGBgYGBgYGBgYGBgYGBg","request":"4cd2f15fcba4c9a45f545fb8b4f42174b57e88e26b41a22abcab6d039a403fc4","t":"answer","via":"dialog"}"#;
const ANSWER_SIG: &str =
    "fqOUQC0ckLc6ofITPJpHtot6K8JPaVxWo7Us3UvlTocXaMwxrdyEGjDkDNVws-my7wsEqOdrBqHEDIZy3CdHDQ";
const SEAL_KEY: &str = "8d23764dd4cecc468862f2f772511326c638f36634a480484c27ef67f69abea1";
const SEALED: &str = r#"{"v":1,"epk":"E75P6uryBMf9M1j8nAByGIHRdCeBKCJ-xnTzf3_pe20","iv":"CAgICAgICAgICAgI","ct":"AdiwEQ","tag":"meHwOKOAy63UUiuNU6M3MA"}"#;

fn keys(sealing: u8, signing: u8) -> Keys {
    Keys::from_secret(&[[sealing; 32], [signing; 32]].concat()).unwrap()
}

fn machines() -> (Keys, Keys) {
    (keys(2, 3), keys(4, 5))
}

fn rendezvous() -> Rendezvous {
    format!("hushpair1:{}@http://localhost", b64u([1; 32])).parse::<Code>().unwrap().rendezvous()
}

/// Seals any body under any label, as another implementation might.
fn seal_raw(kind: &str, body: &str) -> Option<Opened> {
    let (requester, approver) = machines();
    let sig = requester.sign(&format!("{NAME}/{kind}\n{body}"));
    let signed = json!({"body": body, "sig": sig, "more": 1}).to_string();
    let text =
        encrypt(signed.into(), &approver.public().sealing, &[7; 32].into(), [8; 12]).unwrap();
    open(&text, &approver, requester.public())
}

#[test]
fn the_code_gives_the_published_boxes_and_key() {
    let rendezvous = rendezvous();
    assert_eq!((&*rendezvous.to_approver, &*rendezvous.to_requester), (TO_APPROVER, TO_REQUESTER));
    assert_eq!(hex::encode(keys::derive(&[1; 32], NAME.as_bytes(), "pair/hello-mac")), MAC_KEY);
}

#[test]
fn both_sides_get_the_published_safety_number() {
    let (requester, approver) = machines();
    assert_eq!(requester.public().safety_number(approver.public()), SAFETY_NUMBER);
    assert_eq!(approver.public().safety_number(requester.public()), SAFETY_NUMBER);
}

#[test]
fn hellos_have_the_published_keys_and_macs() {
    let (requester, approver) = machines();
    let first = Hello::new(Role::Requester, "server", requester.public());
    let second = Hello {
        peer: Some(first.spk.clone()),
        ..Hello::new(Role::Approver, "laptop", approver.public())
    };
    for (hello, input, mac) in
        [(first, REQUESTER_HELLO, REQUESTER_MAC), (second, APPROVER_HELLO, APPROVER_MAC)]
    {
        let greeting = Greeting::Hello(hello);
        let text = rendezvous().write(&greeting);
        assert_eq!(text, format!(r#"{{"mac":"{mac}",{}"#, &input[1..]));
        assert_eq!(rendezvous().read(&text), Some(greeting));
    }
}

#[test]
fn requests_and_answers_have_the_published_bodies_and_signatures() {
    let (requester, approver) = machines();
    for (body, sender, sig) in [(REQUEST, requester, REQUEST_SIG), (ANSWER, approver, ANSWER_SIG)] {
        let message: Message = parse(body).unwrap();
        assert_eq!(message.body(), body);
        assert_eq!(sender.sign(&labelled(&message, body)), sig);
    }
    assert_eq!(seal_raw("request", REQUEST).unwrap().hash, REQUEST_HASH);
}

#[test]
fn sealing_gives_the_published_key_and_message() {
    let (approver, ephemeral) = (machines().1, StaticSecret::from([7; 32]));
    let to = approver.public().sealing;
    let salt = [PublicKey::from(&ephemeral).to_bytes(), to.to_bytes()].concat();
    let key = keys::derive(ephemeral.diffie_hellman(&to).as_bytes(), &salt, "hush/relay/v1/seal");
    assert_eq!(hex::encode(key), SEAL_KEY);
    assert_eq!(encrypt(b"test".into(), &to, &ephemeral, [8; 12]).unwrap(), SEALED);
    assert_eq!(decrypt(SEALED, &approver).unwrap(), b"test");
}

#[test]
fn a_hellos_mac_covers_unknown_members_and_a_name_cut_in_a_surrogate_pair() {
    let covered =
        REQUESTER_HELLO.replace(r#""name":"server""#, r#""more":{"a":1,"b":2},"name":"s\ud83d""#);
    let mac = b64u(hmac::sign(&rendezvous().mac_key, covered.as_bytes()));
    let text = format!(r#"{{ "mac": "{mac}", {}"#, &covered[1..])
        .replace(r#""a":1,"b":2"#, r#""b": 2, "a": 1"#);
    assert!(
        matches!(rendezvous().read(&text), Some(Greeting::Hello(hello)) if hello.name == "s\u{fffd}")
    );
    assert_eq!(rendezvous().read(&text.replace(r#""b": 2"#, r#""b": 3"#)), None);
}

#[test]
fn a_message_opens_only_for_its_recipient_and_from_its_sender() {
    let ((requester, approver), stranger) = (machines(), keys(9, 10));
    let text = seal(&parse(REQUEST).unwrap(), &requester, approver.public()).unwrap();
    assert!(open(&text, &approver, requester.public()).is_some());
    assert!(open(&text, &stranger, requester.public()).is_none());
    assert!(open(&text, &approver, stranger.public()).is_none());
}

#[test]
fn no_part_of_an_envelope_can_be_changed_or_shortened() {
    for member in ["epk", "iv", "ct", "tag"] {
        let mut sealed: Value = serde_json::from_str(SEALED).unwrap();
        let bytes: Vec<u8> = from_b64u(sealed[member].as_str().unwrap()).unwrap();
        let flipped = [&[bytes[0] ^ 8], &bytes[1..]].concat();
        for changed in [&flipped, &bytes[..bytes.len() - 1]] {
            sealed[member] = b64u(changed).into();
            assert_eq!(decrypt(&sealed.to_string(), &machines().1), None, "{member}");
        }
    }
}

#[test]
fn nothing_is_sealed_to_a_key_that_anyone_could_open() {
    assert_eq!(encrypt(b"test".into(), &[0; 32].into(), &[7; 32].into(), [8; 12]), None);
}

#[test]
fn a_signature_for_one_kind_does_not_hold_for_another() {
    assert!(seal_raw("answer", ANSWER).is_some());
    assert!(seal_raw("request", ANSWER).is_none());
}

#[test]
fn a_request_needs_its_checked_members_and_may_have_any_others() {
    assert!(seal_raw("request", &REQUEST.replace(r#","ttlSeconds":900"#, "")).is_none());
    assert!(seal_raw("request", &REQUEST.replace(r#""biometry":false,"#, "")).is_none());
    let odd = REQUEST.replace(r#""host":"server""#, r#""host":7, "approvald":[], "more":"\ud83d""#);
    assert_eq!(seal_raw("request", &odd).unwrap().hash, hash(&odd));
}
