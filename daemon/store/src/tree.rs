//! The values in sled. Each is checked as it is read, and no failure of sled's gets past here.

use std::{
    fs::File,
    io,
    panic::{self, AssertUnwindSafe},
    path::Path,
    thread,
    time::Duration,
};

use prost::Message;

use crate::{
    Error,
    frame::{self, Framed},
    layout::{Changes, Key, State},
};

/// The name of sled's one large file.
pub(crate) const DATA_FILE: &str = "db";
/// sled moves a page of large values into a side file that it never syncs, so values are cut up.
pub(crate) const PIECE_BYTES: usize = 2000;
const CACHE_BYTES: u64 = 2 << 20;
const LOCK_TRIES: u32 = 200;
const LOCK_PAUSE: Duration = Duration::from_millis(10);

/// Part of a value. It lies under the value's key and two bytes of its index, and says all that
/// about itself, so that it can be placed without sled.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Piece {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) key: Vec<u8>,
    /// The last commit that sled held when this was written. The highest is the present value.
    #[prost(uint64, tag = "2")]
    pub(crate) commit: u64,
    #[prost(uint32, tag = "3")]
    pub(crate) index: u32,
    /// How many pieces the value has. A longer, older value may have left more behind.
    #[prost(uint32, tag = "4")]
    pub(crate) count: u32,
    #[prost(bytes = "vec", tag = "5")]
    pub(crate) bytes: Vec<u8>,
}

impl Framed for Piece {
    const TAG: u8 = b'P';
}

/// An open sled. Nothing is ever removed from it: what has expired goes when it is rebuilt.
pub(crate) struct Tree {
    sled: sled::Db,
    /// sled's [`DATA_FILE`].
    pub(crate) file: File,
    pub(crate) state: State,
}

impl Tree {
    /// Makes an empty one in `dir`, which must not exist. `state` is written with the first batch.
    pub(crate) fn create(dir: &Path, state: State) -> Result<Self, Error> {
        let sled = open_sled(dir)?;
        File::open(dir.join("conf"))?.sync_all()?;
        File::open(dir)?.sync_all()?;
        let state = State { sums: Default::default(), ..state };
        Ok(Self { sled, file: File::open(dir.join(DATA_FILE))?, state })
    }

    pub(crate) fn open(dir: &Path) -> Result<Self, Error> {
        let sled = open_sled(dir)?;
        let file = File::open(dir.join(DATA_FILE))?;
        let mut tree = Self { sled, file, state: State::default() };
        // sled takes a file that it cannot make sense of for an empty one.
        let state = tree.get(&Key::state())?;
        if state.is_empty() {
            return Err(Error::Damaged("sled finds nothing in its file".into()));
        }
        tree.state = State::decode(state.as_slice())?;
        Ok(tree)
    }

    /// The value under `key`. Empty if there is none.
    pub(crate) fn get(&self, key: &Key) -> Result<Vec<u8>, Error> {
        let Some(first) = self.piece(key, 0)? else { return Ok(Vec::new()) };
        let mut value = first.bytes;
        for index in 1..first.count {
            match self.piece(key, index)? {
                Some(piece) if piece.commit == first.commit => value.extend(piece.bytes),
                _ => return Err(Error::Damaged("a part of a value is missing".into())),
            }
        }
        Ok(value)
    }

    fn piece(&self, key: &Key, index: u32) -> Result<Option<Piece>, Error> {
        let Some(bytes) = guarded(|| self.sled.get(piece_key(key, index)))? else {
            return Ok(None);
        };
        match frame::decode::<Piece>(&bytes) {
            Some((piece, _)) if piece.key == key.0 && piece.index == index => Ok(Some(piece)),
            _ => Err(Error::Damaged("a value fails its checksum".into())),
        }
    }

    /// The first key after `key`.
    ///
    /// There is no iterator, because sled evicts from its cache by the count of look-ups. Its own
    /// iterator counts a whole page as one, so a long scan would keep thousands of pages in memory.
    pub(crate) fn next_key(&self, key: &Key) -> Result<Option<Key>, Error> {
        let bound = if key.is_start() { key.0.clone() } else { piece_key(key, u16::MAX.into()) };
        let next = guarded(|| self.sled.get_gt(&bound))?;
        match next {
            Some((next, _)) if *next <= *bound => {
                Err(Error::Damaged("sled's keys are out of order".into()))
            }
            Some((next, _)) => Ok(Some(Key(next[..next.len().saturating_sub(2)].to_vec()))),
            None => Ok(None),
        }
    }

    /// Writes `changes` and the state as one batch. After an error the tree must not be used again.
    pub(crate) fn apply(&mut self, changes: &Changes) -> Result<(), Error> {
        let mut batch = sled::Batch::default();
        for (key, value) in changes {
            let old = self.get(key)?;
            self.state.sums.change(key, &old, value);
            self.put(key, value, &mut batch);
        }
        self.put(&Key::state(), &self.state.encode_to_vec(), &mut batch);
        guarded(|| self.sled.apply_batch(batch))
    }

    fn put(&self, key: &Key, value: &[u8], batch: &mut sled::Batch) {
        let mut parts: Vec<&[u8]> = value.chunks(PIECE_BYTES).collect();
        if parts.is_empty() {
            parts.push(&[]);
        }
        let count = parts.len() as u32;
        for (index, part) in (0..).zip(parts) {
            let commit = self.state.commit;
            let piece = Piece { key: key.0.clone(), commit, index, count, bytes: part.into() };
            batch.insert(piece_key(key, index), frame::encode(&piece));
        }
    }

    /// Makes all that was applied survive a power cut.
    pub(crate) fn sync(&self) -> Result<(), Error> {
        guarded(|| self.sled.flush())?;
        // sled's own flush syncs neither the file's length nor the drive's cache.
        Ok(self.file.sync_data()?)
    }
}

fn piece_key(key: &Key, index: u32) -> Vec<u8> {
    [&key.0[..], &(index as u16).to_be_bytes()].concat()
}

pub(crate) fn open_sled(dir: &Path) -> Result<sled::Db, Error> {
    let config = sled::Config::new().path(dir).cache_capacity(CACHE_BYTES).flush_every_ms(None);
    // sled's threads keep its file locked for a moment after the last handle is dropped.
    for _ in 1..LOCK_TRIES {
        match guarded(|| config.open()) {
            Err(Error::Io(cause)) if cause.to_string().contains("could not acquire lock") => {
                thread::sleep(LOCK_PAUSE);
            }
            opened => return opened,
        }
    }
    guarded(|| config.open())
}

/// Calls sled, which meets a damaged file with any of several errors, or with a panic.
pub(crate) fn guarded<T>(call: impl FnOnce() -> sled::Result<T>) -> Result<T, Error> {
    use io::ErrorKind::{InvalidData, UnexpectedEof};

    match panic::catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(sled::Error::Io(cause))) if !matches!(cause.kind(), InvalidData | UnexpectedEof) => {
            Err(cause.into())
        }
        Ok(Err(other)) => Err(Error::Damaged(other.to_string())),
        Err(_) => Err(Error::Damaged("sled panicked on its file".into())),
    }
}
