//! A request on its way to a decision.

use std::sync::Arc;

use approvald_proto::{Card, Change, Decision, Progress, Request};
use tonic::Streaming;

use crate::{
    Error, Step, request,
    resend::{Attempts, Next},
    transport::Link,
};

/// What is to be decided.
pub(crate) enum Subject {
    Request(Box<Request>),
    Change(Box<Change>),
}

/// A request that has not been decided yet. Dropping it withdraws its card.
///
/// It outlives a daemon restart: the request is sent again, and gets the same card.
#[must_use = "nothing is sent until this is awaited"]
pub struct Pending {
    link: Arc<Link>,
    subject: Subject,
    stream: Option<Streaming<Progress>>,
    attempts: Attempts,
}

impl Pending {
    pub(crate) fn new(link: Arc<Link>, subject: Subject) -> Self {
        Self { link, subject, stream: None, attempts: Attempts::default() }
    }

    /// Waits for the next step. Once it has given a card, it is safe to cancel and call again.
    pub async fn next(&mut self) -> Result<Step, Error> {
        loop {
            let read = self.read().await;
            match self.attempts.after(read)? {
                Next::Report(step) => return Ok(step),
                Next::Read => {}
                Next::Resend => self.stream = None,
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

    async fn read(&mut self) -> Result<Option<Progress>, Error> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => {
                if let Some(grace) = self.attempts.reconnect_grace() {
                    self.link.renew(&self.link.home, grace).await?;
                }
                self.stream.insert(send(&self.link, &self.subject).await?)
            }
        };
        Ok(stream.message().await?)
    }
}

async fn send(link: &Link, subject: &Subject) -> Result<Streaming<Progress>, Error> {
    let response = match subject {
        Subject::Request(request) => {
            request::within_limit(request)?;
            link.asking().ask(Request::clone(request)).await?
        }
        Subject::Change(change) => link.control().propose(Change::clone(change)).await?,
    };
    Ok(response.into_inner())
}
