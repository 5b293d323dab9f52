//! Turns the files of a scope into a manifest, copying those that the store lacks.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsStr,
    path::{Path, PathBuf},
    time::SystemTime,
};

use rayon::prelude::*;

use crate::{
    At, Error, Gap, Scope, Store, coverage,
    manifest::{Entry, Folder, Stamp, State},
    walk::{self, Walk},
};

/// Given the files that are named like secrets, picks those to save all the same.
pub(crate) type Admit<'a> = &'a mut dyn FnMut(&[PathBuf]) -> Vec<PathBuf>;

impl Store {
    /// The present state of `scope`. `known` is an earlier manifest whose copies are in the store.
    pub(crate) fn capture(
        &self,
        scope: &Scope,
        known: &[Folder],
        admit: Admit<'_>,
    ) -> Result<Vec<Folder>, Error> {
        let started_ns = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64;
        let known: HashMap<&OsStr, &[Entry]> =
            known.iter().map(|folder| (&*folder.path, &*folder.entries)).collect();
        let walk = Walk {
            workspace: &scope.workspace,
            apart: &self.state_dir,
            max_entries: self.limits.entries,
            was_saved: &|path| known.get(path.as_os_str()).is_some_and(|it| !it.is_empty()),
        };
        let mut folders = walk.run(&scope.paths)?;
        leave_out_by_name(&mut folders, admit);
        let max_bytes = self.size_cut(&folders);
        let mut new: Vec<(&Path, &mut Entry)> = folders
            .par_iter_mut()
            .flat_map_iter(|Folder { path, entries }| {
                let known = known.get(&**path).copied().unwrap_or_default();
                let folder = Path::new(&*path);
                entries.iter_mut().filter(|entry| is_file(entry)).filter_map(move |entry| {
                    entry.state = match unchanged(known, entry) {
                        _ if entry.stamp.size > max_bytes => {
                            State::Unsaved(coverage::oversize(&scope.workspace, folder))
                        }
                        Some(state) => state,
                        None => return Some((folder, entry)),
                    };
                    None
                })
            })
            .collect();
        self.check_room(new.iter().map(|(_, entry)| entry.stamp.size).sum())?;
        new.par_iter_mut().try_for_each(|(folder, entry)| self.copy(folder, entry, started_ns))?;
        Ok(folders)
    }

    /// A snapshot must not be what fills the disk.
    fn check_room(&self, bytes: u64) -> Result<(), Error> {
        let disk = rustix::fs::statvfs(&self.state_dir).at(&self.state_dir)?;
        // Some file systems give no figures.
        if disk.f_blocks > 0 && bytes > disk.f_bavail.saturating_mul(disk.f_frsize) / 2 {
            return Err(Error::NoRoom {
                megabytes: bytes.div_ceil(1 << 20),
                dir: self.state_dir.clone(),
            });
        }
        Ok(())
    }

    /// The size above which files are left out, so that the rest fit the limits.
    fn size_cut(&self, folders: &[Folder]) -> u64 {
        let files = folders.iter().flat_map(|folder| &folder.entries).filter(|it| is_file(it));
        let sizes = files.map(|it| it.stamp.size).filter(|size| *size <= self.limits.file_bytes);
        if sizes.clone().sum::<u64>() <= self.limits.total_bytes {
            return self.limits.file_bytes;
        }
        let mut sizes: Vec<u64> = sizes.collect();
        sizes.sort_unstable();
        let mut sum = 0;
        let first_over = sizes.into_iter().find(|size| {
            sum += size;
            sum > self.limits.total_bytes
        });
        first_over.map_or(self.limits.file_bytes, |size| size - 1)
    }

    fn copy(&self, folder: &Path, entry: &mut Entry, started_ns: i64) -> Result<(), Error> {
        let mut copied = None;
        if let Some((file, stamp)) = walk::open_listed(&folder.join(&entry.name), &entry.stamp) {
            copied = self.objects.put_file(file, stamp.size)?;
            entry.stamp = if is_settled(&stamp, started_ns) { stamp } else { Stamp::default() };
        }
        match (&mut entry.state, copied) {
            (State::File { content, .. }, Some(digest)) => *content = digest,
            (state, _) => *state = State::Unsaved(Gap::Unreadable),
        }
        Ok(())
    }
}

fn is_file(entry: &Entry) -> bool {
    matches!(entry.state, State::File { .. })
}

fn unchanged(known: &[Entry], entry: &Entry) -> Option<State> {
    let earlier = &known[known.binary_search_by(|it| it.name.cmp(&entry.name)).ok()?];
    (earlier.stamp == entry.stamp && is_file(earlier)).then(|| earlier.state.clone())
}

/// Whether another write would have to change the stamp. Within one tick of the file system's
/// clock it would not, and a file system that keeps whole seconds may tick every two.
fn is_settled(stamp: &Stamp, started_ns: i64) -> bool {
    let tick_ns = if stamp.changed_ns % 1_000_000_000 == 0 { 2_000_000_000 } else { 20_000_000 };
    stamp.changed_ns < started_ns - tick_ns
}

fn leave_out_by_name(folders: &mut [Folder], admit: Admit<'_>) {
    let named: Vec<(PathBuf, Gap, &mut Entry)> = folders
        .par_iter_mut()
        .flat_map_iter(|Folder { path, entries }| {
            entries.iter_mut().filter(|entry| is_file(entry)).filter_map(|entry| {
                let gap = coverage::by_file_name(&entry.name)?;
                Some((Path::new(path).join(&entry.name), gap, entry))
            })
        })
        .collect();
    let secrets = named.iter().filter(|(_, gap, _)| *gap == Gap::Secret);
    let secrets: Vec<PathBuf> = secrets.map(|(path, ..)| path.clone()).collect();
    let admitted: HashSet<PathBuf> =
        if secrets.is_empty() { HashSet::new() } else { admit(&secrets).into_iter().collect() };
    for (_, gap, entry) in named.into_iter().filter(|(path, ..)| !admitted.contains(path)) {
        entry.state = State::Unsaved(gap);
    }
}
