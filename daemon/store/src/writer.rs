//! The one thread that writes: group commit.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, PoisonError, mpsc},
    time::{Duration, Instant},
};

use approvald_proto::Entry;
use prost::Message;
use tokio::sync::oneshot;

use crate::{
    Error, Keep, Shared, Write, audit,
    database::Database,
    layout::{self, Batch, Key, Record, StoredBudget},
    now_millis,
    retention::Sweep,
    summary::{BLOCK, Summary},
};

const GROUP: usize = 256;
const PRUNE_EVERY: Duration = Duration::from_secs(600);
const SETTLE_AFTER: Duration = Duration::from_millis(200);

type Reply = oneshot::Sender<Result<u64, Error>>;

pub(crate) enum Job {
    Commit(Vec<Write>, Reply),
    Keep(Keep),
    Close,
}

/// The end of the journal.
#[derive(Clone, Default)]
struct Tip {
    seq: u64,
    hash: String,
    summary: Summary,
}

impl Tip {
    fn read(database: &Database) -> Result<Self, Error> {
        let anchor = database.anchor()?;
        let last_key =
            database.tree.scan_prefix([layout::RECORDS]).keys().next_back().transpose()?;
        let last = last_key.map_or(0, |key| layout::number_in(&key));
        let record =
            database.get(Key::Record(last))?.and_then(|value| value.decode::<Record>().ok());
        // With the mark, records cut from the end leave a gap that `verify` sees.
        let mark = database
            .get(Key::Mark)?
            .and_then(|mark| mark.bytes.first_chunk().copied().map(u64::from_be_bytes));
        let seq = last.max(anchor.seq).max(mark.unwrap_or(0));
        let mut summary = Summary::default();
        for value in database.scan(Key::Record((seq + 1) / BLOCK * BLOCK), Key::Record(u64::MAX)) {
            if let Ok(entry) = value?.entry() {
                summary.add(&entry);
            }
        }
        Ok(Self {
            seq,
            hash: record.map_or(anchor.hash, |record| record.head().to_owned()),
            summary,
        })
    }
}

/// A batch in the making.
struct Group<'a> {
    shared: &'a Shared,
    database: &'a Database,
    audit: bool,
    tip: Tip,
    batch: Batch,
    /// How many pieces this batch has given a card or budget, by first key.
    pieces: HashMap<Vec<u8>, u16>,
}

impl Group<'_> {
    fn add(&mut self, write: Write) -> Result<(), Error> {
        match write {
            Write::Decided(entry) => self.append(*entry),
            Write::Waiting(card) => self.replace(Key::Card(&card.entry.id), &card.encode_to_vec()),
            Write::Budget(session, state) => self.replace(
                Key::Budget(&session),
                &StoredBudget { at: now_millis(), state }.encode_to_vec(),
            ),
            Write::Exited(seq, status) => {
                if seq > self.database.anchor()?.seq + BLOCK
                    || self.database.get(Key::Record(seq))?.is_some()
                {
                    self.batch.insert(Key::Record(seq).exit_piece(), &status.to_be_bytes());
                }
                Ok(())
            }
        }
    }

    fn append(&mut self, mut entry: Entry) -> Result<(), Error> {
        if entry.carded {
            self.replace(Key::Card(&entry.id), &[])?;
        }
        self.tip.seq += 1;
        entry.seq = self.tip.seq;
        let mut record = Record { entry: entry.encode_to_vec(), ..Record::default() };
        if self.audit {
            record.link = audit::link(self.shared, &entry, &record.entry, &self.tip.hash);
            record.head().clone_into(&mut self.tip.hash);
        } else {
            record.last_hash.clone_from(&self.tip.hash);
        }
        Key::Record(entry.seq).put(&record.encode_to_vec(), &mut self.batch);

        self.tip.summary.add(&entry);
        if (entry.seq + 1).is_multiple_of(BLOCK) {
            let summary = std::mem::take(&mut self.tip.summary);
            Key::Summary(entry.seq / BLOCK).put(&summary.encode_to_vec(), &mut self.batch);
        }
        Ok(())
    }

    /// Puts `value` under `key`, and removes the pieces that a longer value left there.
    fn replace(&mut self, key: Key<'_>, value: &[u8]) -> Result<(), Error> {
        let pieces = key.put(value, &mut self.batch);
        let before = match self.pieces.insert(key.piece(0), pieces) {
            Some(before) => before,
            None => self.database.get(key)?.map_or(0, |stored| stored.keys.len() as u16),
        };
        (pieces..before).for_each(|piece| self.batch.remove(key.piece(piece)));
        Ok(())
    }
}

pub(crate) struct Writer {
    shared: Arc<Shared>,
    tip: Tip,
    keep: Keep,
    sweep: Sweep,
    prune_at: Instant,
    /// Why the last write failed, so that the log says it once.
    failing: Option<String>,
}

impl Writer {
    pub(crate) fn new(shared: Arc<Shared>) -> Result<Self, Error> {
        let tip = shared.read(Tip::read)?;
        shared.tip.send_replace(tip.seq);
        let keep = Keep { audit: true, retention: None };
        Ok(Self {
            shared,
            tip,
            keep,
            sweep: Sweep::default(),
            prune_at: Instant::now() + PRUNE_EVERY,
            failing: None,
        })
    }

    pub(crate) fn run(mut self, jobs: &mpsc::Receiver<Job>) {
        let mut open = true;
        while open {
            let is_settled = self.shared.read(|database| Ok(database.is_settled())).unwrap_or(true);
            let until_prune = self.prune_at.saturating_duration_since(Instant::now());
            let first = match jobs.recv_timeout(if is_settled {
                until_prune
            } else {
                until_prune.min(SETTLE_AFTER)
            }) {
                Err(mpsc::RecvTimeoutError::Disconnected) => Some(Job::Close),
                job => job.ok(),
            };
            let (mut writes, mut replies) = (Vec::new(), Vec::new());
            for job in first.into_iter().chain(jobs.try_iter()).take(GROUP) {
                match job {
                    Job::Commit(commit, reply) => {
                        writes.push(commit);
                        replies.push(reply);
                    }
                    Job::Keep(keep) if keep == self.keep => {}
                    Job::Keep(keep) => (self.keep, self.prune_at) = (keep, Instant::now()),
                    Job::Close => open = false,
                }
            }
            let result = self.write(writes, !open);
            self.note(result.as_ref().err());
            for (n, reply) in replies.into_iter().enumerate() {
                let _ = reply.send(result.as_ref().map(|seqs| seqs[n]).map_err(Error::clone));
            }
        }
        self.set_database(None);
    }

    /// Writes one group, and returns the tip after each of its commits.
    fn write(&mut self, commits: Vec<Vec<Write>>, closing: bool) -> Result<Vec<u64>, Error> {
        let prune = Instant::now() >= self.prune_at;
        if prune {
            self.prune_at = Instant::now() + PRUNE_EVERY;
        }
        let shared = self.shared.clone();
        if shared.read(|_| Ok(())).is_err() {
            let database = Database::open(&shared.dir)?;
            self.tip = Tip::read(&database)?;
            self.set_database(Some(database));
        }
        let written = shared.read(|database| {
            let (batch, pieces, tip) = (Batch::default(), HashMap::new(), self.tip.clone());
            let mut group =
                Group { shared: &shared, database, audit: self.keep.audit, tip, batch, pieces };
            // Deletions come first, so that a budget written in this group outlives its old copy.
            if let Some(retention) = self.keep.retention.filter(|_| prune) {
                let cutoff = now_millis()
                    .saturating_sub(i64::try_from(retention.as_millis()).unwrap_or(i64::MAX));
                if self.sweep.step(database, cutoff, &mut group.batch)? {
                    self.prune_at = Instant::now();
                }
            }
            let mut seqs = Vec::with_capacity(commits.len());
            for commit in commits {
                commit.into_iter().try_for_each(|write| group.add(write))?;
                seqs.push(group.tip.seq);
            }
            if closing {
                Key::Mark.put(&group.tip.seq.to_be_bytes(), &mut group.batch);
            }
            let is_idle = seqs.is_empty() && group.batch.is_empty();
            if !group.batch.is_empty() {
                database.apply(group.batch)?;
            }
            if (is_idle || closing) && !database.is_settled() {
                database.settle()?;
            }
            self.tip = group.tip;
            Ok(seqs)
        });
        match written {
            Ok(_) => drop(shared.tip.send_replace(self.tip.seq)),
            Err(_) => self.prune_at = Instant::now() + PRUNE_EVERY,
        }
        match written {
            // sled repeats an I/O error for ever, so the next write opens it anew.
            Err(Error::Io(cause)) => {
                self.set_database(None);
                let full = matches!(
                    cause.kind(),
                    io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
                );
                Err(if full { Error::DiskFull(shared.dir.clone()) } else { Error::Io(cause) })
            }
            other => other,
        }
    }

    fn set_database(&self, database: Option<Database>) {
        *self.shared.database.write().unwrap_or_else(PoisonError::into_inner) = database;
    }

    fn note(&mut self, error: Option<&Error>) {
        let failing = error.map(Error::to_string);
        match &failing {
            same if *same == self.failing => {}
            Some(cause) => tracing::error!("calls are refused: {cause}"),
            None => tracing::info!("the store takes writes again"),
        }
        self.failing = failing;
    }
}
