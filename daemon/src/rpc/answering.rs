//! The `Answering` service.

use std::sync::{Arc, atomic::Ordering};

use approvald_base::text::escape;
use approvald_proto::{
    Card, CardAnswer, CardName, Cards, Channel, Done, Facility, Presence, Proof, QueueChange, Role,
    Settled, WatchRequest, answering_server::Answering, queue_change::Change,
};
use tokio::sync::mpsc;
use tonic::{Request, Response, Status};

use super::{Feed, Returned, Service, feed, peer};
use crate::{
    Daemon,
    card::shown,
    ending::Ending,
    queue::{Authority, Event, Route},
};

const MAX_NOTE: usize = 4000;

#[tonic::async_trait]
impl Answering for Service {
    async fn admit(&self, request: Request<Proof>) -> Returned<Done> {
        let peer = peer(&request)?;
        let proof = request
            .into_inner()
            .kind
            .ok_or_else(|| Status::invalid_argument("the proof is empty"))?;
        self.0.channels.admit(&peer, proof).await.map(|()| Response::new(Done {}))
    }

    async fn show_admission_code(&self, request: Request<Done>) -> Returned<Done> {
        self.0.channels.show_code(&*peer(&request)?).await.map(|()| Response::new(Done {}))
    }

    async fn list_cards(&self, _: Request<Done>) -> Returned<Cards> {
        Ok(Response::new(Cards { cards: self.0.desk.cards().await.0 }))
    }

    async fn get_card(&self, request: Request<CardName>) -> Returned<Card> {
        Ok(Response::new(self.0.desk.card(&request.get_ref().id).await?))
    }

    type WatchStream = Feed<QueueChange>;

    async fn watch(&self, request: Request<WatchRequest>) -> Returned<Feed<QueueChange>> {
        let (daemon, channel) = (self.0.clone(), self.0.channels.admission(&*peer(&request)?));
        let inboxes = usize::from(request.get_ref().inbox && channel.is_some());
        let (changes, sent) = mpsc::channel(16);
        daemon.desk.inboxes.fetch_add(inboxes, Ordering::Relaxed);
        tokio::spawn(async move {
            tokio::select! {
                _ = send_changes(&daemon, channel == Some(Channel::Desktop), &changes) => {}
                () = changes.closed() => {}
            }
            daemon.desk.inboxes.fetch_sub(inboxes, Ordering::Relaxed);
            let _ = changes
                .send(Err(Status::aborted("this watcher fell too far behind; watch again")))
                .await;
        });
        Ok(Response::new(feed(sent)))
    }

    async fn refuse(&self, request: Request<CardName>) -> Returned<Settled> {
        let peer = peer(&request)?;
        let channel = self.0.channels.admission(&peer).unwrap_or(Channel::Anyone);
        let refusal = Ending { channel, by: peer.describe(), ..Ending::default() };
        self.0
            .desk
            .answer(&request.get_ref().id, "", Authority::Anyone, refusal)
            .await
            .map(Response::new)
    }

    async fn answer(&self, request: Request<CardAnswer>) -> Returned<Settled> {
        let (peer, answer) = (peer(&request)?, request.into_inner());
        let channel = self
            .0
            .channels
            .admission(&peer)
            .ok_or_else(|| Status::permission_denied("the admission has ended"))?;
        let is_paired = || {
            self.0
                .channels
                .devices()
                .iter()
                .any(|device| device.role() == Role::Approver && device.name == answer.device)
        };
        if channel == Channel::Device && !is_paired() {
            return Err(Status::permission_denied("that device is not paired"));
        } else if answer.note.len() > MAX_NOTE {
            return Err(Status::invalid_argument("a note has at most 4,000 bytes"));
        }
        let by = if channel == Channel::Device { shown(&answer.device) } else { peer.describe() };
        let ending = Ending {
            channel,
            by,
            reach: answer.reach(),
            note: escape(answer.note.trim()).into(),
            ..Ending::default()
        };
        self.0
            .desk
            .answer(&answer.id, &answer.digest, Authority::Person, ending)
            .await
            .map(Response::new)
    }

    async fn announce(&self, request: Request<Presence>) -> Returned<Done> {
        let is_desktop = self.0.channels.admission(&*peer(&request)?) == Some(Channel::Desktop);
        let Presence { available, why_not, card_id } = request.into_inner();
        let id = Some(card_id.as_str()).filter(|id| !id.is_empty());
        if is_desktop && id.is_none() {
            self.0.channels.set_desktop(Facility { available, detail: shown(&why_not) });
        }
        let route = if is_desktop { Route::Desktop } else { Route::Device };
        let _ = self.0.desk.apply(Event::Route { id, route, open: available, why: &why_not });
        Ok(Response::new(Done {}))
    }
}

/// Returns when the watcher has gone, or has fallen behind.
async fn send_changes(
    daemon: &Arc<Daemon>,
    is_notifier: bool,
    to: &mpsc::Sender<Result<QueueChange, Status>>,
) -> Option<()> {
    let send = async |change| to.send(Ok(QueueChange { change: Some(change) })).await.ok();
    let (mut settings, mut code) =
        (daemon.channels.settings.subscribe(), daemon.channels.admission_code.subscribe());
    let first = *settings.borrow_and_update();
    send(Change::Settings(first)).await?;
    let (cards, mut changes) = daemon.desk.cards().await;
    for card in cards {
        send(Change::Raised(card)).await?;
    }
    send(Change::CaughtUp(Done {})).await?;
    loop {
        let change = tokio::select! {
            biased;
            _ = settings.changed() => Change::Settings(*settings.borrow_and_update()),
            _ = code.changed(), if is_notifier => Change::AdmissionCode(code.borrow_and_update().clone()),
            change = changes.recv() => Arc::unwrap_or_clone(change.ok()?),
        };
        send(change).await?;
    }
}
