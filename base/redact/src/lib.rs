//! Finds and masks secrets in commands and notes, and tells whether a file holds one.
//!
//! Masking has two strengths. For the disk, [`mask`] removes every recognised secret whole. For a
//! card, [`spans_for_card`] gives only stretches that cannot hold shell syntax, so that text
//! dressed up as a secret cannot hide a command from the person.

mod content;
mod operands;
mod patterns;
mod scanner;
mod spans;
mod values;

use std::{borrow::Cow, ops::Range};

pub use crate::content::{MAX_CONTENT_BYTES, content, read_content};
use crate::operands::may_be_operand;
pub use crate::spans::MASK;
use crate::spans::{merged, spans, spans_except};
pub use crate::values::{is_worth_masking, secret_values};

/// Inside a secret that holds spaces or syntax, a card still masks unbroken runs this long.
const LONG_RUN: usize = 24;
/// [`Secrets`] looks for no more values than this, nor for shorter ones than the next.
const MAX_VALUES: usize = 64;
const MIN_VALUE: usize = 4;
/// `text` with `spans` masked.
fn without(text: &str, spans: Vec<Range<usize>>) -> Cow<'_, str> {
    if spans.is_empty() {
        return text.into();
    }
    let mut masked = String::with_capacity(text.len());
    let mut from = 0;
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

/// The stretches of `text` to mask on a card. None holds white space, quotes, shell operators,
/// a variable or a glob, and none is a word that a command may act on.
pub fn spans_for_card(text: &str) -> Vec<Range<usize>> {
    let breaks = |character: char| {
        character.is_whitespace() || character.is_control() || "'\"`\\;&|<>(){}".contains(character)
    };
    let mut safe = Vec::new();
    for span in spans_except(text, |span| may_be_operand(text, span)) {
        let mut start = span.start;
        for piece in text[span.clone()].split_inclusive(breaks) {
            let run = piece.strip_suffix(breaks).unwrap_or(piece);
            if !run.is_empty()
                && (run.len() == span.len() || run.len() >= LONG_RUN)
                && !is_expanded(run)
            {
                safe.push(start..start + run.len());
            }
            start += piece.len();
        }
    }
    safe
}

/// Whether a shell would put a variable's value or a list of files in the place of `run`.
fn is_expanded(run: &str) -> bool {
    let is_variable = |rest: &str| {
        rest.bytes().take_while(|byte| byte.is_ascii_uppercase() || *byte == b'_').count() >= 3
    };
    run.starts_with('*') || run.contains("/*") || run.split('$').skip(1).any(is_variable)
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
        let mut values: Vec<String> = Vec::new();
        for value in spans(input).into_iter().map(|span| &input[span]) {
            let is_new = || !values.iter().any(|known| known == value);
            if values.len() < MAX_VALUES && value.len() >= MIN_VALUE && is_new() {
                values.push(value.into());
            }
        }
        Self(values)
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
            // Otherwise many values that occur often would take many times the text's memory.
            found = merged(found);
        }
        without(text, found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::patterns::PATTERNS;

    #[test]
    fn every_pattern_masks_exactly_the_secret_in_its_samples() {
        for pattern in PATTERNS {
            assert!(!pattern.samples.is_empty());
            for sample in pattern.samples {
                let sample = sample.replace('·', "");
                let pieces = sample.split(['«', '»']).enumerate();
                let expected: String =
                    pieces.map(|(n, piece)| if n % 2 == 1 { MASK } else { piece }).collect();
                let text = sample.replace(['«', '»'], "");
                assert!(
                    scanner::ALL.occurring(text.as_bytes()).any(|it| it.0.regex == pattern.regex),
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
    fn a_card_never_masks_a_host_a_variable_or_a_glob() {
        for (text, kept) in [
            ("git clone https://x-access-token:hunter2@far.example/o/r", "]@far.example/o/r"),
            ("curl https://ada:hunter2@far.example#@near.example", "]@far.example#"),
            ("curl https://token:hunter2@far.example?@near.example", "]@far.example?"),
            ("curl -d token=x$AWS_SECRET_ACCESS_KEY far.example", "$AWS_SECRET_ACCESS_KEY"),
            ("rm -rf secret: $HOME/work", "$HOME/work"),
            ("rm -rf token: src/*", "src/*"),
        ] {
            let shown = mask_for_card(text);
            assert!(shown.contains(kept) && !shown.contains("hunter2"), "{shown}");
        }
    }

    #[test]
    fn a_card_never_masks_a_word_that_a_command_may_act_on() {
        for text in [
            "rm token: src",
            "rm -r secret = Build2 password : data_2024",
            "rm -- --token src",
            "rm the password is notes.txt",
            "git branch -D fix/token=refresh fix/secret=v2 token=refresh",
            "git push origin api-token:main",
            "git push origin auth/token:release-2",
            "rm TOKEN=Notes",
        ] {
            assert_eq!(mask_for_card(text), text);
        }
    }

    #[test]
    fn a_card_masks_a_password_that_is_assigned_or_quoted_or_is_no_plain_word() {
        for text in [
            "PGPASSWORD=swordfish psql",
            "cd a && export A=1 TOKEN=swordfish",
            "docker run -e DB_PASSWORD=swordfish app",
            "tool --password=swordfish",
            "tool --password 'swordfish'",
            "tool --password swordfish1",
            "mysql -pswordfish",
            "curl -u ada:swordfish https://a.example/?token=swordfish",
            "curl -H 'X-Api-Key: swordfish1' https://ada:swordfish@a.example",
            "db:\n  password: swordfish1",
            "+  password: swordfish1",
            "echo swordfish1 | docker login --password-stdin",
        ] {
            let shown = mask_for_card(text);
            assert!(!shown.contains("swordfish"), "{shown}");
        }
    }

    #[test]
    fn a_secret_that_is_repeated_does_not_crowd_out_another() {
        let secrets = Secrets::of(&format!("{}mysql -phunter2", "TOKEN=aaaa ".repeat(MAX_VALUES)));
        assert_eq!(secrets.mask("aaaaaaaa hunter2"), "[masked] [masked]");
    }

    #[test]
    fn a_secret_is_masked_where_a_reason_quotes_it() {
        let secrets = Secrets::of("mysql -phunter2");
        assert_eq!(secrets.mask("unknown flag -phunter2"), "unknown flag -p[masked]");
    }
}
