//! Lets a search skip blocks of the journal.
//!
//! Each full block has one summary: its span of time, and a Bloom filter of everything that a query
//! can name. That serves every filter at no cost per decision, where indexes would each add a write.

use approvald_proto::{Entry, JournalQuery};
use prost::Message;
use sha2::{Digest, Sha256};

use crate::layout::{Changes, Key, Kind};

/// Entries in a block. Entry `seq` lies in block `seq / BLOCK`.
pub(crate) const BLOCK: u64 = 256;
const FILTER_BITS: usize = 8192;
const PROBES: usize = 6;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Summary {
    #[prost(int64, tag = "1")]
    first_at: i64,
    #[prost(int64, tag = "2")]
    last_at: i64,
    #[prost(int32, tag = "3")]
    highest_risk: i32,
    #[prost(bytes = "vec", tag = "4")]
    filter: Vec<u8>,
}

type Term = [usize; PROBES];

fn term(field: u8, value: &[u8]) -> Term {
    let hash = Sha256::new().chain_update([field]).chain_update(value).finalize();
    std::array::from_fn(|n| {
        usize::from(u16::from_be_bytes([hash[2 * n], hash[2 * n + 1]])) % FILTER_BITS
    })
}

fn outcome_term(outcome: i32) -> Term {
    term(b'o', &outcome.to_be_bytes())
}

impl Summary {
    pub(crate) fn add(&mut self, entry: &Entry) {
        if self.filter.is_empty() {
            *self = Self {
                first_at: entry.at,
                last_at: entry.at,
                highest_risk: 0,
                filter: vec![0; FILTER_BITS / 8],
            };
        }
        self.first_at = self.first_at.min(entry.at);
        self.last_at = self.last_at.max(entry.at);
        self.highest_risk = self.highest_risk.max(entry.risk);
        let texts = [
            (b'i', &entry.id),
            (b'i', &entry.code),
            (b's', &entry.session),
            (b'p', &entry.project),
            (b'a', &entry.agent),
        ];
        let terms = texts.into_iter().map(|(field, text)| term(field, text.as_bytes()));
        for bit in terms.chain([outcome_term(entry.outcome)]).flatten() {
            self.filter[bit / 8] |= 1 << (bit % 8);
        }
    }

    /// If `seq` ends its block, moves this summary into `changes` and starts the next one.
    pub(crate) fn write_if_full(&mut self, seq: u64, changes: &mut Changes) {
        if (seq + 1).is_multiple_of(BLOCK) {
            let full = std::mem::take(self);
            changes.insert(Key::numbered(Kind::Summary, seq / BLOCK), full.encode_to_vec());
        }
    }

    /// The time of the block's latest entry.
    pub(crate) fn last_at(&self) -> i64 {
        self.last_at
    }

    fn may_hold(&self, term: &Term) -> bool {
        term.iter()
            .all(|bit| self.filter.get(bit / 8).is_none_or(|byte| byte & (1 << (bit % 8)) != 0))
    }
}

/// A query, ready to test summaries and entries.
pub(crate) struct Filter<'a> {
    query: &'a JournalQuery,
    all_of: Vec<Term>,
    any_of: Vec<Term>,
}

impl<'a> Filter<'a> {
    pub(crate) fn new(query: &'a JournalQuery) -> Self {
        let texts = [
            (b'i', &query.id),
            (b's', &query.session),
            (b'p', &query.project),
            (b'a', &query.agent),
        ];
        let named = texts.into_iter().filter(|(_, text)| !text.is_empty());
        Self {
            query,
            all_of: named.map(|(field, text)| term(field, text.as_bytes())).collect(),
            any_of: query.outcomes.iter().copied().map(outcome_term).collect(),
        }
    }

    pub(crate) fn may_match(&self, block: &Summary) -> bool {
        self.overlaps(block.first_at, block.last_at)
            && block.highest_risk >= self.query.risk
            && self.all_of.iter().all(|term| block.may_hold(term))
            && (self.any_of.is_empty() || self.any_of.iter().any(|term| block.may_hold(term)))
    }

    pub(crate) fn matches(&self, entry: &Entry) -> bool {
        let query = self.query;
        let is = |wanted: &str, found: &str| wanted.is_empty() || wanted == found;
        self.overlaps(entry.at, entry.at)
            && entry.risk >= query.risk
            && (is(&query.id, &entry.id) || query.id == entry.code)
            && is(&query.session, &entry.session)
            && is(&query.project, &entry.project)
            && is(&query.agent, &entry.agent)
            && (query.outcomes.is_empty() || query.outcomes.contains(&entry.outcome))
    }

    fn overlaps(&self, first_at: i64, last_at: i64) -> bool {
        last_at >= self.query.since_at
            && (self.query.until_at == 0 || first_at < self.query.until_at)
    }
}
