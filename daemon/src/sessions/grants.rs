//! The grants that live with a session, in memory.

use approvald_base::clock::uptime_millis;
use approvald_policy::Rule;

/// One action in one directory, inside the sandbox or outside it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct ExactCall {
    pub(crate) fingerprint: [u8; 32],
    pub(crate) unconfined: bool,
}

pub(crate) struct TimedGrant {
    pub(crate) call: ExactCall,
    /// When it ends, in [`uptime_millis`].
    pub(crate) deadline: u64,
    /// The preview of its card.
    pub(crate) covers: String,
}

#[derive(Default)]
pub(crate) struct SessionGrants {
    timed: Vec<TimedGrant>,
    pub(crate) rules: Vec<Rule>,
}

impl SessionGrants {
    pub(crate) fn add(&mut self, rules: impl IntoIterator<Item = Rule>) {
        for rule in rules {
            if !self.rules.contains(&rule) {
                self.rules.push(rule);
            }
        }
    }

    pub(crate) fn has_timed(&mut self, call: ExactCall) -> bool {
        self.timed().iter().any(|grant| grant.call == call)
    }

    /// The timed grants that have not ended.
    pub(crate) fn timed(&mut self) -> &mut Vec<TimedGrant> {
        self.timed.retain(|grant| uptime_millis() < grant.deadline);
        &mut self.timed
    }
}
