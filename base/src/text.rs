//! Showing other people's text safely.

use std::{borrow::Cow, fmt::Write};

use unicode_properties::{GeneralCategory as Category, UnicodeGeneralCategory};
use unicode_width::UnicodeWidthChar;

/// Marks that may stack on one letter. More would spill into the lines around it.
const MAX_MARKS: usize = 3;

/// `text` as one line in which every character is visible and none acts on the screen.
///
/// A line break becomes `⏎`, a tab `⇥`, and any other control, direction mark, invisible or
/// look-alike space its code point, as in `⟨U+202E⟩`.
pub fn escape(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    let (mut marks, mut after_ascii) = (0, true);
    for character in text.chars() {
        let plain = match character {
            ' '..='~' => true,
            // Joiners and the emoji selector shape the script that they follow, and hide nothing there.
            '\u{200c}' | '\u{200d}' | '\u{fe0f}' => !after_ascii && marks < MAX_MARKS,
            _ => is_visible(character) && (character.width() != Some(0) || marks < MAX_MARKS),
        };
        match character {
            _ if plain => shown.push(character),
            '\n' => shown.push('⏎'),
            '\t' => shown.push('⇥'),
            _ => drop(write!(shown, "⟨U+{:04X}⟩", u32::from(character))),
        }
        marks = if character.width() == Some(0) { marks + 1 } else { 0 };
        after_ascii = character.is_ascii() || !plain;
    }
    shown.into()
}

fn is_visible(character: char) -> bool {
    let blank = matches!(character,
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}' | '\u{2800}'
        | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}' | '\u{e0100}'..='\u{e01ef}');
    !blank
        && !matches!(
            character.general_category(),
            Category::Control
                | Category::Format
                | Category::LineSeparator
                | Category::ParagraphSeparator
                | Category::SpaceSeparator
                | Category::PrivateUse
                | Category::Unassigned
        )
}

/// The start of `text` that fits in `columns`, ending in `…` if anything is left out.
pub fn clip(text: &str, columns: usize) -> Cow<'_, str> {
    let (mut used, mut end) = (0, 0);
    for (at, character) in text.char_indices() {
        used += character.width().unwrap_or(1);
        if used > columns {
            return format!("{}…", &text[..end]).into();
        }
        if used < columns {
            end = at + character.len_utf8();
        }
    }
    text.into()
}

/// A length of time in its two largest units, such as `45 s`, `1 min 30 s` or `2 h`.
pub fn duration(seconds: u64) -> String {
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, 0, s) => format!("{s} s"),
        (0, m, 0) => format!("{m} min"),
        (0, m, s) => format!("{m} min {s} s"),
        (h, 0, _) => format!("{h} h"),
        (h, m, _) => format!("{h} h {m} min"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_and_direction_marks_become_visible() {
        assert_eq!(
            escape("ls\x1b[2K\rok\nrm\u{202e}x\u{a0}"),
            "ls⟨U+001B⟩[2K⟨U+000D⟩ok⏎rm⟨U+202E⟩x⟨U+00A0⟩"
        );
        assert_eq!(escape("r\u{200d}m\u{3164}\u{9b}"), "r⟨U+200D⟩m⟨U+3164⟩⟨U+009B⟩");
    }

    #[test]
    fn ordinary_scripts_and_emoji_stay_as_they_are() {
        for text in ["日本語のファイル", "café e\u{301}", "⚠\u{fe0f} 👩\u{200d}💻", "שלום"]
        {
            assert_eq!(escape(text), text);
        }
    }

    #[test]
    fn marks_cannot_pile_up() {
        assert_eq!(escape(&format!("a{}", "\u{301}".repeat(4))), "a\u{301}\u{301}\u{301}⟨U+0301⟩");
    }

    #[test]
    fn escaping_text_twice_changes_nothing() {
        let once = escape("a\n\t\x07\u{2066}é");
        assert_eq!(escape(&once), once);
    }

    #[test]
    fn clipping_counts_columns() {
        assert_eq!(clip("abcd", 4), "abcd");
        assert_eq!(clip("abcde", 4), "abc…");
        assert_eq!(clip("日本語", 4), "日…");
    }
}
