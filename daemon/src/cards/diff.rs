//! Shows what a file tool would change.

use std::{fs, path::Path, time::Duration};

use approvald_proto::{Access, FileAccess, Files, LineKind, Word};
use approvald_redact::mask_for_card;
use similar::{ChangeTag, TextDiff};

use super::lines::{Line, Run, visible};

const MAX_OLD_BYTES: u64 = 1 << 20;
const MAX_OLD_BYTES_IN_ALL: u64 = 8 << 20;
const MAX_LINES: usize = 20_000;
const CONTEXT: usize = 2;
/// Past this the diff is still right, but may be longer than it need be.
const TIMEOUT: Duration = Duration::from_millis(30);

/// What lies at the path that a file tool would write.
pub(super) enum Present {
    Nothing,
    Shown(String),
    /// It is not text, is too large, or is not for the asker to read.
    NotShown,
}

/// Reads what each write would replace. Anyone can read a card, so a file's content is taken only
/// where `may_read` says that the asker could have read it anyway.
pub(super) fn present(files: &Files, cwd: &str, may_read: impl Fn(&str) -> bool) -> Vec<Present> {
    let mut room = MAX_OLD_BYTES_IN_ALL;
    let look = |file: &FileAccess| {
        if file.access() != Access::Write {
            return Present::Nothing;
        }
        let path = Path::new(cwd).join(&file.path);
        let Ok(old) = fs::metadata(&path) else { return Present::Nothing };
        if !old.is_file() || old.len() > MAX_OLD_BYTES.min(room) || !may_read(&file.path) {
            return Present::NotShown;
        }
        room -= old.len();
        fs::read_to_string(&path).map_or(Present::NotShown, Present::Shown)
    };
    files.accesses.iter().map(look).collect()
}

/// A heading for each file, with its rank, and its diff.
pub(super) fn of_files(files: &Files, ranks: &[u8], present: &[Present]) -> Vec<Line> {
    let mut lines = Vec::new();
    for (n, file) in files.accesses.iter().enumerate() {
        let mut heading = format!("{} {}", file.access().word(), file.path);
        let mut old = &file.old_text;
        match present.get(n) {
            Some(Present::Shown(text)) => old = text,
            Some(Present::NotShown) => {
                heading += " (replaces all that it holds now, which is not shown)";
            }
            Some(Present::Nothing) | None => {}
        }
        lines.push(Line::note(&heading).ranked(ranks.get(n).copied().unwrap_or(0)));
        lines.extend(of_change(old, &file.new_text, MAX_LINES.saturating_sub(lines.len())));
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
