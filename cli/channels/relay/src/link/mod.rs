//! The relay link: the channel through which paired approvers answer this machine's cards.

pub(crate) mod outbox;

use std::{
    collections::{HashMap, HashSet},
    future::pending,
    ops::ControlFlow,
    sync::Arc,
    time::Duration,
};

use approvald_sdk::{
    Answerer, Error as DaemonError, Home,
    proto::{CardAnswer, Presence, Role, queue_change::Change},
};
use futures_util::{FutureExt, future::select_all};
use tokio::time::{MissedTickBehavior, interval};

use self::outbox::Outbox;
use crate::{
    Error, keyring,
    pairing::host_name,
    peer::{Peer, Traffic},
    protocol::now,
};

/// How often deadlines and repeats are checked while a card waits.
const TICK: Duration = Duration::from_millis(250);

/// Serves the daemon that started this process, until that daemon goes.
pub async fn run(home: &Home) -> Result<(), Error> {
    let daemon = Answerer::inherited(home).await?;
    let mut link = Link {
        home,
        daemon,
        approvers: Vec::new(),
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
    approvers: Vec<(Peer, Outbox)>,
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
            for (peer, outbox) in &mut self.approvers {
                if listed.is_none()
                    && peer.is_free()
                    && let Some(message) = outbox.next(now())
                {
                    peer.post(peer.seal(&message));
                }
            }
            let waiting = self.approvers.iter().any(|(_, outbox)| !outbox.is_empty());
            tokio::select! {
                change = changes.next() => {
                    let change = change?.ok_or(DaemonError::Disconnected)?.change;
                    if self.apply(change, &mut listed).await?.is_break() {
                        return Ok(());
                    }
                }
                (at, traffic) = traffic(&mut self.approvers) => self.hear(at, traffic).await?,
                _ = ticks.tick(), if waiting => self.report().await?,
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
            Some(Change::Raised(card))
                if card.remote_host.is_empty() && !card.offers.is_empty() =>
            {
                self.forward(&card.id).await?;
                if let Some(listed) = listed {
                    listed.insert(card.id);
                }
            }
            Some(Change::Settled(settled)) => self.keep(|id| id != settled.id),
            Some(Change::CaughtUp(_)) => {
                let listed = listed.take().unwrap_or_default();
                self.keep(|id| listed.contains(id));
            }
            _ => {}
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn list_approvers(&mut self) -> Result<(), DaemonError> {
        let mut devices = self.daemon.devices().await?;
        devices.retain(|device| device.role() == Role::Approver);
        self.approvers.retain(|(_, outbox)| devices.contains(outbox.device()));
        devices.retain(|device| self.approvers.iter().all(|(_, outbox)| outbox.device() != device));
        for device in devices {
            let connect = keyring::load(self.home).and_then(|keys| {
                let from = keys.public().signing_text();
                Ok((
                    Peer::new(&device, Arc::new(keys))?,
                    Outbox::new(device, from, host_name(), now()),
                ))
            });
            match connect {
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

    async fn forward(&mut self, id: &str) -> Result<(), DaemonError> {
        if self.approvers.is_empty() {
            return self.daemon.announce(self.presence(id)).await;
        }
        let card = match self.daemon.card(id).await {
            Err(DaemonError::NotFound(_)) => return Ok(()),
            card => card?,
        };
        let answers: Vec<_> =
            self.approvers.iter_mut().filter_map(|(_, outbox)| outbox.raise(&card)).collect();
        self.answer(answers).await
    }

    fn keep(&mut self, wanted: impl Fn(&str) -> bool) {
        self.approvers.iter_mut().for_each(|(_, outbox)| outbox.keep(&wanted));
    }

    async fn hear(&mut self, at: usize, traffic: Traffic) -> Result<(), DaemonError> {
        let outbox = &mut self.approvers[at].1;
        match traffic {
            Traffic::Posted(posted) => {
                outbox.posted(posted.map_err(|error| error.to_string()), now())
            }
            Traffic::Read(read) => {
                let answers = outbox.read(read.map_err(|error| error.to_string()), now());
                self.answer(answers).await?;
            }
        }
        Ok(())
    }

    async fn answer(&self, answers: Vec<CardAnswer>) -> Result<(), DaemonError> {
        for answer in answers {
            // Any other error means that another answer won, or that this one does not count.
            if let Err(DaemonError::Disconnected) = self.daemon.answer(answer).await {
                return Err(DaemonError::Disconnected);
            }
        }
        Ok(())
    }

    /// Tells the daemon which cards can no longer reach any approver, and which can again.
    async fn report(&mut self) -> Result<(), DaemonError> {
        let mut reasons: HashMap<String, Vec<String>> = HashMap::new();
        for (id, reason) in
            self.approvers.iter().flat_map(|(_, outbox)| outbox.undeliverable(now()))
        {
            reasons.entry(id.into()).or_default().push(reason);
        }
        reasons.retain(|_, reasons| reasons.len() == self.approvers.len());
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

/// The next traffic from any approver, and that approver's place. Safe to cancel.
async fn traffic(approvers: &mut [(Peer, Outbox)]) -> (usize, Traffic) {
    if approvers.is_empty() {
        return pending().await;
    }
    let (traffic, at, _) =
        select_all(approvers.iter_mut().map(|(peer, _)| peer.traffic().boxed_local())).await;
    (at, traffic)
}
