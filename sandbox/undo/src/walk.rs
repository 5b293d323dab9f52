//! Lists a workspace, one level of folders at a time and each level in parallel.
//!
//! Confined code may be running meanwhile, and may swap a folder for a link. So whatever is opened
//! must turn out to be the inode that was listed.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs::File,
    os::{
        fd::AsFd,
        unix::ffi::{OsStrExt, OsStringExt},
    },
    path::{Path, PathBuf},
};

use rayon::prelude::*;
use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat};

use crate::{
    Error, Gap, coverage,
    manifest::{Entry, Folder, Stamp, State},
    objects::Digest,
};

/// A longer path leaves no room below it, within macOS's limit, for a name.
const MAX_FOLDER_BYTES: usize = 760;

/// One listing of some paths.
pub(crate) struct Walk<'a> {
    pub workspace: &'a Path,
    /// The store's own surroundings, which are never listed.
    pub apart: &'a Path,
    pub max_entries: usize,
    /// Whether the last snapshot saved this folder. Then it stays saved, whatever mark has appeared
    /// in it or beside it: otherwise one `touch` would take a folder out of every later snapshot.
    pub was_saved: &'a (dyn Fn(&Path) -> bool + Sync),
}

impl Walk<'_> {
    /// Lists `paths` and all below them. Each file's `content` is still to be filled in.
    pub fn run(&self, paths: &[PathBuf]) -> Result<Vec<Folder>, Error> {
        let mut folders = tops(paths);
        let (mut listed, mut count) = (0, 0);
        while listed < folders.len() {
            let level = &mut folders[listed..];
            listed += level.len();
            let mut next = Vec::new();
            let mut entries = subfolders(level);
            // In batches, so that a vast level is given up before it is read.
            for batch in entries.chunks_mut(1024) {
                let found: Vec<_> = batch
                    .par_iter_mut()
                    .filter_map(|(path, entry)| self.enter(path, entry))
                    .collect();
                count += found.iter().map(|folder| folder.entries.len()).sum::<usize>();
                if count > self.max_entries {
                    return Err(Error::TooManyFiles(self.max_entries));
                }
                next.extend(found);
            }
            folders.extend(next);
        }
        Ok(folders)
    }

    fn enter(&self, path: &Path, entry: &mut Entry) -> Option<Folder> {
        let listing = self.list(path, &entry.stamp);
        // A folder's times change with its content, and would only make chunks differ.
        entry.stamp = Stamp::default();
        listing.map_err(|gap| entry.state = State::Unsaved(gap)).ok()
    }

    fn list(&self, path: &Path, stamp: &Stamp) -> Result<Folder, Gap> {
        let is_root = path == self.workspace;
        if path == self.apart {
            return Err(Gap::Outside);
        } else if !is_root && let Some(gap) = coverage::by_folder_name(path) {
            return Err(gap);
        } else if path.as_os_str().len() > MAX_FOLDER_BYTES {
            return Err(Gap::TooLarge);
        }
        let (dir, _) = open_listed(path, stamp).ok_or(Gap::Unreadable)?;
        let mut names = names_in(&dir).map_err(|_| Gap::Unreadable)?;
        let marked = names.iter().any(|name| coverage::is_mark(name));
        if !is_root && (marked || coverage::is_beside_its_tool(path)) && !(self.was_saved)(path) {
            return Err(Gap::Derived);
        }
        names.sort_unstable();
        let entries = names.into_par_iter().with_min_len(512).filter_map(|name| {
            let (state, stamp) = look(&dir, Path::new(&name))?;
            Some(Entry { name, state, stamp })
        });
        Ok(Folder { path: path.into(), entries: entries.collect() })
    }
}

/// The entries for `paths` themselves, in partial listings of their parents.
fn tops(paths: &[PathBuf]) -> Vec<Folder> {
    let mut paths: Vec<_> = paths.iter().collect();
    paths.sort_unstable();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    let mut parents = BTreeMap::<_, Vec<_>>::new();
    for path in paths {
        // A link above the path would lead somewhere that the scope does not name.
        let direct = |parent: &&Path| parent.canonicalize().is_ok_and(|real| real == *parent);
        if let (Some(parent), Some(name)) = (path.parent().filter(direct), path.file_name())
            && let Some((state, stamp)) = look(CWD, path)
        {
            parents.entry(parent).or_default().push(Entry { name: name.into(), state, stamp });
        }
    }
    parents.into_iter().map(|(path, entries)| Folder { path: path.into(), entries }).collect()
}

fn subfolders(level: &mut [Folder]) -> Vec<(PathBuf, &mut Entry)> {
    let mut found = Vec::new();
    for Folder { path, entries } in level {
        let folders = entries.iter_mut().filter(|it| matches!(it.state, State::Folder { .. }));
        found.extend(folders.map(|entry| (Path::new(path).join(&entry.name), entry)));
    }
    found
}

fn names_in(dir: &File) -> rustix::io::Result<Vec<OsString>> {
    let mut names = Vec::new();
    for entry in Dir::read_from(dir)? {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name => names.push(OsStr::from_bytes(name).to_owned()),
        }
    }
    Ok(names)
}

/// `None` for what has gone, and for sockets, pipes and devices, which hold nothing.
#[allow(clippy::useless_conversion, reason = "modes are narrower on macOS")]
fn look(dir: impl AsFd, name: &Path) -> Option<(State, Stamp)> {
    let unreadable = (State::Unsaved(Gap::Unreadable), Stamp::default());
    let stat = match rustix::fs::statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW) {
        Ok(stat) => stat,
        Err(rustix::io::Errno::NOENT) => return None,
        Err(_) => return Some(unreadable),
    };
    let mode = u32::from(stat.st_mode) & 0o7777;
    let state = match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => State::Folder { mode },
        FileType::RegularFile => State::File { mode, content: Digest::default() },
        FileType::Symlink => match rustix::fs::readlinkat(&dir, name, Vec::new()) {
            Ok(target) => State::Link { target: OsString::from_vec(target.into_bytes()) },
            Err(_) => return Some(unreadable),
        },
        _ => return None,
    };
    Some((state, stamp(&stat)))
}

/// Opens what was listed with `listed`, and gives its present stamp.
pub(crate) fn open_listed(path: &Path, listed: &Stamp) -> Option<(File, Stamp)> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = rustix::fs::open(path, flags, Mode::empty()).ok()?;
    let now = stamp(&rustix::fs::fstat(&file).ok()?);
    ((now.device, now.inode) == (listed.device, listed.inode)).then(|| (file.into(), now))
}

#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
fn stamp(stat: &Stat) -> Stamp {
    let nanos = |seconds: i64, nanos: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos);
    Stamp {
        device: stat.st_dev as u64,
        inode: stat.st_ino as u64,
        size: stat.st_size as u64,
        modified_ns: nanos(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
        changed_ns: nanos(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
    }
}
