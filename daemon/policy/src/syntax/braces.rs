//! Brace expansion, which bash applies to a word's raw text before anything else.

use super::word::{Piece, scan};

const MAX_WORDS: usize = 1024;
const MAX_BYTES: usize = 4096;

/// The raw words that `word` expands to. `None`: there are too many, or one is malformed.
pub(crate) fn expand(word: &str) -> Option<Vec<String>> {
    let mut todo = vec![word.to_owned()];
    let mut done = Vec::new();
    let mut work = 0;
    while let Some(word) = todo.pop() {
        let marks = live_marks(&word)?;
        work += word.len() + marks.len() * marks.len();
        match first_group(&word, &marks)? {
            None => done.push(word),
            Some(_) if word.len() > MAX_BYTES => return None,
            Some((open, close, choices)) => {
                let before = &word[..open];
                let after = &word[close + 1..];
                todo.extend(choices.iter().rev().map(|choice| [before, choice, after].concat()));
            }
        }
        if todo.len() + done.len() > MAX_WORDS || work > 64 * MAX_BYTES {
            return None;
        }
    }
    Some(done)
}

/// The places of the unquoted `{`, `,` and `}`.
fn live_marks(word: &str) -> Option<Vec<(usize, u8)>> {
    let mut marks = Vec::new();
    for piece in scan(word)? {
        if let Piece::Bare(text) = piece {
            let start = text.as_ptr().addr() - word.as_ptr().addr();
            let found = text.bytes().enumerate().filter(|(_, byte)| b"{,}".contains(byte));
            marks.extend(found.map(|(at, byte)| (start + at, byte)));
        }
    }
    (marks.len() <= 512).then_some(marks)
}

/// The places of a group's braces, and what it stands for.
type Group = (usize, usize, Vec<String>);

fn first_group(word: &str, marks: &[(usize, u8)]) -> Option<Option<Group>> {
    for (index, &(open, _)) in marks.iter().enumerate().filter(|(_, mark)| mark.1 == b'{') {
        let mut depth = 0;
        let mut from = open + 1;
        let mut choices = Vec::new();
        let mut passed_close = false;
        for &(at, mark) in &marks[index + 1..] {
            match mark {
                b'{' => depth += 1,
                b'}' if depth > 0 => depth -= 1,
                // In `{a},b}` bash reads on past the first close, and zsh does not.
                b',' if depth == 0 && passed_close && word[at..].contains('}') => {
                    let later = marks.iter().filter(|mark| mark.0 > at);
                    let count = |wanted| later.clone().filter(|mark| mark.1 == wanted).count();
                    if count(b'}') > count(b'{') {
                        return None;
                    }
                }
                _ if passed_close || depth > 0 => {}
                b',' => {
                    choices.push(word[from..at].to_owned());
                    from = at + 1;
                }
                _ if !choices.is_empty() => {
                    choices.push(word[from..at].to_owned());
                    return Some(Some((open, at, choices)));
                }
                _ => match sequence(&word[from..at])? {
                    items if items.is_empty() => passed_close = true,
                    items => return Some(Some((open, at, items))),
                },
            }
        }
    }
    Some(None)
}

/// The items of `1..9` or `a..f`; none if `range` is no sequence. `None`: it is not understood.
fn sequence(range: &str) -> Option<Vec<String>> {
    let Some((from, to)) = range.split_once("..") else { return Some(Vec::new()) };
    let (to, step) = to.split_once("..").unwrap_or((to, "1"));
    let Ok(step) = step.parse::<i32>() else { return Some(Vec::new()) };
    let step = usize::try_from(step.unsigned_abs().max(1)).ok()?;
    let span = |from: i64, to: i64| {
        let count = usize::try_from(from.abs_diff(to)).ok().filter(|n| n / step < MAX_WORDS)?;
        Some((0..=count).step_by(step).map(move |n| from + (to - from).signum() * n as i64))
    };
    if let (Ok(first), Ok(last)) = (from.parse::<i32>(), to.parse::<i32>()) {
        let padded = [from, to].iter().any(|end| end.len() > 1 && end.starts_with('0'));
        let width = if padded { from.len().max(to.len()) } else { 0 };
        return Some(span(first.into(), last.into())?.map(|n| format!("{n:0width$}")).collect());
    }
    match (from.as_bytes(), to.as_bytes()) {
        (&[first @ b'a'..=b'z'], &[last @ b'a'..=b'z'])
        | (&[first @ b'A'..=b'Z'], &[last @ b'A'..=b'Z']) => span(first.into(), last.into())?
            .map(|code| u8::try_from(code).ok().map(|code| char::from(code).to_string()))
            .collect(),
        ([_], [_]) => None,
        _ if from.parse::<i128>().is_ok() && to.parse::<i128>().is_ok() => None,
        _ => Some(Vec::new()),
    }
}
