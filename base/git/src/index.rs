//! Reads the index: which files git tracks, and what it holds of each.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use filetime::FileTime;
pub use gix_index::hash::ObjectId;
use gix_index::{
    State, decode,
    entry::{Flags, Mode, Stage, stat::Time},
    extension::Link,
    hash::Kind,
};

use crate::{config, error::Error, file, layout::Layout};

const MAX_BYTES: u64 = 256 << 20;
/// A small file can claim to hold a great many long paths.
const MAX_ALLOCATION_BYTES: usize = 1 << 30;

/// The index of one work tree, as it was when it was read.
#[derive(Debug)]
pub struct Index(State);

/// One tracked path.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    entry: &'a gix_index::Entry,
    index: &'a State,
}

/// What `stat` says of a file, as far as the index keeps it. Times are Unix time in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct FileTimes {
    /// Its inode.
    pub inode: u64,
    /// Its length in bytes.
    pub size: u64,
    /// When its content last changed.
    pub modified_ns: i64,
    /// When its content or its metadata last changed.
    pub changed_ns: i64,
}

/// What git tracks at a path.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum EntryKind {
    /// A regular file.
    File {
        /// It can be run.
        executable: bool,
    },
    /// A symbolic link.
    Link,
    /// A nested repository, such as a submodule.
    Repository,
    /// A directory that a sparse checkout leaves out.
    SparseDirectory,
}

impl Index {
    /// Reads the index. A repository that has none yet tracks nothing.
    pub fn read(layout: &Layout) -> Result<Self, Error> {
        let path = layout.index_file();
        let hash = object_format(layout)?;
        let state = read_state(&path, hash)?;
        let Some(link) = state.link().filter(|link| !link.shared_index_checksum.is_null()) else {
            return Ok(Self(state));
        };
        let shared = path.with_file_name(format!("sharedindex.{}", link.shared_index_checksum));
        if !shared.exists() {
            return Err(Error::not_understood(path, "its shared half is missing"));
        }
        let merged = merge(&state, link, read_state(&shared, hash)?);
        merged.map(Self).ok_or_else(|| Error::not_understood(path, "its two files do not match"))
    }

    /// Reads the bytes of an index that has SHA-1 ids and is not split. `None` for any other.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let state = decode_state(bytes, FileTime::zero(), Kind::Sha1).ok()?;
        state.link().is_none().then_some(Self(state))
    }

    /// The entries, sorted by the bytes of their paths. A path with a conflict has up to three.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = Entry<'_>> {
        self.0.entries().iter().map(|entry| Entry { entry, index: &self.0 })
    }

    /// The entry for `path`, which is relative to the work tree.
    pub fn get(&self, path: &Path) -> Option<Entry<'_>> {
        let position = self.0.entry_index_by_path(path.as_os_str().as_bytes().into()).ok()?;
        Some(Entry { entry: self.0.entry(position), index: &self.0 })
    }

    /// The same, but much quicker for paths that come in order. `position` is where the last one
    /// was found, and is moved on.
    pub fn get_near(&self, path: &Path, position: &mut usize) -> Option<Entry<'_>> {
        let path = path.as_os_str().as_bytes();
        let next = self.0.entries().get(*position + 1);
        if next.is_some_and(|it| it.path(&self.0) == path && it.stage() == Stage::Unconflicted) {
            *position += 1;
        } else {
            *position = self.0.entry_index_by_path(path.into()).ok()?;
        }
        Some(Entry { entry: self.0.entry(*position), index: &self.0 })
    }

    /// Whether git tracks `path`, which is relative to the work tree. A path that was only
    /// announced with `git add -N` does not count, because git holds nothing of it.
    pub fn tracks(&self, path: &Path) -> bool {
        self.get(path).is_some_and(Entry::is_tracked)
    }

    /// Whether git tracks anything below the folder `dir`, which is relative to the work tree.
    pub fn tracks_below(&self, dir: &Path) -> bool {
        let prefix = [dir.as_os_str().as_bytes(), b"/"].concat();
        self.0.prefixed_entries_range(prefix[..].into()).is_some()
    }

    /// The paths that git [tracks](Self::tracks), sorted by their bytes.
    pub fn tracked_paths(&self) -> impl Iterator<Item = &Path> {
        self.entries().filter(|it| it.is_tracked()).map(Entry::path)
    }

    /// The nested repositories, relative to the work tree.
    pub fn nested_repositories(&self) -> impl Iterator<Item = &Path> {
        self.entries().filter(|entry| entry.kind() == EntryKind::Repository).map(Entry::path)
    }
}

impl<'a> Entry<'a> {
    /// The path, relative to the work tree.
    pub fn path(self) -> &'a Path {
        Path::new(OsStr::from_bytes(self.entry.path(self.index)))
    }

    /// The id of the staged content. With a filter or a conversion of line ends, that content is
    /// not the file's bytes.
    pub fn id(self) -> ObjectId {
        self.entry.id
    }

    /// Whether git holds anything of it, which it does not after `git add -N`.
    pub fn is_tracked(self) -> bool {
        !self.entry.flags.contains(Flags::INTENT_TO_ADD)
    }

    /// What it is.
    pub fn kind(self) -> EntryKind {
        match self.entry.mode {
            Mode::COMMIT => EntryKind::Repository,
            Mode::SYMLINK => EntryKind::Link,
            Mode::DIR => EntryKind::SparseDirectory,
            mode => EntryKind::File { executable: mode == Mode::FILE_EXECUTABLE },
        }
    }

    /// Whether `file` has not changed since git staged it or checked it out, as far as its
    /// metadata proves. It is false for a conflict, for a file that git was told not to look at,
    /// and for one that changed so late that a second change could have gone unnoticed.
    pub fn is_unchanged(self, file: FileTimes) -> bool {
        let gix_index::Entry { stat, flags, .. } = self.entry;
        let unwatched = Flags::ASSUME_VALID | Flags::SKIP_WORKTREE | Flags::INTENT_TO_ADD;
        // The index holds the low 32 bits of each number.
        let time = |secs: i64, nsecs: i64| Time { secs: secs as u32, nsecs: nsecs as u32 };
        let split = |nanos: i64| time(nanos / 1_000_000_000, nanos % 1_000_000_000);
        let written = self.index.timestamp();
        self.entry.stage() == Stage::Unconflicted
            && !flags.intersects(unwatched)
            && stat.size == file.size as u32
            && stat.ino == file.inode as u32
            && stat.mtime == split(file.modified_ns)
            && stat.ctime == split(file.changed_ns)
            && stat.ctime < time(written.unix_seconds(), written.nanoseconds().into())
    }
}

/// Those of `files`, which are absolute paths, that the repository around each one tracks. Where an
/// index cannot be read, none of its files counts as tracked.
pub fn tracked(files: &[PathBuf]) -> Vec<PathBuf> {
    let mut indexes: HashMap<&Path, Option<Index>> = HashMap::new();
    let mut found = Vec::new();
    for file in files {
        let Some(top) = file.parent().and_then(Layout::top_of) else { continue };
        let index = indexes.entry(top).or_insert_with(|| Index::read(&Layout::at(top)?).ok());
        if let (Some(index), Ok(name)) = (index, file.strip_prefix(top))
            && index.tracks(name)
        {
            found.push(file.clone());
        }
    }
    found
}

fn read_state(path: &Path, hash: Kind) -> Result<State, Error> {
    // The time is taken first, so that a newer index can only make entries look too recent.
    let written = fs::metadata(path)
        .map_or(FileTime::zero(), |file| FileTime::from_last_modification_time(&file));
    // gix would map the file, and then whoever truncates it would crash this process.
    let bytes = file::read(path, MAX_BYTES)?;
    if bytes.is_empty() {
        return Ok(State::new(hash));
    }
    decode_state(&bytes, written, hash).map_err(|reason| Error::not_understood(path, reason))
}

fn decode_state(bytes: &[u8], written: FileTime, hash: Kind) -> Result<State, String> {
    let options = decode::Options {
        thread_limit: Some(1),
        alloc_limit_bytes: Some(MAX_ALLOCATION_BYTES),
        ..Default::default()
    };
    let (state, _checksum) =
        State::from_bytes(bytes, written, hash, options).map_err(|error| error.to_string())?;
    Ok(state)
}

/// Joins the two files of a split index. The first entries of `changes` replace those of `shared`
/// that `link` names, and the rest are new. gix does this only for files that it maps itself.
fn merge(changes: &State, link: &Link, mut shared: State) -> Option<State> {
    let mut changed = changes.entries().iter();
    if let Some(bitmaps) = &link.bitmaps {
        let entries = shared.entries_mut();
        bitmaps.replace.for_each_set_bit(|position| {
            let (entry, new) = (entries.get_mut(position)?, changed.next()?);
            entry.stat = new.stat;
            entry.id = new.id;
            entry.flags = new.flags;
            entry.mode = new.mode;
            Some(())
        })?;
        bitmaps.delete.for_each_set_bit(|position| {
            entries.get_mut(position).map(|entry| entry.flags.insert(Flags::REMOVE))
        })?;
    }
    shared.remove_entries(|_, _, entry| entry.flags.contains(Flags::REMOVE));
    for new in changed {
        shared.dangerously_push_entry(new.stat, new.id, new.flags, new.mode, new.path(changes));
    }
    shared.sort_entries();
    shared.set_timestamp(changes.timestamp());
    Some(shared)
}

/// Git takes the kind of its hashes from the repository's own config file alone.
fn object_format(layout: &Layout) -> Result<Kind, Error> {
    let settings = config::read_file(&layout.common_dir.join("config"), true)?;
    let format = settings.iter().rfind(|setting| setting.key == "extensions.objectformat");
    Ok(if format.is_some_and(|it| it.value == "sha256") { Kind::Sha256 } else { Kind::Sha1 })
}
