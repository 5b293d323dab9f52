//! Compiles the patterns, each when it is first needed.

use std::sync::{LazyLock, OnceLock};

use regex::bytes::{Regex, RegexBuilder, RegexSet, RegexSetBuilder};

use crate::patterns::{GAP, NAME, PATTERNS, Pattern, VALUE};

/// Every pattern.
pub(crate) static ALL: LazyLock<Scanner> = LazyLock::new(|| Scanner::new(|_| true));
/// The patterns that know a secret by its shape, wherever it stands.
pub(crate) static SHAPES: LazyLock<Scanner> = LazyLock::new(|| Scanner::new(|it| !it.by_context));

/// One pass says which patterns occur. Most texts hold none, so each is compiled when first seen.
pub(crate) struct Scanner {
    set: RegexSet,
    each: Vec<(&'static Pattern, OnceLock<Regex>)>,
}

#[expect(clippy::expect_used, reason = "the patterns are constants, and a test compiles each")]
impl Scanner {
    fn new(wanted: fn(&&Pattern) -> bool) -> Self {
        let patterns = || PATTERNS.iter().filter(wanted);
        let set =
            RegexSetBuilder::new(patterns().map(|it| expand(it.regex))).unicode(false).build();
        Self {
            set: set.expect("valid patterns"),
            each: patterns().map(|pattern| (pattern, OnceLock::new())).collect(),
        }
    }

    /// The patterns that occur in `text`.
    pub fn occurring(&self, text: &[u8]) -> impl Iterator<Item = (&Pattern, &Regex)> {
        self.set.matches(text).into_iter().map(|at| {
            let (pattern, regex) = &self.each[at];
            let compile = || RegexBuilder::new(&expand(pattern.regex)).unicode(false).build();
            (*pattern, regex.get_or_init(|| compile().expect("valid pattern")))
        })
    }
}

/// Puts the shared parts in the place of the letters that stand for them.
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
