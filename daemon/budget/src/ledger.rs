//! What one session has spent, and what follows from it.

use serde::{Deserialize, Serialize};

use crate::{Effect, Escalation, Limit, Limits, Stall, repeats::Repeats};

/// After this many calls with no model usage at all, that is reported. One response can hold
/// several calls, and Claude Code writes it down only after the first of them.
const CALLS_BEFORE_ANY_USAGE: u32 = 10;
/// The same for a session whose usage was found at first, as before its host was upgraded.
const CALLS_SINCE_USAGE: u32 = 100;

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
    /// One call is made again and again.
    Stall(Stall),
    /// The agent makes calls, and no model usage is found for them.
    MissingUsage,
}

/// One limit's count. The last three fields each hold the maximum that was in force when that
/// happened, so raising the maximum lets it happen again.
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
    /// Calls that a model must have asked for, since its usage was last counted.
    calls_without_usage: u32,
    missing_usage_reported: bool,
    #[serde(skip)]
    last_stall: Option<Stall>,
    #[serde(skip)]
    stall_is_unreported: bool,
    #[serde(skip)]
    repeats: Repeats,
}

impl Ledger {
    /// Adds to the counts, which stop at the largest number.
    pub fn spend(&mut self, spend: Spend) {
        let amounts = [spend.usd_micros, spend.unpriced_tokens, spend.active_ms, spend.turns];
        for (count, amount) in self.counts.iter_mut().zip(amounts) {
            count.used = count.used.saturating_add(amount);
        }
        self.tokens = self.tokens.saturating_add(spend.tokens);
        if spend.usd_micros > 0 || spend.tokens > 0 {
            self.calls_without_usage = 0;
        }
    }

    /// Notes a call of an agent whose model usage should be known.
    pub fn expect_usage(&mut self) {
        self.calls_without_usage = self.calls_without_usage.saturating_add(1);
    }

    /// Whether usage was expected and has not come: none at all so far, or none for a long time.
    pub fn usage_is_missing(&self) -> bool {
        self.has_gone_without_usage(1)
    }

    fn has_gone_without_usage(&self, calls_before_any: u32) -> bool {
        let has_usage = self.tokens > 0 || self.counts[Limit::Cost as usize].used > 0;
        self.calls_without_usage >= if has_usage { CALLS_SINCE_USAGE } else { calls_before_any }
    }

    /// Notes a call by its fingerprint.
    pub fn call(&mut self, fingerprint: u64, effect: Effect, limits: &Limits) {
        if let Some(stall) = self.repeats.note(fingerprint, effect) {
            self.last_stall = Some(stall);
            self.stall_is_unreported = true;
            self.stalled |= limits.escalation == Escalation::Pause;
        }
    }

    /// The person has given a new prompt, so earlier calls are no sign of a loop.
    pub fn prompted(&mut self) {
        self.repeats.clear();
    }

    /// The evidence that has not been reported yet. Each piece is returned once.
    pub fn news(&mut self, limits: &Limits) -> Vec<Evidence> {
        let has_stalled = std::mem::take(&mut self.stall_is_unreported);
        if limits.escalation == Escalation::Disabled {
            return Vec::new();
        }
        let mut news = Vec::new();
        for meter in self.meters(limits) {
            let count = &mut self.counts[meter.limit as usize];
            let evidence = evidence(meter);
            let reported = match evidence {
                Some(Evidence::Exhaustion(_)) => &mut count.exhaustion_reported,
                Some(_) => &mut count.warning_reported,
                None => continue,
            };
            if std::mem::replace(reported, meter.max) != meter.max {
                news.extend(evidence);
            }
        }
        if has_stalled {
            news.push(self.stall());
        }
        if !self.missing_usage_reported
            && limits.need_usage()
            && self.has_gone_without_usage(CALLS_BEFORE_ANY_USAGE)
        {
            self.missing_usage_reported = true;
            news.push(Evidence::MissingUsage);
        }
        news
    }

    /// Why the run is paused. Empty if it is not.
    pub fn pause(&self, limits: &Limits) -> Vec<Evidence> {
        let standing = self
            .meters(limits)
            .into_iter()
            .filter_map(evidence)
            .chain(self.stalled.then(|| self.stall()));
        let pauses = |evidence: &Evidence| match (limits.escalation, evidence) {
            (Escalation::Pause, Evidence::Warning(meter)) => {
                self.counts[meter.limit as usize].warning_accepted != meter.max
            }
            (Escalation::Pause, _) | (Escalation::Contain, Evidence::Exhaustion(_)) => true,
            _ => false,
        };
        standing.filter(pauses).collect()
    }

    /// Only the pause is stored, so after a restart the stall is described as the plainest kind.
    fn stall(&self) -> Evidence {
        Evidence::Stall(self.last_stall.unwrap_or(Stall { times: 3, is_edit: false }))
    }

    /// Adds half of each original limit, and as many more halves as it takes for the run to go on.
    pub fn extend(&mut self, limits: &Limits) {
        for limit in Limit::ALL.into_iter().filter(|limit| limits.of(*limit) > 0) {
            let count = &mut self.counts[limit as usize];
            let original = limits.of(limit);
            let needed =
                count.used.checked_sub(original).map_or(0, |over| over / original.div_ceil(2) + 1);
            count.halves_added = count.halves_added.saturating_add(1).max(needed);
        }
        for meter in self.meters(limits).into_iter().filter(|meter| evidence(*meter).is_some()) {
            let count = &mut self.counts[meter.limit as usize];
            count.warning_accepted = meter.max;
            count.warning_reported = meter.max;
        }
        self.extensions = self.extensions.saturating_add(1);
        self.stalled = false;
        self.repeats.clear();
    }

    /// The state of each limit.
    pub fn meters(&self, limits: &Limits) -> [Meter; 4] {
        Limit::ALL.map(|limit| {
            let count = self.counts[limit as usize];
            let original = limits.of(limit);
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
