//! Counts the verdicts of a replay, and words the result.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
};

use approvald_base::figures::count;
use approvald_sdk::proto::{Judgement, Verdict};
use serde::Serialize;

use crate::table::{LongCell, table};

/// The rows that each list keeps.
const TOP: usize = 10;

#[derive(Default, Serialize)]
pub(crate) struct Tally {
    pub(crate) calls: usize,
    /// How many of the calls are shell commands.
    pub(super) commands: usize,
    sessions: usize,
    proved: usize,
    confined: usize,
    asked: usize,
    denied: usize,
    /// The cards that are left for a person who takes every session grant.
    asked_with_session_grants: usize,
    /// Calls whose directory is gone, and which were judged in the current one.
    pub(super) moved: usize,
    pub(super) unreadable_lines: usize,
    /// Calls whose input a script computed, or that are not valid.
    pub(super) unreadable_calls: usize,
    reasons: Vec<Reason>,
    permissions: Vec<Saving>,
    rules: Vec<Suggestion>,
    #[serde(skip)]
    by_cause: BTreeMap<String, (usize, String)>,
    #[serde(skip)]
    by_scope: BTreeMap<Vec<String>, usize>,
    #[serde(skip)]
    by_permission: BTreeMap<String, usize>,
    /// For each session, what its grants would cover by now.
    #[serde(skip)]
    granted: HashMap<String, HashSet<String>>,
}

/// The cards that one permission alone would have answered.
#[derive(Serialize)]
struct Saving {
    name: String,
    cards: usize,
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
    pub(super) fn count(&mut self, session: &str, judgement: Judgement) {
        self.calls += 1;
        let granted = self.granted.entry(session.into()).or_default();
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
                let Judgement { scopes, permissions, .. } = judgement;
                let is_granted = !scopes.is_empty() && scopes.iter().all(|it| granted.contains(it));
                self.asked_with_session_grants += usize::from(!is_granted);
                granted.extend(scopes.iter().cloned());
                if let [permission] = &permissions[..] {
                    *self.by_permission.entry(permission.clone()).or_default() += 1;
                } else if !scopes.is_empty() {
                    *self.by_scope.entry(scopes).or_default() += 1;
                }
            }
        }
    }

    /// How many cards the permission with this name would have answered.
    pub(crate) fn saved_by(&self, name: &str) -> usize {
        self.by_permission.get(name).copied().unwrap_or(0)
    }

    /// Picks the commonest reasons, and the grants that answer the most cards.
    pub(super) fn rank(&mut self) {
        self.sessions = self.granted.len();
        let saving = |(name, &cards): (&String, _)| Saving { name: name.clone(), cards };
        self.permissions = self.by_permission.iter().map(saving).collect();
        self.permissions.sort_by_key(|saving| Reverse(saving.cards));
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
            let share = 100.0 * count as f64 / self.calls.max(1) as f64;
            [verdict.to_owned(), count.to_string(), format!("{share:.1}%"), meaning.to_owned()]
        };
        let verdicts = [
            row("proved", self.proved, "runs with no card"),
            row("confined", self.confined, "runs in the sandbox, with no card"),
            row("asked", self.asked, "raises a card"),
            row("denied", self.denied, "is refused"),
        ];
        let mut text = format!(
            "Judged {} shell commands and {} other calls, in {}. None was run.\n\n",
            self.commands,
            self.calls - self.commands,
            count(self.sessions, "session", false)
        );
        text += &table(["VERDICT", "CALLS", "SHARE", "MEANING"], verdicts, "", LongCell::Below);
        if self.asked_with_session_grants < self.asked {
            text += &format!(
                "\nWith every \"Allow for the session\" taken, {} of those cards would be left.\n",
                self.asked_with_session_grants
            );
        }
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
        if !self.permissions.is_empty() {
            let row = |it: &Saving| [it.cards.to_string(), it.name.clone()];
            let rows = self.permissions.iter().take(2 * TOP).map(row);
            text += "\n";
            text += &table(["CARDS", "WOULD GO WITH THE PERMISSION"], rows, "", LongCell::Cut);
            text +=
                "\n`approvalctl allow NAME` gives one in this project, or with `--everywhere`.\n";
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
        if self.unreadable_calls > 0 {
            text += &format!(
                "\nCalls left out because a script computed their input, or it is not valid: {}.\n",
                self.unreadable_calls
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
