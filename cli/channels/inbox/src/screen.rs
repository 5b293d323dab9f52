//! Draws the inbox: tabs, a table, a closer look at the chosen row, and the keys.

mod canvas;
mod footer;

use std::ops::Range;

use approvald_sdk::{
    Card, Word,
    proto::{Mode, Risk},
};
use approvald_view::{self as view, Row, Span, Tone, seconds_left};
use ratatui::Frame;

use self::canvas::{Canvas, width};
use crate::{
    inbox::{Inbox, View},
    listing::{Listing, project_name},
};

/// The smallest screen on which a card can be read.
const MIN_COLUMNS: u16 = 40;
const MIN_LINES: u16 = 12;

const HELP: [(&str, &str); 16] = [
    ("Ctrl+Y", "allow once; or, after one of the next five keys:"),
    ("t", "allow this exact call for a while, in this session"),
    ("s", "allow what the card spells out, for the session"),
    ("P", "allow the same in this project, until revoked"),
    ("E", "allow the card's permission everywhere, until revoked"),
    ("A", "always allow this exact command"),
    ("n", "deny"),
    ("N  Y", "deny, or allow once, with a note for the agent"),
    ("v  Enter", "show the whole input"),
    ("↑ ↓  j k", "choose a card or row; scroll the whole input"),
    ("g  G", "the first and the last"),
    ("Space  b", "scroll down and up"),
    ("Tab  1-4", "change view"),
    ("m", "show the missed cards, or the waiting ones"),
    ("r", "revoke the chosen grant"),
    ("q", "quit; the cards go on waiting"),
];

pub fn draw(frame: &mut Frame, inbox: &mut Inbox, now: i64) {
    let size = frame.area();
    let mut canvas = Canvas { buffer: frame.buffer_mut(), colour: inbox.colour };
    if size.width < MIN_COLUMNS || size.height < MIN_LINES {
        let text = format!("The inbox needs {MIN_COLUMNS} columns and {MIN_LINES} lines.");
        return canvas.put_rows(0..canvas.height(), &[Row::ours(text, Tone::Caution)]);
    }
    tabs(&mut canvas, inbox);
    let middle = 2..canvas.height() - footer::LINES;
    match inbox.view {
        _ if inbox.help => {
            let row =
                |(keys, what)| Row::ours(format!("{keys:>11}  "), Tone::Key).and(what, Tone::Plain);
            canvas.put_rows(middle, &HELP.map(row));
        }
        View::Queue if inbox.shown().cards().is_empty() => {
            nothing_waits(&mut canvas, middle, inbox)
        }
        View::Queue => queue(&mut canvas, middle, inbox, now),
        _ => listing(&mut canvas, middle, &inbox.listing),
    }
    footer::draw(&mut canvas, inbox, now);
}

fn tabs(canvas: &mut Canvas, inbox: &Inbox) {
    let state = match inbox.status.mode() {
        _ if !inbox.connected => Span::new(" reconnecting…", Tone::Danger),
        _ if !inbox.admitted => Span::new(" locked", Tone::Caution),
        Mode::Unspecified => Span::new("", Tone::Plain),
        mode @ (Mode::Trust | Mode::Always) => {
            Span::new(format!(" mode {}", mode.word()), Tone::Caution)
        }
        mode => Span::new(format!(" mode {}", mode.word()), Tone::Faint),
    };
    let mut x = 0;
    for view in View::ALL {
        let (text, tone) = match (view, inbox.queue.cards().len()) {
            (View::Queue, waiting @ 1..) => (format!(" Queue ({waiting}) "), Tone::Strong),
            _ => (format!(" {view:?} "), Tone::Plain),
        };
        let tab = [Span::new(text, tone)];
        canvas.put(x, 0, &tab);
        if view == inbox.view {
            canvas.invert(x..x + width(&tab), 0);
        }
        x += width(&tab) + 1;
    }
    canvas.put_right(0, &[state]);
    canvas.rule(1);
}

fn nothing_waits(canvas: &mut Canvas, lines: Range<usize>, inbox: &Inbox) {
    let mut rows = vec![
        Row::BLANK,
        Row::ours("  Nothing waits.", Tone::Strong).and(" A new card rings.", Tone::Faint),
        Row::BLANK,
    ];
    let problems = inbox.status.problems.iter();
    rows.extend(problems.map(|text| Row::labelled("Problem", text, Tone::Danger)));
    rows.extend(inbox.missed.iter().cloned());
    canvas.put_rows(lines, &rows);
}

fn queue(canvas: &mut Canvas, lines: Range<usize>, inbox: &mut Inbox, now: i64) {
    let queue = if inbox.shows_missed { &inbox.missed_cards } else { &inbox.queue };
    let (cards, chosen_at) = (queue.cards(), queue.chosen_at());
    let Some(card) = queue.chosen() else { return };
    let table_lines = if inbox.reader.shows_details() {
        0
    } else {
        (lines.len() / 5).max(lines.len().saturating_sub(24))
    };
    let shown = window(chosen_at, cards.len(), table_lines);
    let mut y = lines.start;
    for at in shown {
        canvas.put_cells(y, &cells(&cards[at], canvas.columns(), now), at == chosen_at);
        y += 1;
    }
    if y > lines.start {
        canvas.rule(y);
        y += 1;
    }

    let place = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
    let placed = Card { position: place(chosen_at + 1), total: place(cards.len()), ..card.clone() };
    let title = [Span::new(view::title(card), Tone::Strong)];
    let heading = view::heading(&placed, now);
    if width(&title) + width(&heading.spans) + 2 <= canvas.columns() {
        canvas.put(0, y, &title);
        canvas.put_right(y, &heading.spans);
    } else {
        canvas.put(0, y, &title);
        canvas.put(0, y + 1, &heading.spans);
        y += 1;
    }
    let text = y + 2..lines.end;
    let shown = inbox.reader.show(card, canvas.columns(), text.len(), canvas.marks());
    for (y, line) in text.zip(shown) {
        canvas.put(0, y, line);
    }
}

fn cells(card: &Card, columns: usize, now: i64) -> Vec<(Span, usize)> {
    let risk = match card.risk() {
        Risk::Unspecified => "",
        Risk::Low => "low",
        Risk::Medium => "med",
        Risk::High => "HIGH",
        Risk::Irrecoverable => "!!!!",
    };
    let left = seconds_left(card.expires_at, now);
    let left = match left {
        _ if card.missed => String::new(),
        ..6_000 => format!("{:>2}:{:02}", left / 60, left % 60),
        _ => format!("{:>4}h", left / 3_600),
    };
    let place = match card.remote_host.as_str() {
        "" => project_name(&card.project).into(),
        host => format!("@{host}"),
    };
    let mut cells = vec![
        (Span::new(&card.code, Tone::Faint), 4),
        (Span::new(risk, view::risk(card.risk()).tone), 4),
    ];
    if columns >= 70 {
        cells.push((Span::new(&card.agent, Tone::Plain), 8));
        cells.push((Span::new(place, Tone::Faint), columns / 8));
    }
    cells.extend([(Span::new(&card.preview, Tone::Plain), 0), (Span::new(left, Tone::Faint), 5)]);
    cells
}

fn listing(canvas: &mut Canvas, lines: Range<usize>, listing: &Listing) {
    let Some(chosen) = listing.chosen() else {
        return canvas.put(2, lines.start + 1, &[Span::new(listing.if_empty, Tone::Strong)]);
    };
    let widths = || listing.columns.iter().map(|&(_, width)| width);
    let headings = listing.columns.iter().map(|&(heading, _)| Span::new(heading, Tone::Faint));
    canvas.put_cells(lines.start, &headings.zip(widths()).collect::<Vec<_>>(), false);

    let table_lines = (lines.len() / 3).max(lines.len().saturating_sub(11));
    let mut y = lines.start + 1;
    for at in window(listing.chosen_at, listing.items.len(), table_lines) {
        let cells: Vec<_> = listing.items[at].cells.iter().cloned().zip(widths()).collect();
        canvas.put_cells(y, &cells, at == listing.chosen_at);
        y += 1;
    }
    canvas.rule(y);
    let place = format!(" {} of {}", listing.chosen_at + 1, listing.items.len());
    canvas.put_right(y, &[Span::new(place, Tone::Faint)]);
    canvas.put_rows(y + 1..lines.end, &chosen.closer_look);
}

/// Which of `length` rows to show in `lines`, with the chosen one near the middle.
fn window(chosen: usize, length: usize, lines: usize) -> Range<usize> {
    let start = chosen.saturating_sub(lines / 2).min(length.saturating_sub(lines));
    start..length.min(start + lines)
}
