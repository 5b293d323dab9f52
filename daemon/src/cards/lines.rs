//! Turns input into the lines of a card, losing nothing but secrets.

use std::ops::Range;

use approvald_base::text::escape;
use approvald_proto::{self as pb, LineKind};
use approvald_redact::{MASK, spans_for_card};

/// Later lines are joined to the last one, so that memory stays in proportion to the input.
const MAX_LINES: usize = 20_000;
/// A run of blanks this long is written as its count, so that it cannot push text out of view.
const LONG_BLANK: usize = 41;

/// One part of a command. A higher rank is riskier; zero is harmless.
pub(super) struct Mark {
    pub(super) span: Range<usize>,
    pub(super) rank: u8,
}

#[derive(Clone)]
pub(super) struct Run {
    /// Inert.
    pub(super) text: String,
    pub(super) rank: u8,
}

#[derive(Clone)]
pub(super) struct Line {
    pub(super) kind: LineKind,
    pub(super) runs: Vec<Run>,
}

impl Line {
    pub(super) fn note(text: &str) -> Self {
        Self { kind: LineKind::Note, runs: vec![Run { text: super::shown(text), rank: 0 }] }
    }

    pub(super) fn ranked(mut self, rank: u8) -> Self {
        self.runs.iter_mut().for_each(|run| run.rank = rank);
        self
    }

    pub(super) fn rank(&self) -> u8 {
        self.runs.iter().map(|run| run.rank).max().unwrap_or(0)
    }

    pub(super) fn to_wire(&self) -> pb::Line {
        let segment = |run: &Run| pb::Segment { text: run.text.clone(), risky: run.rank > 0 };
        pb::Line { kind: self.kind.into(), segments: self.runs.iter().map(segment).collect() }
    }

    pub(super) fn from_wire(line: &pb::Line) -> Self {
        let run = |segment: &pb::Segment| Run {
            text: visible(&approvald_redact::mask_for_card(&segment.text)),
            rank: segment.risky.into(),
        };
        Self { kind: line.kind(), runs: line.segments.iter().map(run).collect() }
    }
}

pub(super) fn of_text(text: &str, marks: &[Mark], kind: LineKind) -> Vec<Line> {
    let mut ranks = vec![0; text.len()];
    for mark in marks {
        ranks
            .get_mut(mark.span.clone())
            .into_iter()
            .flatten()
            .for_each(|rank| *rank = mark.rank.max(*rank));
    }
    // Whatever it looks like, the start of a command is never masked.
    let mut starts: Vec<_> =
        marks.iter().filter(|mark| !mark.span.is_empty()).map(|mark| mark.span.start).collect();
    starts.sort_unstable();
    let holds_a_start = |span: &Range<usize>| {
        starts
            .get(starts.partition_point(|start| *start < span.start))
            .is_some_and(|start| *start < span.end)
    };
    let mut secrets =
        spans_for_card(text).into_iter().filter(|span| !holds_a_start(span)).peekable();

    let (mut lines, mut runs, mut masked_to) = (Vec::new(), Vec::<Run>::new(), 0);
    let mut end_line = |runs: &mut Vec<Run>| {
        let runs = runs.drain(..).map(|run| Run { text: visible(&run.text), ..run });
        lines.push(Line { kind, runs: runs.collect() });
        lines.len() < MAX_LINES
    };
    let mut has_room = true;
    for (at, character) in text.char_indices() {
        let secret = secrets.next_if(|secret| secret.start <= at);
        if character == '\n' && has_room {
            has_room = end_line(&mut runs);
        } else if at >= masked_to {
            if runs.last().is_none_or(|run| run.rank != ranks[at]) {
                runs.push(Run { text: String::new(), rank: ranks[at] });
            }
            match (runs.last_mut(), secret) {
                (Some(run), Some(secret)) => {
                    run.text.push_str(MASK);
                    masked_to = secret.end;
                }
                (run, _) => run.into_iter().for_each(|run| run.text.push(character)),
            }
        }
    }
    if !runs.is_empty() || text.is_empty() {
        end_line(&mut runs);
    }
    lines
}

/// Inert, with tabs as spaces and long blanks counted.
pub(super) fn visible(text: &str) -> String {
    let text = text.replace('\t', "    ");
    let (mut shown, mut rest) = (String::with_capacity(text.len()), text.as_str());
    while let Some(at) = rest.find(&" ".repeat(LONG_BLANK)) {
        let after = rest[at..].trim_start_matches(' ');
        shown += &format!("{} ⟨{} spaces⟩ ", &rest[..at], rest.len() - at - after.len());
        rest = after;
    }
    escape(&(shown + rest)).into()
}
