//! The card that asks whether a paused run goes on. It is the only way to a larger budget.
//!
//! A session has at most one, which belongs to the daemon: any number of calls may wait for it, and
//! it stays when they leave.

use std::{sync::Arc, time::Duration};

use approvald_proto::{Card, CardKind, Decision, Entry, Outcome, Risk};
use approvald_redact::mask;
use tokio::sync::watch;
use tonic::Status;

use super::{Run, words};
use crate::{
    Daemon, card, changes,
    desk::{self, Reply, Seat},
    ending::Ending,
    grants, journal,
    queue::{Exit, Kind, Prompt},
    rpc::Peer,
    sessions::SessionKey,
};

#[derive(Default)]
pub(super) enum CheckIn {
    #[default]
    None,
    Open(watch::Receiver<Step>),
    /// The person said stop. An agent that keeps trying does not get to ask again.
    Declined,
}

#[derive(Clone, Default)]
pub(super) struct Step {
    card: Option<Arc<Card>>,
    decision: Option<Decision>,
}

impl CheckIn {
    pub(super) fn prompted(&mut self) {
        if matches!(self, Self::Declined) {
            *self = Self::None;
        }
    }
}

/// The session's check-in, raised now if there is none. After a refusal, only if `insist`.
pub(super) fn raise(
    daemon: &Arc<Daemon>,
    run: &Arc<Run>,
    peer: &Peer,
    insist: bool,
) -> Option<watch::Receiver<Step>> {
    match &run.state.lock().check_in {
        CheckIn::Open(steps) => return Some(steps.clone()),
        CheckIn::Declined if !insist => return None,
        CheckIn::Declined | CheckIn::None => {}
    }
    let (steps, followed) = watch::channel(Step::default());
    run.state.lock().check_in = CheckIn::Open(followed.clone());
    let (daemon, run, mut entry) = (daemon.clone(), run.clone(), draft(daemon, run, peer));
    tokio::spawn(async move {
        let ending = ask(&daemon, &run, &mut entry, &steps)
            .await
            .unwrap_or_else(|failure| Ending::blocked(failure.message()));
        let decision = conclude(&daemon, &run, entry, ending).await;
        run.state.lock().check_in =
            if decision.outcome() == Outcome::Denied { CheckIn::Declined } else { CheckIn::None };
        steps.send_modify(|step| step.decision = Some(decision));
    });
    Some(followed)
}

/// Passes the check-in's card to an asker, and waits for its decision, or until the asker gives up.
pub(super) async fn wait(
    mut steps: watch::Receiver<Step>,
    reply: &Reply,
    timeout_secs: u32,
) -> Option<Decision> {
    let follow = async {
        let card = steps
            .wait_for(|step| step.card.is_some() || step.decision.is_some())
            .await
            .ok()?
            .card
            .clone();
        if let Some(card) = card {
            reply.queued(&card).await;
        }
        steps.wait_for(|step| step.decision.is_some()).await.ok()?.decision.clone()
    };
    tokio::select! {
        decision = follow => decision,
        () = reply.gone() => None,
        () = tokio::time::sleep(Duration::from_secs(timeout_secs.into())), if timeout_secs > 0 => None,
    }
}

/// `budget extend`: at once for an admitted connection, and by the check-in for any other.
pub(crate) async fn extend(
    daemon: &Arc<Daemon>,
    peer: &Peer,
    session: &str,
    reply: &Reply,
) -> Result<Decision, Status> {
    let run = daemon.budgets.run(&daemon.store, session, false)?;
    let Some(channel) = daemon.channels.admission(peer) else {
        let steps = raise(daemon, &run, peer, true)
            .ok_or_else(|| Status::internal("no check-in could be raised"))?;
        return wait(steps, reply, 0).await.ok_or_else(|| Status::cancelled("the caller left"));
    };
    let decision =
        conclude(daemon, &run, draft(daemon, &run, peer), changes::by_person(peer, channel)).await;
    run.state.lock().check_in.prompted();
    daemon.gate.send_replace(());
    Ok(decision)
}

fn draft(daemon: &Daemon, run: &Run, peer: &Peer) -> Entry {
    let limits = daemon.config().limits;
    let spent = run.state.lock().stored.ledger.meters(&limits).map(words::meter_line).join("\n");
    let entry = changes::draft(
        daemon,
        approvald_sdk::new_id(),
        peer,
        CardKind::Budget,
        &spent,
        Some("A larger budget is asked for."),
    );
    let evidence: Vec<_> = run.pause(&limits).into_iter().map(|evidence| evidence.text).collect();
    let session = daemon.sessions.list().into_iter().find(|session| session.key.id == run.id);
    let text = |text: &str| card::shown(&mask(text));
    let project = session.as_ref().map(|session| text(&session.project())).unwrap_or_default();
    let agent = session.map_or(entry.agent.clone(), |session| text(&session.state.lock().agent));
    let reasons = if evidence.is_empty() { entry.reasons.clone() } else { evidence };
    Entry { agent, project, session: text(&run.id), risk: Risk::Medium.into(), reasons, ..entry }
}

async fn ask(
    daemon: &Arc<Daemon>,
    run: &Run,
    entry: &mut Entry,
    steps: &watch::Sender<Step>,
) -> Result<Ending, Status> {
    let limits = daemon.config().limits;
    let mut extended = run.state.lock().stored.ledger.clone();
    let (was_paused, extensions) = (!extended.pause(&limits).is_empty(), extended.extensions());
    extended.extend(&limits);
    let offers = vec![grants::once(
        "Go on",
        format!("raises the limits to {}", words::limits(extended.meters(&limits))),
    )];
    let mut card = Card { offers, ..card::of_entry(entry) };
    card.preview = entry.reasons.join(" ");

    let asker = crate::os::find(std::process::id()).unwrap_or_default().process;
    let session = SessionKey { id: run.id.clone(), ..SessionKey::default() };
    let seat = Seat {
        kind: Kind::Budget,
        session,
        asker,
        prompt: Prompt::None,
        timeout_secs: 0,
        is_remote: false,
    };
    let mut gate = daemon.gate.subscribe();
    let mut waiting = match desk::raise(daemon, entry, seat, async { Ok(card) }).await? {
        Ok(waiting) => waiting,
        Err(ending) => return Ok(ending),
    };
    steps.send_modify(|step| step.card = Some(waiting.card.clone()));
    loop {
        tokio::select! {
            exit = &mut waiting.left => return Ok(Ending::of_exit(exit.unwrap_or(Exit::Withdrawn))),
            _ = gate.changed() => {
                // The person has extended the budget another way, or raised the limits.
                let is_lifted = was_paused && run.pause(&daemon.config().limits).is_empty();
                if is_lifted || run.state.lock().stored.ledger.extensions() != extensions {
                    daemon.desk.cover(&entry.id);
                }
            }
        }
    }
}

/// Records the ending. An allow extends the budget, once that is on disk.
async fn conclude(daemon: &Daemon, run: &Run, entry: Entry, ending: Ending) -> Decision {
    let mut saved = None;
    let extend = || {
        let limits = daemon.config().limits;
        let mut state = run.state.lock();
        state.stored.ledger.extend(&limits);
        state.is_dirty = true;
        drop(state);
        saved = Some(daemon.store.commit(run.unsaved(0).into_iter().collect()));
        Ok(())
    };
    let decision = journal::record(daemon, entry, ending, Vec::new(), extend).await.decision;
    if let Some(saved) = saved {
        let _ = saved.await;
    }
    decision
}
