//! Breaks rows into screen lines, each behind its margin.

use approvald_sdk::proto::LineKind;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::{Margin, Row, Span, Tone};

/// How a surface points at the risky part of the input.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Marks {
    /// It paints [`Tone::Risky`].
    Painted,
    /// It has no styles, and needs a line of `^` below.
    Carets,
}

type Cell = (char, Tone);

/// `rows` as screen lines of at most `columns`. Nothing is left out.
pub fn wrap(rows: &[Row], columns: usize, marks: Marks) -> Vec<Vec<Span>> {
    let mut lines = Vec::with_capacity(rows.len());
    let mut above = Margin::None;
    for row in rows {
        let (first, later) = margins(row.margin, above);
        above = row.margin;
        let indent = first.text.chars().map(max_columns).sum();
        let room = columns.saturating_sub(indent).max(2);
        let cells: Vec<Cell> =
            row.spans.iter().flat_map(|span| span.text.chars().map(|c| (c, span.tone))).collect();

        let mut rest = cells.as_slice();
        let mut margin = &first;
        loop {
            let (line, after) = rest.split_at(line_end(rest, room));
            lines.push(spans(margin, line));
            if marks == Marks::Carets {
                lines.extend(carets(margin, line));
            }
            rest = after;
            margin = &later;
            // Drop the space at which a sentence breaks. In a command it may matter, so it stays.
            if !matches!(row.margin, Margin::Gutter(_))
                && let [(' ', _), after @ ..] = rest
            {
                rest = after;
            }
            if rest.is_empty() {
                break;
            }
        }
    }
    lines
}

/// What starts a row's first screen line, and its later ones. They differ, so that a wrapped row
/// cannot pass for two.
fn margins(margin: Margin, above: Margin) -> (Span, Span) {
    let label = |label: &str| format!("{label:>0$}  ", Margin::LABEL_COLUMNS);
    let (first, later, tone) = match margin {
        Margin::None => (String::new(), String::new(), Tone::Plain),
        Margin::Label(_) if margin == above => (label("+"), label(""), Tone::Faint),
        Margin::Label(text) => (label(text), label(""), Tone::Faint),
        Margin::Gutter(LineKind::Text) => ("  │ ".into(), "  ┆ ".into(), Tone::Faint),
        Margin::Gutter(LineKind::Added) => ("+ │ ".into(), "+ ┆ ".into(), Tone::Added),
        Margin::Gutter(LineKind::Removed) => ("- │ ".into(), "- ┆ ".into(), Tone::Removed),
        Margin::Gutter(LineKind::Note) => ("  ├ ".into(), "  ┆ ".into(), Tone::Faint),
    };
    (Span { text: first, tone }, Span { text: later, tone })
}

/// The most that any terminal gives a character. Terminals disagree on emoji and on East Asian
/// "ambiguous" widths, and a line that overflowed would go on in the margin.
fn max_columns(character: char) -> usize {
    match character {
        '\u{fe0f}' => 1,
        // Ligatures, long dashes and cuneiform count as one column, and fonts draw them across many.
        '\u{fdfa}'..='\u{fdfd}'
        | '\u{2e3a}'
        | '\u{2e3b}'
        | '\u{a9c4}'
        | '\u{a9c5}'
        | '\u{12000}'..='\u{1254f}' => 12,
        _ => character.width_cjk().unwrap_or(1),
    }
}

/// How many cells go on the next line: all that fit, or up to a space in the line's second half.
fn line_end(cells: &[Cell], room: usize) -> usize {
    let mut used = 0;
    let mut after_space = None;
    for (at, &(character, _)) in cells.iter().enumerate() {
        used += max_columns(character);
        if used > room {
            let end = if character == ' ' { at } else { after_space.unwrap_or(at) };
            return end.max(1);
        }
        if character == ' ' && used > room / 2 {
            after_space = Some(at + 1);
        }
    }
    cells.len()
}

fn spans(margin: &Span, cells: &[Cell]) -> Vec<Span> {
    let runs = cells.chunk_by(|a, b| a.1 == b.1).map(|run| Span {
        text: run.iter().map(|&(character, _)| character).collect(),
        tone: run[0].1,
    });
    let mut spans = Vec::new();
    if !margin.text.is_empty() {
        spans.push(margin.clone());
    }
    spans.extend(runs);
    spans
}

/// The line that points at the risky cells. It has no gutter, so input cannot imitate it.
fn carets(margin: &Span, cells: &[Cell]) -> Option<Vec<Span>> {
    let last = cells.iter().rposition(|&(_, tone)| tone == Tone::Risky)?;
    let mut text = " ".repeat(margin.text.width());
    for &(character, tone) in &cells[..=last] {
        let mark = if tone == Tone::Risky { '^' } else { ' ' };
        text.extend(std::iter::repeat_n(mark, character.width().unwrap_or(1)));
    }
    Some(vec![Span { text, tone: Tone::Danger }])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(rows: &[Row], columns: usize) -> Vec<String> {
        let lines = wrap(rows, columns, Marks::Carets);
        lines.iter().map(|line| line.iter().map(Span::text).collect()).collect()
    }

    fn input(text: &str) -> Row {
        Row { margin: Margin::Gutter(LineKind::Text), spans: vec![Span::new(text, Tone::Plain)] }
    }

    #[test]
    fn wrapped_input_keeps_every_character_behind_a_gutter_at_every_width() {
        let text = format!("ls{}Why  it is safe 日本語 ⚠\u{fe0f} ±±±± ; rm -rf x", " ".repeat(90));
        for columns in 10..130 {
            let lines = shown(&[input(&text)], columns);
            let mut joined = lines[0].strip_prefix("  │ ").unwrap().to_owned();
            joined.extend(lines[1..].iter().map(|line| line.strip_prefix("  ┆ ").unwrap()));
            assert_eq!(joined, text);
            assert!(lines.iter().all(|line| line.width_cjk() <= columns), "{lines:?}");
        }
    }

    #[test]
    fn a_padded_sentence_cannot_reach_the_label_column() {
        let text = format!("fine{}At stake  nothing", " ".repeat(70));
        for columns in 20..100 {
            let lines = shown(&[Row::labelled("Agent says", &text, Tone::Faint)], columns);
            assert!(lines[1..].iter().all(|line| line.starts_with(&" ".repeat(13))), "{lines:?}");
        }
    }

    #[test]
    fn a_second_row_under_one_label_differs_from_a_wrapped_one() {
        let rows = ["one two three", "four"].map(|text| Row::labelled("Why", text, Tone::Plain));
        assert_eq!(
            shown(&rows, 22),
            ["        Why  one two ", "             three", "          +  four"]
        );
    }

    #[test]
    fn carets_stand_under_the_risky_part_after_wide_characters() {
        let row = input("cd 日本; ").and("rm x", Tone::Risky).and("; ls", Tone::Plain);
        assert_eq!(shown(&[row], 40), ["  │ cd 日本; rm x; ls", "             ^^^^"]);
    }
}
