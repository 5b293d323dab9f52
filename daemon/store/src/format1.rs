//! Reads a store of format 1, which approvald 0.1.0 wrote, into the present format.
//!
//! Its keys are a tag, a name and two bytes of a piece number, and its values are not framed. The
//! protobuf of records, cards and budgets has not changed. Its write-ahead log is the file `ahead`.

use std::{fs, io, path::Path};

use prost::Message;
use sha2::{Digest, Sha256};

use crate::{
    Error,
    builder::Builder,
    directory::{self, Directory},
    layout::{Anchor, Key, Kind, State},
    tree::{Tree, guarded, open_sled},
};

/// The piece number under which a record has its exit status.
const EXIT_PIECE: u16 = u16::MAX;
/// How many generations past sled's own are tried on the log, to see whether sled fell behind it.
const MAX_GENERATIONS_LOST: u64 = 5000;

#[derive(Message)]
struct Batch {
    #[prost(message, repeated, tag = "1")]
    changes: Vec<Change>,
}

#[derive(Message)]
struct Change {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    /// `None` removes the key.
    #[prost(bytes = "vec", optional, tag = "2")]
    value: Option<Vec<u8>>,
}

/// Builds a new tree and puts it in place of the old one.
///
/// It reads a copy, so that the old store stays as it is until the new one is complete.
pub(crate) fn migrate(dir: &Directory) -> Result<Tree, Error> {
    let copy = dir.path.join("sled.copy");
    let builder = copy_files(&dir.sled, &copy).map_err(Error::from).and_then(|()| read(dir, &copy));
    directory::remove(&copy)?;
    match builder {
        Err(Error::Damaged(cause)) => {
            tracing::error!("the store of format 1 cannot be opened: {cause}");
            let mut builder = Builder::new(dir, State::fresh())?;
            // Without this marker, 0.1.0 was killed before it had made the store.
            if dir.path.join("ready").exists() {
                builder.missing.unknown_after = Some(0);
            }
            builder.install()
        }
        builder => builder?.install(),
    }
}

fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    directory::remove(to)?;
    fs::create_dir(to)?;
    for path in directory::names_starting(from, "") {
        let target = to.join(path.file_name().unwrap_or_default());
        if path.is_dir() {
            copy_files(&path, &target)?;
        } else {
            fs::copy(&path, target)?;
        }
    }
    Ok(())
}

fn read<'a>(dir: &'a Directory, copy: &Path) -> Result<Builder<'a>, Error> {
    let old = Old(open_sled(copy)?);
    let is_behind = old.replay(&fs::read(dir.path.join("ahead")).unwrap_or_default())?;
    let salt = old.value(b"msalt")?;
    if salt.is_empty() {
        return Err(Error::Damaged("sled finds nothing in its file".into()));
    }
    let anchor = Anchor::decode(old.value(b"manchor")?.as_slice())?;
    let last_record = guarded(|| old.0.scan_prefix(b"r").keys().next_back().transpose())?;
    let last_record = last_record.map_or(0, |key| Key(key.to_vec()).number());
    let seq = last_record.max(anchor.seq).max(old.number(b"mmark")?);

    let seqs = anchor.seq + 1..=seq;
    let mut builder = Builder::new(dir, State { seq, salt, anchor, ..State::default() })?;
    if is_behind {
        builder.missing.unknown_after = Some(seq);
    }
    for seq in seqs {
        let name = [&b"r"[..], &seq.to_be_bytes()].concat();
        match old.value(&name).and_then(|record| Ok((record, old.piece(&name, EXIT_PIECE)?))) {
            Ok((record, exit)) => {
                builder.add(Key::numbered(Kind::Record, seq), record)?;
                builder.add(Key::numbered(Kind::Exit, seq), exit.unwrap_or_default())?;
            }
            // The builder notes the record as lost.
            Err(Error::Damaged(_)) => {}
            Err(other) => return Err(other),
        }
    }
    builder.missing.cards = !old.copy_named(b'c', Kind::Card, &mut builder)?;
    builder.missing.budgets = !old.copy_named(b'b', Kind::Budget, &mut builder)?;
    Ok(builder)
}

struct Old(sled::Db);

impl Old {
    fn piece(&self, name: &[u8], index: u16) -> Result<Option<Vec<u8>>, Error> {
        let key = [name, &index.to_be_bytes()].concat();
        Ok(guarded(|| self.0.get(key))?.map(|bytes| bytes.to_vec()))
    }

    /// The value under a tag and a name. Empty if there is none.
    fn value(&self, name: &[u8]) -> Result<Vec<u8>, Error> {
        let mut value = Vec::new();
        for index in 0..EXIT_PIECE {
            let Some(piece) = self.piece(name, index)? else { break };
            value.extend(piece);
        }
        Ok(value)
    }

    fn number(&self, name: &[u8]) -> Result<u64, Error> {
        Ok(self.value(name)?.first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes)))
    }

    /// Copies the cards or the budgets. Returns whether all of them could be read.
    fn copy_named(&self, tag: u8, kind: Kind, builder: &mut Builder<'_>) -> Result<bool, Error> {
        let mut copy_all = || {
            let keys: Vec<_> = guarded(|| self.0.scan_prefix([tag]).keys().collect())?;
            for name in keys.iter().filter_map(|key: &sled::IVec| key.strip_suffix(&[0, 0])) {
                builder.add(Key([&[kind as u8], &name[1..]].concat()), self.value(name)?)?;
            }
            Ok(())
        };
        match copy_all() {
            Err(Error::Damaged(_)) => Ok(false),
            copied => copied.map(|()| true),
        }
    }

    /// Applies the log's batches of sled's own generation. Returns whether the log is of a later
    /// one, which means that sled has dropped its newest writes.
    fn replay(&self, log: &[u8]) -> Result<bool, Error> {
        let generation = self.number(b"mgeneration")?;
        let mut rest = log;
        while let Some((batch, after)) = next_batch(rest, generation) {
            for Change { key, value } in Batch::decode(batch)?.changes {
                guarded(|| match value {
                    Some(value) => self.0.insert(key, value),
                    None => self.0.remove(key),
                })?;
            }
            rest = after;
        }
        Ok((1..=MAX_GENERATIONS_LOST).any(|ahead| next_batch(log, generation + ahead).is_some()))
    }
}

/// A frame is a length, eight bytes of a hash over the generation and the batch, and the batch.
fn next_batch(log: &[u8], generation: u64) -> Option<(&[u8], &[u8])> {
    let (length, rest) = log.split_first_chunk::<4>()?;
    let (checksum, rest) = rest.split_first_chunk::<8>()?;
    let (batch, after) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    let hash = Sha256::new().chain_update(generation.to_be_bytes()).chain_update(batch).finalize();
    hash.starts_with(checksum).then_some((batch, after))
}
