//! The relay link: the channel through which paired approvers answer this machine's cards.

mod approver;
pub(crate) mod forwarded;
pub(crate) mod outbox;
mod phone;
mod pusher;
mod sites;

use std::{
    collections::{HashMap, HashSet},
    future::pending,
    ops::ControlFlow,
    time::Duration,
};

use approvald_sdk::{
    Answerer, Card, Error as DaemonError, Home, Outcome,
    proto::{CardAnswer, Presence, Role, queue_change::Change},
};
use futures_util::{FutureExt, future::select_all};
use tokio::time::{MissedTickBehavior, interval};

use self::{
    approver::{Approver, Heard},
    pusher::Pusher,
    sites::Sites,
};
use crate::{Error, keyring, protocol::now};

/// How often deadlines and repeats are checked while a card waits.
const TICK: Duration = Duration::from_millis(250);
/// How many of the latest missed cards a phone is shown.
const MAX_MISSED: usize = 20;
const NO_DEVICE: &str = "No device that could answer it is paired any more.";

/// Serves the daemon that started this process, until that daemon goes.
pub async fn run(home: &Home) -> Result<(), Error> {
    let daemon = Answerer::inherited(home).await?;
    let mut link = Link {
        home,
        daemon,
        approvers: Vec::new(),
        sites: Sites::default(),
        devices_version: None,
        reported: HashSet::new(),
        unusable: String::new(),
    };
    loop {
        match link.watch().await {
            Ok(()) => {}
            // A watcher that fell behind is cut off in the same way as one whose daemon has gone.
            Err(DaemonError::Disconnected) if link.daemon.status().await.is_ok() => {}
            Err(DaemonError::Disconnected) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
    }
}

struct Link<'a> {
    home: &'a Home,
    daemon: Answerer,
    approvers: Vec<Approver>,
    sites: Sites,
    devices_version: Option<u64>,
    /// The cards that the daemon has been told no approver can answer.
    reported: HashSet<String>,
    /// The error of the last pairing that could not be used.
    unusable: String,
}

impl Link<'_> {
    /// Follows the queue, and returns when it has to be read again from the start.
    async fn watch(&mut self) -> Result<(), DaemonError> {
        let mut changes = self.daemon.watch(false).await?;
        // The ids that the daemon has listed so far, or `None` once it has listed all. Nothing is
        // posted before that, because a partial list would withdraw the other cards.
        let mut listed = Some(HashSet::new());
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            if listed.is_none() {
                self.approvers.iter_mut().for_each(Approver::send_what_is_due);
            }
            let is_waiting = self.approvers.iter().any(|approver| !approver.outbox.is_empty());
            tokio::select! {
                change = changes.next() => {
                    let change = change?.ok_or(DaemonError::Disconnected)?.change;
                    if self.apply(change, &mut listed).await?.is_break() {
                        return Ok(());
                    }
                }
                (at, heard) = hear(&mut self.approvers) => self.act_on(at, heard).await?,
                _ = ticks.tick(), if is_waiting || self.sites.is_blocked() => {
                    self.sites.bind_again();
                    self.report().await?;
                }
            }
        }
    }

    /// Takes in one change of the queue. Breaks if a new approver has missed cards, so that the
    /// queue has to be read again.
    async fn apply(
        &mut self,
        change: Option<Change>,
        listed: &mut Option<HashSet<String>>,
    ) -> Result<ControlFlow<()>, DaemonError> {
        match change {
            Some(Change::Settings(settings))
                if self.devices_version != Some(settings.devices_version) =>
            {
                self.devices_version = Some(settings.devices_version);
                self.list_approvers().await?;
                if listed.as_ref().is_none_or(|listed| !listed.is_empty()) {
                    return Ok(ControlFlow::Break(()));
                }
            }
            // A card without offers is one whose asker is not back after a restart.
            Some(Change::Raised(card)) if !card.offers.is_empty() => {
                self.forward(&card).await?;
                if let Some(listed) = listed {
                    listed.insert(card.id);
                }
            }
            Some(Change::Settled(settled)) => {
                self.approvers.iter_mut().for_each(|approver| approver.settled(&settled));
                for at in 0..self.approvers.len() {
                    if settled.outcome() == Outcome::Lapsed && self.approvers[at].is_open_page() {
                        self.offer_missed(at).await?;
                    }
                }
            }
            Some(Change::CaughtUp(_)) => {
                let listed = listed.take().unwrap_or_default();
                for Approver { outbox, .. } in &mut self.approvers {
                    outbox.keep(|entry| entry.card.missed || listed.contains(&entry.card.id));
                }
            }
            _ => {}
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn list_approvers(&mut self) -> Result<(), DaemonError> {
        let mut devices = self.daemon.devices().await?;
        devices.retain(|device| device.role() == Role::Approver);
        self.sites.serve(&devices);
        if let Ok(directory) = keyring::directory(self.home) {
            Pusher::sweep(&directory, &devices);
        }
        self.approvers.retain(|approver| devices.contains(approver.outbox.device()));
        devices.retain(|device| self.approvers.iter().all(|it| it.outbox.device() != device));
        for device in devices {
            match Approver::connect(self.home, device) {
                Ok(approver) => self.approvers.push(approver),
                Err(error) => self.unusable = error.to_string(),
            }
        }
        self.reported.clear();
        self.daemon.announce(self.presence("")).await
    }

    fn presence(&self, card_id: &str) -> Presence {
        let available = !self.approvers.is_empty();
        let why_not = if available { String::new() } else { self.unusable.clone() };
        Presence { available, why_not, card_id: card_id.into() }
    }

    /// Offers a card to the approvers that take it.
    async fn forward(&mut self, card: &Card) -> Result<(), DaemonError> {
        if !self.approvers.iter().any(|approver| approver.takes(card)) {
            let why_not = if self.unusable.is_empty() { NO_DEVICE } else { &self.unusable };
            let presence =
                Presence { available: false, why_not: why_not.into(), card_id: card.id.clone() };
            return self.daemon.announce(presence).await;
        }
        let Some(card) = self.with_details(&card.id).await? else { return Ok(()) };
        for at in 0..self.approvers.len() {
            let approver = &mut self.approvers[at];
            if approver.takes(&card)
                && let Some(answer) = approver.outbox.raise(&card)
            {
                self.answer(at, answer).await?;
            }
        }
        Ok(())
    }

    /// The whole card, unless it has left meanwhile.
    async fn with_details(&self, id: &str) -> Result<Option<Card>, DaemonError> {
        match self.daemon.card(id).await {
            Err(DaemonError::NotFound(_)) => Ok(None),
            card => card.map(Some),
        }
    }

    /// Does what the approver at `at` has asked for.
    async fn act_on(&mut self, at: usize, heard: Heard) -> Result<(), DaemonError> {
        for answer in heard.answers {
            self.answer(at, answer).await?;
        }
        if heard.wants_removal {
            match self.daemon.remove_device(&self.approvers[at].outbox.device().name).await {
                Ok(()) | Err(DaemonError::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        } else if heard.has_reported {
            self.offer_missed(at).await?;
        }
        Ok(())
    }

    /// Brings a phone's missed cards up to date.
    async fn offer_missed(&mut self, at: usize) -> Result<(), DaemonError> {
        let mut missed = self.daemon.missed_cards().await?;
        missed.retain(|card| self.approvers[at].takes(card));
        let latest = &missed[missed.len().saturating_sub(MAX_MISSED)..];
        let is_latest = |id: &str| latest.iter().any(|card| card.id == id);
        self.approvers[at].outbox.keep(|entry| !entry.card.missed || is_latest(&entry.card.id));
        for Card { id, .. } in latest {
            if self.approvers[at].outbox.entries().all(|entry| entry.card.id != *id)
                && let Some(card) = self.with_details(id).await?
                && let Some(answer) = self.approvers[at].outbox.raise(&card)
            {
                self.answer(at, answer).await?;
            }
        }
        Ok(())
    }

    async fn answer(&mut self, at: usize, answer: CardAnswer) -> Result<(), DaemonError> {
        let id = answer.id.clone();
        match self.daemon.answer(answer).await {
            Err(DaemonError::Disconnected) => return Err(DaemonError::Disconnected),
            // Another answer won, or this one does not count.
            Err(error) => self.approvers[at].outbox.reject(&id, error.to_string()),
            Ok(settled) => self.approvers[at].settled(&settled),
        }
        Ok(())
    }

    /// The cards that no approver can answer any more, by id, each with the reasons.
    fn undeliverable(&self) -> HashMap<String, Vec<String>> {
        let mut reasons: HashMap<String, Vec<String>> = HashMap::new();
        let mut deliverable = HashSet::new();
        for Approver { outbox, .. } in &self.approvers {
            let fault = self.sites.fault(outbox.device());
            let mut own: HashMap<_, _> = outbox.undeliverable(now()).collect();
            for id in outbox.waiting().map(|entry| entry.card.id.as_str()) {
                match fault.clone().or_else(|| own.remove(id)) {
                    Some(reason) => reasons.entry(id.into()).or_default().push(reason),
                    None => drop(deliverable.insert(id)),
                }
            }
        }
        reasons.retain(|id, _| !deliverable.contains(id.as_str()));
        reasons
    }

    /// Tells the daemon which cards can no longer reach any approver, and which can again.
    async fn report(&mut self) -> Result<(), DaemonError> {
        let reasons = self.undeliverable();
        let back = self.reported.iter().filter(|id| !reasons.contains_key(*id));
        let back = back.map(|id| self.presence(id));
        let lost = reasons.iter().filter(|(id, _)| !self.reported.contains(*id));
        let lost = lost.map(|(id, reasons)| Presence {
            available: false,
            why_not: reasons.join("; "),
            card_id: id.clone(),
        });
        for presence in back.chain(lost) {
            self.daemon.announce(presence).await?;
        }
        self.reported = reasons.into_keys().collect();
        Ok(())
    }
}

/// What any approver says next, and that approver's place. Safe to cancel.
async fn hear(approvers: &mut [Approver]) -> (usize, Heard) {
    if approvers.is_empty() {
        return pending().await;
    }
    let (heard, at, _) =
        select_all(approvers.iter_mut().map(|approver| approver.hear().boxed_local())).await;
    (at, heard)
}
