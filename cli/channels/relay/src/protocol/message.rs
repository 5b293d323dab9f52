//! What paired machines say to each other.

use std::collections::{BTreeMap, BTreeSet};

use approvald_phone::passkey::Assertion;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::encoding::{canonical, hash, unchecked};

/// The body of a sealed message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "t")]
pub enum Message {
    /// From the requester: a card waits.
    #[serde(rename = "request")]
    Request(Request),
    /// From the approver: the person's answer.
    #[serde(rename = "answer")]
    Answer(Answer),
    /// From the requester, to another approvald only.
    #[serde(rename = "approvald/waiting")]
    Waiting(Waiting),
    /// From the approver, to another approvald only.
    #[serde(rename = "approvald/holding")]
    Holding(Holding),
    /// From a phone: end this pairing.
    #[serde(rename = "approvald/unpair")]
    Unpair,
}

impl Message {
    /// The hash by which an answer names this message, if it is sent from here.
    pub fn hash(&self) -> String {
        hash(&self.body())
    }

    pub(super) fn body(&self) -> String {
        canonical(&json!(self))
    }

    /// The label under which it is signed, so that no kind can pass for another.
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Request(_) => "request",
            Self::Answer(_) => "answer",
            Self::Waiting(_) => "approvald/waiting",
            Self::Holding(_) => "approvald/holding",
            Self::Unpair => "approvald/unpair",
        }
    }
}

/// A card, as the protocol words it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    /// At least 16 characters. The approver shows each id once.
    pub id: String,
    /// The requester's signing key.
    pub from: String,
    /// When it became valid.
    pub created: i64,
    /// When it stops being valid.
    pub expires: i64,
    /// The requester's own name for itself, which proves nothing.
    #[serde(default, deserialize_with = "unchecked")]
    pub host: String,
    /// `run`, `add`, `reveal` or `request`.
    pub action: String,
    /// One line.
    pub summary: String,
    /// More lines.
    pub detail: Vec<String>,
    /// The code on the requester's card.
    pub code: String,
    /// The length of the timed grant on offer. The member must be there, if only as `null`.
    #[serde(deserialize_with = "Option::deserialize")]
    pub ttl_seconds: Option<u32>,
    /// Only a fingerprint may allow it.
    pub biometry: bool,
    /// What approvald adds.
    #[serde(default, deserialize_with = "unchecked", skip_serializing_if = "Option::is_none")]
    pub approvald: Option<RequestExtra>,
}

/// What approvald adds to a request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestExtra {
    /// An `approvald.v1.Card`, as protobuf in base64. Its deadline may lie past `expires`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub card: String,
    /// For a phone, in place of `card`: the card as the page shows it, as JSON in base64.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub screen: String,
}

/// The person's answer to one request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    /// The request's id.
    pub id: String,
    /// The request's hash.
    pub request: String,
    /// What the person chose.
    pub decision: Choice,
    /// How the approver says it asked. approvald says `biometry` only after a passkey.
    #[serde(default, deserialize_with = "unchecked")]
    pub via: String,
    /// When.
    #[serde(default, deserialize_with = "unchecked")]
    pub answered_at: i64,
    /// What approvald adds.
    #[serde(default, deserialize_with = "unchecked", skip_serializing_if = "Option::is_none")]
    pub approvald: Option<AnswerExtra>,
}

/// The protocol's three answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Choice {
    /// Allow this call.
    Once,
    /// Allow it for `ttlSeconds`: a timed grant, despite the name.
    Session,
    /// Refuse it.
    Deny,
}

/// What approvald adds to an answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AnswerExtra {
    /// With `once`: the wider offer that the person took, by the name of its `Reach`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reach: String,
    /// The person's note for the agent.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub note: String,
    /// From a phone, with an allow: its passkey's signature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passkey: Option<Assertion>,
}

/// The requests that still need an answer. Any other is withdrawn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    /// Their ids.
    pub ids: BTreeSet<String>,
    /// What a phone is told besides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phone: Option<PhoneStatus>,
}

/// How things stand on the requester, for a phone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PhoneStatus {
    /// The requester's clock.
    pub at: i64,
    /// The `at` of the phone's latest [`Holding`], by which it knows that this is not an old list.
    pub heard: i64,
    /// The version of the page that this requester has.
    pub page: String,
    /// The public key that signs its pushes.
    pub push_key: String,
    /// Why pushes do not arrive. Empty if nothing is known to be wrong.
    pub push_problem: String,
    /// How the latest requests ended, in words, by id.
    pub ended: BTreeMap<String, String>,
    /// The answers that did not count, by their request's id.
    pub rejected: BTreeMap<String, Rejected>,
}

/// An answer that did not count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rejected {
    /// The answer's own `answeredAt`.
    pub answered_at: i64,
    /// Why.
    pub why: String,
}

/// The requests that the approver has. The requester sends any other again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    /// The approver's clock.
    pub at: i64,
    /// What became of each, by id.
    pub requests: BTreeMap<String, Held>,
    /// What a phone says besides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phone: Option<PhoneReport>,
}

/// How things stand on a phone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PhoneReport {
    /// It has just woken, and has skipped whatever was posted before.
    pub woke: bool,
    /// The URL of its push subscription, or empty for none. Absent while it does not know.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub push: Option<String>,
}

/// What became of a request on the approver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Held {
    /// It is in the queue, or has been answered.
    Shown,
    /// Nobody there could answer it.
    Nobody,
    /// By the approver's clock, its time is up.
    Late,
    /// By the approver's clock, it was made in the future.
    Early,
    /// It could not be shown for another reason.
    #[serde(other)]
    Failed,
}
