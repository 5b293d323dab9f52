//! Turns input into the lines of a card, losing nothing but secrets.

use std::{collections::BTreeSet, mem, ops::Range};

use approvald_proto::{self as pb, LineKind};
use approvald_redact::{MASK, mask_for_card, spans_for_card};

use super::escaping::Escaper;

/// Later lines are joined to the last one, so that memory stays in proportion to the input.
const MAX_LINES: usize = 20_000;

/// One part of a command. A higher rank is riskier; zero is harmless.
pub(super) struct Mark {
    pub(super) span: Range<usize>,
    pub(super) rank: u8,
}

/// A stretch of a line that has one rank.
#[derive(Clone)]
pub(super) struct Run {
    /// Masked and escaped.
    pub(super) text: String,
    pub(super) rank: u8,
}

pub(super) struct Line {
    pub(super) kind: LineKind,
    pub(super) runs: Vec<Run>,
}

impl Line {
    pub(super) fn note(text: &str) -> Self {
        Self { kind: LineKind::Note, runs: vec![Run { text: crate::text::shown(text), rank: 0 }] }
    }

    pub(super) fn ranked(mut self, rank: u8) -> Self {
        self.runs.iter_mut().for_each(|run| run.rank = rank);
        self
    }

    pub(super) fn rank(&self) -> u8 {
        self.runs.iter().map(|run| run.rank).max().unwrap_or(0)
    }

    pub(super) fn into_wire(self) -> pb::Line {
        let segment = |run: Run| pb::Segment { text: run.text, risky: run.rank > 0 };
        pb::Line { kind: self.kind.into(), segments: self.runs.into_iter().map(segment).collect() }
    }

    pub(super) fn from_wire(line: &pb::Line, escaper: &mut Escaper) -> Self {
        let run = |segment: &pb::Segment| Run {
            text: escaper.visible(&mask_for_card(&segment.text)),
            rank: segment.risky.into(),
        };
        Self { kind: line.kind(), runs: line.segments.iter().map(run).collect() }
    }
}

/// The lines of `text`, each cut into runs wherever the rank that `marks` give it changes.
pub(super) fn of_text(text: &str, marks: &[Mark], kind: LineKind) -> Vec<Line> {
    let ranks = ranks_of_bytes(text.len(), marks);
    let mut secrets = secrets_to_mask(text, marks).into_iter().peekable();
    let mut escaper = Escaper::default();
    let mut finish = |runs: Vec<Run>| {
        let escaped = runs.iter().map(|run| Run { text: escaper.visible(&run.text), ..*run });
        Line { kind, runs: escaped.collect() }
    };

    let mut lines = Vec::new();
    let mut runs: Vec<Run> = Vec::new();
    let mut masked_to = 0;
    for (at, character) in text.char_indices() {
        if character == '\n' && lines.len() < MAX_LINES {
            lines.push(finish(mem::take(&mut runs)));
        } else if at < masked_to {
            continue;
        } else if let Some(secret) = secrets.next_if(|secret| secret.start <= at) {
            append(&mut runs, MASK, ranks[at]);
            masked_to = secret.end;
        } else {
            append(&mut runs, character.encode_utf8(&mut [0; 4]), ranks[at]);
        }
    }
    if !runs.is_empty() || text.is_empty() {
        lines.push(finish(runs));
    }
    lines
}

/// Adds `text` to the last run if that has the same rank, and else as a new one.
pub(super) fn append(runs: &mut Vec<Run>, text: &str, rank: u8) {
    match runs.last_mut() {
        Some(last) if last.rank == rank => last.text.push_str(text),
        _ => runs.push(Run { text: text.into(), rank }),
    }
}

/// The highest rank that any mark gives each byte.
fn ranks_of_bytes(length: usize, marks: &[Mark]) -> Vec<u8> {
    let mut ranks = vec![0; length];
    for mark in marks {
        for rank in ranks.get_mut(mark.span.clone()).unwrap_or_default() {
            *rank = mark.rank.max(*rank);
        }
    }
    ranks
}

/// The secrets in `text`, in order. The start of a command is never masked, whatever it looks like.
fn secrets_to_mask(text: &str, marks: &[Mark]) -> Vec<Range<usize>> {
    let commands = marks.iter().filter(|mark| !mark.span.is_empty());
    let starts: BTreeSet<_> = commands.map(|mark| mark.span.start).collect();
    let mut secrets = spans_for_card(text);
    secrets.retain(|secret| starts.range(secret.clone()).next().is_none());
    secrets
}
