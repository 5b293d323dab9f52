//! What the judge returns.

use std::sync::Arc;

use approvald_policy::{Judgement, Mode, Verdict, Workspace};
use approvald_proto::{Channel, Outcome};

use crate::{
    config::Config,
    confinement::Placement,
    resolution::Resolution,
    text::{MAX_ITEMS, items},
};

/// The policy's judgement of a call, and the circumstances in which it was made.
///
/// It is handed out only in an `Arc`, so nothing can change it. Whoever learns something new has
/// the call judged again.
pub(crate) struct Judged {
    pub(crate) judgement: Judgement,
    pub(crate) mode: Mode,
    pub(crate) config: Arc<Config>,
    pub(crate) workspace: Arc<Workspace>,
    pub(crate) placement: Placement,
    /// The call's files did not answer in time, so it was judged without them.
    pub(crate) timed_out: bool,
    /// The version of the settings and grants under which it was judged.
    pub(crate) policy_version: u64,
}

impl Judged {
    pub(crate) fn verdict(&self) -> Verdict {
        self.judgement.verdict
    }

    /// The reasons, fit to be shown, the deciding one first.
    pub(crate) fn reasons(&self) -> Vec<String> {
        items(self.judgement.reasons.iter().map(|reason| &reason.text), MAX_ITEMS)
    }

    /// How the call ends if nobody is asked.
    pub(crate) fn resolution(&self) -> Resolution {
        let channel = if self.judgement.granted { Channel::Grant } else { Channel::Policy };
        match self.verdict() {
            Verdict::Allow => Resolution::new(Outcome::Allowed, channel),
            Verdict::Confine => Resolution::new(Outcome::Confined, channel),
            Verdict::Ask | Verdict::Deny => Resolution::blocked(self.reasons().join(" ")),
        }
    }
}
