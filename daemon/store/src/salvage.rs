//! Rebuilds a damaged store from every frame that is still whole, without sled's help.
//!
//! sled's file holds several copies of most values, and the logs hold the latest ones again. So
//! damage costs a value only if it strikes every copy.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
};

use prost::Message;

use crate::{
    Error,
    builder::Builder,
    directory::Directory,
    frame,
    layout::{Key, Kind, Record, State, Sums},
    tree::{Piece, Tree},
    wal::Logged,
};

const WINDOW_BYTES: u64 = 4 << 20;
/// More than any piece's frame, so that each lies whole in some window.
const OVERLAP_BYTES: u64 = 64 << 10;

/// One copy of a piece of a value.
struct Found {
    key: Key,
    commit: u64,
    count: u32,
    index: u32,
    place: Place,
}

enum Place {
    /// In one of the searched files. It is read again when needed, so that memory holds no values.
    File { file: usize, offset: u64, length: usize },
    /// A whole value from a log.
    Memory(Vec<u8>),
}

/// Every copy that was found, sorted by key, and then newest first.
struct Index {
    files: Vec<File>,
    found: Vec<Found>,
}

/// Builds a new tree and puts it in place of the damaged one.
pub(crate) fn rebuild(dir: &Directory, logged: Logged) -> Result<Tree, Error> {
    let index = Index::of(dir, &logged)?;
    let in_sled = index.value(index.copies_of(&Key::state()), u64::MAX)?;
    let in_sled = State::decode(in_sled.as_slice()).ok().filter(|state| !state.salt.is_empty());
    let known = logged.state.clone().into_iter().chain(in_sled).max_by_key(|state| state.commit);
    let checkpoint = known.clone().unwrap_or_else(State::fresh);

    let newest_piece = index.found.iter().map(|found| found.commit).max().unwrap_or(0);
    let last_commit = logged.last_commit().max(newest_piece).max(checkpoint.commit);
    let seq = logged.commits.values().map(|commit| commit.seq).fold(checkpoint.seq, u64::max);
    let state = State { commit: last_commit + 1, seq, ..checkpoint.clone() };
    let mut builder = Builder::new(dir, state)?;

    let mut cards = BTreeMap::new();
    let mut sums = Sums::default();
    for copies in index.by_key().filter(|copies| copies[0].key.kind() == Some(Kind::Card)) {
        cards.insert(copies[0].key.clone(), index.value(copies, u64::MAX)?);
    }
    let mut last_seq = seq;
    for copies in index.by_key() {
        let key = &copies[0].key;
        let value = index.value(copies, u64::MAX)?;
        if key.kind() != Some(Kind::Record) {
            sums.change(key, &[], &index.value(copies, checkpoint.commit)?);
        } else if let Ok(entry) = Record::decode(value.as_slice()).unwrap_or_default().entry() {
            // If the card's removal was lost, the card would come back and end a second time.
            cards.remove(&Key::named(Kind::Card, &entry.id));
            last_seq = last_seq.max(entry.seq);
        }
        if key.kind() != Some(Kind::Card) {
            builder.add(key.clone(), value)?;
        }
    }
    for (key, card) in cards {
        builder.add(key, card)?;
    }

    // The sums vouch for what the checkpoint held. Later commits are whole or gone.
    let lost_commit =
        (checkpoint.commit + 1..=last_commit).any(|n| !logged.commits.contains_key(&n));
    let missing = &mut builder.missing;
    missing.exits = sums.exits != checkpoint.sums.exits;
    missing.cards = sums.cards != checkpoint.sums.cards;
    missing.budgets = sums.budgets != checkpoint.sums.budgets;
    missing.some_commits = lost_commit;
    // Without a whole log, only a state that was written at a stop says how far the store had come.
    if !logged.is_whole && known.is_none_or(|state| state.is_open || state.commit < last_commit) {
        missing.unknown_after = Some(last_seq);
    }
    builder.install()
}

impl Index {
    fn of(dir: &Directory, logged: &Logged) -> io::Result<Self> {
        let mut index = Self { files: Vec::new(), found: Vec::new() };
        for path in dir.saved_files().iter().chain([&dir.data_file]) {
            match File::open(path) {
                Ok(file) => index.search(file)?,
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                Err(cause) => return Err(cause),
            }
        }
        for (&commit, logged) in &logged.commits {
            for (key, value) in logged.clone().into_changes() {
                let place = Place::Memory(value);
                index.found.push(Found { key, commit, count: 1, index: 0, place });
            }
        }
        index.found.sort_by(|one, other| one.order().cmp(&other.order()));
        index.found.dedup_by(|one, other| one.order() == other.order());
        Ok(index)
    }

    fn search(&mut self, mut file: File) -> io::Result<()> {
        let mut window = Vec::new();
        for start in (0..file.metadata()?.len()).step_by(WINDOW_BYTES as usize) {
            window.clear();
            file.seek(SeekFrom::Start(start))?;
            (&file).take(WINDOW_BYTES + OVERLAP_BYTES).read_to_end(&mut window)?;
            for (offset, piece, length) in frame::find_all::<Piece>(&window) {
                let Piece { key, commit, index, count, bytes: _ } = piece;
                let offset = start + offset as u64;
                let place = Place::File { file: self.files.len(), offset, length };
                self.found.push(Found { key: Key(key), commit, count, index, place });
            }
        }
        self.files.push(file);
        Ok(())
    }

    fn by_key(&self) -> impl Iterator<Item = &[Found]> {
        self.found.chunk_by(|one, other| one.key == other.key)
    }

    fn copies_of(&self, key: &Key) -> &[Found] {
        self.by_key().find(|copies| copies[0].key == *key).unwrap_or_default()
    }

    /// The newest value up to the commit `as_of` that has all its pieces. Empty if there is none.
    fn value(&self, copies: &[Found], as_of: u64) -> Result<Vec<u8>, Error> {
        let mut versions =
            copies.chunk_by(|one, other| (one.commit, one.count) == (other.commit, other.count));
        let whole = versions
            .find(|pieces| pieces[0].commit <= as_of && pieces.len() == pieces[0].count as usize);
        let mut value = Vec::new();
        for piece in whole.unwrap_or_default() {
            match &piece.place {
                Place::Memory(bytes) => value.extend(bytes),
                Place::File { file, offset, length } => {
                    let mut bytes = vec![0; *length];
                    self.files[*file].read_exact_at(&mut bytes, *offset)?;
                    let (piece, _) = frame::decode::<Piece>(&bytes)
                        .ok_or_else(|| Error::Damaged("it changed during its repair".into()))?;
                    value.extend(piece.bytes);
                }
            }
        }
        Ok(value)
    }
}

impl Found {
    fn order(&self) -> (&Key, Reverse<u64>, u32, u32) {
        (&self.key, Reverse(self.commit), self.count, self.index)
    }
}
