//! Base64, canonical JSON, and text as JavaScript counts it.

use base64::{Engine, engine::general_purpose as engines};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

/// URL-safe base64 without padding.
pub fn b64u(bytes: impl AsRef<[u8]>) -> String {
    engines::URL_SAFE_NO_PAD.encode(bytes)
}

/// Reads [`b64u`]. Like other implementations, it also takes padding and the `+/` alphabet.
pub fn from_b64u<T: TryFrom<Vec<u8>>>(text: &str) -> Option<T> {
    let engine = if text.contains(['+', '/']) {
        engines::STANDARD_NO_PAD_INDIFFERENT
    } else {
        engines::URL_SAFE_NO_PAD_INDIFFERENT
    };
    engine.decode(text).ok()?.try_into().ok()
}

/// The SHA-256 of `text`, in lower-case hex.
pub fn hash(text: &str) -> String {
    hex::encode(digest(&SHA256, text.as_bytes()))
}

/// `value` without whitespace, and with every object's members in order.
pub fn canonical(value: &Value) -> String {
    match value {
        Value::Object(members) => {
            canonical_object(members.iter().map(|(name, value)| (name.as_str(), canonical(value))))
        }
        Value::Array(items) => {
            format!("[{}]", items.iter().map(canonical).collect::<Vec<_>>().join(","))
        }
        scalar => scalar.to_string(),
    }
}

/// An object of members whose values are canonical already.
pub fn canonical_object<'a>(members: impl Iterator<Item = (&'a str, String)>) -> String {
    let mut members: Vec<_> = members.collect();
    members.sort_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
    let written = members.iter().map(|(name, value)| format!("{}:{value}", Value::from(*name)));
    format!("{{{}}}", written.collect::<Vec<_>>().join(","))
}

/// Parses JSON whose writer may have cut a string inside a surrogate pair. The half becomes U+FFFD.
pub fn parse<T: DeserializeOwned>(json: &str) -> Option<T> {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(at) = rest.find('\\') {
        let (plain, escape) = rest.split_at(at);
        let (length, lone) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => (12, false),
            (Some(0xd800..=0xdfff), _) => (6, true),
            _ => (2, false),
        };
        let (escape, after) = escape.split_at_checked(length)?;
        mended.extend([plain, if lone { "\u{fffd}" } else { escape }]);
        rest = after;
    }
    mended.push_str(rest);
    serde_json::from_str(&mended).ok()
}

/// Reads a member that the protocol does not check, so that a wrong type spoils nothing else.
pub fn unchecked<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(from)?).unwrap_or_default())
}

/// The longest start of `text` that has at most `units` UTF-16 code units.
pub fn first_units(text: &str, units: usize) -> &str {
    let mut used = 0;
    let end = text.char_indices().find(|(_, character)| {
        used += character.len_utf16();
        used > units
    });
    end.map_or(text, |(at, _)| &text[..at])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn members_sort_by_utf16_unit_at_every_depth() {
        let value = json!({"\u{ff5e}": 1, "😀": [{"b": null, "a": "/\u{7f}\u{2028}\u{1}\u{c}"}]});
        let sorted = "{\"😀\":[{\"a\":\"/\u{7f}\u{2028}\\u0001\\f\",\"b\":null}],\"\u{ff5e}\":1}";
        assert_eq!(canonical(&value), sorted);
    }

    #[test]
    fn only_a_lone_surrogate_is_replaced() {
        let read: Vec<String> =
            parse(r#"["a\ud83d", "\ud83d\ude00", "\\ud83d", "\ude00\ud83d\u00e9"]"#).unwrap();
        assert_eq!(read, ["a\u{fffd}", "😀", "\\ud83d", "\u{fffd}\u{fffd}é"]);
        assert_eq!(parse::<String>("\"\\é\""), None);
    }

    #[test]
    fn padding_and_the_standard_alphabet_are_read() {
        for text in ["-_8", "-_8=", "+/8", "+/8="] {
            assert_eq!(from_b64u(text), Some([0xfb_u8, 0xff]));
        }
        assert_eq!(from_b64u::<[u8; 3]>("-_8"), None);
    }

    #[test]
    fn a_cut_never_splits_a_character() {
        assert_eq!(first_units("a😀b", 2), "a");
        assert_eq!(first_units("a😀b", 3), "a😀");
        assert_eq!(first_units("a😀b", 4), "a😀b");
    }
}
