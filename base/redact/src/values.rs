//! Finds the values in a secret file that must not show in the output of a command that reads it.

use approvald_base::places::is_secret_variable;

use crate::spans::spans;

/// A shorter value would mask ordinary words.
const MIN_VALUE_BYTES: usize = 5;
/// A line of a key is at least this long, and holds nothing but its encoding.
const MIN_KEY_LINE_BYTES: usize = 20;
/// Values that switch a setting, whatever its name: `AUTH_ENABLED=false`.
const SWITCHES: &[&str] = &["disabled", "enabled", "false", "optional", "required"];

/// The values in `text` that have a secret's name or shape. It reads lines that assign a value, as
/// `.env`, JSON, YAML, TOML and INI files have them, and lines that are a key or a part of one.
pub fn secret_values(text: &str) -> Vec<&str> {
    let mut values: Vec<&str> = spans(text).into_iter().map(|span| &text[span]).collect();
    for line in text.lines().map(str::trim) {
        match assignment(line) {
            _ if is_key_line(line) => values.push(line),
            Some((name, value)) if has_secret_name(name) => values.push(value),
            _ => {}
        }
    }
    values.retain(|value| is_worth_masking(value));
    values.sort_unstable();
    values.dedup();
    values
}

/// Whether `value` is unusual enough that masking it spoils no ordinary output.
pub fn is_worth_masking(value: &str) -> bool {
    value.len() >= MIN_VALUE_BYTES && !SWITCHES.iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// The name and the value of a line, without their quotes.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.trim_start_matches("export ").split_once(['=', ':'])?;
    let value = value.trim_start();
    let value = match value.chars().next() {
        Some(quote @ ('"' | '\'' | '`')) => {
            value[1..].rsplit_once(quote).map_or(&value[1..], |it| it.0)
        }
        _ => value.split(" #").next().unwrap_or(value).trim_end(),
    };
    Some((name.trim().trim_matches(['"', '\'']), value))
}

/// `apiKey` and `api-key` count like `API_KEY`.
fn has_secret_name(name: &str) -> bool {
    let mut words = String::new();
    let mut follows_small_letter = false;
    for letter in name.chars() {
        if letter.is_uppercase() && follows_small_letter {
            words.push('_');
        }
        words.push(if letter.is_alphanumeric() { letter } else { '_' });
        follows_small_letter = letter.is_lowercase();
    }
    is_secret_variable(&words)
}

fn is_key_line(line: &str) -> bool {
    let is_encoding = |byte: u8| byte.is_ascii_alphanumeric() || b"+/_-".contains(&byte);
    line.len() >= MIN_KEY_LINE_BYTES
        && !line.starts_with("--")
        && line.trim_end_matches('=').bytes().all(is_encoding)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_by_its_name_in_each_format() {
        for line in [
            "export API_KEY=plum-tart # staging",
            "DB_PASSWORD = 'plum-tart'\r",
            "  \"signingKey\": \"plum-tart\",",
            "auth-token: plum-tart",
        ] {
            assert!(secret_values(line).contains(&"plum-tart"), "{line}");
        }
    }

    #[test]
    fn a_password_in_an_address_and_the_lines_of_a_key_are_found_by_their_shape() {
        let text = "UPSTREAM=https://ada:hunter2hunter2@a.example/\nTm90IGEgcmVhbCBrZXkgYXQgYWxs\n";
        assert_eq!(secret_values(text), ["Tm90IGEgcmVhbCBrZXkgYXQgYWxs", "hunter2hunter2"]);
    }

    #[test]
    fn ordinary_settings_are_left_alone() {
        let text =
            "API_URL=https://a.example\nPORT=3000\nAUTH_ENABLED=false\nTOKEN=\nKEY=\"\n# Note";
        assert_eq!(secret_values(text), [""; 0]);
    }
}
