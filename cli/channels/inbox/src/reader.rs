//! The chosen card's text: where it is scrolled to, and how much of it has been on the screen.

use approvald_sdk::{Card, Reach};
use approvald_view::{self as view, Margin, Marks, Row, Span};

/// One card, as far as the person has read it.
#[derive(Default)]
pub struct Reader {
    card: Option<Card>,
    /// The card with its details, while those are shown.
    whole: Option<Box<Card>>,
    top: usize,
    height: usize,
    columns: usize,
    lines: Vec<Vec<Span>>,
    /// For each allow, how many lines must be read first: the card, and what that allow covers.
    must_read: Vec<(Reach, usize)>,
    /// The allows whose lines have all been on the screen.
    read: Vec<Reach>,
}

impl Reader {
    pub fn of(card: Option<&Card>) -> Self {
        Self { card: card.cloned(), ..Self::default() }
    }

    pub fn is_of(&self, card: Option<&Card>) -> bool {
        self.card.as_ref() == card
    }

    pub fn has_id(&self, id: &str) -> bool {
        self.card.as_ref().is_some_and(|card| card.id == id)
    }

    pub fn shows_details(&self) -> bool {
        self.whole.is_some()
    }

    pub fn set_details(&mut self, whole: Option<Box<Card>>) {
        self.whole = whole;
        self.top = 0;
        // No screen has this width, so the next `show` lays the text out again.
        self.columns = 0;
    }

    pub fn has_read(&self, reach: Reach) -> bool {
        self.read.contains(&reach)
    }

    pub fn scroll(&mut self, lines: isize) {
        let last_top = self.lines.len().saturating_sub(self.height);
        self.top = self.top.saturating_add_signed(lines).min(last_top);
    }

    /// Scrolls by screens, keeping one line of the last in view.
    pub fn turn(&mut self, screens: isize) {
        self.scroll(screens * self.height.saturating_sub(1).max(1).cast_signed());
    }

    /// How many lines lie above the screen, and how many below.
    pub fn out_of_view(&self) -> (usize, usize) {
        (self.top, self.lines.len().saturating_sub(self.top + self.height))
    }

    /// The lines to draw in a space of that size, which from now on count as read.
    pub fn show(
        &mut self,
        card: &Card,
        columns: usize,
        height: usize,
        marks: Marks,
    ) -> &[Vec<Span>] {
        if self.columns != columns {
            self.lay_out(card, columns, marks);
        }
        self.height = height;
        self.scroll(0);
        let bottom = self.lines.len().min(self.top + height);
        for &(reach, lines) in &self.must_read {
            if lines <= bottom && !self.read.contains(&reach) {
                self.read.push(reach);
            }
        }
        &self.lines[self.top..bottom]
    }

    fn lay_out(&mut self, card: &Card, columns: usize, marks: Marks) {
        let card = self.whole.as_deref().unwrap_or(card);
        let wrap = |rows: &[Row]| view::wrap(rows, columns, marks);
        let mut body = view::body(card, "press v");
        // The agent's own account comes last, and nobody is made to read it.
        let account = body.pop_if(|row| row.margin == Margin::Label(view::AGENT_SAYS));
        let mut lines = wrap(&body);
        let facts = lines.len();
        lines.extend(wrap(account.as_slice()));

        let mut gap = Some(Vec::new());
        self.must_read.clear();
        for offer in &card.offers {
            let covers = wrap(&view::offers(card, |reach| reach == offer.reach()));
            if covers.is_empty() {
                self.must_read.push((offer.reach(), facts));
            } else {
                lines.extend(gap.take().into_iter().chain(covers));
                self.must_read.push((offer.reach(), lines.len()));
            }
        }
        self.lines = lines;
        self.columns = columns;
    }
}
