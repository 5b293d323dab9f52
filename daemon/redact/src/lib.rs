//! Finds and masks secrets in commands and notes.
//!
//! Masking has two strengths. For the disk, [`mask`] removes every recognised secret whole. For a
//! card, [`spans_for_card`] gives only stretches that cannot hold shell syntax, so that text
//! dressed up as a secret cannot hide a command from the person.

mod patterns;

use std::{
    borrow::Cow,
    ops::Range,
    sync::{LazyLock, OnceLock},
};

use regex::bytes::{Regex, RegexBuilder, RegexSet, RegexSetBuilder};

use crate::patterns::{GAP, NAME, PATTERNS, VALUE};

/// What stands in place of a secret.
pub const MASK: &str = "[masked]";

/// Inside a secret that holds spaces or syntax, a card still masks unbroken runs this long.
const LONG_RUN: usize = 24;
/// [`Secrets`] looks for no more values than this, nor for shorter ones than the next.
const MAX_VALUES: usize = 64;
const MIN_VALUE: usize = 4;

/// One pass says which patterns occur. Most texts hold none, so each is compiled when first seen.
struct Scanner {
    set: RegexSet,
    each: Vec<OnceLock<Regex>>,
}

#[expect(clippy::expect_used, reason = "the patterns are constants, and a test compiles each")]
impl Scanner {
    fn new() -> Self {
        let set = RegexSetBuilder::new(PATTERNS.iter().map(|pattern| expand(pattern.regex)))
            .unicode(false)
            .build();
        Self {
            set: set.expect("valid patterns"),
            each: PATTERNS.iter().map(|_| OnceLock::new()).collect(),
        }
    }

    fn regex(&self, at: usize) -> &Regex {
        let compile = || RegexBuilder::new(&expand(PATTERNS[at].regex)).unicode(false).build();
        self.each[at].get_or_init(|| compile().expect("valid pattern"))
    }
}

static SCANNER: LazyLock<Scanner> = LazyLock::new(Scanner::new);

fn expand(pattern: &str) -> String {
    let mut regex = String::new();
    for (at, letter) in pattern.char_indices() {
        let alone = !pattern[..at].ends_with(|before: char| before.is_ascii_uppercase())
            && !pattern[at + 1..].starts_with(|after: char| after.is_ascii_uppercase());
        match letter {
            'V' if alone => regex.push_str(VALUE),
            'G' if alone => regex.push_str(GAP),
            'N' if alone => regex.push_str(NAME),
            _ => regex.push(letter),
        }
    }
    regex
}

/// Where the recognised secrets of `text` are, in order and without overlap.
fn spans(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for at in SCANNER.set.matches(text.as_bytes()) {
        for groups in SCANNER.regex(at).captures_iter(text.as_bytes()) {
            let Some(secret) = groups.iter().flatten().last() else { continue };
            let span =
                text.floor_char_boundary(secret.start())..text.ceil_char_boundary(secret.end());
            if !(PATTERNS[at].by_context && is_plainly_no_secret(&text[span.clone()])) {
                found.push(span);
            }
        }
    }
    merged(found)
}

fn merged(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    spans
}

/// Paths, flags, variables and switches, which the person needs to see.
fn is_plainly_no_secret(value: &str) -> bool {
    let is_variable =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    ["/", "./", "~/", "-", "${", "pass:", MASK].iter().any(|start| value.starts_with(start))
        || value.strip_prefix('$').is_some_and(is_variable)
        || value.contains("../")
        || value.contains("://")
        || value.len() < 3
        || matches!(value, "true" | "false" | "null" | "none" | "string")
}

/// `text` with `spans` masked.
fn without(text: &str, spans: Vec<Range<usize>>) -> Cow<'_, str> {
    if spans.is_empty() {
        return text.into();
    }
    let (mut masked, mut from) = (String::with_capacity(text.len()), 0);
    for span in spans {
        masked.extend([&text[from..span.start], MASK]);
        from = span.end;
    }
    (masked + &text[from..]).into()
}

/// `text` with every recognised secret masked.
pub fn mask(text: &str) -> Cow<'_, str> {
    without(text, spans(text))
}

/// The stretches of `text` to mask on a card. None holds white space, quotes or shell operators.
pub fn spans_for_card(text: &str) -> Vec<Range<usize>> {
    let breaks = |character: char| {
        character.is_whitespace() || character.is_control() || "'\"`\\;&|<>(){}".contains(character)
    };
    let mut safe = Vec::new();
    for span in spans(text) {
        let mut start = span.start;
        for piece in text[span.clone()].split_inclusive(breaks) {
            let run = piece.strip_suffix(breaks).unwrap_or(piece);
            if run.len() == span.len() || run.len() >= LONG_RUN {
                safe.push(start..start + run.len());
            }
            start += piece.len();
        }
    }
    safe
}

/// `text` with the stretches of [`spans_for_card`] masked.
pub fn mask_for_card(text: &str) -> Cow<'_, str> {
    without(text, spans_for_card(text))
}

/// The secrets of one input. A reason or a note may quote one away from the flag that gave it away.
#[derive(Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// The secrets in `input`.
    pub fn of(input: &str) -> Self {
        let values =
            spans(input).into_iter().filter(|span| span.len() >= MIN_VALUE).take(MAX_VALUES);
        Self(values.map(|span| input[span].to_owned()).collect())
    }

    /// Whether the input held none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `text` without these secrets, or any that are recognised in it.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut found = spans(text);
        for value in &self.0 {
            found.extend(text.match_indices(value).map(|(at, _)| at..at + value.len()));
        }
        without(text, merged(found))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_masks_exactly_the_secret_in_its_samples() {
        for (at, pattern) in PATTERNS.iter().enumerate() {
            assert!(!pattern.samples.is_empty());
            for sample in pattern.samples {
                let sample = sample.replace('·', "");
                let pieces = sample.split(['«', '»']).enumerate();
                let expected: String =
                    pieces.map(|(n, piece)| if n % 2 == 1 { MASK } else { piece }).collect();
                let text = sample.replace(['«', '»'], "");
                assert!(
                    SCANNER.regex(at).is_match(text.as_bytes()),
                    "{} misses {text}",
                    pattern.regex
                );
                assert_eq!(mask(&text), expected);
                assert_eq!(mask(&expected), expected);
            }
        }
    }

    #[test]
    fn ordinary_commands_are_left_alone() {
        for text in [
            "git show 9fceb02d0ae598e95dc970b74767f19372d61af8",
            "curl -H \"Authorization: Bearer $TOKEN\" https://x.example:8080/a@b",
            "TOKEN=$(gh auth token) PASSWORD=${PW} ./run --token-file ./t --max-tokens 400",
            "grep -rn password src; mkdir -p a/b; cargo test task-runner-with-a-long-name",
            "docker login --password-stdin r.example",
            "rm -rf --token /home/ada TOKEN=../../x",
        ] {
            assert_eq!(mask(text), text);
        }
    }

    #[test]
    fn a_card_never_masks_shell_syntax() {
        for text in [
            r#"echo "PASSWORD='"; rm -rf src; echo "'""#,
            r#"PASSWORD="$(rm -rf src)""#,
            "TOKEN=abc;rm -rf src",
            "echo --token\nrm -rf src",
            "echo -----BEGIN PRIVATE KEY-----\nrm src\n-----END",
        ] {
            let shown = mask_for_card(text);
            assert!(shown.contains("rm ") && shown.contains("src"), "{shown}");
        }
        assert_eq!(mask_for_card("PASSWORD=hunter2 ls"), "PASSWORD=[masked] ls");
    }

    #[test]
    fn a_secret_is_masked_where_a_reason_quotes_it() {
        let secrets = Secrets::of("mysql -phunter2");
        assert_eq!(secrets.mask("unknown flag -phunter2"), "unknown flag -p[masked]");
    }
}
