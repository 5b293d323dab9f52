//! Text for Pango and for Qt, which both read tags and character references.

use std::fmt::Write;

use approvald_view::Tone;

/// `text` with every character that either could act on written as a reference. That includes the
/// backslash, which both zenity and kdialog unescape before they read the markup.
pub fn escape(text: &str) -> String {
    with_references(text, |character| "&<>\"'\\".contains(character))
}

/// `markup` in ASCII. Where the locale is missing, zenity refuses any other argument.
pub fn in_ascii(markup: &str) -> String {
    with_references(markup, |character| !character.is_ascii())
}

fn with_references(text: &str, needs_one: impl Fn(char) -> bool) -> String {
    let mut written = String::with_capacity(text.len());
    for character in text.chars() {
        if needs_one(character) {
            let _ = write!(written, "&#{};", u32::from(character));
        } else {
            written.push(character);
        }
    }
    written
}

/// `text`, escaped and styled. `coloured` names the tag and the attribute that set a colour.
pub fn styled(text: &str, tone: Tone, coloured: (&str, &str)) -> String {
    // Each of these can be read on a light theme and on a dark one.
    let (colour, bold) = match tone {
        Tone::Plain => (None, false),
        Tone::Strong | Tone::Key => (None, true),
        Tone::Faint => (Some("#77767b"), false),
        Tone::Added => (Some("#26a269"), false),
        Tone::Removed => (Some("#e0343c"), false),
        Tone::Caution => (Some("#c26a00"), false),
        Tone::Risky | Tone::Danger => (Some("#e0343c"), true),
    };
    let mut text = escape(text);
    if bold {
        text = format!("<b>{text}</b>");
    }
    match colour {
        Some(colour) => format!("<{0} {1}=\"{colour}\">{text}</{0}>", coloured.0, coloured.1),
        None => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_tag_reference_or_backslash_survives() {
        assert_eq!(escape(r"<b>&lt;\n\074 日"), "&#60;b&#62;&#38;lt;&#92;n&#92;074 日");
    }
}
