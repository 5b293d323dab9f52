//! The last three lines: news, and the keys that work now.

use approvald_base::text::escape;
use approvald_sdk::{Card, Reach, proto::CardKind};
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
    let card = inbox.queue.chosen().filter(|_| inbox.view == View::Queue && !inbox.help);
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

    let general = [("Tab", "views"), ("?", "help"), ("q", "quit")];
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
    let offered = ALLOWS.iter().filter_map(|&(key, reach)| {
        let label = card.offer(reach)?.label.to_lowercase().replace("always allow", "always");
        let short = label.strip_prefix("allow ").filter(|_| reach != Reach::Once);
        Some((key.to_string(), short.unwrap_or(&label).to_owned()))
    });
    let mut offered: Vec<_> = offered.collect();
    if offered.len() == 1 && card.kind() == CardKind::ToolCall {
        offered.push(("Y".into(), "with a note".into()));
    }
    hints(offered.iter().map(|(key, what)| (key.as_str(), what.as_str())))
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
        return (line, hints([("Enter", "send"), ("Esc", "cancel")]));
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
