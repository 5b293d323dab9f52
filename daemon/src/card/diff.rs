//! Shows what a file tool would change.

use std::{fs, path::Path, time::Duration};

use approvald_proto::{Access, Files, LineKind, Word};
use approvald_redact::mask_for_card;
use similar::{ChangeTag, TextDiff};

use super::lines::{Line, Run, visible};

const LARGEST_OLD_FILE: u64 = 1 << 20;
const MAX_LINES: usize = 20_000;
const CONTEXT: usize = 2;
/// Past this the diff is still right, but may be longer than it need be.
const TIMEOUT: Duration = Duration::from_millis(30);

/// A heading for each file, with its rank, and its diff. Anyone can read a card, so a file's present content is
/// shown only where `may_read` says that the asker could have read it anyway.
pub(super) fn of_files(
    files: &Files,
    ranks: &[u8],
    cwd: &str,
    may_read: impl Fn(&str) -> bool,
) -> Vec<Line> {
    let mut lines = Vec::new();
    for (n, file) in files.accesses.iter().enumerate() {
        let mut heading = format!("{} {}", file.access().word(), file.path);
        let path = Path::new(cwd).join(&file.path);
        let present = fs::metadata(&path).ok().filter(|_| file.access() == Access::Write);
        let is_shown =
            present.as_ref().is_some_and(|old| old.is_file() && old.len() <= LARGEST_OLD_FILE)
                && may_read(&file.path);
        let old = is_shown.then(|| fs::read_to_string(&path).ok()).flatten();
        if present.is_some() && old.is_none() {
            heading += " (replaces all that it holds now, which is not shown)";
        }
        lines.push(Line::note(&heading).ranked(ranks.get(n).copied().unwrap_or(0)));
        lines.extend(of_change(
            old.as_ref().unwrap_or(&file.old_text),
            &file.new_text,
            MAX_LINES.saturating_sub(lines.len()),
        ));
    }
    lines
}

fn of_change(old: &str, new: &str, room: usize) -> Vec<Line> {
    let (old, new) = (mask_for_card(old), mask_for_card(new));
    let diff = TextDiff::configure().timeout(TIMEOUT).diff_lines(old.as_ref(), new.as_ref());
    let line = |kind, text: &str| Line { kind, runs: vec![Run { text: visible(text), rank: 0 }] };
    let (mut lines, mut more_removed, mut more_added) = (Vec::new(), String::new(), String::new());
    for (n, hunk) in diff.grouped_ops(CONTEXT).iter().enumerate() {
        lines.extend((n > 0 && lines.len() < room).then(|| Line::note("…")));
        for change in hunk.iter().flat_map(|op| diff.iter_changes(op)) {
            let text = change.value();
            let bare = text
                .strip_suffix('\n')
                .map_or(text, |line| line.strip_suffix('\r').unwrap_or(line));
            match (change.tag(), lines.len() < room) {
                (ChangeTag::Equal, true) => lines.push(line(LineKind::Text, bare)),
                (ChangeTag::Insert, true) => lines.push(line(LineKind::Added, bare)),
                (ChangeTag::Delete, true) => lines.push(line(LineKind::Removed, bare)),
                (ChangeTag::Equal, false) => {}
                (ChangeTag::Insert, false) => more_added += text,
                (ChangeTag::Delete, false) => more_removed += text,
            }
        }
    }
    // Past the limit lines are joined, never dropped, or padding would hide them even from Details.
    let more = [(LineKind::Removed, more_removed), (LineKind::Added, more_added)];
    lines.extend(
        more.iter().filter(|(_, text)| !text.is_empty()).map(|(kind, text)| line(*kind, text)),
    );
    lines
}
