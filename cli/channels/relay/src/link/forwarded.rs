//! One card that an approver is offered, and what makes an answer to it count.

use approvald_phone::passkey::{Allow, Passkey, Rejection};
use approvald_sdk::{
    Card, Reach, Word,
    proto::{CardAnswer, Device, Phone},
};

use crate::protocol::{Answer, Choice, MAX_LIFETIME_MS, Message, Request, Url};

/// A card that outlasts one request gets a new one this often, so that each has time left.
const RENEWAL_MS: u64 = MAX_LIFETIME_MS.unsigned_abs() / 2;
/// The daemon takes no answer with a longer note.
const NOTE_BYTES: usize = 4000;

/// One card, and the request that carries it.
pub struct Forwarded {
    /// Only what an answer is checked against.
    pub card: Card,
    pub request: Request,
    /// The hashes of the requests that were posted for it, of which an answer must name one. `None`
    /// if they are not all known: a link before a restart may have posted others to an approvald.
    pub hashes: Option<Vec<String>>,
    pub posted_at: Option<i64>,
    pub held: bool,
    /// Why the approver cannot show it.
    pub obstacle: Option<String>,
    /// When the approver says that it gave its latest answer.
    pub answered_at: i64,
    /// Why that answer did not count.
    pub rejection: Option<String>,
}

/// Why an answer does not count.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("it is for another version of this card")]
    OtherRequest,
    #[error("this card does not offer that")]
    NotOffered,
    #[error(transparent)]
    Passkey(#[from] Rejection),
}

impl Forwarded {
    /// The request to post: the same one as before, unless that has aged.
    pub fn issue(&mut self, now: i64) -> Message {
        if now.abs_diff(self.request.created) >= RENEWAL_MS {
            self.request.created = now;
            self.request.expires = self.card.expires_at.min(now + MAX_LIFETIME_MS);
        }
        let message = Message::Request(self.request.clone());
        if let Some(hashes) = &mut self.hashes {
            hashes.push(message.hash());
            hashes.dedup();
        }
        message
    }

    /// What `answer` means for the card, if it names a request for it and takes one of its offers.
    pub fn accept(&mut self, answer: &Answer, device: &Device) -> Option<CardAnswer> {
        if answer.id != self.request.id {
            return None;
        }
        let checked = self.check(answer, device);
        self.answered_at = answer.answered_at;
        self.rejection = checked.as_ref().err().map(Fault::to_string);
        checked.ok()
    }

    fn check(&self, answer: &Answer, device: &Device) -> Result<CardAnswer, Fault> {
        if self.hashes.as_ref().is_some_and(|hashes| !hashes.contains(&answer.request)) {
            return Err(Fault::OtherRequest);
        }
        let extra = answer.approvald.clone().unwrap_or_default();
        let mut accepted = CardAnswer {
            note: extra.note[..extra.note.floor_char_boundary(NOTE_BYTES)].into(),
            device: device.name.clone(),
            ..CardAnswer::to(&self.card)
        };
        let reach = match answer.decision {
            Choice::Deny => return Ok(accepted),
            Choice::Session if self.request.ttl_seconds.is_none() => return Err(Fault::NotOffered),
            Choice::Session => Reach::Timed,
            Choice::Once => Reach::from_word(&extra.reach).unwrap_or(Reach::Once),
        };
        if self.card.offer(reach).is_none() {
            return Err(Fault::NotOffered);
        }
        if let Some(phone) = &device.phone {
            check_passkey(phone, answer, reach)?;
            accepted.verified = true;
        }
        Ok(CardAnswer { reach: reach.into(), ..accepted })
    }
}

fn check_passkey(phone: &Phone, answer: &Answer, reach: Reach) -> Result<(), Rejection> {
    let assertion = answer.approvald.as_ref().and_then(|extra| extra.passkey.as_ref());
    let page: Url = phone.page.parse().map_err(|_| Rejection::OtherSite)?;
    let passkey = Passkey { public_key: &phone.passkey, origin: page.origin(), host: page.host() };
    let allow = Allow { id: &answer.id, request: &answer.request, reach: reach.word() };
    passkey.check(assertion.ok_or(Rejection::Missing)?, &allow)
}
