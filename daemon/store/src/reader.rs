//! Reads the store. Every call blocks, and holds a bounded amount in memory.

use std::ops::RangeInclusive;

use approvald_proto::{AuditEntry, Entry, JournalQuery};

use crate::{
    Error, Store, WaitingCard,
    database::Database,
    layout::{self, Key, Record, StoredBudget, Value},
    summary::{BLOCK, Filter, Summary},
};

/// Some of what a query selects, oldest first.
#[derive(Debug)]
pub struct Page<T> {
    /// The entries. May be empty even though more follow.
    pub items: Vec<T>,
    /// The `seq` to read from next.
    pub next: u64,
}

fn seqs_of(block: u64, within: &RangeInclusive<u64>) -> (Key<'static>, Key<'static>) {
    (
        Key::Record((block * BLOCK).max(*within.start())),
        Key::Record((block * BLOCK + BLOCK - 1).min(*within.end())),
    )
}

fn entries(
    database: &Database,
    filter: &Filter<'_>,
    block: u64,
    within: &RangeInclusive<u64>,
) -> Result<Vec<Entry>, Error> {
    if database
        .message::<Summary>(Key::Summary(block))?
        .is_some_and(|summary| !filter.may_match(&summary))
    {
        return Ok(Vec::new());
    }
    let (first, last) = seqs_of(block, within);
    let entries = database.scan(first, last).map(|value| value?.entry());
    entries.filter(|entry| entry.as_ref().map_or(true, |entry| filter.matches(entry))).collect()
}

fn links(
    database: &Database,
    block: u64,
    within: &RangeInclusive<u64>,
) -> Result<Vec<AuditEntry>, Error> {
    let (first, last) = seqs_of(block, within);
    let link =
        |value: Value| Ok(AuditEntry { seq: value.number(), json: value.decode::<Record>()?.link });
    let links = database.scan(first, last).map(|value| link(value?));
    links.filter(|link| link.as_ref().map_or(true, |link| !link.json.is_empty())).collect()
}

impl Store {
    /// The `seq` from which the newest `query.limit` matches up to `last` follow.
    pub fn journal_start(&self, query: &JournalQuery, last: u64) -> Result<u64, Error> {
        let filter = Filter::new(query);
        self.start(query.limit, 1..=last, |database, block, within| {
            Ok(entries(database, &filter, block, within)?.iter().map(|entry| entry.seq).collect())
        })
    }

    /// The next matches of `query` among `seqs`.
    pub fn journal_page(
        &self,
        query: &JournalQuery,
        seqs: RangeInclusive<u64>,
    ) -> Result<Page<Entry>, Error> {
        let filter = Filter::new(query);
        self.page(seqs, |database, block, within| entries(database, &filter, block, within))
    }

    /// The `seq` from which the newest `limit` links among `seqs` follow.
    pub fn audit_start(&self, limit: u32, seqs: RangeInclusive<u64>) -> Result<u64, Error> {
        self.start(limit, seqs, |database, block, within| {
            Ok(links(database, block, within)?.iter().map(|link| link.seq).collect())
        })
    }

    /// The next links among `seqs`.
    pub fn audit_page(&self, seqs: RangeInclusive<u64>) -> Result<Page<AuditEntry>, Error> {
        self.page(seqs, links)
    }

    /// The cards that waited when the daemon last ran.
    pub fn waiting_cards(&self) -> Result<Vec<WaitingCard>, Error> {
        self.shared
            .read(|database| database.all(layout::CARDS).map(|value| value?.decode()).collect())
    }

    /// The budget last written under `session`.
    pub fn budget(&self, session: &str) -> Result<Option<Vec<u8>>, Error> {
        let stored =
            self.shared.read(|database| database.message::<StoredBudget>(Key::Budget(session)))?;
        Ok(stored.map(|budget| budget.state))
    }

    /// `seqs` without what has been pruned.
    fn kept(&self, seqs: RangeInclusive<u64>) -> Result<RangeInclusive<u64>, Error> {
        Ok((self.shared.read(Database::anchor)?.seq + 1).max(*seqs.start())..=*seqs.end())
    }

    fn start(
        &self,
        limit: u32,
        seqs: RangeInclusive<u64>,
        matches: impl Fn(&Database, u64, &RangeInclusive<u64>) -> Result<Vec<u64>, Error>,
    ) -> Result<u64, Error> {
        let seqs = self.kept(seqs)?;
        let (mut wanted, mut start) = (limit as usize, seqs.end() + 1);
        if wanted == 0 || seqs.is_empty() {
            return Ok(*seqs.start());
        }
        for block in (seqs.start() / BLOCK..=seqs.end() / BLOCK).rev() {
            let found = self.shared.read(|database| matches(database, block, &seqs))?;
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
        read: impl Fn(&Database, u64, &RangeInclusive<u64>) -> Result<Vec<T>, Error>,
    ) -> Result<Page<T>, Error> {
        let seqs = self.kept(seqs)?;
        let mut page = Page { items: Vec::new(), next: *seqs.start() };
        while page.items.is_empty() && page.next <= *seqs.end() {
            let block = page.next / BLOCK;
            page.items = self.shared.read(|database| read(database, block, &seqs))?;
            page.next = ((block + 1) * BLOCK).min(seqs.end() + 1);
        }
        Ok(page)
    }
}
