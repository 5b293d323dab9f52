//! A request on its way to a decision.

use std::{
    hash::{BuildHasher, RandomState},
    time::{Duration, SystemTime},
};

use approvald_proto::{Card, Change, Decision, Progress, Request, progress};
use tonic::Streaming;

use crate::{Answerer, Asker, Error};

/// How often a request is sent again after losing the daemon, with no word from it in between.
const RETRIES: u8 = 3;
/// How long whoever stopped the daemon gets to start it again, before this client does.
const RESTART_GRACE: Duration = Duration::from_secs(1);

/// A new request id. Ids sort by time, and are unique without being secret.
pub fn new_id() -> String {
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    // Each `RandomState` has keys of its own, from the system's randomness.
    format!("{seconds:08x}{:012x}", RandomState::new().hash_one(()) >> 16)
}

/// News of a request.
#[derive(Debug)]
#[allow(
    clippy::large_enum_variant,
    reason = "made once or twice for a request, and matched at once"
)]
pub enum Step {
    /// A card waits for the person.
    Queued(Card),
    /// The end.
    Decided(Decision),
}

pub(crate) enum Call {
    Ask(Asker, Box<Request>),
    Propose(Answerer, Box<Change>),
}

/// A request that has not been decided yet. Dropping it withdraws its card.
///
/// It outlives a daemon restart: the request is sent again, and gets the same card.
#[must_use = "nothing is sent until this is awaited"]
pub struct Pending {
    call: Call,
    stream: Option<Streaming<Progress>>,
    shown: Option<(String, String)>,
    failures: u8,
}

impl Pending {
    pub(crate) fn new(call: Call) -> Self {
        Self { call, stream: None, shown: None, failures: 0 }
    }

    /// Waits for the next step. Once it has given a card, it is safe to cancel and call again.
    pub async fn next(&mut self) -> Result<Step, Error> {
        loop {
            match self.receive().await {
                Ok(progress::Step::Decision(decision)) => return Ok(Step::Decided(decision)),
                Ok(progress::Step::Queued(card)) => {
                    self.failures = 0;
                    let name = (card.id.clone(), card.code.clone());
                    if self.shown.replace(name.clone()) != Some(name) {
                        return Ok(Step::Queued(card));
                    }
                }
                Err(Error::Disconnected) if self.failures < RETRIES => {
                    self.stream = None;
                    self.failures += 1;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Waits for the decision, calling `queued` for each card on the way.
    pub async fn decision(mut self, mut queued: impl FnMut(&Card)) -> Result<Decision, Error> {
        loop {
            match self.next().await? {
                Step::Queued(card) => queued(&card),
                Step::Decided(decision) => return Ok(decision),
            }
        }
    }

    async fn receive(&mut self) -> Result<progress::Step, Error> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => {
                let grace = if self.shown.is_some() { RESTART_GRACE } else { Duration::ZERO };
                let again = (self.failures > 0).then_some(grace);
                self.stream.insert(match &self.call {
                    Call::Ask(asker, request) => asker.send(request, again).await?,
                    Call::Propose(answerer, change) => answerer.send(change, again).await?,
                })
            }
        };
        let progress = stream.message().await?.ok_or(Error::Disconnected)?;
        progress.step.ok_or_else(|| {
            Error::Failed("approvald sent a reply that this client does not know".into())
        })
    }
}
