//! Opens sled, and makes its writes durable.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    panic,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use prost::Message;

use crate::{
    Error, FORMAT_VERSION,
    layout::{self, Anchor, Batch, Key, Value},
    wal::Wal,
};

/// sled stays broken after it meets a full disk, so writes stop this far short of one.
const RESERVE_BYTES: u64 = 1 << 20;
const CACHE_BYTES: u64 = 2 << 20;
const BYTES_A_USE: usize = 512;
const DAMAGED: &str = "damaged";

/// `dir/format` holds the version, outside sled, so that a newer store is refused unopened.
/// `dir/ready` says that `dir/sled` was completely made.
pub(crate) struct Database {
    pub(crate) tree: sled::Db,
    dir: PathBuf,
    file: File,
    ahead: Mutex<Wal>,
}

impl Database {
    pub(crate) fn open_or_replace(dir: &Path) -> Result<Self, Error> {
        match Self::open(dir) {
            // sled was killed while it made its own files, before it could hold anything.
            Err(Error::Damaged(_))
                if !["ahead", "format", "ready"].iter().any(|name| dir.join(name).exists())
                    && !fs::metadata(dir.join("sled/db")).is_ok_and(|file| file.len() > 0) =>
            {
                fs::remove_dir_all(dir.join("sled"))?;
                Self::open(dir)
            }
            Err(Error::Damaged(cause)) => {
                let aside = dir.with_extension(format!("{DAMAGED}-{}", crate::now_millis()));
                fs::rename(dir, &aside)?;
                tracing::error!(
                    "the store cannot be opened ({cause}); it is now in {}",
                    aside.display()
                );
                Self::open(dir)
            }
            opened => opened,
        }
    }

    pub(crate) fn open(dir: &Path) -> Result<Self, Error> {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let ready = dir.join("ready").try_exists()?;
        match fs::read(dir.join("format"))
            .map(|text| String::from_utf8_lossy(&text).trim().parse::<u32>())
        {
            Ok(Ok(FORMAT_VERSION)) => {}
            Ok(Ok(version)) if version > FORMAT_VERSION => {
                return Err(Error::Newer { dir: dir.into(), version });
            }
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause.into()),
            _ if ready => {
                return Err(Error::Damaged("its format file is missing or unreadable".into()));
            }
            _ => {}
        }
        check_room(&File::open(dir)?, dir, 0)?;

        let config = sled::Config::new()
            .path(dir.join("sled"))
            .cache_capacity(CACHE_BYTES)
            .flush_every_ms(None);
        let tree = panic::catch_unwind(panic::AssertUnwindSafe(|| config.open()))
            .map_err(|_| Error::Damaged("sled panicked while opening it".into()))?
            .map_err(|cause| match cause {
                sled::Error::Io(cause)
                    if matches!(
                        cause.kind(),
                        io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData
                    ) =>
                {
                    Error::Damaged(cause.to_string())
                }
                other => other.into(),
            })?;
        // sled reads a file that it cannot make sense of as an empty one.
        if ready && !tree.contains_key(Key::Salt.piece(0))? {
            return Err(Error::Damaged("its records are gone".into()));
        }
        let generation =
            tree.get(Key::Generation.piece(0))?.and_then(|number| number.first_chunk().copied());
        let (ahead, unsettled) =
            Wal::open(&dir.join("ahead"), generation.map_or(0, u64::from_be_bytes))?;
        let database = Self {
            tree,
            dir: dir.into(),
            file: File::open(dir.join("sled/db"))?,
            ahead: ahead.into(),
        };
        // sled may have some of these already. Applying them again, in order, ends in the same state.
        unsettled.into_iter().try_for_each(|batch| database.tree.apply_batch(batch.into()))?;
        // Also with none: a frame that follows a torn one must not be able to come back later.
        database.settle()?;
        if !ready {
            database.create()?;
        }
        Ok(database)
    }

    fn create(&self) -> Result<(), Error> {
        if self.get(Key::Salt)?.is_none() {
            let mut batch = Batch::default();
            Key::Salt.put(&rand::random::<[u8; 32]>(), &mut batch);
            self.apply(batch)?;
        }
        self.settle()?;
        File::open(self.dir.join("sled/conf"))?.sync_all()?;
        File::open(self.dir.join("sled"))?.sync_all()?;
        for (name, text) in [("format", format!("{FORMAT_VERSION}\n")), ("ready", String::new())] {
            let mut file = File::create(self.dir.join(name))?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            File::open(&self.dir)?.sync_all()?;
        }
        self.dir.parent().map_or(Ok(()), |parent| Ok(File::open(parent)?.sync_all()?))
    }

    /// Applies a batch, durably.
    pub(crate) fn apply(&self, batch: Batch) -> Result<(), Error> {
        check_room(&self.file, &self.dir, batch.encoded_len() as u64)?;
        let is_durable = self.ahead().append(&batch)?;
        if !is_durable {
            return self.settle_with(batch);
        }
        // A sled batch is written out at once, and single inserts are not. The log ahead makes them
        // whole after a crash, and readers stop at the tip. Only removals need hiding from a reader.
        match batch.insertions() {
            Some(pairs) => pairs
                .into_iter()
                .try_for_each(|(key, value)| self.tree.insert(key, value).map(drop))?,
            None => self.tree.apply_batch(batch.into())?,
        }
        Ok(())
    }

    /// Whether sled durably holds all that was applied.
    pub(crate) fn is_settled(&self) -> bool {
        self.ahead().is_empty()
    }

    pub(crate) fn settle(&self) -> Result<(), Error> {
        self.settle_with(Batch::default())
    }

    /// sled's own flush syncs neither the file's length nor the drive's cache.
    fn settle_with(&self, mut batch: Batch) -> Result<(), Error> {
        let mut ahead = self.ahead();
        Key::Generation.put(&ahead.next_generation().to_be_bytes(), &mut batch);
        self.tree.apply_batch(batch.into())?;
        self.tree.flush()?;
        self.file.sync_data()?;
        ahead.restart();
        Ok(())
    }

    fn ahead(&self) -> MutexGuard<'_, Wal> {
        self.ahead.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn get(&self, key: Key<'_>) -> Result<Option<Value>, Error> {
        self.scan(key, key).next().transpose()
    }

    pub(crate) fn message<M: Message + Default>(&self, key: Key<'_>) -> Result<Option<M>, Error> {
        self.get(key)?.map(|value| value.decode()).transpose()
    }

    /// The values from `first` to `last`, both included.
    pub(crate) fn scan(
        &self,
        first: Key<'_>,
        last: Key<'_>,
    ) -> impl Iterator<Item = Result<Value, Error>> + use<> {
        self.values(self.tree.range(first.piece(0)..=last.exit_piece()))
    }

    pub(crate) fn all(&self, tag: u8) -> impl Iterator<Item = Result<Value, Error>> + use<> {
        self.values(self.tree.scan_prefix([tag]))
    }

    /// The values of a scan, in bounded memory.
    ///
    /// sled's cache evicts only once it has counted 16,384 uses of pages, and a scan uses each page
    /// once, so that many pages would stay. Looking each key up again makes the count follow the bytes.
    pub(crate) fn values(
        &self,
        scan: sled::Iter,
    ) -> impl Iterator<Item = Result<Value, Error>> + use<> {
        let tree = self.tree.clone();
        layout::values(scan.inspect(move |piece| {
            for (key, bytes) in piece.iter() {
                (0..=bytes.len() / BYTES_A_USE).for_each(|_| drop(tree.contains_key(key)));
            }
        }))
    }

    pub(crate) fn salt(&self) -> Result<Vec<u8>, Error> {
        self.get(Key::Salt)?
            .map(|salt| salt.bytes)
            .ok_or_else(|| Error::Damaged("its records are gone".into()))
    }

    pub(crate) fn anchor(&self) -> Result<Anchor, Error> {
        Ok(self.message(Key::Anchor)?.unwrap_or_default())
    }
}

fn check_room(file: &File, dir: &Path, bytes: u64) -> Result<(), Error> {
    let disk = rustix::fs::fstatvfs(file).map_err(io::Error::from)?;
    // Some network and overlay file systems report no size at all.
    if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < RESERVE_BYTES + 8 * bytes
    {
        return Err(Error::DiskFull(dir.into()));
    }
    Ok(())
}

pub(crate) fn set_aside_beside(dir: &Path) -> Vec<PathBuf> {
    let prefix = dir.with_extension(DAMAGED);
    let siblings =
        dir.parent().and_then(|parent| fs::read_dir(parent).ok()).into_iter().flatten().flatten();
    let is_aside = |path: &PathBuf| {
        path.as_os_str().as_encoded_bytes().starts_with(prefix.as_os_str().as_encoded_bytes())
    };
    siblings.map(|entry| entry.path()).filter(is_aside).collect()
}
