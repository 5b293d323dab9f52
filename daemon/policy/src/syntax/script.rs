//! Parses a script within a budget, and finds the parser's nodes again in the request's line.

use std::ops::Range;

use rable::{Node, NodeKind};

/// The longest line that is analysed.
pub(crate) const MAX_BYTES: usize = 64 << 10;
/// Parsing takes time in proportion to a script's size times its substitutions squared, and its
/// size times its open braces.
const MAX_COST: usize = 1_000_000;

/// The parser recurses once for each open bracket and each prefix operator.
const MAX_NESTING: usize = 1_000;

/// Why a script was not parsed.
pub(crate) enum Unparsed {
    Budget,
    Syntax,
}

/// Parses `script`, and adds its cost to `spent`, which is the request's total.
pub(crate) fn parse(script: &str, spent: &mut usize) -> Result<Vec<Node>, Unparsed> {
    let opens = |pair: &&[u8]| matches!(pair, [b'$' | b'<' | b'>', b'(']);
    let openers = script.as_bytes().windows(2).filter(opens).count();
    let count = |wanted: u8| script.bytes().filter(|&byte| byte == wanted).count();
    let size = script.len() + 2 * count(b' ');
    *spent += (1 + openers * openers + count(b'{') / 64) * size;
    if *spent > MAX_COST || nesting(script) > MAX_NESTING {
        return Err(Unparsed::Budget);
    }
    // A shell drops NUL bytes or stops at one, and the parser does neither.
    if script.contains('\0') {
        return Err(Unparsed::Syntax);
    }
    rable::parse(script, false).map_err(|_| Unparsed::Syntax)
}

/// A rough measure of how deep the parser would recurse.
fn nesting(script: &str) -> usize {
    let mut open = 0_usize;
    let mut prefixes = 0;
    let mut deepest = 0;
    for byte in script.bytes() {
        match byte {
            b'(' | b'{' | b'[' => open += 1,
            b')' | b'}' | b']' => open = open.saturating_sub(1),
            b'!' | b'-' | b'+' | b'~' => prefixes += 1,
            b' ' | b'\t' => {}
            _ => prefixes = 0,
        }
        deepest = deepest.max(open + prefixes);
    }
    deepest
}

/// A script, and where the request's line holds it.
pub(crate) struct Source<'s> {
    pub text: &'s str,
    /// The byte offset of each character, unless they are all one byte long.
    offsets: Vec<usize>,
    /// The bytes of the line that hold the script, or the command that it comes from.
    place: Range<usize>,
    /// The line holds it letter for letter.
    verbatim: bool,
    /// The step that runs it.
    pub parent: Option<usize>,
}

impl<'s> Source<'s> {
    /// `text` comes from the bytes `around` of `line`.
    pub fn new(text: &'s str, line: &str, around: Range<usize>, parent: Option<usize>) -> Self {
        let found = line.get(around.clone()).and_then(|outer| outer.find(text));
        let start = found.map(|offset| around.start + offset);
        let offsets =
            if text.is_ascii() { Vec::new() } else { text.char_indices().map(|it| it.0).collect() };
        let place = start.map_or(around, |start| start..start + text.len());
        Self { text, offsets, place, verbatim: found.is_some(), parent }
    }

    /// A node's text, and its bytes in the line.
    pub fn locate(&self, node: &Node) -> (&'s str, Range<usize>) {
        let byte = |index: usize| match self.offsets.get(index) {
            Some(&offset) => offset,
            None if self.offsets.is_empty() => index.min(self.text.len()),
            None => self.text.len(),
        };
        let start = byte(node.span.start);
        let text = self.text.get(start..byte(node.span.end)).unwrap_or_default().trim_end();
        let start = self.place.start + start;
        match text {
            "" => (self.text, self.place.clone()),
            _ if self.verbatim => (text, start..start + text.len()),
            _ => (text, self.place.clone()),
        }
    }

    /// Whether the parser and a shell could disagree on where a here-document ends: only the parser
    /// takes a delimiter with blanks after it, and quotes within a delimiter have more rules.
    pub fn has_doubtful_end(&self, delimiter: &str) -> bool {
        let padded = |line: &str| {
            let line = line.trim_start_matches('\t');
            line != delimiter && line.trim_end() == delimiter
        };
        delimiter.is_empty()
            || delimiter.contains(|c| "$\\`\n\"'()<>;&|".contains(c))
            || self.text.replace("\\\n", "").split('\n').chain(self.text.split('\n')).any(padded)
    }
}

/// A word's raw text. Any other node gives text that the scanner rejects.
pub(crate) fn raw(node: &Node) -> &str {
    match &node.kind {
        NodeKind::Word { value, .. } | NodeKind::CondTerm { value, .. } => value,
        _ => "'",
    }
}

/// Whether `word` is a valid name for a variable.
pub(crate) fn is_name(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
