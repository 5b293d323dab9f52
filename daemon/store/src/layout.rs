//! Format 2: the store's keys, and the protobuf values that they hold.

use std::collections::BTreeMap;

use approvald_proto::Entry;
use prost::Message;

use crate::{Error, frame::Framed};

/// What a key holds. It is the key's first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A [`Record`], by `seq`.
    Record,
    /// The exit status of a record's command, by `seq`, as four bytes. It arrives after the record.
    Exit,
    /// A `Summary` of records, by block number.
    Summary,
    /// A [`WaitingCard`], by request id.
    Card,
    /// A [`StoredBudget`], by session key.
    Budget,
    /// The one [`State`].
    State,
}

impl Kind {
    const ALL: [Self; 6] =
        [Self::Record, Self::Exit, Self::Summary, Self::Card, Self::Budget, Self::State];
}

/// The name of one value. Keys sort by kind, and then by number or name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(pub(crate) Vec<u8>);

impl Key {
    /// Sorts before every key of `kind`.
    pub(crate) fn start_of(kind: Kind) -> Self {
        Self(vec![kind as u8])
    }

    pub(crate) fn numbered(kind: Kind, number: u64) -> Self {
        Self([&[kind as u8][..], &number.to_be_bytes()].concat())
    }

    pub(crate) fn named(kind: Kind, name: &str) -> Self {
        // No UTF-8 text holds the last byte, so no key is a prefix of another.
        Self([&[kind as u8], name.as_bytes(), b"\xff"].concat())
    }

    pub(crate) fn state() -> Self {
        Self::named(Kind::State, "")
    }

    pub(crate) fn kind(&self) -> Option<Kind> {
        Kind::ALL.get(usize::from(*self.0.first()?)).copied()
    }

    pub(crate) fn is_start(&self) -> bool {
        self.0.len() == 1
    }

    /// The number in a [numbered](Self::numbered) key.
    pub(crate) fn number(&self) -> u64 {
        let bytes = self.0.get(1..).and_then(<[u8]>::first_chunk);
        bytes.map_or(0, |number| u64::from_be_bytes(*number))
    }
}

/// New values, by key. An empty value marks its key as removed, so that a search of a damaged file
/// finds the removal too.
pub(crate) type Changes = BTreeMap<Key, Vec<u8>>;

/// One decision, in both the journal and the audit timeline.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Record {
    /// The encoded `Entry`, kept as bytes because the audit link holds their hash.
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) entry: Vec<u8>,
    /// The audit link, as JSON. Empty while the timeline is off.
    #[prost(string, tag = "2")]
    pub(crate) link: String,
    /// While the timeline is off: the hash of its last link.
    #[prost(string, tag = "3")]
    pub(crate) last_hash: String,
}

impl Record {
    pub(crate) fn entry(&self) -> Result<Entry, Error> {
        Ok(Entry::decode(self.entry.as_slice())?)
    }
}

/// What is kept of a card while it waits.
#[derive(Clone, PartialEq, Message)]
pub struct WaitingCard {
    /// Its journal entry so far, with its id, code, digest and masked input.
    #[prost(message, required, tag = "1")]
    pub entry: Entry,
    /// When it lapses, in Unix milliseconds.
    #[prost(int64, tag = "2")]
    pub expires_at: i64,
    /// The same in milliseconds since boot, which no change of the clock moves.
    #[prost(uint64, tag = "3")]
    pub deadline: u64,
    /// The asker's process id.
    #[prost(uint32, tag = "4")]
    pub asker_pid: u32,
    /// When that process started, in the kernel's unit.
    #[prost(uint64, tag = "5")]
    pub asker_start: u64,
}

/// A session's budget, opaque to the store.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct StoredBudget {
    #[prost(int64, tag = "1")]
    pub(crate) at: i64,
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) state: Vec<u8>,
}

/// Describes all that sled holds. It is written with every batch, and at the head of each log.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct State {
    /// The number of the last commit that sled holds.
    #[prost(uint64, tag = "1")]
    pub(crate) commit: u64,
    /// The `seq` of the last record.
    #[prost(uint64, tag = "2")]
    pub(crate) seq: u64,
    #[prost(bytes = "vec", tag = "3")]
    pub(crate) salt: Vec<u8>,
    #[prost(message, required, tag = "4")]
    pub(crate) anchor: Anchor,
    #[prost(message, required, tag = "5")]
    pub(crate) sums: Sums,
    /// The records that damage has taken, in order.
    #[prost(message, repeated, tag = "6")]
    pub(crate) gaps: Vec<Gap>,
    #[prost(message, repeated, tag = "7")]
    pub(crate) losses: Vec<Loss>,
    /// Whether the logs may hold later commits. False only while no daemon takes any.
    #[prost(bool, tag = "8")]
    pub(crate) is_open: bool,
}

impl Framed for State {
    const TAG: u8 = b'S';
}

impl State {
    /// The state of an empty store.
    pub(crate) fn fresh() -> Self {
        Self { salt: rand::random::<[u8; 32]>().into(), ..Self::default() }
    }

    /// Whether the record `seq` is known to be gone: expired, or lost to damage.
    pub(crate) fn is_gone(&self, seq: u64) -> bool {
        let gap = self.gaps.get(self.gaps.partition_point(|gap| gap.last < seq));
        seq <= self.anchor.seq || gap.is_some_and(|gap| gap.first <= seq)
    }
}

/// Where the records begin, once older ones have expired.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Anchor {
    /// The last `seq` that has expired.
    #[prost(uint64, tag = "1")]
    pub(crate) seq: u64,
    /// The hash of the last link that has expired. Empty if that is not known.
    #[prost(string, tag = "2")]
    pub(crate) hash: String,
}

/// For each [`Kind`], the sum of the checksums of its values. sled passes over a damaged stretch of
/// its file in silence, and the sums show that a value is then missing or out of date.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Sums {
    #[prost(fixed64, tag = "1")]
    pub(crate) records: u64,
    #[prost(fixed64, tag = "2")]
    pub(crate) exits: u64,
    #[prost(fixed64, tag = "3")]
    pub(crate) summaries: u64,
    #[prost(fixed64, tag = "4")]
    pub(crate) cards: u64,
    #[prost(fixed64, tag = "5")]
    pub(crate) budgets: u64,
}

impl Sums {
    /// Accounts for `key` changing its value from `old` to `new`. An empty value counts for nothing.
    pub(crate) fn change(&mut self, key: &Key, old: &[u8], new: &[u8]) {
        let sum = match key.kind() {
            Some(Kind::Record) => &mut self.records,
            Some(Kind::Exit) => &mut self.exits,
            Some(Kind::Summary) => &mut self.summaries,
            Some(Kind::Card) => &mut self.cards,
            Some(Kind::Budget) => &mut self.budgets,
            Some(Kind::State) | None => return,
        };
        *sum = sum.wrapping_sub(checksum(key, old)).wrapping_add(checksum(key, new));
    }
}

fn checksum(key: &Key, value: &[u8]) -> u64 {
    if value.is_empty() {
        return 0;
    }
    let mut crc = crc32fast::Hasher::new();
    crc.update(&key.0);
    crc.update(value);
    // With the 1, a sum is zero only when there are no values.
    u64::from(crc.finalize()) + 1
}

/// A run of records that damage has taken.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Gap {
    #[prost(uint64, tag = "1")]
    pub(crate) first: u64,
    #[prost(uint64, tag = "2")]
    pub(crate) last: u64,
}

impl Gap {
    /// Adds `seq` to `gaps`, all of which must lie before it.
    pub(crate) fn push(gaps: &mut Vec<Self>, seq: u64) {
        match gaps.last_mut() {
            Some(gap) if gap.last + 1 == seq => gap.last = seq,
            _ => gaps.push(Self { first: seq, last: seq }),
        }
    }
}

/// What one repair could not bring back.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Loss {
    /// When the store was repaired, in Unix milliseconds.
    #[prost(int64, tag = "1")]
    pub(crate) at: i64,
    /// A sentence for the person.
    #[prost(string, tag = "2")]
    pub(crate) text: String,
}
