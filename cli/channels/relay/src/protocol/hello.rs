//! The messages of a pairing: not encrypted, but vouched for by the code.

use std::collections::BTreeMap;

use ring::hmac;
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};

use super::{
    NAME, PublicKeys, Rendezvous,
    encoding::{b64u, canonical, canonical_object, from_b64u, parse, unchecked},
};

/// What a machine does in a pairing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// It needs answers.
    Requester,
    /// It gives them.
    Approver,
}

/// A message that only a holder of the code could have written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "t")]
pub enum Greeting {
    /// A machine introduces itself.
    #[serde(rename = "hello")]
    Hello(Hello),
    /// The requester no longer waits for the code.
    #[serde(rename = "approvald/closed")]
    Closed,
}

/// A machine's name and public keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    /// What the sender will do.
    pub role: Role,
    /// What it calls itself.
    #[serde(default, deserialize_with = "unchecked")]
    pub name: String,
    /// Its X25519 key.
    pub x: String,
    /// Its Ed25519 key.
    pub spk: String,
    /// From an approver: the requester's `spk`.
    #[serde(default, deserialize_with = "unchecked", skip_serializing_if = "Option::is_none")]
    pub peer: Option<String>,
    /// Present if the sender knows approvald's additions.
    #[serde(default, deserialize_with = "unchecked", skip_serializing_if = "Option::is_none")]
    pub approvald: Option<HelloExtra>,
}

/// What approvald adds to a hello.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HelloExtra {
    /// The sender's clock.
    pub at: i64,
    /// From a requester that invites a phone: the URL of the page that may accept.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub page: String,
    /// From a phone: its passkey's SubjectPublicKeyInfo, in base64.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub passkey: String,
}

impl Hello {
    /// A hello without additions.
    pub fn new(role: Role, name: &str, keys: &PublicKeys) -> Self {
        let (x, spk) = (keys.sealing_text(), keys.signing_text());
        Self { role, name: name.into(), x, spk, peer: None, approvald: None }
    }

    /// The sender's keys, if they are well formed.
    pub fn keys(&self) -> Option<PublicKeys> {
        PublicKeys::parse(&self.x, &self.spk)
    }
}

impl Rendezvous {
    /// The message text of `greeting`.
    pub fn write(&self, greeting: &Greeting) -> String {
        let mut object = json!(greeting);
        object["v"] = NAME.into();
        object["mac"] = b64u(hmac::sign(&self.mac_key, canonical(&object).as_bytes())).into();
        canonical(&object)
    }

    /// The greeting in `text`, if its MAC holds over every member, known or not.
    pub fn read(&self, text: &str) -> Option<Greeting> {
        let mut members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
        let mac: Vec<u8> = from_b64u(&parse::<String>(members.remove("mac")?.get())?)?;
        // serde refuses a string that ends in half a surrogate pair. Such a member was signed as written.
        let covered = canonical_object(members.iter().map(|(name, raw)| {
            let value = serde_json::from_str(raw.get());
            (name.as_str(), value.map_or_else(|_| raw.get().into(), |value| canonical(&value)))
        }));
        hmac::verify(&self.mac_key, covered.as_bytes(), &mac).ok()?;
        let version: String = parse(members.get("v")?.get())?;
        if version == NAME { parse(&covered) } else { None }
    }
}
