//! The stage that saves what a call may destroy, after the answer and just before the run.

use std::sync::Arc;

use approvald_policy::{Mode, Verdict};
use approvald_proto::{Nesting, Outcome, action::Kind};

use super::ask::Resolved;
use crate::{
    call::Call,
    cards::promises_undo,
    snapshots::{Shortfall, Snapshots},
    text::shown,
};

pub(crate) struct Saver {
    pub(crate) snapshots: Arc<Snapshots>,
}

#[must_use]
pub(super) enum Saved {
    /// It is saved, or has nothing at risk, or the person was not told that undo covers it.
    Ready,
    /// Work that cannot be saved is never put at risk without a card. This says why.
    NeedsCard(String),
    /// The person was promised an undo that there will not be. This says why it does not run.
    BrokenPromise(String),
}

impl Saver {
    pub(super) async fn save(&self, call: &Arc<Call>, resolved: &Resolved) -> Saved {
        if !is_due(call, resolved) {
            return Saved::Ready;
        }
        let Resolved { judged, entry, resolution, card } = resolved;
        let code = card.as_ref().map_or(&entry.code, |card| &card.code);
        let is_delegated = resolution.outcome == Outcome::Delegated;
        let Err(shortfall) = self.snapshots.before(call, judged, code, is_delegated).await else {
            return Saved::Ready;
        };
        // The host's prompt shows the resolution's reasons in place of a card.
        let told = match card {
            Some(card) => Some(card.consequences.join("\n")),
            None if is_delegated => Some(resolution.why.clone()),
            None => None,
        };
        // The person has said beforehand that what would ask may run.
        let is_waived = judged.verdict() < Verdict::Ask
            && !judged.judgement.conditions.needs_undo
            && (judged.judgement.granted || matches!(judged.mode, Mode::Trust | Mode::Always));
        match (told, shortfall) {
            (Some(told), Shortfall::Failed(cause)) if promises_undo(&told) => {
                Saved::BrokenPromise(format!(
                    "Its card said that undo would cover it, but saving failed: {}. \
                     Ask again, and the card will say so.",
                    shown(&cause)
                ))
            }
            (Some(_), _) => Saved::Ready,
            (None, _) if is_waived => Saved::Ready,
            (None, shortfall) => {
                self.snapshots.discard(call).await;
                Saved::NeedsCard(format!("Undo could not take it back: {shortfall}."))
            }
        }
    }
}

fn is_due(call: &Call, Resolved { judged, resolution, card, .. }: &Resolved) -> bool {
    let conditions = &judged.judgement.conditions;
    let may_run = resolution.outcome.goes_ahead() || resolution.outcome == Outcome::Delegated;
    // What runs in our own sandbox is saved when its ticket is redeemed.
    let may_run_in_hosts = judged.placement.host_stands_in
        || (call.request.host_sandbox && call.request.nesting() == Nesting::Impossible);
    let is_saved_later = conditions.confined && !conditions.hooks_only && !may_run_in_hosts;
    if !may_run || is_saved_later || matches!(call.action, Kind::Gate(_)) {
        return false;
    }
    // A host's second request has been saved already, unless the person has had time to edit since.
    call.first_request().is_none() || (resolution.outcome == Outcome::Allowed && card.is_some())
}
