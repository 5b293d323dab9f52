//! Tells a command's operand from a secret, where only the word before it suggests a secret.
//!
//! In `rm token: src`, a card that masked `src` would hide what is deleted.

use std::ops::Range;

/// How far back the line before a value is read.
const MAX_LOOK_BACK: usize = 256;
/// Longer runs of letters are not words.
const MAX_WORD_LETTERS: usize = 16;

/// Whether the value at `span` may be a file, a branch or another thing that a command acts on.
pub(crate) fn may_be_operand(text: &str, span: Range<usize>) -> bool {
    let before =
        &text[text.floor_char_boundary(span.start.saturating_sub(MAX_LOOK_BACK))..span.start];
    let line = before.rsplit(['\n', '⏎']).next().unwrap_or(before);
    if is_in_quotes(line) {
        return false;
    }
    let command = line.rsplit([';', '|', '(']).next().unwrap_or(line);
    let command = command.rsplit_once("&& ").map_or(command, |(_, last)| last);
    let (earlier, start) = command.rsplit_once([' ', '\t']).unwrap_or(("", command));
    let is_plain = is_plain_word(&text[span]);
    if start.is_empty() {
        is_plain || follows_other_operands(earlier)
    } else if is_assignment(earlier, start) || start.starts_with('-') || is_address(earlier, start)
    {
        false
    } else {
        is_plain || start.contains('/')
    }
}

fn is_in_quotes(line: &str) -> bool {
    let mut open = None;
    for character in line.chars().filter(|character| matches!(character, '\'' | '"')) {
        match open {
            None => open = Some(character),
            Some(quote) if quote == character => open = None,
            Some(_) => {}
        }
    }
    open.is_some()
}

/// Whether `value` is made of words as people write them, such as `src/main.rs` or `Notes`.
fn is_plain_word(value: &str) -> bool {
    value.split(['-', '_', '.', '/']).all(|word| {
        let rest = word.strip_prefix(|first: char| first.is_ascii_uppercase()).unwrap_or(word);
        word.len() <= MAX_WORD_LETTERS && rest.bytes().all(|byte| byte.is_ascii_lowercase())
    })
}

/// Whether `earlier` ends in `name:` or `name =` in the middle of a command. In a file of
/// settings, the name starts its line or follows a type.
fn follows_other_operands(earlier: &str) -> bool {
    const DECLARING: &[&str] = &["const", "export", "final", "let", "static", "val", "var"];
    let Some(named) = earlier.trim_end().strip_suffix([':', '=']) else { return false };
    let mut words = named.split_whitespace().filter(|word| word.contains(char::is_alphanumeric));
    let is_program =
        |word: &str| word.starts_with(|c: char| c.is_ascii_lowercase() || "./".contains(c));
    words.next().is_some_and(|first| is_program(first) && !DECLARING.contains(&first))
        && words.next().is_some()
        && !named.contains(['{', '"'])
}

/// Whether a word that starts with `start` gives a variable its value.
fn is_assignment(earlier: &str, start: &str) -> bool {
    const SETTING: &[&str] = &["--build-arg", "--env", "-d", "-e", "-F", "env", "export", "sudo"];
    let last = earlier.split_whitespace().rfind(|word| !word.contains('='));
    start.ends_with('=') && last.is_none_or(|word| SETTING.contains(&word) || word == "+")
}

/// Whether a word that starts with `start` is an address, or a user's name and password.
fn is_address(earlier: &str, start: &str) -> bool {
    let follows_user_flag =
        [" -a", " -u", " --auth", " --user"].iter().any(|it| earlier.ends_with(it));
    start.contains("//") || start.contains(['?', '&']) || start == "pass:" || follows_user_flag
}
