//! Drops old snapshots, and the copies that only they need.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use crate::{
    At, Error, Store,
    manifest::{self, Chunks, State},
    objects::{self, Digest},
};

/// How much history is kept. The newest record is kept whatever its size.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// Older records go.
    pub age: Duration,
    /// Past this many, the oldest go.
    pub records: usize,
    /// Past this sum of copies, the oldest go.
    pub bytes: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { age: Duration::from_hours(7 * 24), records: 2000, bytes: 8 << 30 }
    }
}

impl Store {
    /// Prunes the store, unless it is in use. Returns whether it did.
    pub fn prune(&self, retention: Retention) -> Result<bool, Error> {
        let lock = self.lock_file()?;
        if lock.try_lock().is_err() {
            return Ok(false);
        }
        let fresh = |at: SystemTime| at.elapsed().unwrap_or_default() < retention.age;
        let mut live = Live { store: self, sizes: self.sizes(), kept: HashSet::new(), bytes: 0 };
        for (count, record) in self.records().into_iter().enumerate() {
            if fresh(record.at) && count < retention.records && live.bytes <= retention.bytes {
                live.keep(&record.before);
                live.keep(&record.after.unwrap_or_default());
                live.kept.insert(self.record_path(&record.label.id)?);
            }
        }
        for path in objects::files_in(&self.latest_dir()) {
            if fs::metadata(&path).and_then(|it| it.modified()).is_ok_and(fresh)
                && live.bytes <= retention.bytes
                && let Ok(chunks) = objects::read_value::<Chunks>(&path)
            {
                live.keep(&chunks);
                live.kept.insert(path);
            }
        }
        // Whatever names copies goes before they do, in case this is cut short.
        let names = [self.records_dir(), self.latest_dir()];
        let files =
            names.iter().flat_map(|dir| objects::files_in(dir)).chain(live.sizes.into_keys());
        for path in files.filter(|path| !live.kept.contains(path)) {
            fs::remove_file(&path).at(&path)?;
        }
        Ok(true)
    }

    /// The size of every copy, finished or not.
    fn sizes(&self) -> HashMap<PathBuf, u64> {
        objects::files_in(&self.objects.dir)
            .flat_map(|path| objects::files_in(&path).chain([path]))
            .filter_map(|path| Some((fs::metadata(&path).ok().filter(|it| it.is_file())?, path)))
            .map(|(found, path)| (path, found.len()))
            .collect()
    }
}

/// The files of the store that are still needed.
struct Live<'a> {
    store: &'a Store,
    sizes: HashMap<PathBuf, u64>,
    kept: HashSet<PathBuf>,
    bytes: u64,
}

impl Live<'_> {
    fn keep(&mut self, chunks: &[Digest]) {
        let new: Chunks = chunks.iter().copied().filter(|chunk| self.keep_copy(chunk)).collect();
        for chunk in new {
            let folders = manifest::load(&self.store.objects, &[chunk]).unwrap_or_default();
            for entry in folders.iter().flat_map(|folder| &folder.entries) {
                if let State::File { content, .. } = &entry.state {
                    self.keep_copy(content);
                }
            }
        }
    }

    /// Returns whether it was not kept already.
    fn keep_copy(&mut self, digest: &Digest) -> bool {
        let path = self.store.objects.path(digest);
        let size = self.sizes.get(&path).copied().unwrap_or_default();
        let new = self.kept.insert(path);
        self.bytes += if new { size } else { 0 };
        new
    }
}
