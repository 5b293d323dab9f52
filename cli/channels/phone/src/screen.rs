//! A card as the page gets it. It is laid out here, by the code that lays it out for the inbox, so
//! the page only paints it. `page/types.d.ts` has the same shapes.

use approvald_sdk::{Card, Reach, Word, proto::Line};
use approvald_view::{self as view, Margin, Row, Span, Tone};
use serde::Serialize;

/// All that the page shows of one card. Its text is escaped.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Screen {
    title: &'static str,
    risk: Run,
    code: String,
    preview: String,
    /// Who asks, and in which project, for a row of the queue.
    origin: String,
    /// The excerpt, which keeps the risky part in view.
    input: Vec<ScreenRow>,
    /// The whole input, if the excerpt leaves something out.
    details: Vec<ScreenRow>,
    facts: Vec<ScreenRow>,
    offers: Vec<ScreenOffer>,
    deny: &'static str,
    created_at: i64,
    expires_at: i64,
    /// It no longer waits, and an allow is for the call's next try.
    missed: bool,
}

/// A label or the kind of a line of input, and then the text.
#[derive(Debug, Serialize)]
struct ScreenRow(&'static str, Vec<Run>);

/// A tone, and text in it.
#[derive(Debug, Serialize)]
struct Run(&'static str, String);

#[derive(Debug, Serialize)]
struct ScreenOffer {
    reach: &'static str,
    label: String,
    covers: String,
}

impl Screen {
    /// The screen of `card`, which should have its details.
    pub fn of(card: &Card) -> Self {
        let summary = Card { details: Vec::new(), shortened: false, ..card.clone() };
        let (input, facts): (Vec<_>, Vec<_>) = view::body(&summary, "")
            .into_iter()
            .filter(|row| !row.spans.is_empty() || is_input(row))
            .partition(is_input);
        let details = if card.shortened { input_rows(&card.details) } else { Vec::new() };
        let project = card.project.rsplit('/').next().unwrap_or_default();
        let origin = [&card.remote_host, &card.agent, project];
        let origin: Vec<_> = origin.into_iter().filter(|name| !name.is_empty()).collect();
        let offers = card.offers.iter().filter(|offer| offer.reach() != Reach::Unspecified);
        let offers = offers.map(|offer| ScreenOffer {
            reach: offer.reach().word(),
            label: escaped(&offer.label),
            covers: escaped(&offer.covers),
        });
        Self {
            title: view::title(card),
            risk: run(&view::risk(card.risk())),
            code: escaped(&card.code),
            preview: escaped(&card.preview),
            origin: escaped(&origin.join(" · ")),
            input: input.iter().map(row).collect(),
            details: details.iter().map(row).collect(),
            facts: facts.iter().map(row).collect(),
            offers: offers.collect(),
            deny: view::deny_label(card),
            created_at: card.created_at,
            expires_at: card.expires_at,
            missed: card.missed,
        }
    }
}

fn input_rows(lines: &[Line]) -> Vec<Row> {
    let card = Card { details: lines.into(), ..Card::default() };
    view::body(&card, "").into_iter().filter(is_input).collect()
}

fn is_input(row: &Row) -> bool {
    matches!(row.margin, Margin::Gutter(_))
}

fn escaped(text: &str) -> String {
    Span::new(text, Tone::Plain).text().into()
}

fn row(row: &Row) -> ScreenRow {
    let margin = match row.margin {
        Margin::None => "",
        Margin::Label(label) => label,
        Margin::Gutter(kind) => kind.word(),
    };
    ScreenRow(margin, row.spans.iter().map(run).collect())
}

fn run(span: &Span) -> Run {
    let tone = match span.tone {
        Tone::Plain | Tone::Key => "plain",
        Tone::Strong => "strong",
        Tone::Faint => "faint",
        Tone::Risky => "risky",
        Tone::Added => "added",
        Tone::Removed => "removed",
        Tone::Caution => "caution",
        Tone::Danger => "danger",
    };
    Run(tone, span.text().into())
}
