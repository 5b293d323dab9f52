//! Follows the files while a command waits at its host's own prompt.
//!
//! No host says when the person has answered there, so the snapshot cannot be taken just before the
//! run. The files are looked at again and again instead, and each state in which they came to rest
//! is kept. The last burst of changes is then taken for the command's, and none before it is lost.

use std::time::{Duration, Instant};

use crate::{
    changes,
    record::{Part, PathChange},
    tree::Node,
};

/// The most states that are kept. Past it, the oldest changes count as one.
const MAX_PAUSES: usize = 64;
/// So long after the last look, the person has refused the command.
const MAX_SILENCE: Duration = Duration::from_mins(20);

/// What is at the root of each part.
pub(super) type Moment = Vec<Option<Node>>;

#[derive(Debug, Default)]
pub(super) struct Pauses {
    /// The states in which the files rested, each different from the one before.
    rests: Vec<Moment>,
    /// The last state that was seen, if it has only just changed.
    moving: Option<Moment>,
    noted_at: Option<Instant>,
}

impl Pauses {
    /// Whether it holds states, and its command may yet end.
    pub fn is_recent(&self) -> bool {
        let holds_any = self.moving.is_some() || !self.rests.is_empty();
        holds_any && self.noted_at.is_some_and(|time| time.elapsed() < MAX_SILENCE)
    }

    /// The parts as they were last seen.
    pub fn latest(&self, first: &[Part<Node>]) -> Vec<Part<Node>> {
        self.moving
            .as_ref()
            .or(self.rests.last())
            .map_or_else(|| first.to_vec(), |it| at(first, it))
    }

    pub fn note(&mut self, first: &[Part<Node>], now: Moment) {
        self.noted_at = Some(Instant::now());
        if !changes::between(&self.latest(first), &now).is_empty() {
            self.moving = Some(now);
        } else if let Some(rest) = self.moving.take() {
            if self.rests.len() == MAX_PAUSES {
                self.rests.remove(0);
            }
            self.rests.push(rest);
        }
    }

    /// The changes from `first` to `last`, in the order in which they were made. A path can occur
    /// more than once.
    pub fn changes(&self, first: &[Part<Node>], last: &Moment) -> Vec<PathChange> {
        let mut bursts = Vec::new();
        let mut earlier = first.to_vec();
        for later in self.rests.iter().chain([last]) {
            bursts.push(changes::between(&earlier, later));
            earlier = at(first, later);
        }
        bursts.retain(|burst| !burst.is_empty());
        let own = bursts.pop().unwrap_or_default();
        let early =
            bursts.into_iter().flatten().map(|change| PathChange { is_early: true, ..change });
        early.chain(own).collect()
    }
}

fn at(parts: &[Part<Node>], moment: &Moment) -> Vec<Part<Node>> {
    let moved = |(part, node): (&Part<Node>, &Option<Node>)| {
        Part::new(part.root.as_ref(), part.kind, node.clone())
    };
    parts.iter().zip(moment).map(moved).collect()
}
