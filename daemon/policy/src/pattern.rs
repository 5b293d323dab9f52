//! The `command` of a rule.

use std::fmt;

use approvald_base::places::path::{file_name, join};
use rable::NodeKind;

use crate::arg::{Arg, Doubt, spell};
use crate::catalogue::spellings::{Meaning, use_usual_names};
use crate::glob;
use crate::syntax::{Piece, word};

/// One command's words. A `*` within a word stands for any text, and one that stands alone for any
/// number of words.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct CommandPattern {
    text: String,
    /// Each word as a wildcard pattern.
    words: Vec<String>,
    /// For Claude Code's spelling `git tag:*`, the words of `git tag *`.
    prefix: Option<Vec<String>>,
}

/// How a pattern and a command are compared.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fit {
    /// Word for word, as an allow needs.
    Exact,
    /// Also under any path or other name, with flags that the pattern leaves out, and with its own
    /// flags in any place and spelling.
    Wide,
    /// As `Wide`, and a computed word may be anything.
    Possible,
}

impl CommandPattern {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        if text.len() > 4096 || text.matches('(').count() >= 16 {
            return None;
        }
        // Text that was pasted from a page has no-break spaces. In quotes, one may be meant.
        let is_odd_space = |c: char| c.is_whitespace() && !c.is_ascii();
        let has_quotes = text.contains(['\'', '"', '\\']);
        let spaced = if has_quotes { text.into() } else { text.replace(is_odd_space, " ") };
        let nodes = rable::parse(&spaced, false).ok()?;
        let [rable::Node { kind: NodeKind::Command { assignments, words, redirects }, .. }] =
            &nodes[..]
        else {
            return None;
        };
        if !redirects.is_empty() {
            return None;
        }
        let word = |node: &rable::Node| {
            let NodeKind::Word { value, .. } = &node.kind else { return None };
            let piece = |piece: &Piece<'_>| match piece {
                Piece::Bare(text) => Some((*text).to_owned()),
                Piece::Quoted(text) => Some(glob::escape(text)),
                _ => None,
            };
            word::scan(value)?.iter().map(piece).collect::<Option<String>>()
        };
        let words: Vec<String> =
            assignments.iter().chain(words).map(word).collect::<Option<_>>()?;
        let prefix = words.split_last().and_then(|(last, others)| {
            let start = last.strip_suffix(":*").filter(|start| !start.is_empty())?;
            Some([others, &[start.to_owned(), "*".to_owned()]].concat())
        });
        Some(Self { text: text.trim().to_owned(), words, prefix })
    }

    /// The pattern for `words`, followed by any others if `open`.
    pub(crate) fn of(words: &[Arg], open: bool) -> Option<Self> {
        if words.is_empty() || words.iter().any(|word| word.literal().is_none()) {
            return None;
        }
        Self::parse(&(spell(words) + if open { " *" } else { "" }))
    }

    /// How many words come before the first wildcard.
    pub(crate) fn fixed_words(&self) -> usize {
        self.words.iter().take_while(|word| !glob::has_wildcard(word)).count()
    }

    pub(crate) fn is_fixed(&self) -> bool {
        self.fixed_words() == self.words.len()
    }

    pub(crate) fn fits(&self, argv: &[Arg], fit: Fit, home: &str) -> bool {
        [&self.words].into_iter().chain(&self.prefix).any(|words| {
            fits_in_order(words, argv, fit, home)
                || (fit != Fit::Exact && means_the_same(words, argv, fit, home))
        })
    }
}

fn means_the_same(words: &[String], argv: &[Arg], fit: Fit, home: &str) -> bool {
    let is_flag = |word: &String| word.starts_with('-') && !word.trim_matches('-').is_empty();
    let (flags, others): (Vec<_>, Vec<_>) = words.iter().cloned().partition(is_flag);
    let meaning = Meaning::of(argv);
    let mut usual = others.clone();
    use_usual_names(&mut usual);
    let has_path = others.first().is_some_and(|program| program.contains('/'));
    flags.iter().all(|flag| is_given(flag, argv) || meaning.has_flag(flag))
        && (fits_in_order(&others, argv, fit, home)
            || (!has_path && fits_in_order(&usual, &meaning.words, fit, home)))
}

/// Whether a command has `flag` anywhere. A short bundle's letters may be reordered or given apart.
fn is_given(flag: &str, argv: &[Arg]) -> bool {
    fn letters(word: &str) -> Option<&str> {
        word.strip_prefix('-')
            .filter(|it| it.len() <= 5 && it.bytes().all(|b| b.is_ascii_alphabetic()))
    }
    let words = || argv.iter().take_while(|arg| !arg.is("--")).map(|arg| arg.text.as_str());
    let named = |word: &str| {
        glob::matches(flag, word) || word.split_once('=').is_some_and(|(name, _)| name == flag)
    };
    let has = |letter| words().filter_map(letters).any(|given| given.contains(letter));
    words().any(named) || letters(flag).is_some_and(|wanted| wanted.chars().all(has))
}

fn fits_in_order(words: &[String], argv: &[Arg], fit: Fit, home: &str) -> bool {
    // reached[n]: the words so far can match the first n words of the pattern.
    let mut reached = vec![false; words.len() + 1];
    reached[0] = true;
    let skip_stars = |reached: &mut [bool]| {
        for (n, word) in words.iter().enumerate() {
            reached[n + 1] |= reached[n] && word == "*";
        }
    };
    let mut after_flag = false;
    for (index, arg) in argv.iter().enumerate() {
        skip_stars(&mut reached);
        let is_flag = arg.text.starts_with(['-', '+']);
        let optional =
            fit != Fit::Exact && index > 0 && (is_flag || (after_flag && fit == Fit::Possible));
        let any_words = fit == Fit::Possible && arg.doubt == Doubt::Words;
        let mut next = vec![false; reached.len()];
        for n in (0..reached.len()).filter(|&n| reached[n]) {
            let word = words.get(n);
            next[n] |= optional || word.is_some_and(|word| word == "*");
            if any_words {
                next[n..].fill(true);
            } else if word.is_some_and(|word| word_fits(word, arg, index, fit, home)) {
                next[n + 1] = true;
            }
        }
        reached = next;
        after_flag = is_flag && !arg.text.contains('=');
    }
    skip_stars(&mut reached);
    !argv.is_empty() && reached[words.len()]
}

fn word_fits(word: &str, arg: &Arg, index: usize, fit: Fit, home: &str) -> bool {
    let Some(text) = arg.literal() else {
        return fit == Fit::Possible && arg.doubt >= Doubt::Word && index > 0;
    };
    let expanded = word.strip_prefix("~/").map(|rest| join(&glob::escape(home), rest));
    let word = expanded.as_deref().unwrap_or(word);
    match fit {
        // `build/*` must not stretch to `build/../src`.
        Fit::Exact if glob::has_wildcard(word) && text.split('/').any(|name| name == "..") => false,
        Fit::Wide | Fit::Possible if index == 0 => {
            glob::matches(word, text) || glob::matches(word, file_name(text))
        }
        _ => glob::matches(word, text),
    }
}

impl fmt::Display for CommandPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
