//! One call's passage through its session's budget.

use std::sync::Arc;

use approvald_base::hosts;
use approvald_budget::{Activity, Effect};
use approvald_proto::{self as pb, Outcome, action::Kind};
use approvald_store::Write;
use approvald_transcripts::fingerprint;

use super::{
    check_in::{self, Insist},
    run::{RunBudget, UNSAVED_MILLIS},
    service::{Budgets, IfMissing},
    words,
};
use crate::{call::Call, error::Result, judge::Judged, reply::Reply, resolution::Resolution};

pub(crate) struct BudgetGuard {
    budgets: Arc<Budgets>,
    /// `None` for a call that is a session of its own. It has no budget, and passes straight
    /// through.
    run: Option<Arc<RunBudget>>,
}

/// Whether the budget lets a call go on.
pub(crate) enum Clearance {
    Clear,
    /// It waited for a check-in, so its judgement may be out of date.
    ClearAfterWaiting,
    Paused(Resolution),
}

/// Stops the session's active time for as long as it is held.
pub(crate) struct CardWaits(Option<Arc<RunBudget>>);

impl Budgets {
    /// The guard for `call`, with its session's usage brought up to date.
    pub(crate) async fn guard(self: &Arc<Self>, call: &Call) -> Result<BudgetGuard> {
        // A gate or a call-out is part of a call that has been counted.
        if !call.session.is_named() || call.parent.is_some() {
            return Ok(BudgetGuard { budgets: self.clone(), run: None });
        }
        let run = self.run(&call.session.key.id, IfMissing::Create)?;
        run.read(self.settings.current(), call.request.session.as_ref()).await?;
        Ok(BudgetGuard { budgets: self.clone(), run: Some(run) })
    }
}

impl BudgetGuard {
    /// Counts the call. While the run is paused, waits for the check-in.
    pub(crate) async fn admit(&self, call: &Call, judged: &Judged, reply: &Reply) -> Clearance {
        let Some(run) = &self.run else { return Clearance::Clear };
        count(run, call, judged);
        if run.pause(&self.budgets.limits()).is_empty() {
            return Clearance::Clear;
        }

        let _not_working = self.card_waits();
        let check_in = self.budgets.raise_check_in(run, &call.peer, Insist::No);
        let may_wait = !call.request.no_wait_on_pause && !call.request.auto_approve;
        let mut note = String::new();
        if let Some(check_in) = check_in.filter(|_| may_wait)
            && let Some(decision) = check_in::wait(check_in, reply, call.request.timeout_secs).await
        {
            note = decision.note;
        }
        let evidence = run.pause(&self.budgets.limits());
        if evidence.is_empty() {
            return Clearance::ClearAfterWaiting;
        }

        let mut why: Vec<_> = evidence.into_iter().map(|evidence| evidence.text).collect();
        let resume = words::resume_line(&self.budgets.installation, &run.id);
        why.push(format!("Stop, and tell the user, who can let it go on with `{resume}`."));
        if !note.is_empty() {
            why.push(format!("The user's note: {note}"));
        }
        Clearance::Paused(Resolution {
            note,
            ..Resolution::unanswered(Outcome::Paused, why.join(" "))
        })
    }

    pub(crate) fn card_waits(&self) -> CardWaits {
        if let Some(run) = &self.run {
            run.state.lock().note(Activity::CardRaised);
        }
        CardWaits(self.run.clone())
    }

    /// Notes how the call ended, and gives the evidence to send with its decision.
    pub(crate) fn leave(&self, call: &Call, outcome: Outcome) -> Vec<pb::Evidence> {
        let Some(run) = &self.run else { return Vec::new() };
        let waits = matches!(outcome, Outcome::Delegated | Outcome::Paused);
        run.state.lock().note(if waits { Activity::Waiting } else { Activity::Working });
        let limits = self.budgets.limits();
        let news = if call.request.hold_evidence {
            Vec::new()
        } else {
            self.budgets.news(run, &call.session, &limits)
        };
        if outcome == Outcome::Paused { run.pause(&limits) } else { news }
    }

    /// What to commit together with the decision.
    pub(crate) fn unsaved(&self) -> Option<Write> {
        self.run.as_ref()?.unsaved(UNSAVED_MILLIS)
    }
}

impl Drop for CardWaits {
    fn drop(&mut self) {
        if let Some(run) = &self.0 {
            run.state.lock().note(Activity::CardSettled);
        }
    }
}

fn count(run: &RunBudget, call: &Call, judged: &Judged) {
    let limits = &judged.config.limits;
    let mut state = run.state.lock();
    // A paused run does no work, however often it tries.
    if call.is_repeat() || !state.stored.ledger.pause(limits).is_empty() {
        return state.note(Activity::Started);
    }
    state.note(Activity::Working);
    let is_metered = |session: &pb::Session| {
        session.transcript.is_some() || hosts::named(&session.agent).is_some()
    };
    if call.request.session.as_ref().is_some_and(is_metered) {
        state.stored.ledger.expect_usage();
    }
    if let Some(effect) = effect(call, judged) {
        let identity =
            fingerprint(&call.fingerprint) ^ fingerprint(call.request.variant.as_bytes());
        state.stored.ledger.call(identity, effect, limits);
    }
}

/// `None` for a call that is rightly repeated.
fn effect(call: &Call, judged: &Judged) -> Option<Effect> {
    let writes = |file: &pb::FileAccess| {
        matches!(file.access(), pb::Access::Write | pb::Access::Edit | pb::Access::Delete)
    };
    Some(match &call.action {
        // Codex sleeps by a tool of its own.
        Kind::Bookkeeping(_) if call.tool().ends_with("sleep") => Effect::Waits,
        Kind::Bookkeeping(_) | Kind::Remote(_) => return None,
        Kind::Shell(_) if judged.judgement.program_names.contains(&"sleep") => Effect::Waits,
        Kind::Files(files) if files.accesses.iter().any(writes) => Effect::Edits,
        Kind::Shell(_) if judged.judgement.parts.iter().any(|part| part.opaque) => Effect::Opaque,
        Kind::Shell(_) if judged.judgement.conditions.edits => Effect::Edits,
        Kind::Tool(_) => Effect::Opaque,
        _ => Effect::Reads,
    })
}
