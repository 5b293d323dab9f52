//! The write-ahead log, which makes a commit durable with one write and one sync.
//!
//! sled's own flush wakes a pool of threads, grows its file, and still needs a sync after it. The
//! log's blocks are allocated beforehand, so its sync touches no metadata.
//!
//! A log is the [`State`] of the last checkpoint, a frame for each later [`Commit`], and an [`End`].
//! At a checkpoint it starts again from the top, and what is left of older commits does no harm.
//!
//! Each write is repeated in a mirror, which is not synced. Without the mirror, a last commit that
//! is damaged would look like one that a crash tore before it was acknowledged.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::Path,
};

use prost::Message;

use crate::{
    frame::{self, Framed},
    layout::{Changes, Key, State},
};

/// The names of the log and of its mirror.
pub(crate) const FILES: [&str; 2] = ["wal", "wal.mirror"];
/// A larger commit is still taken, and makes the files grow.
const CAPACITY: usize = 256 << 10;
const PAGE: usize = 4096;

/// Changes that are made together. Each commit's number is one more than the last one's.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Commit {
    #[prost(uint64, tag = "1")]
    pub(crate) number: u64,
    /// The `seq` of the last record, as of this commit.
    #[prost(uint64, tag = "2")]
    pub(crate) seq: u64,
    #[prost(message, repeated, tag = "3")]
    changes: Vec<Change>,
}

#[derive(Clone, PartialEq, Message)]
struct Change {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
}

impl Framed for Commit {
    const TAG: u8 = b'C';
}

impl Commit {
    pub(crate) fn new(number: u64, seq: u64, changes: Changes) -> Self {
        let changes = changes.into_iter().map(|(key, value)| Change { key: key.0, value });
        Self { number, seq, changes: changes.collect() }
    }

    pub(crate) fn into_changes(self) -> impl Iterator<Item = (Key, Vec<u8>)> {
        self.changes.into_iter().map(|change| (Key(change.key), change.value))
    }
}

/// Follows the last frame, until the next commit overwrites it. A log without it has been cut short.
#[derive(Message)]
struct End {
    /// The number of the commit or checkpoint before it.
    #[prost(uint64, tag = "1")]
    commit: u64,
}

impl Framed for End {
    const TAG: u8 = b'E';
}

/// `message` as a frame and then an [`End`], and the length of the first.
fn with_end(message: &impl Framed, commit: u64) -> (Vec<u8>, usize) {
    let mut bytes = frame::encode(message);
    let length = bytes.len();
    bytes.extend(frame::encode(&End { commit }));
    (bytes, length)
}

/// All that can be read from a log and its mirror.
#[derive(Clone, Default)]
pub(crate) struct Logged {
    /// The later of their two states.
    pub(crate) state: Option<State>,
    pub(crate) commits: BTreeMap<u64, Commit>,
    /// Whether either has its start and its end, so that no later commit can be missing unseen.
    pub(crate) is_whole: bool,
}

impl Logged {
    pub(crate) fn read(dir: &Path) -> io::Result<Self> {
        let mut logged = Self::default();
        for name in FILES {
            match fs::read(dir.join(name)) {
                Ok(bytes) => logged.add(&bytes),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(logged)
    }

    fn add(&mut self, bytes: &[u8]) {
        let mut last = 0;
        for (_, commit, _) in frame::find_all::<Commit>(bytes) {
            last = last.max(commit.number);
            self.commits.entry(commit.number).or_insert(commit);
        }
        let Some((state, _)) = frame::decode::<State>(bytes) else { return };
        let last = last.max(state.commit);
        self.is_whole |= frame::find_all::<End>(bytes).iter().any(|(_, end, _)| end.commit == last);
        if self.state.as_ref().is_none_or(|known| known.commit < state.commit) {
            self.state = Some(state);
        }
    }

    /// The number of the last commit that is known to have been made.
    pub(crate) fn last_commit(&self) -> u64 {
        let checkpointed = self.state.as_ref().map_or(0, |state| state.commit);
        self.commits.keys().next_back().map_or(0, |last| *last).max(checkpointed)
    }
}

/// The open log and its mirror.
pub(crate) struct Wal {
    pub(crate) log: File,
    mirror: File,
    end: usize,
}

impl Wal {
    /// Overwrites every byte of both files, leaving only `state`. sled must have been synced.
    pub(crate) fn create(dir: &Path, state: &State) -> io::Result<Self> {
        let (mut contents, end) = with_end(state, state.commit);
        contents.resize(contents.len().max(CAPACITY), 0);
        let create = |name| {
            let mut options = File::options();
            let file = options.read(true).write(true).create(true).open(dir.join(name))?;
            // After one large write the kernel may keep one large page, and sync all of it each time.
            for (number, page) in contents.chunks(PAGE).enumerate() {
                file.write_all_at(page, (number * PAGE) as u64)?;
            }
            file.set_len(contents.len() as u64)?;
            file.sync_all()?;
            io::Result::Ok(file)
        };
        let wal = Self { log: create(FILES[0])?, mirror: create(FILES[1])?, end };
        File::open(dir)?.sync_all()?;
        Ok(wal)
    }

    /// Makes a commit durable. After an error, the next one takes its place.
    pub(crate) fn append(&mut self, commit: &Commit) -> io::Result<()> {
        self.write(self.end, commit, commit.number)
    }

    /// Starts again from the top. sled must durably hold every commit, and `state`.
    pub(crate) fn restart(&mut self, state: &State) -> io::Result<()> {
        self.write(0, state, state.commit)
    }

    fn write(&mut self, offset: usize, message: &impl Framed, commit: u64) -> io::Result<()> {
        let (bytes, length) = with_end(message, commit);
        self.log.write_all_at(&bytes, offset as u64)?;
        self.log.sync_data()?;
        self.mirror.write_all_at(&bytes, offset as u64)?;
        self.end = offset + length;
        Ok(())
    }

    /// Whether it is time for a checkpoint.
    pub(crate) fn is_half_full(&self) -> bool {
        self.end >= CAPACITY / 2
    }

    pub(crate) fn is_full(&self) -> bool {
        self.end >= CAPACITY
    }

    /// Reads both files through their handles, which works even if they have been deleted.
    pub(crate) fn read_back(&self) -> io::Result<Logged> {
        let mut logged = Logged::default();
        for file in [&self.log, &self.mirror] {
            let mut bytes = vec![0; file.metadata()?.len() as usize];
            file.read_exact_at(&mut bytes, 0)?;
            logged.add(&bytes);
        }
        Ok(logged)
    }
}
