//! Paints toned text onto the screen, line by line.

use std::ops::Range;

use approvald_base::text::clip;
use approvald_view::{self as view, Marks, Row, Span, Tone};
use ratatui::{
    buffer::Buffer,
    layout::Rect,
    style::{Color, Style},
};
use unicode_width::UnicodeWidthStr;

/// The screen, less a margin of one column on each side.
pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub colour: bool,
}

impl Canvas<'_> {
    pub fn columns(&self) -> usize {
        usize::from(self.buffer.area.width).saturating_sub(2)
    }

    pub fn height(&self) -> usize {
        self.buffer.area.height.into()
    }

    pub fn marks(&self) -> Marks {
        if self.colour { Marks::Painted } else { Marks::Carets }
    }

    /// Paints `spans` from column `x`, as far as they fit.
    pub fn put(&mut self, mut x: usize, y: usize, spans: &[Span]) {
        for span in spans {
            let (room, style) = (self.columns().saturating_sub(x), self.style(span.tone));
            if room > 0 && y < self.height() {
                let text = clip(span.text(), room);
                self.buffer.set_stringn(narrow(x + 1), narrow(y), text, room, style);
            }
            x += span.text().width();
        }
    }

    /// Paints `spans` against the right edge.
    pub fn put_right(&mut self, y: usize, spans: &[Span]) {
        self.put(self.columns().saturating_sub(width(spans)), y, spans);
    }

    /// Paints one row of a table. A width of 0 takes what the other cells leave.
    pub fn put_cells(&mut self, y: usize, cells: &[(Span, usize)], chosen: bool) {
        let fixed: usize = cells.iter().map(|(_, width)| width + 2).sum();
        let mut x = 2;
        for (cell, width) in cells {
            let width = if *width == 0 { self.columns().saturating_sub(fixed) } else { *width };
            // Reversed colours would make a patchwork of the chosen row.
            let tone = if chosen { Tone::Plain } else { cell.tone };
            self.put(x, y, &[Span::new(clip(cell.text(), width), tone)]);
            x += width + 2;
        }
        if chosen {
            self.put(0, y, &[Span::new(">", Tone::Strong)]);
            self.invert(0..self.columns(), y);
        }
    }

    /// Paints `rows`, wrapped, as far as they fit in `lines`.
    pub fn put_rows(&mut self, lines: Range<usize>, rows: &[Row]) {
        for (y, line) in lines.zip(view::wrap(rows, self.columns(), self.marks())) {
            self.put(0, y, &line);
        }
    }

    pub fn rule(&mut self, y: usize) {
        self.put(0, y, &[Span::new("─".repeat(self.columns()), Tone::Faint)]);
    }

    pub fn invert(&mut self, columns: Range<usize>, y: usize) {
        let area = Rect::new(narrow(columns.start + 1), narrow(y), narrow(columns.len()), 1);
        self.buffer.set_style(area, Style::new().reversed());
    }

    fn style(&self, tone: Tone) -> Style {
        let base = Style::reset();
        let (style, colour) = match tone {
            Tone::Plain => (base, Color::Reset),
            Tone::Strong => (base.bold(), Color::Reset),
            Tone::Faint => (base.dim(), Color::Reset),
            Tone::Risky => (base.bold().underlined(), Color::LightRed),
            Tone::Added => (base, Color::Green),
            Tone::Removed => (base, Color::Red),
            Tone::Caution => (base, Color::Yellow),
            Tone::Danger => (base.bold(), Color::LightRed),
            Tone::Key => (base.bold(), Color::Cyan),
        };
        if self.colour { style.fg(colour) } else { style }
    }
}

pub fn width(spans: &[Span]) -> usize {
    spans.iter().map(|span| span.text().width()).sum()
}

fn narrow(length: usize) -> u16 {
    u16::try_from(length).unwrap_or(u16::MAX)
}
