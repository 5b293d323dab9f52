//! What a card says, and in which order.

use approvald_base::text::{clip, duration};
use approvald_sdk::{
    Card, Outcome, Reach, Word,
    proto::{CardKind, CredentialKind, Entry, Line, LineKind, Risk},
};

use crate::{Margin, Row, Span, Tone};

/// The most that a name chosen by the asker may take of a line.
const NAME_COLUMNS: usize = 32;

/// The label of the agent's own account of a call, which ends a card's [`body`].
pub const AGENT_SAYS: &str = "Agent says";

/// Whole seconds from `now` to `deadline`, rounded up.
pub fn seconds_left(deadline: i64, now: i64) -> u64 {
    u64::try_from(deadline.saturating_sub(now)).unwrap_or(0).div_ceil(1000)
}

/// The question that the card puts.
pub fn title(card: &Card) -> &'static str {
    let is_change = |line: &Line| matches!(line.kind(), LineKind::Added | LineKind::Removed);
    match (card.kind(), card.credential_kind()) {
        _ if card.missed => "Allow this call's next try?",
        (CardKind::Budget, _) => "Let this run go on?",
        (CardKind::PolicyChange, _) => "Change approvald's policy?",
        (_, CredentialKind::Run) => "Give a command a credential?",
        (_, CredentialKind::Add) => "Store a credential?",
        (_, CredentialKind::Reveal) => "Reveal a credential?",
        (_, CredentialKind::Request) => "Send a credential?",
        _ if card.tool == "ask_user" => "The agent has a question",
        _ if card.excerpt.iter().any(is_change) => "Allow this edit?",
        _ => "Allow this call?",
    }
}

/// What to call the answer that refuses the card.
pub fn deny_label(card: &Card) -> &'static str {
    if card.kind() == CardKind::Budget { "Stop" } else { "Deny" }
}

/// How a request ended, in at most ten columns.
pub fn outcome(entry: &Entry) -> &'static str {
    match entry.outcome() {
        Outcome::Delegated if entry.ran => "host: ran",
        outcome => outcome.word(),
    }
}

/// A risk in words. The grave ones are in capitals, so that they stand out without colour.
pub fn risk(risk: Risk) -> Span {
    match risk {
        Risk::Unspecified => Span::new("unknown risk", Tone::Caution),
        Risk::Low => Span::new("low risk", Tone::Plain),
        Risk::Medium => Span::new("medium risk", Tone::Caution),
        Risk::High => Span::new("HIGH RISK", Tone::Danger),
        Risk::Irrecoverable => Span::new("IRRECOVERABLE", Tone::Danger),
    }
}

/// The card's risk, code, place in the queue and time left. It holds none of the asker's text.
pub fn heading(card: &Card, now: i64) -> Row {
    let mut row = Row { margin: Margin::None, spans: vec![risk(card.risk())] }
        .and(" · code ", Tone::Faint)
        .and(&card.code, Tone::Strong);
    if card.total > 1 {
        row = row.and(format!(" · {} of {}", card.position, card.total), Tone::Faint);
    }
    if card.missed {
        return row.and(" · ", Tone::Faint).and("missed", Tone::Caution);
    }
    let left = seconds_left(card.expires_at, now);
    let tone = if left <= 15 { Tone::Caution } else { Tone::Faint };
    row.and(" · ", Tone::Faint).and(format!("{} left", duration(left)), tone)
}

/// The input, and then what is known of it, gravest first.
///
/// The input is the card's `details` if it has them, and else its excerpt. `for_details` tells the
/// person how to see what an excerpt leaves out, as in "press v".
pub fn body(card: &Card, for_details: &str) -> Vec<Row> {
    let whole = !card.details.is_empty();
    let lines = if whole { &card.details } else { &card.excerpt };
    let mut rows: Vec<Row> = lines.iter().map(input).collect();
    if card.shortened && !whole {
        rows.push(Row::ours(format!("Shortened: {for_details} to see all of it."), Tone::Caution));
    }
    rows.push(Row::BLANK);

    let mut list = |label, texts: &[String], tone| {
        rows.extend(texts.iter().map(|text| Row::labelled(label, text, tone)));
    };
    let credentials: Vec<_> = card
        .credentials
        .iter()
        .map(|set| format!("{}: {}", set.name, set.variables.join(", ")))
        .collect();
    list("At stake", &card.consequences, Tone::Strong);
    list("Credentials", &credentials, Tone::Caution);
    list("Unconfined", &card.unconfined_parts, Tone::Caution);
    list("Why", &card.reasons, Tone::Plain);
    list("Warning", &card.warnings, Tone::Caution);

    if card.needs_passkey {
        let text = "Only a passkey on a paired phone can allow this.";
        rows.push(Row::labelled("Verify", text, Tone::Caution));
    }
    if !card.remote_host.is_empty() {
        rows.push(Row::labelled("On host", clip(&card.remote_host, NAME_COLUMNS), Tone::Caution));
    }
    rows.push(asker(card));
    if !card.cwd.is_empty() {
        rows.push(Row::labelled("In", &card.cwd, Tone::Plain));
    }
    if !card.description.is_empty() {
        rows.push(Row::labelled(AGENT_SAYS, format!("“{}”", card.description), Tone::Faint));
    }
    rows
}

/// What each allow that outlasts the card would cover, for the reaches that a surface can give.
pub fn offers(card: &Card, can_give: impl Fn(Reach) -> bool) -> Vec<Row> {
    let rows = card.offers.iter().filter(|offer| can_give(offer.reach())).filter_map(|offer| {
        let label = match offer.reach() {
            Reach::Once if card.kind() == CardKind::Budget => "Going on",
            Reach::Once if card.missed => "Next try",
            Reach::Unspecified | Reach::Once => return None,
            Reach::Timed => "Timed",
            Reach::Session => "Session",
            Reach::Project => "Project",
            Reach::Always => "Always",
            Reach::Everywhere => "Everywhere",
        };
        Some(Row::labelled(label, &offer.covers, Tone::Plain))
    });
    rows.collect()
}

fn input(line: &Line) -> Row {
    let spans = line.segments.iter().map(|segment| {
        let tone = match line.kind() {
            _ if segment.risky => Tone::Risky,
            LineKind::Text | LineKind::Note => Tone::Plain,
            LineKind::Added => Tone::Added,
            LineKind::Removed => Tone::Removed,
        };
        Span::new(&segment.text, tone)
    });
    Row { margin: Margin::Gutter(line.kind()), spans: spans.collect() }
}

fn asker(card: &Card) -> Row {
    let agent = if card.agent.is_empty() { "a command" } else { &card.agent };
    let mut row = Row::labelled("From", clip(agent, NAME_COLUMNS), Tone::Strong);
    if !card.tool.is_empty() && card.tool != card.agent {
        row = row.and(" · ", Tone::Faint).and(clip(&card.tool, 2 * NAME_COLUMNS), Tone::Plain);
    }
    if !card.session.is_empty() {
        row = row.and(format!(" · session {}", clip(&card.session, 12)), Tone::Faint);
    }
    row
}
