//! Lists, in columns.

use std::io::{self, IsTerminal};

use approvald_base::text::{clip, escape};
use approvald_view::{Row, Terminal, Tone};
use jiff::{Timestamp, tz::TimeZone};
use unicode_width::UnicodeWidthStr;

use crate::ui;

/// The most columns that a middle cell takes on a terminal.
const MAX_CELL_COLUMNS: usize = 24;
/// The fewest columns that the last cell is cut to.
const MIN_LAST_COLUMNS: usize = 12;

/// What becomes of a row's last cell when it is too long for the terminal.
#[derive(Clone, Copy)]
pub(crate) enum LongCell {
    Cut,
    /// It is printed whole, below its row.
    Below,
}

/// `rows` under `headings`, or `if_empty` when there are none.
pub(crate) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    if_empty: &str,
    long_cell: LongCell,
) -> String {
    let columns = line_width();
    let cell = |(at, text): (usize, &String)| {
        let is_middle = at > 0 && at + 1 < N;
        if columns.is_some() && is_middle {
            clip(&escape(text), MAX_CELL_COLUMNS).into_owned()
        } else {
            escape(text).into_owned()
        }
    };
    let mut all: Vec<Vec<String>> = vec![headings.map(String::from).into()];
    all.extend(rows.into_iter().map(|row| row.iter().enumerate().map(cell).collect()));
    if all.len() == 1 {
        return if_empty.into();
    }
    let widths: Vec<_> =
        (0..N).map(|at| all.iter().map(|row| row[at].width()).max().unwrap_or(0)).collect();

    let mut text = String::new();
    for row in &all {
        let whole = line(row, &widths, None);
        let is_too_long = columns.is_some_and(|columns| whole.width() > columns);
        text += &match long_cell {
            _ if !is_too_long => whole + "\n",
            LongCell::Cut => line(row, &widths, columns) + "\n",
            LongCell::Below => {
                let below = ui::rows(&[Row::labelled("", &row[N - 1], Tone::Plain)]);
                format!("{}\n{below}", line(&row[..N - 1], &widths, None))
            }
        };
    }
    text
}

/// The width to cut lines to, if standard output is a terminal.
pub(crate) fn line_width() -> Option<usize> {
    io::stdout().is_terminal().then(|| Terminal::of(io::stdout()).columns)
}

/// One row of escaped cells, each but the last padded to its width.
pub(crate) fn line(cells: &[String], widths: &[usize], columns: Option<usize>) -> String {
    let Some((last, before)) = cells.split_last() else { return String::new() };
    let padded = |(cell, width): (&String, &usize)| {
        format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width()) + 2))
    };
    let start: String = before.iter().zip(widths).map(padded).collect();
    let room = columns
        .map_or(usize::MAX, |columns| columns.saturating_sub(start.width()).max(MIN_LAST_COLUMNS));
    format!("{start}{}", clip(last, room)).trim_end().into()
}

/// A time in Unix milliseconds, on the local clock.
pub(crate) fn local_time(millis: i64) -> String {
    Timestamp::from_millisecond(millis)
        .unwrap_or_default()
        .to_zoned_datetime(TimeZone::system())
        .strftime("%b %d %H:%M:%S")
        .to_string()
}

/// The last name in a path.
pub(crate) fn folder(path: &str) -> String {
    path.rsplit('/').next().unwrap_or_default().into()
}
