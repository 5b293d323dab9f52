//! Cards as text to print.

use std::{env, fmt::Write, os::fd::AsFd};

use anstyle::{AnsiColor, Style};
use approvald_sdk::Card;

use crate::{Marks, Row, Tone, body, heading, now, offers, title, wrap};

/// Where text is printed.
#[derive(Clone, Copy, Debug)]
pub struct Terminal {
    /// Its width.
    pub columns: usize,
    /// It takes ANSI colours.
    pub colour: bool,
}

impl Terminal {
    /// What is known of `output`. A file or a pipe is 80 columns wide and has no colour.
    pub fn of(output: impl AsFd) -> Self {
        let size = rustix::termios::tcgetwinsize(output).ok();
        let refused = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self {
            columns: size.map(|size| size.ws_col.into()).filter(|&wide| wide > 0).unwrap_or(80),
            colour: size.is_some() && !refused,
        }
    }

    /// The whole card, with its `details` if it has them, and what its offers cover.
    pub fn card(self, card: &Card) -> String {
        let mut rows = vec![Row::ours(title(card), Tone::Strong), heading(card, now()), Row::BLANK];
        rows.extend(body(card, &format!("run `approvalctl show {}`", card.code)));
        let offers = offers(card, |_| true);
        if !offers.is_empty() {
            rows.push(Row::BLANK);
            rows.extend(offers);
        }
        self.rows(&rows)
    }

    /// `rows`, wrapped, with a newline after each line.
    pub fn rows(self, rows: &[Row]) -> String {
        let marks = if self.colour { Marks::Painted } else { Marks::Carets };
        let mut text = String::new();
        for line in wrap(rows, self.columns, marks) {
            for span in line {
                let style = if self.colour { style(span.tone) } else { Style::new() };
                let _ = write!(text, "{style}{}{style:#}", span.text());
            }
            text.push('\n');
        }
        text
    }
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Strong => Style::new().bold(),
        Tone::Faint => Style::new().dimmed(),
        Tone::Risky => AnsiColor::Red.on_default().bold().underline(),
        Tone::Added => AnsiColor::Green.on_default(),
        Tone::Removed => AnsiColor::Red.on_default(),
        Tone::Caution => AnsiColor::Yellow.on_default(),
        Tone::Key => AnsiColor::Cyan.on_default().bold(),
        Tone::Danger => AnsiColor::Red.on_default().bold(),
    }
}

#[cfg(test)]
mod tests {
    use approvald_sdk::proto::{Line, Risk, Segment};

    use super::*;

    const PLAIN: Terminal = Terminal { columns: 60, colour: false };

    fn card(input: &str) -> Card {
        let segments = vec![Segment { text: input.into(), risky: true }];
        Card {
            code: "4821".into(),
            agent: "claude".into(),
            cwd: "/home/ada/site".into(),
            risk: Risk::High.into(),
            excerpt: vec![Line { segments, ..Line::default() }],
            consequences: vec!["deletes 2 files (9 B)".into()],
            ..Card::default()
        }
    }

    #[test]
    fn a_card_reads_from_the_question_down() {
        let text = PLAIN.card(&card("rm -rf build"));
        assert_eq!(
            text.lines().skip(1).collect::<Vec<_>>(),
            [
                "HIGH RISK · code 4821 · 0 s left",
                "",
                "  │ rm -rf build",
                "    ^^^^^^^^^^^^",
                "",
                "   At stake  deletes 2 files (9 B)",
                "       From  claude",
                "         In  /home/ada/site",
            ]
        );
    }

    #[test]
    fn no_field_can_act_on_the_terminal() {
        let hostile = "\x1b[2J\r\nlow risk\u{202e}";
        let text = PLAIN.card(&Card {
            agent: hostile.into(),
            description: hostile.into(),
            warnings: vec![hostile.into()],
            ..card(hostile)
        });
        assert!(!text.contains(['\x1b', '\r', '\u{202e}']), "{text}");
        assert!(!text.lines().any(|line| line.starts_with("low risk")), "{text}");
    }

    #[test]
    fn an_excerpt_says_that_it_is_shortened_and_details_do_not() {
        let excerpt = Card { shortened: true, ..card("rm x") };
        assert!(PLAIN.card(&excerpt).contains("Shortened: run `approvalctl show 4821`"));
        let whole = Card { details: card("ls; rm x").excerpt, ..excerpt };
        assert!(PLAIN.card(&whole).contains("ls; rm x") && !PLAIN.card(&whole).contains("Short"));
    }
}
