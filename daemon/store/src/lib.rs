//! approvald's journal, audit timeline, waiting cards and budgets, in sled.
//!
//! One thread writes. It takes every commit that is waiting, makes them durable as one batch,
//! and only then acknowledges them. Readers see nothing that is not yet acknowledged.
//!
//! Callers mask secrets first: the store writes what it is given.

mod audit;
mod database;
mod layout;
#[cfg(target_os = "linux")]
mod linux;
mod reader;
mod retention;
mod summary;
#[cfg(test)]
mod tests;
mod wal;
mod writer;

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, RwLock, mpsc},
    thread,
    time::Duration,
};

use approvald_proto::Entry;
use sha2::{Digest, Sha256};
use tokio::sync::{oneshot, watch};

use crate::{database::Database, writer::Job};
pub use crate::{layout::WaitingCard, reader::Page};

/// The version of the format that this release writes.
pub const FORMAT_VERSION: u32 = 1;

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
    /// The daemon is stopping.
    #[error("the store is closed")]
    Closed,
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self::Io(Arc::new(cause))
    }
}

impl From<sled::Error> for Error {
    fn from(cause: sled::Error) -> Self {
        match cause {
            sled::Error::Io(cause) => cause.into(),
            other => Self::Damaged(other.to_string()),
        }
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

/// What the writer and the readers share.
struct Shared {
    dir: PathBuf,
    salt: Vec<u8>,
    /// `None` between a failed write and the next successful opening.
    database: RwLock<Option<Database>>,
    /// The `seq` of the last acknowledged entry.
    tip: watch::Sender<u64>,
}

impl Shared {
    fn read<T>(&self, with: impl FnOnce(&Database) -> Result<T, Error>) -> Result<T, Error> {
        with(
            self.database
                .read()
                .unwrap_or_else(PoisonError::into_inner)
                .as_ref()
                .ok_or(Error::Closed)?,
        )
    }

    fn hash(&self, bytes: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update(&self.salt).chain_update(bytes).finalize().into()
    }
}

/// An open store.
pub struct Store {
    shared: Arc<Shared>,
    jobs: mpsc::Sender<Job>,
    writer: Mutex<Option<thread::JoinHandle<()>>>,
}

impl Store {
    /// Opens or creates the store in `dir`. The caller must keep other processes out.
    ///
    /// A damaged store is moved aside, whole, and a new one is made; see [`Store::set_aside`].
    pub fn open(dir: &Path) -> Result<Self, Error> {
        let database = Database::open_or_replace(dir)?;
        let shared = Arc::new(Shared {
            dir: dir.to_owned(),
            salt: database.salt()?,
            database: RwLock::new(Some(database)),
            tip: watch::Sender::new(0),
        });
        let writer = writer::Writer::new(shared.clone())?;
        let (jobs, inbox) = mpsc::channel();
        let writer =
            thread::Builder::new().name("store".into()).spawn(move || writer.run(&inbox))?;
        Ok(Self { shared, jobs, writer: Mutex::new(Some(writer)) })
    }

    /// The damaged stores that have been moved aside, and that nobody has removed since.
    pub fn set_aside(&self) -> Vec<PathBuf> {
        database::set_aside_beside(&self.shared.dir)
    }

    /// Writes all of `writes` or none, and resolves once they would survive a power cut. Gives the
    /// `seq` of the last decision among them. The write goes ahead even if the future is dropped.
    pub fn commit(&self, writes: Vec<Write>) -> impl Future<Output = Result<u64, Error>> + use<> {
        let (reply, done) = oneshot::channel();
        let _ = self.jobs.send(Job::Commit(writes, reply));
        async { done.await.unwrap_or(Err(Error::Closed)) }
    }

    /// Sets what is kept from now on. Until this is called, nothing is pruned.
    pub fn keep(&self, keep: Keep) {
        let _ = self.jobs.send(Job::Keep(keep));
    }

    /// A hash of `bytes` that cannot be checked against a guess without this store's salt.
    pub fn salted_hash(&self, bytes: &[u8]) -> [u8; 32] {
        self.shared.hash(bytes)
    }

    /// Follows the `seq` of the last entry.
    pub fn tip(&self) -> watch::Receiver<u64> {
        self.shared.tip.subscribe()
    }

    /// Finishes the commits that are under way, and closes the files.
    pub fn close(&self) {
        let _ = self.jobs.send(Job::Close);
        if let Some(writer) = self.writer.lock().unwrap_or_else(PoisonError::into_inner).take() {
            let _ = writer.join();
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}

fn now_millis() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
