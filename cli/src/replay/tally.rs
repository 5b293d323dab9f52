//! Counts the verdicts of a replay, and words the result.

use std::{cmp::Reverse, collections::BTreeMap};

use approvald_sdk::proto::{Judgement, Verdict};
use serde::Serialize;

use crate::table::{LongCell, table};

/// The rows that each list keeps.
const TOP: usize = 10;

#[derive(Default, Serialize)]
pub(super) struct Tally {
    commands: usize,
    proved: usize,
    confined: usize,
    asked: usize,
    denied: usize,
    /// Commands whose directory is gone, and which were judged in the current one.
    pub(super) moved: usize,
    pub(super) unreadable_lines: usize,
    reasons: Vec<Reason>,
    rules: Vec<Suggestion>,
    #[serde(skip)]
    by_cause: BTreeMap<String, (usize, String)>,
    #[serde(skip)]
    by_scope: BTreeMap<Vec<String>, usize>,
}

#[derive(Serialize)]
struct Reason {
    cause: String,
    cards: usize,
    example: String,
}

#[derive(Serialize)]
struct Suggestion {
    covers: Vec<String>,
    cards: usize,
}

impl Tally {
    pub(super) fn count(&mut self, judgement: Judgement) {
        self.commands += 1;
        match judgement.verdict() {
            Verdict::Allow => self.proved += 1,
            Verdict::Confine => self.confined += 1,
            Verdict::Deny | Verdict::Unspecified => self.denied += 1,
            Verdict::Ask => {
                self.asked += 1;
                let deciding = judgement.reasons.first();
                let part = judgement.parts.iter().find(|part| part.reasons.first() == deciding);
                if let Some((part, cause)) = part.and_then(|it| Some((it, it.causes.first()?))) {
                    let first = || (0, part.text.clone());
                    self.by_cause.entry(cause.clone()).or_insert_with(first).0 += 1;
                }
                if !judgement.scopes.is_empty() {
                    *self.by_scope.entry(judgement.scopes).or_default() += 1;
                }
            }
        }
    }

    /// Picks the commonest reasons, and the rules that answer the most cards.
    pub(super) fn rank(&mut self) {
        let reason = |(cause, (cards, example))| Reason { cause, cards, example };
        self.reasons = std::mem::take(&mut self.by_cause).into_iter().map(reason).collect();
        self.reasons.sort_by_key(|reason| Reverse(reason.cards));
        self.reasons.truncate(TOP);
        let rule = |(covers, cards)| Suggestion { covers, cards };
        self.rules = std::mem::take(&mut self.by_scope).into_iter().map(rule).collect();
        self.rules.sort_by_key(|rule| Reverse(rule.cards));
        self.rules.truncate(TOP);
    }

    pub(super) fn text(&self) -> String {
        let row = |verdict: &str, count: usize, meaning: &str| {
            let share = 100.0 * count as f64 / self.commands as f64;
            [verdict.to_owned(), count.to_string(), format!("{share:.1}%"), meaning.to_owned()]
        };
        let verdicts = [
            row("proved", self.proved, "runs with no card"),
            row("confined", self.confined, "runs in the sandbox, with no card"),
            row("asked", self.asked, "raises a card"),
            row("denied", self.denied, "is refused"),
        ];
        let mut text = format!("Judged {} shell commands. None was run.\n\n", self.commands);
        text += &table(["VERDICT", "COMMANDS", "SHARE", "MEANING"], verdicts, "", LongCell::Below);
        if !self.reasons.is_empty() {
            let row = |it: &Reason| [it.cause.clone(), it.cards.to_string(), it.example.clone()];
            text += "\n";
            text += &table(
                ["WHY IT ASKS", "CARDS", "FOR EXAMPLE"],
                self.reasons.iter().map(row),
                "",
                LongCell::Cut,
            );
        }
        if !self.rules.is_empty() {
            let row = |it: &Suggestion| [it.cards.to_string(), it.covers.join("; ")];
            text += "\n";
            text += &table(
                ["CARDS", "WOULD GO IF YOU ALLOWED"],
                self.rules.iter().map(row),
                "",
                LongCell::Cut,
            );
            text += "\nA card offers each of these as \"Allow in this project\".\n";
        }
        if self.moved > 0 {
            text += &format!(
                "\n{} ran in a directory that is gone, and were judged in this one.\n",
                self.moved
            );
        }
        if self.unreadable_lines > 0 {
            text += &format!(
                "\nLines left out because they are not JSON: {}.\n",
                self.unreadable_lines
            );
        }
        text
    }
}
