//! What one session has spent, and what follows from it.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::{Escalation, Limit, Limits};

const STALL_AT: u32 = 3;
/// A repeat is forgotten after this many other calls.
const CALLS_REMEMBERED: usize = 128;

/// An amount to add to a ledger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spend {
    /// Priced cost.
    pub usd_micros: u64,
    /// Tokens with no price.
    pub unpriced_tokens: u64,
    /// All tokens, priced or not.
    pub tokens: u64,
    /// Active time.
    pub active_ms: u64,
    /// Model requests.
    pub turns: u64,
}

/// What a call may do to the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Nothing.
    Reads,
    /// Unknown. The first run of such a call may be an edit; a repeat of it is not progress.
    Opaque,
    /// It edits.
    Edits,
}

/// The state of one limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Meter {
    /// The limit.
    pub limit: Limit,
    /// What is spent.
    pub used: u64,
    /// What may be, extensions included. Zero: no limit.
    pub max: u64,
}

/// A sign that a run needs looking at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// A fifth of a limit is left; for time, a quarter.
    Warning(Meter),
    /// A limit is used up.
    Exhaustion(Meter),
    /// The third identical call with no edit in between.
    Stall,
}

/// One limit's count. Each mark holds the maximum at which it was set, so a new maximum clears it.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
struct Count {
    used: u64,
    halves_added: u64,
    warning_reported: u64,
    warning_accepted: u64,
    exhaustion_reported: u64,
}

/// One session's budget. No method lowers a count.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Ledger {
    counts: [Count; 4],
    tokens: u64,
    extensions: u32,
    /// A stall has paused the run.
    stalled: bool,
    #[serde(skip)]
    stall_to_report: bool,
    #[serde(skip)]
    calls: VecDeque<(u64, u32)>,
}

impl Ledger {
    /// Adds to the counts, which stop at the largest number.
    pub fn spend(&mut self, spend: Spend) {
        let amounts = [spend.usd_micros, spend.unpriced_tokens, spend.active_ms, spend.turns];
        for (count, amount) in self.counts.iter_mut().zip(amounts) {
            count.used = count.used.saturating_add(amount);
        }
        self.tokens = self.tokens.saturating_add(spend.tokens);
    }

    /// Notes a call by its fingerprint.
    pub fn call(&mut self, fingerprint: u64, effect: Effect, limits: &Limits) {
        let earlier = self
            .calls
            .iter()
            .position(|call| call.0 == fingerprint)
            .and_then(|at| self.calls.remove(at));
        let times = earlier.map_or(1, |call| call.1.saturating_add(1));
        if effect == Effect::Edits || (effect == Effect::Opaque && earlier.is_none()) {
            // Other calls start afresh. They stay known, so that a loop of them is not new each time.
            self.calls.iter_mut().for_each(|call| call.1 = 0);
        }
        self.calls.truncate(CALLS_REMEMBERED - 1);
        self.calls.push_front((fingerprint, times));
        if times == STALL_AT {
            self.stall_to_report = true;
            self.stalled |= limits.escalation == Escalation::Pause;
        }
    }

    /// The person has given a new prompt, so earlier calls are no sign of a loop.
    pub fn prompted(&mut self) {
        self.calls.clear();
    }

    /// The evidence that has not been reported yet. Each piece is returned once.
    pub fn news(&mut self, limits: &Limits) -> Vec<Evidence> {
        let stall = std::mem::take(&mut self.stall_to_report).then_some(Evidence::Stall);
        if limits.escalation == Escalation::Disabled {
            return Vec::new();
        }
        let mut news = Vec::new();
        for meter in self.meters(limits) {
            let (count, evidence) = (&mut self.counts[meter.limit as usize], evidence(meter));
            let reported = match evidence {
                Some(Evidence::Exhaustion(_)) => &mut count.exhaustion_reported,
                Some(_) => &mut count.warning_reported,
                None => continue,
            };
            if std::mem::replace(reported, meter.max) != meter.max {
                news.extend(evidence);
            }
        }
        news.extend(stall);
        news
    }

    /// Why the run is paused. Empty if it is not.
    pub fn pause(&self, limits: &Limits) -> Vec<Evidence> {
        let standing = self
            .meters(limits)
            .into_iter()
            .filter_map(evidence)
            .chain(self.stalled.then_some(Evidence::Stall));
        let pauses = |evidence: &Evidence| match (limits.escalation, evidence) {
            (Escalation::Pause, Evidence::Warning(meter)) => {
                self.counts[meter.limit as usize].warning_accepted != meter.max
            }
            (Escalation::Pause, _) | (Escalation::Contain, Evidence::Exhaustion(_)) => true,
            _ => false,
        };
        standing.filter(pauses).collect()
    }

    /// Adds half of each original limit, and as many more halves as it takes for the run to go on.
    pub fn extend(&mut self, limits: &Limits) {
        for limit in Limit::ALL.into_iter().filter(|limit| limits.of(*limit) > 0) {
            let (count, original) = (&mut self.counts[limit as usize], limits.of(limit));
            let needed =
                count.used.checked_sub(original).map_or(0, |over| over / original.div_ceil(2) + 1);
            count.halves_added = count.halves_added.saturating_add(1).max(needed);
        }
        for meter in self.meters(limits).into_iter().filter(|meter| evidence(*meter).is_some()) {
            let count = &mut self.counts[meter.limit as usize];
            (count.warning_accepted, count.warning_reported) = (meter.max, meter.max);
        }
        self.extensions = self.extensions.saturating_add(1);
        self.stalled = false;
        self.calls.clear();
    }

    /// The state of each limit.
    pub fn meters(&self, limits: &Limits) -> [Meter; 4] {
        Limit::ALL.map(|limit| {
            let (count, original) = (self.counts[limit as usize], limits.of(limit));
            Meter {
                limit,
                used: count.used,
                max: original
                    .saturating_add(original.div_ceil(2).saturating_mul(count.halves_added)),
            }
        })
    }

    /// All tokens, priced or not.
    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    /// How often the budget has been extended.
    pub fn extensions(&self) -> u32 {
        self.extensions
    }
}

fn evidence(meter: Meter) -> Option<Evidence> {
    match meter.max.saturating_sub(meter.used) {
        _ if meter.max == 0 => None,
        0 => Some(Evidence::Exhaustion(meter)),
        left if left <= meter.max / meter.limit.warning_share() => Some(Evidence::Warning(meter)),
        _ => None,
    }
}

impl std::ops::Add for Spend {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            usd_micros: self.usd_micros.saturating_add(other.usd_micros),
            unpriced_tokens: self.unpriced_tokens.saturating_add(other.unpriced_tokens),
            tokens: self.tokens.saturating_add(other.tokens),
            active_ms: self.active_ms.saturating_add(other.active_ms),
            turns: self.turns.saturating_add(other.turns),
        }
    }
}
