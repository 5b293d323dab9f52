//! One spelling for each simple command, by which `trusted_commands` are compared.

use rable::{Node, NodeKind};

use super::script::raw;
use super::word::{self, Piece};
use crate::arg::quote;

/// The form in which `trusted_commands` entries are compared. `None`: it is not one command.
pub(crate) fn trust_key(command: &str) -> Option<String> {
    if command.len() > 4096 || command.contains("$(") {
        return None;
    }
    match &rable::parse(command, false).ok()?[..] {
        [node] => key_of(node),
        _ => None,
    }
}

/// Spells a simple command in one way, whatever its spacing and quoting. `None`: what it does
/// depends on more than its words.
pub(crate) fn key_of(node: &Node) -> Option<String> {
    let NodeKind::Command { assignments, words, redirects } = &node.kind else { return None };
    let mut key = Vec::new();
    for assignment in assignments {
        let (name, value) = raw(assignment).split_once('=')?;
        key.push(format!("{name}={}", spelled(value)?));
    }
    for word in words {
        key.push(spelled(raw(word))?);
    }
    for redirect in redirects.iter().filter(|redirect| !is_neutral(redirect)) {
        let NodeKind::Redirect { op, target, fd, .. } = &redirect.kind else { return None };
        let fd = if *fd < 0 { String::new() } else { fd.to_string() };
        key.push(format!("{fd}{op}{}", spelled(raw(target))?));
    }
    Some(key.join(" "))
}

fn spelled(raw: &str) -> Option<String> {
    let pieces = word::scan(raw)?;
    let value = word::fixed(&pieces)?;
    let live = |piece: &Piece<'_>| match piece {
        Piece::Bare(text) => text.contains(['*', '?', '[', '{', '~']),
        _ => false,
    };
    Some(if pieces.iter().any(live) { raw.to_owned() } else { quote(&value) })
}

/// Whether a redirection is one of those that change no verdict: `2>/dev/null` and `2>&1`.
pub(crate) fn is_neutral(node: &Node) -> bool {
    let NodeKind::Redirect { op, target, fd: 2, varfd: None } = &node.kind else { return false };
    let target = word::scan(raw(target)).and_then(|pieces| word::fixed(&pieces));
    matches!((op.as_str(), target.as_deref()), (">" | ">>", Some("/dev/null")) | (">&", Some("1")))
}
