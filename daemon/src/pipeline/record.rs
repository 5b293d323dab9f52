//! The last stage: puts the decision on disk, gives any grant, and words the reply.

use std::sync::Arc;

use approvald_policy::{Need, Scope};
use approvald_proto::{Channel, Decision, Outcome, action::Kind};

use super::{ask::Resolved, execution};
use crate::{
    budgets::BudgetGuard, call::Call, channels::Channels, grants::Grants,
    installation::Installation, journal::Journal, judge::Judged, queue::Queue, sessions::Running,
    supervision::Supervision,
};

pub(crate) struct Recorder {
    pub(crate) installation: Arc<Installation>,
    pub(crate) journal: Arc<Journal>,
    pub(crate) channels: Arc<Channels>,
    pub(crate) queue: Arc<Queue>,
    pub(crate) grants: Arc<Grants>,
    pub(crate) supervision: Arc<Supervision>,
}

impl Recorder {
    pub(super) async fn record(
        &self,
        call: &Call,
        resolved: Resolved,
        budget: &BudgetGuard,
    ) -> Decision {
        let Resolved { judged, entry, resolution, card } = resolved;
        let resolution = self.queue.rejoin(&entry, resolution);
        let reach = resolution.reach;
        let evidence = budget.leave(call, resolution.outcome);
        let mut recorded = self.journal.record(entry, resolution, || budget.unsaved()).await;
        if let Some(card) = card {
            if matches!(call.need(), Some(Need::Variable(_))) {
                self.supervision.has_waited(&call.request.parent).await;
            }
            recorded.if_allowed(self.grants.give(call, &judged, reach, &card.preview)).await;
        }
        remember(call, &judged, recorded.decision(), recorded.seq());
        foresee(call, recorded.decision().outcome());
        decline(call, recorded.decision().outcome());

        let decision = Decision { evidence, ..recorded.announce() };
        execution::complete(
            &self.installation,
            &self.supervision,
            &self.channels,
            call,
            &judged,
            decision,
        )
    }
}

/// A gate that nobody has answered is asked before its command next starts, where the host's own
/// prompt can show it.
fn foresee(call: &Call, outcome: Outcome) {
    if matches!(outcome, Outcome::Lapsed | Outcome::Unattended | Outcome::Withdrawn)
        && let Some(command) = call.parent.as_ref().and_then(|parent| parent.fingerprint)
        && let Some(need) = call.need()
    {
        call.session.state.lock().foresee(command, need);
    }
}

/// A command runs on without a secret that it is denied. So do the session's later ones, unasked.
fn decline(call: &Call, outcome: Outcome) {
    if let Some(need) =
        call.need().filter(|need| need.can_do_without() && outcome == Outcome::Denied)
    {
        call.session.state.lock().declined.insert(need);
    }
}

/// Keeps a call that may now run, for its host's second request and for the report of its end.
fn remember(call: &Call, judged: &Judged, decision: &Decision, seq: u64) {
    let may_run = decision.outcome().goes_ahead() || decision.outcome() == Outcome::Delegated;
    // Nothing reports the end of a gate.
    if !may_run || matches!(call.action, Kind::Gate(_)) {
        return;
    }
    let is_second = call.first_request().is_some();
    let by_person = decision.outcome() == Outcome::Allowed
        && !matches!(decision.channel(), Channel::Policy | Channel::Here);
    let left_to_host = (decision.outcome() == Outcome::Delegated).then(|| {
        let permissions = judged.judgement.offers.scope.as_ref().and_then(Scope::permissions);
        permissions.into_iter().flatten().cloned().collect()
    });
    let mut state = call.session.state.lock();
    match state.running(call.key()) {
        // The snapshot, if any, goes by the first request's id.
        Some(first) if is_second => {
            first.seq = seq;
            first.left_to_host = left_to_host;
        }
        _ => state.started(Running {
            key: call.key().into(),
            id: call.request.id.clone(),
            code: decision.code.clone(),
            seq,
            call: call.exactly(),
            allowed_by: by_person.then(|| decision.channel()),
            left_to_host,
        }),
    }
}
