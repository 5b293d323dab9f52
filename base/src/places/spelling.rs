//! Compares paths as the most forgiving file system would.
//!
//! APFS and NTFS ignore letter case, APFS by Unicode's rules, so that `ſ` is `s`. A Mac also
//! reaches `/Users` through a firmlink, and keeps `/etc`, `/tmp` and `/var` in `/private`.

use std::{borrow::Cow, path::Path};

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

/// Starts of a path that change nothing about the file that it reaches.
const ALIASES: [&str; 2] = ["/System/Volumes/Data", "/private"];

/// One spelling for all those of `path`, except for the case of ASCII letters, which [`within`]
/// and [`is_among`] ignore.
pub(super) fn fold(path: &Path) -> Cow<'_, str> {
    match path.to_string_lossy() {
        Cow::Borrowed(text) if text.is_ascii() => without_aliases(text).into(),
        text => without_aliases(&fold_name(&text)).to_owned().into(),
    }
}

/// The same for a name or a relative path.
pub(super) fn fold_name(name: &str) -> Cow<'_, str> {
    if name.is_ascii() {
        return name.into();
    }
    // HFS+ skips these invisible characters.
    let counts = |c: &char| {
        !matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}')
            && *c != '\u{feff}'
    };
    name.chars().filter(counts).nfd().default_case_fold().nfd().collect()
}

fn without_aliases(mut path: &str) -> &str {
    for alias in ALIASES {
        if within(path, alias).is_some() {
            path = &path[alias.len()..];
        }
    }
    if path.is_empty() { "/" } else { path }
}

/// The rest of `path` below `dir`, both folded. It is empty if they are the same.
pub(super) fn within<'a>(path: &'a str, dir: &str) -> Option<&'a str> {
    let dir = dir.strip_suffix('/').unwrap_or(dir);
    let (start, rest) = path.split_at_checked(dir.len())?;
    let rest = if rest.is_empty() || dir.is_empty() {
        rest.trim_start_matches('/')
    } else {
        rest.strip_prefix('/')?
    };
    start.eq_ignore_ascii_case(dir).then_some(rest)
}

/// Whether the folded `path` lies at or below one of `dirs`.
pub(super) fn is_within_any(path: &str, dirs: &[&str]) -> bool {
    dirs.iter().any(|dir| within(path, dir).is_some())
}

/// Whether the folded `name` is one of `names`.
pub(super) fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}
