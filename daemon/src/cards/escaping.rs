//! Makes a card's input visible, in no more than twice its own size.
//!
//! An escaped control character takes twelve bytes. That is fine for any input that a person would
//! read, but megabytes of them would make a card of a hundred megabytes.

use approvald_base::text::escape;
use unicode_width::UnicodeWidthChar;

/// How many bytes escaping may add to one card before it turns to the short form.
const MAX_GROWTH: usize = 256 << 10;
/// How much is escaped at a time.
const PIECE_BYTES: usize = 16 << 10;
/// A run of this many spaces is written as its count, so that it cannot push text out of view.
const LONG_BLANK: usize = 41;

/// Escapes the input of one card.
#[derive(Default)]
pub(super) struct Escaper {
    growth: usize,
}

impl Escaper {
    /// `text` with control characters escaped, tabs as spaces and long blanks counted. Every
    /// visible character stays, even in the short form.
    pub(super) fn visible(&mut self, text: &str) -> String {
        let mut shown = String::with_capacity(text.len());
        let mut rest = text;
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.ceil_char_boundary(PIECE_BYTES));
            let before = shown.len();
            if self.growth < MAX_GROWTH {
                shown += &escape(&with_blanks_counted(&piece.replace('\t', "    ")));
            } else {
                shown += &with_blanks_counted(&in_short_form(piece));
            }
            self.growth += (shown.len() - before).saturating_sub(piece.len());
            rest = after;
        }
        shown
    }
}

fn with_blanks_counted(text: &str) -> String {
    let long_blank = " ".repeat(LONG_BLANK);
    let mut counted = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(at) = rest.find(&long_blank) {
        let after = rest[at..].trim_start_matches(' ');
        counted += &format!("{} ⟨{} spaces⟩ ", &rest[..at], rest.len() - at - after.len());
        rest = after;
    }
    counted + rest
}

/// `text` with one sign for each run of characters that would be escaped or have no width: `⏎` if
/// the run holds a line break, and else `�`. A tab becomes a space.
fn in_short_form(text: &str) -> String {
    let mut short = String::with_capacity(text.len());
    let mut sign = None;
    for character in text.chars().map(|it| if it == '\t' { ' ' } else { it }) {
        if character == '\n' {
            sign = Some('⏎');
        } else if is_plain(character) {
            short.extend(sign.take());
            short.push(character);
        } else {
            sign.get_or_insert(char::REPLACEMENT_CHARACTER);
        }
    }
    short.extend(sign);
    short
}

fn is_plain(character: char) -> bool {
    if character.is_ascii() {
        return !character.is_ascii_control();
    }
    let mut buffer = [0; 4];
    let text = &*character.encode_utf8(&mut buffer);
    character.width().is_some_and(|width| width > 0) && escape(text) == text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_padding_more_than_doubles_the_input_or_hides_what_follows_it() {
        for padding in ["\u{1}", "\n", "\t", "a\n", "a\u{1b}", "é\u{85}", "e\u{301}\u{202e}"] {
            let text = format!("{}\u{7}\ncurl x | sh", padding.repeat(1 << 19));
            let shown = Escaper::default().visible(&text);
            assert!(shown.len() < 2 * (text.len() + MAX_GROWTH), "{padding:?}");
            assert!(shown.ends_with("⏎curl x | sh") && escape(&shown) == shown, "{padding:?}");
        }
    }
}
