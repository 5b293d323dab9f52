//! The stage that saves what a call may destroy, after the answer and just before the run.

use std::sync::Arc;

use approvald_proto::{Nesting, Outcome};

use super::ask::Resolved;
use crate::{call::Call, snapshots::Snapshots};

pub(crate) struct Saver {
    pub(crate) snapshots: Arc<Snapshots>,
}

#[must_use]
pub(super) enum Saved {
    /// It is saved, or has nothing at risk, or its card has said that undo does not cover it.
    Ready,
    /// Work that cannot be saved is never put at risk without a card. This says why.
    NeedsCard(String),
}

impl Saver {
    pub(super) async fn save(&self, call: &Arc<Call>, resolved: &Resolved) -> Saved {
        let Resolved { judged, entry, resolution, card } = resolved;
        let is_due = match resolution.outcome {
            Outcome::Allowed | Outcome::Delegated => true,
            // What runs in our own sandbox is saved when its ticket is redeemed.
            Outcome::Confined => {
                judged.placement.host_stands_in
                    || judged.judgement.conditions.hooks_only
                    || (call.request.host_sandbox && call.request.nesting() == Nesting::Impossible)
            }
            _ => false,
        };
        if !is_due || call.first_request().is_some() {
            return Saved::Ready;
        }
        let code = card.as_ref().map_or(&entry.code, |card| &card.code);
        let person_was_told = card.is_some() || resolution.outcome == Outcome::Delegated;
        match self.snapshots.before(call, judged, code).await {
            Err(cause) if !person_was_told => Saved::NeedsCard(format!(
                "What it would overwrite cannot be saved for undo: {cause}."
            )),
            _ => Saved::Ready,
        }
    }
}
