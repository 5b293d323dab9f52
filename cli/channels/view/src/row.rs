//! Labelled, styled text.

use approvald_base::text::escape;
use approvald_sdk::proto::LineKind;

/// What a run of text means. Each surface chooses how that looks.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Tone {
    /// Ordinary text.
    Plain,
    /// To be read first.
    Strong,
    /// Labels, gutters and asides.
    Faint,
    /// The part of the input that asks.
    Risky,
    /// A line that an edit adds.
    Added,
    /// A line that an edit removes.
    Removed,
    /// Worth a second look.
    Caution,
    /// Something may be lost.
    Danger,
    /// A key to press.
    Key,
}

/// A run of escaped text in one tone.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Span {
    pub(crate) text: String,
    /// What the text means.
    pub tone: Tone,
}

impl Span {
    /// `text`, escaped.
    pub fn new(text: impl AsRef<str>, tone: Tone) -> Self {
        Self { text: escape(text.as_ref()).into_owned(), tone }
    }

    /// The text. It holds no control character, line break or direction mark.
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// What stands to the left of a row.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Margin {
    /// Nothing. Only for rows that are wholly our own words.
    None,
    /// A label of at most [`Margin::LABEL_COLUMNS`].
    Label(&'static str),
    /// The gutter of a line of input.
    Gutter(LineKind),
}

impl Margin {
    /// The width of the label column.
    pub const LABEL_COLUMNS: usize = 11;
}

/// One statement of a card, which may take several screen lines.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Row {
    /// What stands to its left.
    pub margin: Margin,
    /// Its text.
    pub spans: Vec<Span>,
}

impl Row {
    /// An empty line.
    pub const BLANK: Self = Self { margin: Margin::None, spans: Vec::new() };

    /// `text` behind `label`.
    pub fn labelled(label: &'static str, text: impl AsRef<str>, tone: Tone) -> Self {
        Self { margin: Margin::Label(label), spans: vec![Span::new(text, tone)] }
    }

    /// Words of our own, with no margin.
    pub fn ours(text: impl AsRef<str>, tone: Tone) -> Self {
        Self { margin: Margin::None, spans: vec![Span::new(text, tone)] }
    }

    /// Adds `text` to the end.
    #[must_use]
    pub fn and(mut self, text: impl AsRef<str>, tone: Tone) -> Self {
        self.spans.push(Span::new(text, tone));
        self
    }
}
