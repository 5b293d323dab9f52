//! The asking side.

use std::{sync::Arc, time::Duration};

use approvald_proto::{
    Card, CheckRequest, Decision, Event, Judgement, MAX_REQUEST_BYTES, Mode, OwnAnswer, Progress,
    Receipt, Request, Session, asking_client::AskingClient, event,
};
use prost::Message;
use tonic::{Status, Streaming, transport::Channel};

use crate::{Error, Home, Pending, new_id, pending::Call, transport::Link};

/// Asks whether tool calls may run. Clones share one connection, which is renewed when it breaks.
#[derive(Clone)]
pub struct Asker(Arc<Link>);

impl Asker {
    /// Connects to the daemon of `home`, starting it if need be.
    pub async fn connect(home: &Home) -> Result<Self, Error> {
        Link::connect(home, home.ask_socket()).await.map(Self)
    }

    /// Asks, and waits for the decision.
    pub async fn ask(&self, request: Request) -> Result<Decision, Error> {
        self.start(request).decision(|_| {}).await
    }

    /// Asks, for a caller that wants to know when a card is raised.
    pub fn start(&self, mut request: Request) -> Pending {
        if request.id.is_empty() {
            request.id = new_id();
        }
        Pending::new(Call::Ask(self.clone(), Box::new(request)))
    }

    /// Judges a request under `mode`, or the mode in force, without asking anyone.
    pub async fn check(&self, request: Request, mode: Option<Mode>) -> Result<Judgement, Error> {
        within_limit(&request)?;
        let check = CheckRequest { request: Some(request), mode: mode.unwrap_or_default().into() };
        self.call(&check, |mut client, check| async move { client.check(check).await }).await
    }

    /// Answers a card that this asker raised with `OwnPrompt::Terminal`.
    pub async fn answer_own(&self, card: &Card, allow: bool) -> Result<(), Error> {
        self.client()
            .answer_own(OwnAnswer { id: card.id.clone(), digest: card.digest.clone(), allow })
            .await?;
        Ok(())
    }

    /// Tells the daemon what a session has done.
    pub async fn report(
        &self,
        session: Option<Session>,
        kind: event::Kind,
    ) -> Result<Receipt, Error> {
        let id = if matches!(kind, event::Kind::Usage(_)) { new_id() } else { String::new() };
        let event = Event { session, kind: Some(kind), id };
        self.call(&event, |mut client, event| async move { client.report(event).await }).await
    }

    pub(crate) async fn send(
        &self,
        request: &Request,
        again: Option<Duration>,
    ) -> Result<Streaming<Progress>, Error> {
        within_limit(request)?;
        if let Some(grace) = again {
            self.0.renew(&self.0.home, grace).await?;
        }
        Ok(self.client().ask(request.clone()).await?.into_inner())
    }

    /// Makes a unary call, and once more on a new connection if the old one has broken.
    async fn call<M: Clone, T, F>(
        &self,
        message: &M,
        rpc: impl Fn(AskingClient<Channel>, M) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<tonic::Response<T>, Status>>,
    {
        match rpc(self.client(), message.clone()).await.map_err(Error::from) {
            Err(Error::Disconnected) => {
                self.0.renew(&self.0.home, Duration::ZERO).await?;
                Ok(rpc(self.client(), message.clone()).await?.into_inner())
            }
            reply => Ok(reply?.into_inner()),
        }
    }

    fn client(&self) -> AskingClient<Channel> {
        AskingClient::new(self.0.channel()).max_decoding_message_size(usize::MAX)
    }
}

fn within_limit(request: &Request) -> Result<(), Error> {
    match request.encoded_len() {
        ..=MAX_REQUEST_BYTES => Ok(()),
        size => {
            Err(Error::OverLimit(format!("the request is {size} bytes, over the limit of 8 MiB")))
        }
    }
}
