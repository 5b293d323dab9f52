//! Follows the files while a command waits at its host's own prompt.
//!
//! No host says when the person has answered there, so the snapshot cannot be taken just before the
//! run. The files are looked at again and again instead, and each state in which they came to rest
//! is kept. Afterwards one of those is picked as the state in which the command found them: by the
//! time at which it started, if its host tells that, and else by the last long pause.

use std::time::{Duration, Instant};

use crate::{
    changes,
    record::{Part, PathChange},
    tree::Node,
};

/// The most states that are kept. Past it, the one that lasted least is dropped.
const MAX_PAUSES: usize = 256;
/// It takes a person at least this long to get from saving a file to answering a prompt.
const LONG_PAUSE: Duration = Duration::from_millis(120);
/// So long after the last look, the person has refused the command.
const MAX_SILENCE: Duration = Duration::from_mins(20);

/// What is at the root of each part.
pub(super) type Moment = Vec<Option<Node>>;

/// A state of the files, and the first and the last look that found it.
#[derive(Debug)]
struct Seen {
    moment: Moment,
    first: Instant,
    last: Instant,
}

impl Seen {
    fn lasted(&self) -> Duration {
        self.last - self.first
    }
}

#[derive(Debug, Default)]
pub(super) struct Pauses {
    /// The states that two looks in a row have found, each different from the one before.
    rests: Vec<Seen>,
    /// The last state that was seen, if it has only just changed.
    moving: Option<Seen>,
    /// When the command started, if its host has said so.
    pub started: Option<Instant>,
}

impl Pauses {
    fn last_seen(&self) -> Option<&Seen> {
        self.moving.as_ref().or(self.rests.last())
    }

    /// Whether it holds states, and its command may yet end.
    pub fn is_recent(&self) -> bool {
        self.last_seen().is_some_and(|seen| seen.last.elapsed() < MAX_SILENCE)
    }

    /// The parts as they were last seen.
    pub fn latest(&self, first: &[Part<Node>]) -> Vec<Part<Node>> {
        self.last_seen().map_or_else(|| first.to_vec(), |seen| at(first, &seen.moment))
    }

    /// Takes in a look that began at `time`.
    pub fn note(&mut self, first: &[Part<Node>], moment: Moment, time: Instant) {
        if !changes::between(&self.latest(first), &moment).is_empty() {
            self.moving = Some(Seen { moment, first: time, last: time });
            return;
        }
        if self.moving.is_some() && self.rests.len() == MAX_PAUSES {
            let shortest = (0..MAX_PAUSES).min_by_key(|index| self.rests[*index].lasted());
            self.rests.remove(shortest.unwrap_or_default());
        }
        self.rests.extend(self.moving.take());
        if let Some(rest) = self.rests.last_mut() {
            rest.last = time;
        }
    }

    /// The changes from `first` to `last`, in the order in which they were made. A path can occur
    /// more than once.
    pub fn changes(&self, first: &[Part<Node>], last: &Moment) -> Vec<PathChange> {
        let may_precede_command = |rest: &Seen| {
            let is_in_time = match self.started {
                Some(started) => rest.first < started,
                None => rest.lasted() >= LONG_PAUSE,
            };
            // A host's times can be late, so the last changes always count as the command's.
            is_in_time && !changes::between(&at(first, &rest.moment), last).is_empty()
        };
        let count = self.rests.iter().rposition(may_precede_command).map_or(0, |index| index + 1);
        let mut found = Vec::new();
        let mut earlier = first.to_vec();
        for rest in &self.rests[..count] {
            let early = changes::between(&earlier, &rest.moment).into_iter();
            found.extend(early.map(|change| PathChange { is_early: true, ..change }));
            earlier = at(first, &rest.moment);
        }
        found.extend(changes::between(&earlier, last));
        found
    }
}

fn at(parts: &[Part<Node>], moment: &Moment) -> Vec<Part<Node>> {
    let moved = |(part, node): (&Part<Node>, &Option<Node>)| {
        Part::new(part.root.as_ref(), part.kind, node.clone())
    };
    parts.iter().zip(moment).map(moved).collect()
}
