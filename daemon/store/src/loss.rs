//! Words for what a repair could not bring back.

use approvald_base::clock::now_millis;
use jiff::Timestamp;

use crate::layout::{Gap, Loss};

const MAX_GAPS_NAMED: usize = 10;

/// What was found to be missing.
#[derive(Default)]
pub(crate) struct Missing {
    pub(crate) records: Vec<Gap>,
    /// Nothing is left that says whether any record followed this `seq`.
    pub(crate) unknown_after: Option<u64>,
    pub(crate) exits: bool,
    pub(crate) cards: bool,
    pub(crate) budgets: bool,
    /// Whole commits are gone, and with them the knowledge of what else they held.
    pub(crate) some_commits: bool,
}

impl Missing {
    /// `None` if nothing is missing.
    pub(crate) fn to_loss(&self) -> Option<Loss> {
        let mut parts = Vec::new();
        if !self.records.is_empty() {
            parts.push(describe(&self.records));
        }
        match self.unknown_after {
            Some(0) => parts.push("any journal entries that it had".into()),
            Some(seq) => parts.push(format!("any journal entries that followed entry {seq}")),
            None => {}
        }
        for (is_missing, what) in [
            (self.exits, "the exit status of some commands"),
            (self.cards, "some waiting cards"),
            (self.budgets, "the latest spending of some sessions' budgets"),
            (
                self.some_commits,
                "perhaps recent changes to waiting cards, budgets and exit statuses",
            ),
        ] {
            if is_missing {
                parts.push(what.into());
            }
        }
        if parts.is_empty() {
            return None;
        }
        let at = now_millis();
        let time = Timestamp::from_second(at / 1000).unwrap_or_default();
        let text = format!("The store was found damaged at {time}. Lost: {}.", parts.join("; "));
        Some(Loss { at, text })
    }
}

fn describe(gaps: &[Gap]) -> String {
    let name = |gap: &Gap| {
        if gap.first == gap.last {
            gap.first.to_string()
        } else {
            format!("{} to {}", gap.first, gap.last)
        }
    };
    let mut names: Vec<String> = gaps.iter().take(MAX_GAPS_NAMED).map(name).collect();
    if gaps.len() > MAX_GAPS_NAMED {
        names.push("and others".into());
    }
    match gaps.iter().map(|gap| gap.last - gap.first + 1).sum::<u64>() {
        1 => format!("journal entry {}", names[0]),
        count => format!("{count} journal entries ({})", names.join(", ")),
    }
}
