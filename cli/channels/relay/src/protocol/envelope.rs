//! Sign, then seal: the two layers around every message after pairing.

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};
use serde_json::json;
use x25519_dalek::{PublicKey, SharedSecret, StaticSecret};

use super::{
    Keys, Message, NAME, PublicKeys,
    encoding::{b64u, from_b64u, hash, parse},
    keys::derive,
};
use crate::Error;

/// A message whose signature holds.
#[derive(Clone, Debug)]
pub struct Opened {
    /// What it says.
    pub message: Message,
    /// The hash of its body as it was signed, which an answer repeats.
    pub hash: String,
}

#[derive(Deserialize)]
struct Signed {
    body: String,
    sig: String,
}

#[derive(Serialize, Deserialize)]
struct Sealed {
    v: u8,
    epk: String,
    iv: String,
    ct: String,
    tag: String,
}

/// The text that carries `message` from `sender` to `recipient`.
pub fn seal(message: &Message, sender: &Keys, recipient: &PublicKeys) -> Result<String, Error> {
    let body = message.body();
    let signed = json!({"sig": sender.sign(&labelled(message, &body)), "body": body});
    let ephemeral = StaticSecret::from(rand::random::<[u8; 32]>());
    encrypt(signed.to_string().into(), &recipient.sealing, &ephemeral, rand::random())
        .ok_or(Error::Unsealable)
}

/// The message in `text`, if it is well formed, sealed to `recipient` and signed by `sender`.
pub fn open(text: &str, recipient: &Keys, sender: &PublicKeys) -> Option<Opened> {
    let Signed { body, sig } = serde_json::from_slice(&decrypt(text, recipient)?).ok()?;
    let message = parse(&body)?;
    let genuine = sender.signed(&labelled(&message, &body), &from_b64u::<[u8; 64]>(&sig)?);
    genuine.then(|| Opened { message, hash: hash(&body) })
}

pub(super) fn labelled(message: &Message, body: &str) -> String {
    format!("{NAME}/{}\n{body}", message.kind())
}

pub(super) fn encrypt(
    mut text: Vec<u8>,
    recipient: &PublicKey,
    ephemeral: &StaticSecret,
    iv: [u8; 12],
) -> Option<String> {
    let epk = PublicKey::from(ephemeral);
    let (key, aad) = cipher(&ephemeral.diffie_hellman(recipient), &epk, recipient)?;
    let tag =
        key.seal_in_place_separate_tag(Nonce::assume_unique_for_key(iv), aad, &mut text).ok()?;
    let sealed = Sealed { v: 1, epk: b64u(epk), iv: b64u(iv), ct: b64u(text), tag: b64u(tag) };
    serde_json::to_string(&sealed).ok()
}

pub(super) fn decrypt(text: &str, recipient: &Keys) -> Option<Vec<u8>> {
    let sealed = serde_json::from_str::<Sealed>(text).ok().filter(|sealed| sealed.v == 1)?;
    let epk = PublicKey::from(from_b64u::<[u8; 32]>(&sealed.epk)?);
    let shared = recipient.sealing.diffie_hellman(&epk);
    let (key, aad) = cipher(&shared, &epk, &recipient.public().sealing)?;
    let nonce = Nonce::assume_unique_for_key(from_b64u(&sealed.iv)?);
    let tag = from_b64u::<[u8; 16]>(&sealed.tag)?.into();
    let mut text: Vec<u8> = from_b64u(&sealed.ct)?;
    key.open_in_place_separate_tag(nonce, aad, tag, &mut text, 0..).ok()?;
    Some(text)
}

fn cipher(
    shared: &SharedSecret,
    epk: &PublicKey,
    recipient: &PublicKey,
) -> Option<(LessSafeKey, Aad<Vec<u8>>)> {
    if !shared.was_contributory() {
        return None;
    }
    let salt = [epk.to_bytes(), recipient.to_bytes()].concat();
    let key = derive(shared.as_bytes(), &salt, &format!("{NAME}/seal"));
    let aad = [NAME.as_bytes(), b"|seal|", recipient.as_bytes()].concat();
    Some((LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &*key).ok()?), Aad::from(aad)))
}
