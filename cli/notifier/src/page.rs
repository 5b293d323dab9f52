//! What one dialog says and offers, whichever program draws it.

use approvald_sdk::{Card, Reach, proto::AdmissionCode, text::clip};
use approvald_view::{self as view, Row, Span, Terminal, Tone};

/// A dialog neither wraps nor scrolls, so its text is cut into pages that fit a small laptop.
const COLUMNS: usize = 84;
const LINES: usize = 26;

/// What a button does.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Choice {
    Deny,
    Allow(Reach),
    /// Turns to this page of the whole card, from 0.
    Details(usize),
    /// Puts the card off until its reminder.
    Later,
}

/// One dialog for a card.
pub struct Page {
    /// The window's title.
    pub window: String,
    pub title: &'static str,
    /// The lines below the title, for a fixed-width font.
    rows: Vec<Vec<Span>>,
    /// The label of the default button.
    pub deny: &'static str,
    /// The button that shows more.
    pub details: (&'static str, Choice),
    /// Narrowest first.
    pub allows: Vec<(String, Choice)>,
}

impl Page {
    pub const LATER: &str = "Later";

    /// The summary of `card`, or one page of its details.
    pub fn new(card: &Card, details_page: Option<usize>, interrupted: bool, now: i64) -> Self {
        let wrap = |rows: &[Row]| view::wrap(rows, COLUMNS, crate::platform::MARKS);
        let on_offer = |reach| matches!(reach, Reach::Once | Reach::Timed);
        let body = wrap(&view::body(card, "press Details"));
        let pages = body.len().div_ceil(LINES);
        let page = details_page.unwrap_or(0).min(pages - 1);

        let mut below = vec![Row::BLANK];
        if pages > 1 {
            let text = match details_page {
                Some(_) => format!("Page {} of {pages}.", page + 1),
                None => "There is more: press Details to see all of it.".into(),
            };
            below.push(Row::ours(text, Tone::Caution));
        }
        below.extend(view::offers(card, on_offer));
        if interrupted {
            below.push(Row::ours("A key or click came too soon to count.", Tone::Faint));
        }

        let mut rows = wrap(&[view::heading(card, now), Row::BLANK]);
        rows.extend(body.into_iter().skip(page * LINES).take(LINES));
        if below.len() > 1 {
            rows.extend(wrap(&below));
        }
        Self {
            window: format!("approvald {}", card.code),
            title: view::title(card),
            rows,
            deny: view::deny_label(card),
            details: match details_page {
                Some(_) if page + 1 < pages => ("Next page", Choice::Details(page + 1)),
                Some(_) if pages > 1 => ("First page", Choice::Details(0)),
                _ => ("Details", Choice::Details(0)),
            },
            allows: (card.offers.iter().filter(|offer| on_offer(offer.reach())))
                .map(|offer| (offer.label.clone(), Choice::Allow(offer.reach())))
                .collect(),
        }
    }

    /// The lines below the title, each written by `write`.
    pub fn text(&self, write: impl Fn(&Span) -> String) -> String {
        // The mark keeps the margin on the left when a line's first letter is Hebrew or Arabic.
        let line =
            |spans: &Vec<Span>| format!("\u{200e}{}", spans.iter().map(&write).collect::<String>());
        self.rows.iter().map(line).collect::<Vec<_>>().join("\n")
    }

    /// Every button: the default first, and no allow beside it.
    pub fn buttons(&self) -> impl Iterator<Item = (&str, Choice)> {
        [(self.deny, Choice::Deny), self.details]
            .into_iter()
            .chain(self.allows.iter().map(|(label, choice)| (label.as_str(), *choice)))
            .chain([(Self::LATER, Choice::Later)])
    }

    /// The button with that label.
    pub fn choice(&self, label: &str) -> Option<Choice> {
        self.buttons().find(|button| button.0 == label).map(|(_, choice)| choice)
    }
}

/// The plain text that shows an admission code. It holds no `<`, which Qt could take for markup.
pub fn admission(code: &AdmissionCode) -> String {
    let terminal = Terminal { columns: 56, colour: false };
    let text = terminal.rows(&[
        Row::BLANK,
        Row::labelled("Code", &code.code, Tone::Strong),
        Row::labelled("Asked by", clip(&code.requester, 120), Tone::Plain),
        Row::BLANK,
        Row::ours(" Type it only where you ran approvalctl yourself.", Tone::Plain),
        Row::ours(" Whoever has it can allow cards: never tell an agent.", Tone::Plain),
    ]);
    text.replace('<', "‹")
}

#[cfg(test)]
pub mod tests {
    use approvald_sdk::proto::{Line, Offer, Segment};

    use super::*;

    pub fn card(lines: &[String]) -> Card {
        let line = |text: &String| Line {
            segments: vec![Segment { text: text.clone(), risky: false }],
            ..Line::default()
        };
        let offer = |reach: Reach, label: &str| Offer {
            reach: reach.into(),
            label: label.into(),
            covers: format!("what {label} covers"),
            ..Offer::default()
        };
        Card {
            details: lines.iter().map(line).collect(),
            offers: vec![
                offer(Reach::Once, "Allow once"),
                offer(Reach::Timed, "Allow 15 min"),
                offer(Reach::Always, "Always"),
            ],
            ..Card::default()
        }
    }

    #[test]
    fn paging_shows_every_line_and_always_says_what_the_grant_covers() {
        let lines: Vec<_> = (0..100).map(|n| format!("line {n};")).collect();
        let (card, mut seen, mut number) = (card(&lines), String::new(), 0);
        loop {
            let page = Page::new(&card, Some(number), false, 0);
            let text = page.text(|span| span.text().into());
            assert!(text.contains("what Allow 15 min covers") && text.lines().count() < 36);
            seen += &text;
            match page.details.1 {
                Choice::Details(next) if next > number => number = next,
                _ => break,
            }
        }
        assert!(lines.iter().all(|line| seen.contains(line)));
    }

    #[test]
    fn a_dialog_offers_only_once_and_timed() {
        let page = Page::new(&card(&[]), None, false, 0);
        let labels: Vec<_> = page.buttons().map(|(label, _)| label).collect();
        assert_eq!(labels, ["Deny", "Details", "Allow once", "Allow 15 min", "Later"]);
    }
}
