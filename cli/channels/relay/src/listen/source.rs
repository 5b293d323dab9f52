//! Carries out what one requester's [`Tracker`] decides.

use std::{collections::HashMap, convert::Infallible, sync::Arc};

use approvald_sdk::{
    Asker, Card, Decision, Error as DaemonError, Outcome, Request, Word,
    proto::{Device, Remote, action},
};
use tokio::task::{AbortHandle, JoinSet};

use super::{
    Listener, News, Tell,
    answers::{Answers, Kept},
    tracker::{Effect, Post, Tracker},
};
use crate::{
    Error,
    peer::{Peer, Traffic},
    protocol::{Answer, Keys, Message, now},
};

/// One paired requester, and its cards in this machine's queue.
pub struct Source {
    device: Device,
    peer: Peer,
    tracker: Tracker,
    asker: Asker,
    answers: Answers,
    tell: Tell,
    calls: JoinSet<(String, Result<Decision, DaemonError>)>,
    /// The code and the call of each card, by request id.
    cards: HashMap<String, (String, AbortHandle)>,
    /// Whether the last read worked.
    reachable: Option<bool>,
}

impl Source {
    pub(super) fn new(
        device: &Device,
        keys: Arc<Keys>,
        listener: &Listener,
    ) -> Result<Self, Error> {
        let mut tracker = Tracker::new(device.clone());
        for Kept { id, sealed, forget_at, .. } in listener.answers.load(device, now()) {
            tracker.keep(id, sealed, forget_at, false);
        }
        Ok(Self {
            device: device.clone(),
            peer: Peer::new(device, keys)?,
            tracker,
            asker: listener.asker.clone(),
            answers: listener.answers.clone(),
            tell: listener.tell.clone(),
            calls: JoinSet::new(),
            cards: HashMap::new(),
            reachable: None,
        })
    }

    pub async fn run(mut self) -> Infallible {
        loop {
            // Before the first read, the tracker would claim to lack what is in the box.
            if self.reachable.is_some() && self.peer.is_free() {
                match self.tracker.next(now()) {
                    Some(Post::Sealed(sealed)) => self.peer.post(Ok(sealed)),
                    Some(Post::Holding(holding)) => {
                        self.peer.post(self.peer.seal(&Message::Holding(holding)))
                    }
                    None => {}
                }
            }
            let effects = tokio::select! {
                biased;
                Some(ended) = self.calls.join_next() => match ended {
                    Ok((id, decision)) => self.decided(&id, decision).into_iter().collect(),
                    Err(_withdrawn) => Vec::new(),
                },
                traffic = self.peer.traffic() => self.hear(traffic),
            };
            for effect in effects {
                match effect {
                    Effect::Raise { id, card, seconds } => self.raise(id, *card, seconds),
                    Effect::Withdraw(id) => self.settle(&id, Outcome::Withdrawn),
                    Effect::Answer(answer, forget_at) => self.answer(answer, forget_at),
                    Effect::Tell(message) => self.problem(message),
                }
            }
        }
    }

    fn hear(&mut self, traffic: Traffic) -> Vec<Effect> {
        match traffic {
            Traffic::Posted(Ok(())) => {}
            Traffic::Posted(Err(_)) => self.tracker.disrupted(true),
            Traffic::Read(Ok(messages)) => {
                if self.reachable.replace(true) != Some(true) {
                    (self.tell)(News::Listening {
                        host: self.device.name.clone(),
                        relay: self.device.relay.clone(),
                    });
                }
                return self.tracker.read(messages, now());
            }
            Traffic::Read(Err(error)) => {
                if self.reachable.replace(false) != Some(false) {
                    self.problem(format!("{error}; trying again until it is back"));
                }
                self.tracker.disrupted(false);
            }
        }
        Vec::new()
    }

    fn raise(&mut self, id: String, card: Card, seconds: u32) {
        let (host, code, tell) = (self.device.name.clone(), card.code.clone(), self.tell.clone());
        let remote = action::Kind::Remote(Remote { host: host.clone(), card: Some(card) });
        let pending =
            self.asker.start(Request { timeout_secs: seconds, ..Request::new(remote, "/") });
        let queued = move |Card { id, code, preview, .. }: &Card| {
            tell(News::Queued {
                host: host.clone(),
                id: id.clone(),
                code: code.clone(),
                preview: preview.clone(),
            });
        };
        let name = id.clone();
        let call = self.calls.spawn(async move { (name, pending.decision(queued).await) });
        self.cards.insert(id, (code, call));
    }

    fn decided(&mut self, id: &str, decision: Result<Decision, DaemonError>) -> Option<Effect> {
        match &decision {
            Ok(decision)
                if matches!(decision.outcome(), Outcome::Unattended | Outcome::Blocked) =>
            {
                self.problem(decision.message.clone());
            }
            Ok(_) => {}
            Err(error) => self.problem(format!("a request could not be shown: {error}")),
        }
        self.settle(id, decision.as_ref().map_or(Outcome::Unattended, Decision::outcome));
        self.tracker.decided(id, decision.as_ref().ok(), now())
    }

    /// Ends a card's call, which takes the card out of the queue if it is still there.
    fn settle(&mut self, id: &str, outcome: Outcome) {
        if let Some((code, call)) = self.cards.remove(id) {
            call.abort();
            (self.tell)(News::Settled {
                host: self.device.name.clone(),
                code,
                outcome: outcome.word(),
            });
        }
    }

    fn answer(&mut self, answer: Answer, forget_at: i64) {
        let (to, id) = (self.device.signing_key.clone(), answer.id.clone());
        let kept = match self.peer.seal(&Message::Answer(answer)) {
            Ok(sealed) => Kept { to, id, sealed, forget_at },
            Err(error) => return self.problem(error.to_string()),
        };
        if let Err(error) = self.answers.save(&kept) {
            self.problem(format!("{error}; the answer is sent, but a restart would forget it"));
        }
        self.tracker.keep(kept.id, kept.sealed, forget_at, true);
    }

    fn problem(&self, message: String) {
        (self.tell)(News::Problem { host: self.device.name.clone(), message });
    }
}
