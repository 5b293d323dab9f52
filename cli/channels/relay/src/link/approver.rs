//! One paired approver: its connection, its cards and, for a phone, its pushes.

use std::{future::pending, sync::Arc};

use approvald_sdk::{
    Card, Home,
    proto::{CardAnswer, Channel, Device, Settled},
};

use super::{outbox::Outbox, phone::Phone, pusher::Pusher};
use crate::{
    Error, keyring,
    pairing::host_name,
    peer::{Peer, Traffic},
    protocol::{Holding, Message, Opened, PhoneStatus, now},
};

pub struct Approver {
    pub outbox: Outbox,
    peer: Peer,
    phone: Option<(Phone, Pusher)>,
}

/// What an approver has asked for.
#[derive(Default)]
pub struct Heard {
    pub answers: Vec<CardAnswer>,
    /// A phone has reported, so its list of missed cards should be current.
    pub has_reported: bool,
    /// A phone wants its pairing ended.
    pub wants_removal: bool,
}

impl Approver {
    pub fn connect(home: &Home, device: Device) -> Result<Self, Error> {
        let keys = keyring::load(home)?;
        let from = keys.public().signing_text();
        let phone = match device.phone.clone() {
            Some(phone) => {
                let pusher = Pusher::open(&keyring::directory(home)?, &device, phone)?;
                Some((Phone::default(), pusher))
            }
            None => None,
        };
        let peer = Peer::new(&device, Arc::new(keys))?;
        Ok(Self { outbox: Outbox::new(device, from, host_name(), now()), peer, phone })
    }

    /// Whether this approver is offered `card`. What needs a passkey goes only to phones. Another
    /// machine's card goes nowhere else, so that no card can travel in a circle.
    pub fn takes(&self, card: &Card) -> bool {
        if card.needs_passkey { self.phone.is_some() } else { card.remote_host.is_empty() }
    }

    /// Whether this is a phone whose page is in view.
    pub fn is_open_page(&self) -> bool {
        self.phone.as_ref().is_some_and(|(phone, _)| phone.is_awake(now()))
    }

    /// Starts the next post and the next push, if either is due.
    pub fn send_what_is_due(&mut self) {
        if let Some((phone, pusher)) = &mut self.phone {
            if pusher.is_ready()
                && let Some(seconds) = phone.take_push(&self.outbox, now())
            {
                pusher.start(seconds);
            }
            if !phone.is_awake(now()) {
                return self.outbox.pause(now());
            }
        }
        if self.peer.is_free()
            && let Some(mut message) = self.outbox.next(now())
        {
            if let Message::Waiting(waiting) = &mut message {
                waiting.phone = self.phone_status();
            }
            self.peer.post(self.peer.seal(&message));
        }
    }

    /// Withdraws a card that has left the queue.
    pub fn settled(&mut self, settled: &Settled) {
        let entry = self.outbox.entries().find(|entry| entry.card.id == settled.id);
        if let (Some((phone, _)), Some(entry)) = (&mut self.phone, entry) {
            let has_answered = entry.answered_at != 0 && entry.rejection.is_none();
            let by_this_phone = has_answered && settled.channel() == Channel::Device;
            phone.settled(&entry.request.id, settled, by_this_phone);
        }
        self.outbox.keep(|entry| entry.card.id != settled.id);
    }

    /// Waits for a read, a post or a push to end, and takes in its result. Safe to cancel.
    pub async fn hear(&mut self) -> Heard {
        let push = async {
            let Some((phone, pusher)) = &mut self.phone else { return pending().await };
            if pusher.sent().await {
                phone.push_again();
            }
        };
        let traffic = tokio::select! {
            traffic = self.peer.traffic() => traffic,
            () = push => return Heard::default(),
        };
        match traffic {
            Traffic::Posted(posted) => {
                self.outbox.posted(posted.map_err(|error| error.to_string()), now());
                Heard::default()
            }
            Traffic::Read(read) => {
                let heard = self.hear_phone(read.as_deref().unwrap_or_default());
                let answers = self.outbox.read(read.map_err(|error| error.to_string()), now());
                Heard { answers, ..heard }
            }
        }
    }

    /// Takes in what only a phone says.
    fn hear_phone(&mut self, messages: &[Opened]) -> Heard {
        let mut heard = Heard::default();
        let Some((phone, pusher)) = &mut self.phone else { return heard };
        for Opened { message, .. } in messages {
            match message {
                Message::Holding(Holding { at, phone: Some(report), .. }) => {
                    heard.has_reported = true;
                    phone.reported(*at, now());
                    if let Some(endpoint) = &report.push {
                        pusher.subscribe(endpoint, *at);
                    }
                    if report.woke {
                        self.outbox.send_again();
                    }
                    self.outbox.list_again();
                }
                Message::Unpair => heard.wants_removal = true,
                _ => {}
            }
        }
        heard
    }

    fn phone_status(&self) -> Option<PhoneStatus> {
        let (phone, pusher) = self.phone.as_ref()?;
        Some(PhoneStatus {
            push_key: pusher.public_key(),
            push_problem: pusher.problem().unwrap_or_default(),
            ..phone.status(&self.outbox, now())
        })
    }
}
