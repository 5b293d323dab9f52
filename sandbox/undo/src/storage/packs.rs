//! Packs: files that hold many chunks each, and never change once they have their name.
//!
//! A pack is its chunks, then a table of their digests and lengths, then the table's length and
//! digest. It is synced before it is named, so a power cut leaves either all of it or a nameless
//! draft. Every chunk is checked against its digest whenever it is read.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{BufWriter, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use approvald_base::stamp::Stamp;
use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::files;
use crate::error::{At, Error};

const EXTENSION: &str = "pack";
const FOOTER_BYTES: u64 = 8 + 32;
/// The modification time that a pack is given. A pack with another time has been written to, or
/// copied, so none of its chunks counts as saved before it has been checked.
const SEALED: Duration = Duration::from_secs(1_000_000_000);
/// A pack below this size is merged with others when there are many.
const SMALL_PACK_BYTES: u64 = 4 << 20;
const MAX_SMALL_PACKS: usize = 16;
const REWRITE_AFTER: Duration = Duration::from_hours(24);

/// The BLAKE3 hash of a chunk.
pub(crate) type Digest = [u8; 32];

type Table = Vec<(Digest, u32)>;

#[derive(Debug)]
struct Place {
    pack: Arc<Path>,
    offset: u64,
    length: u32,
}

/// The packs of one project.
#[derive(Debug)]
pub(crate) struct Packs {
    dir: PathBuf,
    loaded: HashMap<PathBuf, Stamp>,
    places: HashMap<Digest, Place>,
}

impl Packs {
    /// The packs in `dir`, none of which is known until [`Self::refresh`].
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.into(), loaded: HashMap::new(), places: HashMap::new() }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Catches up with the disk. Returns whether a chunk that was there may have gone.
    pub fn refresh(&mut self) -> bool {
        let stamped = |path: PathBuf| Stamp::of(&path).map(|stamp| (path, stamp));
        let present: HashMap<_, _> =
            files::list_of(&self.dir, EXTENSION).filter_map(stamped).collect();
        let lost = self.loaded.iter().any(|(path, stamp)| present.get(path) != Some(stamp));
        if lost {
            self.loaded.clear();
            self.places.clear();
        }
        for path in present.keys().filter(|path| !self.loaded.contains_key(*path)) {
            self.places.extend(read_places(path).unwrap_or_default());
        }
        self.loaded = present;
        lost
    }

    /// The length of a chunk, if it is here.
    pub fn length(&self, digest: &Digest) -> Option<u64> {
        self.places.get(digest).map(|place| place.length.into())
    }

    pub fn chunk(&self, digest: &Digest) -> Result<Vec<u8>, Error> {
        let place = self.places.get(digest).ok_or_else(|| Error::Damaged(self.dir.clone()))?;
        let pack = File::open(&place.pack).at(&place.pack)?;
        read_checked(&pack, place.offset, place.length.into(), digest)
            .ok_or_else(|| Error::Damaged(place.pack.to_path_buf()))
    }

    /// Starts a new pack, which takes at most `max_bytes` and half of the free space.
    pub fn batch(&self, max_bytes: u64) -> Batch<'_> {
        let room = files::room(&self.dir).min(max_bytes);
        Batch { packs: self, room, draft: Mutex::default() }
    }

    /// Frees the space of the chunks that are not `live`, and merges small packs. A pack that is
    /// mostly live is not rewritten before it is a day old.
    pub fn compact(&self, live: &HashSet<Digest>) -> Result<(), Error> {
        let mut kept: HashMap<&Path, Vec<&Digest>> = HashMap::new();
        for (digest, place) in self.places.iter().filter(|(digest, _)| live.contains(*digest)) {
            kept.entry(&place.pack).or_default().push(digest);
        }
        for path in self.loaded.keys().filter(|path| !kept.contains_key(path.as_path())) {
            files::remove(path)?;
        }
        let dead = self.places.iter().filter(|(digest, _)| !live.contains(*digest));
        let mut waste: HashMap<&Path, u64> = HashMap::new();
        for (_, place) in dead {
            *waste.entry(&place.pack).or_default() += u64::from(place.length);
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let size = |pack: &Path| self.loaded[pack].size;
        let small_packs = kept.keys().filter(|pack| size(pack) < SMALL_PACK_BYTES).count();
        kept.retain(|pack, _| {
            let is_old = self.loaded[*pack].changed + REWRITE_AFTER < now;
            let is_wasteful =
                waste.get(pack).is_some_and(|bytes| is_old || *bytes > size(pack) / 4);
            is_wasteful || (small_packs > MAX_SMALL_PACKS && size(pack) < SMALL_PACK_BYTES)
        });
        let batch = self.batch(u64::MAX);
        for digest in kept.values().flatten() {
            match self.chunk(digest) {
                Ok(bytes) => batch.append(**digest, &bytes)?,
                Err(Error::Damaged(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let merged = batch.seal()?;
        files::sync_dir(&self.dir)?;
        kept.keys()
            .filter(|pack| Some(**pack) != merged.as_deref())
            .try_for_each(|it| files::remove(it))
    }
}

/// The intact chunks of the pack at `path`. `None` if its table is damaged.
fn read_places(path: &Path) -> Option<Vec<(Digest, Place)>> {
    let file = File::open(path).ok()?;
    let found = file.metadata().ok()?;
    let footer_offset = found.len().checked_sub(FOOTER_BYTES)?;
    let mut footer = [0; FOOTER_BYTES as usize];
    file.read_exact_at(&mut footer, footer_offset).ok()?;
    let (length, digest) = footer.split_first_chunk()?;
    let length = u64::from_le_bytes(*length);
    let table = read_checked(&file, footer_offset.checked_sub(length)?, length, digest)?;
    let table: Table = files::decode(&table, path).ok()?;

    let is_sealed = found.modified().is_ok_and(|time| time == SystemTime::UNIX_EPOCH + SEALED);
    let pack: Arc<Path> = path.into();
    let mut places = Vec::with_capacity(table.len());
    let mut offset = 0;
    for (digest, length) in table {
        if is_sealed || read_checked(&file, offset, length.into(), &digest).is_some() {
            places.push((digest, Place { pack: pack.clone(), offset, length }));
        }
        offset += u64::from(length);
    }
    Some(places)
}

fn read_checked(file: &File, offset: u64, length: u64, digest: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = vec![0; usize::try_from(length).ok()?];
    file.read_exact_at(&mut bytes, offset).ok()?;
    (blake3::hash(&bytes) == *digest).then_some(bytes)
}

/// A pack that is being written, by any number of threads. Dropping it leaves nothing behind.
#[derive(Debug)]
pub(crate) struct Batch<'a> {
    pub packs: &'a Packs,
    room: u64,
    draft: Mutex<Draft>,
}

#[derive(Debug, Default)]
struct Draft {
    file: Option<BufWriter<NamedTempFile>>,
    table: Table,
    held: HashSet<Digest>,
    bytes: u64,
}

impl Batch<'_> {
    /// Adds a chunk, unless some pack holds it already.
    pub fn put_chunk(&self, bytes: &[u8]) -> Result<Digest, Error> {
        let digest = blake3::hash(bytes).into();
        if self.packs.length(&digest).is_none() {
            self.append(digest, bytes)?;
        }
        Ok(digest)
    }

    fn append(&self, digest: Digest, bytes: &[u8]) -> Result<(), Error> {
        let dir = self.packs.dir();
        let draft = &mut *self.draft.lock();
        if draft.held.contains(&digest) {
            return Ok(());
        }
        draft.bytes += bytes.len() as u64;
        if draft.bytes > self.room {
            return Err(Error::NoRoom(dir.into()));
        }
        let file = match &mut draft.file {
            Some(file) => file,
            none => {
                none.insert(BufWriter::with_capacity(1 << 18, NamedTempFile::new_in(dir).at(dir)?))
            }
        };
        file.write_all(bytes).at(dir)?;
        draft.held.insert(digest);
        draft.table.push((digest, bytes.len() as u32));
        Ok(())
    }

    /// Syncs and names the pack, if it holds anything. The name lasts once its folder is synced.
    pub fn seal(self) -> Result<Option<PathBuf>, Error> {
        let dir = self.packs.dir();
        let Draft { file: Some(mut file), table, .. } = self.draft.into_inner() else {
            return Ok(None);
        };
        let table = files::encode(&table, dir)?;
        let digest = blake3::hash(&table);
        let footer = [&(table.len() as u64).to_le_bytes()[..], digest.as_bytes()].concat();
        file.write_all(&table).and_then(|()| file.write_all(&footer)).at(dir)?;
        let file = file.into_inner().map_err(|error| error.into_error()).at(dir)?;
        file.as_file().set_modified(SystemTime::UNIX_EPOCH + SEALED).at(dir)?;
        file.as_file().sync_all().at(dir)?;
        let path = dir.join(hex::encode(&digest.as_bytes()[..12])).with_extension(EXTENSION);
        file.persist(&path).at(&path)?;
        Ok(Some(path))
    }
}
