//! Mends the JSON of programs that cut text in the middle of a character.

use std::borrow::Cow;

/// `json` with U+FFFD for each `\uXXXX` escape that is half of a surrogate pair.
///
/// JavaScript writes these when it cuts a string inside an emoji, and Rust's parsers reject them.
/// JavaScript makes the same replacement when it hands such a string to a file or a program.
pub fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    const ESCAPE_LENGTH: usize = r"\uFFFD".len();
    let unit_at = |at: usize| {
        let digits = json.get(at..at + ESCAPE_LENGTH)?.strip_prefix(r"\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut mended = Cow::Borrowed(json);
    let mut pair_end = 0;
    for (at, _) in json.match_indices(r"\u") {
        let Some(unit @ 0xD800..=0xDFFF) = unit_at(at) else { continue };
        let backslashes_before = json[..at].bytes().rev().take_while(|byte| *byte == b'\\').count();
        if at < pair_end || backslashes_before % 2 == 1 {
            continue;
        }
        if unit < 0xDC00 && matches!(unit_at(at + ESCAPE_LENGTH), Some(0xDC00..=0xDFFF)) {
            pair_end = at + 2 * ESCAPE_LENGTH;
        } else {
            mended.to_mut().replace_range(at..at + ESCAPE_LENGTH, r"\uFFFD");
        }
    }
    mended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_pair_is_replaced() {
        for (json, mended) in [
            (r#""a\ud83d""#, r#""a\uFFFD""#),
            (r#""\uDE00b""#, r#""\uFFFDb""#),
            (r#""\ud83d\ud83d\ude00\ude00""#, r#""\uFFFD\ud83d\ude00\uFFFD""#),
            (r#""\\\ud83d\n""#, r#""\\\uFFFD\n""#),
            (r#""\\ud83d\ude00""#, r#""\\ud83d\uFFFD""#),
        ] {
            assert_eq!(without_lone_surrogates(json), mended);
        }
    }

    #[test]
    fn all_else_stays_as_it_is() {
        for json in [r#""\ud83d\ude00 \u00e9""#, r#""C:\\ud83d""#, r#""\ud8"#, r#""\uééé""#] {
            assert_eq!(without_lone_surrogates(json), json);
        }
    }
}
