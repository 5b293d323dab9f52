//! The stream back to one asker.

use approvald_proto::{Card, Decision, Progress, progress::Step};
use tokio::sync::mpsc;

use crate::error::Result;

/// Takes any number of cards, and then one decision.
pub(crate) struct Reply(mpsc::Sender<Result<Progress>>);

impl Reply {
    /// A reply, and the end from which its steps are sent to the asker.
    pub(crate) fn new() -> (Self, mpsc::Receiver<Result<Progress>>) {
        let (sender, receiver) = mpsc::channel(2);
        (Self(sender), receiver)
    }

    pub(crate) async fn queued(&self, card: &Card) {
        self.send(Ok(Step::Queued(card.clone()))).await;
    }

    pub(crate) async fn decided(&self, decision: Result<Decision>) {
        self.send(decision.map(Step::Decision)).await;
    }

    /// Resolves once the asker has hung up.
    pub(crate) async fn gone(&self) {
        self.0.closed().await;
    }

    async fn send(&self, step: Result<Step>) {
        // An asker that has gone needs no reply.
        let _ = self.0.send(step.map(|step| Progress { step: Some(step) })).await;
    }
}
