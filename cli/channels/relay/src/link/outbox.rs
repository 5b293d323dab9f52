//! The requester's cards as one approver should see them. Pure: the caller gives the time.
//!
//! The relay may lose any message, so nothing is sent just once. A request is repeated until the
//! approver says that it holds it, and a list of all that wait stands in for each withdrawal.

use std::collections::VecDeque;

use approvald_sdk::{
    Card,
    proto::{CardAnswer, Device},
};
use ring::digest::{SHA256, digest};
use serde_json::json;

use super::forwarded::Forwarded;
use crate::{
    card,
    mailbox::BOX_MESSAGES,
    pairing::skew,
    protocol::{Answer, Held, Holding, Message, Opened, Request, Waiting, encoding::b64u},
};

/// The cards that an approver is offered at once, oldest first. Their ids fit in one message.
pub const MAX_FORWARDED: usize = 1000;
/// The requests that may be on their way at once, so that none pushes another out of the box.
const WINDOW: usize = BOX_MESSAGES / 2;
/// A request that the approver does not say it holds is posted this often.
const REPEAT_MS: u64 = 30_000;
/// A request that was posted less than this long ago may have crossed the approver's list.
const CROSSING_MS: u64 = 1000;
const HEARTBEAT_MS: u64 = 5000;
/// How long a new card waits for a relay that is down: enough for a restart.
const GRACE_MS: i64 = 5000;
/// An outage is reported this long before a card would lapse, so that the refusal names it.
const LAST_CALL_MS: i64 = 1500;
/// A clock that is less ahead than this is not worth blaming.
const SLIGHT_SKEW_MS: i64 = 5000;

/// What one approver has been sent, and has said.
pub struct Outbox {
    device: Device,
    from: String,
    host: String,
    entries: VecDeque<Forwarded>,
    /// The latest answers. After a restart of the daemon, one may come before its card does.
    heard: VecDeque<Answer>,
    started_at: i64,
    list_due: bool,
    listed_at: i64,
    /// When a post last went through.
    reached_at: i64,
    reading: Option<Outage>,
    posting: Option<Outage>,
}

struct Outage {
    since: i64,
    cause: String,
}

impl Outbox {
    /// An empty outbox for `device`. `from` is this machine's signing key, and `host` its name.
    pub fn new(device: Device, from: String, host: String, now: i64) -> Self {
        Self {
            device,
            from,
            host,
            entries: VecDeque::new(),
            heard: VecDeque::new(),
            started_at: now,
            list_due: true,
            listed_at: now,
            // An older card was given its chance by the link before this one.
            reached_at: now - GRACE_MS,
            reading: None,
            posting: None,
        }
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Every card that the approver is offered.
    pub(super) fn entries(&self) -> impl Iterator<Item = &Forwarded> {
        self.entries.iter()
    }

    /// Those that still wait.
    pub(super) fn waiting(&self) -> impl Iterator<Item = &Forwarded> {
        self.entries().filter(|entry| !entry.card.missed)
    }

    /// Whether no card waits.
    pub fn is_empty(&self) -> bool {
        self.waiting().next().is_none()
    }

    /// Takes in a card with its details, or a new wording of one. Gives its answer if that has come.
    ///
    /// The request's id commits to the pairing and to the call behind the card. So an answer still
    /// holds after a restart, and never holds for another call or from another approver.
    /// For a phone it also commits to the card's wording, because a passkey signs it.
    pub fn raise(&mut self, card: &Card) -> Option<CardAnswer> {
        let Device { to_approver, signing_key, phone, .. } = &self.device;
        let mut name =
            json!([to_approver, signing_key, card.id, card.digest, card.code, card.expires_at]);
        let described = if phone.is_some() {
            let described = card::describe_for_phone(card);
            name = json!([name, described.approvald]);
            described
        } else {
            card::describe(card)
        };
        let id = b64u(&digest(&SHA256, name.to_string().as_bytes()).as_ref()[..16]);
        let request = Request { id, from: self.from.clone(), host: self.host.clone(), ..described };
        let Card { id, digest, offers, created_at, expires_at, missed, .. } = card.clone();
        let card = Card { id, digest, offers, created_at, expires_at, missed, ..Card::default() };

        let at = self.entries.iter().position(|entry| entry.card.id == card.id);
        let entry = match at.map(|at| &mut self.entries[at]) {
            Some(entry) if entry.request.id == request.id => {
                entry.card = card;
                entry.request = request;
                entry
            }
            _ => {
                self.keep(|entry| entry.card.id != card.id);
                // A link before this one made the same first request, unless the card has changed.
                let first = || vec![Message::Request(request.clone()).hash()];
                let hashes = (created_at >= self.started_at || !self.device.extended).then(first);
                self.entries.push_back_mut(Forwarded {
                    card,
                    request,
                    hashes,
                    posted_at: None,
                    held: false,
                    obstacle: None,
                    answered_at: 0,
                    rejection: None,
                })
            }
        };
        self.heard.iter().find_map(|answer| entry.accept(answer, &self.device))
    }

    /// Withdraws every card that is not `wanted`.
    pub fn keep(&mut self, wanted: impl Fn(&Forwarded) -> bool) {
        let before = self.entries.len();
        self.entries.retain(wanted);
        self.list_due |= self.entries.len() < before;
    }

    /// Notes why the daemon did not take the answer to the card `id`.
    pub fn reject(&mut self, id: &str, why: String) {
        if let Some(entry) = self.entries.iter_mut().find(|entry| entry.card.id == id) {
            entry.rejection = Some(why);
            self.list_rejections();
        }
    }

    /// Makes the list of requests the next thing to post.
    pub fn list_again(&mut self) {
        self.list_due = true;
    }

    /// Notes that nothing is being posted, because the phone sleeps. Reads alone then tell whether
    /// the relay is up.
    pub fn pause(&mut self, now: i64) {
        self.posting = None;
        if self.reading.is_none() {
            self.reached_at = now;
        }
    }

    /// The next message to post, which then counts as on its way.
    pub fn next(&mut self, now: i64) -> Option<Message> {
        let heartbeat = !self.is_empty() && now.abs_diff(self.listed_at) >= HEARTBEAT_MS;
        if self.device.extended && (self.list_due || heartbeat) {
            self.list_due = false;
            self.listed_at = now;
            let ids = self.entries.iter().take(MAX_FORWARDED).map(|entry| entry.request.id.clone());
            return Some(Message::Waiting(Waiting { ids: ids.collect(), phone: None }));
        }
        let mut window =
            self.entries.iter_mut().take(MAX_FORWARDED).filter(|entry| !entry.held).take(WINDOW);
        let entry =
            window.find(|entry| entry.posted_at.is_none_or(|at| now.abs_diff(at) >= REPEAT_MS))?;
        entry.posted_at = Some(now);
        Some(entry.issue(now))
    }

    /// Notes how a post ended.
    pub fn posted(&mut self, result: Result<(), String>, now: i64) {
        match result {
            Ok(()) => {
                self.posting = None;
                self.reached_at = now;
            }
            Err(cause) => {
                self.posting = Some(Outage::continued(self.posting.take(), cause, now));
                self.send_again();
                self.list_due = true;
            }
        }
    }

    /// Takes in the result of a read, and gives the answers in it that hold.
    pub fn read(&mut self, result: Result<Vec<Opened>, String>, now: i64) -> Vec<CardAnswer> {
        let messages = match result {
            Ok(messages) => messages,
            Err(cause) => {
                self.reading = Some(Outage::continued(self.reading.take(), cause, now));
                self.send_again();
                return Vec::new();
            }
        };
        self.reading = None;
        let mut answers = Vec::new();
        let mut latest = None;
        for Opened { message, .. } in messages {
            match message {
                Message::Answer(answer) => answers.extend(self.answered(answer)),
                Message::Holding(holding) => latest = Some(holding),
                Message::Request(_) | Message::Waiting(_) | Message::Unpair => {}
            }
        }
        if let Some(holding) = latest {
            self.compare(holding, now);
        }
        answers
    }

    /// The cards that should no longer wait for this approver, by id, each with the reason.
    pub fn undeliverable(&self, now: i64) -> impl Iterator<Item = (&str, String)> {
        self.waiting().filter_map(move |Forwarded { card, obstacle, .. }| {
            let reason = obstacle.clone().or_else(|| self.fatal_outage(card, now))?;
            Some((card.id.as_str(), reason))
        })
    }

    /// Describes the outage of the relay, if `card` should stop waiting for its end.
    ///
    /// A card that was raised during the outage waits only briefly. An older one may be on the
    /// approver's screen, so it waits until it is about to lapse.
    fn fatal_outage(&self, card: &Card, now: i64) -> Option<String> {
        let Outage { since, cause } = self.posting.as_ref().or(self.reading.as_ref())?;
        let never_posted = card.created_at > self.reached_at;
        let grace_is_over = never_posted && now - card.created_at.max(*since) >= GRACE_MS;
        if !grace_is_over && card.expires_at - now > LAST_CALL_MS {
            return None;
        }
        let name = &self.device.name;
        Some(format!(
            "`{name}` cannot be asked, because {cause}; check the relay, and any tunnel to it"
        ))
    }

    /// The relay may have restarted and lost what was in it, or a phone has skipped that.
    pub fn send_again(&mut self) {
        self.entries.iter_mut().take(MAX_FORWARDED).for_each(|entry| entry.posted_at = None);
        self.list_due |= !self.is_empty();
    }

    fn answered(&mut self, answer: Answer) -> Option<CardAnswer> {
        let accepted = self.entries.iter_mut().find_map(|it| it.accept(&answer, &self.device));
        if accepted.is_none() {
            self.list_rejections();
        }
        if self.heard.len() == BOX_MESSAGES {
            self.heard.pop_front();
        }
        self.heard.push_back(answer);
        accepted
    }

    /// Only a phone is told why an answer did not count.
    fn list_rejections(&mut self) {
        self.list_due |= self.device.phone.is_some();
    }

    fn compare(&mut self, Holding { at, mut requests, .. }: Holding, now: i64) {
        let name = &self.device.name;
        let clock = || {
            format!(
                "the clock of `{name}` is {}, so it cannot show the card; set both clocks",
                skew(at, now)
            )
        };
        for entry in self.entries.iter_mut().take(MAX_FORWARDED) {
            let held = requests.remove(&entry.request.id);
            // A request that came too late or too early may be accepted when it is repeated.
            entry.held = matches!(held, Some(Held::Shown | Held::Nobody | Held::Failed));
            entry.obstacle = match held {
                Some(Held::Nobody) => Some(format!(
                    "nobody can answer on `{name}`; run `approvalctl listen` there in a desktop \
                     session, or set a passphrase there and run `approvalctl watch`"
                )),
                Some(Held::Failed) => Some(format!(
                    "`{name}` could not show the card; `approvalctl listen` there says why"
                )),
                Some(Held::Late) if at.saturating_sub(now) > SLIGHT_SKEW_MS => Some(clock()),
                Some(Held::Early) => Some(clock()),
                Some(Held::Shown | Held::Late) | None => None,
            };
            if held.is_none() {
                entry.posted_at.take_if(|posted| now.abs_diff(*posted) >= CROSSING_MS);
            }
        }
        self.list_due |= !requests.is_empty();
    }
}

impl Outage {
    fn continued(earlier: Option<Self>, cause: String, now: i64) -> Self {
        Self { since: earlier.map_or(now, |outage| outage.since), cause }
    }
}
