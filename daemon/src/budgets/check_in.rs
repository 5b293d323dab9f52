//! The card that asks whether a paused run goes on. It is the only way to a larger budget.
//!
//! A session has at most one, which belongs to the daemon: any number of calls may wait for it, and
//! it stays when they leave.

use std::{sync::Arc, time::Duration};

use approvald_base::process::Process;
use approvald_proto::{Card, CardKind, Channel, Decision, Entry, Outcome, Risk};
use approvald_redact::mask;
use tokio::sync::watch;

use super::{
    run::{CheckIn, CheckInProgress, RunBudget},
    service::{Budgets, IfMissing},
    words,
};
use crate::{
    cards,
    error::{Error, Result},
    grants,
    journal::draft,
    peer::Peer,
    queue::{CardRequest, Kind, Raised},
    reply::Reply,
    resolution::Resolution,
    sessions::SessionKey,
    text::shown,
};

/// Whether to ask again after the person has declined.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Insist {
    No,
    Yes,
}

impl Budgets {
    /// `budget extend`: at once for a connection that is the channel `admitted_as`, and by the
    /// check-in for any other.
    pub(crate) async fn extend(
        self: &Arc<Self>,
        session: &str,
        peer: &Peer,
        admitted_as: Option<Channel>,
        reply: &Reply,
    ) -> Result<Decision> {
        let run = self.run(session, IfMissing::Fail)?;
        let Some(channel) = admitted_as else {
            let check_in = self.raise_check_in(&run, peer, Insist::Yes).ok_or(Error::Bug)?;
            return wait(check_in, reply, 0).await.ok_or(Error::Cancelled);
        };
        let entry = self.draft(&run, peer);
        let decision = self.conclude(&run, entry, Resolution::by_person(peer, channel)).await;
        run.state.lock().forget_refusal();
        self.settings.announce_policy_change();
        Ok(decision)
    }

    /// The session's check-in, raised now if there is none.
    pub(super) fn raise_check_in(
        self: &Arc<Self>,
        run: &Arc<RunBudget>,
        peer: &Peer,
        insist: Insist,
    ) -> Option<watch::Receiver<CheckInProgress>> {
        match &run.state.lock().check_in {
            CheckIn::Open(progress) => return Some(progress.clone()),
            CheckIn::Declined if insist == Insist::No => return None,
            CheckIn::Declined | CheckIn::None => {}
        }
        let (progress, followed) = watch::channel(CheckInProgress::default());
        run.state.lock().check_in = CheckIn::Open(followed.clone());
        let entry = self.draft(run, peer);
        let (this, run) = (self.clone(), run.clone());
        tokio::spawn(async move {
            let asked = this.ask(&run, &entry, &progress).await;
            let decision =
                this.conclude(&run, entry, asked.unwrap_or_else(Resolution::blocked)).await;
            let declined = decision.outcome() == Outcome::Denied;
            run.state.lock().check_in = if declined { CheckIn::Declined } else { CheckIn::None };
            progress.send_modify(|progress| progress.decision = Some(decision));
        });
        Some(followed)
    }

    fn draft(&self, run: &RunBudget, peer: &Peer) -> Entry {
        let limits = self.limits();
        let spent =
            run.state.lock().stored.ledger.meters(&limits).map(words::meter_line).join("\n");
        let why = Some("A larger budget is asked for.");
        let id = approvald_sdk::new_id();
        let mut entry =
            draft::of_change(&self.journal.store, id, peer, CardKind::Budget, &spent, why);

        let text = |text: &str| shown(&mask(text));
        entry.risk = Risk::Medium.into();
        entry.session = text(&run.id);
        if let Some(session) = self.sessions.list().iter().find(|session| session.key.id == run.id)
        {
            entry.project = text(&session.project());
            entry.agent = text(&session.state.lock().agent);
        }
        let evidence = run.pause(&limits);
        if !evidence.is_empty() {
            entry.reasons = evidence.into_iter().map(|evidence| evidence.text).collect();
        }
        entry
    }

    async fn ask(
        &self,
        run: &RunBudget,
        entry: &Entry,
        progress: &watch::Sender<CheckInProgress>,
    ) -> Result<Resolution> {
        let limits = self.limits();
        let mut ledger = run.state.lock().stored.ledger.clone();
        let was_paused = !ledger.pause(&limits).is_empty();
        let extensions = ledger.extensions();
        ledger.extend(&limits);
        let covers = format!("raises the limits to {}", words::limits(ledger.meters(&limits)));
        let card = Card {
            offers: vec![grants::once("Go on", covers)],
            preview: entry.reasons.join(" "),
            ..cards::of_entry(entry)
        };

        let session = SessionKey { id: run.id.clone(), ..SessionKey::default() };
        let daemon = Process::current().unwrap_or_default().id;
        let request = CardRequest::new(Kind::Budget, session, daemon);
        let mut changes = self.settings.policy_changes();
        let mut waiting = match self.queue.raise(entry, request, async { Ok(card) }).await? {
            Raised::Waiting(waiting) => waiting,
            Raised::Resolved(resolution) => return Ok(resolution),
        };
        progress.send_modify(|progress| progress.card = Some(waiting.card.clone()));
        loop {
            tokio::select! {
                exit = waiting.exit() => return Ok(Resolution::from(exit).of_card(&waiting.card)),
                _ = changes.changed() => {}
            }
            // The person may have extended the budget another way, or raised the limits.
            let is_lifted = was_paused && run.pause(&self.limits()).is_empty();
            if is_lifted || run.state.lock().stored.ledger.extensions() != extensions {
                waiting.cover();
            }
        }
    }

    /// Records the resolution. An allow extends the budget, once that is on disk.
    async fn conclude(&self, run: &RunBudget, entry: Entry, resolution: Resolution) -> Decision {
        let mut recorded = self.journal.record(entry, resolution, || None).await;
        let extend = async {
            {
                let mut state = run.state.lock();
                state.stored.ledger.extend(&self.limits());
                state.is_dirty = true;
            }
            self.journal.store.commit(Vec::from_iter(run.unsaved(0))).await?;
            Ok(())
        };
        recorded.if_allowed(extend).await;
        recorded.announce()
    }
}

/// Passes the check-in's card to an asker, and waits for its decision, or until the asker gives up.
pub(super) async fn wait(
    mut check_in: watch::Receiver<CheckInProgress>,
    reply: &Reply,
    timeout_secs: u32,
) -> Option<Decision> {
    let follow = async {
        let has_begun = |it: &CheckInProgress| it.card.is_some() || it.decision.is_some();
        let card = check_in.wait_for(has_begun).await.ok()?.card.clone();
        if let Some(card) = card {
            reply.queued(&card).await;
        }
        check_in.wait_for(|it| it.decision.is_some()).await.ok()?.decision.clone()
    };
    let timeout = Duration::from_secs(timeout_secs.into());
    tokio::select! {
        decision = follow => decision,
        () = reply.gone() => None,
        () = tokio::time::sleep(timeout), if timeout_secs > 0 => None,
    }
}
