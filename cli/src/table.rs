//! Lists, in columns.

use std::io::{self, IsTerminal};

use approvald_base::text::{clip, escape};
use approvald_view::{Row, Terminal, Tone};
use jiff::{Timestamp, tz::TimeZone};
use unicode_width::UnicodeWidthStr;

use crate::ui;

const WIDEST: usize = 24;
const NARROWEST_LAST: usize = 12;

/// `rows` under `headings`, or `if_empty`. A last cell that is too long for a terminal is cut, or
/// without `cut` goes whole below its row.
pub(crate) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    if_empty: &str,
    cut: bool,
) -> String {
    let is_terminal = io::stdout().is_terminal();
    let cell = |at: usize, text: &str| {
        if is_terminal && at + 1 < N && at > 0 {
            clip(&escape(text), WIDEST).into()
        } else {
            escape(text).into_owned()
        }
    };
    let rows: Vec<Vec<String>> = [headings.map(String::from)]
        .into_iter()
        .chain(rows)
        .map(|row| row.iter().enumerate().map(|(at, text)| cell(at, text)).collect())
        .collect();
    if rows.len() == 1 {
        return if_empty.into();
    }
    let widths: Vec<_> =
        (0..N).map(|at| rows.iter().map(|row| row[at].width()).max().unwrap_or(0)).collect();
    let columns = line_width();
    let lay_out = |row: &Vec<String>| {
        let whole = line(row, &widths, columns.filter(|_| cut));
        match row.split_last() {
            Some((last, before)) if !cut && columns.is_some_and(|most| whole.width() > most) => {
                let below = ui::rows(&[Row::labelled("", last, Tone::Plain)]);
                format!("{}\n{below}", line(before, &widths, None))
            }
            _ => whole + "\n",
        }
    };
    rows.iter().map(lay_out).collect()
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
        .map_or(usize::MAX, |columns| columns.saturating_sub(start.width()).max(NARROWEST_LAST));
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
