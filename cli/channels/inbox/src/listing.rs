//! Sessions, grants and history, each as a table with a closer look at the chosen row.

use approvald_base::text::duration;
use approvald_sdk::{
    Outcome, Reach, Word,
    proto::{Channel, Entry, Grant, Limit, LineKind, Meter, SessionInfo},
};
use approvald_view::{self as view, Margin, Row, Span, Tone, seconds_left};

use crate::queue::stepped;

/// The lines of a past request's input that the closer look shows, and the length of each.
const INPUT_LINES: usize = 4;
const INPUT_COLUMNS: usize = 200;
const BAR_CELLS: u64 = 20;

/// A column's heading and width. The last column takes the rest of the line.
pub type Column = (&'static str, usize);

/// One table.
#[derive(Default)]
pub struct Listing {
    /// Empty until the daemon has answered.
    pub columns: &'static [Column],
    /// What to say if there are no items.
    pub if_empty: &'static str,
    pub items: Vec<Item>,
    pub chosen_at: usize,
}

/// One row of a table.
pub struct Item {
    /// Names it from one refresh to the next.
    pub key: String,
    pub cells: Vec<Span>,
    pub closer_look: Vec<Row>,
}

impl Listing {
    pub fn chosen(&self) -> Option<&Item> {
        self.items.get(self.chosen_at)
    }

    pub fn step(&mut self, by: isize) {
        self.chosen_at = stepped(self.chosen_at, by, self.items.len());
    }

    pub fn set_sessions(&mut self, sessions: &[SessionInfo], now: i64) {
        self.columns =
            &[("Agent", 8), ("Project", 12), ("Mode", 9), ("Cards", 5), ("Seen", 7), ("Budget", 0)];
        self.if_empty = "No agent is running.";
        self.set(sessions.iter().map(|info| session(info, now)).collect());
    }

    /// Returns whether another grant is now the chosen one.
    pub fn set_grants(&mut self, grants: &[Grant], now: i64) -> bool {
        self.columns = &[("Reach", 7), ("Ends", 13), ("Project", 14), ("Covers", 0)];
        self.if_empty = "No grant is in force.";
        self.set(grants.iter().map(|each| grant(each, now)).collect())
    }

    pub fn set_history(&mut self, entries: &[Entry], now: i64) {
        self.columns = &[("When", 7), ("Code", 4), ("Outcome", 10), ("Agent", 11), ("Input", 0)];
        self.if_empty = "Nothing has been decided yet.";
        let follows_newest = self.chosen_at == 0;
        self.set(entries.iter().rev().map(|each| entry(each, now)).collect());
        if follows_newest {
            self.chosen_at = 0;
        }
    }

    fn set(&mut self, items: Vec<Item>) -> bool {
        let chosen = self.chosen().map(|item| item.key.clone());
        let kept = items.iter().position(|item| Some(&item.key) == chosen.as_ref());
        self.chosen_at = kept.unwrap_or(self.chosen_at);
        self.items = items;
        self.step(0);
        chosen.is_some() && kept.is_none()
    }
}

/// A project's own name.
pub fn project_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Who decides on that channel, to follow "by".
pub fn decider(channel: Channel) -> Option<&'static str> {
    Some(match channel {
        Channel::Unspecified => return None,
        Channel::Policy => "the policy",
        Channel::Grant => "a grant",
        Channel::Desktop => "you, on the desktop",
        Channel::Passphrase | Channel::DesktopCode | Channel::Here => "you",
        Channel::Device => "a paired device",
        Channel::Host => "the agent's own prompt",
        Channel::Anyone => "a command on this machine",
    })
}

fn session(info: &SessionInfo, now: i64) -> Item {
    let budget = info.budget.clone().unwrap_or_default();
    let state = match budget.meters.iter().rev().max_by_key(|meter| filled(meter, 1000)) {
        _ if budget.paused => Span::new("PAUSED", Tone::Danger),
        Some(fullest) => {
            Span::new(format!("{} {}", meter_label(fullest), fullest.text), meter_tone(fullest))
        }
        None => plain(""),
    };
    let mut closer_look = vec![
        Row::labelled("Session", &info.id, Tone::Plain)
            .and(format!(" · process {}", info.owner_pid), Tone::Faint),
        Row::labelled("In", &info.project, Tone::Plain),
    ];
    closer_look.extend(budget.meters.iter().map(|meter| {
        let full = usize::try_from(filled(meter, BAR_CELLS)).unwrap_or(0);
        Row::labelled(meter_label(meter), "━".repeat(full), meter_tone(meter))
            .and("─".repeat(BAR_CELLS as usize - full), Tone::Faint)
            .and(format!("  {}", meter.text), Tone::Plain)
    }));
    let evidence = budget.evidence.iter();
    closer_look.extend(evidence.map(|sign| Row::labelled("Paused", &sign.text, Tone::Caution)));
    Item {
        key: format!("{} {}", info.owner_pid, info.id),
        cells: vec![
            Span::new(&info.agent, Tone::Strong),
            plain(project_name(&info.project)),
            plain(info.mode().word()),
            plain(if info.waiting == 0 { String::new() } else { info.waiting.to_string() }),
            age(info.active_at, now),
            state,
        ],
        closer_look,
    }
}

/// How many of `parts` are spent.
fn filled(meter: &Meter, parts: u64) -> u64 {
    meter.used.saturating_mul(parts).checked_div(meter.max).unwrap_or(0).min(parts)
}

fn meter_tone(meter: &Meter) -> Tone {
    match filled(meter, 5) {
        5 => Tone::Danger,
        4 => Tone::Caution,
        _ => Tone::Plain,
    }
}

fn meter_label(meter: &Meter) -> &'static str {
    match meter.limit() {
        Limit::Unspecified => "",
        Limit::Cost => "Cost",
        Limit::UnpricedTokens => "Tokens",
        Limit::ActiveTime => "Time",
        Limit::Turns => "Turns",
    }
}

fn grant(grant: &Grant, now: i64) -> Item {
    let ends = match grant.reach() {
        Reach::Timed => duration(seconds_left(grant.expires_at, now)),
        Reach::Session => "with session".into(),
        _ => "when revoked".into(),
    };
    let facts = [("Covers", &grant.covers), ("Session", &grant.session), ("In", &grant.project)];
    Item {
        key: grant.id.clone(),
        cells: vec![
            Span::new(grant.reach().word(), Tone::Strong),
            plain(ends),
            plain(project_name(&grant.project)),
            plain(&grant.covers),
        ],
        closer_look: labelled(facts).collect(),
    }
}

fn entry(entry: &Entry, now: i64) -> Item {
    let outcome = entry.outcome();
    let tone = match outcome {
        Outcome::Allowed | Outcome::Confined if entry.carded => Tone::Added,
        Outcome::Denied | Outcome::Blocked => Tone::Removed,
        Outcome::Lapsed | Outcome::Unattended | Outcome::Paused => Tone::Caution,
        _ => Tone::Plain,
    };
    let clip = |text| approvald_base::text::clip(text, INPUT_COLUMNS);
    let line =
        |text| Row { margin: Margin::Gutter(LineKind::Text), spans: vec![plain(clip(text))] };
    let mut closer_look: Vec<Row> = entry.input.lines().take(INPUT_LINES).map(line).collect();
    if entry.input.lines().nth(INPUT_LINES).is_some() {
        closer_look.push(Row::ours("Shortened: `approvalctl log` has all of it.", Tone::Caution));
    }

    let mut result = Row::labelled("Outcome", outcome.word(), tone);
    if let Some(by) = decider(entry.channel()) {
        result = result.and(format!(" by {by}"), Tone::Plain);
    }
    result.spans.extend([Span::new(" · ", Tone::Faint), view::risk(entry.risk())]);
    if let Some(status) = entry.exit_status {
        result = result.and(format!(" · exit status {status}"), Tone::Faint);
    }
    closer_look.extend([Row::BLANK, result]);
    let reasons = entry.reasons.iter().map(|reason| ("Why", reason));
    closer_look
        .extend(labelled([("Note", &entry.note), ("In", &entry.cwd)].into_iter().chain(reasons)));
    Item {
        key: entry.seq.to_string(),
        cells: vec![
            age(entry.at, now),
            Span::new(&entry.code, Tone::Faint),
            Span::new(view::outcome(entry), tone),
            plain(&entry.agent),
            plain(clip(&entry.input)),
        ],
        closer_look,
    }
}

/// A row for each fact that is known.
fn labelled<'a>(
    facts: impl IntoIterator<Item = (&'static str, &'a String)>,
) -> impl Iterator<Item = Row> {
    let known = facts.into_iter().filter(|(_, text)| !text.is_empty());
    known.map(|(label, text)| Row::labelled(label, text, Tone::Plain))
}

fn age(at: i64, now: i64) -> Span {
    let text = match (now - at).max(0) / 1000 {
        seconds @ ..60 => format!("{seconds}s ago"),
        seconds @ ..3_600 => format!("{}m ago", seconds / 60),
        seconds @ ..86_400 => format!("{}h ago", seconds / 3_600),
        seconds => format!("{}d ago", seconds / 86_400),
    };
    Span::new(text, Tone::Faint)
}

fn plain(text: impl AsRef<str>) -> Span {
    Span::new(text, Tone::Plain)
}
