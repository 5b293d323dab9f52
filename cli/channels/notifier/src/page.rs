//! What one dialog says and offers, whichever program draws it.

use approvald_base::text::clip;
use approvald_sdk::{Card, Reach, proto::AdmissionCode};
use approvald_view::{self as view, Marks, Row, Span, Terminal, Tone};

/// A dialog neither wraps nor scrolls, so its text is cut into pages that fit a small laptop.
const COLUMNS: usize = 84;
const LINES: usize = 22;
/// The alert on macOS shows only plain text.
const MARKS: Marks = if cfg!(target_os = "macos") { Marks::Carets } else { Marks::Painted };
const ELSEWHERE: &str = "`approvalctl watch` has notes and the wider grants";

/// What a button does.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Choice {
    Deny,
    Allow(Reach),
    /// Turns to this page of the card.
    Turn(usize),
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

    /// One page of `card`, from 0: first come those of its summary, and then those of its details.
    /// Allows are offered from the end of the summary on, so none can be given with a part unseen.
    pub fn new(mut card: Card, number: usize, interrupted: bool, now: i64) -> Self {
        let wrap = |rows: &[Row]| view::wrap(rows, COLUMNS, MARKS);
        let details = std::mem::take(&mut card.details);
        let mut lines = wrap(&view::body(&card, "press Details"));
        let summary_pages = lines.len().div_ceil(LINES);
        let in_details = number >= summary_pages;
        if in_details {
            card.details = details;
            let mut rows = view::body(&card, "run `approvalctl show`");
            rows.push(Row::labelled("Request", &card.id, Tone::Faint));
            rows.push(Row::labelled("Elsewhere", ELSEWHERE, Tone::Faint));
            lines = wrap(&rows);
        }
        let pages = lines.len().div_ceil(LINES);
        let page = (if in_details { number - summary_pages } else { number }).min(pages - 1);
        let is_last = page + 1 == pages;
        let can_allow = !card.needs_passkey && (in_details || is_last);
        let on_offer = |reach| can_allow && matches!(reach, Reach::Once | Reach::Timed);

        let mut below = view::offers(&card, on_offer);
        if pages > 1 {
            below.insert(0, Row::ours(format!("Page {} of {pages}.", page + 1), Tone::Caution));
        }
        if interrupted {
            below.push(Row::ours("A key or click came too soon to count.", Tone::Faint));
        }
        let mut rows = wrap(&[view::heading(&card, now), Row::BLANK]);
        rows.extend(lines.into_iter().skip(page * LINES).take(LINES));
        if !below.is_empty() {
            rows.push(Vec::new());
            rows.extend(wrap(&below));
        }
        Self {
            window: format!("approvald {}", card.code),
            title: view::title(&card),
            rows,
            deny: view::deny_label(&card),
            details: match (is_last, in_details) {
                (false, _) => ("Next page", Choice::Turn(number + 1)),
                (true, false) => ("Details", Choice::Turn(number + 1)),
                (true, true) => ("Back", Choice::Turn(summary_pages - 1)),
            },
            allows: card
                .offers
                .iter()
                .filter(|offer| on_offer(offer.reach()))
                .map(|offer| (offer.label.clone(), Choice::Allow(offer.reach())))
                .collect(),
        }
    }

    /// The lines below the title, each written by `write`.
    pub fn text(&self, write: impl Fn(&Span) -> String) -> String {
        let lines = self.rows.iter().map(|spans| spans.iter().map(&write).collect::<String>());
        lines.map(|line| left_to_right(&line)).collect::<Vec<_>>().join("\n")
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

/// `line` with the marks that keep its words in the order in which a shell reads them. Without
/// them, two Hebrew or Arabic arguments would change places, and the margin would go to the right.
fn left_to_right(line: &str) -> String {
    const MARK: char = '\u{200e}';
    let mut marked = String::from(MARK);
    let mut runs_leftwards = false;
    for character in line.chars() {
        if character.is_ascii() && std::mem::take(&mut runs_leftwards) {
            marked.push(MARK);
        }
        runs_leftwards |= matches!(character, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fefc}'
            | '\u{10800}'..='\u{10fff}' | '\u{1e800}'..='\u{1efff}');
        marked.push(character);
    }
    marked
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
        let (card, mut seen, mut number) = (card(&lines), String::new(), 1);
        loop {
            let page = Page::new(card.clone(), number, false, 0);
            let text = page.text(|span| span.text().into());
            assert!(text.contains("what Allow 15 min covers") && text.lines().count() < 36);
            seen += &text;
            match page.details.1 {
                Choice::Turn(next) if next > number => number = next,
                _ => break,
            }
        }
        assert!(lines.iter().all(|line| seen.contains(line)));
    }

    #[test]
    fn a_summary_too_long_for_one_page_offers_no_allow_before_its_end() {
        let card = Card { warnings: vec!["padding".into(); LINES + 1], ..card(&[]) };
        let allows = |number| Page::new(card.clone(), number, false, 0).allows.len();
        assert_eq!([0, 1, 2].map(allows), [0, 2, 2]);
    }

    #[test]
    fn a_card_that_needs_a_passkey_has_no_allow_and_says_why() {
        let page = Page::new(Card { needs_passkey: true, ..card(&[]) }, 0, false, 0);
        assert!(page.allows.is_empty());
        assert!(page.text(|span| span.text().into()).contains("Only a passkey"));
    }

    #[test]
    fn right_to_left_arguments_keep_their_order() {
        assert_eq!(left_to_right("mv אב ג"), "\u{200e}mv אב\u{200e} ג");
    }

    #[test]
    fn a_dialog_offers_only_once_and_timed() {
        let page = Page::new(card(&[]), 0, false, 0);
        let labels: Vec<_> = page.buttons().map(|(label, _)| label).collect();
        assert_eq!(labels, ["Deny", "Details", "Allow once", "Allow 15 min", "Later"]);
    }
}
