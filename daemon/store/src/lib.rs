//! approvald's journal, audit timeline, waiting cards and budgets, in sled.
//!
//! A commit is acknowledged once it is synced to a write-ahead log, and readers see nothing sooner.
//! Checkpoints move commits into sled later. A store that is damaged, or deleted while it is open,
//! is rebuilt from what can still be read, and says what could not be.
//!
//! | Modules | Job |
//! |---|---|
//! | `layout`, `frame`, `directory` | What is on disk |
//! | `wal`, `tree`, `linux` | The log, and sled |
//! | `writer`, `database`, `tip` | Commits and checkpoints |
//! | `reader`, `view`, `summary`, `audit` | Queries |
//! | `pass`, `retention` | Checking every value, and erasing what has expired |
//! | `recovery`, `segments`, `salvage`, `format1`, `builder`, `loss` | Opening and repair |
//!
//! Callers mask secrets first: the store writes what it is given.

mod audit;
mod builder;
mod database;
mod directory;
mod format1;
mod frame;
mod layout;
#[cfg(target_os = "linux")]
mod linux;
mod loss;
mod pass;
mod reader;
mod recovery;
mod retention;
mod salvage;
mod segments;
mod shared;
mod summary;
#[cfg(test)]
mod tests;
mod tip;
mod tree;
mod view;
mod wal;
mod writer;

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, mpsc},
    thread,
    time::Duration,
};

use approvald_proto::Entry;
use tokio::sync::{oneshot, watch};

use crate::{
    database::Database,
    directory::{DAMAGED, REPLACED},
    shared::Shared,
    view::View,
    writer::{Job, Writer},
};
pub use crate::{layout::WaitingCard, reader::Page};

/// The version of the format that this release writes.
pub const FORMAT_VERSION: u32 = 2;

/// Why the store could not be opened, read or written.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A later release wrote it. It has not been touched.
    #[error("the store in {} has format {version}, and this approvald reads only {FORMAT_VERSION}; upgrade approvald", dir.display())]
    Newer {
        /// The store's directory.
        dir: PathBuf,
        /// Its format version.
        version: u32,
    },
    /// There is no room to write.
    #[error("the disk that holds {} is full (no space left); approvald resumes once there is room", .0.display())]
    DiskFull(PathBuf),
    /// The system refused a read or a write.
    #[error("the store cannot be used: {0}")]
    Io(Arc<io::Error>),
    /// What is on disk is not what was written.
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// The directory that held the store has been deleted or replaced.
    #[error("{} was deleted or replaced while approvald ran, so nothing can be recorded", .0.display())]
    Gone(PathBuf),
    /// The daemon is stopping.
    #[error("the store is closed")]
    Closed,
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self::Io(Arc::new(cause))
    }
}

impl From<prost::DecodeError> for Error {
    fn from(cause: prost::DecodeError) -> Self {
        Self::Damaged(cause.to_string())
    }
}

/// One change to the store.
#[derive(Debug)]
pub enum Write {
    /// Appends a decision to the journal and the audit timeline, and drops its waiting card.
    Decided(Box<Entry>),
    /// Keeps a waiting card.
    Waiting(Box<WaitingCard>),
    /// Adds the exit status to the journal entry with this `seq`.
    Exited(u64, i32),
    /// Notes that the call of the journal entry with this `seq` has run, with no known status.
    Ran(u64),
    /// Drops the waiting card with this id, whose call has an entry already.
    NoLongerWaiting(String),
    /// Replaces the budget of the session with this key.
    Budget(String, Vec<u8>),
}

/// What to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keep {
    /// Whether decisions go on the audit timeline too.
    pub audit: bool,
    /// How long records stay. `None`: for ever.
    pub retention: Option<Duration>,
}

/// An open store.
pub struct Store {
    dir: PathBuf,
    shared: Arc<Shared>,
    writer: Arc<Writer>,
    thread: Mutex<Option<thread::JoinHandle<()>>>,
}

impl Store {
    /// Opens or creates the store in `dir`. The caller must keep other processes out.
    ///
    /// An older format is migrated. A damaged store is repaired; see [`Store::losses`].
    pub fn open(dir: &Path) -> Result<Self, Error> {
        let database = Database::open(dir)?;
        let shared = database.shared.clone();
        let (jobs, inbox) = mpsc::channel();
        let writer = Arc::new(Writer::new(database, jobs));
        let theirs = writer.clone();
        let thread =
            thread::Builder::new().name("store".into()).spawn(move || theirs.run(&inbox))?;
        Ok(Self { dir: dir.into(), shared, writer, thread: Mutex::new(Some(thread)) })
    }

    /// What damage has taken, in a sentence for each repair. Each expires as a record does.
    pub fn losses(&self) -> Vec<String> {
        self.shared.losses().into_iter().map(|loss| loss.text).collect()
    }

    /// What the person should look into, in sentences. Each concerns a directory beside the store,
    /// and ends when that is deleted.
    pub fn problems(&self) -> Vec<String> {
        let losses = self.shared.losses();
        let damaged = directory::all_aside(&self.dir, DAMAGED).into_iter().map(|path| {
            let loss = losses.iter().find(|it| directory::aside(&self.dir, DAMAGED, it.at) == path);
            let what = loss.map_or("A damaged store was set aside.", |loss| &loss.text);
            format!("{what} Delete {} to dismiss this.", path.display())
        });
        let replaced = directory::all_aside(&self.dir, REPLACED).into_iter().map(|path| {
            format!(
                "The store was replaced while approvald ran, so it put its own back and moved the \
                 other to {}. Stop approvald before you move that into place, or else delete it.",
                path.display()
            )
        });
        damaged.chain(replaced).collect()
    }

    /// Writes all of `writes` or none, and resolves once they would survive a power cut. Gives the
    /// `seq` of the last decision among them. The write goes ahead even if the future is dropped.
    ///
    /// On a disk that syncs within a millisecond, this call itself may wait for that one sync.
    pub fn commit(&self, writes: Vec<Write>) -> impl Future<Output = Result<u64, Error>> + use<> {
        let (reply, done) = oneshot::channel();
        self.writer.commit(writes, reply);
        async { done.await.unwrap_or(Err(Error::Closed)) }
    }

    /// Sets what is kept from now on. Until this is called, nothing expires.
    pub fn keep(&self, keep: Keep) {
        self.writer.send(Job::Keep(keep));
    }

    /// A hash of `bytes` that cannot be checked against a guess without this store's salt.
    pub fn salted_hash(&self, bytes: &[u8]) -> [u8; 32] {
        audit::salted_hash(&self.shared.salt, bytes)
    }

    /// Follows the `seq` of the last entry.
    pub fn tip(&self) -> watch::Receiver<u64> {
        self.shared.tip.subscribe()
    }

    /// Finishes the commits that are under way, and closes the files.
    pub fn close(&self) {
        self.writer.send(Job::Close);
        if let Some(thread) = self.thread.lock().unwrap_or_else(PoisonError::into_inner).take() {
            let _ = thread.join();
        }
    }

    /// Runs `read`. If that meets damage, waits for the repair and runs it once more.
    fn read<T>(&self, read: impl Fn(&View<'_>) -> Result<T, Error>) -> Result<T, Error> {
        let epoch = self.shared.epoch();
        match self.shared.view(&read) {
            Err(error @ (Error::Damaged(_) | Error::Closed)) => {
                let (reply, recovered) = mpsc::sync_channel(1);
                self.writer.send(Job::Recover(epoch, error, reply));
                recovered.recv().unwrap_or(Err(Error::Closed))?;
                self.shared.view(&read)
            }
            result => result,
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}
