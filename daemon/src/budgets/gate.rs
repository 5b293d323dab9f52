//! One call's passage through its session's budget.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use approvald_budget::{Activity, Effect};
use approvald_proto::{self as pb, Outcome, action::Kind};
use approvald_store::Write;
use tonic::Status;

use super::{Run, UNSAVED_MILLIS, check_in, words};
use crate::{Daemon, call::Call, desk::Reply, ending::Ending, judge::Ruling};

/// A call that is a session of its own has no budget, and passes straight through.
pub(crate) struct Gate {
    run: Option<Arc<Run>>,
    has_waited: AtomicBool,
}

/// Stops the session's active time for as long as it is held.
pub(crate) struct CardWaits(Option<Arc<Run>>);

impl Gate {
    pub(crate) async fn enter(
        daemon: &Daemon,
        call: &Call,
        ruling: &Ruling,
        is_repeat: bool,
    ) -> Result<Self, Status> {
        let run = call
            .session
            .is_named()
            .then(|| daemon.budgets.run(&daemon.store, &call.session.key.id, true))
            .transpose()?;
        if let Some(run) = &run {
            run.read(
                ruling.config.clone(),
                call.request.session.as_ref().and_then(|session| session.transcript.as_ref()),
            )
            .await?;
            let (mut state, limits) = (run.state.lock(), &ruling.config.limits);
            let was_paused = !state.stored.ledger.pause(limits).is_empty();
            // A paused run does no work, however often it tries.
            state.note(if was_paused || is_repeat { Activity::Started } else { Activity::Working });
            if let Some(effect) = effect(call, ruling).filter(|_| !is_repeat && !was_paused) {
                state.stored.ledger.call(
                    approvald_budget::fingerprint(&call.fingerprint),
                    effect,
                    limits,
                );
            }
        }
        Ok(Self { run, has_waited: AtomicBool::new(false) })
    }

    /// While the run is paused, waits for the check-in. Gives the call's ending if it stays paused.
    pub(crate) async fn hold(
        &self,
        daemon: &Arc<Daemon>,
        call: &Call,
        reply: &Reply,
    ) -> Option<Ending> {
        let run = self.run.as_ref().filter(|run| !run.pause(&daemon.config().limits).is_empty())?;
        let _not_working = self.card_waits();
        let asked = check_in::raise(daemon, run, &call.peer, false);
        let mut note = String::new();
        if let Some(asked) =
            asked.filter(|_| !call.request.no_wait_on_pause && !call.request.auto_approve)
        {
            self.has_waited.store(true, Ordering::Relaxed);
            note = check_in::wait(asked, reply, call.request.timeout_secs)
                .await
                .map(|decision| decision.note)
                .unwrap_or_default();
        }
        let evidence: Vec<_> =
            run.pause(&daemon.config().limits).into_iter().map(|evidence| evidence.text).collect();
        let said =
            if note.is_empty() { String::new() } else { format!(" The user's note: {note}") };
        let resume = words::resume_line(daemon, &run.id);
        let why = format!(
            "{} Stop, and tell the user, who can let it go on with `{resume}`.{said}",
            evidence.join(" ")
        );
        (!evidence.is_empty()).then(|| Ending { note, ..Ending::new(Outcome::Paused, why) })
    }

    /// Whether the call was held, so that its ruling may be out of date.
    pub(crate) fn has_waited(&self) -> bool {
        self.has_waited.load(Ordering::Relaxed)
    }

    pub(crate) fn card_waits(&self) -> CardWaits {
        self.run.iter().for_each(|run| run.state.lock().note(Activity::CardRaised));
        CardWaits(self.run.clone())
    }

    /// What to write with the decision, before the next `await`, and the evidence to send with it.
    pub(crate) fn leave(
        &self,
        daemon: &Daemon,
        call: &Call,
        ruling: &Ruling,
        outcome: Outcome,
    ) -> (Vec<Write>, Vec<pb::Evidence>) {
        let Some(run) = &self.run else { return Default::default() };
        let waits = matches!(outcome, Outcome::Delegated | Outcome::Paused);
        run.state.lock().note(if waits { Activity::Waiting } else { Activity::Working });
        let news = if call.request.hold_evidence {
            Vec::new()
        } else {
            run.news(daemon, &call.session, &ruling.config.limits)
        };
        let evidence =
            if outcome == Outcome::Paused { run.pause(&ruling.config.limits) } else { news };
        (run.unsaved(UNSAVED_MILLIS).into_iter().collect(), evidence)
    }
}

impl Drop for CardWaits {
    fn drop(&mut self) {
        self.0.iter().for_each(|run| run.state.lock().note(Activity::CardSettled));
    }
}

/// `None` for a call that is rightly repeated.
fn effect(call: &Call, ruling: &Ruling) -> Option<Effect> {
    let conditions = &ruling.judgement.conditions;
    let writes = |file: &pb::FileAccess| {
        matches!(file.access(), pb::Access::Write | pb::Access::Edit | pb::Access::Delete)
    };
    Some(match &call.action {
        Kind::Bookkeeping(_) | Kind::Remote(_) => return None,
        Kind::Files(files) if files.accesses.iter().any(writes) => Effect::Edits,
        Kind::Shell(_) if ruling.judgement.parts.iter().any(|part| part.opaque) => Effect::Opaque,
        Kind::Shell(_) if conditions.edits => Effect::Edits,
        Kind::Tool(_) => Effect::Opaque,
        _ => Effect::Reads,
    })
}
