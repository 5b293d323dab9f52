//! The tower layers in front of every service.

use std::{
    future::{Ready, ready},
    sync::Arc,
    task::{Context, Poll},
};

use approvald_proto::Channel;
use futures_util::future::Either;
use tonic::{Status, body::Body};
use tower::{Layer, Service, util::MapRequestLayer};

use crate::{channels::Channels, peer::Peer};

type Request = http::Request<Body>;

fn peer(request: &Request) -> Option<&Peer> {
    request.extensions().get::<Arc<Peer>>().map(Arc::as_ref)
}

/// Logs each call and its caller, at the `debug` level.
pub(super) fn trace() -> MapRequestLayer<fn(Request) -> Request> {
    MapRequestLayer::new(|request| {
        tracing::debug!(
            "{} from {}",
            request.uri().path(),
            peer(&request).map(Peer::describe).unwrap_or_default()
        );
        request
    })
}

/// Turns away other users, and calls that need a channel of the person's from those who hold none.
pub(super) fn admission(channels: Arc<Channels>) -> Admit<()> {
    Admit { channels, inner: () }
}

#[derive(Clone)]
pub(super) struct Admit<S> {
    channels: Arc<Channels>,
    inner: S,
}

impl<S> Layer<S> for Admit<()> {
    type Service = Admit<S>;

    fn layer(&self, inner: S) -> Admit<S> {
        Admit { channels: self.channels.clone(), inner }
    }
}

impl<S> Admit<S> {
    fn objection(&self, request: &Request) -> Option<&'static str> {
        let Some(peer) = peer(request).filter(|peer| peer.is_same_user) else {
            return Some("this approvald is another user's");
        };
        match (request.uri().path(), self.channels.admission(peer)) {
            ("/approvald.v1.Answering/Answer", None) => {
                Some("only a connection that gave the passphrase or a desktop code can answer")
            }
            ("/approvald.v1.Answering/Announce", Some(Channel::Desktop | Channel::Device)) => None,
            ("/approvald.v1.Answering/Announce", _) => {
                Some("only the daemon's own helpers can announce")
            }
            _ => None,
        }
    }
}

impl<S: Service<Request, Response = http::Response<Body>>> Service<Request> for Admit<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = Either<S::Future, Ready<Result<S::Response, S::Error>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        match self.objection(&request) {
            None => Either::Left(self.inner.call(request)),
            Some(objection) => {
                Either::Right(ready(Ok(Status::permission_denied(objection).into_http())))
            }
        }
    }
}
