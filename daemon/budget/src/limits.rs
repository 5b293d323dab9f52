//! The `[run_budget]` settings.

use serde::Deserialize;

/// The limits of every run. Zero turns a limit off.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Priced cost, in millionths of a dollar.
    pub max_usd_micros: u64,
    /// Tokens of models with no known price.
    pub max_unpriced_tokens: u64,
    /// Time in which the agent works.
    pub max_active_time_ms: u64,
    /// Model requests.
    pub turn_backstop: u64,
    /// What evidence leads to.
    pub escalation: Escalation,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_usd_micros: 5_000_000,
            max_unpriced_tokens: 5_000_000,
            max_active_time_ms: 3_600_000,
            turn_backstop: 150,
            escalation: Escalation::Warn,
        }
    }
}

impl Limits {
    /// Whether any limit that is on counts model usage.
    pub(crate) fn need_usage(&self) -> bool {
        self.max_usd_micros > 0 || self.max_unpriced_tokens > 0 || self.turn_backstop > 0
    }

    pub(crate) fn of(&self, limit: Limit) -> u64 {
        match limit {
            Limit::Cost => self.max_usd_micros,
            Limit::UnpricedTokens => self.max_unpriced_tokens,
            Limit::ActiveTime => self.max_active_time_ms,
            Limit::Turns => self.turn_backstop,
        }
    }
}

/// What evidence leads to.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(try_from = "String")]
pub enum Escalation {
    /// All evidence is reported.
    Warn,
    /// Exhaustion pauses; the rest is reported.
    Contain,
    /// All evidence pauses.
    Pause,
    /// Nothing happens.
    Disabled,
}

impl TryFrom<String> for Escalation {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        match word.trim().to_ascii_lowercase().as_str() {
            "warn" => Ok(Self::Warn),
            "contain" => Ok(Self::Contain),
            "pause" => Ok(Self::Pause),
            "disabled" => Ok(Self::Disabled),
            _ => {
                Err(format!("{word:?} is not an escalation; use warn, contain, pause or disabled"))
            }
        }
    }
}

/// One of the four limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// Priced cost.
    Cost,
    /// Tokens of models with no known price.
    UnpricedTokens,
    /// Time in which the agent works.
    ActiveTime,
    /// Model requests.
    Turns,
}

impl Limit {
    /// Every limit.
    pub const ALL: [Self; 4] = [Self::Cost, Self::UnpricedTokens, Self::ActiveTime, Self::Turns];

    /// A warning is due when no more than one part in so many is left.
    pub(crate) fn warning_share(self) -> u64 {
        if self == Self::ActiveTime { 4 } else { 5 }
    }
}
