//! Format 1: the keys of the one sled tree, and what they hold.
//!
//! A key is a tag, a name and a two-byte piece number. Values are protobuf, cut into pieces,
//! because sled moves a page of large values into a side file that it never syncs.

use approvald_proto::Entry;
use prost::Message;
use sled::IVec;

use crate::Error;

const PIECE_BYTES: usize = 3000;
/// The piece number of a record's exit status, which arrives later than the rest.
const EXIT_PIECE: u16 = u16::MAX;

/// The name of one value.
#[derive(Clone, Copy)]
pub(crate) enum Key<'a> {
    /// 32 random bytes.
    Salt,
    /// An [`Anchor`].
    Anchor,
    /// The highest `seq` at the last clean stop, as eight bytes.
    Mark,
    /// The generation of the log ahead of sled, as eight bytes.
    Generation,
    /// A [`Record`], by `seq`.
    Record(u64),
    /// A `Summary`, by block number.
    Summary(u64),
    /// A [`WaitingCard`], by request id.
    Card(&'a str),
    /// A [`StoredBudget`], by session key.
    Budget(&'a str),
}

pub(crate) const RECORDS: u8 = b'r';
pub(crate) const CARDS: u8 = b'c';
pub(crate) const BUDGETS: u8 = b'b';

impl Key<'_> {
    pub(crate) fn piece(self, piece: u16) -> Vec<u8> {
        let key =
            |tag: u8, name: &[u8], end: &[u8]| [&[tag], name, end, &piece.to_be_bytes()].concat();
        match self {
            Self::Salt => key(b'm', b"salt", b""),
            Self::Anchor => key(b'm', b"anchor", b""),
            Self::Mark => key(b'm', b"mark", b""),
            Self::Generation => key(b'm', b"generation", b""),
            Self::Record(seq) => key(RECORDS, &seq.to_be_bytes(), b""),
            Self::Summary(block) => key(b'i', &block.to_be_bytes(), b""),
            // No UTF-8 text holds this byte, so no name is a prefix of another.
            Self::Card(id) => key(CARDS, id.as_bytes(), b"\xff"),
            Self::Budget(session) => key(BUDGETS, session.as_bytes(), b"\xff"),
        }
    }

    pub(crate) fn exit_piece(self) -> Vec<u8> {
        self.piece(EXIT_PIECE)
    }

    /// Adds `value` to `batch`, and returns how many pieces it took.
    pub(crate) fn put(self, value: &[u8], batch: &mut Batch) -> u16 {
        (0..EXIT_PIECE)
            .zip(value.chunks(PIECE_BYTES))
            .map(|(n, piece)| batch.insert(self.piece(n), piece))
            .count() as u16
    }
}

/// Changes to the tree that are made together.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Batch {
    #[prost(message, repeated, tag = "1")]
    changes: Vec<Change>,
}

#[derive(Clone, PartialEq, Message)]
struct Change {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    /// `None` removes the key.
    #[prost(bytes = "vec", optional, tag = "2")]
    value: Option<Vec<u8>>,
}

impl Batch {
    pub(crate) fn insert(&mut self, key: Vec<u8>, value: &[u8]) {
        self.changes.push(Change { key, value: Some(value.into()) });
    }

    pub(crate) fn remove(&mut self, key: Vec<u8>) {
        self.changes.push(Change { key, value: None });
    }

    /// Its keys and values, unless it removes anything.
    pub(crate) fn insertions(&self) -> Option<Vec<(&[u8], &[u8])>> {
        self.changes
            .iter()
            .map(|change| Some((change.key.as_slice(), change.value.as_deref()?)))
            .collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }
}

impl From<Batch> for sled::Batch {
    fn from(batch: Batch) -> Self {
        let mut changes = Self::default();
        for Change { key, value } in batch.changes {
            match value {
                Some(value) => changes.insert(key, value),
                None => changes.remove(key),
            }
        }
        changes
    }
}

/// One value, put together again.
pub(crate) struct Value {
    /// The keys of its pieces.
    pub(crate) keys: Vec<IVec>,
    pub(crate) bytes: Vec<u8>,
    pub(crate) exit_status: Option<i32>,
}

impl Value {
    /// The number in the key of a record or a summary.
    pub(crate) fn number(&self) -> u64 {
        self.keys.first().map_or(0, |key| number_in(key))
    }

    pub(crate) fn decode<M: Message + Default>(&self) -> Result<M, Error> {
        Ok(M::decode(self.bytes.as_slice())?)
    }

    pub(crate) fn remove(self, batch: &mut Batch) {
        self.keys.into_iter().for_each(|key| batch.remove(key.to_vec()));
    }

    /// The journal entry of a record.
    pub(crate) fn entry(&self) -> Result<Entry, Error> {
        let entry = Entry::decode(self.decode::<Record>()?.entry.as_slice())?;
        Ok(Entry { exit_status: self.exit_status, ..entry })
    }
}

pub(crate) fn number_in(key: &[u8]) -> u64 {
    key.get(1..).and_then(<[u8]>::first_chunk).map_or(0, |number| u64::from_be_bytes(*number))
}

/// Puts the pieces of an ascending scan together.
pub(crate) fn values(
    scan: impl Iterator<Item = sled::Result<(IVec, IVec)>>,
) -> impl Iterator<Item = Result<Value, Error>> {
    let name = |key: &[u8]| key.len().saturating_sub(2);
    let mut scan = scan.peekable();
    std::iter::from_fn(move || {
        let mut value = Value { keys: Vec::new(), bytes: Vec::new(), exit_status: None };
        while let Some(piece) = scan.next_if(|next| match (value.keys.first(), next) {
            (Some(first), Ok((key, _))) => first[..name(first)] == key[..name(key)],
            _ => true,
        }) {
            let (key, bytes) = match piece {
                Ok(piece) => piece,
                Err(cause) => return Some(Err(cause.into())),
            };
            if key.ends_with(&EXIT_PIECE.to_be_bytes()) {
                value.exit_status = bytes.first_chunk().map(|status| i32::from_be_bytes(*status));
            } else {
                value.bytes.extend_from_slice(&bytes);
            }
            value.keys.push(key);
        }
        (!value.keys.is_empty()).then_some(Ok(value))
    })
}

/// One decision, in both of its records.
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

/// Where the records begin, once older ones have been pruned.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Anchor {
    /// The last `seq` that was pruned.
    #[prost(uint64, tag = "1")]
    pub(crate) seq: u64,
    /// The hash of the last link that was pruned.
    #[prost(string, tag = "2")]
    pub(crate) hash: String,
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
