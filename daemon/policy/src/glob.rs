//! Wildcard patterns, as shells, ignore files and rules use them.

/// Whether `pattern` has a live `*`, `?` or `[…]`.
pub(crate) fn has_wildcard(pattern: &str) -> bool {
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => {
                chars.next();
            }
            '*' | '?' => return true,
            '[' if chars.as_str().contains(']') => return true,
            '[' => return chars.as_str().contains(['*', '?']),
            _ => {}
        }
    }
    false
}

/// A pattern that matches only `text`.
pub(crate) fn escape(text: &str) -> String {
    let mut pattern = String::with_capacity(text.len());
    for c in text.chars() {
        if matches!(c, '*' | '?' | '[' | ']' | '\\') {
            pattern.push('\\');
        }
        pattern.push(c);
    }
    pattern
}

/// The text that a pattern stands for when nothing matches it.
pub(crate) fn unescape(pattern: &str) -> String {
    let mut text = String::with_capacity(pattern.len());
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        text.push(if c == '\\' { chars.next().unwrap_or(c) } else { c });
    }
    text
}

/// Matches a whole text. Slashes are not special, and a named class such as `[[:alpha:]]` matches
/// any character.
pub(crate) fn matches(mut pattern: &str, mut text: &str) -> bool {
    let mut retry = None;
    loop {
        if let Some(rest) = pattern.strip_prefix('*') {
            pattern = rest;
            retry = Some((rest, text));
            continue;
        }
        let Some(c) = text.chars().next() else { return pattern.is_empty() };
        if let Some(rest) = match_one(pattern, c) {
            pattern = rest;
            text = &text[c.len_utf8()..];
            continue;
        }
        let Some((after_star, from)) = retry else { return false };
        let mut skipped = from.chars();
        skipped.next();
        pattern = after_star;
        text = skipped.as_str();
        retry = Some((pattern, text));
    }
}

/// The rest of `pattern`, if its first element matches `c`.
fn match_one(pattern: &str, c: char) -> Option<&str> {
    let mut chars = pattern.chars();
    let matched = match chars.next()? {
        '?' => true,
        '\\' => chars.next().unwrap_or('\\') == c,
        '[' => match match_class(chars.as_str(), c) {
            Some((matched, rest)) => return matched.then_some(rest),
            None => c == '[',
        },
        literal => literal == c,
    };
    matched.then_some(chars.as_str())
}

/// Reads a class after its `[`. `None`: it is not closed.
fn match_class(class: &str, c: char) -> Option<(bool, &str)> {
    let members = class.strip_prefix(['!', '^']);
    let negated = members.is_some();
    let mut chars = members.unwrap_or(class).chars();
    let mut found = false;
    let mut named = false;
    let mut first = true;
    loop {
        let low = match chars.next()? {
            ']' if !first => return Some((named || found != negated, chars.as_str())),
            '[' if chars.as_str().starts_with([':', '=', '.']) => {
                named = true;
                chars = chars.as_str().split_once(']')?.1.chars();
                '['
            }
            '\\' => chars.next()?,
            member => member,
        };
        first = false;
        let mut high = low;
        if let Some(range) = chars.as_str().strip_prefix('-').filter(|it| !it.starts_with(']')) {
            chars = range.chars();
            high = chars.next()?;
        }
        found |= (low..=high).contains(&c);
    }
}

/// Matches a path name by name. `**` stands for any number of names.
pub(crate) fn matches_path(pattern: &str, path: &str) -> bool {
    let names: Vec<&str> = path.split('/').filter(|name| !name.is_empty()).collect();
    // reached[n]: the pattern so far can match the first n names.
    let mut reached = vec![false; names.len() + 1];
    reached[0] = true;
    for part in pattern.split('/').filter(|part| !part.is_empty()) {
        if part == "**" {
            for n in 1..reached.len() {
                reached[n] |= reached[n - 1];
            }
        } else {
            for n in (1..reached.len()).rev() {
                reached[n] = reached[n - 1] && matches(part, names[n - 1]);
            }
            reached[0] = false;
        }
    }
    reached[names.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_as_in_a_shell() {
        for (pattern, text) in
            [("*.rs", "a.b.rs"), (".[d-f]n?", ".env"), ("[!a]", "b"), ("[]]", "]"), ("a[", "a[")]
        {
            assert!(matches(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in [("*.rs", "a.rs~"), (r"\*", "a"), ("[!a]", "a"), ("?", "")] {
            assert!(!matches(pattern, text), "{pattern} {text}");
        }
    }

    #[test]
    fn only_a_double_star_crosses_directories() {
        assert!(matches_path("a/**/c", "a/c") && matches_path("a/**/c", "a/b/b/c"));
        assert!(!matches_path("a/*", "a/b/c"));
    }
}
