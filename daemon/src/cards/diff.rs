//! Shows what a file tool would change.

use std::{fs, mem, path::Path, time::Duration};

use approvald_proto::{Access, FileAccess, Files, LineKind, Word};
use approvald_redact::mask_for_card;
use similar::{ChangeTag, TextDiff};

use super::{
    escaping::Escaper,
    lines::{Line, Run},
};

const MAX_OLD_BYTES: u64 = 1 << 20;
const MAX_OLD_BYTES_IN_ALL: u64 = 8 << 20;
const MAX_LINES: usize = 20_000;
/// Comparing takes about a hundred bytes for each line. More lines than this are not compared.
const MAX_COMPARED_LINES: usize = 40_000;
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
    let mut listing = Listing::default();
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
        listing.lines.push(Line::note(&heading).ranked(ranks.get(n).copied().unwrap_or(0)));
        listing.add_change(&mask_for_card(old), &mask_for_card(&file.new_text));
    }
    listing.lines
}

/// The lines of one card's diffs.
///
/// Past [`MAX_LINES`], a file's further lines are joined into one for each kind. They are never
/// dropped, or padding could hide them even from the card's details.
#[derive(Default)]
struct Listing {
    lines: Vec<Line>,
    escaper: Escaper,
    more_removed: String,
    more_added: String,
}

impl Listing {
    fn add_change(&mut self, old: &str, new: &str) {
        let can_compare = |old: &str, new: &str| {
            old.bytes().chain(new.bytes()).filter(|byte| matches!(byte, b'\n' | b'\r')).count()
                <= MAX_COMPARED_LINES
        };
        let (old, new) =
            if can_compare(old, new) { (old, new) } else { without_common_ends(old, new) };
        if can_compare(old, new) {
            self.add_diff(old, new);
        } else {
            old.split_inclusive('\n').for_each(|line| self.add(LineKind::Removed, line));
            new.split_inclusive('\n').for_each(|line| self.add(LineKind::Added, line));
        }
        let more = [
            (LineKind::Removed, mem::take(&mut self.more_removed)),
            (LineKind::Added, mem::take(&mut self.more_added)),
        ];
        for (kind, text) in more.into_iter().filter(|(_, text)| !text.is_empty()) {
            self.push(kind, &text);
        }
    }

    fn add_diff(&mut self, old: &str, new: &str) {
        let diff = TextDiff::configure().timeout(TIMEOUT).diff_lines(old, new);
        for (n, hunk) in diff.grouped_ops(CONTEXT).iter().enumerate() {
            if n > 0 && self.lines.len() < MAX_LINES {
                self.lines.push(Line::note("…"));
            }
            for change in hunk.iter().flat_map(|op| diff.iter_changes(op)) {
                let kind = match change.tag() {
                    ChangeTag::Equal => LineKind::Text,
                    ChangeTag::Insert => LineKind::Added,
                    ChangeTag::Delete => LineKind::Removed,
                };
                self.add(kind, change.value());
            }
        }
    }

    /// Adds one line, which still has its line break.
    fn add(&mut self, kind: LineKind, line: &str) {
        if self.lines.len() < MAX_LINES {
            self.push(kind, line.lines().next().unwrap_or_default());
        } else if kind == LineKind::Removed {
            self.more_removed += line;
        } else if kind == LineKind::Added {
            self.more_added += line;
        }
    }

    fn push(&mut self, kind: LineKind, text: &str) {
        self.lines
            .push(Line { kind, runs: vec![Run { text: self.escaper.visible(text), rank: 0 }] });
    }
}

/// Both texts without the whole lines that they share at their start and at their end.
fn without_common_ends<'a>(old: &'a str, new: &'a str) -> (&'a str, &'a str) {
    fn common_bytes<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> usize {
        pairs.take_while(|(old, new)| old == new).map(|(line, _)| line.len()).sum()
    }
    let lines = |text: &'a str| text.split_inclusive('\n');
    let start = common_bytes(lines(old).zip(lines(new)));
    let (old, new) = (&old[start..], &new[start..]);
    let end = common_bytes(lines(old).rev().zip(lines(new).rev()));
    (&old[..old.len() - end], &new[..new.len() - end])
}
