//! The asking side.

use std::{sync::Arc, time::Duration};

use approvald_proto::{
    Card, Decision, Judgement, Mode, OwnAnswer, Receipt, Request, Session,
    asking_client::AskingClient, event,
};
use tonic::{Status, transport::Channel};

use crate::{Error, Home, Pending, pending::Subject, request, transport::Link};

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
    pub fn start(&self, request: Request) -> Pending {
        Pending::new(self.0.clone(), Subject::Request(Box::new(request::with_id(request))))
    }

    /// Judges a request under `mode`, or the mode in force, without asking anyone.
    pub async fn check(&self, request: Request, mode: Option<Mode>) -> Result<Judgement, Error> {
        let check = request::check(request, mode)?;
        self.call(&check, |mut client, check| async move { client.check(check).await }).await
    }

    /// Answers a card that this asker raised with `OwnPrompt::Terminal`.
    pub async fn answer_own(&self, card: &Card, allow: bool) -> Result<(), Error> {
        self.0
            .asking()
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
        let event = request::event(session, kind);
        self.call(&event, |mut client, event| async move { client.report(event).await }).await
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
        match rpc(self.0.asking(), message.clone()).await.map_err(Error::from) {
            Err(Error::Disconnected) => {
                self.0.renew(&self.0.home, Duration::ZERO).await?;
                Ok(rpc(self.0.asking(), message.clone()).await?.into_inner())
            }
            reply => Ok(reply?.into_inner()),
        }
    }
}
