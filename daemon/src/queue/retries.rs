//! Allowing a missed card, which lets its session's next try of the same call through, once.

use approvald_base::clock::{now_millis, uptime_millis};
use approvald_proto::{Card, CardKind, Channel, Entry, Offer, Outcome, Reach, Settled};
use prost::Message;

use super::{
    missed::{Attempt, Kept},
    service::Queue,
    state::{Authority, Refusal},
};
use crate::{error::Result, resolution::Resolution, sessions::SessionKey};

/// How long a missed card can be allowed, if its session lives.
const KEPT_MILLIS: u64 = 24 * 3_600_000;
/// How long an allow waits for the next try.
const RETRY_MILLIS: u64 = 15 * 60_000;
const MAX_CARD_BYTES: usize = 256 << 10;
const COVERS: &str = "this exact call, once, if its session tries again within 15 minutes";

impl Queue {
    /// Keeps the `card` of an attempt that nobody answered. `entry` is the attempt's.
    pub(crate) fn keep_missed(&self, attempt: Attempt, entry: &Entry, code: &str, card: Card) {
        // An answer that was meant for the waiting card, and came too late, must not fit this one.
        let digest = self.journal.store.salted_hash(format!("missed {}", entry.digest).as_bytes());
        let offer = Offer {
            reach: Reach::Once.into(),
            label: "Allow the next try".into(),
            covers: COVERS.into(),
            ttl_secs: 0,
        };
        let card = Card {
            id: entry.id.clone(),
            code: code.into(),
            digest: hex::encode(&digest[..16]),
            created_at: entry.asked_at,
            expires_at: now_millis() + KEPT_MILLIS.cast_signed(),
            offers: vec![offer],
            missed: true,
            ..card
        };
        if card.encoded_len() <= MAX_CARD_BYTES {
            let deadline = uptime_millis() + KEPT_MILLIS;
            self.missed.push(Kept { attempt, card: Some(card), deadline });
        }
    }

    /// The missed cards that can still be allowed, without their details.
    pub(crate) fn missed_cards(&self) -> Vec<Card> {
        self.missed.with(|kept| {
            kept.retain(|it| it.attempt.session.owner.is_alive());
            let cards = kept.iter().filter_map(|it| it.card.as_ref());
            cards.map(|card| Card { details: Vec::new(), ..card.clone() }).collect()
        })
    }

    /// The allow that waits for `retry`, which this uses up. A missed card for the same call goes,
    /// since the person is about to be asked afresh.
    pub(crate) fn take_allow_for(&self, retry: &Attempt) -> Option<Resolution> {
        let earlier = self.missed.with(|kept| {
            kept.remove(kept.iter().position(|it| it.attempt.is_of_same_call(retry))?)
        })?;
        let is_allowed = earlier.card.is_none() && earlier.attempt.covers(retry);
        is_allowed.then(|| Resolution {
            reach: Reach::Once,
            ..Resolution::new(Outcome::Allowed, Channel::Grant)
        })
    }

    pub(crate) fn forget_missed(&self, session: &SessionKey) {
        self.missed.with(|kept| kept.retain(|it| it.attempt.session != *session));
    }

    /// Answers a missed `card`. An allow is on disk before it counts.
    pub(super) async fn answer_missed(
        &self,
        card: Card,
        digest: &str,
        by: Authority,
        answer: Resolution,
    ) -> Result<Settled> {
        let allows = answer.reach != Reach::Unspecified;
        if allows && (digest != card.digest || answer.reach != Reach::Once) {
            return Err(Refusal::NotWaiting.into());
        }
        match by {
            Authority::Anyone | Authority::Asker(_) if allows => Err(Refusal::NotAllowed),
            Authority::Person if allows && card.needs_passkey => Err(Refusal::NeedsPasskey),
            _ => Ok(()),
        }?;
        let attempt = self.missed.take(&card.id).ok_or(Refusal::NotWaiting)?;
        let outcome = if allows { Outcome::Allowed } else { Outcome::Denied };
        let settled = Settled {
            id: card.id.clone(),
            code: card.code.clone(),
            outcome: outcome.into(),
            channel: answer.channel.into(),
        };
        if allows {
            let allow = Resolution { outcome, ..answer };
            let recorded = self.journal.record(entry_of_allow(card), allow, || None).await;
            recorded.failure().map_or(Ok(()), Err)?;
            let deadline = uptime_millis() + RETRY_MILLIS;
            self.missed.push(Kept { attempt, card: None, deadline });
        }
        Ok(settled)
    }
}

fn entry_of_allow(card: Card) -> Entry {
    Entry {
        id: approvald_sdk::new_id(),
        code: card.code,
        kind: CardKind::PolicyChange.into(),
        asked_at: now_millis(),
        agent: card.agent,
        session: card.session,
        project: card.project,
        cwd: card.cwd,
        tool: "settings".into(),
        input: format!("Allow the next try of: {}", card.preview),
        risk: card.risk,
        digest: card.digest,
        ..Entry::default()
    }
}
