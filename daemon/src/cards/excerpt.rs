//! Shortens input so that its riskiest parts stay in view.

use std::{borrow::Cow, cmp::Reverse, collections::BTreeSet};

use approvald_base::figures::count;
use approvald_base::text::clip;
use approvald_proto::{self as pb, LineKind};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::lines::{Line, Run, append};

const LINES: usize = 10;
/// What an 80-column terminal has room for beside the gutter.
const ROW_COLUMNS: usize = 72;
/// The rows that the whole excerpt may fill once it is wrapped, and the most for one line.
const ROWS: usize = 13;
const LINE_ROWS: usize = 6;
const PREVIEW_COLUMNS: usize = 100;
/// A run is given at least this many columns, or none.
const MIN_COLUMNS: usize = 12;
/// More of each end of a run than any excerpt has room for.
const END_BYTES: usize = 16 << 10;

/// The excerpt, and whether it leaves anything out.
pub(super) fn of(lines: &[Line]) -> (Vec<pb::Line>, bool) {
    let mut kept = Vec::new();
    let mut next = 0;
    for at in chosen(lines).into_iter().chain([lines.len()]) {
        if at > next {
            kept.push(Line::note(&format!("… {}", count(at - next, "more line", false))));
        }
        if let Some(line) = lines.get(at) {
            let runs = line.runs.iter().map(|run| Run { text: ends(&run.text).into(), ..*run });
            kept.push(Line { kind: line.kind, runs: runs.collect() });
        }
        next = at + 1;
    }
    let mut shortened = lines.len() > LINES;

    // Every line has one row, and the riskiest are the first to get more.
    let mut spare_rows = ROWS - kept.len();
    let mut by_risk: Vec<_> = kept.iter_mut().collect();
    by_risk.sort_by_key(|line| Reverse(line.rank()));
    for line in by_risk {
        let width: usize = line.runs.iter().map(|run| run.text.width()).sum();
        let more = (width.div_ceil(ROW_COLUMNS).clamp(1, LINE_ROWS) - 1).min(spare_rows);
        spare_rows -= more;
        shortened |= width > (1 + more) * ROW_COLUMNS;
        line.runs = fit(&line.runs, (1 + more) * ROW_COLUMNS);
    }
    (kept.into_iter().map(Line::into_wire).collect(), shortened)
}

/// The input on one line.
pub(super) fn preview(lines: &[Line]) -> String {
    let mut runs: Vec<Run> = Vec::new();
    for (n, line) in lines.iter().filter(|line| !line.runs.is_empty()).enumerate() {
        if let Some(last) = runs.last_mut().filter(|_| n > 0) {
            last.text.push_str(" ⏎ ");
        }
        for run in &line.runs {
            append(&mut runs, &ends(&run.text), run.rank);
        }
        if let Some(last) = runs.last_mut().filter(|last| last.text.len() > 4 * END_BYTES) {
            last.text = ends(&last.text).into();
        }
    }
    fit(&runs, PREVIEW_COLUMNS).into_iter().map(|run| run.text).collect()
}

/// `text` without its middle, if it is far too long to be shown whole. That saves copying it.
fn ends(text: &str) -> Cow<'_, str> {
    if text.len() <= 2 * END_BYTES {
        return text.into();
    }
    let head = &text[..text.floor_char_boundary(END_BYTES)];
    let tail = &text[text.floor_char_boundary(text.len() - END_BYTES)..];
    format!("{head}…{tail}").into()
}

/// The lines to show: where each risky part begins, the riskiest first; then the ends; then the
/// start.
fn chosen(lines: &[Line]) -> BTreeSet<usize> {
    if lines.len() <= LINES {
        return (0..lines.len()).collect();
    }
    let is_text = |at: &usize| !lines[*at].runs.is_empty();
    let begins = |at: usize| at == 0 || lines[at - 1].rank() != lines[at].rank();
    let mut risky: Vec<_> = (0..lines.len()).filter(|at| lines[*at].rank() > 0).collect();
    risky.sort_by_key(|at| (Reverse(lines[*at].rank()), !begins(*at)));
    let (first_risky, later_risky): (Vec<_>, Vec<_>) =
        risky.into_iter().partition(|at| begins(*at));
    let last = (0..lines.len()).rev().find(is_text).filter(|at| lines[*at].kind == LineKind::Text);
    // Of a change to several files, the one that asks is shown rather than the first.
    let start = first_risky.first().filter(|at| lines[**at].kind == LineKind::Note);
    let rest = start.copied().unwrap_or(0)..lines.len();
    let wanted = first_risky.into_iter().chain([0]).chain(last).chain(later_risky).chain(rest);

    let mut chosen = BTreeSet::new();
    for at in wanted.take(20 * LINES) {
        let is_new = chosen.insert(at);
        // Each gap takes a line of its own.
        let gaps = chosen.iter().filter(|at| **at > 0 && !chosen.contains(&(**at - 1))).count();
        if is_new && chosen.len() + gaps + usize::from(!chosen.contains(&(lines.len() - 1))) > LINES
        {
            chosen.remove(&at);
        }
    }
    chosen
}

/// `runs` in at most `columns`. The riskiest get room first, and `…` stands for what is cut.
fn fit(runs: &[Run], columns: usize) -> Vec<Run> {
    let widths: Vec<_> = runs.iter().map(|run| run.text.width()).collect();
    if widths.iter().sum::<usize>() <= columns {
        return runs.to_vec();
    }
    let mut order: Vec<_> = (0..runs.len()).collect();
    order.sort_by_key(|at| (Reverse(runs[*at].rank), *at != 0 && *at + 1 != runs.len()));
    // Each run that is shown also takes a column for the `…` that may follow it. The first pass
    // gives each a fair share, and the second hands out what is left.
    let mut room = vec![0; runs.len()];
    let mut left = columns - 1;
    for share in [columns / 3, columns] {
        for &at in &order {
            let share = if runs[at].rank == 0 && share < columns { 2 * MIN_COLUMNS } else { share };
            let ellipsis = usize::from(room[at] == 0);
            let more =
                widths[at].min(share).saturating_sub(room[at]).min(left.saturating_sub(ellipsis));
            if more > 0 && room[at] + more >= widths[at].min(MIN_COLUMNS) {
                room[at] += more;
                left -= more + ellipsis;
            }
        }
    }
    let mut fitted: Vec<Run> = Vec::new();
    for ((run, room), width) in runs.iter().zip(room).zip(widths) {
        match room {
            _ if room == width => fitted.push(run.clone()),
            0 if fitted.last().is_some_and(|last| last.text == "…") => {}
            0 => fitted.push(Run { text: "…".into(), rank: 0 }),
            _ => fitted.push(Run {
                text: clip(&run.text, room - room / 3).into_owned() + tail(&run.text, room / 3),
                rank: run.rank,
            }),
        }
    }
    fitted
}

fn tail(text: &str, columns: usize) -> &str {
    let mut used = 0;
    let fits = |(_, character): &(usize, char)| {
        used += character.width().unwrap_or(1);
        used <= columns
    };
    text.char_indices().rev().take_while(fits).last().map_or("", |(at, _)| &text[at..])
}

/// A card that has only its input: the preview, the excerpt and the details of `lines`.
pub(super) fn card_of(lines: Vec<Line>) -> pb::Card {
    let (excerpt, shortened) = of(&lines);
    pb::Card {
        preview: preview(&lines),
        excerpt,
        shortened,
        details: lines.into_iter().map(Line::into_wire).collect(),
        ..pb::Card::default()
    }
}
