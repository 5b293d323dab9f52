//! The last three lines: news, and the keys that work now.

use approvald_base::text::escape;
use approvald_sdk::{Card, Reach, Word, proto::CardKind};
use approvald_view::{self as view, Span, Tone};
use unicode_width::UnicodeWidthChar;

use super::canvas::{Canvas, width};
use crate::{
    inbox::{Draft, Inbox, View},
    keys::ALLOWS,
};

pub const LINES: usize = 3;

pub fn draw(canvas: &mut Canvas, inbox: &Inbox, now: i64) {
    let y = canvas.height() - LINES;
    let card = inbox.shown().chosen().filter(|_| inbox.view == View::Queue && !inbox.help);
    canvas.rule(y);
    if let Some(message) = inbox.message(now) {
        canvas.put(0, y, &[message.clone(), Span::new(" ", Tone::Plain)]);
    }
    let more = match card.map_or((0, 0), |_| inbox.reader.out_of_view()) {
        (0, 0) => Span::new("", Tone::Plain),
        (above, 0) => Span::new(format!(" ↑ {above} more: b"), Tone::Faint),
        (_, below) => Span::new(format!(" ↓ {below} more: Space"), Tone::Caution),
    };
    canvas.put_right(y, &[more]);

    let missed = match (inbox.shows_missed, inbox.missed_cards.cards().len()) {
        (true, _) => Some("waiting".to_owned()),
        (false, count) => (count > 0).then(|| format!("missed ({count})")),
    };
    let missed = missed.as_deref().filter(|_| inbox.view == View::Queue).map(|what| ("m", what));
    let general = missed.into_iter().chain([("Tab", "views"), ("?", "help"), ("q", "quit")]);
    let (first, second) = match (&inbox.draft, card) {
        (Some(draft), _) => note(draft, inbox, canvas.columns()),
        _ if inbox.help => (Vec::new(), hints([("any key", "back")])),
        (None, Some(card)) => {
            let details = if inbox.reader.shows_details() { "back" } else { "details" };
            let deny = view::deny_label(card).to_lowercase();
            let own = [("n", deny.as_str()), ("N", "with a note"), ("v", details), ("↑↓", "move")];
            let allows = if inbox.admitted { allows(card) } else { unlock() };
            (allows, hints(own.into_iter().chain(general)))
        }
        (None, None) => {
            let first = match inbox.view {
                View::Grants if inbox.listing.chosen().is_some() => hints([("r", "revoke")]),
                View::Queue if !inbox.admitted => unlock(),
                _ => Vec::new(),
            };
            (first, hints(general))
        }
    };
    canvas.put(0, y + 1, &first);
    canvas.put(0, y + 2, &second);
}

fn unlock() -> Vec<Span> {
    hints([("u", "unlock, to be able to allow")])
}

fn allows(card: &Card) -> Vec<Span> {
    let once = card.offer(Reach::Once).map(|offer| offer.label.to_lowercase());
    let mut spans = hints(once.as_deref().map(|label| ("^Y", label)));
    let wider = ALLOWS.iter().filter(|(_, reach)| *reach != Reach::Once);
    let wider = wider.filter_map(|&(key, reach)| {
        let offer = card.offer(reach)?;
        let what = match reach {
            Reach::Timed => offer.label.trim_start_matches("Allow "),
            _ => reach.word(),
        };
        Some((key.to_string(), what))
    });
    let wider: Vec<_> = wider.collect();
    if !wider.is_empty() {
        spans.push(Span::new("or first: ", Tone::Faint));
        spans.extend(hints(wider.iter().map(|(key, what)| (key.as_str(), *what))));
    } else if once.is_some() && card.kind() == CardKind::ToolCall && !card.missed {
        spans.extend(hints([("Y", "with a note")]));
    }
    spans
}

fn note(draft: &Draft, inbox: &Inbox, columns: usize) -> (Vec<Span>, Vec<Span>) {
    let verb = if draft.answer.reach() == Reach::Unspecified { "Deny" } else { "Allow" };
    let mut line = vec![Span::new(format!("{verb} {} with the note: ", draft.code), Tone::Strong)];
    // The end of a long note stays in view.
    let text = escape(&draft.answer.note);
    let room = columns.saturating_sub(width(&line) + 1);
    let mut start = text.len();
    let mut used = 0;
    for (at, character) in text.char_indices().rev() {
        used += character.width().unwrap_or(1);
        if used > room {
            break;
        }
        start = at;
    }
    line.extend([Span::new(&text[start..], Tone::Plain), Span::new("▏", Tone::Key)]);

    if inbox.reader.has_id(&draft.answer.id) {
        let send = if verb == "Deny" { "Enter" } else { "^Y" };
        return (line, hints([(send, "send"), ("Esc", "cancel")]));
    }
    let mut gone = hints([("Esc", "close")]);
    gone.push(Span::new("That card has left the queue.", Tone::Danger));
    (line, gone)
}

fn hints<'a>(keys: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<Span> {
    let hint =
        |(key, what)| [Span::new(key, Tone::Key), Span::new(format!(" {what}  "), Tone::Plain)];
    keys.into_iter().flat_map(hint).collect()
}
