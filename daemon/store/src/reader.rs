//! Reads the store. Every call blocks, and holds a bounded amount in memory.

use std::ops::RangeInclusive;

use approvald_proto::{AuditEntry, Entry, JournalQuery};
use prost::Message;

use crate::{
    Error, Store, WaitingCard,
    layout::{Key, Kind, StoredBudget},
    summary::{BLOCK, Filter, Summary},
    view::View,
};

/// Some of what a query selects, oldest first.
#[derive(Debug)]
pub struct Page<T> {
    /// The entries. May be empty even though more follow.
    pub items: Vec<T>,
    /// The `seq` to read from next.
    pub next: u64,
}

fn seqs_of(block: u64, within: &RangeInclusive<u64>) -> RangeInclusive<u64> {
    (block * BLOCK).max(*within.start())..=(block * BLOCK + BLOCK - 1).min(*within.end())
}

fn entries(
    view: &View<'_>,
    filter: &Filter<'_>,
    block: u64,
    within: &RangeInclusive<u64>,
) -> Result<Vec<Entry>, Error> {
    let summary: Option<Summary> = view.message(&Key::numbered(Kind::Summary, block))?;
    let mut entries = Vec::new();
    if summary.is_none_or(|summary| filter.may_match(&summary)) {
        for seq in seqs_of(block, within) {
            entries.extend(view.entry(seq)?.filter(|entry| filter.matches(entry)));
        }
    }
    Ok(entries)
}

fn links(
    view: &View<'_>,
    block: u64,
    within: &RangeInclusive<u64>,
) -> Result<Vec<AuditEntry>, Error> {
    let mut links = Vec::new();
    for seq in seqs_of(block, within) {
        if let Some(record) = view.record(seq)?.filter(|record| !record.link.is_empty()) {
            links.push(AuditEntry { seq, json: record.link });
        }
    }
    Ok(links)
}

impl Store {
    /// The `seq` from which the newest `query.limit` matches up to `last` follow.
    pub fn journal_start(&self, query: &JournalQuery, last: u64) -> Result<u64, Error> {
        let filter = Filter::new(query);
        self.start(query.limit, 1..=last, |view, block, within| {
            Ok(entries(view, &filter, block, within)?.iter().map(|entry| entry.seq).collect())
        })
    }

    /// The next matches of `query` among `seqs`.
    pub fn journal_page(
        &self,
        query: &JournalQuery,
        seqs: RangeInclusive<u64>,
    ) -> Result<Page<Entry>, Error> {
        let filter = Filter::new(query);
        self.page(seqs, |view, block, within| entries(view, &filter, block, within))
    }

    /// The `seq` from which the newest `limit` links among `seqs` follow.
    pub fn audit_start(&self, limit: u32, seqs: RangeInclusive<u64>) -> Result<u64, Error> {
        self.start(limit, seqs, |view, block, within| {
            Ok(links(view, block, within)?.iter().map(|link| link.seq).collect())
        })
    }

    /// The next links among `seqs`.
    pub fn audit_page(&self, seqs: RangeInclusive<u64>) -> Result<Page<AuditEntry>, Error> {
        self.page(seqs, links)
    }

    /// The cards that waited when the daemon last ran.
    pub fn waiting_cards(&self) -> Result<Vec<WaitingCard>, Error> {
        self.read(|view| {
            let mut cards = Vec::new();
            view.for_each(Kind::Card, |_, card| cards.push(WaitingCard::decode(card)))?;
            Ok(cards.into_iter().collect::<Result<_, _>>()?)
        })
    }

    /// The budget last written under `session`.
    pub fn budget(&self, session: &str) -> Result<Option<Vec<u8>>, Error> {
        let stored =
            self.read(|view| view.message::<StoredBudget>(&Key::named(Kind::Budget, session)))?;
        Ok(stored.map(|budget| budget.state))
    }

    /// `seqs` without what has expired, or is yet to be written.
    fn kept(&self, seqs: RangeInclusive<u64>) -> Result<RangeInclusive<u64>, Error> {
        let first = self.read(|view| Ok(view.state().anchor.seq + 1))?;
        let last = *self.shared.tip.borrow();
        Ok(first.max(*seqs.start())..=last.min(*seqs.end()))
    }

    fn start(
        &self,
        limit: u32,
        seqs: RangeInclusive<u64>,
        matches: impl Fn(&View<'_>, u64, &RangeInclusive<u64>) -> Result<Vec<u64>, Error>,
    ) -> Result<u64, Error> {
        let seqs = self.kept(seqs)?;
        let mut wanted = limit as usize;
        let mut start = seqs.end() + 1;
        if wanted == 0 || seqs.is_empty() {
            return Ok(*seqs.start());
        }
        for block in (seqs.start() / BLOCK..=seqs.end() / BLOCK).rev() {
            let found = self.read(|view| matches(view, block, &seqs))?;
            start = found.get(found.len().saturating_sub(wanted)).copied().unwrap_or(start);
            wanted = wanted.saturating_sub(found.len());
            if wanted == 0 {
                break;
            }
        }
        Ok(start)
    }

    fn page<T>(
        &self,
        seqs: RangeInclusive<u64>,
        read: impl Fn(&View<'_>, u64, &RangeInclusive<u64>) -> Result<Vec<T>, Error>,
    ) -> Result<Page<T>, Error> {
        let seqs = self.kept(seqs)?;
        let mut page = Page { items: Vec::new(), next: *seqs.start() };
        while page.items.is_empty() && page.next <= *seqs.end() {
            let block = page.next / BLOCK;
            page.items = self.read(|view| read(view, block, &seqs))?;
            page.next = ((block + 1) * BLOCK).min(seqs.end() + 1);
        }
        Ok(page)
    }
}
