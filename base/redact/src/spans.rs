//! Finds where the secrets of a text are.

use std::ops::Range;

use crate::scanner;

/// What stands in place of a secret.
pub const MASK: &str = "[masked]";

/// How far before a password the start of its URL is looked for.
const MAX_USER: usize = 256;

/// Where the recognised secrets of `text` are, in order and without overlap.
pub(crate) fn spans(text: &str) -> Vec<Range<usize>> {
    spans_except(text, |_| false)
}

/// The same, without those that only their place marks as secrets and that `is_shown` accepts.
pub(crate) fn spans_except(
    text: &str,
    is_shown: impl Fn(Range<usize>) -> bool,
) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for (pattern, regex) in scanner::ALL.occurring(text.as_bytes()) {
        for groups in regex.captures_iter(text.as_bytes()) {
            let Some(secret) = groups.iter().flatten().last() else { continue };
            let span =
                text.floor_char_boundary(secret.start())..text.ceil_char_boundary(secret.end());
            if !pattern.by_context {
                found.push(span);
            } else if !is_plainly_no_secret(&text[span.clone()]) && !is_shown(span.clone()) {
                found.push(before_host(text, span));
            }
        }
    }
    merged(found)
}

/// In `https://token:secret@host/path`, the value after `token:` ends where the host begins.
fn before_host(text: &str, span: Range<usize>) -> Range<usize> {
    let Some(user) = text[..span.start].strip_suffix(':') else { return span };
    if text[span.end..].starts_with('@') {
        return span;
    }
    let mut before = user.bytes().rev().take(MAX_USER);
    let is_in_url = before.find(|byte| *byte == b'/' || byte.is_ascii_whitespace()) == Some(b'/')
        && before.take(2).eq(*b"/:");
    let authority = text[span.clone()].split(['/', '?', '#']).next().unwrap_or_default();
    authority
        .rfind('@')
        .filter(|_| is_in_url)
        .map_or(span.clone(), |at| span.start..span.start + at)
}

pub(crate) fn merged(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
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
