//! What follows when a session reports something.

use std::{sync::Arc, time::Duration};

use approvald_proto::{Event, Finished, Receipt, Stage, event::Kind};
use approvald_store::Write;

use super::hints::Hints;
use crate::{
    budgets::Budgets,
    error::{Error, Result},
    peer::Peer,
    queue::{self, Queue},
    sessions::{Running, Session, Sessions},
    snapshots::Snapshots,
    supervision::Supervision,
};

const MAX_ID: usize = 64;

pub(crate) struct Events {
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) queue: Arc<Queue>,
    pub(crate) snapshots: Arc<Snapshots>,
    pub(crate) supervision: Arc<Supervision>,
    pub(crate) budgets: Arc<Budgets>,
    pub(crate) hints: Hints,
}

impl Events {
    pub(crate) async fn report(&self, peer: &Peer, event: Event) -> Result<Receipt> {
        let kind = event.kind.as_ref().filter(|kind| says_something(kind));
        let kind = kind.ok_or_else(|| Error::invalid("the event says nothing"))?;
        if event.id.len() > MAX_ID {
            return Err(Error::invalid("an event's id is at most 64 bytes"));
        }
        let mut session = if event.parent.is_empty() {
            self.sessions.of(peer, event.session.as_ref(), false)?
        } else {
            self.sessions.resume(&self.supervision.caller_of(peer, &event.parent)?)
        };
        let mut writes = Vec::new();
        let mut hint = None;
        match kind {
            Kind::Finished(finished) => {
                // Its request may have been taken into the session of an agent above it.
                if !session.is_named() && session.state.lock().running(&finished.call).is_none() {
                    session = self.sessions.of(peer, None, true)?;
                }
                if let Some(call) = self.finished(&session, finished).await {
                    writes.extend(match finished.exit_status {
                        Some(status) => Some(Write::Exited(call.seq, status)),
                        None => call.left_to_host.as_ref().map(|_| Write::Ran(call.seq)),
                    });
                    hint = call.left_to_host.and_then(|it| self.hints.after_yes(&session, it));
                }
            }
            _ if !session.is_named() => return Err(Error::invalid("the event names no session")),
            Kind::Stage(stage) => {
                self.queue.tell(queue::Event::MovedOn(&session.key, None));
                self.snapshots.moved_on(&session.key);
                if *stage == i32::from(Stage::Ended) {
                    self.sessions.end(&session);
                    self.queue.forget_missed(&session.key);
                    self.supervision.session_ended(&session.key);
                }
            }
            Kind::Usage(_) => {}
        }
        let mut receipt = self.budgets.report(&session, &event, writes).await?;
        receipt.evidence.extend(hint);
        Ok(receipt)
    }

    /// Closes the call's snapshot, and gives the call if it is known.
    async fn finished(&self, session: &Session, finished: &Finished) -> Option<Running> {
        self.queue.tell(queue::Event::MovedOn(&session.key, Some(&finished.call)));
        let call = session.state.lock().finished(&finished.call)?;
        self.supervision.call_finished(&call.id).await;
        let ran_for = finished.duration_ms.map(|time| Duration::from_millis(time.into()));
        self.snapshots.after(&call.id, ran_for).await;
        Some(call)
    }
}

fn says_something(kind: &Kind) -> bool {
    match kind {
        Kind::Stage(stage) => {
            Stage::try_from(*stage).is_ok_and(|stage| stage != Stage::Unspecified)
        }
        Kind::Finished(_) | Kind::Usage(_) => true,
    }
}
