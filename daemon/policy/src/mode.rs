//! How much runs without a card.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

/// An approval mode. A stricter mode compares less than a looser one.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd)]
#[serde(try_from = "String")]
pub enum Mode {
    /// Nothing runs.
    Recommend,
    /// Every command and edit asks, and no grant applies.
    Advisory,
    /// Every shell command asks.
    Ask,
    /// Prove, confine or ask.
    #[default]
    Auto,
    /// What would ask runs, except the irrecoverable.
    Trust,
    /// Everything runs, unconfined.
    Always,
}

/// A word that names no mode.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a mode; use recommend, advisory, ask, auto, trust or always")]
pub struct UnknownMode(String);

impl Mode {
    /// Every mode, strictest first.
    pub const ALL: [Self; 6] =
        [Self::Recommend, Self::Advisory, Self::Ask, Self::Auto, Self::Trust, Self::Always];

    /// The mode's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Recommend => "recommend",
            Self::Advisory => "advisory",
            Self::Ask => "ask",
            Self::Auto => "auto",
            Self::Trust => "trust",
            Self::Always => "always",
        }
    }

    /// Reads one of the six names, in any letter case. [`FromStr`] also takes the aliases that the
    /// config and the environment may use.
    pub fn from_name(name: &str) -> Result<Self, UnknownMode> {
        Self::ALL
            .into_iter()
            .find(|mode| mode.name().eq_ignore_ascii_case(name.trim()))
            .ok_or_else(|| UnknownMode(name.to_owned()))
    }
}

impl FromStr for Mode {
    type Err = UnknownMode;

    fn from_str(text: &str) -> Result<Self, UnknownMode> {
        match text.trim().to_ascii_lowercase().as_str() {
            "off" => Ok(Self::Ask),
            "balanced" | "suggest" | "strict" => Ok(Self::Recommend),
            _ => Self::from_name(text),
        }
    }
}

impl TryFrom<String> for Mode {
    type Error = UnknownMode;

    fn try_from(text: String) -> Result<Self, UnknownMode> {
        text.parse()
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
