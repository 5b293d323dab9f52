//! Decides when, and on which thread, the store is written.
//!
//! A commit that comes alone is written by its caller, because waking another thread and being woken
//! by it takes nearly as long as a fast disk's sync. Commits that come close together, or that meet
//! a slow disk, go to the store's thread, which syncs all that wait as one group. That thread also
//! does all of sled's work.

use std::{
    io,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering},
        mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender},
    },
    time::{Duration, Instant},
};

use tokio::sync::oneshot;

use crate::{Error, Keep, Write, database::Database, layout::Changes, retention};

const MAX_GROUP: usize = 256;
/// A commit this soon after the last one is likely to have others behind it.
const QUIET: Duration = Duration::from_micros(500);
/// The caller's thread is not kept waiting for a disk whose last commit took longer than this.
const MAX_CALLER_WAIT: Duration = Duration::from_millis(1);
/// A checkpoint waits this long, so that it does not compete with the reply to the last commit.
const CHECKPOINT_DELAY: Duration = Duration::from_millis(2);
const RETRY_AFTER: Duration = Duration::from_secs(60);

pub(crate) type Reply = oneshot::Sender<Result<u64, Error>>;

/// Work for the store's thread.
pub(crate) enum Job {
    Commit(Vec<Write>, Reply),
    /// A caller's own commit has left the log half full.
    Checkpoint,
    Keep(Keep),
    /// A reader of the tree of this epoch has met this error.
    Recover(u64, Error, SyncSender<Result<(), Error>>),
    Close,
}

pub(crate) struct Writer {
    inner: Mutex<Inner>,
    /// The jobs that have been sent and not finished. A caller's commit must not overtake them.
    queued: AtomicUsize,
    jobs: Sender<Job>,
}

struct Inner {
    database: Database,
    keep: Keep,
    expire_at: Instant,
    last_commit_ended: Instant,
    last_commit_took: Duration,
    /// Why the last commit failed, so that the daemon's log says it once.
    failing: Option<String>,
}

impl Writer {
    pub(crate) fn new(database: Database, jobs: Sender<Job>) -> Self {
        let inner = Inner {
            database,
            keep: Keep { audit: true, retention: None },
            expire_at: Instant::now() + RETRY_AFTER,
            last_commit_ended: Instant::now(),
            last_commit_took: Duration::ZERO,
            failing: None,
        };
        Self { inner: Mutex::new(inner), queued: AtomicUsize::new(0), jobs }
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Once the thread has ended, the job is dropped, and with it any way to reply.
    pub(crate) fn send(&self, job: Job) {
        self.queued.fetch_add(1, Ordering::SeqCst);
        let _ = self.jobs.send(job);
    }

    pub(crate) fn commit(&self, writes: Vec<Write>, reply: Reply) {
        if self.queued.load(Ordering::SeqCst) == 0
            && let Ok(mut inner) = self.inner.try_lock()
            && inner.last_commit_took <= MAX_CALLER_WAIT
            && inner.last_commit_ended.elapsed() >= QUIET
            && inner.database.is_ready()
        {
            inner.commit(vec![(writes, reply)], Ok(()));
            if inner.database.wal.is_half_full() {
                self.send(Job::Checkpoint);
            }
        } else {
            self.send(Job::Commit(writes, reply));
        }
    }

    /// The store's thread.
    pub(crate) fn run(&self, jobs: &Receiver<Job>) {
        let mut due_at = self.lock().next_work();
        let mut is_closing = false;
        while !is_closing {
            let first = match jobs.recv_timeout(due_at.saturating_duration_since(Instant::now())) {
                Ok(job) => Some(job),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => break,
            };
            let mut inner = self.lock();
            let mut commits = Vec::new();
            let mut taken = 0;
            for job in first.into_iter().chain(jobs.try_iter()).take(MAX_GROUP) {
                taken += 1;
                match job {
                    Job::Commit(writes, reply) => commits.push((writes, reply)),
                    Job::Checkpoint => {}
                    Job::Keep(keep) => inner.set_keep(keep),
                    Job::Recover(epoch, error, reply) => {
                        let _ = reply.send(inner.recover(epoch, &error));
                    }
                    Job::Close => is_closing = true,
                }
            }
            if !commits.is_empty() {
                let ready = inner.make_ready();
                inner.commit(commits, ready);
            }
            self.queued.fetch_sub(taken, Ordering::SeqCst);
            due_at = if due_at <= Instant::now() && !is_closing {
                inner.maintain()
            } else {
                due_at.min(inner.next_work())
            };
        }
        if let Err(cause) = self.lock().database.close() {
            tracing::warn!("the store was not closed cleanly: {cause}");
        }
    }
}

impl Inner {
    /// Writes the commits as one, unless the database could not be made `ready`, and replies to each.
    fn commit(&mut self, commits: Vec<(Vec<Write>, Reply)>, ready: Result<(), Error>) {
        let started = Instant::now();
        let salt = self.keep.audit.then_some(self.database.shared.salt.as_slice());
        let mut tip = self.database.tip.clone();
        let mut changes = Changes::new();
        let mut replies = Vec::with_capacity(commits.len());
        for (writes, reply) in commits {
            for write in writes {
                tip.add(write, salt, &mut changes);
            }
            replies.push((reply, tip.seq));
        }

        let mut written = ready;
        if written.is_ok() && !changes.is_empty() {
            written = self.database.append(changes, tip);
            self.last_commit_ended = Instant::now();
            self.last_commit_took = self.last_commit_ended - started;
        }
        let written = written.map_err(|error| self.name_full_disk(error));
        self.log_failure(written.as_ref().err());
        for (reply, seq) in replies {
            let _ = reply.send(written.clone().map(|()| seq));
        }
    }

    fn make_ready(&mut self) -> Result<(), Error> {
        // An `rm -r` that is still at work can take the files that are being put back.
        self.database.make_ready().or_else(|_| self.database.make_ready())
    }

    fn set_keep(&mut self, keep: Keep) {
        if keep.retention != self.keep.retention {
            self.expire_at = Instant::now();
        }
        self.keep = keep;
    }

    fn recover(&mut self, epoch: u64, error: &Error) -> Result<(), Error> {
        match error {
            Error::Damaged(cause) if epoch == self.database.shared.epoch() => {
                self.database.reopen(Some(cause))
            }
            _ => self.make_ready(),
        }
    }

    /// When [`maintain`](Self::maintain) next has something to do.
    fn next_work(&self) -> Instant {
        if self.database.has_pass() {
            Instant::now()
        } else if self.database.wal.is_half_full() {
            self.expire_at.min(Instant::now() + CHECKPOINT_DELAY)
        } else {
            self.expire_at
        }
    }

    /// Does a short piece of background work, and says when to call it again.
    fn maintain(&mut self) -> Instant {
        match self.try_maintain() {
            Ok(()) => self.next_work(),
            Err(cause) => {
                tracing::warn!("the store's upkeep has to wait: {}", self.name_full_disk(cause));
                self.expire_at = Instant::now() + RETRY_AFTER;
                self.expire_at
            }
        }
    }

    fn try_maintain(&mut self) -> Result<(), Error> {
        self.make_ready()?;
        let database = &mut self.database;
        if self.expire_at <= Instant::now() {
            database.repairing(|database| match self.keep.retention {
                Some(retention) => database.expire(retention),
                None => database.checkpoint(),
            })?;
            let interval = database.shared.view(|view| Ok(retention::interval(view.state())))?;
            self.expire_at = Instant::now() + interval;
        }
        if database.wal.is_half_full() {
            database.repairing(Database::checkpoint)?;
        }
        let stepped = database.step();
        if matches!(stepped, Err(Error::Damaged(_))) {
            // The repair ends any copy that was under way, so what has expired is still there.
            self.expire_at = Instant::now();
        }
        database.repairing(|_| stepped)
    }

    fn name_full_disk(&self, error: Error) -> Error {
        use io::ErrorKind::{QuotaExceeded, StorageFull};

        match error {
            Error::Io(cause) if matches!(cause.kind(), StorageFull | QuotaExceeded) => {
                Error::DiskFull(self.database.dir.path.clone())
            }
            other => other,
        }
    }

    fn log_failure(&mut self, error: Option<&Error>) {
        let failing = error.map(Error::to_string);
        match &failing {
            same if *same == self.failing => {}
            Some(cause) => tracing::error!("calls are refused: {cause}"),
            None => tracing::info!("the store takes writes again"),
        }
        self.failing = failing;
    }
}
