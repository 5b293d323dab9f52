//! The `Answering` service.

use std::sync::Arc;

use approvald_base::text::escape;
use approvald_proto::{
    Card, CardAnswer, CardName, Cards, Channel, Done, Facility, Presence, Proof, QueueChange,
    Settled, WatchRequest, answering_server::Answering, queue_change::Change,
};
use tokio::sync::mpsc;
use tonic::{Request, Response, Status};

use super::{Returned, Service, Stream, peer, stream_of};
use crate::{
    channels::{Channels, Route},
    queue::{Authority, Event, Queue},
    resolution::Resolution,
    text::shown,
};

const MAX_NOTE: usize = 4000;

#[tonic::async_trait]
impl Answering for Service {
    async fn admit(&self, request: Request<Proof>) -> Returned<Done> {
        let peer = peer(&request)?;
        let Some(proof) = request.into_inner().kind else {
            return Err(Status::invalid_argument("the proof is empty"));
        };
        self.0.channels.admit(&peer, proof).await?;
        Ok(Response::new(Done {}))
    }

    async fn show_admission_code(&self, request: Request<Done>) -> Returned<Done> {
        self.0.channels.show_code(&*peer(&request)?).await?;
        Ok(Response::new(Done {}))
    }

    async fn list_cards(&self, _: Request<Done>) -> Returned<Cards> {
        let (cards, _changes) = self.0.queue.cards().await;
        Ok(Response::new(Cards { cards }))
    }

    async fn list_missed_cards(&self, _: Request<Done>) -> Returned<Cards> {
        Ok(Response::new(Cards { cards: self.0.queue.missed_cards() }))
    }

    async fn get_card(&self, request: Request<CardName>) -> Returned<Card> {
        Ok(Response::new(self.0.queue.card(&request.get_ref().id).await?))
    }

    type WatchStream = Stream<QueueChange>;

    async fn watch(&self, request: Request<WatchRequest>) -> Returned<Stream<QueueChange>> {
        let (queue, channels) = (self.0.queue.clone(), self.0.channels.clone());
        let channel = channels.admission(&*peer(&request)?);
        let inbox = (request.get_ref().inbox && channel.is_some()).then(|| queue.open_inbox());
        let (changes, sent) = mpsc::channel(16);
        tokio::spawn(async move {
            let is_notifier = channel == Some(Channel::Desktop);
            tokio::select! {
                _ = send_changes(&queue, &channels, is_notifier, &changes) => {}
                () = changes.closed() => {}
            }
            drop(inbox);
            let behind = Status::aborted("this watcher fell too far behind; watch again");
            let _ = changes.send(Err(behind)).await;
        });
        Ok(Response::new(stream_of(sent)))
    }

    async fn refuse(&self, request: Request<CardName>) -> Returned<Settled> {
        let peer = peer(&request)?;
        let channel = self.0.channels.admission(&peer).unwrap_or(Channel::Anyone);
        let refusal = Resolution { channel, by: peer.describe(), ..Resolution::default() };
        let name = &request.get_ref().id;
        Ok(Response::new(self.0.queue.answer(name, "", Authority::Anyone, refusal).await?))
    }

    async fn answer(&self, request: Request<CardAnswer>) -> Returned<Settled> {
        let peer = peer(&request)?;
        let answer = request.into_inner();
        let Some(channel) = self.0.channels.admission(&peer) else {
            return Err(Status::permission_denied("the admission has ended"));
        };
        let by = match channel {
            Channel::Device => authority_of_device(&self.0.channels, &answer)?,
            _ => Authority::Person,
        };
        if answer.note.len() > MAX_NOTE {
            return Err(Status::invalid_argument("a note has at most 4,000 bytes"));
        }
        let resolution = Resolution {
            channel,
            by: if channel == Channel::Device { shown(&answer.device) } else { peer.describe() },
            reach: answer.reach(),
            note: escape(answer.note.trim()).into(),
            ..Resolution::default()
        };
        let settled = self.0.queue.answer(&answer.id, &answer.digest, by, resolution);
        Ok(Response::new(settled.await?))
    }

    async fn announce(&self, request: Request<Presence>) -> Returned<Done> {
        let is_desktop = self.0.channels.admission(&*peer(&request)?) == Some(Channel::Desktop);
        let Presence { available, why_not, card_id } = request.into_inner();
        let id = Some(card_id.as_str()).filter(|id| !id.is_empty());
        if is_desktop && id.is_none() {
            self.0.channels.set_desktop(Facility { available, detail: shown(&why_not) });
        }
        let route = if is_desktop { Route::Desktop } else { Route::Device };
        self.0.queue.tell(Event::Route { id, route, open: available, why: &why_not });
        Ok(Response::new(Done {}))
    }
}

/// What an answer from the relay link counts as. A phone allows nothing without its passkey.
fn authority_of_device(channels: &Channels, answer: &CardAnswer) -> Result<Authority, Status> {
    let Some(device) = channels.approver(&answer.device) else {
        return Err(Status::permission_denied("that device is not paired"));
    };
    Ok(match device.phone {
        None => Authority::Person,
        Some(_) if answer.verified => Authority::Passkey,
        Some(_) => Authority::Anyone,
    })
}

/// Returns when the watcher has gone, or has fallen behind.
async fn send_changes(
    queue: &Queue,
    channels: &Channels,
    is_notifier: bool,
    to: &mpsc::Sender<Result<QueueChange, Status>>,
) -> Option<()> {
    let send = async |change| to.send(Ok(QueueChange { change: Some(change) })).await.ok();
    let mut settings = channels.settings.subscribe();
    let mut code = channels.admission_code.subscribe();
    let first = *settings.borrow_and_update();
    send(Change::Settings(first)).await?;
    let (cards, mut changes) = queue.cards().await;
    for card in cards {
        send(Change::Raised(card)).await?;
    }
    send(Change::CaughtUp(Done {})).await?;
    loop {
        let change = tokio::select! {
            biased;
            _ = settings.changed() => Change::Settings(*settings.borrow_and_update()),
            _ = code.changed(), if is_notifier => {
                Change::AdmissionCode(code.borrow_and_update().clone())
            }
            change = changes.recv() => Arc::unwrap_or_clone(change.ok()?),
        };
        send(change).await?;
    }
}
