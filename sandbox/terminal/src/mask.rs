//! Takes known values out of a stream, wherever its reads happen to end.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use memchr::{memchr_iter, memmem};
use zeroize::Zeroizing;

const MASK: &[u8] = b"[masked]";
/// A shorter line of a value, such as `{`, would mask ordinary output.
const MIN_LINE_BYTES: usize = 8;

/// A credential's value, wiped when it is dropped.
pub type Secret = Zeroizing<Vec<u8>>;

/// Values that become known while a command runs. Its clones share them.
#[derive(Clone, Default)]
pub struct LaterSecrets(Arc<Mutex<Vec<Secret>>>);

impl LaterSecrets {
    /// Masks `value` in all output that is read from now on.
    pub fn add(&self, value: Secret) {
        let mut values = self.values();
        if !values.contains(&value) {
            values.push(value);
        }
    }

    fn values(&self) -> MutexGuard<'_, Vec<Secret>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Masks the values in one stream.
///
/// Bytes that could be the start of a value are held back until the next bytes settle it, however
/// long that takes. Everything else passes at once, so that prompts stay live.
pub struct Masker {
    patterns: Vec<Secret>,
    held: Secret,
    /// How many of the held bytes the last mask already stands for.
    covered: usize,
    later: LaterSecrets,
    /// How many of those are among the patterns.
    learnt: usize,
}

impl Masker {
    /// Masks each value, also as a terminal or a filter would rewrite or split its lines.
    pub fn new(values: &[Secret]) -> Self {
        Self {
            patterns: patterns_for(values),
            held: Secret::default(),
            covered: 0,
            later: LaterSecrets::default(),
            learnt: 0,
        }
    }

    /// Also masks the values in `later`, each from the moment at which it is added.
    pub fn follow(&mut self, later: &LaterSecrets) {
        self.later = later.clone();
    }

    /// What can be shown, now that `bytes` have come.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let later = self.later.values();
        self.patterns.extend(patterns_for(&later[self.learnt..]));
        self.learnt = later.len();
        drop(later);
        self.held.extend_from_slice(bytes);
        let open = self.patterns.iter().filter_map(|pattern| unfinished(&self.held, pattern)).min();
        self.release(open.unwrap_or(self.held.len()))
    }

    /// What was still held back when the stream ended.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(self.held.len())
    }

    fn release(&mut self, end: usize) -> Vec<u8> {
        let mut found = Vec::new();
        for pattern in &self.patterns {
            let (finder, mut from) = (memmem::Finder::new(&**pattern), 0);
            while let Some(start) = finder.find(&self.held[from..]).map(|at| from + at)
                && start < end
            {
                found.push((start, start + pattern.len()));
                from = start + 1;
            }
        }
        found.sort_unstable();
        let (mut shown, mut at) = (Vec::with_capacity(end), self.covered);
        for (start, stop) in found {
            if start >= at {
                shown.extend_from_slice(&self.held[at..start]);
                shown.extend_from_slice(MASK);
            }
            at = at.max(stop);
        }
        shown.extend_from_slice(self.held.get(at..end).unwrap_or_default());
        self.covered = at.saturating_sub(end);
        self.held.drain(..end);
        shown
    }
}

fn patterns_for(values: &[Secret]) -> Vec<Secret> {
    let mut patterns = Vec::new();
    for value in values.iter().filter(|value| !value.is_empty()) {
        let lines: Vec<&[u8]> = value.split(|byte| *byte == b'\n').collect();
        if lines.len() > 1 {
            patterns.push(lines.join(&b"\r\n"[..]).into());
            // The first line is the password in the files of `pass`.
            let telling = lines
                .iter()
                .map(|line| line.trim_ascii())
                .enumerate()
                .filter(|(at, line)| line.len() >= if *at == 0 { 4 } else { MIN_LINE_BYTES });
            patterns.extend(telling.map(|(_, line)| line.to_vec().into()));
        }
        patterns.push(value.clone());
    }
    patterns
}

/// Where `text` ends in a part of `pattern` that more text could complete.
fn unfinished(text: &[u8], pattern: &[u8]) -> Option<usize> {
    let from = text.len().saturating_sub(pattern.len() - 1);
    let mut starts = memchr_iter(pattern[0], &text[from..]).map(|at| from + at);
    starts.find(|start| pattern.starts_with(&text[*start..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masker(values: &[&str]) -> Masker {
        Masker::new(&values.iter().map(|it| it.as_bytes().to_vec().into()).collect::<Vec<_>>())
    }

    /// Checks `text` whole, byte by byte, and cut at every two places.
    fn assert_masked(values: &[&str], text: &str, expected: &str) {
        let text = text.as_bytes();
        let cuts = (0..=text.len()).flat_map(|a| (a..=text.len()).map(move |b| (a, b)));
        let splits = cuts.map(|(a, b)| vec![&text[..a], &text[a..b], &text[b..]]);
        for reads in splits.chain([text.chunks(1).collect()]) {
            let mut masker = masker(values);
            let mut shown: Vec<u8> = reads.iter().flat_map(|read| masker.push(read)).collect();
            shown.extend(masker.finish());
            assert_eq!(String::from_utf8_lossy(&shown), expected, "{reads:?}");
        }
    }

    #[test]
    fn a_value_is_masked_wherever_the_reads_end() {
        assert_masked(
            &["s3cret"],
            "s3s3cret and s3crets3cret s3",
            "s3[masked] and [masked][masked] s3",
        );
    }

    #[test]
    fn values_that_overlap_or_nest_leave_nothing_of_either() {
        assert_masked(&["abcd", "cdef"], "-abcdef-", "-[masked]-");
        assert_masked(&["abc", "abcdef", "e"], "-abcdef-abcd-", "-[masked]-[masked]d-");
        assert_masked(&["aba"], "ababa.", "[masked].");
    }

    #[test]
    fn a_value_of_several_lines_is_masked_through_a_terminal_and_line_by_line() {
        let key = ["{\n  first-line\n  other-line\n}"];
        assert_masked(&key, "{\r\n  first-line\r\n  other-line\r\n}", "[masked]");
        assert_masked(&key, "{ 2: other-line }", "{ 2: [masked] }");
    }

    #[test]
    fn a_value_that_becomes_known_later_is_masked_from_then_on() {
        let (mut masker, later) = (masker(&[]), LaterSecrets::default());
        masker.follow(&later);
        assert_eq!(masker.push(b"one "), b"one ");
        later.add(b"s3cret".to_vec().into());
        assert_eq!(masker.push(b"s3cret two"), b"[masked] two");
    }

    #[test]
    fn a_prompt_is_not_held_back() {
        assert_eq!(masker(&["s3cret", ""]).push(b"Go on? "), b"Go on? ");
    }
}
