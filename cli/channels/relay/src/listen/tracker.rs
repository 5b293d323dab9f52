//! Tracks what has become of one requester's cards on this machine. Pure: the caller gives the time.
//!
//! The relay may repeat any message, so each request is remembered for as long as it could wait.

use std::collections::{BTreeSet, HashMap, VecDeque};

use approvald_base::text::duration;
use approvald_sdk::{
    Card, Outcome, Reach, Word,
    proto::{self, Channel, Device},
};

use crate::{
    card,
    link::outbox::MAX_FORWARDED,
    mailbox::BOX_MESSAGES,
    pairing::skew,
    protocol::{
        Answer, AnswerExtra, Choice, Held, Holding, MAX_AHEAD_MS, MAX_LIFETIME_MS, MAX_TTL_SECS,
        Message, Opened, Request, encoding::first_units,
    },
};

/// An answer is posted again if its request still waits this long after.
const REPEAT_MS: u64 = 3000;
/// The requests remembered for one requester. Further ones are ignored until some have expired.
const MAX_REMEMBERED: usize = 50_000;
const NOTE_UNITS: usize = 4000;
const NO_FINGERPRINT: &str = "the request demands a fingerprint, and no passkey could be asked for \
                              one; `approvalctl pair --phone` on the approver makes one";

/// What a requester has sent, and has been told.
pub struct Tracker {
    device: Device,
    entries: HashMap<String, Tracked>,
    /// The ids of the answers to post, in order.
    outgoing: VecDeque<String>,
    holding_due: bool,
}

/// One request.
struct Tracked {
    stage: Stage,
    /// As far as is known here, the requester still waits for it.
    wanted: bool,
    forget_at: i64,
}

enum Stage {
    Showing { hash: String, needs_passkey: bool },
    Answered { sealed: String, posted_at: i64 },
    Unanswered(Held),
    Withdrawn,
}

/// Something for the caller to do.
#[derive(Debug)]
pub enum Effect {
    /// Put a card in the queue, and pass its end to [`Tracker::decided`].
    Raise { id: String, card: Box<Card>, seconds: u32 },
    /// Take the card of this request out of the queue.
    Withdraw(String),
    /// Seal the answer, and pass it to [`Tracker::keep`] with this time.
    Answer(Answer, i64),
    /// Tell the person why a request was not shown.
    Tell(String),
}

/// A message to post.
pub enum Post {
    Sealed(String),
    Holding(Holding),
}

impl Tracker {
    pub fn new(device: Device) -> Self {
        Self { device, entries: HashMap::new(), outgoing: VecDeque::new(), holding_due: true }
    }

    /// Takes in the messages of one read. A request that they also withdraw is never raised.
    pub fn read(&mut self, messages: Vec<Opened>, now: i64) -> Vec<Effect> {
        self.entries.retain(|_, entry| {
            entry.forget_at > now || matches!(entry.stage, Stage::Showing { .. })
        });
        let last_list =
            messages.iter().rposition(|opened| matches!(opened.message, Message::Waiting(_)));
        let mut arrived = Vec::<(Request, String)>::new();
        let mut effects = Vec::new();
        for (at, Opened { message, hash }) in messages.into_iter().enumerate() {
            match message {
                Message::Request(request) if self.is_well_formed(&request) => {
                    match arrived.iter_mut().find(|(earlier, _)| earlier.id == request.id) {
                        Some(earlier) => *earlier = (request, hash),
                        None => arrived.push((request, hash)),
                    }
                }
                Message::Waiting(waiting) if Some(at) == last_list => {
                    arrived.retain(|(request, _)| waiting.ids.contains(&request.id));
                    effects = self.compare(&waiting.ids, now);
                }
                _ => {}
            }
        }
        for (request, hash) in arrived {
            self.holding_due = true;
            effects.extend(self.consider(request, hash, now));
        }
        effects
    }

    /// Takes in how a card ended here. `None`: the daemon failed.
    pub fn decided(
        &mut self,
        id: &str,
        decision: Option<&proto::Decision>,
        now: i64,
    ) -> Option<Effect> {
        let entry = self.entries.get_mut(id)?;
        let Stage::Showing { hash, needs_passkey } = &entry.stage else { return None };
        let ended = decision.map(|decision| (decision.outcome(), decision.reach()));
        let mut note = decision.map_or("", |decision| first_units(&decision.note, NOTE_UNITS));
        // The daemon lets only a passkey allow a card that needs one.
        let by_device = decision.is_some_and(|decision| decision.channel() == Channel::Device);
        let via = if *needs_passkey && by_device { "biometry" } else { "dialog" };
        let (decision, reach, via) = match ended {
            Some((Outcome::Unattended, _)) if *needs_passkey => {
                note = NO_FINGERPRINT;
                (Choice::Deny, "", "none")
            }
            Some((Outcome::Allowed, Reach::Timed)) => (Choice::Session, "", via),
            Some((Outcome::Allowed, Reach::Once)) => (Choice::Once, "", via),
            Some((Outcome::Allowed, reach)) if reach != Reach::Unspecified => {
                (Choice::Once, reach.word(), via)
            }
            Some((Outcome::Denied, _)) => (Choice::Deny, "", "dialog"),
            // The protocol has no other way to say that no answer will come.
            _ if !self.device.extended => (Choice::Deny, "", "none"),
            // Another approvald is told the cause, and its other channels can still answer.
            other => {
                entry.stage = Stage::Unanswered(match other {
                    Some((Outcome::Lapsed, _)) => Held::Late,
                    Some((Outcome::Unattended, _)) => Held::Nobody,
                    _ => Held::Failed,
                });
                self.holding_due = true;
                return None;
            }
        };
        let extra = AnswerExtra { reach: reach.into(), note: note.into(), passkey: None };
        Some(Effect::Answer(answer(id, hash, decision, via, extra, now), entry.forget_at))
    }

    /// Keeps a sealed answer until `forget_at`, to post whenever its request is seen to wait.
    /// A `new` one is posted at once; any other is from before a restart.
    pub fn keep(&mut self, id: String, sealed: String, forget_at: i64, new: bool) {
        if new {
            self.outgoing.push_back(id.clone());
        }
        self.entries.insert(
            id,
            Tracked { stage: Stage::Answered { sealed, posted_at: 0 }, wanted: new, forget_at },
        );
    }

    /// The next message to post, which then counts as on its way.
    pub fn next(&mut self, now: i64) -> Option<Post> {
        while let Some(id) = self.outgoing.pop_front() {
            if let Some(Tracked {
                stage: Stage::Answered { sealed, posted_at },
                wanted: true,
                ..
            }) = self.entries.get_mut(&id)
            {
                *posted_at = now;
                return Some(Post::Sealed(sealed.clone()));
            }
        }
        if !self.device.extended || !std::mem::take(&mut self.holding_due) {
            return None;
        }
        let wanted = self.entries.iter().filter(|(_, entry)| entry.wanted).take(MAX_FORWARDED);
        let requests = wanted.map(|(id, entry)| match entry.stage {
            Stage::Unanswered(held) => (id.clone(), held),
            _ => (id.clone(), Held::Shown),
        });
        Some(Post::Holding(Holding { at: now, requests: requests.collect(), phone: None }))
    }

    /// A post or a read has failed, so the relay may have lost what was in it.
    pub fn disrupted(&mut self, in_posting: bool) {
        let answered = self.entries.iter().filter_map(|(id, entry)| match entry.stage {
            Stage::Answered { posted_at, .. } if entry.wanted && posted_at > 0 => {
                Some((posted_at, id))
            }
            _ => None,
        });
        let latest: Vec<_> =
            answered.collect::<BTreeSet<_>>().into_iter().rev().take(BOX_MESSAGES / 2).collect();
        for (_, id) in latest {
            if !self.outgoing.contains(id) {
                self.outgoing.push_front(id.clone());
            }
        }
        self.holding_due |= in_posting;
    }

    fn is_well_formed(&self, request: &Request) -> bool {
        request.id.encode_utf16().count() >= 16
            && request.from == self.device.signing_key
            && request.expires.saturating_sub(request.created) <= MAX_LIFETIME_MS
            && request.ttl_seconds.is_none_or(|seconds| (1..=MAX_TTL_SECS).contains(&seconds))
    }

    fn compare(&mut self, waiting: &BTreeSet<String>, now: i64) -> Vec<Effect> {
        let mut effects = Vec::new();
        self.entries.retain(|id, entry| {
            entry.wanted = waiting.contains(id);
            match (&entry.stage, entry.wanted) {
                // It waits after all. Forget it, so that the requester sees it missing and resends it.
                (Stage::Withdrawn, true) => return false,
                (Stage::Showing { .. }, false) => {
                    effects.push(Effect::Withdraw(id.clone()));
                    entry.stage = Stage::Withdrawn;
                }
                _ => {}
            }
            true
        });
        waiting.iter().for_each(|id| self.answer_again(id, now));
        self.holding_due = true;
        effects
    }

    fn answer_again(&mut self, id: &String, now: i64) {
        if let Some(Tracked { stage: Stage::Answered { posted_at, .. }, wanted, .. }) =
            self.entries.get_mut(id)
        {
            *wanted = true;
            let room = self.outgoing.len() < BOX_MESSAGES / 2 && !self.outgoing.contains(id);
            if room && now.abs_diff(*posted_at) >= REPEAT_MS {
                self.outgoing.push_back(id.clone());
            }
        }
    }

    fn consider(&mut self, request: Request, hash: String, now: i64) -> Vec<Effect> {
        let (card, name) = (card::read(&request), &self.device.name);
        let untimely = if request.created.saturating_sub(now) > MAX_AHEAD_MS {
            Some((
                Held::Early,
                format!("the clock of `{name}` is {}; set both clocks", skew(request.created, now)),
            ))
        } else if request.expires <= now {
            let ago = duration(now.abs_diff(request.expires) / 1000);
            Some((
                Held::Late,
                format!(
                    "it expired {ago} ago; if it was only just sent, this machine's clock is \
                     ahead of that of `{name}`, so set both clocks"
                ),
            ))
        } else {
            None
        };
        let deadline = card.expires_at.max(request.expires);
        let seconds = u32::try_from(deadline.saturating_sub(now).max(0) / 1000).unwrap_or(u32::MAX);
        match self.entries.get(&request.id).map(|entry| &entry.stage) {
            None if self.entries.len() < MAX_REMEMBERED => {}
            Some(Stage::Unanswered(Held::Early | Held::Late))
                if untimely.is_none() && seconds > 0 => {}
            _ => {
                self.answer_again(&request.id, now);
                return Vec::new();
            }
        }

        let Request { id, biometry, .. } = request;
        let tell = |why: &str| Effect::Tell(format!("request {} is not shown: {why}", card.code));
        let showing =
            self.entries.values().filter(|entry| matches!(entry.stage, Stage::Showing { .. }));
        let forget_at = if untimely.is_some() { now + MAX_LIFETIME_MS } else { deadline };
        let (stage, effects) = if let Some((held, why)) = untimely {
            (Stage::Unanswered(held), vec![tell(&why)])
        } else if showing.count() >= MAX_FORWARDED {
            // It is not remembered, so it is taken when it is repeated and there is room.
            return vec![tell(&format!(
                "`{name}` has reached the limit of {MAX_FORWARDED} cards here"
            ))];
        } else {
            (
                Stage::Showing { hash, needs_passkey: biometry },
                vec![Effect::Raise {
                    id: id.clone(),
                    card: Box::new(card),
                    seconds: seconds.max(1),
                }],
            )
        };
        self.entries.insert(id, Tracked { stage, wanted: true, forget_at });
        effects
    }
}

fn answer(
    id: &str,
    hash: &str,
    decision: Choice,
    via: &str,
    extra: AnswerExtra,
    now: i64,
) -> Answer {
    let approvald = (extra != AnswerExtra::default()).then_some(extra);
    Answer {
        id: id.into(),
        request: hash.into(),
        decision,
        via: via.into(),
        answered_at: now,
        approvald,
    }
}
