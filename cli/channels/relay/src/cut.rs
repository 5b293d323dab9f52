//! Cuts a card that is too large for one message.

use std::iter;

use approvald_sdk::{
    Card, Reach,
    proto::{Line, LineKind, Segment},
};
use prost::Message;

/// When the parts of a card other than its details are too large, each may keep one such share.
const SHARES: usize = 24;
const TOO_LARGE_TO_ALLOW: &str =
    "The part that asks is too large to show here, so here it can only be denied.";

/// Brings a card down to `bytes`, and says so on it. The risky part stays in view.
pub fn cut(card: &mut Card, bytes: usize) {
    let share = bytes / SHARES;
    let mut details = std::mem::take(&mut card.details);
    // Nobody should give a lasting grant on a card that they could not read in full.
    card.offers.retain(|offer| matches!(offer.reach(), Reach::Once | Reach::Timed));
    card.offers.iter_mut().for_each(|offer| cut_text(&mut offer.covers, share));
    if card.encoded_len() > bytes / 2 {
        cut_parts(card, share);
    }
    let warning = format!(
        "This card was cut to fit through the relay. \
         `approvalctl show {}` on the machine that asks has it all.",
        card.code
    );
    card.warnings.insert(0, warning);
    card.shortened = true;

    let note = line(LineKind::Note, "The rest did not fit through the relay. The excerpt, again:");
    card.details = iter::once(note).chain(card.excerpt.iter().cloned()).collect();
    if cut_lines(&mut details, bytes.saturating_sub(card.encoded_len())) {
        details.append(&mut card.details);
    }
    card.details = details;
}

/// Like [`cut`], but keeps every risky part in full, and not only what the excerpt has room for.
/// If those parts alone are too large, the card offers no allow.
pub fn cut_around_risks(card: &mut Card, bytes: usize) {
    let segments = card.details.iter().flat_map(|line| &line.segments);
    let risky: Vec<_> = segments
        .filter(|segment| segment.risky)
        .map(|segment| Line { segments: vec![segment.clone()], ..Line::default() })
        .collect();
    let risky_bytes: usize = risky.iter().map(|line| line.encoded_len()).sum();
    if risky_bytes > bytes / 2 {
        cut(card, bytes);
        card.offers.clear();
        card.warnings.insert(0, TOO_LARGE_TO_ALLOW.into());
    } else {
        cut(card, bytes - risky_bytes);
        if !risky.is_empty() {
            card.details.push(line(LineKind::Note, "Every part that asks, in full:"));
            card.details.extend(risky);
        }
    }
}

fn cut_parts(card: &mut Card, share: usize) {
    let Card { agent, session, project, cwd, tool, preview, description, .. } = card;
    for text in [agent, session, project, cwd, tool, preview, description] {
        cut_text(text, share / 2);
    }
    for list in
        [&mut card.reasons, &mut card.consequences, &mut card.warnings, &mut card.unconfined_parts]
    {
        cut_list(list, share * 2);
    }
    card.credentials.truncate(8);
    for set in &mut card.credentials {
        cut_text(&mut set.name, share / 16);
        cut_list(&mut set.variables, share / 8);
    }
    cut_lines(&mut card.excerpt, share * 3);
}

fn cut_text(text: &mut String, bytes: usize) {
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes));
        text.push('…');
    }
}

fn cut_list(list: &mut Vec<String>, bytes: usize) {
    let all = list.len();
    let mut room = bytes;
    list.retain_mut(|item| {
        cut_text(item, bytes / 4);
        room = room.saturating_sub(item.len() + 4);
        room > 0
    });
    if list.len() < all {
        list.push(format!("and {} more", all - list.len()));
    }
}

/// Keeps the start of `lines` that encodes in `room` bytes, and returns whether any was left out.
fn cut_lines(lines: &mut Vec<Line>, mut room: usize) -> bool {
    /// The most that protobuf adds around one line or segment, with an ellipsis.
    const FRAME: usize = 12;
    for at in 0..lines.len() {
        room = room.saturating_sub(FRAME);
        let segments = &mut lines[at].segments;
        let mut kept = 0;
        while let Some(segment) = segments.get_mut(kept)
            && room > FRAME
        {
            cut_text(&mut segment.text, room - FRAME);
            room = room.saturating_sub(segment.text.len() + FRAME);
            kept += 1;
        }
        if room <= FRAME {
            segments.truncate(kept);
            lines.truncate(at + usize::from(kept > 0));
            return true;
        }
    }
    false
}

/// A line with no risky part.
pub fn line(kind: LineKind, text: &str) -> Line {
    Line { kind: kind.into(), segments: vec![Segment { text: text.into(), risky: false }] }
}
