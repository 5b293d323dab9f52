//! What follows when a session reports something.

use std::sync::Arc;

use approvald_proto::{Event, Receipt, Stage, event::Kind};
use approvald_store::Write;
use tonic::Status;

use crate::{Daemon, budgets, queue, rpc::Peer, snapshots};

const MAX_ID: usize = 64;

pub(crate) async fn report(
    daemon: &Arc<Daemon>,
    peer: &Peer,
    event: Event,
) -> Result<Receipt, Status> {
    let kind = event.kind.filter(|kind| !matches!(kind, Kind::Stage(stage) if Stage::try_from(*stage).unwrap_or_default() == Stage::Unspecified));
    let kind = kind.ok_or_else(|| Status::invalid_argument("the event says nothing"))?;
    if event.id.len() > MAX_ID {
        return Err(Status::invalid_argument("an event's id is at most 64 bytes"));
    }
    let mut session = daemon.sessions.of(peer, event.session.as_ref(), false)?;
    let mut writes = Vec::new();
    match &kind {
        Kind::Finished(finished) => {
            if !session.is_named() && session.state.lock().running(&finished.call).is_none() {
                session = daemon.sessions.of(peer, None, true)?;
            }
            let _ = daemon.desk.apply(queue::Event::MovedOn(&session.key, Some(&finished.call)));
            let call = session.state.lock().finished(&finished.call);
            if let Some(call) = call {
                snapshots::after(daemon, &call.id).await;
                writes.extend(finished.exit_status.map(|status| Write::Exited(call.seq, status)));
            }
        }
        _ if !session.is_named() => {
            return Err(Status::invalid_argument("the event names no session"));
        }
        Kind::Stage(stage) => {
            let _ = daemon.desk.apply(queue::Event::MovedOn(&session.key, None));
            if *stage == i32::from(Stage::Ended) {
                daemon.sessions.end(&session);
            }
        }
        Kind::Usage(_) => {}
    }
    let transcript = event.session.as_ref().and_then(|session| session.transcript.as_ref());
    let (budget, receipt) = budgets::report(daemon, &session, transcript, &event.id, &kind).await?;
    writes.extend(budget);
    if !writes.is_empty() {
        daemon
            .store
            .commit(writes)
            .await
            .map_err(|cause| Status::failed_precondition(cause.to_string()))?;
    }
    Ok(receipt)
}
